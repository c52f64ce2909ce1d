# A quick search on TMB's own derivatives, for any model.
#
# The joint likelihood of the parameters and the random effects gives a start and a scale
# (joint_likelihood.R), so that the marginal one, which is ten times slower, needs few steps.

# Returns the TMB objective, the optimiser's result, its sdreport and the joint likelihood there.
fit_along_axes <- function(unfitted, inputs) {
  family <- unfitted$family$family
  objective <- tmb_objective(unfitted, inputs)
  state <- objective$env
  axes <- rough_axes(objective$par, inputs, family)
  around <- joint_curvature(state, joint_optimum(state, axes, family), axes)
  fit <- approach_optimum(objective, around)
  peak <- reach_optimum(objective, around$axes)
  fit[c("par", "objective", "convergence")] <- list(peak$par, peak$value, 0L)
  # Under some families the random effects have several peaks, and this search may be on a lesser.
  state$random.start <- state$par[state$random]
  if (!isTRUE(abs(objective$fn(peak$par) - peak$value) < 0.01)) {
    stop("it may have found a lesser peak")
  }
  state$random.start <- expression(last.par.best[random])
  state$last.par.best <- state$last.par
  list(
    objective = objective, fit = fit, joint = state$f(state$last.par.best),
    report = sd_report(objective, peak$par, peak$hessian, peak$covariance)
  )
}

# The marginal likelihood as a function of steps along the axes. Each solve of the random effects
# starts from where they are expected to have moved since the last.
along_axes <- function(objective, around) {
  last <- list(steps = 0, random = around$par[around$is_random])
  evaluate <- function(what) {
    function(steps) {
      state <- objective$env
      state$random.start <- last$random + drop(around$following %*% (steps - last$steps))
      result <- what(around$par[!around$is_random] + drop(around$axes %*% steps))
      if (all(is.finite(result))) {
        last <<- list(steps = steps, random = state$last.par[around$is_random])
      }
      result
    }
  }
  list(
    value = evaluate(function(par) min(objective$fn(par), Inf, na.rm = TRUE)),
    gradient = evaluate(function(par) drop(crossprod(around$axes, as.vector(objective$gr(par)))))
  )
}

# To within a small part of a standard error, which is near enough to take the Hessian.
approach_optimum <- function(objective, around) {
  around$axes[, is_unused_cut(around$par[!around$is_random])] <- 0
  search <- along_axes(objective, around)
  start <- numeric(ncol(around$axes))
  tolerance <- min(1e-4 / abs(search$value(start)), 1e-8)
  fit <- stats::nlminb(
    start, search$value, search$gradient,
    control = list(rel.tol = tolerance, step.min = 30, step.max = 1000)
  )
  search$value(fit$par)
  fit
}

# One Hessian serves both for the last Newton steps and for the standard errors. If those steps are
# long enough to change it, it is taken again.
reach_optimum <- function(objective, axes, attempts = 3) {
  state <- objective$env
  around <- joint_curvature(state, state$last.par, axes)
  hessian <- marginal_hessian(objective, around)
  root <- hessian_root(hessian)
  inverse <- chol2inv(root)
  covariance <- around$axes %*% inverse %*% t(around$axes)
  is_spread <- startsWith(names(objective$par), "theta")
  if (any(diag(covariance)[is_spread] > 4)) stop("the fit is singular, or nearly so")

  search <- along_axes(objective, around)
  steps <- numeric(ncol(hessian))
  for (iteration in 1:6) {
    change <- drop(inverse %*% search$gradient(steps))
    steps <- steps - change
    # A parameter on its way to infinity has a fading slope, on which any search stops. But its
    # Newton step stays long, however small a part of its standard error that is.
    shift <- largest_shift(objective, around, steps)
    if (shift > 0.4) stop("an estimate has no clear optimum")
    is_settled <- sum((root %*% change)^2) < 1e-3^2 # in standard errors
    if (is_settled) break
  }
  value <- search$value(steps)
  if (!is_settled || shift > 0.01 || sum((root %*% steps)^2) > 0.03^2) {
    if (attempts == 1) stop("Newton's steps did not settle")
    return(reach_optimum(objective, around$axes, attempts - 1))
  }
  to_steps <- solve(around$axes, tol = 0)
  list(
    par = state$last.par[!around$is_random], value = value,
    hessian = crossprod(to_steps, hessian %*% to_steps), covariance = covariance
  )
}

# The most that these steps move any row's linear predictor, or any other parameter but a cut point.
largest_shift <- function(objective, around, steps) {
  inputs <- objective$env$data
  shift <- drop(around$axes %*% steps)
  kinds <- names(objective$par)
  # Under an identity link the mean has the response's units, and always a finite optimum.
  is_identity <- inputs$link == 5
  by_row <- lapply(if (is_identity) model_parts[-1] else model_parts, function(suffix) {
    is_own <- kinds == paste0("beta", suffix)
    if (any(is_own)) range(inputs[[paste0("X", suffix)]] %*% shift[is_own])
  })
  is_other <- !startsWith(kinds, "beta") & !is_unused_cut(around$par[!around$is_random])
  max(0, abs(c(unlist(by_row), shift[is_other])))
}

# By differences of the gradient. A nudge moves the random effects by a known amount, so they need
# not be solved again.
marginal_hessian <- function(objective, around) {
  state <- objective$env
  solver <- mget(c("inner.method", "inner.control"), state)
  on.exit(list2env(solver, state))
  list2env(list(inner.method = "BFGS", inner.control = list(maxit = 0)), state)
  gradient <- along_axes(objective, around)$gradient
  nudges <- diag(1e-4, ncol(around$axes))
  here <- gradient(0 * nudges[, 1])
  hessian <- (apply(nudges, 2, gradient) - here) / 1e-4
  (hessian + t(hessian)) / 2
}
