# Tables of a model's estimates, and a covariance that allows for dependence within sites.

# One row a fixed effect. With `clustered`, a covariance matrix, its intervals stand alongside.
coefficient_table <- function(model, clustered = NULL) {
  estimates <- fixed_effects(model)
  table <- cbind(estimates, wald_columns(estimates$estimate, fixed_covariance(model)))
  if (!is.null(clustered)) {
    robust <- wald_columns(estimates$estimate, clustered)
    table[paste0("clustered_", names(robust))] <- robust
  }
  table
}

# Aliased terms, which glmmTMB drops, are left out.
fixed_effects <- function(model) {
  parts <- lapply(glmmTMB::fixef(model), function(values) values[!is.na(values)])
  if (identical(names(parts$disp), "(Intercept)")) parts$disp <- NULL
  data.frame(
    component = rep(names(parts), lengths(parts)),
    term = as.character(unlist(lapply(parts, names))),
    estimate = unlist(parts, use.names = FALSE)
  )
}

# The covariance of `fixed_effects`, which lead glmmTMB's parameters in the same order.
fixed_covariance <- function(model) {
  at <- seq_len(nrow(fixed_effects(model)))
  structure(model$sdr$cov.fixed[at, at, drop = FALSE], df = Inf)
}

wald_columns <- function(estimate, covariance) {
  variance <- unname(diag(covariance))
  std_error <- sqrt(ifelse(variance >= 0, variance, NA))
  z <- estimate / std_error
  margin <- stats::qt(0.975, attr(covariance, "df")) * std_error
  data.frame(
    std_error = std_error, z = z, p_value = 2 * stats::pt(-abs(z), attr(covariance, "df")),
    conf_low = estimate - margin, conf_high = estimate + margin
  )
}

# A sandwich covariance, clustered by site. It holds however pixels within a site are correlated.
#
# glmmTMB's vcovHC() gives the same but rebuilds the model once a site, which takes minutes. Here
# each pixel's score is the slope of its log-likelihood, with the site effects at their estimates.
clustered_covariance <- function(model, site, at_least_model = TRUE) {
  family <- stats::family(model)$family
  if (!family %in% c("beta", "ordbeta") || ncol(glmmTMB::getME(model, "Xdisp")) > 1) {
    warning("Intervals clustered by site need a beta or ordbeta family with one dispersion.")
    return(NULL)
  }
  link <- linear_predictors(model)
  slope <- function(cond, zi) {
    (pixel_log_likelihood(model, link$cond + cond, link$zi + zi) -
       pixel_log_likelihood(model, link$cond - cond, link$zi - zi)) / 2e-5
  }
  scores <- rowsum(glmmTMB::getME(model, "X") * slope(1e-5, 0), site)
  if (has_zero_model(model)) {
    scores <- cbind(scores, rowsum(glmmTMB::getME(model, "Xzi") * slope(0, 1e-5), site))
  }
  sites <- nrow(scores)
  root <- chol(fixed_covariance(model))
  whitened <- scale(scores, scale = FALSE) %*% t(root)
  inflation <- eigen(crossprod(whitened) * sites / (sites - 1), symmetric = TRUE)
  # A sandwich is far too narrow for a cover seen at few sites, so it may only widen the model's.
  factors <- if (at_least_model) pmax(inflation$values, 1) else pmax(inflation$values, 0)
  structure(crossprod(sqrt(factors) * crossprod(inflation$vectors, root)), df = sites - 1)
}

# Each row's linear predictors, random effects included.
linear_predictors <- function(model) {
  fitted <- model$obj$env$parList(model$fit$par, model$fit$parfull)
  part <- function(fixed, beta, random, b) {
    total <- glmmTMB::getME(model, fixed) %*% beta
    as.vector(if (length(b) > 0) total + glmmTMB::getME(model, random) %*% b else total)
  }
  list(
    cond = part("X", fitted$beta, "Z", fitted$b),
    zi = if (has_zero_model(model)) part("Xzi", fitted$betazi, "Zzi", fitted$bzi) else -Inf
  )
}

pixel_log_likelihood <- function(model, cond, zi) {
  y <- stats::model.response(model$frame)
  mu <- stats::family(model)$linkinv(cond)
  precision <- stats::sigma(model)
  ends <- boundary_probabilities(model, cond)
  between <- stats::dbeta(ifelse(y > 0 & y < 1, y, 0.5), mu * precision, (1 - mu) * precision)
  density <- ifelse(y == 0, ends$zero, ifelse(y == 1, ends$one, ends$between * between))
  log((y == 0) * stats::plogis(zi) + stats::plogis(-zi) * pmax(density, 1e-300))
}

# The chances of exactly 0 and exactly 1 in the conditional part, which only ordbeta has.
boundary_probabilities <- function(model, cond) {
  if (stats::family(model)$family != "ordbeta") {
    return(list(zero = 0, between = 1, one = 0))
  }
  cuts <- model$fit$par[names(model$fit$par) == "psi"]
  zero <- stats::plogis(cuts[[1]] - cond)
  one <- stats::plogis(cond - cuts[[2]])
  list(zero = zero, between = 1 - zero - one, one = one)
}

# Variance inflation and Nakagawa's R2, from performance. Not every model has them.
collinearity_table <- function(model) {
  vifs <- if_available(performance::check_collinearity(model))
  if (is.null(vifs)) {
    return(data.frame(component = character(), term = character(), vif = numeric()))
  }
  component <- if (is.null(vifs$Component)) "conditional" else as.character(vifs$Component)
  data.frame(component = component, term = vifs$Term, vif = vifs$VIF)
}

# R2 describes the conditional part. performance needs the model with its random effects alone.
explained_variance <- function(model, data) {
  formula <- stats::formula(model)
  random <- vapply(reformulas::findbars(formula), function(bar) paste0("(", deparse1(bar), ")"), "")
  family <- stats::family(model)$family
  rows <- family != "beta" | stats::model.response(model$frame) > 0
  r2 <- if_available({
    null <- fit_model(stats::reformulate(c("1", random), formula[[2]]), data[rows, ], family)
    unlist(performance::r2_nakagawa(model, null_model = null))
  })
  if (length(r2) != 2 || isTRUE(r2[[1]] == 1)) r2 <- c(NA_real_, NA_real_)
  list(r2_conditional = r2[[1]], r2_marginal = r2[[2]])
}

if_available <- function(code) {
  loadNamespace("performance") # a missing package is an error, not a missing figure
  suppressMessages(suppressWarnings(tryCatch(code, error = function(e) NULL)))
}
