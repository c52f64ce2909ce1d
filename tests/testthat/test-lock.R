test_that("renv.lock is true to what is installed", {
  lock <- renv::lockfile_read("../../renv.lock")
  installed <- as.data.frame(utils::installed.packages(.Library))
  installed <- installed[!installed$Priority %in% "base" & installed$Package != "translations", ]
  locked <- vapply(lock$Packages, function(record) record$Version, "")
  expect_mapequal(locked, stats::setNames(installed$Version, installed$Package))
  expect_equal(lock$R$Version, as.character(getRversion()))
  expect_false(any(grepl("://", readLines("../../renv.lock"), fixed = TRUE)))
})
