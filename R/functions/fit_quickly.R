# glmmTMB's own model and likelihood, with a quicker way to the optimum and its Hessian.
#
# Like rows are merged first (merge_rows.R). The pixel model then goes to fit_by_newton.R, and any
# other to fit_along_axes.R. Any doubt is an error, on which fit_model() takes glmmTMB's usual route
# and records why.

large_rows <- 5000

fitting_threads <- function() {
  getOption("glmmTMB.cores", min(4, parallel::detectCores(), na.rm = TRUE))
}

# glmmTMB takes its Hessian in steps of 0.001, which is too far for the slope of a date or a year.
has_large_predictors <- function(inputs) {
  is_large <- function(design) length(design) > 0 && max(-min(design), max(design)) > 1000
  any(vapply(inputs[c("X", "Xzi", "Xdisp")], is_large, NA))
}

# `unfitted` is from glmmTMB(doFit = FALSE). See vignette("hacking", "glmmTMB").
fit_quickly <- function(unfitted) {
  if (unfitted$REML) stop("it does not do REML")
  free_memory(nrow(unfitted$fr))
  merged <- merged_rows(unfitted$data.tmb, unfitted$family$family)
  earlier <- TMB::openmp(DLL = "glmmTMB")
  on.exit(TMB::openmp(earlier, autopar = attr(earlier, "autopar"), DLL = "glmmTMB"))
  by_newton <- suits_newton(unfitted)
  # With autopar the model is recorded once and then shared out, so a prior counts once too.
  threads <- if (!by_newton && length(merged$yobs) >= large_rows) fitting_threads() else 1
  TMB::openmp(threads, autopar = threads > 1, DLL = "glmmTMB")
  found <- if (by_newton) fit_by_newton(unfitted, merged) else fit_along_axes(unfitted, merged)

  rm(merged)
  free_memory(nrow(unfitted$fr))
  state <- found$objective$env
  use_rows(state, unfitted$data.tmb)
  on_all_rows <- state$f(state$last.par.best, type = "double")
  if (abs(found$joint - on_all_rows) > 1e-9 * abs(on_all_rows) + 1e-5) {
    stop("its likelihood is not glmmTMB's")
  }
  unfitted$se <- FALSE
  model <- glmmTMB::finalizeTMB(unfitted, found$objective, found$fit)
  model$sdr <- found$report
  if (has_negative_roots(model)) stop("it may have found a lesser peak")
  model
}

tmb_objective <- function(unfitted, inputs) {
  TMB::MakeADFun(
    inputs, unfitted$parameters, unfitted$mapArg,
    random = unfitted$randomArg, silent = TRUE, DLL = "glmmTMB"
  )
}

use_rows <- function(state, inputs) {
  state$data <- structure(state$dataSanitize(inputs), check.passed = TRUE)
}

sd_report <- function(objective, par, hessian, covariance) {
  # sdreport() records the model again, only to find nothing more to report.
  use_rows(objective$env, take_rows(objective$env$data, 1))
  report <- TMB::sdreport(objective, par, hessian)
  report$cov.fixed <- `dimnames<-`(covariance, rep(list(names(par)), 2))
  report$pdHess <- TRUE
  report
}

hessian_root <- function(hessian) {
  tryCatch(chol(hessian), error = function(e) stop("the Hessian is not positive definite"))
}
