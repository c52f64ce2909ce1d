"""Users' names for things, made safe as file names."""

import re
import unicodedata
from collections.abc import Iterable

_MAX_STEM_LENGTH = 60


def file_stems(names: Iterable[str], reserved: Iterable[str] = ()) -> dict[str, str]:
    """A distinct lower-case ASCII file stem for each name."""
    stems: dict[str, str] = {}
    taken = set(reserved)
    for name in names:
        plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower()
        base = re.sub(r"[^a-z0-9]+", "_", plain).strip("_")[:_MAX_STEM_LENGTH] or "unnamed"
        stem, copy = base, 1
        while stem in taken:
            copy += 1
            stem = f"{base}_{copy}"
        taken.add(stem)
        stems[name] = stem
    return stems
