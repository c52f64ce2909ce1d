"""The pixel-importance table to the GLMM in R."""

from dataclasses import dataclass

import pandas as pd

from polliscape.errors import Faults
from polliscape.io.tiles import Destination
from polliscape.stats.importance import analyse_importance, read_pixel_table
from polliscape.stats.r import call
from polliscape.study import settings
from polliscape.study.context import Context
from polliscape.study.report.section import Heading, Picture, Rows, Section, in_words

_FIGURES = {
    "effect_distance": (
        "Importance against distance, by cover, with 95% bands. The conditional mean is that of"
        " pixels above 0."
    ),
    "effect_cluster_size": (
        "Importance against cluster size, by the cluster's cover, with 95% bands."
    ),
}


@dataclass
class GlmmChain:
    context: Context

    def check(self) -> None:
        context, faults = self.context, Faults()
        table = context.study.importance.table
        self.given = None
        with faults.noted():
            self.given = table and read_pixel_table(table.path)
        with faults.noted("importance.r_scripts: "):
            missing_r = context.missing_r  # also loads the scripts, so a typing error shows now
        faults.raise_any()
        if table and missing_r:
            raise missing_r

    def run(self) -> None:
        context, wanted = self.context, self.context.study.importance
        pixels = context.pixels if self.given is None else self.given
        if pixels is not None and context.has_r():
            folder = "." if context.study.sites is None and self.given is not None else "glmm"
            context.sections.append(
                context.workspace.run(
                    "GLMM in R",
                    folder,
                    _analyse,
                    pixels,
                    wanted,
                    context.study.seed,
                    context.r_record,
                )
            )


def _analyse(
    to: Destination,
    pixels: pd.DataFrame,
    wanted: settings.Importance,
    seed: int,
    r_record: dict | None,
) -> Section:
    """`r_record` holds the scripts' checksums, so that an edit to one reruns this step."""
    section = Section("What drives importance")
    # A CNN with no skill can leave empty maps, which must not cost the rest of the report.
    if wanted.table is None and (
        shortage := call("pixel_shortage", pixels, wanted.preset, r_scripts=wanted.r_scripts)
    ):
        section.alerts.append(f"No GLMM was fitted. {shortage}")
        section.add(shortage)
        return section
    pixels = pixels.assign(simulated=True) if to.simulated else pixels
    analysis = analyse_importance(
        pixels, to.folder, preset=wanted.preset, r_scripts=wanted.r_scripts, seed=seed
    )
    tables, summary = analysis.tables, analysis.tables["summary"].iloc[0]
    coefficients = tables["coefficients"]
    prefix = "clustered_" if "clustered_conf_low" in coefficients else ""
    if not analysis.converged:
        section.alerts.append(
            "The GLMM did not converge. Do not rely on its coefficients or curves."
        )
    else:
        section.findings += _findings(coefficients, tables["diagnostics"], prefix)
    if wanted.preset == "paper":
        section.alerts.append(
            "The paper preset repeats the published GLMM, in which cluster size gives away which"
            " pixels are zero. Use it only for comparison."
        )
    section.methods.append(
        f"Importance was modelled in glmmTMB (Brooks et al. 2017) as {summary.formula}, with the"
        f" {summary.family} family and zero inflation {summary.zero_formula}. Residuals were"
        f" checked with DHARMa ({summary.simulations} unconditional simulations)."
        + " Intervals are clustered by site."
        * bool(prefix)
    )
    shown = coefficients[["component", "term", "estimate", "std_error", "z", "p_value"]].copy()
    if prefix:
        ends = zip(coefficients.clustered_conf_low, coefficients.clustered_conf_high, strict=True)
        shown["95% interval, clustered by site"] = [
            f"{low:.3f} to {high:.3f}" for low, high in ends
        ]
        shown["clustered p"] = coefficients.clustered_p_value
    section.add(
        f"The model is {summary.formula}, with zero inflation {summary.zero_formula}, on"
        f" {summary.pixels:,} pixels of {summary.sites:,} sites. Numeric terms are scaled to an SD"
        " of 1.",
        *(
            Picture(path, caption)
            for name, caption in _FIGURES.items()
            if (path := to.folder / f"{name}.png").exists()
        ),
        Rows(
            shown,
            "Coefficients on the logit scale: 'cond' for importance above 0, and 'zi' for the"
            " chance of a zero. The model's own errors treat neighbouring pixels as independent;"
            " trust the clustered ones.",
        ),
        Rows(
            tables["summary"][["converged", "aic", "r2_marginal", "r2_conditional"]],
            "Fit. R2 is Nakagawa's, for the conditional part.",
        ),
        Rows(tables["left_out"].query("pixels > 0"), "Pixels left out of the model."),
        Rows(
            tables["collinearity"],
            "Variance inflation factors; above 5 or so, terms are hard to tell apart.",
            folded=True,
        ),
        Heading("Diagnostics"),
        Rows(
            tables["diagnostics"],
            "A small p-value speaks against the model. With this many pixels even a slight misfit"
            " is significant, so judge its size from the plots.",
        ),
        Picture(
            to.folder / "residuals.png",
            "DHARMa residuals of all pixels. If the model fits, the left plot follows the diagonal"
            " and the right is flat.",
        ),
        Picture(
            to.folder / "residuals_subsample.png",
            f"The same for a random {summary.subsample_pixels:,} pixels.",
        ),
    )
    return section


def _findings(coefficients: pd.DataFrame, diagnostics: pd.DataFrame, prefix: str) -> list[str]:
    slopes = coefficients[
        (coefficients.component == "cond") & coefficients.term.str.startswith("distance:cover=")
    ]
    covers = slopes.term.str.removeprefix("distance:cover=")
    directions = {
        "falls": slopes[f"{prefix}conf_high"] < 0,
        "rises": slopes[f"{prefix}conf_low"] > 0,
    }
    clauses = [
        f"{verb} with distance for {in_words(covers[is_so].tolist(), 9)}"
        for verb, is_so in directions.items()
        if is_so.any()
    ]
    findings = []
    if len(slopes):
        findings.append(
            "Among pixels that the CNN uses, importance"
            f" {', and '.join(clauses) or 'has no clear trend with distance for any cover'} (by 95%"
            f" intervals{' clustered by site' * bool(prefix)}). Grad-CAM averages its gradients"
            " over the patch, so this tells where such pixels lie, and not how far bees fly."
        )
    failed = diagnostics.query("sample == 'subsample' and p_value < 0.01").test.tolist()
    if failed:
        findings.append(
            f"The GLMM's residuals fail DHARMa's check of {in_words(failed)}, so read it as a"
            " summary of the maps and not as an exact model."
        )
    return findings


build = GlmmChain
