# DHARMa's simulated residuals and their tests.

# Simulations are unconditional: each one draws new random effects, so the whole model is tested.
simulated_residuals <- function(model, simulations = residual_simulations, seed = 1) {
  observed <- stats::model.response(model$frame)
  if (!is.numeric(observed) || is.matrix(observed) || !is.null(stats::weights(model))) {
    return(DHARMa::simulateResiduals(model, n = simulations, seed = seed))
  }
  # The same as above, without its slow detour through data frames and predict().
  glmmTMB::set_simcodes(model$obj, val = "random")
  draw <- function(...) model$obj$simulate(par = model$fit$parfull)$yobs
  simulated <- with_seed(seed, vapply(seq_len(simulations), draw, numeric(length(observed))))
  discrete <- all(simulated[, 1] %% 1 == 0)
  DHARMa::createDHARMa(simulated, observed, mean_response(model), discrete, seed = seed)
}

# The expected response of each row, with random effects at 0.
mean_response <- function(model) {
  link <- fixed_links(model, model$frame)
  overall_mean(model, link$cond, link$zi)
}

subsample_residuals <- function(residuals, size = subsample_pixels, seed = 1) {
  rows <- with_seed(seed, sample.int(residuals$nObs, min(size, residuals$nObs)))
  DHARMa::createDHARMa(
    residuals$simulatedResponse[rows, ], residuals$observedResponse[rows],
    residuals$fittedPredictedResponse[rows], residuals$integerResponse,
    seed = seed
  )
}

residual_tests <- function(residuals) {
  tests <- suppressWarnings(list( # ties among the residuals draw a warning from ks.test()
    uniformity = DHARMa::testUniformity(residuals, plot = FALSE),
    dispersion = DHARMa::testDispersion(residuals, plot = FALSE),
    `zero inflation` = DHARMa::testZeroInflation(residuals, plot = FALSE),
    outliers = DHARMa::testOutliers(residuals, type = "binomial", plot = FALSE)
  ))
  data.frame(
    test = names(tests),
    statistic = vapply(tests, function(test) as.numeric(test$statistic), numeric(1)),
    p_value = vapply(tests, function(test) test$p.value, numeric(1)),
    row.names = NULL
  )
}

# Moran's I between pixels that share a side, within each site. Sites are independent, so their
# mean is tested against what chance gives.
spatial_autocorrelation <- function(residuals, data) {
  centred <- residuals$scaledResiduals - stats::ave(residuals$scaledResiduals, data$site)
  keys <- pixel_keys(data)
  products <- cbind(
    centred * centred[match(pixel_keys(data, row = data$row + 1), keys)],
    centred * centred[match(pixel_keys(data, column = data$column + 1), keys)]
  )
  sums <- rowsum(
    cbind(rowSums(products, na.rm = TRUE), rowSums(!is.na(products)), centred^2, 1), data$site
  )
  moran <- (sums[, 1] / sums[, 2]) / (sums[, 3] / sums[, 4])
  excess <- (moran + 1 / (sums[, 4] - 1))[is.finite(moran)]
  data.frame(
    test = "spatial autocorrelation",
    statistic = mean(moran[is.finite(moran)]),
    p_value = if (length(excess) > 2) stats::t.test(excess)$p.value else NA
  )
}

with_seed <- function(seed, code) {
  saved <- globalenv()$.Random.seed
  on.exit(if (!is.null(saved)) assign(".Random.seed", saved, globalenv())) # nolint: object_name.
  set.seed(seed)
  code
}
