"""Maxent against maxent.jar, maxnet and elapid, on simulated species."""

import subprocess
import sys
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import elapid
import numpy as np
import pandas as pd
from measure import PEERS, ROOT, process, scratch, seconds, show, simulated_species, square_grid

import polliscape as ps
from polliscape.io.geotiff import write_geotiff
from polliscape.sdm.samples import Sample
from polliscape.sdm.validation import cross_validate, null_aucs

REPEATS = 3  # the jar fits this many copies in one process, so that Java's start-up is shared


def jar(X: pd.DataFrame, y: np.ndarray, features: str, folder: Path) -> tuple[float, float]:
    table = pd.DataFrame({"x": range(len(X)), "y": 0}).join(X)
    copies = pd.concat({f"copy{at}": table[y == 1] for at in range(REPEATS)}, names=["species"])
    copies.droplevel(1).to_csv(folder / "presences.csv")
    table[y == 0].set_axis(pd.Index(["background"] * (y == 0).sum(), name="species")).to_csv(
        folder / "background.csv"
    )
    classes = ["noautofeature", "nolinear", "noquadratic", "noproduct"] * (features == "h")
    quiet = [
        "autorun",
        "novisible",
        "nowarnings",
        "noplots",
        "nopictures",
        "nooutputgrids",
        "noaskoverwrite",
        "noremoveduplicates",
    ]
    took, _ = process(
        PEERS / "maxent/lib/jvm/bin/java",
        "-Djava.awt.headless=true",
        "-jar",
        PEERS / "maxent/lib/R/library/dismo/java/maxent.jar",
        f"samplesfile={folder}/presences.csv",
        f"environmentallayers={folder}/background.csv",
        f"outputdirectory={folder}",
        "threads=2",
        *quiet,
        *classes,
    )
    return took / REPEATS, pd.read_csv(folder / "maxentResults.csv")["Regularized training gain"][0]


def maxnet(X: pd.DataFrame, y: np.ndarray, features: str, folder: Path) -> float:
    X.assign(present=y).to_csv(folder / "both.csv", index=False)
    command = [
        PEERS / "maxent/bin/Rscript",
        ROOT / "benchmarks/maxnet.R",
        folder / "both.csv",
        features,
    ]
    return float(subprocess.check_output(command, stderr=subprocess.DEVNULL))


def fitting(folder: Path) -> Iterator[dict[str, Any]]:
    for features in ("h", "auto"):
        for presences in (30, 500, 5000):
            X, y = simulated_species(presences, seed=presences)
            model = ps.Maxent(features).fit(X, y)
            ours = seconds(model.fit, X, y, repeats=7)
            (jar_s, jar_gain), maxnet_s = (
                jar(X, y, features, folder),
                maxnet(X, y, features, folder),
            )
            yield {
                "features": features,
                "presences": presences,
                "ours_s": ours,
                "x_jar": jar_s / ours,
                "x_maxnet": maxnet_s / ours,
                "gain": model.gain_,
                "jar_gain": jar_gain,
            }


def predicting(folder: Path) -> Iterator[dict[str, Any]]:
    X, y = simulated_species(250)
    ours = ps.Maxent("h").fit(X, y)
    peers = {
        hinges: elapid.MaxentModel(["hinge"], n_hinge_features=hinges).fit(X.to_numpy(), y)
        for hinges in (10, 50)
    }
    # Only the small size is timed in memory, where elapid takes over 10 GB a million cells.
    cells = X.sample(467**2, replace=True, random_state=0)
    ours_s = seconds(ours.predict, cells, repeats=5)
    yield {"route": "memory", "cells": len(cells), "ours_s": ours_s} | {
        f"x_{hinges}_hinges": seconds(peer.predict, cells.to_numpy(), repeats=3) / ours_s
        for hinges, peer in peers.items()
    }
    stack = folder / "stack.tif"
    for side, hinge_counts in {467: (10, 50), 1400: (10,)}.items():
        cells, grid = X.sample(side**2, replace=True, random_state=0), square_grid(side, 500)
        write_geotiff(stack, {name: cells[name].to_numpy().reshape(grid.shape) for name in X}, grid)
        ours_s = seconds(ps.predict_raster, ours, stack, folder / "ours.tif", repeats=5)
        apply = partial(elapid.apply_model_to_rasters, quiet=True)
        paths = [str(stack)], str(folder / "theirs.tif")
        yield {"route": "files", "cells": len(cells), "ours_s": ours_s} | {
            f"x_{hinges}_hinges": seconds(apply, peers[hinges], *paths, repeats=3) / ours_s
            for hinges in hinge_counts
        }


def paper_workload() -> None:
    for seed, presences in enumerate(np.geomspace(12, 2096, 28).astype(int)):
        X, y = simulated_species(presences, seed)
        sample = Sample(X, np.zeros((len(X), 2)), y == 1, 1 - y)
        cross_validate(ps.Maxent("h"), sample, sample.random_folds(10, 0))
        null_aucs(ps.Maxent("h"), Sample(X, sample.xy, y == 0, 1 - y), presences)


def large_raster(folder: Path) -> dict[str, Any]:
    X, y = simulated_species(250)
    ps.Maxent("h").fit(X, y).save(folder / "model.json")
    grid = square_grid(4000, 100)
    for name in X:
        write_geotiff(
            folder / f"{name}.tif",
            {name: np.resize(X[name].to_numpy(np.float32), grid.shape)},
            grid,
        )
    code = (
        "import sys, polliscape as ps; ps.predict_raster(ps.Maxent.load(sys.argv[1]), sys.argv[3:],"
        " sys.argv[2])"
    )
    took, peak_mb = process(
        sys.executable,
        "-c",
        code,
        folder / "model.json",
        folder / "out.tif",
        *folder.glob("v*.tif"),
    )
    return {"cells": 4000**2, "seconds": took, "peak_mb": peak_mb}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with scratch() as folder:
        show("One fit, 19 predictors and 5,000 background (simulated)", fitting(folder))
        show("Predicting against elapid (simulated)", predicting(folder))
        show("Predicting a large raster, whole process (simulated)", [large_raster(folder)])
    show(
        "28 species x 10 folds x 11 real and null sets (simulated)",
        [{"seconds": seconds(paper_workload)}],
    )
