# From a pixel table to the data that the model sees.

pixel_columns <- c(
  "site", "row", "column", "importance", "cover", "distance_m", "cluster_pixels", "cluster_cover"
)
published_columns <- c("x", "y", "land_cover", "site", "cluster_label", "grad_cam_value")

# Returns list(data, left_out, scales, pixel_size_m); `left_out` counts pixels by reason.
prepare_pixels <- function(pixels, settings) {
  if (all(published_columns %in% names(pixels))) {
    pixels <- from_published_table(pixels, settings$as_published)
  }
  pixels <- check_pixels(pixels)
  pixel_size_m <- min(pixels$distance_m[pixels$distance_m > 0])
  is_zero <- pixels$importance == 0
  if (settings$as_published) {
    pixels <- pool_zero_pixels(pixels)
  } else {
    # The beta part never sees a zero pixel, so these stand-ins cannot affect any estimate.
    pixels$cluster_pixels[is_zero] <- NA
    pixels$cluster_cover[is_zero] <- pixels$cover[is_zero]
  }

  is_one <- settings$drop_ones & pixels$importance > 1 - 1e-6
  gaps <- gaps_in_added_columns(pixels, settings) & !is_one
  kept <- !is_one & rowSums(gaps) == 0
  lacking <- table(factor(colnames(gaps)[max.col(gaps, "first")[rowSums(gaps) > 0]]))
  if (!any(kept) && length(lacking) > 0) {
    stop("No pixel has a value for ", toString(names(lacking)), ".", call. = FALSE)
  }
  # Leaving out one cover can make another rare, so repeat until none is.
  repeat {
    rare <- kept & (is_rare(pixels, "cover", kept, settings) |
                      (!is_zero & is_rare(pixels, "cluster_cover", kept, settings)))
    if (!any(rare)) break
    kept <- kept & !rare
  }
  left_out <- data.frame(
    reason = c(
      "an importance of exactly 1", "a cover that is too seldom above 0",
      sprintf("no value for %s", names(lacking))
    ),
    pixels = c(sum(is_one), sum(!kept & !is_one) - sum(lacking), as.vector(lacking))
  )
  data <- pixels[kept, ]
  if (!any(data$importance > 0)) {
    stop_too_few("Too few pixels have an importance between 0 and 1 to fit a model.")
  }
  if (!settings$as_published) {
    seen <- data$cluster_cover[data$importance > 0]
    data$cluster_cover[!data$cluster_cover %in% seen] <- seen[1]
  }
  for (column in c("site", "cover", "cluster_cover")) {
    values <- data[[column]]
    data[[column]] <- factor(values, sort(unique(values), method = "radix"))
  }

  scales <- list(
    distance = centre_and_spread(data$distance_m),
    cluster_size = centre_and_spread(data$cluster_pixels)
  )
  data$distance <- to_scaled(data$distance_m, scales$distance)
  data$cluster_size <- to_scaled(data$cluster_pixels, scales$cluster_size)
  data$cluster_size[is.na(data$cluster_size)] <- 0
  data$cluster_pixels[is.na(data$cluster_pixels)] <- scales$cluster_size[["centre"]]
  list(data = data, left_out = left_out, scales = scales, pixel_size_m = pixel_size_m)
}

# Whether each pixel lacks a value, for each column that the user has added to a formula.
gaps_in_added_columns <- function(pixels, settings) {
  used <- c(all.vars(settings$formula), all.vars(settings$zero_formula))
  added <- setdiff(intersect(used, names(pixels)), pixel_columns)
  is_gap <- function(values) is.na(values) | (!is.numeric(values) & values %in% "")
  gaps <- vapply(pixels[added], is_gap, logical(nrow(pixels)))
  matrix(gaps, nrow(pixels), dimnames = list(NULL, added))
}

check_pixels <- function(pixels) {
  absent <- setdiff(pixel_columns, names(pixels))
  if (length(absent) > 0) {
    stop("The pixel table lacks the columns ", toString(absent), ".", call. = FALSE)
  }
  refuse <- function(is_bad, column, problem) {
    if (any(is_bad)) {
      stop("Pixel ", which(is_bad)[1], ": `", column, "` ", problem, ".", call. = FALSE)
    }
  }
  for (column in pixel_columns) {
    values <- pixels[[column]]
    if (column %in% c("site", "cover", "cluster_cover")) {
      pixels[[column]] <- replace(as.character(values), values %in% "", NA)
    } else {
      if (!is.numeric(values)) values <- suppressWarnings(as.numeric(as.character(values)))
      refuse(is.na(values) & !is.na(pixels[[column]]), column, "is not a number")
      pixels[[column]] <- values
    }
    if (column == "importance") {
      refuse(!is.na(values) & (values < 0 | values > 1), column, "is not from 0 to 1")
    }
    needed <- if (startsWith(column, "cluster")) pixels$importance > 0 else TRUE
    refuse(needed & is.na(pixels[[column]]), column, "is missing")
  }
  refuse(duplicated(pixel_keys(pixels)), "site", "has this row and column twice")
  if (all(pixels$importance == 0)) {
    stop_too_few(paste(
      "Every pixel's importance is 0, so there is nothing to model.",
      "`polliscape explain` gives such a table when no cover stands out from shuffled counts."
    ))
  }
  pixels
}

stop_too_few <- function(message) stop(errorCondition(message, class = "too_few_pixels"))

# Why a sound table still cannot be modelled, or NULL if it can.
pixel_shortage <- function(pixels, preset) {
  tryCatch(
    {
      prepare_pixels(pixels, read_settings(preset))
      NULL
    },
    too_few_pixels = conditionMessage
  )
}

pixel_keys <- function(pixels, row = pixels$row, column = pixels$column) {
  (match(pixels$site, pixels$site) * 1e4 + row) * 1e4 + column
}

is_rare <- function(pixels, column, kept, settings) {
  positive <- pixels[kept & pixels$importance > 0, c(column, "site")]
  sites <- split(positive$site, positive[[column]])
  common <- lengths(sites) >= settings$min_positive_pixels &
    lengths(lapply(sites, unique)) >= settings$min_positive_sites
  settings$min_positive_pixels > 0 & !pixels[[column]] %in% names(sites)[common]
}

centre_and_spread <- function(values) {
  spread <- stats::sd(values, na.rm = TRUE)
  c(centre = mean(values, na.rm = TRUE), spread = if (isTRUE(spread > 0)) spread else 1)
}

to_scaled <- function(values, scale) (values - scale[["centre"]]) / scale[["spread"]]

from_scaled <- function(values, scale) values * scale[["spread"]] + scale[["centre"]]
