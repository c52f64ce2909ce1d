"""A landscape's flowers, nest sites and crops, window by window."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from rasterio.windows import Window

from polliscape.io.cover import CoverMap
from polliscape.io.grid import Grid, within
from polliscape.io.layers import Layer
from polliscape.service.convolution import Decay
from polliscape.service.lonsdorf.fields import Changes, Fields
from polliscape.service.lonsdorf.parameters import Parameters


@dataclass(frozen=True)
class Habitat:
    """Scores over a window. They are 0 where the land cover is unknown."""

    window: Window
    valid: np.ndarray
    floral: np.ndarray  # (season, row, column)
    nesting: np.ndarray  # (substrate, row, column)

    def __getitem__(self, window: Window) -> "Habitat":
        at = within(window, self.window)
        return Habitat(window, self.valid[at], self.floral[:, *at], self.nesting[:, *at])

    @classmethod
    def from_fractions(
        cls, percent: np.ndarray, parameters: Parameters, window: Window
    ) -> "Habitat":
        """Each cell's scores as the means of the covers', weighted by their fractions."""
        percent = np.nan_to_num(percent)
        total = percent.sum(axis=0)
        scores = np.tensordot(parameters.scores.T, percent / np.maximum(total, 1e-9), 1)
        return cls(window, total > 0, *np.split(scores, [len(parameters.seasons)]))


@dataclass(frozen=True)
class Landscape:
    grid: Grid
    cover: Layer | CoverMap
    parameters: Parameters
    fields: Fields | None = None
    changes: Changes | None = None

    @cached_property
    def decays(self) -> list[Decay]:
        return [Decay(self.grid, guild.foraging_distance_m) for guild in self.parameters.guilds]

    @property
    def widest(self) -> Decay:
        return max(self.decays, key=lambda decay: decay.reach)

    def habitat(self, window: Window) -> Habitat:
        parameters = self.parameters
        if isinstance(self.cover, CoverMap):
            habitat = Habitat.from_fractions(self.cover.read(self.grid, window), parameters, window)
        else:
            rows = self.class_rows(window).astype(np.intp)
            scores = np.pad(parameters.scores.T, ((0, 0), (0, 1))).take(rows, axis=1, mode="clip")
            valid = rows < len(parameters.scores)
            habitat = Habitat(window, valid, *np.split(scores, [len(parameters.seasons)]))
        for numbers, scores in self.overrides(window):
            at = numbers >= 0
            habitat.valid[at] = True
            habitat.floral[:, at], habitat.nesting[:, at] = np.split(
                scores[numbers[at]].T, [len(parameters.seasons)]
            )
        return habitat

    def class_rows(self, window: Window) -> np.ndarray:
        """Each cell's row of the biophysical table, for a classified map."""
        if isinstance(self.cover, CoverMap) or self.parameters.lookup is None:
            raise TypeError("Cover fractions have no classes.")
        return self.parameters.lookup.rows(self.cover.read(self.grid, window))

    def overrides(self, window: Window) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Polygon numbers and their scores: first the farms', then any changes."""
        if self.fields and self.fields.polygons and self.fields.scores is not None:
            yield self.fields.polygons.burn(self.grid, window), self.fields.scores
        if self.changes:
            yield (
                self.changes.polygons.burn(self.grid, window),
                self.parameters.scores[self.changes.rows],
            )

    def crop_cells(self, window: Window) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """(flat index in the window, field, hectares) of every crop cell, in the fields' order."""
        batches = list(self.fields.cells(self.grid, window)) if self.fields else []
        at, field, hectares = (np.concatenate(each) for each in zip(*batches, strict=True))
        order = np.argsort(field, kind="stable")
        if self.changes:
            order = order[self.changes.polygons.burn(self.grid, window).ravel()[at[order]] < 0]
        return at[order], field[order], hectares[order]
