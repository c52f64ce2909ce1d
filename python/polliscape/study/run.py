"""Running a study: check every input, run its chains, and publish the results."""

import importlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from polliscape.errors import Faults
from polliscape.io.tiles import Destination
from polliscape.io.workers import connect
from polliscape.study.context import Chain, Context
from polliscape.study.inputs import is_simulated
from polliscape.study.progress import Progress
from polliscape.study.provenance import provenance
from polliscape.study.results import Results
from polliscape.study.settings import Study
from polliscape.study.study_file import build_study, input_files, read_study
from polliscape.study.workspace import Workspace


def run_study(
    study: str | Path | Mapping[str, Any],
    out: str | Path,
    *,
    engine: Any = None,
    workers: int | None = None,
    scheduler: str | None = None,
    quiet: bool = False,
    command: str = "run",
) -> Path:
    """Run a study file, or a dict of the same shape, into the folder `out`. Returns the report.

    `engine` is any classifier to use in place of the study's distribution model. `scheduler` is
    the address of a Dask cluster whose workers see the same files.
    """
    settings = build_study(study) if isinstance(study, Mapping) else read_study(Path(study))
    inputs = list({file.given: file for file in input_files(settings)}.values())
    results, progress = Results(Path(out).absolute(), command), Progress(quiet=quiet)
    with results.locked(file.path for file in inputs), connect(workers, scheduler) as pool:
        simulated = settings.simulated or any(is_simulated(file.path) for file in inputs)
        workspace = Workspace(
            results.work / "steps", Destination(results.folder, simulated, pool), progress
        )
        context = Context(settings, workspace, inputs, engine)
        chains, faults = list(_chains(context)), Faults()
        for chain in chains:
            with faults.noted():
                chain.check()
        faults.raise_any()
        for chain in chains:
            chain.run()
        _write_summaries(context, results.work)
        results.publish(workspace.files)
        workspace.tidy()
    return results.folder / "report.html"


def _chains(context: Context) -> Iterator[Chain]:
    """The chains that the study has inputs for. Each is imported only if it is needed."""
    study: Study = context.study
    wanted = {
        "distribution": study.records,
        "service": study.honey_bees
        or any(species.foraging_distance_m for species in study.species),
        "lonsdorf": study.lonsdorf,
        "visitation": study.sites,
        "glmm": study.importance.glmm
        and (study.importance.table or (study.sites and study.importance.explain)),
    }
    for name in filter(wanted.get, wanted):
        yield importlib.import_module(f"polliscape.study.chains.{name}").build(context)


def _write_summaries(context: Context, folder: Path) -> None:
    from polliscape.study.report.page import render

    workspace = context.workspace
    steps = {
        label: {"seconds": workspace.progress.seconds[label], "reused": reused}
        for label, reused in workspace.reused.items()
    }
    record = provenance(
        context.study, context.inputs, workspace.template.simulated, context.r_record, steps
    )
    texts = {
        "provenance.json": json.dumps(record, indent=2, ensure_ascii=False),
        "report.html": render(context, record),
    }
    for name, text in texts.items():
        (folder / name).unlink(missing_ok=True)  # the published copy may be a link to this one
        (folder / name).write_text(text, encoding="utf-8")
        workspace.files[name] = folder / name
