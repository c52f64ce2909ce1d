"""Service to crops from source maps, after Polce et al. 2013."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from rasterio.windows import Window

from polliscape.errors import InputError
from polliscape.io.grid import within
from polliscape.io.layers import Layer
from polliscape.io.names import file_stems
from polliscape.io.tiles import Destination, map_tiles
from polliscape.service.convolution import DEFAULT_CUTOFF, Decay
from polliscape.service.crops import Crop

TOTAL = "All pollinators"
_ROUNDING = 1e-12  # an FFT leaves this much where the answer is 0


@dataclass(frozen=True)
class Pollinator:
    name: str
    foraging_distance_m: float
    source: Layer  # 0-1
    folds: tuple[Layer, ...] = ()  # each fold's own source map, for the spread

    @classmethod
    def from_file(cls, name: str, foraging_distance_m: float, path: str | Path) -> "Pollinator":
        """From a map's first band, with the folds' maps if `polliscape sdm` left them beside it."""
        folds = Path(path).parent / "folds" / Path(path).name
        each_fold = Layer.named(folds).values() if folds.is_file() else ()
        return cls(name, foraging_distance_m, Layer.find(path, 1), tuple(each_fold))


@dataclass(frozen=True)
class ServiceMaps:
    paths: dict[tuple[str, str], Path]  # by crop and species, or `TOTAL`
    summary: pd.DataFrame  # crop, species, crop_ha, mean_service, mean_fold_sd, low_service_ha


def map_service(
    pollinators: Sequence[Pollinator],
    crops: Sequence[Crop],
    to: Destination,
    *,
    cutoff: float = DEFAULT_CUTOFF,
    low_service: float = 0.1,
) -> ServiceMaps:
    """Write `<crop>/<species>.tif` and `<crop>/total.tif` on the first source's grid.

    A species' service at a cell is the mean of its source map, weighted by `exp(-distance / a)`
    for foraging distance a. A crop's total is the mean over its pollinators.
    """
    grid = pollinators[0].source.grid
    names = [pollinator.name for pollinator in pollinators]
    for crop in crops:
        if unknown := set(crop.pollinators) - set(names):
            raise InputError(f"{crop.name} is pollinated by {sorted(unknown)}, which have no map.")
    crop_stems = file_stems(crop.name for crop in crops)
    stems = file_stems(names, reserved=["total"]) | {TOTAL: "total"}
    outputs = {
        (crop.name, species): f"{crop_stems[crop.name]}/{stems[species]}"
        for crop in crops
        for species in (*(crop.pollinators or names), TOTAL)
    }
    fold_count = min(len(pollinator.folds) for pollinator in pollinators)
    bands = ["service", "sd over folds"] if fold_count > 1 else ["service"]
    decays = [Decay(grid, pollinator.foraging_distance_m, cutoff) for pollinator in pollinators]
    task = partial(_service_tile, pollinators, decays, crops, outputs, fold_count, low_service)
    side = max(512, 2 * max(max(decay.reach) for decay in decays))
    sums = pd.DataFrame(
        map_tiles(task, grid, dict.fromkeys(outputs.values(), bands), to, side)["sums"]
    )
    sums = sums.groupby(["crop", "species"], sort=False).sum()
    summary = pd.DataFrame(
        {
            "crop_ha": sums.crop_ha,
            "mean_service": sums.service / sums.crop_ha,
            "mean_fold_sd": sums.sd / sums.crop_ha if fold_count > 1 else np.nan,
            "low_service_ha": sums.low_ha,
        }
    ).reset_index()
    return ServiceMaps({key: to.folder / f"{name}.tif" for key, name in outputs.items()}, summary)


def _service_tile(
    pollinators: Sequence[Pollinator],
    decays: Sequence[Decay],
    crops: Sequence[Crop],
    outputs: dict[tuple[str, str], str],
    fold_count: int,
    low_service: float,
    tile: Window,
) -> Iterator[tuple[str, Any]]:
    grid = decays[0].grid
    hectares = {crop.name: crop.hectares(grid, tile) for crop in crops}

    def emit(crop: str, species: str, service: np.ndarray) -> Iterator[tuple[str, Any]]:
        bands = [service[0], service[1:].std(axis=0, ddof=1)] if fold_count > 1 else [service[0]]
        grown = (hectares[crop] > 0) & ~np.isnan(service[0])
        yield outputs[crop, species], np.where(grown, bands, np.nan)
        area, value = hectares[crop][grown], service[0][grown]
        sums = {"crop_ha": area.sum(), "service": area @ value, "sd": area @ bands[-1][grown]}
        low_ha = area[value < low_service].sum()
        yield "sums", {"crop": crop, "species": species, "low_ha": low_ha, **sums}

    totals: dict[str, Any] = dict.fromkeys(hectares, 0.0)
    for pollinator, decay in zip(pollinators, decays, strict=True):
        service = _service(decay, (pollinator.source, *pollinator.folds[:fold_count]), tile)
        for crop in crops:
            if (crop.name, pollinator.name) in outputs:
                totals[crop.name] += service / len(crop.pollinators or pollinators)
                yield from emit(crop.name, pollinator.name, service)
    for name, total in totals.items():
        yield from emit(name, TOTAL, total)


def _service(decay: Decay, sources: Sequence[Layer], tile: Window) -> np.ndarray:
    region = decay.around(tile)
    service = np.empty((len(sources), tile.height, tile.width))
    for index, layer in enumerate(sources):
        source = layer.read(decay.grid, region).astype(float)
        if index == 0:
            if np.isnan(source[within(tile, region)]).all():
                return np.full_like(service, np.nan)
            weight = decay.total_weight(~np.isnan(source), region, tile)
        service[index] = decay.gather(np.nan_to_num(source), region, tile) / weight
    service[service < _ROUNDING] = 0
    return np.minimum(service, 1)
