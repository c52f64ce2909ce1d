"""maxent.jar's samples-with-data (SWD) tables."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from polliscape.errors import InputError, did_you_mean
from polliscape.io.tables import read_table

_NODATA = -9999


def read_swd(path: str | Path, *, categorical: Sequence[str] = ()) -> pd.DataFrame:
    """Read `species`, `x`, `y` and the predictors, which keep their names.

    Rows with a missing predictor are left out, and counted in the result's `attrs["dropped"]`.
    """
    table = read_table(Path(path), {"species": ("species",)}, keep_others=True)
    headers = list(table.headers.values())
    if len(headers) < 4 or {"x", "y"} & set(table.cells.columns[3:]):
        raise InputError(f"{path}: expected species, x, y and then predictors, found {headers}.")
    for name in set(categorical) - set(headers):
        raise InputError(f"{path} has no predictor '{name}'.{did_you_mean(name, headers)}")
    first, *rest = table.cells
    numbers = pd.concat(map(table.numbers, rest), axis=1, keys=["x", "y", *headers[3:]])
    predictors = numbers.iloc[:, 2:]
    complete = (predictors.notna() & (predictors != _NODATA)).all(axis=1)
    numbers.insert(0, "species", table.text(first, complete=True))
    samples = (
        numbers[complete].astype(dict.fromkeys(categorical, "category")).reset_index(drop=True)
    )
    samples.attrs["dropped"] = (
        {} if complete.all() else {"a missing predictor": int((~complete).sum())}
    )
    return samples
