"""Figures in words, for the sections on distributions."""

import pandas as pd

MOST_COLUMNS = 8


def span(values: pd.Series) -> str:
    """'0.61 to 0.84', or one figure if the ends print alike."""
    if values.isna().all():
        return "undefined"
    return " to ".join(dict.fromkeys(f"{value:z.2f}" for value in (values.min(), values.max())))


def with_interval(row: pd.Series, column: str, style: str = "z.2f", lead: str = "") -> str:
    """A figure and any interval, as "0.31 (0.29 to 0.33)". `lead` opens the brackets."""
    value, lower, upper = row[[column, f"{column}_lower", f"{column}_upper"]]
    if pd.isna(value):
        return "n/a"
    ends = "" if pd.isna(lower) else f" ({lead}{lower:{style}} to {upper:{style}})"
    return f"{value:{style}}{ends}"


def capitalised(text: str) -> str:
    """`text` with a capital first letter, unless its first word has its own, as pH does."""
    return text if text[1:2].isupper() else text[:1].upper() + text[1:]


def by_region_table(
    rows: pd.DataFrame, species: list[str], column: str, style: str
) -> pd.DataFrame:
    """A row for each region, and a column with intervals for each of the first `species`."""
    rows = rows[rows.species.isin(species[:MOST_COLUMNS])]
    cells = [with_interval(row, column, style) for _, row in rows.iterrows()]
    table = rows.assign(text=cells).pivot(index="region", columns="species", values="text")
    table = table.loc[rows.region.unique(), species[:MOST_COLUMNS]]
    return table.rename(index=capitalised).rename_axis(index="Region", columns=None).reset_index()
