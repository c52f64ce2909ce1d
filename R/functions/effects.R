# Effect curves from ggeffects, for each part of a model.

curve_labels <- c(
  conditional = "Conditional mean", zero = "Probability of zero", overall = "Overall mean"
)

# `terms` is as for ggeffects. Other predictors are held at typical values, random effects at 0.
# The bands come from `covariance`, so that they can allow for dependence that the model lacks.
effect_curves <- function(model, terms, covariance = fixed_covariance(model), adjust = identity) {
  focal <- sub("\\s*\\[.*", "", terms)
  grid <- adjust(as.data.frame(ggeffects::data_grid(model, terms)))
  link <- fixed_links(model, grid)
  quantile <- stats::qt(0.975, attr(covariance, "df"))
  at <- seq_len(ncol(link$x) + ncol(link$x_zi))
  margin <- function(slopes) quantile * sqrt(rowSums((slopes %*% covariance[at, at]) * slopes))
  curve <- function(name, centre, slopes, inverse) {
    data.frame(
      curve = curve_labels[[name]], grid[focal], predicted = inverse(centre),
      conf_low = inverse(centre - margin(slopes)), conf_high = inverse(centre + margin(slopes))
    )
  }
  conditional <- function(eta) conditional_mean(model, eta)
  curves <- curve("conditional", link$cond, cbind(link$x, 0 * link$x_zi), conditional)
  if (!has_zero_model(model)) {
    return(curves)
  }

  # The delta method, on a scale that keeps the overall band within the response's range.
  scale <- stats::family(model)
  overall <- function(cond, zi) scale$linkfun(overall_mean(model, link$cond + cond, link$zi + zi))
  slopes <- cbind(
    link$x * (overall(1e-5, 0) - overall(-1e-5, 0)) / 2e-5,
    link$x_zi * (overall(0, 1e-5) - overall(0, -1e-5)) / 2e-5
  )
  rbind(
    curves,
    curve("zero", link$zi, cbind(0 * link$x, link$x_zi), stats::plogis),
    curve("overall", overall(0, 0), slopes, scale$linkinv)
  )
}

# The fixed part of each linear predictor, and its design matrix, for rows of data or model frame.
fixed_links <- function(model, data) {
  part <- function(component) {
    beta <- glmmTMB::fixef(model)[[component]]
    if (length(beta) == 0) {
      return(list(x = matrix(0, nrow(data), 0), link = rep(-Inf, nrow(data))))
    }
    terms <- stats::delete.response(stats::terms(model, component = component))
    levels <- stats::.getXlevels(terms, model$frame)
    is_frame <- identical(data, model$frame)
    frame <- if (is_frame) data else stats::model.frame(terms, data, xlev = levels)
    x <- stats::model.matrix(terms, frame)[, !is.na(beta), drop = FALSE]
    offset <- if (component == "cond") stats::model.offset(frame)
    list(x = x, link = drop(x %*% beta[!is.na(beta)]) + if (is.null(offset)) 0 else offset)
  }
  cond <- part("cond")
  zi <- part("zi")
  list(cond = cond$link, x = cond$x, zi = zi$link, x_zi = zi$x)
}

# glmmTMB's own predictions for ordbeta leave out the chance of exact zeros and ones.
conditional_mean <- function(model, cond) {
  family <- stats::family(model)
  mu <- family$linkinv(cond)
  ends <- boundary_probabilities(model, cond)
  switch(family$family,
    truncated_poisson = mu / -expm1(-mu),
    truncated_nbinom2 = mu / (1 - stats::dnbinom(0, mu = mu, size = stats::sigma(model))),
    ends$one + ends$between * mu
  )
}

overall_mean <- function(model, cond, zi) stats::plogis(-zi) * conditional_mean(model, cond)

# Curves of distance in metres and cluster size in pixels, by cover, over each cover's own range.
# A cluster's curve is for its pixels of the cluster's own cover.
importance_curves <- function(model, prepared, covariance) {
  data <- prepared$data
  in_model <- all.vars(stats::formula(model))
  along <- function(term, by, rows) {
    if (!term %in% in_model) {
      return(NULL)
    }
    steps <- seq(min(data[[term]][rows]), max(data[[term]][rows]), length.out = 60)
    terms <- c(paste0(term, " [", toString(signif(steps, 8)), "]"), intersect(by, in_model))
    curves <- effect_curves(model, terms, covariance, function(grid) {
      if (by == "cluster_cover" && by %in% in_model) grid$cover <- as.character(grid[[by]])
      grid
    })
    cover <- as.character(if (by %in% in_model) curves[[by]] else data[[by]][1])
    ranges <- vapply(split(data[[term]][rows], data[[by]][rows], drop = TRUE), range, numeric(2))
    limits <- ranges[, match(rep_len(cover, nrow(curves)), colnames(ranges)), drop = FALSE]
    seen <- curves[[term]] > limits[1, ] - 1e-6 & curves[[term]] < limits[2, ] + 1e-6
    value <- from_scaled(curves[[term]], prepared$scales[[term]])
    is_distance <- term == "distance"
    data.frame(
      term = term, curve = curves$curve, cover = cover,
      distance_m = if (is_distance) value else NA_real_,
      pixels = if (is_distance) value / prepared$pixel_size_m else value,
      curves[c("predicted", "conf_low", "conf_high")]
    )[which(seen), ]
  }
  by_size <- along("cluster_size", "cluster_cover", data$importance > 0)
  # Only pixels above 0 are in a cluster, so only the conditional curve has a meaning there.
  rbind(along("distance", "cover", TRUE), by_size[by_size$curve == curve_labels[[1]], ])
}
