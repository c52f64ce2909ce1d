# What Python can ask of a fit from any_model.R. Each function swaps names, and calls one that R
# users call with the model itself.

# A table or list, with the model's names in place of the user's.
to_aliases <- function(values, fit) stats::setNames(values, alias_of(names(values), fit))

alias_of <- function(names, fit) {
  as.character(ifelse(names %in% names(fit$aliases), fit$aliases[names], names))
}

from_aliases <- function(values, fit) {
  at <- match(names(values), fit$aliases)
  stats::setNames(values, ifelse(is.na(at), names(values), names(fit$aliases)[at]))
}

# Arrow's dates are whole days, so they go to Python as times.
dates_as_times <- function(table) {
  dates <- vapply(table, inherits, NA, "Date")
  table[dates] <- lapply(table[dates], function(days) .POSIXct(86400 * as.numeric(days), "UTC"))
  table
}

# Python sends each of `at` as a one-column table, which keeps its type.
values_at <- function(at, fit) {
  at <- to_aliases(lapply(at, `[[`, 1), fit)
  for (column in names(Filter(function(values) inherits(values, c("POSIXct", "difftime")), at))) {
    at[[column]] <- like_column(at[[column]], training_column(fit$model, column), column)
  }
  at
}

held_table <- function(held, fit) dates_as_times(from_aliases(list2DF(held, 1), fit))

glmm_predict <- function(fit, data, ...) {
  speaking_real_names(fit, predict_rows(fit$model, to_aliases(data, fit), ...))
}

glmm_diagnose <- function(fit, figure_path, simulations, seed) {
  residuals <- simulated_residuals(fit$model, simulations, seed)
  save_figure(figure_path, function() plot_residuals(residuals))
  list(tests = residual_tests(residuals), residuals = data.frame(at = residuals$scaledResiduals))
}

glmm_effects <- function(fit, terms, at, level) {
  curves <- speaking_real_names(fit, {
    effect_curves(fit$model, alias_of(terms, fit), at = values_at(at, fit), level = level)
  })
  held <- attr(curves, "held")
  names(curves)[seq_along(terms) + 1] <- terms
  attr(curves, "held") <- from_aliases(held, fit)
  for (name in c("response", "categories")) {
    attr(curves, name) <- with_real_names(attr(curves, name), fit)
  }
  list(
    curves = dates_as_times(curves), held = held_table(held, fit),
    for_figure = structure(list(curves), class = "kept_in_r")
  )
}

glmm_effects_figure <- function(kept, figure_path) {
  save_figure(figure_path, function() print(plot_effects(kept[[1]])))
}

glmm_marginal_means <- function(fit, terms, by, type, at, level) {
  result <- speaking_real_names(fit, {
    at <- values_at(at, fit)
    marginal_means(fit$model, alias_of(terms, fit), alias_of(by, fit), type, at, level)
  })
  list(
    means = dates_as_times(from_aliases(result$means, fit)),
    contrasts = dates_as_times(from_aliases(result$contrasts, fit)),
    held = held_table(result$held, fit),
    averaged = I(with_real_names(as.character(result$averaged), fit))
  )
}

glmm_term_tests <- function(fit) table_with_real_names(term_tests(fit$model), fit)

glmm_r_squared <- function(fit) speaking_real_names(fit, r_squared(fit$model))

# The table of `compare_models()`, or else text that says why there can be none.
glmm_compare <- function(fits) {
  loadNamespace("glmmTMB")
  models <- lapply(fits, model_with_aliases)
  comparison_problem(models) %||% do.call(compare_models, models)
}

model_with_aliases <- function(fit) {
  structure(fit$model, polliscape = list(version = 1, aliases = fit$aliases))
}

glmm_save <- function(fit, path) {
  draft <- tempfile(".draft-", dirname(path)) # so that a failure leaves an earlier file whole
  on.exit(unlink(draft))
  save_model(model_with_aliases(fit), draft)
  if (!file.rename(draft, path)) stop(path, " cannot be written.", call. = FALSE)
}

# Also opens a glmmTMB model that was saved from R.
glmm_load <- function(path, data = NULL) {
  loadNamespace("glmmTMB")
  model <- tryCatch(readRDS(path), error = function(e) {
    stop(path, " is not a file from R's saveRDS() (", conditionMessage(e), ").", call. = FALSE)
  })
  if (!inherits(model, "glmmTMB")) stop(path, " does not hold a glmmTMB model.", call. = FALSE)
  if (!isTRUE(model$modelInfo$packageVersion >= utils::packageVersion("glmmTMB"))) {
    # Version 1.1.9 changed a Gaussian's dispersion from a variance to an SD.
    is_older <- !isTRUE(model$modelInfo$packageVersion >= "1.1.9")
    model <- glmmTMB::up2date(model, update_gauss_disp = is_older)
  }
  if (is.null(model$sdr)) { # fitted with se = FALSE
    model$sdr <- TMB::sdreport(model$obj, getJointPrecision = model$modelInfo$REML)
  }
  columns <- all.vars(model$modelInfo$allForm$combForm)
  aliases <- attr(model, "polliscape")$aliases %||% stats::setNames(columns, columns)
  fit <- structure(list(model = model, aliases = aliases), class = "aliased_model")
  if (!is.null(data)) fit$model <- with_data(model, to_aliases(data, fit))
  speaking_real_names(fit, glmm_summary(fit))
}

#' Versions of R and of the packages that the statistics need; NA where one is missing.
r_versions <- function() {
  packages <- c(
    "arrow", "glmmTMB", "TMB", "DHARMa", "KernSmooth", "car", "emmeans", "ggeffects", "ggplot2",
    "performance", "ragg", "stringi"
  )
  version <- function(name) {
    suppressWarnings(as.character(utils::packageDescription(name, fields = "Version")))
  }
  c(R = as.character(getRversion()), vapply(packages, version, ""))
}
