# Writes renv.lock from the installed R library: names and versions, with no addresses.
installed <- as.data.frame(installed.packages(.Library))
installed <- installed[!installed$Priority %in% "base" & installed$Package != "translations", ]
installed <- installed[order(installed$Package, method = "radix"), ]

records <- Map(
  function(name, version) {
    list(Package = name, Version = version, Source = "Repository", Repository = "CRAN")
  },
  installed$Package, installed$Version
)
lock <- list(R = list(Version = as.character(getRversion())), Packages = records)
jsonlite::write_json(lock, "renv.lock", auto_unbox = TRUE, pretty = TRUE)
