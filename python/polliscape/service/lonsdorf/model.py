"""The model's equations, for one guild over one window.

With `K*` the decay-weighted mean over valid cells:

    nesting = max over substrates (availability * suitability)
    flowers = K* sum over seasons (floral * activity)
    supply  = flowers * nesting * relative abundance
    abundance in a season = floral * activity / flowers * K* supply
"""

from dataclasses import dataclass
from functools import reduce

import numpy as np
from rasterio.transform import Affine
from rasterio.windows import Window

from polliscape.io.grid import WGS84, Grid, within
from polliscape.service.convolution import Decay
from polliscape.service.lonsdorf.landscape import Habitat
from polliscape.service.lonsdorf.parameters import Guild, Parameters

# Abundance divides by `flowers`. Where a lone flowering cell makes that this much smaller than the
# cell's own score, single precision no longer gives five decimals.
_LARGEST_SINGLE_PRECISION_RATIO = 25


@dataclass(frozen=True)
class Foraging:
    """One guild round `window`. `near` is the window with a halo of one foraging range."""

    window: Window
    near: Window
    per_weight: np.ndarray  # over `near`: 1 / the weight of valid cells; 0 at nodata
    flowers: np.ndarray  # over `near`
    nesting: np.ndarray  # over `near`
    supply: np.ndarray  # over `near`
    per_flower: np.ndarray  # over `window`: K* supply / flowers

    @property
    def inner(self) -> tuple[slice, slice]:
        return within(self.window, self.near)


def forage(
    guild: Guild, decay: Decay, habitat: Habitat, window: Window, precision: type = np.float32
) -> Foraging:
    """`habitat` must hold two foraging ranges round `window`."""
    near, far = decay.around(window), decay.around(window, 2)
    weight = decay.total_weight(habitat[far].valid, far, near)
    per_weight = np.fmax(np.reciprocal(weight, out=weight), 0, out=weight)
    foraged = weighted_sum(guild.activity, habitat[far].floral)
    flowers = decay.gather(foraged.astype(precision, copy=False), far, near) * per_weight
    np.maximum(flowers, 1e-30, out=flowers)
    inner = within(window, near)
    is_imprecise = (
        foraged[within(window, far)] > _LARGEST_SINGLE_PRECISION_RATIO * flowers[inner]
    ).any()
    if is_imprecise and precision is np.float32:
        return forage(guild, decay, habitat, window, np.float64)

    nesting = best_nesting(guild, habitat[near].nesting)
    if guild.source is None:
        supply = flowers * nesting
    else:
        supply = (
            np.nan_to_num(guild.source.read(decay.grid, near)).astype(precision)
            * habitat[near].valid
        )
    supply *= guild.abundance
    per_flower = decay.gather(supply, near, window) * per_weight[inner]
    np.maximum(per_flower, 0, out=per_flower)
    per_flower /= flowers[inner]
    return Foraging(window, near, per_weight, flowers, nesting, supply, per_flower)


def weighted_sum(weights: np.ndarray, layers: np.ndarray) -> np.ndarray:
    return np.einsum("k,k...->...", weights.astype(layers.dtype), layers)


def best_nesting(guild: Guild, availability: np.ndarray) -> np.ndarray:
    return reduce(
        np.maximum,
        (
            float(share) * layer
            for share, layer in zip(guild.suitability, availability, strict=True)
        ),
    )


def farm_pollinators(abundance: np.ndarray, half_saturation: np.ndarray) -> np.ndarray:
    """The share of a crop's need that wild bees meet; one half at `half_saturation`."""
    below = half_saturation * (1 - 2 * abundance) + abundance
    return np.divide(
        abundance * (1 - half_saturation), below, where=below != 0, out=np.zeros(below.shape)
    )


def scores_at_patch_centres(
    patches: np.ndarray, pixel_size_m: float, parameters: Parameters
) -> np.ndarray:
    """Total abundance at the middle of each patch of percent cover. Bees beyond it are not seen."""
    side = patches.shape[-1]
    crs = Grid(WGS84, Affine.identity(), 0, 0).local_projection()
    grid = Grid(crs, Affine(pixel_size_m, 0, 0, 0, -pixel_size_m, 0), side, side)
    decays = [Decay(grid, guild.foraging_distance_m) for guild in parameters.guilds]
    centre, scores = Window(side // 2, side // 2, 1, 1), np.zeros(len(patches))
    for at, patch in enumerate(patches):
        habitat = Habitat.from_fractions(patch, parameters, grid.whole)
        for guild, decay in zip(parameters.guilds, decays, strict=True):
            foraged = weighted_sum(guild.activity, habitat[centre].floral)
            scores[at] += (foraged * forage(guild, decay, habitat, centre).per_flower).item()
    return scores
