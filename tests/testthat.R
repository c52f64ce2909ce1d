source("R/run.R", chdir = TRUE)
testthat::test_dir("tests/testthat", reporter = "check", stop_on_failure = TRUE)
