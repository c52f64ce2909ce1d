"""The files that a study names, with their checksums."""

import contextlib
import hashlib
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

from polliscape.errors import InputError, did_you_mean
from polliscape.io.cache import user_cache
from polliscape.io.rasters import open_raster

EXAMPLE_PREFIX = "example:"
_SIMULATED = "simulated/"
_SIDECARS = {
    ".shp": (".dbf", ".prj", ".shx", ".cpg"),
    ".asc": (".prj",),
    ".tif": (".tfw",),
    ".gpkg": (".gpkg-wal",),
}


@dataclass(frozen=True)
class InputFile:
    given: str  # as the study has it
    path: Path
    sha256: str  # of the file, and of any that it draws on
    credit: str = ""

    @classmethod
    def locate(cls, given: str, folder: Path) -> "InputFile":
        """A path relative to `folder`, or an `example:` file, fetched or made if need be."""
        name, credit = given.removeprefix(EXAMPLE_PREFIX), ""
        if given.startswith(EXAMPLE_PREFIX + _SIMULATED):
            path = _simulated_file(name.removeprefix(_SIMULATED))
        elif given.startswith(EXAMPLE_PREFIX):
            from polliscape.datasets.sources import fetch, source_named

            path, credit = fetch(source_named(name)), source_named(name).credit
        else:
            path = Path(os.path.normpath((folder / Path(given).expanduser()).absolute()))
        if not path.is_file():
            siblings = [each.name for each in path.parent.iterdir()] if path.parent.is_dir() else []
            raise InputError(f"there is no file {path}.{did_you_mean(path.name, siblings)}")
        return cls(given, path, _checksum(path), credit)


def is_simulated(path: Path) -> bool:
    """Whether the file carries the label that we put on simulated data, and on results from it."""
    suffix = path.suffix.lower()
    if suffix == ".csv":
        with path.open("rb") as stream:
            return b"simulated" in stream.readline(10_000).strip().split(b",")
    if suffix == ".tif":
        with contextlib.suppress(InputError), open_raster(path) as raster:  # reported later
            return raster.is_simulated
    if suffix == ".parquet":
        import pyarrow.parquet

        with contextlib.suppress(ValueError):
            return "simulated" in pyarrow.parquet.read_schema(path).names
    if suffix == ".safetensors":
        from safetensors import SafetensorError, safe_open

        with contextlib.suppress(SafetensorError), safe_open(path, "numpy") as file:
            return '"simulated": true' in (file.metadata() or {}).get("polliscape", "")
    return False


def file_checksum(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _checksum(path: Path) -> str:
    others = [path.with_suffix(suffix) for suffix in _SIDECARS.get(path.suffix.lower(), ())]
    others.append(path.with_name(path.name + ".aux.xml"))
    try:
        if path.suffix.lower() == ".vrt":
            import rasterio

            with rasterio.open(path) as dataset:
                others += map(Path, dataset.files[1:])
        digests = [file_checksum(path), *(_checksum(other) for other in others if other.is_file())]
    except OSError as error:
        raise InputError(f"cannot read {path}: {error}") from error
    return (
        digests[0] if len(digests) == 1 else hashlib.sha256("".join(digests).encode()).hexdigest()
    )


def _simulated_file(name: str) -> Path:
    from polliscape.datasets import simulated

    if name not in simulated.FILES:
        raise InputError(
            f"there is no simulated file '{name}'.{did_you_mean(name, simulated.FILES)}"
        )
    folder = user_cache() / f"simulated-{file_checksum(Path(simulated.__file__))[:12]}"
    if not (folder / name).exists():
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as draft:
            simulated.SimulatedLandscape().write(Path(draft))
            for each in simulated.FILES:
                (Path(draft) / each).replace(folder / each)
    return folder / name
