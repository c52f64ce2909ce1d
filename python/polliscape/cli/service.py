from pathlib import Path
from typing import Annotated, Any

from typer import Option

from polliscape.cli import options
from polliscape.errors import InputError


def command(
    source: Annotated[list[Path], Option(help="A species' source map, from 0 to 1. Repeatable.")],
    distance_m: Annotated[
        list[float], Option(help="Mean foraging distance: one for all, or one for each --source.")
    ],
    crop: Annotated[
        list[Path] | None, Option(help="Crop raster. Repeatable.  [default: all land]")
    ] = None,
    crop_unit: Annotated[str, Option(help="presence, fraction, percent or hectares.")] = "presence",
    pollinators: Annotated[
        list[str] | None,
        Option(help="A crop's pollinators as CROP=SOURCE,SOURCE, by file name without its ending."),
    ] = None,
    apiaries: Annotated[Path | None, Option(help="Table of apiaries and their colonies.")] = None,
    foragers: Annotated[
        Path | None, Option(help="Raster of honey-bee foragers in each cell.")
    ] = None,
    crs: options.Crs = None,
    settings: options.Settings = None,
    out: options.Out = Path("results/service"),
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Map pollination service to crops from source maps.

    Example: polliscape service --source bombus.tif --distance-m 2000 --crop beans.tif
    """
    if len(distance_m) not in (1, len(source)):
        raise InputError(f"Expected 1 or {len(source)} of --distance-m, found {len(distance_m)}.")
    distances_m = distance_m * (len(source) // len(distance_m))
    of_crop = {
        name: names.split(",")
        for name, names in options.pairs(pollinators, "--pollinators").items()
    }
    if unknown := set(of_crop) - {path.stem for path in crop or []}:
        raise InputError(
            f"--pollinators names {sorted(unknown)}, which is not among the --crop files."
        )
    study: dict[str, Any] = {
        "title": "Pollination service",
        "species": [
            {"name": path.stem, "source": path, "foraging_distance_m": each}
            for path, each in zip(source, distances_m, strict=True)
        ],
        "crops": [
            {
                "name": path.stem,
                "file": path,
                "unit": crop_unit,
                "pollinators": of_crop.get(path.stem),
            }
            for path in crop or []
        ],
    }
    if apiaries or foragers:
        study["honey_bees"] = {"apiaries": apiaries, "foragers": foragers, "crs": crs}
    options.run_as_study("service", study, out, settings, workers=workers, scheduler=scheduler)
