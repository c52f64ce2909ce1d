# Newton's method on Laplace's approximation, for a beta or ordbeta model with one random intercept.
#
# That is the pixel model, on whose million rows TMB's record of the likelihood needs gigabytes.
# Here R works out the derivatives row by row, and the result is checked against glmmTMB.

suits_newton <- function(unfitted) {
  inputs <- unfitted$data.tmb
  is_plain_beta(inputs, unfitted$family) && length(unfitted$mapArg) == 0 &&
    identical(unfitted$randomArg, "b") && length(inputs$terms) == 1 &&
    inputs$terms[[1]]$blockSize == 1 && length(unfitted$parameters$theta) == 1 &&
    length(inputs$Z@x) == nrow(inputs$Z) && all(inputs$Z@x == 1)
}

# Returns the TMB objective, the optimiser's result, its sdreport and the joint likelihood there.
fit_by_newton <- function(unfitted, inputs) {
  # With no data, glmmTMB's likelihood is that of the random effects and of any priors.
  objective <- tmb_objective(unfitted, replace(take_rows(inputs, 1), "weights", 0))
  state <- objective$env
  derivatives <- laplace_derivatives(inputs, unfitted$family, state)
  joint_at <- joint_likelihood(inputs, unfitted$family, state)
  par <- state$par
  joint <- joint_at(par)
  is_group <- names(par) == "b"
  for (iteration in 1:60) {
    here <- derivatives(par)
    step <- newton_step(here, par[!is_group])
    group_step <- drop(here$following %*% step) - here$group_slope / here$group_curvature
    if (sum(abs(step * here$gradient)) < 1e-7 && max(abs(c(step, group_step))) < 1e-4) break
    if (par[["theta"]] < -6) stop("the fit is singular, or nearly so")
    if (iteration == 60) stop("an estimate has no clear optimum")
    change <- replace(replace(par, !is_group, step), is_group, group_step)
    change <- damped(change, inputs)
    # A step that is far worse is halved. The joint likelihood may rightly worsen a little, and more
    # so as the groups' spread changes, since it is not the one being maximised.
    limit <- joint + 2 + sum(is_group) * abs(change[["theta"]])
    for (share in 2^-(0:12)) {
      moved <- with_tails_cut_short(par, share * change)
      joint <- suppressWarnings(joint_at(moved))
      if (isTRUE(joint < limit)) break
    }
    par <- moved
  }
  covariance <- chol2inv(hessian_root(here$hessian))
  if (any(diag(covariance)[names(par)[!is_group] == "theta"] > 4)) {
    stop("the fit is singular, or nearly so")
  }
  report <- sd_report(objective, par[!is_group], here$hessian, covariance)
  report$gradient.fixed[] <- here$gradient
  report$par.random <- par[is_group]
  report$diag.cov.random <- 1 / here$group_curvature +
    rowSums((here$following %*% covariance) * here$following)
  state$last.par <- state$last.par.best <- par
  state$value.best <- joint + sum(log(here$group_curvature / (2 * pi))) / 2
  state$f <- recording_when_needed(state)
  fit <- list(
    par = par[!is_group], objective = state$value.best, convergence = 0L, iterations = iteration,
    evaluations = c(`function` = iteration, gradient = iteration), message = "Newton's method"
  )
  list(objective = objective, fit = fit, report = report, joint = joint)
}

# Downhill even where the Hessian is not positive definite. An unused cut point stays where it is,
# and the groups' spread waits until their effects are roughly right.
newton_step <- function(here, par) {
  is_early <- mean(here$group_slope^2 / here$group_curvature) > 0.3
  free <- !(is_unused_cut(par) & here$gradient * par <= 0) & !(names(par) == "theta" & is_early)
  scale <- sqrt(abs(diag(here$hessian)))[free]
  axes <- symmetric_eigen(here$hessian[free, free] / tcrossprod(scale))
  along <- crossprod(axes$vectors, here$gradient[free] / scale) / abs(axes$values)
  replace(0 * par, free, -drop(axes$vectors %*% along) / scale)
}

# No row's linear predictor moves by more than 3, nor any other parameter by more than 1. The whole
# step is shortened alike, since it may lead uphill if its parts are not kept in proportion.
damped <- function(change, inputs) {
  moves <- piece_variables(replace(inputs, c("offset", "zioffset"), 0), change)
  is_other <- !names(change) %in% c("beta", "b", "betazi")
  change / max(1, abs(moves$eta[moves$y > 0]) / 3, abs(moves$zeta) / 3, abs(change[is_other]))
}

# On its way to infinity a cut point moves by 1 at each step, so it is sent far away at once.
with_tails_cut_short <- function(par, change) {
  is_leaving <- names(par) == "psi" & abs(par) > 7 & change * sign(par) > 0.95
  replace(par + change, is_leaving, sign(par[is_leaving]) * far_cut)
}

# TMB's evaluator, changed to record the model on its full data only if derivatives are asked for.
recording_when_needed <- function(state) {
  evaluate <- state$f # which also forces `state`, so that the caller's data are not kept
  function(..., type = "ADdouble") {
    if (type != "double") {
      state$f <- evaluate
      state$retape(set.defaults = FALSE)
    }
    evaluate(..., type = type)
  }
}
