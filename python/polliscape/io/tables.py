"""The one reader of users' tables, and the one writer of ours."""

import csv
import io
import re
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from polliscape.errors import InputError
from polliscape.io.typed_tables import TYPED_SUFFIXES, as_text, read_typed

MAX_ROWS = 20_000_000
_MISSING = ["", "NA", "N/A", "#N/A", "n/a", "NaN", "nan", "NULL", "null", "\\N"]
_DELIMITERS = "\t;,|"
_MAX_TITLE_LINES = 20
_THOUSANDS_OR_DECIMAL = r"[+-]?[1-9]\d{0,2}[.,]\d{3}"
_SPACES = " \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"
# Numbers with their thousands set apart, by the marks that do so.
_GROUPED = {
    marks: rf"[+-]?[1-9]\d{{0,2}}(?:[{marks}]\d{{3}})+(?:[{decimal}]\d+)?"
    for marks, decimal in ((",", "."), (".", ","), (_SPACES, ".,"))
}


@dataclass(frozen=True)
class Table:
    """The wanted columns of a file, as text, indexed by spreadsheet row number."""

    source: str
    cells: pd.DataFrame
    delimiter: str
    crs: str | None = None  # of a vector layer, whose points are the columns x and y
    headers: Mapping[str, str] = field(default_factory=dict)  # as the file has them

    def __contains__(self, column: str) -> bool:
        return column in self.cells

    def __len__(self) -> int:
        return len(self.cells)

    def text(self, column: str, *, complete: bool = False) -> pd.Series:
        """A column of text; all missing when the file lacks the column."""
        if column not in self:
            return pd.Series(index=self.cells.index, dtype="str")
        if complete:
            self.refuse(self.cells[column].isna(), column, "is empty")
        return self.cells[column]

    def numbers(self, column: str, *, complete: bool = False, whole: bool = False) -> pd.Series:
        """A column of numbers, written with a decimal point or a decimal comma."""
        text = self.text(column, complete=complete)
        values = _plain_numbers(text) if self.delimiter != ";" else None
        if values is None:
            values = self._typed_numbers(text, column)
        self.refuse(text.notna() & ~np.isfinite(values), column, "is not a number")
        if whole:
            self.refuse(values % 1 > 0, column, "is not a whole number")
        return values

    def _typed_numbers(self, text: pd.Series, column: str) -> pd.Series:
        text = text.str.replace("\N{MINUS SIGN}", "-")
        doubtful = text.str.fullmatch(_THOUSANDS_OR_DECIMAL)
        for mark, pattern in _GROUPED.items():
            grouped = text.str.fullmatch(pattern) & ~doubtful
            if grouped.any():
                if mark in ",.":  # then it separates thousands in every row
                    grouped |= doubtful & text.str.contains(mark, regex=False)
                text = text.mask(grouped, text.str.replace(f"[{mark}]", "", regex=True))
        for mark, usual_delimiters in ((",", ";"), (".", ",\t|")):
            marked = text.str.contains(mark, regex=False)
            known_as_decimal = self.delimiter in usual_delimiters or (marked & ~doubtful).any()
            if not known_as_decimal:
                problem = f"could be a decimal or hold a thousands '{mark}'; write it without one"
                self.refuse(marked & doubtful, column, problem)
        text = text.str.replace(",", ".")
        values = _plain_numbers(text)
        return pd.to_numeric(text, errors="coerce").astype(float) if values is None else values

    def refuse(self, is_bad: pd.Series, column: str, problem: str) -> None:
        """Raise an error that names the first bad row, if there is one."""
        if not is_bad.any():
            return
        row = is_bad.idxmax()
        value = self.cells.at[row, column]
        shown = "the cell" if pd.isna(value) else f"'{value}'"
        others = f" ({is_bad.sum() - 1:,} more rows like it)" if is_bad.sum() > 1 else ""
        header = self.headers.get(column, column)
        raise InputError(f"{self.source}, row {row}, column '{header}': {shown} {problem}{others}.")


def read_table(
    path: Path,
    columns: Mapping[str, Sequence[str]],
    *,
    required: Sequence[str] = (),
    keep_others: bool = False,
) -> Table:
    """Read delimited UTF-8 text (plain or zipped), Excel, Parquet or a vector layer's attributes.

    `columns` maps each name wanted to the headers that may hold it, best first. Headers match
    whatever their case, spaces and punctuation. Other columns are dropped, unless `keep_others`
    keeps them under their lower-case names.
    """
    source, delimiter, crs = str(path), ",", None
    choose = partial(_match_columns, source, columns=columns, required=required, others=keep_others)
    try:
        if path.suffix.lower() in TYPED_SUFFIXES:
            typed, crs = read_typed(path, partial(_header_score, columns))
            _check_size(len(typed))
            positions = choose(header := list(typed.columns))
            cells = pd.DataFrame(
                {name: as_text(typed.iloc[:, at]) for name, at in positions.items()}
            )
        else:
            with _open(path) as stream:
                text = io.TextIOWrapper(stream, encoding="utf-8-sig")
                title_lines, delimiter, header = _find_header(text, columns)
            with _open(path) as stream:
                cells = _read_cells(
                    stream, title_lines + 1, delimiter, header, positions := choose(header)
                )
    except InputError:
        raise
    except UnicodeDecodeError as error:
        raise InputError(f"{source} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
    except (OSError, ValueError, RuntimeError, zipfile.BadZipFile, csv.Error) as error:
        advice = " Save it as 'CSV UTF-8'." if "UTF8" in str(error) else ""
        raise InputError(f"Cannot read {source}: {error}.{advice}") from error
    cells = cells.apply(lambda column: column.str.strip())
    cells = cells.mask(cells.isin(_MISSING))
    cells = cells.dropna(how="all")
    if cells.empty:
        raise InputError(f"{source} has a header but no rows.")
    headers = {name: header[at].strip() for name, at in positions.items()}
    return Table(source, cells, delimiter, crs, headers)


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    """Write a table whose text a spreadsheet cannot take for a formula."""

    def guarded(values: pd.Series) -> pd.Series:
        return values.astype("str").str.replace(r"^([=+\-@\t\r])", r"'\1", regex=True)

    safe = frame.copy()
    for column in frame.select_dtypes(exclude=["number", "bool"]):
        safe[column] = guarded(frame[column])
    safe.to_csv(path, index=False, header=list(guarded(frame.columns.to_series())))


def header_key(header: str) -> str:
    """A header without its case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", header.casefold())


def _plain_numbers(text: pd.Series) -> pd.Series | None:
    """The quick way, for a column in which every cell is a bare number."""
    try:
        values = pa.array(text, pa.large_string(), from_pandas=True).cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    return pd.Series(np.array(values), text.index, name=text.name)


@contextmanager
def _open(path: Path) -> Iterator[IO[bytes]]:
    if path.suffix.lower() != ".zip":
        with path.open("rb") as stream:
            yield stream
        return
    with zipfile.ZipFile(path) as archive, archive.open(_table_in(archive)) as stream:
        yield stream


def _table_in(archive: zipfile.ZipFile) -> str:
    names = archive.namelist()
    if "occurrence.txt" in names:  # the core table of a Darwin Core archive
        return "occurrence.txt"
    tables = [
        name
        for name in names
        if name.lower().endswith((".csv", ".tsv", ".txt")) and not name.startswith("__MACOSX/")
    ]
    if len(tables) != 1:
        raise InputError(
            f"Expected one table in {archive.filename}, found {len(tables)}. "
            "Unzip it and name the table itself."
        )
    return tables[0]


def _header_score(columns: Mapping[str, Sequence[str]], cells: Sequence[str]) -> int:
    wanted = {header_key(header) for headers in columns.values() for header in headers}
    return len(wanted.intersection(map(header_key, cells)))


def _check_size(rows: int) -> None:
    if rows > MAX_ROWS:
        raise ValueError(f"it has more than the limit of {MAX_ROWS:,} rows")


def _find_header(text: IO[str], columns: Mapping[str, Sequence[str]]) -> tuple[int, str, list[str]]:
    """The line and the delimiter that yield the most of the wanted headers."""
    readings = [
        (number, delimiter, next(csv.reader([line], delimiter=delimiter)))
        for number, line in enumerate(islice(text, _MAX_TITLE_LINES))
        for delimiter in _DELIMITERS
    ]
    return max(
        readings,
        key=lambda reading: (
            _header_score(columns, reading[2]),
            -reading[0],
            len(reading[2]),
        ),
        default=(0, ",", []),
    )


def _match_columns(
    source: str,
    header: list[str],
    columns: Mapping[str, Sequence[str]],
    required: Sequence[str],
    others: bool,
) -> dict[str, int]:
    keys = [header_key(name) for name in header]
    positions = {}
    for name, headers in columns.items():
        key = next((key for key in map(header_key, headers) if key in keys), None)
        if key is not None and keys.count(key) > 1:
            raise InputError(f"{source} has two columns called '{header[keys.index(key)]}'.")
        if key is not None:
            positions[name] = keys.index(key)
        elif name in required:
            expected = " or ".join(f"'{header}'" for header in headers)
            found = ", ".join(header[:30]) or "nothing"
            raise InputError(f"{source}: expected a column {expected}, found {found}.")
    for at, name in enumerate(header if others else []):
        if keys[at] and at not in positions.values():
            if keys.count(keys[at]) > 1:
                raise InputError(f"{source} has two columns called '{name}'.")
            positions["_".join(name.lower().split())] = at
    return positions


def _read_cells(
    stream: IO[bytes], skipped: int, delimiter: str, header: list[str], positions: dict[str, int]
) -> pd.DataFrame:
    # GBIF never quotes, so there a quotation mark is part of the value.
    unquoted = delimiter == "\t" and "gbifid" in map(header_key, header)
    used = sorted({str(position) for position in positions.values()})
    reader = pyarrow.csv.open_csv(
        stream,
        pyarrow.csv.ReadOptions(
            skip_rows=skipped,
            column_names=[str(position) for position in range(len(header))],
            use_threads=False,
        ),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter,
            quote_char=False if unquoted else '"',
            newlines_in_values=not unquoted,
            ignore_empty_lines=False,
            invalid_row_handler=lambda row: "error" if row.text.strip(delimiter + " ") else "skip",
        ),
        pyarrow.csv.ConvertOptions(
            include_columns=used, column_types=dict.fromkeys(used, pa.string())
        ),
    )
    batches, rows = [], 0
    for batch in reader:
        batches.append(batch)
        rows += len(batch)
        _check_size(rows)
    raw = pa.Table.from_batches(batches, reader.schema).to_pandas()
    cells = pd.DataFrame({name: raw[str(at)] for name, at in positions.items()})
    cells.index += skipped + 1
    return cells
