"""Source maps to service for each crop, from wild bees and from honey bees."""

from dataclasses import dataclass, replace

import pandas as pd

from polliscape.errors import Faults
from polliscape.io.difference import map_difference
from polliscape.io.layers import Layer
from polliscape.io.names import file_stems
from polliscape.io.tiles import Destination
from polliscape.service.convolution import Decay
from polliscape.service.crops import Crop
from polliscape.service.honeybees import (
    Apiaries,
    low_service_hectares,
    map_honey_bees,
    read_apiaries,
)
from polliscape.service.polce import TOTAL, Pollinator, ServiceMaps, map_service
from polliscape.study import settings
from polliscape.study.context import Context
from polliscape.study.inputs import file_checksum
from polliscape.study.report.maps import map_layers, map_panels
from polliscape.study.report.section import Heading, Picture, Rows, Section
from polliscape.study.study_file import input_files

FOLDER = "service"
ALL_LAND = "All land"


def crop_from(entry: settings.CropRaster) -> Crop:
    return Crop(
        entry.name, Layer.find(entry.file.path, entry.band) if entry.file else None, unit=entry.unit
    )


@dataclass
class ServiceChain:
    context: Context

    def check(self) -> None:
        study, faults = self.context.study, Faults()
        self.given: dict[str, Pollinator] = {}
        self.crops: list[Crop] = []
        self.foragers: Apiaries | Layer | None = None
        grid = self.context.grid
        for at, species in enumerate(study.species, start=1):
            with faults.noted(f"species[{at}]: "):
                if species.source and species.foraging_distance_m:
                    self.given[species.name] = given = Pollinator.from_file(
                        species.name, species.foraging_distance_m, species.source.path
                    )
                    grid = grid or given.source.grid
                    given.source.check(grid, 0, 1)
                if grid and species.foraging_distance_m:
                    Decay(grid, species.foraging_distance_m, study.service.cutoff)
        for at, entry in enumerate(study.crops, start=1):
            with faults.noted(f"crops[{at}]: "):
                self.crops.append(
                    replace(crop_from(entry), pollinators=tuple(dict.fromkeys(entry.pollinators)))
                )
                if grid:
                    self.crops[-1].check(grid)
        with faults.noted("honey_bees: "):
            if (bees := study.honey_bees) and bees.apiaries:
                self.foragers = read_apiaries(
                    bees.apiaries.path, bees.foraging_distance_m, bees.crs
                )
                if grid:
                    self.foragers.points.cells_on_map(grid, str(bees.apiaries.path))
            elif bees and bees.foragers:
                self.foragers = Layer.find(bees.foragers.path)
                self.foragers.check(grid or self.foragers.grid, lowest=0)
        faults.raise_any()

    def run(self) -> None:
        context, study, workspace = self.context, self.context.study, self.context.workspace
        checksums = [
            file.sha256 for file in input_files([study.species, study.crops, study.honey_bees])
        ]
        checksums += map(
            file_checksum,
            sorted({fold.path for each in self.given.values() for fold in each.folds}),
        )
        now, later = (
            self._pollinators(sources) for sources in (context.sources, context.future_sources)
        )
        land = context.land or now[0].source
        names = [each.name for each in now]
        crops = []
        for crop in (self.crops or [Crop(ALL_LAND)]) if now else []:
            mapped = tuple(name for name in crop.pollinators if name in names)
            if crop.pollinators and not mapped:
                workspace.caution(
                    f"{crop.name} has no service map, as all its pollinators were skipped."
                )
            else:
                crops.append(replace(crop, pollinators=mapped))
        managed = None
        if self.foragers:
            managed, about_hives = workspace.run(
                "Honey bees", FOLDER, _honey_bees, self.foragers, land, study.service, checksums
            )
        if crops:
            maps, section = workspace.run(
                "Service",
                FOLDER,
                _wild_service,
                now,
                crops,
                managed,
                land,
                study.service,
                checksums,
            )
            context.sections.append(section)
        if managed:
            context.sections.append(about_hives)
        if crops and context.future_sources:
            context.sections.append(
                workspace.run(
                    "Future service",
                    FOLDER,
                    _future_service,
                    later,
                    crops,
                    maps,
                    land,
                    study.service,
                    checksums,
                )
            )

    def _pollinators(self, sources: dict) -> list[Pollinator]:
        modelled = [
            Pollinator(
                each.name,
                each.foraging_distance_m,
                sources[each.name].source,
                sources[each.name].folds,
            )
            for each in self.context.study.species
            if each.foraging_distance_m and each.name in sources
        ]
        return [*modelled, *self.given.values()]


def _wild_service(
    to: Destination,
    pollinators: list[Pollinator],
    crops: list[Crop],
    managed: Layer | None,
    land: Layer,
    wanted: settings.Service,
    checksums: list[str],
) -> tuple[ServiceMaps, Section]:
    maps = map_service(pollinators, crops, to, cutoff=wanted.cutoff, low_service=wanted.low_service)
    to.save_table(maps.summary, "summary")
    section = Section("Wild-bee service", leads_map=True)
    section.methods.append(
        "A species' service is the mean of its source map weighted by exp(-distance / foraging"
        f" distance), cut at {wanted.cutoff:g} foraging distances (Lonsdorf et al. 2009; Polce et"
        " al. 2013). A crop's total is the mean over its pollinators."
    )
    section.add(
        "Service is an index from 0 to 1 of how much of the land in flying range suits the crop's"
        " pollinators. It is not a count of bees or a yield."
    )
    for crop, stem in zip(crops, file_stems(each.name for each in crops).values(), strict=True):
        rows = (
            maps.summary[maps.summary.crop == crop.name].set_index("species").drop(columns="crop")
        )
        total, total_map = (
            rows.loc[TOTAL],
            {f"Wild-bee service: {crop.name}": Layer(maps.paths[crop.name, TOTAL])},
        )
        spread = (
            f" (folds differ by {total.mean_fold_sd:.2g} in a typical cell)"
            if pd.notna(total.mean_fold_sd)
            else ""
        )
        section.findings.append(
            f"{crop.name}: wild-bee service averages {total.mean_service:.2f} on a scale of 0 to"
            f" 1{spread}. It is low, under {wanted.low_service:g}, on {total.low_service_ha:,.0f}"
            f" of {total.crop_ha:,.0f} ha ({total.low_service_ha / total.crop_ha:.0%})."
        )
        panels = dict(total_map)
        if spread:
            panels["Its SD over folds"] = Layer(maps.paths[crop.name, TOTAL], 2)
        by_species = {name: Layer(maps.paths[crop.name, name]) for name in rows.index.drop(TOTAL)}
        section.layers += map_layers(to, stem, total_map)
        section.add(
            Heading(crop.name),
            Picture(
                map_panels(to, f"{stem}_total", panels, None, land=land),
                "Service from all the crop's pollinators."
                + " Folds share most of their data, so their SD understates the uncertainty."
                * bool(spread)
                + " Grey land has none of the crop." * bool(crop.cover),
            ),
            Picture(
                map_panels(to, f"{stem}_species", by_species, "Service", land=land),
                "Service from each species.",
            ),
            Rows(rows.reset_index(), "Means are weighted by the crop's area."),
        )
    if managed:
        areas = pd.DataFrame(
            {
                "crop": crop.name,
                **low_service_hectares(
                    crop, Layer(maps.paths[crop.name, TOTAL]), managed, wanted.low_service
                ),
            }
            for crop in crops
        )
        to.save_table(areas, "low_service")
        section.add(
            Rows(
                areas,
                f"Crop area where honey-bee service is under {wanted.low_service:g}, alone or"
                " together with wild service.",
            )
        )
    return maps, section


def _honey_bees(
    to: Destination,
    foragers: Apiaries | Layer,
    land: Layer,
    wanted: settings.Service,
    checksums: list[str],
) -> tuple[Layer, Section]:
    managed = Layer(map_honey_bees(foragers, land, to, wanted.cutoff))
    shown = {"Honey-bee service": managed}
    section = Section("Honey bees", layers=map_layers(to, "managed", shown))
    section.add(
        Picture(
            map_panels(to, "honey_bees", shown, "Service", land=land),
            "Forager density, from 0 to 1; grey is unknown. It stands beside wild service and is"
            " never added to it.",
        )
    )
    section.methods.append(
        "Honey-bee forager density was rescaled to 0-1 and taken as absent below its 5th"
        " percentile."
    )
    if isinstance(foragers, Apiaries) and (
        outside := (foragers.points.cells_in(land.grid) < 0).sum()
    ):
        section.add(f"{outside:,} apiaries lie off the map and were left out.")
    return managed, section


def _future_service(
    to: Destination,
    pollinators: list[Pollinator],
    crops: list[Crop],
    now: ServiceMaps,
    land: Layer,
    wanted: settings.Service,
    checksums: list[str],
) -> Section:
    later = map_service(
        pollinators, crops, to / "future", cutoff=wanted.cutoff, low_service=wanted.low_service
    )
    changes = {
        f"Change in service: {name}": Layer(
            map_difference(
                Layer(later.paths[name, TOTAL]), Layer(now.paths[name, TOTAL]), stem, to / "change"
            )
        )
        for name, stem in file_stems(crop.name for crop in crops).items()
    }
    columns = ["crop", "species", "mean_service", "low_service_ha"]
    table = now.summary[columns].merge(
        later.summary[columns], on=columns[:2], suffixes=("_now", "_future")
    )
    to.save_table(table, "future_summary")
    section = Section(
        "Service gained and lost", layers=map_layers(to, "change", changes, scale="diverging")
    )
    for row in table[table.species == TOTAL].itertuples():
        section.findings.append(
            f"{row.crop}: mean service goes from {row.mean_service_now:.2f} now to"
            f" {row.mean_service_future:.2f} in the future climate, if the bees can move freely."
            " That is no surer than the models, and least sure where they extrapolate."
        )
    section.add(
        Picture(
            map_panels(to, "change", changes, "Change in service", land=land, scale="diverging"),
            "Service gained (green) and lost (brown).",
        ),
        Rows(table, "Service now and in the future climate."),
    )
    return section


build = ServiceChain
