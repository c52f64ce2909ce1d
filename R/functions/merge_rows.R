# The same likelihood from fewer rows, so that glmmTMB has less to differentiate and to hold.

# `inputs` is glmmTMB's data. Rows that are alike become one row with their total weight.
merged_rows <- function(inputs, family) {
  y <- inputs$yobs
  is_share <- family %in% c("beta", "ordbeta") & has_one_dispersion(inputs) & y > 0 & y < 1
  # A hurdle's zeros say nothing of the conditional part.
  is_hurdle_zero <- lacks_zeros(family) & y == 0
  keys <- withr::with_seed(1, {
    mixed <- function(...) {
      Reduce(`+`, lapply(list(...), function(values) {
        if (length(values) == 0) 0 else as.vector(values %*% cbind(stats::runif(NCOL(values))))
      }))
    }
    mixed(inputs$Xzi, inputs$Zzi, inputs$zioffset, inputs$size, ifelse(is_share, 0.5, y)) +
      ifelse(is_hurdle_zero, 0, mixed(
        inputs$X, inputs$Z, inputs$offset, inputs$Xdisp, inputs$Zdisp, inputs$dispoffset
      ))
  })
  first <- match(keys, keys)
  kept <- unique(first)
  total <- function(values) as.vector(rowsum(inputs$weights * values, first))
  weights <- total(1)
  if (!any(is_share)) {
    return(replace(take_rows(inputs, kept), "weights", list(weights)))
  }

  # A beta's log density is  mu phi logit(y) + phi log(1 - y)  and terms free of y or of mu and phi.
  # So shares with one mean merge at their mean logit, and three rows whose weights cancel in all
  # else restore the sum of log(1 - y).
  shares <- ifelse(is_share, y, 0.5)
  is_merged <- is_share[kept] & weights > 0
  merged <- ifelse(is_merged, stats::plogis(total(stats::qlogis(shares)) / weights), y[kept])
  lost <- sum((total(log1p(-shares)) - weights * log1p(-merged))[is_merged])
  extra <- stats::plogis(c(-4, 0, 4))
  extra_weights <- c(1, -2, 1) * lost / sum(c(1, -2, 1) * log1p(-extra))
  replace(
    take_rows(inputs, c(kept, rep(which(is_share)[1], 3))),
    c("yobs", "weights"), list(c(merged, extra), c(weights, extra_weights))
  )
}

take_rows <- function(inputs, rows) {
  matrices <- paste0(c("X", "Z"), rep(model_parts, each = 2))
  vectors <- c("yobs", "weights", "size", paste0(model_parts, "offset"))
  inputs[matrices] <- lapply(inputs[matrices], function(values) values[rows, , drop = FALSE])
  vectors <- names(Filter(length, inputs[vectors]))
  inputs[vectors] <- lapply(inputs[vectors], `[`, rows)
  inputs
}
