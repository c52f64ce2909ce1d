"""A quick stand-in for the model, which tells the search how sites bear on one another.

A site's own gain comes from the full map. But gains also saturate and overlap, and that varies only
over a foraging distance, so it is computed on `Blocks`. Each use of a cell then carries an offset,
its gain on the full map less its gain on the blocks, so that the two agree before anything is
chosen.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from polliscape.plan.blocks import NOTHING, BlockModel
from polliscape.plan.sites import Sites
from polliscape.service.lonsdorf.model import Foragers


@dataclass(frozen=True)
class Outcome:
    """A choice of sites as the stand-in sees it.

    Attributes
    ----------
    chosen : numpy.ndarray
    gain : float
        In the harvest, less the crop lost, and less the cost where both are in money. It includes
        any `Sites.bonus`.
    margins : numpy.ndarray
        What each site adds to that, given the others.
    """

    chosen: np.ndarray
    gain: float
    margins: np.ndarray


class CoarseModel:
    """The harvest under any choice of sites, for one set of parameters.

    Parameters
    ----------
    model : BlockModel
        On blocks that keep the sites' cells in detail.
    sites : Sites
    central : CoarseModel, optional
        For a plausible draw: the model of the landscape's own values, whose offsets it takes.

    Attributes
    ----------
    start : Outcome
        With nothing chosen.
    bonus : numpy.ndarray
        Each site's `Sites.bonus`.
    strength : float
        The size of all the gains through bees, by which a draw's offsets are scaled.
    """

    def __init__(
        self, model: BlockModel, sites: Sites, central: "CoarseModel | None" = None
    ) -> None:
        self.model, self.blocks, self.sites = model, model.blocks, sites
        fields = model.fields
        self._needing_no_bees = self.blocks.cell_fields @ (
            fields.worth_per_ha - fields.at_stake_per_ha
        )
        self.bonus = sites.bonus(fields)
        self._costs = sites.cost * fields.is_priced - self.bonus
        self._more = [self._more_of(group.foragers) for group in model.groups]
        self._baseline, backwards = self._run(NOTHING)
        gains, lost = backwards()
        self.strength: float = np.abs(gains).sum() or 1.0
        self._offsets: np.ndarray = sites.gains.harvest - (gains - lost)
        if central:
            self._offsets = central._offsets * self.strength / central.strength
        margins = sites.total(gains - lost + self._offsets) - self._costs
        self.start = Outcome(NOTHING, 0.0, margins)

    def evaluate(self, chosen: np.ndarray, rival: Outcome | None = None) -> Outcome:
        """The gain of the chosen sites, and each site's margin beside them.

        If they gain no more than a `rival`, that is returned, which saves half of the work.
        """
        harvest, backwards = self._run(chosen)
        gain = harvest - self._baseline + self._offsets[self.sites.used(chosen)].sum()
        gain -= self._costs[chosen].sum()
        if rival and not gain > rival.gain:
            return rival
        gains, lost = backwards()
        return Outcome(chosen, gain, self.sites.total(gains - lost + self._offsets) - self._costs)

    def true_gain(self, outcome: Outcome) -> float:
        """An outcome's gain without any bonus."""
        return outcome.gain - self.bonus[outcome.chosen].sum()

    def _more_of(self, foragers: Foragers) -> tuple[np.ndarray, np.ndarray]:
        """The foraged flowers and the nests that each use adds, as (layout, cell)."""
        kinds, nesting = self.blocks.cell_kinds, self.model.nesting
        foraged, own_nesting = foragers.foraged(self.model.floral), (kinds @ nesting.T).T
        own_foraged, own_nests = kinds @ foraged, foragers.nests(own_nesting)
        more_foraged, more_nests = [], []
        for layout in self.sites.brief.layouts:
            row, share = layout.measure.row, layout.share
            more_foraged.append(share * (foraged[row] - own_foraged))
            mixed = own_nesting + share * (nesting[:, [row]] - own_nesting)
            more_nests.append(foragers.nests(mixed) - own_nests)
        return np.array(more_foraged), np.array(more_nests)

    def _run(self, chosen: np.ndarray) -> tuple[float, Callable[[], tuple[np.ndarray, np.ndarray]]]:
        """The harvest that can change; and a function for each use's gain by bees and crop lost."""
        blocks, model, shares = self.blocks, self.model, self.sites.shares
        layout, cell = used = self.sites.used(chosen)
        groups = [
            group.with_more(blocks.cell_block[cell], foraged[used], nests[used])
            for group, (foraged, nests) in zip(model.groups, self._more, strict=True)
        ]
        states = [group.forage() for group in groups]
        met, slope = model.pollination(groups, [per_flower for _, per_flower in states])
        converted = np.bincount(cell, shares[layout], len(blocks.cell_block))
        at_stake = (blocks.plot_ha - converted @ blocks.cell_plots) * model.at_stake_per_ha

        def backwards() -> tuple[np.ndarray, np.ndarray]:
            gains = np.zeros(self.sites.gains.harvest.shape)
            for group, state, more in zip(groups, states, self._more, strict=True):
                weights = at_stake * slope * group.plot_foraged
                demand = np.bincount(blocks.plot_block, weights, len(group.nests))
                for worth, added in zip(group.worth(demand, *state), more, strict=True):
                    gains += worth[blocks.cell_block] * added
            standing = self._needing_no_bees + blocks.cell_plots @ (model.at_stake_per_ha * met)
            return gains, shares[:, None] * standing

        return at_stake @ met - converted @ self._needing_no_bees, backwards
