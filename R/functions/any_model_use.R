# What can be asked of a fit from any_model.R.

glmm_predict <- function(fit, data, type, random_effects) {
  model <- fit$model
  forms <- model$modelInfo$allForm[c("formula", "ziformula", "dispformula")]
  sides <- lapply(forms, function(form) form[[length(form)]])
  fixed <- unlist(lapply(sides, function(side) all.vars(reformulas::nobars(side))))
  needed <- if (random_effects) unlist(lapply(sides, all.vars)) else fixed
  if ("." %in% needed) needed <- setdiff(fit$aliases, all.vars(forms[[1]][[2]]))
  wanted <- fit$aliases %in% needed
  data <- model_columns(data, fit$aliases[wanted])
  complete <- stats::complete.cases(data)
  predicted <- rep(NA_real_, nrow(data))
  if (!any(complete)) {
    return(data.frame(predicted))
  }
  data <- droplevels(data[complete, , drop = FALSE])
  data[setdiff(unlist(lapply(sides, all.vars)), c(needed, "."))] <- NA
  link <- function(type) {
    stats::predict(
      model, data,
      type = type, re.form = if (!random_effects) NA, allow.new.levels = TRUE
    )
  }
  refuse_new_levels(data, model$frame, fixed)
  zi <- if (has_zero_model(model)) link("zlink") else -Inf
  predicted[complete] <- switch(type,
    link = link("link"),
    conditional = conditional_mean(model, link("link")),
    zero = stats::plogis(zi),
    response = overall_mean(model, link("link"), zi)
  )
  data.frame(predicted)
}

refuse_new_levels <- function(data, frame, fixed) {
  for (column in intersect(fixed, names(Filter(is.factor, frame)))) {
    unseen <- setdiff(as.character(data[[column]]), levels(frame[[column]]))
    if (length(unseen) > 0) {
      stop("The model has not seen level ", toString(sQuote(unseen, FALSE)), ".", call. = FALSE)
    }
  }
}

glmm_diagnose <- function(fit, figure_path, simulations, seed) {
  residuals <- simulated_residuals(fit$model, simulations, seed)
  save_figure(figure_path, function() plot_residuals(residuals))
  list(tests = residual_tests(residuals), residuals = data.frame(at = residuals$scaledResiduals))
}

glmm_effects <- function(fit, terms, figure_path) {
  absent <- setdiff(terms, names(fit$aliases))
  if (length(absent) > 0) {
    stop("The model has no term ", toString(sQuote(absent, FALSE)), ".", call. = FALSE)
  }
  focal <- unname(fit$aliases[terms])
  data <- environment(stats::formula(fit$model))$model_data
  steps <- focal
  if (is.numeric(data[[focal[1]]])) {
    values <- seq(min(data[[focal[1]]]), max(data[[focal[1]]]), length.out = 50)
    steps[1] <- paste0(focal[1], " [", toString(signif(values, 10)), "]")
  }
  curves <- effect_curves(fit$model, steps)
  names(curves)[seq_along(terms) + 1] <- terms
  response <- with_real_names(deparse1(stats::formula(fit$model)[[2]]), fit)
  by <- if (length(terms) > 1) terms[2]
  save_figure(figure_path, function() print(plot_curves(curves, terms[1], by, y_label = response)))
  curves
}

glmm_save <- function(fit, path) {
  saveRDS(structure(fit$model, polliscape = list(version = 1, aliases = fit$aliases)), path)
}

# Also opens a glmmTMB model that was saved from R.
glmm_load <- function(path) {
  loadNamespace("glmmTMB")
  model <- readRDS(path)
  if (!inherits(model, "glmmTMB")) stop(path, " does not hold a glmmTMB model.", call. = FALSE)
  columns <- all.vars(model$modelInfo$allForm$combForm)
  aliases <- attr(model, "polliscape")$aliases %||% stats::setNames(columns, columns)
  glmm_summary(structure(list(model = model, aliases = aliases), class = "aliased_model"))
}

# Versions of R and of the packages that the analysis needs; NA where one is missing.
r_versions <- function() {
  packages <- c(
    "arrow", "glmmTMB", "TMB", "DHARMa", "KernSmooth", "ggeffects", "ggplot2", "performance", "ragg"
  )
  version <- function(name) {
    suppressWarnings(as.character(utils::packageDescription(name, fields = "Version")))
  }
  c(R = as.character(getRversion()), vapply(packages, version, ""))
}
