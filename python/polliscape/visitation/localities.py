"""Localities: the independent units that visitation models are trained and scored on."""

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

EARTH_RADIUS_M = 6_371_000
DEFAULT_LOCALITY_M = 10_000.0
_SITES_PER_SEARCH = 256


def find_localities(sites: pd.DataFrame, within_m: float = DEFAULT_LOCALITY_M) -> np.ndarray:
    """Number the localities of sites with a `longitude`, `latitude` and optional `study`.

    Sites of one study share a locality, and so do any two sites within `within_m` of each other.
    """
    longitude, latitude = np.radians(sites[["longitude", "latitude"]].to_numpy(float).T)
    xyz = (
        np.cos(latitude) * np.cos(longitude),
        np.cos(latitude) * np.sin(longitude),
        np.sin(latitude),
    )
    positions_m = EARTH_RADIUS_M * np.column_stack(xyz)
    count = len(sites)
    study = pd.factorize(sites["study"])[0] if "study" in sites else np.full(count, -1)
    labels = np.unique(np.where(study < 0, count + np.arange(count), study), return_inverse=True)[1]
    tree = KDTree(positions_m)
    # A batch at a time, as the pairs among all the sites of one valley need not fit in memory.
    for start in range(0, count, _SITES_PER_SEARCH):
        batch = KDTree(positions_m[start : start + _SITES_PER_SEARCH])
        pairs = batch.sparse_distance_matrix(tree, within_m, output_type="ndarray")
        ends = labels[start + pairs["i"]], labels[pairs["j"]]
        links = coo_array((np.ones(len(pairs), bool), ends), shape=(count, count))
        labels = connected_components(links, directed=False)[1][labels]
    return pd.factorize(labels)[0]


def group_folds(groups: np.ndarray, folds: int, seed: int) -> np.ndarray:
    """A fold for each site, with whole groups dealt out at random."""
    codes, names = pd.factorize(np.asarray(groups))
    return (np.random.default_rng(seed).permutation(len(names)) % folds)[codes]


def group_weights(groups: np.ndarray, power: float = 0.5) -> np.ndarray:
    """Site weights, averaging 1, under which a group of n sites counts as n ** (1 - power)."""
    codes = pd.factorize(np.asarray(groups))[0]
    weights = np.bincount(codes)[codes] ** -float(power)
    return weights / weights.mean()


def studies_of(sites: pd.DataFrame, groups: np.ndarray) -> np.ndarray:
    """Number the studies within localities. Sites with no study count as one, in each locality."""
    return sites.groupby([groups, "study"], dropna=False).ngroup().to_numpy()
