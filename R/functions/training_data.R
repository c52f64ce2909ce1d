# The columns that a model was fitted to. A model saved by a plain glmmTMB() call holds only its
# terms, such as log(x), so the columns are found again, or worked back from those.

#' The rows that a model was fitted to, with as many of its columns as can be known.
training_data <- function(model) {
  source <- source_data(model)
  if (is.null(source)) recovered_data(model) else source[fitted_rows(model, source), , drop = FALSE]
}

training_column <- function(model, column) {
  values <- model$frame[[column]] %||% training_data(model)[[column]]
  if (is.null(values)) stop_without_data(paste0("The values of '", column, "' are not known"))
  if (is.character(values)) as_fitted_factor(model, column, values) else values
}

stop_without_data <- function(problem) {
  stop(
    problem, ", because this model was saved without its table. Give the table too: ",
    "load(path, frame) in Python, or with_data(model, data) in R.",
    call. = FALSE
  )
}

#' A model that was saved without its table, joined to it again.
with_data <- function(model, data) {
  # A duration from Python has lost its unit, so each is tried.
  is_duration <- vapply(data, inherits, NA, "difftime")
  for (unit in c("", if (any(is_duration)) c("mins", "hours", "days", "weeks"))) {
    if (nzchar(unit)) data[is_duration] <- lapply(data[is_duration], `units<-`, unit)
    attr(model, "data") <- data
    if (!is.null(source_data(model))) {
      return(model)
    }
  }
  stop("This is not the table that the model was fitted to.", call. = FALSE)
}

# The table named in the model's call, if it can be found and still gives the model's terms.
source_data <- function(model) {
  home <- environment(model$modelInfo$allForm$formula)
  if (identical(model$call$data, quote(model_data)) && is.data.frame(home$model_data)) {
    return(home$model_data)
  }
  data <- attr(model, "data")
  if (is.null(data) && is.name(model$call$data)) data <- get0(as.character(model$call$data), home)
  if (!is.data.frame(data)) {
    return(NULL)
  }
  terms <- predictor_terms(model)
  gives_term <- function(name) {
    values <- as.data.frame(evaluate_term(terms[[name]], data, model))[fitted_rows(model, data), ]
    same_values(values, model$frame[[name]])
  }
  if (tryCatch(all(vapply(names(terms), gives_term, NA)), error = function(e) FALSE)) data
}

fitted_rows <- function(model, data) {
  if (nrow(data) == nrow(model$frame)) {
    return(seq_len(nrow(data)))
  }
  complete <- setdiff(seq_len(nrow(data)), attr(model$frame, "na.action"))
  if (length(complete) == nrow(model$frame)) {
    return(complete)
  }
  match(attr(model$frame, "row.names"), attr(data, "row.names"))
}

# The code of each column of the model frame but the response, with `table$x` written as `x`.
predictor_terms <- function(model) {
  plain <- function(code) {
    if (is_call_to(code, "C")) code <- call("as.factor", code[[2]]) # the contrasts are known
    if (is_call_to(code, c("$", "[["))) as.name(code[[3]]) else map_arguments(code, plain)
  }
  code <- as.list(attr(stats::terms(model$frame), "predvars"))[-1]
  lapply(stats::setNames(code, names(model$frame)[seq_along(code)])[-1], plain)
}

term_columns <- function(code) setdiff(all.vars(code), c("pi", "T", "F"))

evaluate_term <- function(code, data, model) {
  home <- formula_home()
  own <- environment(model$modelInfo$allForm$formula)
  for (name in setdiff(all.names(code), names(data))) {
    if (exists(name, own)) home[[name]] <- get(name, own)
  }
  eval(code, data, home)
}

same_values <- function(one, other) {
  plain <- function(values) {
    values <- unlist(values, use.names = FALSE)
    if (is.factor(values) || is.character(values)) as.character(values) else as.numeric(values)
  }
  isTRUE(all.equal(plain(one), plain(other), tolerance = 1e-7, countEQ = FALSE))
}

# The order of text depends on the locale where the model was fitted, which its estimates show.
as_fitted_factor <- function(model, column, values) {
  levels <- sort(unique(values))
  estimated <- unlist(lapply(glmmTMB::fixef(model), names), use.names = FALSE)
  place <- match(paste0(column, levels), unlist(strsplit(estimated, ":", fixed = TRUE)))
  factor(values, levels[order(place, na.last = FALSE)])
}

recovered_data <- function(model) {
  terms <- predictor_terms(model)
  data <- model$frame[names(Filter(is.name, terms))]
  for (name in names(terms)) {
    column <- term_columns(terms[[name]])
    if (length(column) == 1 && !column %in% names(data)) {
      data[[column]] <- tryCatch(undo(terms[[name]], model$frame[[name]]), error = function(e) NULL)
    }
  }
  attr(data, "terms") <- NULL
  data
}

inverse_functions <- list(
  log = exp, log1p = expm1, log2 = function(x) 2^x, log10 = function(x) 10^x, exp = log,
  sqrt = function(x) x^2, offset = identity, I = identity,
  numFactor = function(x) glmmTMB::parseNumLevels(levels(x))[x],
  factor = function(x) utils::type.convert(as.character(x), as.is = TRUE)
)
inverse_functions[c("as.factor", "ordered", "as.ordered", "as.character")] <-
  inverse_functions["factor"]

# The column from which `code` made these values. Stops if there is no telling.
undo <- function(code, values) {
  if (is.name(code)) {
    return(values)
  }
  at <- which(lengths(lapply(as.list(code)[-1], term_columns)) > 0) + 1
  stopifnot(length(at) == 1)
  inner <- code[[at]]
  if (length(code) == 2 && is_call_to(code, names(inverse_functions))) {
    return(undo(inner, inverse_functions[[sub(".*::", "", deparse1(code[[1]]))]](values)))
  }
  if (is_call_to(code, "relevel")) {
    return(undo(inner, values))
  }
  # A column is a linear function of its polynomial, spline or rescaling.
  ends <- code$Boundary.knots %||% c(-1e3, 1e3)
  probe <- seq(ends[1], ends[2], length.out = 500)
  term_at <- function(x) cbind(1, eval(`[[<-`(code, at, x), formula_home()))
  line <- stats::lm.fit(term_at(probe), probe)
  stopifnot(same_values(line$fitted.values, probe))
  stopifnot(same_values(term_at(probe[1:50]), term_at(probe)[1:50, ]))
  slopes <- replace(line$coefficients, is.na(line$coefficients), 0)
  column <- drop(cbind(1, unclass(values)) %*% slopes)
  if (!is.null(code$Boundary.knots)) column <- pmin(pmax(column, ends[1]), ends[2]) # of rounding
  undo(inner, column)
}
