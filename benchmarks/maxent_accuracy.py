"""Maxent and the ensemble engine on the 144 NCEAS species, against maxent.jar's recorded scores."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import polliscape as ps

SHARED = Path(__file__).resolve().parents[2] / "shared"


def scores(engine: Any) -> pd.DataFrame:
    """The jar's gain and AUC for each species, beside this engine's."""
    reference = pd.read_csv(SHARED / "reference/maxent/nceas_scores.csv")
    with warnings.catch_warnings(action="ignore", category=ps.PolliscapeWarning):
        rows = [row for region in reference.region.unique() for row in _region(engine, region)]
    return reference.merge(pd.DataFrame(rows, columns=["species", "gain", "auc"]))


def share_of_gains_that_match(table: pd.DataFrame) -> float:
    return float(
        np.mean(
            abs(table.gain - table.regularized_gain)
            <= np.maximum(0.01, 0.03 * table.regularized_gain)
        )
    )


def _region(engine: Any, region: str) -> Iterator[tuple[str, float, float]]:
    folder = SHARED / "data/nceas"
    records, background = (
        pd.read_csv(folder / f"{region}train_{kind}.csv.gz") for kind in ("po", "bg")
    )
    names = list(records.columns[6:])
    tests = [
        (pd.read_csv(path), pd.read_csv(path.with_name(path.name.replace("_env", "_pa"))))
        for path in folder.glob(f"{region}test_env*")
    ]
    for species, presences in records.groupby("spid"):
        both = pd.concat([presences, background])
        model = engine.fit(
            both[names].astype(
                {name: "category" for name in ("ontveg", "vegsys", "calc") if name in names}
            ),
            both.occ,
        )
        sites, found = next(pair for pair in tests if species in pair[1])
        yield (
            species,
            getattr(model, "gain_", np.nan),
            roc_auc_score(found[species], model.predict(sites[names])),
        )


if __name__ == "__main__":
    if not SHARED.is_dir():
        raise SystemExit(f"Skipped: this needs the NCEAS data and the jar's scores in {SHARED}.")
    maxent, ensemble = scores(ps.Maxent()), scores(ps.MaxentForest())
    print(f"Gains within 3% (or 0.01) of the jar's: {share_of_gains_that_match(maxent):.1%}")
    print(
        f"Mean test AUC: jar {maxent.test_auc.mean():.4f}, Maxent {maxent.auc.mean():.4f}, ensemble"
        f" {ensemble.auc.mean():.4f}"
    )
