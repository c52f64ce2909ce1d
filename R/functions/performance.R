# Variance inflation and R2, from performance. Not every model has them.

#' Each term's variance inflation factor: component, term, vif.
collinearity_table <- function(model) {
  free_memory(nrow(model$frame))
  vifs <- if_available(performance::check_collinearity(model))
  if (is.null(vifs)) {
    return(data.frame(component = character(), term = character(), vif = numeric()))
  }
  component <- if (is.null(vifs$Component)) "conditional" else as.character(vifs$Component)
  data.frame(component = component, term = vifs$Term, vif = vifs$VIF)
}

# For other families, or a dispersion formula, performance guesses at the residual variance.
nakagawa_families <- c(
  "gaussian", "binomial", "betabinomial", "poisson", "nbinom1", "nbinom2", "Gamma", "beta",
  "ordbeta", "tweedie"
)

#' The share of variance that a model's conditional part explains.
#'
#' @return A list: `marginal` for the fixed effects, `conditional` with the random effects too, and
#'   the `method`. Stops if performance has no figure for the model.
r_squared <- function(model) {
  loadNamespace("performance")
  if (has_smooths(model)) {
    stop("R2 is not available with a smooth, which would count as a random effect.", call. = FALSE)
  }
  if (!is.null(convergence_problem(model))) {
    stop("R2 is not available. ", convergence_problem(model), call. = FALSE)
  }
  is_mixed <- length(model$modelInfo$reStruc$condReStruc) > 0
  is_covered <- family_name(model) %in% nakagawa_families && !is.na(stats::sigma(model)) &&
    (family_name(model) != "gaussian" || stats::family(model)$link == "identity")
  values <- if (!is_mixed) rep(efron(model), 2) else if (is_covered) if_available(nakagawa(model))
  if (length(values) != 2 || anyNA(values) || values[[1]] == 1) {
    stop("performance has no R2 for this ", family_name(model), " model.", call. = FALSE)
  }
  method <- if (is_mixed) "Nakagawa" else "Efron"
  list(marginal = values[[2]], conditional = values[[1]], method = method)
}

# performance's r2_efron() takes no account of weights or trials, nor of an ordbeta's 0s and 1s.
efron <- function(model) {
  inputs <- model$obj$env$data
  trials <- if (length(inputs$size) > 0) inputs$size else 1
  weights <- inputs$weights * trials
  observed <- inputs$yobs / trials
  used <- weights > 0
  spread <- function(about) sum((weights * (observed - about)^2)[used])
  fitted <- predict_rows(model, training_data(model))$predicted
  1 - spread(fitted) / spread(stats::weighted.mean(observed[used], weights[used]))
}

# Conditional and marginal R2. performance leaves out the variance of an ar1, of a second term for
# one group, and of a slope with no fixed effect. So that is the mean of diag(Z S Z').
nakagawa <- function(model) {
  null <- if (family_name(model) != "gaussian") null_model(model)
  # Asked to count a beta's zero part too, it takes the precision for the variance.
  component <- if (grepl("beta", family_name(model))) "conditional" else "full"
  parts <- insight::get_variance(model, null_model = null, model_component = component)
  if (family_name(model) == "binomial") {
    # The link's own variance. performance divides it by the trials for cbind(yes, no), but not for
    # the same data as weighted shares or as single trials.
    latent <- c(logit = pi^2 / 3, probit = 1, cloglog = pi^2 / 6)[[stats::family(model)$link]]
    parts$var.residual <- latent + parts$var.dispersion
  }
  design <- glmmTMB::getME(model, "Z")
  covariances <- glmmTMB::VarCorr(model)$cond
  terms <- Filter(function(term) term$component == "cond", random_terms(model))
  random <- sum(vapply(terms, function(term) {
    block <- as.matrix(covariances[[term$index]][, ])
    own <- design[, term$effects, drop = FALSE]
    if (ncol(own) / nrow(block) == nrow(own)) { # an effect for each row is part of the residual
      return(0)
    }
    spread <- Matrix::kronecker(Matrix::Diagonal(ncol(own) / nrow(block)), block)
    sum((own %*% spread) * own) / nrow(own)
  }, 0))
  c(parts$var.fixed + random, parts$var.fixed) / (parts$var.fixed + random + parts$var.residual)
}

#' `r_squared()` for a summary table: r2_conditional and r2_marginal, or NA.
explained_variance <- function(model) {
  r2 <- if_available(r_squared(model))
  list(r2_conditional = r2$conditional %||% NA_real_, r2_marginal = r2$marginal %||% NA_real_)
}

# The model with its random effects and offsets alone, which gives Nakagawa's R2 a typical mean.
# performance would fit it from the model's table, which a saved model may lack.
null_model <- function(model) {
  frame <- model$frame
  formula <- model$modelInfo$allForm$formula
  offsets <- vapply(reformulas::extractForm(formula, quote(offset)), deparse1, "")
  terms <- Filter(function(term) term$component == "cond", random_terms(model))
  random <- unique(lapply(terms, function(term) {
    bar <- str2lang(term$name)
    if (term$structure %in% c("us", "diag")) bar else call("|", 1, bar[[3]])
  }))
  data <- training_data(model)[unique(unlist(lapply(random, all.vars)))]
  data$.response <- frame[[1]]
  # Centred, so that the intercept is a typical row's, whatever the unit of effort.
  data$.offset <- rowSums(frame[offsets]) - mean(rowSums(frame[offsets]))
  data$.weights <- frame[["(weights)"]] %||% 1
  is_hurdle <- lacks_zeros(family_name(model))
  if (is_hurdle) data <- data[data$.response > 0, ]
  terms <- sprintf("(%s)", vapply(random, deparse1, ""))
  if (length(offsets) > 0) terms <- c(terms, "offset(.offset)")
  fit_model(
    stats::reformulate(terms, ".response"), data, stats::family(model),
    zero_formula = if (has_zero_model(model) && !is_hurdle) ~1 else ~0,
    weights = if (any(data$.weights != 1)) ".weights"
  )
}

if_available <- function(code) {
  loadNamespace("performance") # a missing package is an error, not a missing figure
  suppressMessages(suppressWarnings(tryCatch(code, error = function(e) NULL)))
}
