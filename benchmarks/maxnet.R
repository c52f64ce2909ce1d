# Prints the seconds that maxnet takes to fit the table given.
arguments <- commandArgs(trailingOnly = TRUE)
table <- read.csv(arguments[1])
predictors <- table[names(table) != "present"]
classes <- if (arguments[2] == "auto") "default" else arguments[2]
formula <- maxnet::maxnet.formula(table$present, predictors, classes)
library(maxnet)
invisible(loadNamespace("glmnet"))
cat(system.time(maxnet(table$present, predictors, formula))[["elapsed"]])
