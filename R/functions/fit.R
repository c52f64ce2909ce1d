# Fitting with glmmTMB.

glmm_family <- function(name) {
  switch(name,
    gaussian = stats::gaussian(),
    binomial = stats::binomial(),
    poisson = stats::poisson(),
    gamma = stats::Gamma("log"),
    nbinom = ,
    nbinom2 = glmmTMB::nbinom2(),
    nbinom1 = glmmTMB::nbinom1(),
    betabinomial = glmmTMB::betabinomial(),
    truncated_poisson = glmmTMB::truncated_poisson(),
    truncated_nbinom2 = glmmTMB::truncated_nbinom2(),
    beta = glmmTMB::beta_family(),
    ordbeta = glmmTMB::ordbeta(),
    tweedie = glmmTMB::tweedie(),
    stop(
      "Unknown family '", name, "'. Use gaussian, binomial, poisson, gamma, nbinom, nbinom1, ",
      "betabinomial, truncated_poisson, truncated_nbinom2, beta, ordbeta or tweedie.",
      call. = FALSE
    )
  )
}

fit_importance <- function(data, settings) {
  has_zeros <- any(data$importance == 0)
  is_separated <- has_zeros && !all(tapply(data$importance == 0, data$cover, any))
  fit_model(
    without_single_levels(settings$formula, data),
    data,
    settings$family,
    zero_formula = if (has_zeros) without_single_levels(settings$zero_formula, data) else ~0,
    priors = if (is_separated) settings$priors
  )
}

fit_model <- function(formula, data, family, zero_formula = ~0, dispersion_formula = ~1,
                      priors = NULL) {
  # The model's call is run again by predict() and others, so it must stand on its own.
  home <- list2env(list(model_data = data), parent = asNamespace("glmmTMB"))
  environment(formula) <- environment(zero_formula) <- environment(dispersion_formula) <- home
  home$model_family <- glmm_family(family)
  home$model_priors <- priors
  # glmmTMB counts a prior once in each thread, so a model with priors gets one thread.
  threads <- if (nrow(data) >= large_rows && is.null(priors)) fitting_threads() else 1
  home$model_control <- glmmTMB::glmmTMBControl(parallel = list(n = threads, autopar = FALSE))
  call <- bquote(glmmTMB::glmmTMB(
    formula = .(formula),
    data = model_data, family = model_family, ziformula = .(zero_formula),
    dispformula = .(dispersion_formula), priors = model_priors, control = model_control
  ))
  if (nrow(data) >= large_rows) {
    # Any complaint from the quick route sends the model down glmmTMB's usual one.
    model <- tryCatch(fit_quickly(call, home), warning = function(w) NULL, error = function(e) NULL)
    if (!is.null(model)) {
      return(model)
    }
  }
  eval(call, home)
}

has_converged <- function(model) {
  isTRUE(model$fit$convergence == 0) && isTRUE(model$sdr$pdHess)
}

has_zero_model <- function(model) length(glmmTMB::fixef(model)$zi) > 0

# A factor with one level has no contrast, so `distance:cover` becomes `distance`.
without_single_levels <- function(formula, data) {
  single <- names(Filter(function(column) nlevels(column) == 1, data))
  if (!any(single %in% all.vars(formula))) {
    return(formula)
  }
  labels <- attr(stats::terms(formula), "term.labels")
  parts <- lapply(strsplit(labels, ":", fixed = TRUE), setdiff, single)
  labels <- vapply(Filter(length, parts), paste, "", collapse = ":")
  labels <- ifelse(grepl("|", labels, fixed = TRUE), paste0("(", labels, ")"), labels)
  stats::reformulate(c("1", labels), if (length(formula) == 3) formula[[2]])
}
