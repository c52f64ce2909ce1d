"""Land cover to pollinator abundance and yield, with what-if maps."""

from dataclasses import dataclass

import pandas as pd

from polliscape.errors import Faults, InputError
from polliscape.io.layers import Layer
from polliscape.io.tiles import Destination
from polliscape.service.lonsdorf.fields import RasterCrop
from polliscape.service.lonsdorf.job import LonsdorfJob, LonsdorfResult
from polliscape.study import settings
from polliscape.study.chains.service import crop_from
from polliscape.study.context import Context
from polliscape.study.report.maps import map_layers, map_panels
from polliscape.study.report.section import Heading, Picture, Rows, Section

_TOTAL = "total_pollinator_abundance_"
_FARM_LABELS = {
    "crop_type": "crop",
    "season": "season",
    "crop_ha": "hectares",
    "p_abund": "abundance",
    "y_tot": "share of full yield",
    "y_wild": "share owed to wild bees",
}


@dataclass
class LonsdorfChain:
    context: Context

    def check(self) -> None:
        assert self.context.study.lonsdorf
        self.wanted, faults = self.context.study.lonsdorf, Faults()
        with faults.noted("lonsdorf: "):
            guilds = [guild.name for guild in _prepare(self.wanted).landscape.parameters.guilds]
            if unknown := [
                name for name in self.wanted.modelled_sources if name.lower() not in guilds
            ]:
                raise InputError(f"modelled_sources names {unknown}, which the guild table lacks.")
        faults.raise_any()

    def run(self) -> None:
        sources = self.context.sources
        if skipped := set(self.wanted.modelled_sources.values()) - set(sources):
            raise InputError(
                f"lonsdorf.modelled_sources needs {sorted(skipped)}, which had too few records."
            )
        paths = {
            guild: sources[name].source.path for guild, name in self.wanted.modelled_sources.items()
        }
        self.context.sections.append(
            self.context.workspace.run("Lonsdorf maps", "lonsdorf", _run, self.wanted, paths)
        )


def _prepare(wanted: settings.Lonsdorf) -> LonsdorfJob:
    farms, changes, sites = (
        file.path if file else None for file in (wanted.farms, wanted.changes, wanted.sites)
    )
    return LonsdorfJob.prepare(
        [file.path for file in wanted.landcover],
        wanted.biophysical.path,
        wanted.guilds.path,
        farms,
        crops=[
            RasterCrop(crop_from(each), each.season, each.half_sat, each.p_dep, each.p_managed)
            for each in wanted.crops
        ],
        sources={guild: file.path for guild, file in wanted.sources.items()},
        scenario=[file.path for file in wanted.scenario],
        changes=changes,
        sites=sites,
        **wanted.model_dump(include={"sites_crs", "credit", "priority", "suffix"}),
    )


def _run(to: Destination, wanted: settings.Lonsdorf, modelled: dict) -> Section:
    job = _prepare(wanted).with_sources(modelled)
    result = job.run(to)
    section = Section("Abundance from land cover")
    guilds = job.landscape.parameters.guilds
    section.methods.append(
        f"Pollinator abundance was computed from land cover for {len(guilds)} guilds by the model"
        " of Lonsdorf et al. 2009, as InVEST implements it."
    )
    totals = _by_season(result, _TOTAL, "Abundance")
    land = next(iter(totals.values()))
    section.layers += map_layers(to, "total", totals)
    section.add(
        Picture(
            map_panels(to, "abundance", totals, "Abundance index"),
            "Abundance of all guilds: an index from expert scores, with no error estimate of its"
            " own.",
        )
    )
    if result.farms is not None:
        farms = result.farms
        weights = farms.crop_ha / (farms.crop_ha.sum() or 1)
        section.findings.append(
            f"By the land-cover model, the crops reach {(farms.y_tot * weights).sum():.0%} of their"
            f" full yield, of which {(farms.y_wild * weights).sum() * 100:.0f} points come from"
            " wild bees. This rests on expert scores, not on field counts."
        )
        section.add(
            Rows(
                _in_plain_words(farms),
                "Abundance, yield and the yield owed to wild bees, for each farm or crop.",
                folded=len(farms) > 15,
            )
        )
    if result.sites is not None:
        section.add(
            Rows(
                result.sites.filter(regex=f"^site|^{_TOTAL}"),
                "Abundance at the sites.",
                folded=True,
            )
        )
    if job.scenario:
        _describe_scenario(to, result, section)
    if result.credit is not None:
        top = result.credit.iloc[0]
        credit = {"Credit": Layer(result.rasters["credit"])}
        section.findings.append(
            f"The largest source of the crops' wild bees is '{top['class']}', with {top.share:.0%}"
            " of the service."
        )
        section.add(
            Heading("Where the service comes from"),
            Picture(
                map_panels(to, "credit", credit, "Abundance x hectares", land=land),
                "The service delivered to crops by the bees that nest in each cell.",
            ),
            Rows(result.credit.head(15), "The classes that supply most."),
        )
    if job.priority_row is not None:
        habitat = job.landscape.parameters.class_names[job.priority_row]
        priority = {f"Gain from making {habitat}": Layer(result.rasters["priority"])}
        section.layers += map_layers(to, "priority", priority, scale="gains")
        section.add(
            Heading("Where new habitat helps most"),
            Picture(
                map_panels(to, "priority", priority, "Abundance x hectares", scale="gains"),
                "The gain in service from converting each cell alone. Converting a crop cell loses"
                " that cell's own service.",
            ),
        )
    return section


def _describe_scenario(to: Destination, result: LonsdorfResult, section: Section) -> None:
    changes = _by_season(result, f"change/{_TOTAL}", "Change")
    section.layers += map_layers(to, "change", changes, scale="diverging")
    section.add(
        Heading("Scenario"),
        Picture(
            map_panels(to, "change", changes, "Change in abundance", scale="diverging"),
            "The scenario less the baseline.",
        ),
    )
    if result.farm_changes is not None and result.farms is not None:
        change = result.farm_changes.d_service.sum() / (result.farms.service.sum() or 1)
        section.findings.append(
            f"The scenario changes the crops' wild-bee service by {change:+.1%}."
        )
        section.add(
            Rows(
                _in_plain_words(
                    result.farm_changes.rename(columns=lambda name: name.removeprefix("d_"))
                ),
                "Change for each farm or crop.",
                folded=len(result.farms) > 15,
            )
        )


def _in_plain_words(farms: pd.DataFrame) -> pd.DataFrame:
    return farms.filter(items=list(_FARM_LABELS)).rename(columns=_FARM_LABELS)


def _by_season(result: LonsdorfResult, prefix: str, title: str) -> dict[str, Layer]:
    return {
        f"{title}, {name.removeprefix(prefix)}": Layer(path)
        for name, path in result.rasters.items()
        if name.startswith(prefix)
    }


build = LonsdorfChain
