# glmmTMB's predict(), set up so that its answers are right and quick for any model. Each trap that
# is avoided here is shown in tests/testthat/test-package-gaps.R, and listed in docs/r-models.md.

#' Readies a model to predict some rows.
#'
#' @param groups "fitted" uses each group's estimate. "average" sets random effects to 0, and
#'   "new" treats every row as from a group not yet seen. Smooths always stay.
#' @param covariance Of the fixed effects, in place of the model's own.
#' @return A list: `ask(type, ...)` calls predict() on the `usable` rows, which have no missing
#'   value and can be estimated.
new_predictor <- function(model, data, groups = "fitted", covariance = NULL) {
  free_memory(nrow(model$frame))
  roles <- frame_roles(model)
  training <- training_frame(model)
  only_groups <- setdiff(unlist(roles$groups), c(roles$fixed, roles$slopes))
  needed <- switch(groups,
    fitted = c(roles$fixed, roles$slopes, only_groups),
    new = c(roles$fixed, roles$slopes),
    average = roles$fixed
  )
  frame <- new_frame(model, data, unique(needed))
  usable <- if (length(frame) > 0) stats::complete.cases(frame) else rep(TRUE, nrow(frame))
  for (values in Filter(is.numeric, frame)) usable <- usable & is.finite(rowSums(as.matrix(values)))
  frame <- frame[usable, , drop = FALSE]
  may_be_new <- c(only_groups, coordinate_columns(model))
  for (name in names(frame)) {
    frame[[name]] <- like_term(frame[[name]], training[[name]], name, name %in% may_be_new)
  }
  for (name in setdiff(names(predictor_terms(model)), names(frame))) {
    frame[[name]] <- training[rep(1, nrow(frame)), name]
  }
  # A group of NA gets no random effect. re.form = NA would also drop the smooths, and keep the zero
  # model's random effects.
  if (groups != "fitted") {
    frame[only_groups] <- list(rep(if (groups == "new") "a new group" else NA, nrow(frame)))
  }
  is_left <- !vapply(roles$groups, function(columns) any(columns %in% only_groups), NA)
  must_zero <- groups == "average" && any(is_left)
  if (must_zero) check_can_zero(model, unlist(roles$groups[is_left]))

  estimable <- is_estimable(model, training, frame)
  usable[usable] <- estimable
  frame <- frame[estimable, , drop = FALSE]
  frame[["(weights)"]] <- rep(1, nrow(frame))
  needs_training <- has_smooths(model) || (groups != "average" && length(roles$groups) > 0)
  if (!needs_training) training <- training[spanning_rows(model), , drop = FALSE]
  full <- if (has_covariance(model)) prediction_covariance(model, covariance)
  is_crossed <- groups == "average" && any(lengths(roles$groups) > 1)
  predict <- if (needs_training) predict_from_fitted_effects(model) else stats::predict
  ask <- function(type, ..., covariance = full, rows = TRUE) {
    ready <- with_frame(model, training)
    predict_with <- function(ready, ...) {
      without_contrast_warnings(predict(
        ready, frame[rows, , drop = FALSE],
        newparams = parameter_estimates(model), re.form = if (must_zero) NA,
        allow.new.levels = TRUE, ...
      ))
    }
    if (is_crossed) ready <- with_new_levels_at_zero(ready, predict_with(ready, debug = TRUE))
    if (!is.null(covariance)) ready <- with_covariance(ready, covariance)
    predict_with(ready, type = type, ...)
  }
  df <- attr(covariance, "df") %||% Inf
  list(ask = ask, usable = usable, model = model, covariance = full, df = df)
}

# glmmTMB's predict() finds the random effects afresh, and may reach another peak than the fit did,
# as for a lognormal or under a square-root link. This copy of it starts from the fitted ones.
predict_from_fitted_effects <- function(model) {
  is_used <- function(design) Matrix::colSums(abs(design)) > 0
  make_objective <- function(inputs, parameters, ...) {
    for (suffix in model_parts) {
      b <- paste0("b", suffix)
      z <- paste0("Z", suffix)
      if (length(parameters[[b]]) == 0) next
      is_known <- is_used(inputs[[z]][-inputs$whichPredict, , drop = FALSE])
      parameters[[b]][is_known] <- parameter_list(model)[[b]][is_used(model$obj$env$data[[z]])]
    }
    TMB::MakeADFun(inputs, parameters, ...)
  }
  predict <- utils::getS3method("predict", "glmmTMB")
  environment(predict) <- list2env(list(MakeADFun = make_objective), parent = environment(predict))
  predict
}

like_term <- function(values, known, name, may_be_new) {
  if (may_be_new && !is.factor(known)) {
    return(values)
  }
  if (!is.factor(known)) {
    if (length(values) > 0 && (is.character(values) || is.logical(values) != is.logical(known))) {
      expected <- if (is.logical(known)) "true or false" else "numbers"
      stop("'", name, "' must hold ", expected, ", as it did in training.", call. = FALSE)
    }
    return(values)
  }
  unseen <- setdiff(as.character(values), levels(known))
  if (length(unseen) > 0 && !may_be_new) {
    stop("The model has not seen level ", quoted(unseen), " of '", name, "'.", call. = FALSE)
  }
  factor(as.character(values), c(levels(known), unseen), ordered = is.ordered(known))
}

# The places of a spatial or continuous-time term, which can be predicted between.
coordinate_columns <- function(model) {
  unlist(lapply(random_terms(model), function(term) {
    if (term$structure %in% c("ou", "exp", "gau", "mat")) {
      vapply(side_variables(str2lang(term$name)[[2]]), deparse1, "")
    }
  }))
}

# In a group such as farm:plot, NA makes a new level, whose spread would count as uncertainty. So
# that level's effect is held at 0. `built` is from predict(debug = TRUE).
with_new_levels_at_zero <- function(model, built) {
  values <- parameter_list(model)
  new <- built$data.tmb$whichPredict
  for (suffix in model_parts) {
    design <- abs(built$data.tmb[[paste0("Z", suffix)]])
    is_held <- Matrix::colSums(design[new, , drop = FALSE]) > 0 &
      Matrix::colSums(design[-new, , drop = FALSE]) == 0
    if (any(is_held)) {
      model$modelInfo$map[[paste0("b", suffix)]] <- factor(replace(seq_along(is_held), is_held, NA))
      values[[paste0("b", suffix)]] <- numeric(length(is_held))
    }
  }
  # predict() takes held values from parList().
  state <- mget(c("data", "last.par.best", "random"), model$obj$env)
  model$obj$env <- list2env(c(state, parList = function(...) values))
  model
}

check_can_zero <- function(model, columns) {
  elsewhere <- any(vapply(random_terms(model), function(term) term$component != "cond", NA))
  if (has_smooths(model) || elsewhere) {
    stop(
      quoted(unique(columns)), " is both a predictor and a group, so glmmTMB cannot set its ",
      "random effect to 0 here. Copy the column, use the copy as the group, and fit again.",
      call. = FALSE
    )
  }
}

# Where glmmTMB dropped a column, as for a pair of levels never seen together, it would predict as
# if that effect were 0.
is_estimable <- function(model, training, frame) {
  estimable <- rep(TRUE, nrow(frame))
  for (component in names(Filter(anyNA, glmmTMB::fixef(model)))) {
    terms <- stats::delete.response(stats::terms(model, component = component))
    both <- structure(rbind(training[names(frame)], frame), terms = terms)
    design <- stats::model.matrix(terms, both)
    is_training <- seq_len(nrow(both)) <= nrow(training)
    unknown <- estimability::nonest.basis(design[is_training, , drop = FALSE])
    estimable <- estimable & estimability::is.estble(design[!is_training, , drop = FALSE], unknown)
  }
  if (!all(estimable)) {
    warning(
      sum(!estimable), " rows have no prediction: the data hold no such combination of predictors.",
      call. = FALSE
    )
  }
  estimable
}

# predict() rebuilds the model on all its rows. Fixed effects need only enough to keep every column.
spanning_rows <- function(model) {
  rows <- seq_len(nrow(model$frame))
  if (length(rows) <= 1000) {
    return(rows)
  }
  designs <- fixed_designs(model)
  extremes <- lapply(designs, function(design) {
    lapply(seq_len(ncol(design)), function(at) c(which.min(design[, at]), which.max(design[, at])))
  })
  few <- unique(c(round(seq(1, length(rows), length.out = 300)), unlist(extremes)))
  spans <- function(design) qr(as.matrix(design[few, , drop = FALSE]))$rank == ncol(design)
  if (all(vapply(designs, spans, NA))) few else rows
}

# The model, changed to read its terms ready-made from new rows, with the contrasts of its fit.
with_frame <- function(model, frame) {
  model$modelInfo["contrasts"] <- list(fitted_contrasts(model))
  terms <- stats::terms(model$frame)
  count <- length(attr(terms, "predvars")) - 1
  attr(terms, "predvars") <- as.call(c(quote(list), lapply(names(frame)[seq_len(count)], as.name)))
  frame[["(offset)"]] <- NULL # the formula has it too
  frame[["(weights)"]] <- frame[["(weights)"]] %||% 1
  model$frame <- structure(frame, terms = terms, na.action = NULL)
  model$call <- model$call[!names(model$call) %in% c("subset", "offset", "na.action")]
  model$modelInfo$REML <- FALSE # or predict() would estimate the fixed effects anew
  model$call$weights <- as.name("(weights)")
  if (nrow(frame) < large_rows) model$modelInfo$parallel$n <- 1L
  model
}

# However they were set: as an argument, on a factor, or by options() in another session.
fitted_contrasts <- function(model) {
  contrasts <- c(
    unlist(recursive = FALSE, unname(lapply(fixed_designs(model), attr, "contrasts"))),
    model$modelInfo$contrasts, Filter(Negate(is.null), lapply(model$frame, attr, "contrasts"))
  )
  if (length(contrasts) > 0) as.list(contrasts[!duplicated(names(contrasts))])
}

fixed_designs <- function(model) glmmTMB::getME(model, paste0("X", model_parts))

# The covariance of all but the random effects, with a clustered one in place if it is given.
prediction_covariance <- function(model, clustered) {
  covariance <- parameter_covariance(model)
  if (is.finite(attr(clustered, "df") %||% Inf)) {
    at <- seq_len(nrow(clustered))
    covariance[at, ] <- covariance[, at] <- 0
    covariance[at, at] <- clustered
  }
  covariance
}

# predict() takes the Hessian afresh from the model's gradient, which for a large model is as slow
# as the fit. Give it the gradient of the Hessian that is already known.
with_covariance <- function(model, covariance) {
  scales <- tcrossprod(sqrt(abs(diag(covariance)))) # under REML glmmTMB's may be below 0
  hessian <- solve(covariance / scales, tol = 0) / scales
  estimates <- parameter_estimates(model)
  model$obj$gr <- function(par) drop(hessian %*% (par - estimates))
  model
}
