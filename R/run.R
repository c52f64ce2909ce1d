# The pixel-importance analysis.
#
# From a terminal:  Rscript R/run.R PIXEL_TABLE [OUT_DIR] [default|paper]
# From RStudio:     source("R/run.R", chdir = TRUE)
#                   and then run_analysis("pixels.parquet", "glmm-results")

local({
  script <- sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE))
  is_sourced <- any(vapply(sys.calls(), function(call) identical(call[[1]], quote(source)), NA))
  folder <- if (is_sourced) "." else dirname(gsub("~+~", " ", script, fixed = TRUE))
  files <- list.files(file.path(folder, "functions"), "\\.[Rr]$", full.names = TRUE)
  if (length(files) == 0) stop("Use source(\"run.R\", chdir = TRUE).", call. = FALSE)
  for (file in files) source(file, encoding = "UTF-8")
})

if (sys.nframe() == 0) {
  arguments <- commandArgs(trailingOnly = TRUE)
  if (!length(arguments) %in% 1:3) {
    stop("Usage: Rscript run.R PIXEL_TABLE [OUT_DIR] [default|paper]", call. = FALSE)
  }
  invisible(do.call(run_analysis, as.list(arguments)))
}
