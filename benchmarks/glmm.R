# The published model against a plain glmmTMB() call of the same formula.
source("R/run.R", chdir = TRUE)
invisible(loadNamespace("glmmTMB"))
settings <- analysis_settings("paper")
data <- prepare_pixels(read_pixel_table(commandArgs(trailingOnly = TRUE)), settings)$data
ours_s <- system.time(ours <- fit_importance(data, settings))[["elapsed"]]
plain_s <- system.time(
  plain <- glmmTMB::glmmTMB(settings$formula, data, glmmTMB::ordbeta(), settings$zero_formula)
)[["elapsed"]]
difference <- max(abs(fixed_effects(ours)$estimate - fixed_effects(plain)$estimate))
cat("\nThe published GLMM\n")
print(data.frame(ours_s, plain_s, times = plain_s / ours_s, difference), row.names = FALSE)
