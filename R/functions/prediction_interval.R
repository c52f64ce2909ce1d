# The range in which one new observation should fall. glmmTMB has none, and that of ggeffects is
# normal on the link's scale whatever the family, so that it holds no zero count.

interval_draws <- 4000

# Each row's three linear predictors are drawn from their errors, which for a new group include the
# spread between groups, and glmmTMB then draws a response from its family. Every row uses the same
# random numbers, so that its interval does not depend on its place in the table.
prediction_interval <- function(predictor, data, level, seed) {
  interval <- matrix(NA_real_, nrow(data), 2)
  if (!any(predictor$usable)) {
    return(interval)
  }
  model <- predictor$model
  simulator <- response_simulator(model)
  mean_and_error <- function(type) {
    answer <- ask_for(predictor, type, "variance")
    cbind(answer$fit, sqrt(answer$variance))
  }
  parameters <- cbind(mean_and_error("link"), if (has_zero_model(model)) mean_and_error("zlink"))
  if ("betadisp" %in% names(simulator$par)) {
    dispersion <- mean_and_error("disp")
    power <- if (family_name(model) == "Gamma") -2 else 1 # predict() gives 1 / sqrt(shape)
    on_log_scale <- cbind(log(dispersion[, 1]), dispersion[, 2] / dispersion[, 1])
    parameters <- cbind(parameters, power * on_log_scale)
  }
  shape <- parameter_list(model)$psi
  trials <- binomial_trials(model, data)[predictor$usable]
  limits <- vapply(seq_len(nrow(parameters)), function(row) {
    if (!isTRUE(trials[row] > 0)) {
      return(c(NA_real_, NA_real_))
    }
    simulator$env$data$size[] <- trials[row]
    par <- c(parameters[row, ], shape)
    draws <- withr::with_seed(seed, suppressWarnings(simulator$simulate(par)$yobs))
    stats::quantile(draws, (1 + c(-level, level)) / 2, type = 1, na.rm = TRUE) / trials[row]
  }, numeric(2))
  interval[predictor$usable, ] <- t(limits)
  interval
}

# A model of the same family whose intercepts are the linear predictors and whose slopes, on
# standard normal scores, are their errors.
response_simulator <- function(model) {
  scores <- stats::qnorm(stats::ppoints(interval_draws))
  rows <- withr::with_seed(1, {
    data.frame(cond = scores, zi = sample(scores), disp = sample(scores))
  })
  rows$y <- if (family_name(model) == "beta") 0.5 else 1
  unfitted <- glmmTMB::glmmTMB(
    y ~ cond, rows, stats::family(model), if (has_zero_model(model)) ~zi else ~0, ~disp,
    doFit = FALSE
  )
  glmmTMB::fitTMB(unfitted, doOptim = FALSE)
}

# A binomial's interval is for the share of a row's trials. Other families have one.
binomial_trials <- function(model, data) {
  if (!is_binomial(family_name(model)) || all(model$obj$env$data$size == 1)) {
    return(rep(1, nrow(data)))
  }
  is_counts <- is.matrix(model$frame[[1]])
  code <- if (is_counts) model$modelInfo$allForm$formula[[2]] else model$call$weights
  absent <- setdiff(all.vars(code), names(data))
  if (length(absent) > 0) {
    stop("The interval needs each row's trials, from ", quoted(absent), ".", call. = FALSE)
  }
  rowSums(as.matrix(eval(code, data, formula_home())))
}
