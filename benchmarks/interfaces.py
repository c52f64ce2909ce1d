"""Each command through each interface, on a small input and on one ten times the usual size.

All inputs are simulated. Python is timed in a warm process; the others as whole processes.
"""

import contextlib
import io
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from measure import POLLISCAPE, ROOT, process, scratch, seconds, show

import polliscape as ps
from polliscape.cli import app
from polliscape.datasets.simulated import SimulatedLandscape

SIZES = {"small": (5200, 240, 60), "large": (5_000_000, 10_000, 1662)}  # records, sites, explained


def write_inputs(folder: Path, records: int, sites: int) -> None:
    landscape = SimulatedLandscape(seed=1)
    landscape.write(folder)
    for name, count, spread in (("records", records, 0.01), ("sites", sites, 0.002)):
        table = pd.read_csv(folder / f"{name}.csv")
        if count > len(table):
            table = table.sample(count, replace=True, random_state=0)
            table[["longitude", "latitude"]] += (
                np.random.default_rng(0).normal(0, spread, (count, 2)).round(5)
            )
            table.to_csv(folder / f"{name}.csv", index=False)


def sweep(folder: Path, size: str) -> Iterator[dict[str, Any]]:
    records, sites, explained = SIZES[size]
    write_inputs(folder, records, sites)
    cover, at_sites = ["--cover", folder / "cover.tif"], ["--sites", folder / "sites.csv"]
    model, pixels = (
        ["--model", folder / "train/visitation/model.safetensors"],
        folder / "explain/importance/pixels.parquet",
    )
    commands = {
        "sdm": [
            "sdm",
            "--records",
            folder / "records.csv",
            "--predictors",
            folder / "environment.tif",
            "--species",
            "Virtualis media",
        ],
        "service": [
            "service",
            "--source",
            folder / "sdm/distribution/source/virtualis_media.tif",
            "--distance-m",
            2000,
        ],
        "train": ["train", *cover, *at_sites, "--covariate", "temperature_c", "--folds", 3],
        "predict": ["predict", *model, *cover, *at_sites],
        "map": ["predict", *model, *cover],
        "explain": ["explain", *model, *cover, *at_sites, "--max-sites", explained],
        "glmm": ["glmm", pixels],
    }
    for name, arguments in commands.items():
        if size == "large" and name in ("service", "map"):  # rasters have their own benchmarks
            continue
        command_s, peak_mb = process(POLLISCAPE, *arguments, "--out", folder / name)
        row = {"size": size, "work": name, "command_s": command_s, "peak_mb": peak_mb}
        if size == "small":
            row["python_s"] = min(seconds(in_python, arguments, folder) for _ in range(2))
        if size == "small" and name == "glmm":
            row["rscript_s"] = process("Rscript", ROOT / "R/run.R", pixels, folder / "from_r")[0]
        yield row
    yield {
        "size": size,
        "work": "read records",
        "python_s": seconds(ps.read_occurrences, folder / "records.csv"),
    }


def in_python(arguments: list[Any], folder: Path) -> None:
    with contextlib.redirect_stdout(None), contextlib.redirect_stderr(io.StringIO()):
        app([*map(str, arguments), "--out", tempfile.mkdtemp(dir=folder)], standalone_mode=False)


if __name__ == "__main__":
    for size in sys.argv[1:] or SIZES:
        with scratch() as folder:
            show(f"Interfaces, {size} (simulated)", sweep(folder, size))
    show(
        "Start-up",
        [
            {
                "help_s": process(POLLISCAPE, "--help")[0],
                "import_s": process(sys.executable, "-c", "import polliscape")[0],
            }
        ],
    )
