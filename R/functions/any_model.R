# Any glmmTMB model from a formula given as text. Python's `glmm()` calls these functions.
#
# A fit is the model plus its aliases: columns whose names R could mistake for code are renamed
# before glmmTMB sees them, and named again in every table.

glmm_fit <- function(formula, data, family, zi = "~0", dispersion = "~1", link = NULL,
                     weights = NULL, reml = FALSE, contrasts = NULL, quick = NA) {
  formulas <- lapply(c(formula, zi, dispersion), parse_formula)
  if (!identical(lengths(formulas), c(3L, 2L, 2L))) {
    stop("Write the formula as 'y ~ x', and zi and dispersion as '~ x'.", call. = FALSE)
  }
  used <- unique(c(unlist(lapply(formulas, all.vars)), weights))
  if ("." %in% all.vars(formulas[[1]])) used <- union(names(data), used)
  used <- setdiff(used, c(".", setdiff(c("pi", "T", "F"), names(data))))
  refuse_absent(used, data)
  plain <- grepl("^[A-Za-z][A-Za-z0-9._]*$", used, perl = TRUE) & used == make.names(used)
  aliases <- stats::setNames(ifelse(plain, used, sprintf("column_%d_", seq_along(used))), used)
  formulas <- lapply(lapply(formulas, with_aliases, aliases), stats::as.formula, baseenv())
  data <- list2DF(stats::setNames(as.list(data[used]), aliases), nrow(data))
  if (!is.null(weights)) weights <- aliases[[weights]]
  fit <- structure(list(aliases = aliases), class = "aliased_model")

  speaking_real_names(fit, {
    data[] <- Map(model_column, data, names(data), list(formulas))
    data <- complete_rows(data, c(formulas, stats::reformulate(c("1", aliases))), weights)
    family <- glmm_family(family, link)
    check_response(data, formulas, family$family, is_weighted = !is.null(weights))
    fit$model <- fit_model(
      formulas[[1]], data, family, formulas[[2]], formulas[[3]],
      weights = weights, reml = reml, quick = quick,
      contrasts = model_contrasts(contrasts, formulas, data, aliases)
    )
    glmm_summary(fit)
  })
}

parse_formula <- function(text) {
  code <- str2lang(text)
  if (!is_call_to(code, "~")) stop("'", text, "' is not a formula.", call. = FALSE)
  code
}

with_aliases <- function(code, aliases) do.call(substitute, list(code, lapply(aliases, as.name)))

# Contrasts by the name of their term in the model, such as factor(year) for "year".
model_contrasts <- function(contrasts, formulas, data, aliases) {
  if (length(contrasts) == 0) {
    return(NULL)
  }
  is_category <- function(code) {
    !is_call_to(code, "s") &&
      inherits(eval(code, data, formula_home()), c("factor", "logical", "character"))
  }
  categories <- Filter(is_category, fixed_variables(formulas))
  term_of <- function(name) {
    is_meant <- function(code) {
      identical(all.vars(code), unname(aliases[name])) || identical(deparse1(code), name)
    }
    deparse1(Find(is_meant, categories) %||% {
      stop("'", name, "' is not a category in the model, so it has no contrasts.", call. = FALSE)
    })
  }
  stats::setNames(lapply(contrasts, as_contrast), vapply(names(contrasts), term_of, ""))
}

# From the name of one of R's contrasts, or a matrix as a list of rows.
as_contrast <- function(contrast) {
  if (!is.character(contrast)) {
    return(do.call(rbind, as.list(contrast)))
  }
  known <- c("treatment", "sum", "helmert", "poly", "SAS")
  name <- sub("^contr\\.", "", contrast)
  if (!name %in% known) {
    stop("Unknown contrast '", name, "'. Use ", toString(known), ", or a matrix.", call. = FALSE)
  }
  paste0("contr.", name)
}

with_real_names <- function(text, fit) {
  renamed <- fit$aliases[fit$aliases != names(fit$aliases)]
  for (name in names(renamed)) {
    found <- gregexpr(renamed[[name]], text, fixed = TRUE)
    regmatches(text, found) <- name
  }
  text
}

# Runs `code`, with the user's names in its errors and warnings.
speaking_real_names <- function(fit, code) {
  if (all(fit$aliases == names(fit$aliases))) {
    return(code)
  }
  renamed <- function(condition) {
    replace(condition, "message", with_real_names(conditionMessage(condition), fit))
  }
  withCallingHandlers(
    code,
    error = function(condition) stop(renamed(condition)),
    warning = function(condition) {
      warning(renamed(condition))
      invokeRestart("muffleWarning")
    }
  )
}

# The same table, with the user's names wherever a column of the model is named.
table_with_real_names <- function(table, fit) {
  columns <- intersect(c("term", "other_term", "group"), names(table))
  table[columns] <- lapply(table[columns], with_real_names, fit)
  table
}

glmm_summary <- function(fit) {
  model <- fit$model
  problem <- convergence_problem(model)
  if (!is.null(problem)) warning(problem, call. = FALSE)
  dropped <- unlist(lapply(glmmTMB::fixef(model), function(values) names(which(is.na(values)))))
  if (length(dropped) > 0) {
    warning("Left out, as the data cannot tell it from other terms: ", quoted(dropped), ".")
  }
  formula_of <- function(part) with_real_names(deparse1(model$modelInfo$allForm[[part]]), fit)
  random <- lapply(random_effect_tables(model), table_with_real_names, fit)
  sigma <- stats::sigma(model)
  list(
    fit = fit, formula = formula_of("formula"), zi = formula_of("ziformula"),
    dispersion = formula_of("dispformula"), family = family_name(model),
    link = stats::family(model)$link, reml = model$modelInfo$REML,
    weights = if (!is.null(model$call$weights)) with_real_names(deparse1(model$call$weights), fit),
    coefficients = table_with_real_names(coefficient_table(model), fit),
    random_effects = random$levels, random_sd = random$spread,
    random_correlations = random$correlations, random_structure = random$structure,
    log_likelihood = -model$fit$objective, parameters = parameter_count(model),
    rows = nrow(model$frame), sigma = if (length(sigma) == 1) as.numeric(sigma),
    family_parameters = as.list(glmmTMB::family_params(model)),
    converged = has_converged(model), singular = is_singular(model), route = fitting_route(model)
  )
}
