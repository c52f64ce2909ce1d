# The mean of an ordered beta. glmmTMB's predict() leaves out its chance of exactly 0 and 1.

# With cut points c0 and c1 on the linear predictor eta:
#   P(0) = logistic(c0 - eta),  P(1) = logistic(eta - c1).
boundary_probabilities <- function(eta, cuts) {
  zero <- stats::plogis(cuts[[1]] - eta)
  one <- stats::plogis(eta - cuts[[2]])
  list(zero = zero, between = 1 - zero - one, one = one)
}

# mean = (1 - P(inflated zero)) * (P(1) + P(between) * linkinv(eta)), as `ask_for()` returns it.
ordbeta_mean <- function(predictor, with_zeros, uncertainty) {
  model <- predictor$model
  cuts <- parameter_list(model)$psi
  cond <- ask_for(predictor, "link", uncertainty)
  zi <- if (with_zeros) ask_for(predictor, "zlink", uncertainty) else list(fit = -Inf)
  mean_at <- function(shift) {
    eta <- cond$fit + shift[1]
    ends <- boundary_probabilities(eta, cuts + shift[3:4])
    conditional <- ends$one + ends$between * stats::family(model)$linkinv(eta)
    stats::plogis(-zi$fit - shift[2]) * conditional
  }
  if (uncertainty == "none") {
    return(list(fit = mean_at(numeric(4))))
  }

  # The delta method. glmmTMB gives the variance of each linear predictor; how they covary with
  # each other and with the cut points comes from its design matrices.
  slopes <- lapply(data.frame(diag(1e-5, 4)), function(by) (mean_at(by) - mean_at(-by)) / 2e-5)
  covariance <- predictor$covariance
  inputs <- predictor$ask("link", debug = TRUE)$data.tmb
  gradient <- function(parameter, values) {
    whole <- matrix(0, length(cond$fit), ncol(covariance))
    is_own <- colnames(covariance) == parameter
    if (sum(is_own) != ncol(values)) {
      stop("An ordbeta mean has no interval when parameters are fixed or sparse.", call. = FALSE)
    }
    whole[, is_own] <- values
    whole
  }
  between <- function(one, other) {
    left <- one %*% covariance
    if (uncertainty == "variance") rowSums(left * other) else tcrossprod(left, other)
  }
  squared <- function(slope) if (uncertainty == "variance") slope^2 else tcrossprod(slope)
  by_cond <- gradient("beta", slopes[[1]] * inputs$X[inputs$whichPredict, , drop = FALSE])
  total <- by_cond + gradient("psi", cbind(slopes[[3]], slopes[[4]]))
  variance <- squared(slopes[[1]]) * cond$variance - between(by_cond, by_cond)
  if (with_zeros) {
    by_zi <- gradient("betazi", slopes[[2]] * inputs$Xzi[inputs$whichPredict, , drop = FALSE])
    total <- total + by_zi
    variance <- variance + squared(slopes[[2]]) * zi$variance - between(by_zi, by_zi)
  }
  list(fit = mean_at(numeric(4)), variance = variance + between(total, total))
}
