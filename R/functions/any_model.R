# Any glmmTMB model from a formula given as text. Python's `glmm()` calls these functions.
#
# A fit is the model plus its aliases: columns whose names R could mistake for code are renamed
# before glmmTMB sees them, and named again in every table.

glmm_fit <- function(formula, data, family, zi = "~0", dispersion = "~1") {
  formulas <- lapply(c(formula, zi, dispersion), parse_formula)
  if (!identical(lengths(formulas), c(3L, 2L, 2L))) {
    stop("Write the formula as 'y ~ x', and zi and dispersion as '~ x'.", call. = FALSE)
  }
  used <- unique(unlist(lapply(formulas, all.vars)))
  if ("." %in% all.vars(formulas[[1]])) used <- union(names(data), used)
  used <- setdiff(used, c(".", setdiff(c("pi", "T", "F"), names(data))))
  plain <- grepl("^[A-Za-z][A-Za-z0-9._]*$", used, perl = TRUE) & used == make.names(used)
  aliases <- stats::setNames(ifelse(plain, used, sprintf("column_%d_", seq_along(used))), used)
  formulas <- lapply(formulas, function(each) {
    stats::as.formula(do.call(substitute, list(each, lapply(aliases[!plain], as.name))))
  })
  data <- model_columns(data, aliases)
  complete <- stats::complete.cases(data)
  if (!any(complete)) stop("Every row has a missing value in a column of the model.", call. = FALSE)
  if (!all(complete)) warning(sum(!complete), " rows with missing values were left out.")
  data <- droplevels(data[complete, , drop = FALSE])
  check_response(eval(formulas[[1]][[2]], data, globalenv()), data, formulas, family)

  model <- fit_model(formulas[[1]], data, family, formulas[[2]], formulas[[3]])
  if (!has_converged(model)) warning("The model did not converge. Do not rely on its estimates.")
  glmm_summary(structure(list(model = model, aliases = aliases), class = "aliased_model"))
}

parse_formula <- function(text) {
  code <- str2lang(text)
  if (!is.call(code) || !identical(code[[1]], as.name("~"))) {
    stop("'", text, "' is not a formula.", call. = FALSE)
  }
  code
}

# Text and ordered columns become plain factors, which get treatment contrasts.
model_columns <- function(data, aliases) {
  absent <- setdiff(names(aliases), names(data))
  if (length(absent) > 0) {
    stop("The table has no column ", toString(sQuote(absent, FALSE)), ".", call. = FALSE)
  }
  columns <- lapply(data[names(aliases)], function(values) {
    if (is.character(values)) values <- factor(values, sort(unique(values), method = "radix"))
    if (is.factor(values)) factor(values, levels(values), ordered = FALSE) else values
  })
  list2DF(stats::setNames(columns, aliases), nrow(data))
}

check_response <- function(y, data, formulas, family) {
  if (!is.numeric(y) || is.matrix(y)) {
    return()
  }
  refuse <- function(...) stop(..., call. = FALSE)
  if (all(y == y[1])) refuse("The response is ", y[1], " in every row, so there is nothing to fit.")
  if (family == "beta" && any(y == 1)) {
    refuse(sum(y == 1), " responses are exactly 1, which a beta cannot hold. Use 'ordbeta'.")
  }
  has_zero_model <- !identical(formulas[[2]][[2]], 0)
  if (family == "beta" && any(y == 0) && !has_zero_model) {
    refuse(sum(y == 0), " responses are exactly 0. Give a zi formula, or use 'ordbeta'.")
  }
  if (has_zero_model && !any(y == 0)) {
    refuse("The response has no zeros, so zero inflation cannot be estimated. Leave out zi.")
  }
  fixed <- all.vars(reformulas::nobars(formulas[[1]])[[3]])
  for (values in Filter(is.factor, data[intersect(fixed, names(data))])) {
    empty <- setdiff(levels(values), values[y != 0])
    if (family != "gaussian" && length(empty) > 0) {
      refuse(
        "The response is never above 0 at level ", toString(sQuote(empty, FALSE)),
        ", so its effect has no finite estimate. Merge that level with another, or drop it."
      )
    }
  }
}

with_real_names <- function(text, fit) {
  renamed <- fit$aliases[fit$aliases != names(fit$aliases)]
  for (name in names(renamed)) {
    found <- gregexpr(renamed[[name]], text, fixed = TRUE)
    regmatches(text, found) <- name
  }
  text
}

glmm_summary <- function(fit) {
  model <- fit$model
  named <- function(table, columns) {
    table[columns] <- lapply(table[columns], function(x) with_real_names(as.character(x), fit))
    table
  }
  formula_of <- function(part) with_real_names(deparse1(model$modelInfo$allForm[[part]]), fit)
  random <- random_effect_tables(model)
  list(
    fit = fit, formula = formula_of("formula"), zi = formula_of("ziformula"),
    dispersion = formula_of("dispformula"), family = stats::family(model)$family,
    coefficients = named(coefficient_table(model), "term"),
    random_effects = named(random$levels, c("group", "term")),
    random_sd = named(random$spread, c("group", "term")),
    log_likelihood = -model$fit$objective, parameters = length(model$fit$par),
    rows = nrow(model$frame), sigma = as.numeric(stats::sigma(model)),
    converged = has_converged(model)
  )
}

random_effect_tables <- function(model) {
  levels <- data.frame(component = "", group = "", term = "", level = "", estimate = 0)[0, ]
  spread <- data.frame(component = "", group = "", term = "", sd = 0)[0, ]
  effects <- glmmTMB::ranef(model, condVar = FALSE)
  covariances <- glmmTMB::VarCorr(model)
  for (component in names(effects)) {
    for (group in names(effects[[component]])) {
      values <- as.matrix(effects[[component]][[group]])
      levels <- rbind(levels, data.frame(
        component, group,
        term = colnames(values)[col(values)], level = rownames(values)[row(values)],
        estimate = as.vector(values)
      ))
    }
    for (group in names(covariances[[component]])) {
      sd <- attr(covariances[[component]][[group]], "stddev")
      spread <- rbind(spread, data.frame(component, group, term = names(sd), sd = unname(sd)))
    }
  }
  list(levels = levels, spread = spread)
}
