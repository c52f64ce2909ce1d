# The columns of a table from Python, in the types that their use in the formulas calls for.

# Functions that read a time or an id as such, and not as a number.
labelling_functions <- c(
  "factor", "as.factor", "ordered", "as.ordered", "as.character", "interaction", "paste", "paste0",
  "format", "strftime", "cut", "as.POSIXlt", "as.POSIXct", "difftime"
)

model_column <- function(values, name, formulas) {
  callers <- unlist(lapply(formulas, callers_of, name))
  # Text is ordered by code point, so that the first level is the same in every locale.
  if (is.character(values)) {
    return(factor(values, sort(unique(values), method = "radix")))
  }
  if (inherits(values, "difftime") && any(callers %in% c("as.numeric", "as.double"))) {
    return(`units<-`(values, "days")) # which may be asked for other units
  }
  is_label <- callers %in% c("group", labelling_functions)
  # As labels, R would merge the times of one day once they are dates, and ids over 15 digits.
  is_time <- inherits(values, "POSIXct") && any(as.numeric(in_days(values)) %% 1 > 0, na.rm = TRUE)
  is_long_id <- is.numeric(values) && any(abs(values) >= 1e15, na.rm = TRUE)
  if (!any(is_label) || !(is_time || is_long_id)) {
    return(in_days(values))
  }
  if (!all(is_label)) {
    stop(
      "'", name, "' is used both as a number and as a label. Copy the column, and use the copy ",
      "for one of them.",
      call. = FALSE
    )
  }
  ids <- sort(unique(values))
  if (is_time) values else factor(match(values, ids), labels = sprintf("%.0f", ids))
}

# For each use of a column in `code`, the function that it is given to, or "group".
callers_of <- function(code, name, caller = "") {
  if (!is.call(code)) {
    return(if (identical(code, as.name(name))) caller)
  }
  if (is_call_to(code, c("|", "||"))) {
    return(c(callers_of(code[[2]], name), if (name %in% all.vars(code[[3]])) "group"))
  }
  unlist(lapply(as.list(code)[-1], callers_of, name, sub(".*::", "", deparse1(code[[1]]))))
}
