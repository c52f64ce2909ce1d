# The whole analysis of a pixel table: prepare, fit, diagnose, effects, plots.

# Saves the model and the figures in `out_dir`, and returns the tables.
analyse_importance <- function(pixels, out_dir, preset = "default", seed = 1) {
  # R takes longer to compile these functions than it then saves, as their work is on whole columns.
  compiling <- compiler::enableJIT(0)
  on.exit(compiler::enableJIT(compiling))
  settings <- read_settings(preset)
  note <- if (is_simulated(pixels)) "Simulated data"
  prepared <- prepare_pixels(pixels, settings)
  data <- prepared$data
  dir.create(out_dir, recursive = TRUE, showWarnings = FALSE)
  figure <- function(name, draw) save_figure(file.path(out_dir, paste0(name, ".png")), draw)

  model <- fit_importance(data, settings)
  save_model(model, file.path(out_dir, "model.rds"))
  problem <- convergence_problem(model)
  if (!is.null(problem)) warning(problem, call. = FALSE)
  clustered <- if (has_covariance(model)) retraining_covariance(model, data)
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

  curves <- importance_curves(model, prepared, clustered)
  for (term in unique(curves$term)) {
    plot <- plot_importance_curves(curves[curves$term == term, ], prepared$pixel_size_m, note)
    figure(paste0("effect_", term), function() print(plot))
  }

  summary <- data.frame(
    formula = deparse1(stats::formula(model)),
    zero_formula = deparse1(stats::formula(model, component = "zi")),
    family = family_name(model), link = stats::family(model)$link,
    pixels = nrow(data), sites = nlevels(data$site), networks = count_networks(data),
    subsample_pixels = subsample$nObs, simulations = residuals$nSim,
    converged = is.null(problem), problem = problem %||% "", optimiser = fitting_route(model),
    aic = stats::AIC(model), explained_variance(model)
  )
  list(
    coefficients = coefficients, summary = summary, left_out = prepared$left_out,
    collinearity = collinearity_table(model), diagnostics = diagnostics,
    effects = curves %||% data.frame(term = character())
  )
}

# Our label is a column `simulated` that is TRUE in every row. Any other is the user's own.
is_simulated <- function(pixels) {
  labels <- unique(pixels[["simulated"]])
  length(labels) > 0 && all(tolower(labels) %in% "true")
}

setting_names <- c(
  "formula", "zero_formula", "family", "priors", "drop_ones", "min_positive_pixels",
  "min_positive_sites", "as_published"
)

#' `analysis_settings()`, read as if after library(glmmTMB), and checked.
read_settings <- function(preset) {
  home <- environment(analysis_settings)
  unseen <- Filter(function(name) !exists(name, home), getNamespaceExports("glmmTMB"))
  read <- analysis_settings
  exports <- mget(unseen, asNamespace("glmmTMB"), inherits = TRUE)
  environment(read) <- list2env(exports, parent = home)
  settings <- read(preset)
  unknown <- setdiff(names(settings), setting_names)
  if (length(unknown) > 0) {
    stop(
      "settings.R has no setting called ", toString(unknown), ". It has ", toString(setting_names),
      ". For other arguments of glmmTMB(), edit fit_importance() in importance.R.",
      call. = FALSE
    )
  }
  for (name in c("formula", "zero_formula")) {
    if (is.character(settings[[name]])) settings[[name]] <- stats::as.formula(settings[[name]])
    if (!inherits(settings[[name]], "formula")) {
      stop("In settings.R, `", name, "` must be a formula, such as ~0 for none.", call. = FALSE)
    }
  }
  settings
}

# Every simulation of every pixel is held in memory, so very large tables get fewer.
simulations_for <- function(pixels) max(50, min(residual_simulations, 3e7 %/% pixels))

# Analyses the table in a CSV or Parquet file, and saves everything in `out_dir`.
run_analysis <- function(path, out_dir = "glmm-results", preset = "default") {
  marker <- ".written-by-run-analysis"
  present <- list.files(out_dir, all.files = TRUE, no.. = TRUE)
  if (length(present) > 0 && !marker %in% present) {
    stop(out_dir, " holds other files. Choose a new or an empty folder.", call. = FALSE)
  }
  # Written aside first, so that a failure or a full disk leaves earlier results as they were.
  draft <- tempfile(".draft-", dirname(out_dir))
  on.exit(unlink(draft, recursive = TRUE))
  pixels <- read_pixel_table(path)
  tables <- analyse_importance(pixels, draft, preset)
  write_tables(tables, draft, is_simulated(pixels))
  files <- list.files(draft)
  writeLines(files, file.path(draft, marker))
  dir.create(out_dir, showWarnings = FALSE)
  if (marker %in% present) {
    earlier <- intersect(readLines(file.path(out_dir, marker)), present)
    file.remove(file.path(out_dir, setdiff(earlier, files)))
  }
  stopifnot(file.rename(file.path(draft, c(marker, files)), file.path(out_dir, c(marker, files))))
  message("Results are in ", normalizePath(out_dir))
  invisible(tables)
}
