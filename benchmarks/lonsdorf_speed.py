"""`polliscape lonsdorf` against InVEST: whole processes, files in to files out."""

import json
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import rasterio
from measure import PEERS, POLLISCAPE, process, scratch, show, square_grid

import polliscape as ps

WILLAMETTE = Path(os.environ.get("POLLISCAPE_DATA", "")) / "willamette"
_INVEST = (
    "import json, sys; from natcap.invest.pollination import pollination\n"
    "if __name__ == '__main__': pollination.execute(json.load(open(sys.argv[1]))['args'])"
)


def simulated_inputs(folder: Path, side: int) -> Path:
    """Fields of 10 x 10 cells of 30 m, four guilds of 150 to 1,500 m, and two seasons."""
    folder.mkdir()
    generator, grid = np.random.default_rng(side), square_grid(side, 30)
    classes = (
        generator.integers(1, 9, (side // 10, side // 10), dtype=np.uint8)
        .repeat(10, 0)
        .repeat(10, 1)
    )
    profile = {
        "crs": grid.crs,
        "transform": grid.transform,
        "nodata": 0,
        "tiled": True,
        "compress": "lzw",
    }
    with rasterio.open(
        folder / "landcover.tif", "w", "GTiff", side, side, 1, dtype="uint8", **profile
    ) as file:
        file.write(classes, 1)
    seasons, substrates = ("spring", "summer"), ("cavity", "ground")
    land = [
        *(f"nesting_{each}_availability_index" for each in substrates),
        *(f"floral_resources_{each}_index" for each in seasons),
    ]
    bees = [
        *(f"nesting_suitability_{each}_index" for each in substrates),
        *(f"foraging_activity_{each}_index" for each in seasons),
    ]
    pd.DataFrame(
        generator.random((8, 4)).round(2), pd.Index(range(1, 9), name="lucode"), land
    ).to_csv(folder / "biophysical.csv")
    guilds = pd.DataFrame(
        generator.uniform(0.1, 1, (4, 4)).round(2), pd.Index(list("abcd"), name="species"), bees
    )
    guilds.assign(alpha=[150, 400, 800, 1500], relative_abundance=1).to_csv(folder / "guilds.csv")
    return folder


def parameter_file(inputs: Path, folder: Path, workers: int = -1) -> Path:
    arguments = {
        "landcover_raster_path": inputs / "landcover.tif",
        "landcover_biophysical_table_path": inputs / "biophysical.csv",
        "guild_table_path": inputs / "guilds.csv",
        "workspace_dir": folder / "invest",
        "n_workers": workers,
    }
    (folder / "run.invs.json").write_text(
        json.dumps({"args": arguments}, default=lambda path: str(path.absolute()))
    )
    return folder / "run.invs.json"


def ours(inputs: Path, folder: Path, interface: str = "command") -> tuple[float, float]:
    shutil.rmtree(folder / "ours", ignore_errors=True)
    if interface == "command":
        return process(
            POLLISCAPE, "lonsdorf", parameter_file(inputs, folder), "--out", folder / "ours"
        )
    code = "import sys, polliscape as ps; ps.lonsdorf(parameters=sys.argv[1], out=sys.argv[2])"
    return process(sys.executable, "-c", code, parameter_file(inputs, folder), folder / "ours")


def invest(inputs: Path, folder: Path, workers: int) -> float:
    shutil.rmtree(folder / "invest", ignore_errors=True)
    share = PEERS / "invest/share"
    return process(
        PEERS / "invest/bin/python",
        "-c",
        _INVEST,
        parameter_file(inputs, folder, workers),
        PROJ_DATA=f"{share}/proj",
        GDAL_DATA=f"{share}/gdal",
    )[0]


def against_invest(cases: dict[str, Path], folder: Path) -> Iterator[dict[str, Any]]:
    for name, inputs in cases.items():
        invest_s = min(invest(inputs, folder, workers) for workers in (-1, 2))
        python_s, command_s = (
            float(np.median([ours(inputs, folder, each)[0] for _ in range(3)]))
            for each in ("python", "command")
        )
        pairs = (
            [ps.Layer(each).preview(4000) for each in (path, folder / "ours" / path.name)]
            for path in (folder / "invest").glob("*.tif")
        )
        worst = max(np.nanmax(np.abs(theirs - own)) for theirs, own in pairs)
        yield {
            "landscape": name,
            "invest_s": invest_s,
            "python_s": python_s,
            "command_s": command_s,
            "times": invest_s / command_s,
            "largest_difference": worst,
        }


if __name__ == "__main__":
    with scratch() as folder:
        cases = {"simulated 3,000 x 3,000": simulated_inputs(folder / "small", 3000)}
        if WILLAMETTE.is_dir():
            cases["Willamette"] = WILLAMETTE
        show("Against InVEST at its best worker count", against_invest(cases, folder))
        runs = {
            side: ours(simulated_inputs(folder / str(side), side), folder)
            for side in (5000, 10_000)
        }
        show(
            "Size (simulated)",
            [
                {"side": side, "seconds": took, "peak_mb": peak}
                for side, (took, peak) in runs.items()
            ],
        )
