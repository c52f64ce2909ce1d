# The pixel table of Allen-Perkins et al. 2024, and their treatment of zero pixels.

from_published_table <- function(table, as_published) {
  centre <- 9
  pixel_size_m <- 2100 / 19 # north to south; their pixels narrow away from the equator
  pixels <- data.frame(
    site = table$site, row = table$y, column = table$x,
    importance = table$grad_cam_value, cover = as.character(table$land_cover),
    distance_m = pixel_size_m * sqrt((table$x - centre)^2 + (table$y - centre)^2)
  )
  if (!as_published) {
    # They joined importance by (row, column) to cover by (column, row).
    mirrored <- pixel_keys(pixels, row = pixels$column, column = pixels$row)
    pixels$cover <- pixels$cover[match(mirrored, pixel_keys(pixels))]
  }
  describe_clusters(pixels, seq_len(nrow(pixels)), paste(table$site, table$cluster_label))
}

# The paper counts all the zero pixels of a map as one cluster.
pool_zero_pixels <- function(pixels) {
  is_zero <- pixels$importance == 0
  describe_clusters(pixels, is_zero, pixels$site[is_zero])
}

# Sets the size and commonest cover (ties go by the alphabet) of the clusters of these rows.
describe_clusters <- function(pixels, rows, cluster) {
  counts <- table(cluster, pixels$cover[rows])
  at <- match(as.character(cluster), rownames(counts))
  pixels$cluster_pixels[rows] <- rowSums(counts)[at]
  pixels$cluster_cover[rows] <- colnames(counts)[max.col(counts, "first")][at]
  pixels
}
