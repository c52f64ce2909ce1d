"""Everything that we can say of why a network predicts what it does at some sites."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from polliscape.explain.attributions import deletion_check, grad_cam, integrated_gradients
from polliscape.explain.pixels import pixel_table
from polliscape.io.cover import COVERS
from polliscape.io.sites import Sites


@dataclass(frozen=True)
class Explanation:
    pixels: pd.DataFrame
    # site, cover, percent, attribution (in log visits, against average cover)
    attributions: pd.DataFrame
    deletion: pd.DataFrame  # site, share, by_importance, at_random

    @classmethod
    def joined(cls, parts: Sequence["Explanation"]) -> "Explanation":
        tables = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*(pd.concat(each, ignore_index=True) for each in tables))


def explain_sites(cnn: Any, sites: Sites, seed: int = 0) -> Explanation:
    """Explain a fitted `VisitationCNN` at these sites."""
    names = sites.table.site.to_numpy()
    patches, average = cnn.tensor(sites.patches), cnn.tensor(cnn.mean_cover_[:, None, None])
    importance = grad_cam(cnn.network_, patches)
    attributions = pd.DataFrame(
        {
            "site": np.repeat(names, len(COVERS)),
            "cover": np.tile(COVERS, len(names)),
            "percent": sites.patches.mean(axis=(2, 3)).ravel(),
            "attribution": integrated_gradients(cnn.network_, patches, average)
            .sum(axis=(2, 3))
            .ravel(),
        }
    )
    deletion = deletion_check(cnn.network_, patches, importance, average, seed)
    deletion.insert(0, "site", names[deletion.pop("patch")])
    pixels = pixel_table(list(names), sites.patches, importance, sites.pixel_size_m)
    return Explanation(pixels, attributions, deletion)
