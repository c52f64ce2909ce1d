"""From the files that a study names to sources of predictors, today and in each future."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from polliscape.errors import InputError, in_words
from polliscape.io.classes import count_codes
from polliscape.io.cover import has_copernicus_flags, without_flags
from polliscape.io.headers import header_key
from polliscape.io.layers import Layer
from polliscape.io.rasters import Quantity, open_raster
from polliscape.io.units import conversion
from polliscape.sdm.climate import Rescale, monthly_layers
from polliscape.sdm.labels import BIOCLIM, bioclim_number, plain_label
from polliscape.sdm.stack import (
    Aspect,
    Bands,
    Bioclim,
    ClassPercentages,
    PredictorSource,
    require_usable_names,
)

_MAX_CLASSES = 60


def predictor_source(
    path: Path,
    kind: str = "measure",
    bands: Sequence[str | int] = (),
    names: Sequence[str] = (),
    classes: Mapping[str, Sequence[int]] | None = None,
) -> PredictorSource:
    """The predictors in one file.

    Parameters
    ----------
    path : Path
    kind : {"measure", "amount", "class", "aspect", "class-percent"}
    bands : sequence of str or int
        By name or number. All by default.
    names : sequence of str
        What to call the predictors, in place of the bands' names.
    classes : mapping, optional
        For "class-percent": the codes of each group. By default each code is a group.
    """
    source: PredictorSource
    if kind in ("aspect", "class-percent"):
        if len(bands) > 1:
            raise InputError(f"kind = '{kind}' reads one band, found {len(bands)}.")
        layer = Layer.find(path, bands[0] if bands else None)
        source = (
            Aspect(layer)
            if kind == "aspect"
            else ClassPercentages(layer, classes or _classes_in(layer))
        )
    else:
        quantity: Quantity = (
            "class" if kind == "class" else "amount" if kind == "amount" else "measure"
        )
        layers = Layer.named(path, bands, quantity)
        source = Bands(tuple(layers), tuple(map(_with_flags_as_nodata, layers.values())))
    if not names:
        return source
    if len(names) != len(source.names):
        raise InputError(
            f"expected {len(source.names)} names, one for each of {in_words(source.names)}, "
            f"found {len(names)}."
        )
    if isinstance(source, ClassPercentages):
        return replace(source, classes=dict(zip(names, source.classes.values(), strict=True)))
    return replace(source, names=tuple(names))


def bioclim_source(files: Mapping[str, Sequence[Path]], variables: Sequence[int]) -> Bioclim:
    """These bioclim variables, by number, from the monthly files of "tmin", "tmax" and "rain"."""
    tmin, tmax, rain = (monthly_layers(name, files[name]) for name in ("tmin", "tmax", "rain"))
    return Bioclim(tmin, tmax, rain, tuple(f"bio{number}" for number in variables))


def future_source(
    current: PredictorSource, later: Path, bands: Sequence[str | int] = ()
) -> PredictorSource:
    """A source with its layers taken from another file.

    Bands are matched by name; or by their place, if today's have no names or `bands` (as it was
    given for today's) holds only numbers.
    """
    if bands and all(isinstance(band, int) for band in bands):
        return _with_layers(current, list(Layer.named(later, bands).values()))
    offered = Layer.named(later)
    by_key = {_band_key(name): layer for name, layer in offered.items()}
    with open_raster(current.layers[0].path) as now:
        names = [now.band_names[layer.band - 1] for layer in current.layers]
        are_named, count = now.has_band_names, len(now.bands)
    if len(by_key) == len(offered) and all(_band_key(name) in by_key for name in names):
        layers = [by_key[_band_key(name)] for name in names]
    elif len(offered) == len(names) == 1:
        layers = list(offered.values())
    elif len(offered) == count and not are_named:
        layers = [Layer(later, layer.band) for layer in current.layers]
    else:
        absent = [name for name in names if _band_key(name) not in by_key]
        raise InputError(
            f"{Layer(later).source} has no band for {in_words(absent)}; its bands are "
            f"{in_words(list(offered), most=20)}. Name them as today's are named."
        )
    return _with_layers(current, layers)


def with_named_bands(
    sources: Sequence[PredictorSource], files: Sequence[Path]
) -> list[PredictorSource]:
    """The sources, with each layer replaced by any band of `files` that has its name.

    Raises
    ------
    InputError
        If a file replaces nothing, or a band could stand for two layers.
    """
    if not files:
        return list(sources)
    if len(files) == len(sources) == 1 and not isinstance(sources[0], Bioclim):
        with suppress(InputError):  # it may hold only some of the layers, by name
            return [future_source(sources[0], files[0])]
    offered: dict[str, list[Layer]] = {}
    for file in files:
        for name, layer in Layer.named(file).items():
            offered.setdefault(_band_key(name), []).append(layer)
    replaced: dict[Layer, tuple[Path, int]] = {}
    changed: list[PredictorSource] = []
    for source in sources:
        if isinstance(source, Bioclim):  # made from months, and not from bands of these names
            changed.append(source)
            continue
        layers = []
        for at, today in enumerate(source.layers):
            own = [source.names[at]] if isinstance(source, Bands) else []
            found = next(
                filter(None, (offered.get(_band_key(each)) for each in (*own, today.name))), []
            )
            if len(found) > 1 or (
                found
                and replaced.setdefault(found[0], (today.path, today.band))
                != (today.path, today.band)
            ):
                raise InputError(
                    f"more than one band is called '{today.name}'. Pair each file with today's: "
                    'layers = { "today.tif" = "future.tif" }.'
                )
            layers.append(found[0] if found else today)
        changed.append(_with_layers(source, layers))
    used = {layer.path for layer in replaced}
    if unused := [Layer(file).source.name for file in files if file not in used]:
        raise InputError(
            f"no band of {in_words(unused)} has the name of one of today's layers. Pair each file "
            'with today\'s: layers = { "today.tif" = "future.tif" }.'
        )
    return changed


@dataclass(frozen=True)
class _Meaning:
    label: str
    unit: str | None = None


def meanings(
    sources: Sequence[PredictorSource], renamed: Collection[str] = ()
) -> tuple[dict[str, str], dict[str, str]]:
    """What a report calls each predictor, and its unit where that is known.

    Parameters
    ----------
    sources : sequence of PredictorSource
    renamed : collection of str
        Names that the user chose, which stand as they are.

    Returns
    -------
    labels, units : dict
        By name. No two labels are the same.
    """
    require_usable_names([name for source in sources for name in source.names])
    found = {
        name: _meaning(source, at) for source in sources for at, name in enumerate(source.names)
    }
    labels = {name: plain_label(name) if name in renamed else found[name].label for name in found}
    uses = Counter(labels.values())
    labels = {
        name: text if uses[text] == 1 else f"{text} [{name}]" for name, text in labels.items()
    }
    return labels, {name: each.unit for name, each in found.items() if each.unit}


def _meaning(source: PredictorSource, at: int) -> _Meaning:
    name = source.names[at]
    if isinstance(source, Bioclim):
        return _Meaning(*BIOCLIM[int(name.removeprefix("bio"))])
    if isinstance(source, Aspect):
        return _Meaning(("eastness of slope", "northness of slope")[at])
    if isinstance(source, ClassPercentages):
        codes = source.classes[name]
        is_own = name != _class_name(source.landcover, codes[0]) if codes else True
        return _Meaning(
            f"{plain_label(name)} cover" if is_own else f"cover of class {codes[0]}", "%"
        )
    layer = source.layers[at]
    with open_raster(layer.path) as raster:
        band = raster.bands[layer.band - 1]
        is_shared = sum(each.title == band.title for each in raster.bands) > 1
    return _Meaning(plain_label(name, None if is_shared else band.title), band.unit)


def _band_key(name: str) -> str:
    number = bioclim_number(name)
    return f"bio{number}" if number else header_key(name)


def _with_flags_as_nodata(layer: Layer) -> Layer:
    is_cover = layer.quantity == "measure" and has_copernicus_flags(layer)
    return replace(layer, recode=without_flags) if is_cover else layer


def _with_layers(source: PredictorSource, layers: Sequence[Layer]) -> PredictorSource:
    """The same predictors from other layers, which are brought to the units of today's."""
    alike = []
    for today, later in zip(source.layers, layers, strict=True):
        if later is not today:
            later = replace(later, quantity=today.quantity)
            factors = conversion(later.unit, today.unit)
            later = (
                replace(later, recode=Rescale(*factors))
                if factors and factors != (1, 0)
                else _with_flags_as_nodata(later)
                if isinstance(source, Bands)
                else later
            )
        alike.append(later)
    if isinstance(source, Aspect):
        return replace(source, elevation=alike[0])
    if isinstance(source, ClassPercentages):
        return replace(source, landcover=alike[0])
    return Bands(source.names, tuple(alike))


def _classes_in(layer: Layer) -> dict[str, list[int]]:
    codes = count_codes(layer)
    if len(codes) > _MAX_CLASSES:
        raise InputError(
            f"{layer.source} has more than {_MAX_CLASSES} classes. Group them with `classes`."
        )
    return {_class_name(layer, code): [int(code)] for code in codes}


def _class_name(layer: Layer, code: float) -> str:
    return f"{layer.source.stem}_{code:.0f}_percent"
