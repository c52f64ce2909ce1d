# Intervals that allow for retraining the network.
#
# The pixels of one network are not replicates: another sample of fields would have given other
# maps. So a table from `polliscape explain` shares its sites among networks that were each
# retrained on a resample of the fields, and names them in the column `network`.

#' The covariance of `fixed_effects()`, over sites and over retrained networks.
#'
#' With S the covariance clustered by site and N that clustered by the R networks, N - S is what
#' the networks' differences add to a mean over R of them. Resamples differ from each other by as
#' much as one estimate differs from the truth, so their variance counts whole, and not divided:
#'
#'   variance = S + R max(N - S, 0)
#'
#' @return A matrix with the attribute "df", or NULL where `clustered_covariance()` has none.
retraining_covariance <- function(model, data) {
  by_site <- clustered_covariance(model, data$site)
  networks <- count_networks(data)
  if (is.null(by_site) || networks < 2) {
    return(by_site)
  }
  plain <- function(cluster) clustered_covariance(model, cluster, at_least_model = FALSE)
  added <- networks * (plain(data$network) - plain(data$site))
  # A difference of matrices may not be a covariance, so correlations come from its positive part.
  spread <- tcrossprod(sqrt(diag(by_site)))
  parts <- symmetric_eigen(added / spread)
  positive <- crossprod(sqrt(pmax(parts$values, 0)) * t(parts$vectors)) * spread
  errors <- sqrt(diag(by_site) + pmax(diag(added), 0))
  structure(stats::cov2cor(by_site + positive) * tcrossprod(errors), df = networks - 1)
}

count_networks <- function(data) max(1L, length(unique(data[["network"]])))
