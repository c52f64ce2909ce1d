"""The one distance-decay convolution, by FFT."""

import math
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import numpy as np
import scipy.fft
from rasterio.windows import Window

from polliscape.errors import InputError
from polliscape.io.grid import Grid, within

DEFAULT_CUTOFF = 5.0
MAX_REACH_CELLS = 12_000
# Where cells change size with latitude, rows share a kernel until the size has drifted this much.
_ZONE_DRIFT = 0.005


@dataclass(frozen=True)
class _Kernel:
    distance_m: float
    radius_m: float
    cell_size_m: tuple[float, float]
    reach: tuple[int, int]  # rows, columns

    def quadrant(self) -> np.ndarray:
        """The weights at offsets of 0 and more; the other three quadrants mirror them."""
        down, across = (
            np.arange(cells + 1) * size_m
            for cells, size_m in zip(self.reach, self.cell_size_m, strict=True)
        )
        apart_m = np.hypot(down[:, None], across)
        return np.exp(-apart_m / self.distance_m) * (apart_m <= self.radius_m * (1 + 1e-9))


class Decay:
    """Weights `exp(-d / distance_m)` between a grid's cells, cut at `cutoff` times that distance.

    Distances are true metres. Arrays hold a window of the grid, and results a window `at` within
    it that is `reach` cells from its sides, except where those are the map's edge.
    """

    def __init__(self, grid: Grid, distance_m: float, cutoff: float = DEFAULT_CUTOFF) -> None:
        if not (0 < distance_m < math.inf and cutoff > 0):
            raise InputError(f"Expected a foraging distance above 0 m, found {distance_m:g}.")
        self.grid = grid
        sizes_m = grid.row_cell_sizes_m
        drift = np.floor(np.log(sizes_m[:, 1] / sizes_m[0, 1]) / _ZONE_DRIFT + 0.5)
        edges = [0, *(np.flatnonzero(np.diff(drift)) + 1).tolist(), grid.height]
        self._zones = []
        for top, bottom in pairwise(edges):
            size_m = sizes_m[(top + bottom) // 2]
            cells = np.minimum(cutoff * distance_m * (1 + 1e-9) / size_m, np.array(grid.shape) - 1)
            reach = int(cells[0]), int(cells[1])
            kernel = _Kernel(distance_m, cutoff * distance_m, (size_m[0], size_m[1]), reach)
            self._zones.append((top, bottom, kernel))
        rows, columns = np.max([kernel.reach for *_, kernel in self._zones], axis=0).tolist()
        self.reach = rows, columns
        if max(self.reach) > MAX_REACH_CELLS:
            raise InputError(
                f"A foraging distance of {distance_m:,.0f} m reaches {max(self.reach):,} cells; "
                f"the limit is {MAX_REACH_CELLS:,}. Use a coarser map."
            )

    def around(self, window: Window, times: int = 1) -> Window:
        """The cells that `times` convolutions in a row need, to give `window`."""
        return self.grid.grown(window, (self.reach[0] * times, self.reach[1] * times))

    def gather(self, values: np.ndarray, held: Window, at: Window) -> np.ndarray:
        """The weighted sum of `values` round each cell of `at`."""
        parts = []
        for rows, kernel in self._zones_across(at):
            needed = self.around(rows).intersection(held)
            parts.append(_convolve(values[within(needed, held)], kernel, within(rows, needed)))
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def scatter(self, values: np.ndarray, held: Window, at: Window) -> np.ndarray:
        """The transpose of `gather`: what each cell of `at` receives when `values` are spread."""
        if len(self._zones) == 1:
            return self.gather(values, held, at)
        total = np.zeros((at.height, at.width), values.dtype)
        for rows, kernel in self._zones_across(held):
            zone = np.zeros_like(values)
            zone[within(rows, held)] = values[within(rows, held)]
            total += _convolve(zone, kernel, within(at, held))
        return total

    def total_weight(self, valid: np.ndarray, held: Window, at: Window) -> np.ndarray:
        """The weight of the valid cells round each cell of `at`; NaN where that cell is not valid.

        Dividing a `gather` by it gives the decay-weighted mean, renormalised at edges and nodata.
        """
        if valid.all() and len(self._zones) == 1:
            return _weight_in_rectangle(self._zones[0][2], valid.shape, within(at, held))
        weight = self.gather(valid.astype(np.float32), held, at)
        return np.where(valid[within(at, held)], weight, np.float32(np.nan))

    def _zones_across(self, window: Window) -> list[tuple[Window, _Kernel]]:
        start, stop = window.row_off, window.row_off + window.height
        return [
            (Window(window.col_off, max(top, start), window.width, rows), kernel)
            for top, bottom, kernel in self._zones
            if (rows := min(bottom, stop) - max(top, start)) > 0
        ]


def _convolve(values: np.ndarray, kernel: _Kernel, keep: tuple[slice, slice]) -> np.ndarray:
    # Just enough padding that nothing wraps round into the kept cells.
    height, width = (
        2 * scipy.fft.next_fast_len(-(-(max(kept.stop, size - kept.start) + reach) // 2), real=True)
        for kept, size, reach in zip(keep, values.shape, kernel.reach, strict=True)
    )
    height, width = (
        max(length, 2 * scipy.fft.next_fast_len(max(reach + 1, -(-size // 2)), real=True))
        for length, size, reach in zip((height, width), values.shape, kernel.reach, strict=True)
    )
    # Axis by axis, so that padding rows are never transformed across, nor dropped rows back.
    spectrum = scipy.fft.fft(scipy.fft.rfft(values, width), height, axis=0, overwrite_x=True)
    half = _half_spectrum(kernel, height, width, values.dtype)
    spectrum[: len(half)] *= half
    spectrum[len(half) :] *= half[-2:0:-1]
    rows = scipy.fft.ifft(spectrum, axis=0, overwrite_x=True)[keep[0]]
    return scipy.fft.irfft(rows, width, overwrite_x=True)[:, keep[1]]


@lru_cache(maxsize=8)
def _half_spectrum(kernel: _Kernel, height: int, width: int, dtype: np.dtype) -> np.ndarray:
    """An even kernel's spectrum is real and even: the cosine transform of one quadrant."""
    across = scipy.fft.dct(kernel.quadrant().astype(dtype), 1, width // 2 + 1)
    return scipy.fft.dct(across, 1, height // 2 + 1, axis=0)


def _weight_in_rectangle(
    kernel: _Kernel, shape: tuple[int, ...], keep: tuple[slice, slice]
) -> np.ndarray:
    """Without nodata, the total weight is a sum over a rectangle of the kernel."""
    weights = kernel.quadrant()
    positions = []
    for axis, (kept, size, reach) in enumerate(zip(keep, shape, kernel.reach, strict=True)):
        cell = np.arange(kept.start, kept.stop)
        room = np.minimum([cell, size - 1 - cell], reach)
        (before, after), position = np.unique(room, axis=1, return_inverse=True)
        running = np.cumsum(weights, axis=axis)
        weights = running.take(before, axis) + running.take(after, axis) - weights.take([0], axis)
        positions.append(position)
    return weights.astype(np.float32).take(positions[1], axis=1).take(positions[0], axis=0)
