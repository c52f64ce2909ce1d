# DHARMa's simulated residuals and their tests.

#' DHARMa's residuals. Each simulation draws new random effects, so the whole model is tested.
#'
#' DHARMa's own simulateResiduals() needs the model's table, redraws smooths as if they were
#' random, and is slow on large tables.
simulated_residuals <- function(model, simulations = residual_simulations, seed = 1) {
  state <- model$obj$env
  inputs <- state$data
  on.exit(state$data <- inputs)
  if (any(inputs$weights != 1)) {
    warning("The simulations, and so the tests, take no account of weights.", call. = FALSE)
  }
  fitted <- predict_fitted(model, "response", random_effects = FALSE)
  if (length(inputs$size) > 0) fitted <- fitted * inputs$size
  state$data <- simulation_inputs(model)
  glmmTMB::set_simcodes(model$obj, val = "random")
  draw <- function(simulation) {
    if (simulation %% 15 == 1) free_memory(length(fitted))
    model$obj$simulate(par = model$fit$parfull)$yobs
  }
  simulated <- withr::with_seed(seed, vapply(seq_len(simulations), draw, inputs$yobs))
  as_dharma(simulated, inputs$yobs, fitted, is_discrete(family_name(model)), seed)
}

# glmmTMB's data, with fixed effects and smooths as offsets, which it neither redraws nor works out
# again for each simulation.
simulation_inputs <- function(model) {
  inputs <- model$obj$env$data
  fitted <- parameter_list(model)
  smooths <- Filter(function(term) term$is_smooth, random_terms(model))
  for (component in names(model_parts)) {
    suffix <- model_parts[[component]]
    name <- function(stem) paste0(stem, suffix)
    is_own <- function(term) term$component == component
    kept <- unlist(lapply(Filter(is_own, smooths), `[[`, "effects"))
    fixed <- glmmTMB::getME(model, name("X"))
    if (ncol(fixed) == 0) next
    random <- inputs[[name("Z")]]
    known <- as.vector(fixed %*% fitted[[name("beta")]]) +
      as.vector(random[, kept, drop = FALSE] %*% fitted[[name("b")]][kept])
    inputs[[paste0(suffix, "offset")]] <- inputs[[paste0(suffix, "offset")]] + known
    inputs[[name("Z")]]@x[random@j %in% (kept - 1)] <- 0
    inputs[[name("X")]] <- matrix(0, 0, 0)
    inputs[[paste0("X", suffix, "S")]] <- Matrix::spMatrix(nrow(fixed), ncol(fixed))
  }
  if (family_name(model) == "beta") inputs$yobs[] <- 0 # whose density is not worked out
  inputs
}

# What DHARMa::createDHARMa() gives, without its slow loop over rows: each observation's rank among
# its simulations, with ties broken at random.
as_dharma <- function(simulated, observed, fitted, is_discrete, seed) {
  first <- 1:3
  residuals <- DHARMa::createDHARMa(simulated[first, ], observed[first], fitted[first], is_discrete)
  below <- at_or_below <- 0
  for (simulation in seq_len(ncol(simulated))) {
    values <- simulated[, simulation]
    below <- below + (values < observed)
    at_or_below <- at_or_below + (values <= observed)
  }
  ranks <- withr::with_seed(seed, stats::runif(length(observed), below, at_or_below))
  parts <- list(
    simulatedResponse = simulated, observedResponse = observed, fittedPredictedResponse = fitted,
    scaledResiduals = ranks / ncol(simulated), nObs = length(observed)
  )
  replace(residuals, names(parts), parts)
}

#' The residuals of a random `size` rows, on which a slight misfit is not significant.
subsample_residuals <- function(residuals, size = subsample_pixels, seed = 1) {
  rows <- withr::with_seed(seed, sample.int(residuals$nObs, min(size, residuals$nObs)))
  as_dharma(
    residuals$simulatedResponse[rows, ], residuals$observedResponse[rows],
    residuals$fittedPredictedResponse[rows], residuals$integerResponse, seed
  )
}

#' DHARMa's four tests: test, statistic, p_value.
residual_tests <- function(residuals) {
  run <- function(test, ...) {
    free_memory(residuals$nObs) # some tests copy every simulation
    suppressWarnings(test(residuals, ..., plot = FALSE)) # ties draw a warning from ks.test()
  }
  tests <- list(
    uniformity = run(DHARMa::testUniformity), dispersion = run(DHARMa::testDispersion),
    `zero inflation` = run(DHARMa::testZeroInflation),
    outliers = run(DHARMa::testOutliers, type = "binomial")
  )
  data.frame(
    test = names(tests),
    statistic = vapply(tests, function(test) as.numeric(test$statistic), numeric(1)),
    p_value = vapply(tests, function(test) test$p.value, numeric(1)),
    row.names = NULL
  )
}
