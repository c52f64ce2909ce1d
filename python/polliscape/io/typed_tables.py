"""Tables whose cells have types: Excel, Parquet, and the attributes of point layers."""

from collections.abc import Callable, Sequence
from pathlib import Path

import pandas as pd

from polliscape.errors import InputError

_VECTOR_SUFFIXES = (".gpkg", ".shp", ".geojson")
TYPED_SUFFIXES = (".xlsx", ".parquet", *_VECTOR_SUFFIXES)
_MAX_TITLE_ROWS = 20


def read_typed(
    path: Path, header_score: Callable[[Sequence[str]], int]
) -> tuple[pd.DataFrame, str | None]:
    """The table, indexed by row number, and the coordinate system of any points."""
    suffix, crs = path.suffix.lower(), None
    if suffix == ".xlsx":
        return _best_sheet(path, header_score), None
    if suffix == ".parquet":
        frame = pd.read_parquet(path, dtype_backend="pyarrow")
    else:
        from polliscape.io.vectors import read_vector

        layer = read_vector(path)
        centres = layer.geometry.representative_point()
        attributes = layer.drop(columns=layer.geometry.name).filter(regex="(?i)^(?!(x|y)$)")
        frame, crs = attributes.assign(x=centres.x, y=centres.y), layer.crs.to_wkt()
    return frame.set_axis(range(1, len(frame) + 1)).rename(columns=str), crs


def as_text(values: pd.Series) -> pd.Series:
    """Cells as a text file would hold them; floats keep every digit."""
    return values.astype("str").mask(values.isna())


def _best_sheet(path: Path, header_score: Callable[[Sequence[str]], int]) -> pd.DataFrame:
    sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=object, keep_default_na=False)
    best = {}
    for name, sheet in sheets.items():
        rows = [[str(cell) for cell in row] for row in sheet.head(_MAX_TITLE_ROWS).to_numpy()]
        scores = list(map(header_score, rows))
        if rows:
            at = scores.index(max(scores))
            best[name] = (max(scores), sheet.iloc[at + 1 :].set_axis(rows[at], axis=1))
    top = max((score for score, _ in best.values()), default=0)
    chosen = [name for name, (score, _) in best.items() if score == top]
    if not chosen or (top and len(chosen) > 1):
        raise InputError(f"Expected one sheet with the table in {path}, found {chosen or 'none'}.")
    table = best[chosen[0]][1]
    return table.set_axis(table.index + 1)
