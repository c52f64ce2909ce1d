# New rows in the form of a model's own frame. R would work out a term such as x - mean(x) or
# cut(x, 3) afresh from whichever rows it is given; here each is as it was in training.

# The model's frame, with text as factors.
training_frame <- function(model) {
  frame <- model$frame
  for (name in names(Filter(is.character, frame))) frame[[name]] <- training_column(model, name)
  frame
}

# The named columns of the model frame, for new rows.
new_frame <- function(model, data, names) {
  terms <- predictor_terms(model)[names]
  source <- source_data(model) %||% recovered_data(model)
  columns <- unique(unlist(lapply(terms, all.vars)))
  columns <- setdiff(columns, setdiff(model_constants(model), names(source)))
  refuse_absent(columns, data)
  data <- as.data.frame(data)[columns]
  for (column in names(Filter(function(values) inherits(values, "difftime"), data))) {
    if (is.null(source_data(model)) && !inherits(source[[column]], "difftime")) {
      stop_without_data(paste0("The unit of the duration '", column, "' is not known"))
    }
  }
  for (column in intersect(columns, names(source))) {
    data[[column]] <- like_column(data[[column]], source[[column]], column)
  }
  frame <- data[0]
  for (name in names) {
    values <- if (is.name(terms[[name]])) data[[as.character(terms[[name]])]]
    values <- values %||% as_in_training(model, name, terms[[name]], data, source)
    frame[[name]] <- values
  }
  frame
}

# Names in a formula that are not columns, such as the k of poly(x, k).
model_constants <- function(model) {
  home <- environment(model$modelInfo$allForm$formula)
  names <- unlist(lapply(predictor_terms(model), all.vars))
  is_constant <- function(name) length(get0(name, home, "numeric")) %in% 1:20
  c(Filter(is_constant, names), "T", "F")
}

# A new column in the type of a training one. A factor gains any new levels, at the end.
like_column <- function(values, known, column) {
  if (is.character(known)) known <- factor(known)
  if (is.factor(known)) {
    text <- as.character(values)
    if (is.numeric(values) || is.logical(values)) {
      read <- if (is.logical(values)) as.logical else as.numeric
      at <- match(values, suppressWarnings(read(levels(known))), incomparables = NA)
      text[!is.na(at)] <- levels(known)[at[!is.na(at)]]
    }
    return(factor(text, union(levels(known), text[!is.na(text)]), ordered = is.ordered(known)))
  }
  if (is.factor(values)) values <- as.character(values)
  if (inherits(known, "POSIXct")) {
    return(as.POSIXct(values, tz = "UTC"))
  }
  if (inherits(known, "Date")) {
    return(if (is.character(values)) as.Date(values) else in_days(values))
  }
  if (is.character(values)) values <- utils::type.convert(values, as.is = TRUE)
  if (inherits(known, "difftime")) {
    return(as.difftime(as.numeric(values, units = units(known)), units = units(known)))
  }
  if (is.logical(known) && all(values %in% c(0, 1, NA))) as.logical(values) else in_days(values)
}

# Times become dates by their own clock, with a fraction for the hour. Durations become days.
in_days <- function(values) {
  if (inherits(values, "difftime")) {
    return(as.numeric(values, units = "days"))
  }
  if (!inherits(values, "POSIXt")) {
    return(values)
  }
  clock <- as.POSIXlt(values)
  as.Date(clock) + (clock$hour + clock$min / 60 + clock$sec / 3600) / 24
}

# A term for new rows. They are set beside other rows, in both orders, to show that none of them
# affects another.
as_in_training <- function(model, name, code, data, source) {
  data <- data[intersect(all.vars(code), names(data))]
  evaluate <- function(rows) evaluate_term(code, rows, model)
  take <- function(values, rows) {
    if (is.matrix(values)) values[rows, , drop = FALSE] else values[rows]
  }
  is_known <- all(names(data) %in% names(source))
  if (is_known) {
    others <- source[names(data)]
    code <- with_constants_fixed(code, others, model)
    checked <- fitted_rows(model, source)
    expected <- model$frame[[name]]
  } else {
    others <- data
    others[] <- lapply(data, function(values) if (is.numeric(values)) 1.1 * values + 1 else values)
    checked <- nrow(data) + seq_len(nrow(data))
    expected <- evaluate(data)
  }
  both <- rbind(others, data)
  values <- evaluate(both)
  backwards <- rev(seq_len(nrow(both)))
  if (!same_values(take(values, checked), expected) ||
        !same_values(take(evaluate(both[backwards, , drop = FALSE]), backwards), values)) {
    problem <- paste0("'", name, "' depends on the other rows, so it cannot be as in training")
    if (is.null(source_data(model))) stop_without_data(problem)
    stop(problem, ". Make it a column of the table, and fit again.", call. = FALSE)
  }
  take(values, nrow(others) + seq_len(nrow(data)))
}

# `code` with whatever it learns from the rows (a mean, a scale, breaks) replaced by its value.
with_constants_fixed <- function(code, data, model) {
  if (!any(all.vars(code) %in% names(data))) {
    return(code)
  }
  evaluate <- function(code) evaluate_term(code, data, model)
  value <- evaluate(code)
  if (NROW(value) != nrow(data)) {
    return(value)
  }
  if (is_call_to(code, "ave")) { # each group keeps its training value
    groups <- as.list(match.call(stats::ave, code, expand.dots = FALSE)$...)
    key <- as.call(c(quote(paste), if (length(groups) == 0) "" else groups))
    return(bquote(.(value)[match(.(key), .(evaluate(key)))]))
  }
  if (is_call_to(code, "cut")) {
    code <- match.call(cut.default, code)
    if (length(count <- evaluate(code$breaks)) == 1) {
      ends <- range(evaluate(code$x), na.rm = TRUE)
      margins <- c(-1, rep(0, count - 1), 1) * diff(ends) / 1000 # as cut() has them
      code$breaks <- seq(ends[1], ends[2], length.out = count + 1) + margins
    }
  }
  map_arguments(stats::makepredictcall(value, code), function(inner) {
    with_constants_fixed(inner, data, model)
  })
}
