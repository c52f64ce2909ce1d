# glmmTMB's own model and likelihood, with a quicker way to the optimum for large tables.

large_rows <- 5000

fitting_threads <- function() min(4, parallel::detectCores(), na.rm = TRUE)

fit_quickly <- function(call, home) {
  unfitted <- eval(as.call(c(as.list(call), doFit = FALSE)), home)
  unfitted$call <- call
  objective <- glmmTMB::fitTMB(unfitted, doOptim = FALSE)
  threads <- TMB::openmp(DLL = "glmmTMB")
  on.exit(TMB::openmp(threads, DLL = "glmmTMB"))
  TMB::openmp(unfitted$control$parallel$n, DLL = "glmmTMB")

  # The search runs on `steps`, which are roughly uncorrelated and in standard errors.
  root <- rough_precision_root(objective$par, unfitted$data.tmb)
  to_par <- function(steps) objective$par + backsolve(root, steps)
  gradient <- function(steps) backsolve(root, drop(objective$gr(to_par(steps))), transpose = TRUE)
  fit <- stats::nlminb(
    0 * objective$par, function(steps) objective$fn(to_par(steps)), gradient,
    control = list(rel.tol = 1e-8, step.min = 30, step.max = 1000, iter.max = 300, eval.max = 400)
  )

  # One Hessian serves both for the last Newton steps and for the standard errors.
  steps <- fit$par
  slope <- gradient(steps)
  nudged <- function(at) (gradient(replace(steps, at, steps[at] + 1e-3)) - slope) / 1e-3
  hessian <- vapply(seq_along(steps), nudged, slope)
  hessian <- (hessian + t(hessian)) / 2
  inverse <- chol2inv(chol(hessian))
  stopifnot(slope %*% inverse %*% slope < 0.01) # so the Hessian was taken at the optimum
  steps <- steps - drop(inverse %*% slope)
  fit$par <- to_par(steps - drop(inverse %*% gradient(steps)))
  fit$objective <- objective$fn(fit$par)
  objective$env$last.par.best <- objective$env$last.par

  unfitted$control$profile <- TRUE # which makes finalizeTMB() use the Hessian that it is given
  hessian <- t(root) %*% hessian %*% root
  dimnames(hessian) <- rep(list(names(objective$par)), 2)
  glmmTMB::finalizeTMB(unfitted, objective, fit, h = hessian)
}

rough_precision_root <- function(par, inputs) {
  root <- diag(sqrt(length(inputs$yobs) / 50), length(par))
  designs <- list(beta = inputs$X, betazi = inputs$Xzi, betadisp = inputs$Xdisp)
  for (part in intersect(names(designs), names(par))) {
    root[names(par) == part, names(par) == part] <- chol(crossprod(designs[[part]]) / 5)
  }
  root
}
