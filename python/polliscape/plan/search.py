"""Choosing sites: greedily, with the gains updated as they saturate, and then by exchange."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice, pairwise, product

import numpy as np

from polliscape.plan.blocks import NOTHING
from polliscape.plan.coarse import CoarseModel, Outcome
from polliscape.plan.sites import Sites

_GREEDY_ROUNDS = 10
_MOST_ROUNDS = 40
_SMALLEST_STEP = 1 / 64  # of the sites chosen
_NEWCOMERS = 24  # tried in each round of exact exchanges
_PATIENCE = 120  # exact trials in a row that may fail
_WIDENING_ROUNDS = 4
_CURVE_POINTS = 10
_ROUNDING = 1e-7  # of the best site's gain

type ExactGain = Callable[[np.ndarray], float]


def choose(model: CoarseModel) -> np.ndarray:
    """The sites to take, as far as the stand-in can tell, without any `widened` edges."""
    sites = model.sites
    step = len(sites.filled(NOTHING, _paying(sites, model.start.margins))) / _GREEDY_ROUNDS
    return improve(model, model.start, step, _MOST_ROUNDS).chosen


def improve(model: CoarseModel, outcome: Outcome, step: float, rounds: int) -> Outcome:
    """Drop the worst `step` sites and add up to twice as many of the best, while that gains.

    Sites that are added together can crowd one another, so a round that fails halves the step.
    """
    sites, step = model.sites, math.ceil(step)
    for _ in range(rounds):
        chosen, density = outcome.chosen, outcome.margins / sites.size
        kept = chosen[np.argsort(density[chosen], kind="stable")[step:]]
        most = step + len(chosen) - len(kept)
        proposed = sites.filled(kept, _paying(sites, outcome.margins), most)
        if np.array_equal(proposed, chosen):
            break
        if (trial := model.evaluate(proposed, rival=outcome)) is not outcome:
            outcome = trial
        elif step <= max(1, _SMALLEST_STEP * len(chosen)):
            break
        else:
            step = math.ceil(step / 2)
    return outcome


def by_priority(sites: Sites) -> np.ndarray:
    """The sites that a priority map alone would pick."""
    return sites.filled(NOTHING, _paying(sites, sites.total(sites.gains.priority)))


def polish(model: CoarseModel, chosen: np.ndarray, exact: ExactGain, trials: int) -> np.ndarray:
    """Add, drop or swap one site at a time while the full model gains, in so many `trials`."""
    return _climb(model, chosen, exact, trials, _moves)


def reshape(model: CoarseModel, chosen: np.ndarray, exact: ExactGain, trials: int) -> np.ndarray:
    """As `polish`, but moving single cells of patches, which keep to their least size."""
    if not model.sites.is_edge.any():
        return chosen
    cells = model.sites.as_cells(chosen)
    reshaped = _climb(model, cells, exact, trials, _cell_moves)
    return chosen if reshaped is cells else reshaped


def widened(sites: Sites, outcome: Outcome) -> np.ndarray:
    """The chosen sites, with what is left of the budget spent on cells that adjoin a patch."""
    edges = _paying(sites, outcome.margins, edges=True)
    if not len(edges):
        return outcome.chosen
    size, width = sites.grid.height * sites.grid.width, sites.grid.width

    def keys(chosen: np.ndarray) -> np.ndarray:
        layout, position = sites.used(chosen)
        return layout * 2 * size + sites.gains.cells[position]

    chosen, own = outcome.chosen, keys(edges)
    columns = own % size % width
    beside = [own - width, own + width, np.where(columns > 0, own - 1, -1)]
    beside.append(np.where(columns < width - 1, own + 1, -1))
    while True:
        room = (1 - sites.spending[chosen].sum(axis=0).max()) / sites.spending[edges[0]].max()
        adjoining = edges[np.isin(beside, keys(chosen)).any(axis=0)]
        grown = sites.filled(chosen, adjoining, most=max(1, room // _WIDENING_ROUNDS))
        if len(grown) == len(chosen):
            return chosen
        chosen = grown


def in_order(model: CoarseModel, chosen: np.ndarray) -> tuple[np.ndarray, list[Outcome]]:
    """The chosen sites, best first, and the outcome at up to ten points along that order."""
    sites, outcomes, order = model.sites, [model.start], NOTHING
    counts = np.unique(np.linspace(0, len(chosen), _CURVE_POINTS + 1).round().astype(int))
    for done, count in pairwise(counts):
        rest = np.setdiff1d(chosen, order)
        ranks = np.lexsort((-outcomes[-1].margins[rest] / sites.size[rest], sites.is_edge[rest]))
        order = np.concatenate([order, rest[ranks[: count - done]]])
        outcomes.append(model.evaluate(order))
    return order, outcomes


def _climb(
    model: CoarseModel,
    chosen: np.ndarray,
    exact: ExactGain,
    trials: int,
    moves: Callable[[Outcome, Sites], Iterator[np.ndarray]],
) -> np.ndarray:
    best, tried = exact(chosen), {chosen.tobytes()}
    while len(tried) < trials:
        offered = moves(model.evaluate(chosen), model.sites)
        untried = (each for each in offered if each.tobytes() not in tried)
        for moved in islice(untried, min(_PATIENCE, trials - len(tried))):
            tried.add(moved.tobytes())
            if (gain := exact(moved)) > best + _ROUNDING * abs(best):
                chosen, best = moved, gain
                break
        else:
            break
    return chosen


def _paying(sites: Sites, margins: np.ndarray, edges: bool = False) -> np.ndarray:
    """The sites that gain, by gain for what they spend."""
    least = _ROUNDING * np.abs(margins).max(initial=0)
    paying = np.flatnonzero((margins > least) & (sites.is_edge == edges))
    return paying[np.argsort(-margins[paying] / sites.size[paying], kind="stable")]


def _moves(outcome: Outcome, sites: Sites) -> Iterator[np.ndarray]:
    """Choices one exchange away from the outcome's, the most promising first."""
    chosen, margins = outcome.chosen, outcome.margins
    density, paying = margins / sites.size, _paying(sites, margins)
    others = np.setdiff1d(
        np.flatnonzero(~sites.is_edge & (sites.spending <= 1 + 1e-9).all(axis=1)), chosen
    )
    best = [
        others[np.argsort(-each[others], kind="stable")[:_NEWCOMERS]] for each in (density, margins)
    ]
    worst = chosen[np.argsort(density[chosen], kind="stable")]
    pairs = [
        (new, old) for new in [None, *np.union1d(*best)] for old in [None, *worst[:_NEWCOMERS]]
    ]

    def promise(pair: tuple) -> float:
        new, old = pair
        old = (
            worst[0]
            if old is None and new is not None and not sites.fits(np.append(chosen, new))
            else old
        )
        return (0 if new is None else margins[new]) - (0 if old is None else margins[old])

    for new, old in sorted(pairs, key=promise, reverse=True):
        first = NOTHING if new is None else np.array([new])
        kept = sites.filled(first, worst[worst != old][::-1])
        yield kept
        yield sites.filled(kept, paying[paying != old])  # with any budget that the move frees


def _cell_moves(outcome: Outcome, sites: Sites) -> Iterator[np.ndarray]:
    """Choices that move one cell, or give a patch's land to the others, or start anew."""
    chosen, margins = outcome.chosen, outcome.margins
    cells = chosen[sites.is_edge[chosen]]
    patches = sites.patches(cells)
    for patch in np.argsort(np.bincount(patches, margins[cells]))[:_NEWCOMERS]:
        yield widened(sites, replace(outcome, chosen=np.setdiff1d(chosen, cells[patches == patch])))
    paying = _paying(sites, margins, edges=True)
    best = paying[~np.isin(paying, chosen)][:_NEWCOMERS]
    worst = cells[np.argsort(margins[cells], kind="stable")[:_NEWCOMERS]]
    for new, old in sorted(
        product(best, worst), key=lambda pair: margins[pair[1]] - margins[pair[0]]
    ):
        moved = sites.filled(chosen[chosen != old], np.array([new]))
        own = moved[sites.is_edge[moved]]
        areas_ha = np.bincount(sites.patches(own), sites.hectares[own])
        if (areas_ha[areas_ha > 0] >= sites.brief.min_patch_ha * (1 - 1e-6)).all():
            yield moved
    for site in _paying(sites, margins)[:_NEWCOMERS]:
        yield sites.as_cells(widened(sites, replace(outcome, chosen=np.array([site]))))
