# Tables on disk, for those who run the analysis from R.

read_pixel_table <- function(path) {
  if (!file.exists(path)) stop("There is no file ", path, call. = FALSE)
  if (grepl("\\.parquet$", path, ignore.case = TRUE)) {
    return(as.data.frame(arrow::read_parquet(path)))
  }
  header <- readLines(path, n = 1)
  if (length(header) == 0) stop(path, " is empty.", call. = FALSE)
  separator <- c(Filter(function(mark) grepl(mark, header, fixed = TRUE), c("\t", ";")), ",")[1]
  table <- utils::read.csv(
    path,
    sep = separator, colClasses = "character", check.names = FALSE,
    na.strings = c("", "NA"), strip.white = TRUE, fill = FALSE, fileEncoding = "UTF-8-BOM"
  )
  names(table) <- gsub(" +", "_", tolower(trimws(names(table))))
  table <- table[rowSums(!is.na(table)) > 0, nzchar(names(table)), drop = FALSE]
  for (column in setdiff(names(table), "site")) {
    values <- table[[column]]
    numbers <- utils::type.convert(chartr(",", ".", values), as.is = TRUE)
    table[[column]] <- if (is.character(numbers)) values else numbers
  }
  table
}

write_tables <- function(tables, out_dir, simulated) {
  # A leading quote stops a spreadsheet from running a name as a formula.
  as_text <- function(values) if (is.character(values)) sub("^([=+@-])", "'\\1", values) else values
  for (name in names(tables)) {
    table <- list2DF(lapply(tables[[name]], as_text))
    if (simulated) table$simulated <- rep(TRUE, nrow(table))
    utils::write.csv(table, file.path(out_dir, paste0(name, ".csv")), row.names = FALSE, na = "")
  }
}

# Analyses the table in a CSV or Parquet file, and saves everything in `out_dir`.
run_analysis <- function(path, out_dir = "glmm-results", preset = "default") {
  marker <- ".written-by-run-analysis"
  present <- list.files(out_dir, all.files = TRUE, no.. = TRUE)
  if (length(present) > 0 && !marker %in% present) {
    stop(out_dir, " holds other files. Choose a new or an empty folder.", call. = FALSE)
  }
  # Written aside first, so that a failure or a full disk leaves earlier results as they were.
  draft <- tempfile(".draft-", dirname(out_dir))
  on.exit(unlink(draft, recursive = TRUE))
  pixels <- read_pixel_table(path)
  tables <- analyse_importance(pixels, draft, preset)
  write_tables(tables, draft, is_simulated(pixels))
  files <- list.files(draft)
  writeLines(files, file.path(draft, marker))
  dir.create(out_dir, showWarnings = FALSE)
  if (marker %in% present) {
    earlier <- intersect(readLines(file.path(out_dir, marker)), present)
    file.remove(file.path(out_dir, setdiff(earlier, files)))
  }
  stopifnot(file.rename(file.path(draft, c(marker, files)), file.path(out_dir, c(marker, files))))
  message("Results are in ", normalizePath(out_dir))
  invisible(tables)
}
