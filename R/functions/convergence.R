# Whether a fit can be relied on.

#' What is wrong with a fit, in words; NULL if it converged.
convergence_problem <- function(model) {
  if (is_singular(model)) {
    paste0(
      "The random effect ", quoted(singular_terms(model)), " is zero, or its correlation is 1 or ",
      "-1. So the fit is singular, and did not converge to a proper maximum. Simplify that term."
    )
  } else if (has_negative_roots(model)) {
    "The model did not converge: some square roots of its means are below 0. Use the log link."
  } else if (family_name(model) == "skewnormal" && abs(parameter_list(model)$psi) < 1e-4) {
    "The model did not converge: its skew never left its start at 0. Fit it again, or use gaussian."
  } else if (!isTRUE(model$fit$convergence == 0) || !has_covariance(model)) {
    "The model did not converge. Do not rely on its estimates."
  }
}

#' Whether the optimiser found a proper maximum, with no random effect at its boundary.
has_converged <- function(model) is.null(convergence_problem(model))

#' Whether the estimates have standard errors.
has_covariance <- function(model) isTRUE(model$sdr$pdHess) && all(is.finite(model$sdr$cov.fixed))

#' Whether a random effect has an SD of 0 or a correlation of 1 or -1.
is_singular <- function(model) length(singular_terms(model)) > 0

# glmmTMB's parameters put those limits at infinity, where the likelihood is flat. So a vast
# standard error shows them, whatever the units. A smooth may rightly shrink to a straight line.
singular_terms <- function(model) {
  estimates <- model$fit$par
  variances <- if (has_covariance(model)) diag(model$sdr$cov.fixed) else 0 * estimates
  is_at_limit <- variances > 100^2 | (!has_covariance(model) & abs(estimates) > 8)
  terms <- Filter(function(term) !term$is_smooth, random_terms(model))
  unlist(lapply(terms, function(term) if (any(is_at_limit[term$parameters])) term$name))
}

# Under a square-root link eta and -eta give one mean, so the likelihood has many false peaks at
# which some are below 0. glm() refuses those, but glmmTMB calls them converged.
has_negative_roots <- function(model) {
  stats::family(model)$link == "sqrt" && any(predict_fitted(model, "link") <= 0)
}
