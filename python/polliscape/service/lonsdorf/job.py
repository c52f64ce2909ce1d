"""A whole Lonsdorf job, from files to files."""

import json
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import pandas as pd

from polliscape.errors import Faults, InputError, PolliscapeWarning, did_you_mean, reading
from polliscape.io.cover import CoverMap
from polliscape.io.difference import map_difference
from polliscape.io.layers import Layer
from polliscape.io.names import file_stems
from polliscape.io.points import read_located_table, site_names
from polliscape.io.rasters import open_raster
from polliscape.io.tiles import Destination
from polliscape.service.lonsdorf.fields import Changes, Fields, RasterCrop
from polliscape.service.lonsdorf.landscape import Landscape
from polliscape.service.lonsdorf.maps import FARM_COLUMNS, LonsdorfMaps, map_lonsdorf, write_farms
from polliscape.service.lonsdorf.parameters import Parameters, read_parameters
from polliscape.service.lonsdorf.what_if import map_credit, map_priority

type File = str | Path
_DATASTACK_KEYS = {
    "landcover_raster_path": "landcover",
    "landcover_biophysical_table_path": "biophysical",
    "guild_table_path": "guilds",
    "farm_vector_path": "farms",
}


@dataclass(frozen=True)
class LonsdorfResult:
    rasters: dict[str, Path]  # InVEST's names, "credit", "priority", "scenario/...", "change/..."
    farms: pd.DataFrame | None = None
    farm_changes: pd.DataFrame | None = None
    credit: pd.DataFrame | None = None
    sites: pd.DataFrame | None = None


@dataclass(frozen=True)
class LonsdorfJob:
    """Inputs that have been read and checked."""

    landscape: Landscape
    scenario: Landscape | None
    sites: pd.DataFrame | None
    credit: bool
    priority_row: int | None
    suffix: str

    @classmethod
    def prepare(
        cls,
        landcover: File | Sequence[File],
        biophysical: File,
        guilds: File,
        farms: File | None = None,
        *,
        crops: Sequence[RasterCrop] = (),
        sources: Mapping[str, File] | None = None,
        scenario: File | Sequence[File] | None = None,
        changes: File | None = None,
        sites: File | None = None,
        sites_crs: str | None = None,
        credit: bool = False,
        priority: str | int | None = None,
        suffix: str = "",
    ) -> Self:
        if farms and crops:
            raise InputError("Give farm polygons or crop rasters, not both.")
        if (credit or priority is not None) and not (farms or crops):
            raise InputError("Credit and priority maps need farms or a crop raster.")
        cover = _open_cover(landcover)
        grid, faults = cover.grid, Faults()
        parameters = read_parameters(
            Path(biophysical), Path(guilds), by_cover=isinstance(cover, CoverMap)
        )
        fields = other_cover = changed = located = priority_row = None
        with faults.noted():
            _check_cover(cover, cover, parameters)
        with faults.noted():
            parameters = _with_sources(parameters, sources or {}, cover)
        with faults.noted():
            if farms:
                fields = Fields.from_farms(Path(farms), grid, parameters)
            elif crops:
                fields = Fields.from_crops(crops, grid, parameters)
        with faults.noted():
            other_cover = (
                _check_cover(_open_cover(scenario), cover, parameters) if scenario else None
            )
        with faults.noted():
            changed = Changes.read(Path(changes), grid, parameters) if changes else None
        with faults.noted():
            located = _read_sites(Path(sites), sites_crs, cover) if sites else None
        with faults.noted():
            priority_row = None if priority is None else parameters.class_row(priority)
        landscape = Landscape(grid, cover, parameters, fields)
        with faults.noted():
            landscape.decays  # noqa: B018  (refuses a foraging range past the limit)
        faults.raise_any()
        other = (
            replace(landscape, cover=other_cover or cover, changes=changed)
            if scenario or changes
            else None
        )
        suffix = (
            "_" + file_stems([suffix], keep_spelling=True)[suffix].removeprefix("_")
            if suffix
            else ""
        )
        return cls(landscape, other, located, credit, priority_row, suffix)

    def with_sources(self, sources: Mapping[str, File]) -> Self:
        """The same job, with these guilds' supply taken from distribution maps."""
        parameters = _with_sources(self.landscape.parameters, sources, self.landscape.cover)
        scenario = self.scenario and replace(self.scenario, parameters=parameters)
        return replace(
            self, landscape=replace(self.landscape, parameters=parameters), scenario=scenario
        )

    def run(self, to: Destination) -> LonsdorfResult:
        baseline = map_lonsdorf(self.landscape, to, self.suffix)
        result = LonsdorfResult(dict(baseline.rasters), baseline.farms)
        if self.sites is not None:
            result = replace(result, sites=_scores_at(self.sites, baseline, to, self.suffix))
        if self.scenario:
            rasters, farm_changes = _compare(baseline, self.scenario, to, self.suffix)
            result = replace(result, rasters=result.rasters | rasters, farm_changes=farm_changes)
        if self.credit:
            result = replace(result, credit=map_credit(self.landscape, to, self.suffix))
            result.rasters["credit"] = to.folder / f"credit{self.suffix}.tif"
        if self.priority_row is not None:
            map_priority(self.landscape, self.priority_row, to, self.suffix)
            result.rasters["priority"] = to.folder / f"priority{self.suffix}.tif"
        return result


def read_datastack(path: Path) -> dict[str, Any]:
    """The files that an InVEST `.invs.json` names, and its suffix, under our names for them."""
    with reading(path, "an InVEST parameter file"):
        arguments = json.loads(path.read_bytes())["args"]
        files: dict[str, Any] = {
            ours: path.parent / arguments[theirs].replace("\\", "/")
            for theirs, ours in _DATASTACK_KEYS.items()
            if ours != "farms" or arguments.get(theirs)
        }
        return files | {"suffix": arguments.get("results_suffix") or ""}


def _open_cover(files: File | Sequence[File]) -> Layer | CoverMap:
    paths = [Path(files)] if isinstance(files, str | Path) else list(map(Path, files))
    with open_raster(paths[0]) as raster:
        is_classified = len(paths) == 1 and len(raster.band_names) == 1
    return Layer.find(paths[0], quantity="class") if is_classified else CoverMap.open(paths)


def _check_cover(
    cover: Layer | CoverMap, baseline: Layer | CoverMap, parameters: Parameters
) -> Layer | CoverMap:
    if type(cover) is not type(baseline):
        raise InputError("A scenario and its baseline must both be classes, or both be fractions.")
    if isinstance(cover, Layer) and parameters.lookup:
        cover.check(baseline.grid)
        parameters.lookup.check(cover)
    return cover


def _with_sources(
    parameters: Parameters, sources: Mapping[str, File], cover: Layer | CoverMap
) -> Parameters:
    guilds = {guild.name: guild for guild in parameters.guilds}
    for name, path in sources.items():
        if name.lower() not in guilds:
            raise InputError(
                f"The guild table has no '{name}'.{did_you_mean(name.lower(), guilds)}"
            )
        layer = Layer.find(path, 1)
        layer.check(cover.grid, 0, 1)
        guilds[name.lower()] = replace(guilds[name.lower()], source=layer)
    return replace(parameters, guilds=tuple(guilds.values()))


def _read_sites(path: Path, crs: str | None, cover: Layer | CoverMap) -> pd.DataFrame:
    table, points = read_located_table(
        path, {"site": ("site", "site_id", "id")}, required=[], crs=crs
    )
    return pd.DataFrame(
        {"site": site_names(table), "cell": points.cells_on_map(cover.grid, table.source)}
    )


def _scores_at(
    sites: pd.DataFrame, maps: LonsdorfMaps, to: Destination, suffix: str
) -> pd.DataFrame:
    scores = {"site": sites.site.to_numpy()}
    for name, path in maps.rasters.items():
        with open_raster(path) as raster:
            scores[name] = raster.read_cells(sites.cell.to_numpy())[:, 0]
    if off_map := (sites.cell < 0).sum():
        warnings.warn(
            f"{off_map:,} sites are off the map and get empty scores.",
            PolliscapeWarning,
            stacklevel=2,
        )
    to.save_table(table := pd.DataFrame(scores), f"site_scores{suffix}")
    return table


def _compare(
    baseline: LonsdorfMaps, scenario: Landscape, to: Destination, suffix: str
) -> tuple[dict[str, Path], pd.DataFrame | None]:
    other = map_lonsdorf(scenario, to / "scenario", suffix)
    rasters = {f"scenario/{name}": path for name, path in other.rasters.items()}
    for name, path in other.rasters.items():
        if not name.startswith("pollinator_"):  # the totals and the yields
            rasters[f"change/{name}"] = map_difference(
                Layer(path), Layer(baseline.rasters[name]), name + suffix, to / "change"
            )
    if baseline.farms is None or other.farms is None:
        return rasters, None
    columns = [*FARM_COLUMNS, "crop_ha", "service"]
    changes = baseline.farms.drop(columns=columns).join(
        (other.farms[columns] - baseline.farms[columns]).add_prefix("d_")
    )
    write_farms(changes, to / "change", f"farm_results{suffix}")
    return rasters, changes
