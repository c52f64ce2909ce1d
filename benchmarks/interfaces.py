"""Each command through each interface, on a small input and on one ten times the usual size.

All inputs are simulated. Python is timed in a warm process; the others as whole processes.
"""

import contextlib
import io
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from lonsdorf_speed import simulated_inputs
from measure import POLLISCAPE, ROOT, process, scratch, seconds, show, square_grid

import polliscape as ps
from polliscape.cli import app
from polliscape.datasets.simulated import SimulatedLandscape
from polliscape.io.geotiff import write_geotiff


class Size(NamedTuple):
    records: int
    sites: int
    explained: int  # sites, of 361 pixels each
    side: int  # of the rasters that are mapped


SIZES = {"small": Size(5200, 240, 60, 500), "large": Size(5_000_000, 10_000, 1662, 3000)}


def write_inputs(folder: Path, size: Size) -> None:
    generator, shape = np.random.default_rng(0), (size.side, size.side)
    SimulatedLandscape(seed=1).write(folder)
    for name, count, spread in (("records", size.records, 0.01), ("sites", size.sites, 0.002)):
        table = pd.read_csv(folder / f"{name}.csv")
        if count > len(table):
            table = table.sample(count, replace=True, random_state=0)
            table[["longitude", "latitude"]] += generator.normal(0, spread, (count, 2)).round(5)
            table.to_csv(folder / f"{name}.csv", index=False)
    covers = ps.Layer.named(folder / "cover.tif")
    repeated = {name: np.resize(layer.preview(), shape) for name, layer in covers.items()}
    write_geotiff(folder / "region.tif", repeated, square_grid(size.side, 100))
    for name, values in (("source", generator.random(shape)), ("crop", np.tri(size.side))):
        write_geotiff(folder / f"{name}.tif", {name: values}, square_grid(size.side, 30))
    simulated_inputs(folder / "invest", size.side)


def commands(size: Size) -> dict[str, str]:
    """Each piece of work writes to a folder of its own name, and may read an earlier one's."""
    model = "--model train/visitation/model.safetensors"
    sites = "--cover cover.tif --sites sites.csv"
    lonsdorf = (
        "lonsdorf --landcover invest/landcover.tif --biophysical invest/biophysical.csv --guilds"
        " invest/guilds.csv --crop crop.tif --season spring --half-sat 0.1 --p-dep 0.5"
    )
    return {
        "sdm": "sdm --records records.csv --predictors environment.tif",
        "service": "service --source source.tif --distance-m 2000 --crop crop.tif",
        "lonsdorf": lonsdorf,
        "what-if": f"{lonsdorf} --credit --priority 1",
        "train": f"train {sites} --covariate temperature_c --folds 3",
        "predict": f"predict {model} {sites}",
        "map": f"predict {model} --cover region.tif",
        "explain": f"explain {model} {sites} --max-sites {size.explained}",
        "glmm": "glmm explain/importance/pixels.parquet",
    }


def sweep(size: Size, repeats: int) -> Iterator[dict[str, Any]]:
    write_inputs(Path(), size)
    for name, command in commands(size).items():
        arguments = command.split()
        command_s, peak_mb = process(POLLISCAPE, *arguments, "--out", name)
        python_s = min(seconds(in_python, arguments) for _ in range(repeats))
        row = {"work": name, "command_s": command_s, "peak_mb": peak_mb, "python_s": python_s}
        if name == "glmm":
            row["rscript_s"] = process("Rscript", ROOT / "R/run.R", arguments[1], "from-r")[0]
        yield row


def in_python(arguments: list[str]) -> None:
    with (
        tempfile.TemporaryDirectory(dir=Path()) as out,
        contextlib.redirect_stdout(None),
        contextlib.redirect_stderr(io.StringIO()),
    ):
        app([*arguments, "--out", out], standalone_mode=False)


if __name__ == "__main__":
    for label in sys.argv[1:] or SIZES:
        with scratch() as folder, contextlib.chdir(folder):
            show(f"Interfaces, {label} (simulated)", sweep(SIZES[label], 1 + (label == "small")))
    help_s, _ = process(POLLISCAPE, "--help")
    import_s, _ = process(sys.executable, "-c", "import polliscape")
    show("Start-up", [{"help_s": help_s, "import_s": import_s}])
