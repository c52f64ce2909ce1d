# Fitting with glmmTMB.

#' Fits a glmmTMB model that holds its own data, and so can be saved and used anywhere.
#'
#' Rows with a missing value in a column of the model are left out, with a warning.
#'
#' @param formula,zero_formula,dispersion_formula glmmTMB's three formulas.
#' @param data A data frame.
#' @param family,link As for `glmm_family()`.
#' @param priors,contrasts As for `glmmTMB()`.
#' @param weights The name of a column: trials for a binomial share, or else case weights.
#' @param reml Whether to use restricted maximum likelihood.
#' @param quick Whether to try the quick optimiser first. By default it serves large tables, and
#'   predictors so large (dates, years) that glmmTMB's own standard errors go wrong.
#' @return A glmmTMB model. `fitting_route()` says how it was fitted.
fit_model <- function(formula, data, family, zero_formula = ~0, dispersion_formula = ~1,
                      priors = NULL, link = NULL, weights = NULL, reml = FALSE, contrasts = NULL,
                      quick = NA) {
  formula <- without_dot(formula, data[setdiff(names(data), weights)])
  formulas <- list(formula = formula, ziformula = zero_formula, dispformula = dispersion_formula)
  # The model's call is run again by update() and others, so it must stand on its own.
  home <- formula_home()
  home$model_data <- complete_rows(data, formulas, weights)
  constants <- setdiff(unlist(lapply(formulas, all.vars)), c(names(data), "."))
  list2env(mget(constants, environment(formula), inherits = TRUE), home)
  check_terms_are_finite(formulas, home$model_data, home)
  home$model_family <- glmm_family(family, link)
  home$model_priors <- priors
  home$model_contrasts <- contrasts
  is_large <- nrow(home$model_data) >= large_rows
  # glmmTMB counts a prior once in each thread, so a model with priors gets one thread.
  threads <- if (is_large && is.null(priors)) fitting_threads() else 1
  home$model_control <- glmmTMB::glmmTMBControl(parallel = list(n = threads, autopar = FALSE))
  call <- as.call(c(
    quote(glmmTMB::glmmTMB), lapply(formulas, `environment<-`, home),
    sapply(c("data", "family", "priors", "contrasts", "control"), function(argument) {
      as.name(paste0("model_", argument))
    }),
    weights = if (!is.null(weights)) as.name(weights), REML = reml
  ))
  unfitted <- without_contrast_warnings(eval(as.call(c(as.list(call), doFit = FALSE)), home))
  unfitted$call <- call
  if (is_large) unfitted <- without_spare_copies(unfitted)
  check_model_frame(unfitted$fr)
  if (is.na(quick)) quick <- !reml && (is_large || has_large_predictors(unfitted$data.tmb))
  if (home$model_family$family == "skewnormal") unfitted <- with_skewed_start(unfitted, quick)
  fit_by_route(unfitted, quick)
}

# glmmTMB starts the skew at 0, where the likelihood is always level, and so stays there. That
# normal fit's residuals show which way to go.
with_skewed_start <- function(unfitted, quick) {
  normal <- suppressWarnings(fit_by_route(unfitted, quick))
  residuals <- unfitted$data.tmb$yobs - predict_fitted(normal, "response")
  unfitted$parameters <- parameter_list(normal)
  unfitted$parameters$psi <- if (sum(unfitted$data.tmb$weights * residuals^3) < 0) -2 else 2
  unfitted
}

# The designs' row names, and glmmTMB's second reference to each, take as much room as the data.
without_spare_copies <- function(unfitted) {
  for (component in names(model_parts)) {
    unfitted[[paste0(component, "List")]][c("X", "Z")] <- NULL
    for (name in paste0(c("X", "Z"), model_parts[[component]])) {
      rownames(unfitted$data.tmb[[name]]) <- NULL
    }
  }
  unfitted
}

# R lets its garbage grow in step with its data, which on a large table doubles the peak.
free_memory <- function(rows) if (rows > 200000) invisible(gc())

fit_by_route <- function(unfitted, quick) {
  route <- "glmmTMB"
  if (quick) {
    outcome <- tryCatch(fit_quickly(unfitted), warning = identity, error = identity)
    if (!inherits(outcome, "condition")) {
      return(structure(outcome, route = "quick"))
    }
    route <- paste0("glmmTMB, as the quick optimiser gave up: ", conditionMessage(outcome))
  }
  model <- withCallingHandlers(glmmTMB::fitTMB(unfitted), error = explain_failed_search)
  structure(model, route = route)
}

explain_failed_search <- function(error) {
  if (grepl("NaN", conditionMessage(error), fixed = TRUE)) {
    stop(
      "glmmTMB cannot fit this model (", conditionMessage(error), "). Check that the family suits ",
      "the response, use its usual link, and scale() any large numbers.",
      call. = FALSE
    )
  }
}

#' Which optimiser fitted a model: "quick" or "glmmTMB", and why if the quick one gave up.
fitting_route <- function(model) attr(model, "route") %||% "glmmTMB"

# glmmTMB offers each contrast to all three formulas, and R warns about those that lack the factor.
without_contrast_warnings <- function(code) {
  withCallingHandlers(code, warning = function(condition) {
    if (identical(conditionCall(condition)[[1]], quote(model.matrix.default))) {
      invokeRestart("muffleWarning")
    }
  })
}

complete_rows <- function(data, formulas, weights) {
  used <- setdiff(c(unlist(lapply(formulas, all.vars)), weights), ".")
  is_constant <- function(name) {
    value <- get0(name, environment(formulas[[1]]))
    !is.null(value) && !is.function(value)
  }
  refuse_absent(Filter(Negate(is_constant), used), data)
  gaps <- Filter(anyNA, data[intersect(used, names(data))])
  if (length(gaps) == 0) {
    return(data)
  }
  complete <- stats::complete.cases(gaps)
  if (!any(complete)) stop("Every row has a missing value in a column of the model.", call. = FALSE)
  warning(
    sum(!complete), " rows with missing values were left out (in ", quoted(names(gaps)), ").",
    call. = FALSE
  )
  structure(data[complete, , drop = FALSE], omitted = which(!complete))
}

check_terms_are_finite <- function(formulas, data, home) {
  variables <- c(formulas$formula[[2]], fixed_variables(formulas))
  for (code in Filter(function(code) !is_call_to(code, "s"), variables)) {
    values <- suppressWarnings(eval(code, data, home))
    if (is.numeric(values) && any(is.infinite(values))) {
      stop("'", deparse1(code), "' is infinite in some rows, as the log of 0 is.", call. = FALSE)
    }
  }
}

check_model_frame <- function(frame) {
  if (any(stats::model.weights(frame) < 0)) stop("A weight is negative.", call. = FALSE)
  undefined <- length(attr(frame, "na.action"))
  if (undefined > 0) {
    warning(undefined, " rows were left out, as a term has no value there.", call. = FALSE)
  }
}

refuse_absent <- function(columns, data) {
  absent <- setdiff(columns, names(data))
  if (length(absent) > 0) stop("The table has no column ", quoted(absent), ".", call. = FALSE)
}

quoted <- function(names) toString(sQuote(names, FALSE))
