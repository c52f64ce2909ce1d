"""Reading a study file, and saying what is wrong with it."""

import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from polliscape.errors import Faults, InputError, did_you_mean
from polliscape.study import settings
from polliscape.study.inputs import InputFile
from polliscape.study.settings import Study


def read_study(path: Path) -> Study:
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"Cannot read the study file {path} as UTF-8 text: {error}") from error
    except tomllib.TOMLDecodeError as error:
        hint = (
            " Write paths with / in place of \\."
            if "\\" in str(error) or "hex" in str(error)
            else ""
        )
        raise InputError(f"{path} is not valid TOML: {error}.{hint}") from error
    return build_study(document, path.parent, f"{path}: ")


def build_study(document: Mapping[str, Any], folder: Path = Path(), source: str = "") -> Study:
    """Check a study's tables and find its files, whose paths are relative to `folder`."""
    faults = Faults()
    try:
        study = Study.model_validate(document, context={"folder": folder})
        faults.messages += [source + fault for fault in _mismatches(study)]
    except ValidationError as error:
        faults.messages += [source + _explain(each) for each in error.errors()]
    faults.raise_any()
    return study


def input_files(value: object) -> Iterator[InputFile]:
    """Every file named in a study, or in a part of one."""
    if isinstance(value, InputFile):
        yield value
    elif isinstance(value, BaseModel):
        yield from input_files(dict(value))
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from input_files(item)


def _explain(error: Any) -> str:
    parts = [part for part in error["loc"] if part not in ("str", "int")]  # the arms of a union
    key = "".join(
        f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in parts
    ).lstrip(".")
    if error["type"] == "extra_forbidden":
        tables = (
            each
            for each in vars(settings).values()
            if isinstance(each, type) and issubclass(each, settings.Table)
        )
        known = {name for table in tables for name in table.model_fields} - {parts[-1]}
        return f"{key} is not a setting here.{did_you_mean(parts[-1], known)}"
    if error["type"] == "missing":
        return f"{key} is missing."
    if error["type"] == "value_error":
        return f"{key}: {error['ctx']['error']}"
    if error["type"] == "list_type" and isinstance(error["input"], dict):
        return f"{key}: write [[{key}]], with double brackets, once for each."
    if error["type"] == "model_type":
        return f"{key}: expected a table such as [{key}], with keys under it."
    return f"{key}: {error['msg'].removeprefix('Input ')}, found {error['input']!r}."


def _mismatches(study: Study) -> Iterator[str]:
    """Faults that lie between tables."""
    has_predictors = bool(study.predictors or study.climate)
    has_species = bool(study.records or study.species)
    if not (has_species or study.lonsdorf or study.sites or study.importance.table):
        yield "there is nothing to run. Give [records] and [[predictors]], [lonsdorf], or [sites]."
    needs: dict[str, tuple[object, object, str]] = {
        "records": (study.records, has_predictors, "[[predictors]] or [climate]"),
        "predictors": (has_predictors, study.records, "[records]"),
        "crops": (study.crops, study.species, "[[species]] with a foraging_distance_m"),
        "honey_bees": (study.honey_bees, has_species, "species to share a map with"),
        "visitation": (study.visitation.model_fields_set, study.sites, "[sites]"),
        "visitation.predict": (
            study.visitation.predict,
            study.visitation.model,
            "visitation.model",
        ),
    }
    if sites := study.sites:
        only_maps = study.visitation.model and study.visitation.map
        needs["sites"] = (not only_maps, sites.file or sites.dataset, "a file")
        needs["visitation.map"] = (study.visitation.map, sites.cover, "sites.cover")
        needs["visitation.split"] = (
            study.visitation.split == "published",
            sites.dataset,
            "sites.dataset",
        )
    yield from (
        f"{key} needs {what}." for key, (given, met, what) in needs.items() if given and not met
    )

    for key, entries in (("species", study.species), ("crops", study.crops)):
        names = [entry.name.casefold() for entry in entries]
        yield from (
            f"{key}: '{name}' is there twice." for name in set(names) if names.count(name) > 1
        )
    foragers = [each.name for each in study.species if each.foraging_distance_m]
    for at, species in enumerate(study.species, start=1):
        if not (species.source or study.records):
            yield f"species[{at}] needs a source map, or [records] to model it from."
        if not species.foraging_distance_m and (foragers or study.crops or species.source):
            yield f"species[{at}].foraging_distance_m is missing."
    for at, crop in enumerate(study.crops, start=1):
        for name in set(crop.pollinators) - {each.name for each in study.species}:
            yield (
                f"crops[{at}].pollinators: '{name}' is not among the"
                f" species.{did_you_mean(name, foragers)}"
            )
    modelled = [each.name for each in study.species if not each.source]
    for name in study.lonsdorf.modelled_sources.values() if study.lonsdorf else ():
        if name not in modelled:
            yield f"lonsdorf.modelled_sources: '{name}' is not a modelled species."
