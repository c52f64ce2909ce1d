"""The pieces that a report is made of. All text is plain, and is escaped when the page is made."""

from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Picture:
    path: Path
    caption: str


@dataclass(frozen=True)
class Rows:
    table: pd.DataFrame
    caption: str
    folded: bool = False


@dataclass(frozen=True)
class MapLayer:
    """A coloured image for the map that the reader can pan and zoom."""

    title: str
    path: Path
    width_km: float
    aspect: float  # ground height over width
    colours: tuple[str, ...]
    limits: tuple[float, float]


@dataclass
class Section:
    title: str
    alerts: list[str] = field(default_factory=list)  # at the very top of the report
    findings: list[str] = field(default_factory=list)
    blocks: list[str | Heading | Picture | Rows] = field(default_factory=list)
    layers: list[MapLayer] = field(default_factory=list)
    methods: list[str] = field(default_factory=list)
    leads_map: bool = False  # whether the map opens on this section's first layer

    def add(self, *blocks: str | Heading | Picture | Rows) -> None:
        self.blocks += blocks


def counts_table(counts: dict[str, int], what: str) -> pd.DataFrame:
    return pd.DataFrame({"reason": list(counts), what: list(counts.values())})


def in_words(names: list[str], most: int = 4) -> str:
    """'a, b and c', or 'a, b, c and 5 more'."""
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
