# The whole analysis of a pixel table: prepare, fit, diagnose, effects, plots.

# Saves the model and the figures in `out_dir`, and returns the tables.
analyse_importance <- function(pixels, out_dir, preset = "default", seed = 1) {
  settings <- analysis_settings(preset)
  note <- if (is_simulated(pixels)) "Simulated data"
  prepared <- prepare_pixels(pixels, settings)
  data <- prepared$data
  dir.create(out_dir, recursive = TRUE, showWarnings = FALSE)
  figure <- function(name, draw) save_figure(file.path(out_dir, paste0(name, ".png")), draw)

  model <- fit_importance(data, settings)
  saveRDS(model, file.path(out_dir, "model.rds"))
  converged <- has_converged(model)
  clustered <- if (converged) clustered_covariance(model, data$site)
  coefficients <- coefficient_table(model, clustered)
  coefficients$term <- gsub("(^|:)((cluster_)?cover)([^:])", "\\1\\2=\\4", coefficients$term)

  residuals <- simulated_residuals(model, simulations_for(nrow(data)), seed)
  subsample <- subsample_residuals(residuals, seed = seed)
  diagnostics <- rbind(
    cbind(sample = "all pixels", residual_tests(residuals)),
    cbind(sample = "all pixels", spatial_autocorrelation(residuals, data)),
    cbind(sample = "subsample", residual_tests(subsample))
  )
  figure("residuals", function() plot_residuals(residuals, note))
  figure("residuals_subsample", function() plot_residuals(subsample, note))

  curves <- importance_curves(model, prepared, clustered %||% fixed_covariance(model))
  for (term in unique(curves$term)) {
    plot <- plot_importance_curves(curves[curves$term == term, ], prepared$pixel_size_m, note)
    figure(paste0("effect_", term), function() print(plot))
  }

  summary <- data.frame(
    formula = deparse1(stats::formula(model)),
    zero_formula = deparse1(stats::formula(model, component = "zi")),
    family = settings$family, pixels = nrow(data), sites = nlevels(data$site),
    subsample_pixels = subsample$nObs, simulations = residuals$nSim,
    converged = converged, aic = stats::AIC(model), explained_variance(model, data)
  )
  list(
    coefficients = coefficients, summary = summary, left_out = prepared$left_out,
    collinearity = collinearity_table(model), diagnostics = diagnostics,
    effects = curves %||% data.frame(term = character())
  )
}

is_simulated <- function(pixels) isTRUE(any(as.logical(pixels$simulated)))

# Every simulation of every pixel is held in memory, so very large tables get fewer.
simulations_for <- function(pixels) max(50, min(residual_simulations, 3e7 %/% pixels))
