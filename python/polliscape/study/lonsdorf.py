"""The Lonsdorf model on its own, with no report to wait for."""

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from polliscape.errors import InputError
from polliscape.io.tiles import Destination
from polliscape.io.workers import connect
from polliscape.service.lonsdorf.fields import RasterCrop
from polliscape.service.lonsdorf.job import File, LonsdorfJob, LonsdorfResult, read_datastack
from polliscape.service.lonsdorf.maps import raster_names
from polliscape.study.inputs import is_simulated
from polliscape.study.results import Results


def lonsdorf(
    landcover: File | Sequence[File] | None = None,
    biophysical: File | None = None,
    guilds: File | None = None,
    farms: File | None = None,
    *,
    out: File,
    parameters: File | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    **options: Any,
) -> LonsdorfResult:
    """Run InVEST's Crop Pollination model on its input files, or on its `.invs.json` `parameters`.

    `landcover` is a classified raster, or cover fractions. The `options` are:

    crops
        `RasterCrop`s, in place of `farms`.
    sources
        A distribution map from 0 to 1 for any guild, by the guild's name.
    scenario, changes
        A second land-cover map; polygons with the new `lucode` or `cover` of the land under them.
    credit, priority
        Whether to map where the crops' service comes from; the class of habitat to site.
    sites, sites_crs
        A table of points to score.
    suffix
        Added to each file's name. Runs with different suffixes can share a folder.
    """
    given = {
        "landcover": landcover,
        "biophysical": biophysical,
        "guilds": guilds,
        "farms": farms,
        **options,
    }
    arguments = read_datastack(Path(parameters)) if parameters else {}
    arguments |= {name: value for name, value in given.items() if value not in (None, "", [])}
    if absent := [name for name in ("landcover", "biophysical", "guilds") if name not in arguments]:
        raise InputError(f"Give {', '.join(absent)}, or an InVEST parameter file.")
    job = LonsdorfJob.prepare(**arguments)
    inputs = list(_paths_in(arguments))
    results = Results(Path(out).absolute(), "lonsdorf", job.suffix)
    first_names = (f"{name}{job.suffix}.tif" for name in raster_names(job.landscape))
    with results.locked(inputs, first_names), connect(workers, scheduler) as pool:
        draft = results.work / "draft"
        shutil.rmtree(draft, ignore_errors=True)
        try:
            result = job.run(Destination(draft, any(map(is_simulated, inputs)), pool))
            results.publish(
                {str(path.relative_to(draft)): path for path in draft.rglob("*") if path.is_file()}
            )
        finally:
            shutil.rmtree(draft, ignore_errors=True)
    return replace(
        result,
        rasters={
            name: results.folder / path.relative_to(draft) for name, path in result.rasters.items()
        },
    )


def _paths_in(value: object) -> Iterator[Path]:
    if isinstance(value, str | Path) and Path(value).is_file():
        yield Path(value)
    elif isinstance(value, RasterCrop) and value.crop.cover:
        yield value.crop.cover.path
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _paths_in(item)
