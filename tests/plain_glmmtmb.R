# Draws a model and its simulated data, and gives plain R's answers. It uses none of Polliscape.

suppressMessages(library(glmmTMB))
library(splines)

# Each family's R function, links, typical mean, log dispersion and shape parameters.
drawn_families <- list(
  gaussian = list("gaussian", c("identity", "log"), 8, 0),
  t = list("t_family", "identity", 8, 0, log(4)),
  skewnormal = list("skewnormal", "identity", 8, 0, 3),
  lognormal = list("lognormal", "log", 8, 1),
  Gamma = list("ziGamma", c("log", "inverse"), 4, 2),
  tweedie = list("tweedie", "log", 3, 0, 0),
  beta = list("beta_family", c("logit", "probit", "cloglog"), 0.4, 2.5),
  ordbeta = list("ordbeta", "logit", 0.45, 2.5, c(-2, 2)),
  binomial = list("binomial", c("logit", "probit", "cloglog"), 0.4),
  betabinomial = list("betabinomial", c("logit", "probit"), 0.4, 2),
  poisson = list("poisson", c("log", "sqrt"), 6),
  bell = list("bell", "log", 6),
  nbinom1 = list("nbinom1", "log", 6, 0.5),
  nbinom2 = list("nbinom2", "log", 6, 1.3),
  nbinom12 = list("nbinom12", "log", 8, 0.5, 1.5),
  genpois = list("genpois", "log", 6, 0.7),
  compois = list("compois", "log", 3, 0.3),
  truncated_poisson = list("truncated_poisson", "log", 2.5),
  truncated_nbinom1 = list("truncated_nbinom1", "log", 4, 0.5),
  truncated_nbinom2 = list("truncated_nbinom2", "log", 4, 1),
  truncated_genpois = list("truncated_genpois", "log", 4, 0.7),
  truncated_compois = list("truncated_compois", "log", 3, 0.3)
)

# A term, and the same written so that plain predict() gets it right on any rows.
drawn_terms <- function(x) {
  number <- function(values) deparse1(values, control = "digits17")
  same <- c("x", "log(x)", "poly(x, 2)", "scale(x)", "ns(x, 3)", "s(x, k = 5)", "x + I(x^2)")
  c(
    stats::setNames(same, same),
    `I(x - mean(x))` = sprintf("I(x - %s)", number(mean(x))),
    `I(scale(x)^2) + x` = sprintf("I(((x - %s) / %s)^2) + x", number(mean(x)), number(sd(x))),
    `I(x > median(x))` = sprintf("I(x > %s)", number(median(x))),
    `cut(x, 2)` = sprintf("cut(x, c(0, %s, 10))", number(mean(range(x))))
  )
}

drawn_random_terms <- c(
  "", "(1 | site)", "(1 + z | site)", "(1 + z || site)", "(1 | site) + (1 | observer)",
  "(1 | site / observer)", "ar1(week + 0 | site)", "cs(week + 0 | site)", "homdiag(z | site)",
  "toep(week + 0 | site)", "ou(numFactor(hour) + 0 | site)", "rr(week + 0 | site, d = 1)"
)

draw_model <- function(seed, rows = 360) {
  set.seed(seed)
  one <- function(choices) choices[[sample.int(length(choices), 1)]]
  sometimes <- function(chance) runif(1) < chance
  family <- names(drawn_families)[seed %% length(drawn_families) + 1]
  about <- drawn_families[[family]]
  is_slow <- grepl("compois", family)
  if (is_slow) rows <- rows / 3
  link <- one(about[[2]])
  sites <- rows / 12
  data <- data.frame(
    x = runif(rows, 1, 9), z = rnorm(rows), year = sample(2019:2021, rows, TRUE),
    margin = factor(sample(c("a", "b", "c"), rows, TRUE)), sown = runif(rows) < 0.5,
    minutes = sample(c(1, 1.5, 2), rows, TRUE), site = factor(sample(sites, rows, TRUE)),
    observer = factor(sample(6, rows, TRUE)), hour = sample(3, rows, TRUE),
    trials = sample(5:15, rows, TRUE), copies = sample(2, rows, TRUE)
  )
  data$week <- factor(data$hour)
  data$plot <- interaction(data$site, data$observer, drop = TRUE)
  data$grade <- factor(data$margin, ordered = TRUE)
  category <- one(c("margin", "margin * z", "factor(year)", "sown", "grade"))
  terms <- drawn_terms(data$x)
  term <- one(names(terms))
  random <- if (is_slow) "" else one(drawn_random_terms)
  has_offset <- link == "log" && sometimes(0.5)
  is_binomial <- grepl("binomial", family)
  as_counts <- is_binomial && sometimes(0.5)
  zi <- if (!family %in% c("gaussian", "t", "skewnormal") && sometimes(0.5)) {
    one(c("~1", "~z", "~margin", "~z + offset(-log(minutes))", "~z + (1 | observer)"))
  }
  formula <- function(term) {
    sides <- c(term, category, if (has_offset) "offset(log(minutes))", random[nzchar(random)])
    paste(if (as_counts) "cbind(y, trials - y)" else "y", "~", paste(sides, collapse = " + "))
  }

  by_group <- function(...) rnorm(nlevels(interaction(...)))[interaction(...)]
  signal <- with(data, {
    0.4 * sin(x / 3) + 0.3 * (margin == "b") + 0.2 * z + 0.5 * by_group(site) +
      0.4 * grepl("z", random) * z * by_group(site) +
      0.5 * grepl("week|hour", random) * by_group(site, week) +
      0.4 * grepl("observer", random) * (by_group(observer) + by_group(site, observer))
  })
  scale <- switch(link, identity = 2, logit = 1, inverse = 0.05, 0.6)
  data$eta <- make.link(link)$linkfun(about[[3]]) + scale * signal +
    has_offset * log(data$minutes)
  data$zeta <- if (is.null(zi)) -50 else -1.2 + 0.5 * data$z + 0.8 * by_group(data$observer)
  data$y <- simulate_family(family, link, data)
  if (is_binomial && !as_counts) data$y <- data$y / data$trials
  list(
    data = data, family = family, link = link, formula = formula(term),
    needs_table = term != terms[[term]],
    plain_formula = sub("/ observer", ") + (1 | plot", formula(terms[[term]])),
    zi = zi %||% "~0",
    dispersion = if (length(about) > 3) one(c("~1", "~1", "~sown")) else "~1",
    weights = if (!as_counts) if (is_binomial) "trials" else if (sometimes(0.25)) "copies",
    reml = nzchar(random) && sometimes(0.25), category = all.vars(str2lang(category))[1],
    contrast = if (grepl("margin", category) && sometimes(0.6)) one(c("sum", "helmert", "poly")),
    style = one(c("argument", "attribute"))
  )
}

family_of <- function(family, link) do.call(drawn_families[[family]][[1]], list(link = link))

simulate_family <- function(family, link, data) {
  about <- drawn_families[[family]]
  parameters <- list(beta = 0, betazi = 0, betadisp = about[4][[1]], psi = about[5][[1]])
  call <- bquote(simulate_new(
    ~ 1 + offset(eta),
    ziformula = ~ 1 + offset(zeta), family = .(family_of(family, link)), newdata = .(data),
    newparams = .(Filter(length, parameters)),
    weights = .(if (grepl("binomial", family)) data$trials)
  ))
  eval(call)[[1]]
}

# As a colleague would fit it at the console, so that the saved model lacks its table.
fit_plainly <- function(drawn, formula, ...) {
  data <- drawn$data
  contrasts <- if (!is.null(drawn$contrast)) list(margin = paste0("contr.", drawn$contrast))
  as_attribute <- drawn$style == "attribute"
  if (as_attribute && !is.null(contrasts)) contrasts(data$margin) <- contrasts$margin
  as_argument <- !as_attribute && grepl(" + offset(log(minutes))", formula, fixed = TRUE)
  if (as_argument) formula <- sub(" + offset(log(minutes))", "", formula, fixed = TRUE)
  assign("survey", data, globalenv())
  on.exit(rm("survey", envir = globalenv()))
  arguments <- list(
    str2lang(formula), data = quote(survey), family = family_of(drawn$family, drawn$link),
    ziformula = str2lang(drawn$zi), dispformula = str2lang(drawn$dispersion), REML = drawn$reml,
    weights = if (!is.null(drawn$weights)) as.name(drawn$weights),
    offset = if (as_argument) quote(log(minutes)), contrasts = if (!as_attribute) contrasts, ...
  )
  suppressWarnings(eval(as.call(c(quote(glmmTMB), Filter(length, arguments))), globalenv()))
}

# Fits the model, saves it at `path`, and answers for some of its rows and for a grid along x.
plain_answers <- function(drawn, path, rows) {
  model <- tryCatch(fit_plainly(drawn, drawn$formula), error = conditionMessage)
  if (is.character(model)) {
    return(list(converged = FALSE, failure = model))
  }
  estimates <- function() split(unname(model$fit$par), names(model$fit$par))
  if (drawn$family == "skewnormal") { # whose skew stays at 0 unless it is started elsewhere
    model <- fit_plainly(drawn, drawn$formula, start = replace(estimates(), "psi", 2))
  }
  saveRDS(model, path)
  # glm()'s own rule. Where it fails, predict(model) and predict(model, its own data) can differ.
  is_valid <- make.link(drawn$link)$valideta(predict(model))
  if (model$fit$convergence != 0 || !model$sdr$pdHess || !is_valid) {
    return(list(converged = FALSE))
  }
  tables <- summary(model)$coefficients
  coefficients <- do.call(rbind, tables[c("cond", "zi", if (drawn$dispersion != "~1") "disp")])
  model$obj$gr <- memoise::memoise(model$obj$gr) # each predict() takes the same Hessian again
  plain <- model
  loses_contrasts <- drawn$style == "attribute" && !is.null(drawn$contrast) # in predict()
  if (loses_contrasts || drawn$formula != drawn$plain_formula) {
    drawn$style <- "argument"
    plain <- fit_plainly(drawn, drawn$plain_formula, start = estimates(), se = FALSE)
    is_other_peak <- abs(plain$fit$objective - model$fit$objective) > 1e-3
    if (is_other_peak) plain <- fit_plainly(drawn, drawn$plain_formula, se = FALSE)
  }
  data <- drawn$data
  grid <- data[rep(1, 50), ]
  grid$x <- seq(min(data$x), max(data$x), length.out = 50)
  grid[c("z", "year", "sown", "minutes")] <- list(mean(data$z), 2019, FALSE, 1)
  grid$site <- grid$observer <- grid$plot <- NA
  grid$margin[] <- grid$grade[] <- "a"
  ends <- grid[c(1, 20, 50), ]
  # Under REML, predict() for new rows estimates the fixed effects anew, and can find another peak.
  again <- function() suppressWarnings(predict(plain, data[rows, ]))
  is_steady <- !drawn$reml || isTRUE(all.equal(again(), predict(plain)[rows], tolerance = 1e-5))
  list(
    converged = TRUE, aic = AIC(model), estimate = unname(coefficients[, 1]),
    std_error = unname(coefficients[, 2]), term = I(rownames(coefficients)),
    rows = plain_means(model, NULL)[rows, ], curve = if (is_steady) plain_means(plain, ends)
  )
}

plain_means <- function(model, data) {
  ask <- function(type, ...) {
    suppressWarnings(predict(model, data, type = type, allow.new.levels = TRUE, ...))
  }
  link <- ask("link", se.fit = TRUE)
  means <- data.frame(link = link$fit, link_error = link$se.fit, zero = ask("zprob"))
  means$response <- ask("response")
  means$conditional <- if (all(means$zero == 0)) means$response else ask("conditional")
  if (family(model)$family == "ordbeta") { # the mean with its zeros and ones; Kubinec 2023
    cuts <- qlogis(family_params(model))
    above <- lapply(cuts, function(cut) plogis(means$link - cut))
    means$conditional <- above[[2]] + (above[[1]] - above[[2]]) * means$conditional
    means$response <- (1 - means$zero) * means$conditional
    means$response_error <- NA_real_
  } else if (is.null(data)) {
    means$response_error <- ask("response", se.fit = TRUE)$se.fit
  }
  means
}

# Fits R code to a table as a colleague would, and saves the model without that table.
save_plain_fit <- function(code, data, path) {
  assign("survey", data, globalenv())
  on.exit(rm("survey", envir = globalenv()))
  saveRDS(eval(str2lang(code), globalenv()), path)
}

# The value of R code, which may use `survey`.
plain_value <- function(code, survey = NULL) eval(str2expression(code))
