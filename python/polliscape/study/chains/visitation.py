"""Sites and land cover to visitation models, their scores, predictions and explanations."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from polliscape.datasets import sources
from polliscape.datasets.croppol import load_croppol
from polliscape.errors import Faults, InputError
from polliscape.explain.explanation import Explanation, explain_sites
from polliscape.io.cover import CoverMap
from polliscape.io.sites import Sites, read_sites
from polliscape.io.tiles import Destination
from polliscape.service.lonsdorf.model import scores_at_patch_centres
from polliscape.service.lonsdorf.parameters import read_parameters
from polliscape.study import settings
from polliscape.study.context import Context
from polliscape.study.inputs import EXAMPLE_PREFIX, InputFile
from polliscape.study.progress import Progress
from polliscape.study.report import explanation as explanation_report
from polliscape.study.report import visitation as report
from polliscape.study.report.section import Section
from polliscape.visitation.cnn import VisitationCNN
from polliscape.visitation.ensemble import INNER_FOLDS, VisitationModel
from polliscape.visitation.evaluation import HeldOut, hold_out, pooled
from polliscape.visitation.localities import find_localities, group_folds

FOLDER = "visitation"
MODEL_FILE = "model.safetensors"
MIN_LOCALITIES = INNER_FOLDS + 2
_CROPPOL_FILES = (sources.CROPPOL, sources.EXPERT_SCORES, sources.EXPERT_GUILDS)


@dataclass
class VisitationChain:
    context: Context

    def check(self) -> None:
        study, workspace, faults = self.context.study, self.context.workspace, Faults()
        assert study.sites
        wanted, self.model = study.sites, None
        if study.visitation.model:
            self.model = VisitationModel.load(study.visitation.model.path)
            wanted = _as_trained(wanted, self.model)
        self.sites: Sites | None = None
        self.baselines = None
        with faults.noted("sites: "):
            if wanted.dataset:
                files = [
                    InputFile.locate(EXAMPLE_PREFIX + source.name, Path())
                    for source in _CROPPOL_FILES
                ]
                self.context.inputs += files
                self.sites, self.baselines = workspace.run(
                    "Sites", FOLDER, _croppol, files, study.visitation.preset == "paper"
                )
            elif wanted.file:
                self.sites = workspace.run("Sites", FOLDER, _own_sites, wanted, self.model is None)
            else:
                _cover(wanted)
        faults.raise_any()
        if self.sites:
            self.groups = find_localities(self.sites.table, study.visitation.locality_m)
            if self.model is None and self.groups.max() + 1 < MIN_LOCALITIES:
                raise InputError(
                    f"sites: a fair score needs at least {MIN_LOCALITIES} localities, and these"
                    f" sites form {self.groups.max() + 1}. Sites of one study, or within"
                    f" {study.visitation.locality_m:,.0f} m of each other (visitation.locality_m),"
                    " share a locality."
                )

    def run(self) -> None:
        context, study, workspace = self.context, self.context.study, self.context.workspace
        assert study.sites
        explainers: list[tuple[VisitationCNN, np.ndarray]] = []
        if self.model and study.visitation.model:
            model_file = study.visitation.model
            explainers = [(self.model.cnn, np.arange(len(self.sites or [])))]
        else:
            model_file, folds = self._train()
            explainers = [(fold.cnn, fold.rows) for fold in folds]
        if study.visitation.predict and self.sites:
            context.sections.append(
                workspace.run(
                    "Predictions", FOLDER, report.describe_predictions, model_file, self.sites
                )
            )
        if study.visitation.map:
            context.sections.append(
                workspace.run("Visitation map", FOLDER, _map, model_file, study.sites)
            )
        if study.importance.explain and self.sites:
            states = [(cnn.state(), rows) for cnn, rows in explainers]
            context.pixels, section = workspace.run(
                "Pixel importance",
                "importance",
                _explain,
                states,
                self.sites,
                self.groups,
                study.importance.max_sites,
                self.model is None,
                study.seed,
            )
            context.sections.append(section)

    def _train(self) -> tuple[InputFile, list[HeldOut]]:
        """Score the models and fit the last. Returns its file, and the first shuffle's folds."""
        study, workspace, sites, groups = (
            self.context.study,
            self.context.workspace,
            self.sites,
            self.groups,
        )
        assert sites
        wanted, seed = study.visitation, study.seed
        cnn = VisitationCNN(
            wanted.preset,
            epochs=wanted.epochs,
            random_state=seed,
            checkpoint_dir=workspace.checkpoints,
        )
        splits = (
            [[(sites.table.published_fold == "test").to_numpy()]]
            if wanted.split == "published"
            else _splits(groups, wanted, seed)
        )
        shuffles = [
            [
                workspace.run(
                    f"Visitation, fold {fold} of {len(split)}"
                    + f", shuffle {shuffle}" * (len(splits) > 1),
                    FOLDER,
                    _hold_out,
                    sites,
                    groups,
                    held,
                    cnn,
                    self.baselines,
                    seed,
                    workspace.progress,
                )
                for fold, held in enumerate(split, start=1)
            ]
            for shuffle, split in enumerate(splits, start=1)
        ]
        predictions = [pooled(folds) for folds in shuffles]
        coverage = float(
            np.concatenate([fold.covered for folds in shuffles for fold in folds]).mean()
        )
        section, no_skill = workspace.run(
            "Visitation scores",
            FOLDER,
            report.describe_scores,
            sites,
            groups,
            predictions,
            self.baselines,
            coverage,
            wanted.model_copy(update={"folds": len(splits[0])}),
            seed,
        )
        self.context.sections.append(section)
        model_file = workspace.run(
            "Visitation, final model",
            FOLDER,
            _final_model,
            sites,
            groups,
            cnn,
            no_skill,
            seed,
            workspace.progress,
        )
        return model_file, shuffles[0]


def _splits(groups: np.ndarray, wanted: settings.Visitation, seed: int) -> list[list[np.ndarray]]:
    localities = groups.max() + 1
    folds = min(wanted.folds, localities)
    if localities - -(-localities // folds) < INNER_FOLDS:
        folds = localities
    assignments = (group_folds(groups, folds, seed + shuffle) for shuffle in range(wanted.shuffles))
    return [[assignment == fold for fold in range(folds)] for assignment in assignments]


def _as_trained(wanted: settings.SiteSettings, model: VisitationModel) -> settings.SiteSettings:
    """The site settings that give a saved model what it was trained on."""
    named = {
        kind: [name for name, own in model.covariates.items() if own == kind]
        for kind in ("number", "category")
    }
    return wanted.model_copy(
        update={
            "covariates": named["number"],
            "categories": named["category"],
            "pixel_size_m": model.pixel_size_m,
        }
    )


def _cover(wanted: settings.SiteSettings) -> CoverMap:
    return CoverMap.open(
        [file.path for file in wanted.cover], wanted.classes.path if wanted.classes else None
    )


def _own_sites(to: Destination, wanted: settings.SiteSettings, with_visits: bool) -> Sites:
    assert wanted.file
    options = wanted.model_dump(
        include={"covariates", "categories", "bee_groups", "columns", "crs"}
    )
    sites = read_sites(
        wanted.file.path,
        _cover(wanted),
        pixel_size_m=wanted.pixel_size_m,
        with_visits=with_visits,
        **options,
    )
    if with_visits and sites.table.log_visits.nunique() < 2:
        raise InputError(
            f"{wanted.file.path}: every site has the same visit rate, so there is nothing to learn."
        )
    return replace(sites, simulated=to.simulated)


def lonsdorf_baselines(sites: Sites, biophysical: Path, guilds: Path) -> pd.DataFrame:
    parameters = read_parameters(biophysical, guilds, by_cover=True)
    scores = scores_at_patch_centres(sites.patches, sites.pixel_size_m, parameters)
    return pd.DataFrame(
        {"Lonsdorf": scores, "Lonsdorf with activity": scores * sites.table.activity}
    )


def _croppol(to: Destination, files: list[InputFile], paper: bool) -> tuple[Sites, pd.DataFrame]:
    sites = load_croppol(paper=paper)
    return sites, lonsdorf_baselines(sites, files[1].path, files[2].path)


def _hold_out(
    to: Destination,
    sites: Sites,
    groups: np.ndarray,
    held: np.ndarray,
    cnn: VisitationCNN,
    baselines: pd.DataFrame | None,
    seed: int,
    progress: Progress,
) -> HeldOut:
    return hold_out(sites, groups, held, cnn, baselines, seed=seed, on_epoch=progress.epoch)


def _final_model(
    to: Destination,
    sites: Sites,
    groups: np.ndarray,
    cnn: VisitationCNN,
    no_skill: list[str],
    seed: int,
    progress: Progress,
) -> InputFile:
    model = VisitationModel.fit(sites, groups, cnn, seed=seed, on_epoch=progress.epoch)
    replace(model, no_skill=no_skill).save(to.file(MODEL_FILE))
    return InputFile.locate(MODEL_FILE, to.folder)


def _map(to: Destination, model_file: InputFile, wanted: settings.SiteSettings) -> Section:
    return report.describe_map(to, VisitationModel.load(model_file.path), _cover(wanted))


def _explain(
    to: Destination,
    explainers: list[tuple[dict, np.ndarray]],
    sites: Sites,
    groups: np.ndarray,
    max_sites: int,
    held_out: bool,
    seed: int,
) -> tuple[pd.DataFrame, Section]:
    # Localities take turns, so that a large study does not fill the table.
    candidates = np.random.default_rng(seed).permutation(
        np.concatenate([rows for _, rows in explainers])
    )
    turn = pd.Series(groups[candidates]).groupby(groups[candidates]).cumcount()
    chosen = candidates[np.argsort(turn.to_numpy(), kind="stable")[:max_sites]]
    pairs = [
        (VisitationCNN.from_state(state), sites[np.intersect1d(rows, chosen)])
        for state, rows in explainers
    ]
    explanation = Explanation.joined(
        [explain_sites(cnn, some, seed) for cnn, some in pairs if len(some)]
    )
    pixels = explanation.pixels.assign(simulated=True) if to.simulated else explanation.pixels
    pixels.to_parquet(to.file("pixels.parquet"), index=False)
    for name, table in vars(explanation).items():
        to.save_table(table, name)
    localities = pd.Series(groups, sites.table.site)
    return pixels, explanation_report.describe(to, explanation, pairs, localities, held_out)


build = VisitationChain
