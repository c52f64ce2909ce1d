"""What went into a run."""

import platform
from collections.abc import Mapping
from datetime import UTC, datetime
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from polliscape.study.inputs import InputFile
from polliscape.study.settings import Study

_PACKAGES = (
    "polliscape",
    "numpy",
    "scipy",
    "numba",
    "pandas",
    "pyarrow",
    "rasterio",
    "pyproj",
    "scikit-learn",
    "torch",
    "elapid",
    "rpy2",
)


def provenance(
    study: Study,
    inputs: list[InputFile],
    simulated: bool,
    r: Mapping[str, Any] | None,
    steps: Mapping[str, Any],
) -> dict[str, Any]:
    return {
        "finished": datetime.now(UTC).isoformat(timespec="seconds"),
        "simulated": simulated,
        "seed": study.seed,
        "settings": study.model_dump(mode="json"),
        "inputs": {file.given: {"sha256": file.sha256} for file in inputs},
        "python": {"version": platform.python_version(), "packages": python_packages()},
        "r": r,
        "system": f"{platform.system()} {platform.machine()}",
        "steps": steps,
    }


def python_packages() -> dict[str, str | None]:
    return dict(map(_installed, _PACKAGES))


def _installed(package: str) -> tuple[str, str | None]:
    try:
        return package, version(package)
    except PackageNotFoundError:
        return package, None
