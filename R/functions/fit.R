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
  fit_model(
    without_single_levels(settings$formula, data),
    data,
    settings$family,
    zero_formula = if (has_zeros) without_single_levels(settings$zero_formula, data) else ~0,
    priors = if (has_zeros) settings$priors
  )
}

fit_model <- function(formula, data, family, zero_formula = ~0, dispersion_formula = ~1,
                      priors = NULL) {
  # The model's call is run again by predict() and others, so it must stand on its own.
  home <- list2env(list(model_data = data), parent = asNamespace("glmmTMB"))
  environment(formula) <- environment(zero_formula) <- environment(dispersion_formula) <- home
  home$model_family <- glmm_family(family)
  home$model_priors <- priors
  fit <- function(control) {
    home$model_control <- control
    eval(bquote(glmmTMB::glmmTMB(
      .(formula),
      data = model_data, family = model_family, ziformula = .(zero_formula),
      dispformula = .(dispersion_formula), priors = model_priors, control = model_control
    )), home)
  }
  if (has_large_groups(formula, data)) {
    # Any complaint from the quick route sends the model down glmmTMB's usual one.
    model <- tryCatch(fit(quick_control()), warning = function(w) NULL, error = function(e) NULL)
    if (!is.null(model)) {
      return(model)
    }
  }
  fit(glmmTMB::glmmTMBControl())
}

# Profiling approximates the standard errors, to within 1% only where each group has many rows.
has_large_groups <- function(formula, data) {
  columns <- lapply(reformulas::findbars(formula), function(bar) all.vars(bar[[3]]))
  groups <- vapply(columns, function(names) nlevels(interaction(data[names], drop = TRUE)), 1)
  nrow(data) >= max(5000, 50 * groups)
}

# On many rows, the fixed effects are best profiled out and the other parameters rescaled.
quick_control <- function() {
  threads <- min(4, parallel::detectCores(), na.rm = TRUE)
  optimizer <- function(par, fn, gr, control) {
    start <- stats::nlminb(par, fn, gr, control = list(iter.max = 2))$par
    gradient <- gr(start)
    curvature <- vapply(seq_along(start), function(at) {
      (gr(replace(start, at, start[at] + 1e-3))[at] - gradient[at]) / 1e-3
    }, numeric(1))
    # Steps are now in standard errors, so nlminb's limits on their length must grow.
    limits <- list(step.min = 30, step.max = 1000)
    stats::nlminb(start, fn, gr, scale = sqrt(pmax(abs(curvature), 1)), control = limits)
  }
  environment(optimizer) <- baseenv()
  glmmTMB::glmmTMBControl(
    optimizer = optimizer, profile = TRUE, parallel = list(n = threads, autopar = FALSE)
  )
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
