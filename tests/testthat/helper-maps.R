# Simulated importance maps. `smooth` is the SD of noise that neighbouring pixels share.
simulated_maps <- function(sites = 30, side = 11, slope = 0, tree = 0, smooth = 0, seed = 1) {
  set.seed(seed)
  maps <- expand.grid(row = seq_len(side) - 1, column = seq_len(side) - 1, site = seq_len(sites))
  cells <- maps[maps$site == 1, c("row", "column")]
  blur <- exp(-as.matrix(stats::dist(cells))^2 / 18)
  field <- function() {
    as.vector(blur %*% matrix(stats::rnorm(nrow(maps)), ncol = sites) / sqrt(rowSums(blur^2)))
  }
  maps$cover <- ifelse(field() > 0, "Tree", "Crops")
  maps$distance_m <- 100 * sqrt((maps$row - side %/% 2)^2 + (maps$column - side %/% 2)^2)
  link <- -0.5 + slope * as.vector(scale(maps$distance_m)) + tree * (maps$cover == "Tree") +
    stats::rnorm(sites, 0, 0.3)[maps$site] + smooth * field()
  is_zero <- stats::runif(nrow(maps)) < stats::plogis(-0.5 + smooth * field())
  share <- stats::rbeta(nrow(maps), 8 * stats::plogis(link), 8 * stats::plogis(-link))
  maps$importance <- ifelse(is_zero, 0, share)
  maps$cluster_pixels <- ifelse(is_zero, NA, sample(5:50, nrow(maps), replace = TRUE))
  maps$cluster_cover <- ifelse(is_zero, NA, maps$cover)
  maps
}
