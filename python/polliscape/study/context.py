"""What the chains of one run share."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

from polliscape.errors import MissingRError
from polliscape.study.inputs import InputFile, file_checksum
from polliscape.study.report.section import Section
from polliscape.study.settings import Study
from polliscape.study.workspace import Workspace

if TYPE_CHECKING:
    import pandas as pd

    from polliscape.io.grid import Grid
    from polliscape.io.layers import Layer
    from polliscape.sdm.maps import SourceMap


class Chain(Protocol):
    def check(self) -> None:
        """Read the inputs, and raise for any fault in them. This must be quick."""

    def run(self) -> None:
        """Do the work, and add to the report."""


@dataclass
class Context:
    study: Study
    workspace: Workspace
    inputs: list[InputFile]
    engine: Any = None
    sections: list[Section] = field(default_factory=list)
    # What one chain leaves for the next.
    grid: "Grid | None" = None
    land: "Layer | None" = None
    sources: dict[str, "SourceMap"] = field(default_factory=dict)
    future_sources: dict[str, "SourceMap"] = field(default_factory=dict)
    pixels: "pd.DataFrame | None" = None
    r_record: dict[str, Any] | None = None

    @cached_property
    def missing_r(self) -> MissingRError | None:
        """Start R and note its versions and scripts; or else why the R steps cannot run."""
        from polliscape.stats.r import script_files, versions

        scripts = self.study.importance.r_scripts
        try:
            packages = versions(scripts)
        except MissingRError as error:
            return error
        checksums = {path.name: file_checksum(path) for path in script_files(scripts)}
        self.r_record = {"version": packages.pop("R"), "packages": packages, "scripts": checksums}
        return None

    def has_r(self) -> bool:
        if self.missing_r:
            self.workspace.caution(f"The R steps were skipped. {self.missing_r}")
        return not self.missing_r
