# The values at which other columns are held while some vary.

# The columns behind a model's fixed effects and offsets.
fixed_columns <- function(model) {
  terms <- predictor_terms(model)[frame_roles(model)$fixed]
  columns <- unique(unlist(lapply(terms, all.vars)))
  setdiff(columns, setdiff(model_constants(model), names(source_data(model) %||% model$frame)))
}

check_terms <- function(model, terms) {
  known <- fixed_columns(model)
  absent <- setdiff(terms, known)
  if (length(absent) > 0) {
    stop(
      "The model has no term ", quoted(absent), " among its fixed effects, which use ",
      if (length(known) > 0) quoted(known) else "no column", ".",
      call. = FALSE
    )
  }
  terms
}

terms_using <- function(model, column) {
  terms <- predictor_terms(model)[frame_roles(model)$fixed]
  Filter(function(code) column %in% all.vars(code), terms)
}

# Text, factors and booleans, and numbers that the formula makes a factor of.
is_category <- function(model, column) {
  values <- training_column(model, column)
  makers <- c("factor", "as.factor", "ordered", "as.ordered", "as.character")
  as_factor <- function(code) any(makers %in% all.names(code))
  is.factor(values) || is.logical(values) || any(vapply(terms_using(model, column), as_factor, NA))
}

#' A value for each column of the fixed effects, apart from `varied`.
#'
#' Those in `at` are as given. Otherwise a number is at its mean and a category at its first level.
#' Effort, a column used only in offsets, is one unit: the value that makes its offset 0.
held_values <- function(model, varied, at = list()) {
  check_terms(model, names(at))
  columns <- setdiff(fixed_columns(model), varied)
  lapply(stats::setNames(nm = columns), function(column) {
    if (length(at[[column]]) > 1) stop("Give one value for '", column, "'.", call. = FALSE)
    at[[column]] %||% unit_effort(model, column) %||% {
      values <- training_column(model, column)
      if (is_category(model, column)) sort(unique(values))[1] else mean(values)
    }
  })
}

unit_effort <- function(model, column) {
  terms <- terms_using(model, column)
  if (!all(vapply(terms, is_call_to, NA, "offset"))) {
    return(NULL)
  }
  if (length(term_columns(terms[[1]])) == 1) {
    tryCatch(signif(undo(terms[[1]], 0), 12), error = function(e) NULL)
  } else if (is_call_to(terms[[1]][[2]], "log")) {
    1
  }
}

#' Held values in words, such as "minutes = 1, margin = grass".
describe_held <- function(held) {
  shown <- vapply(held, function(value) format(value, digits = 4, scientific = FALSE), "")
  toString(paste(names(held), "=", shown, recycle0 = TRUE))
}
