"""A scenario and a priority map for InVEST's Willamette sample.

Usage: python examples/willamette.py FOLDER

FOLDER holds landcover.tif, biophysical.csv and guilds.csv.
"""

import sys
from pathlib import Path

import geopandas as gpd
import numpy as np
import shapely

import polliscape as ps
from polliscape.io.geotiff import write_geotiff

CROP_CODES = (73, 92)  # berries and vineyards; orchards
HABITAT_CODE = 53  # closed hardwood forest


def main(sample: Path, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    landcover = ps.Layer.find(sample / "landcover.tif")
    grid = landcover.grid
    is_crop = np.isin(landcover.read(grid, grid.whole), CROP_CODES)
    write_geotiff(folder / "fruit.tif", {"fruit": is_crop}, grid)

    # A strip of 150 x 3,000 m, through the row that has the most fruit.
    row = is_crop.sum(axis=1).argmax()
    x, y = grid.coordinates(row, np.median(np.flatnonzero(is_crop[row])))
    strip = shapely.box(x - 1500, y - 75, x + 1500, y + 75)
    changes = gpd.GeoDataFrame({"lucode": [HABITAT_CODE]}, geometry=[strip], crs=grid.crs)
    changes.to_file(folder / "strip.gpkg")

    # The half-saturation and the dependence on pollinators are illustrative.
    fruit = {
        "name": "Fruit",
        "file": folder / "fruit.tif",
        "season": "spring",
        "half_sat": 0.1,
        "p_dep": 0.65,
    }
    lonsdorf = {
        "landcover": sample / "landcover.tif",
        "biophysical": sample / "biophysical.csv",
        "guilds": sample / "guilds.csv",
        "crops": [fruit],
        "changes": folder / "strip.gpkg",
        "credit": True,
        "priority": HABITAT_CODE,
    }
    print(ps.run_study({"title": "Fruit in the Willamette valley", "lonsdorf": lonsdorf}, folder))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path("results/willamette"))
