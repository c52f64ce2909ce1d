"""The results folder. A run's files appear only once it has finished, and replace only our own."""

import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from polliscape.errors import InputError, PolliscapeError
from polliscape.io.tiles import whole_file

LAST_FILES = ("provenance.json", "report.html")


def stamp(path: Path) -> list[int] | None:
    """Enough to tell whether a file has changed since we wrote it."""
    return (
        [status.st_size, status.st_mtime_ns] if path.is_file() and (status := path.stat()) else None
    )


class Results:
    def __init__(self, folder: Path, command: str, series: str = "") -> None:
        """Runs of another `series` leave each other's files alone."""
        self.folder, self.command = folder, command
        self.work = folder / ".polliscape"
        self._manifest = self.work / f"manifest{series}.json"

    @contextmanager
    def locked(
        self, inputs: Iterable[Path], will_write: Iterable[str] = LAST_FILES
    ) -> Iterator["Results"]:
        """Hold the folder for one run, once it is known that the run can harm nothing in it."""
        try:
            self.work.mkdir(parents=True, exist_ok=True)
            lock = FileLock(self.work / "lock", timeout=0).acquire()
        except Timeout:
            raise InputError(
                f"Another run is writing to {self.folder}. Wait, or use another --out."
            ) from None
        except OSError as error:
            raise InputError(f"Cannot write results to {self.folder}: {error.strerror}.") from error
        with lock, _disk_errors(self.folder):
            manifest = self._read()
            if manifest["files"] and manifest["command"] != self.command:
                raise InputError(
                    f"{self.folder} holds the results of `polliscape {manifest['command']}`. Use"
                    " another --out."
                )
            ours = {(self.folder / name).resolve() for name in manifest["files"]}
            if clash := next((path for path in inputs if path.resolve() in ours), None):
                raise InputError(
                    f"The input {clash} is a result that this run would replace. Use another --out."
                )
            self._refuse_foreign([*will_write, *manifest["files"]], manifest["files"])
            yield self

    def publish(self, files: Mapping[str, Path]) -> None:
        """Put `files` (name: where it is now) in place of the last run's."""
        earlier = self._read()["files"]
        self._refuse_foreign(files, earlier)
        staged = self.work / "staged"
        shutil.rmtree(staged, ignore_errors=True)
        for name, source in files.items():
            (staged / name).parent.mkdir(parents=True, exist_ok=True)
            try:
                os.link(source, staged / name)
            except OSError:  # not every file system has links
                shutil.copy2(source, staged / name)
        new = {name: [stamp(staged / name)] for name in files}
        # From here on nothing needs disk space. If we are killed, both runs' files count as ours,
        # and the report, which goes first and returns last, never describes a mixture.
        self._write({name: earlier.get(name, []) + new.get(name, []) for name in earlier | new})
        for name in sorted(earlier, key=lambda name: name not in LAST_FILES):
            if name in LAST_FILES or name not in files:
                (self.folder / name).unlink(missing_ok=True)
        for name in sorted(files, key=lambda name: name in LAST_FILES):
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (staged / name).replace(self.folder / name)
        self._write(new)
        shutil.rmtree(staged, ignore_errors=True)

    def _refuse_foreign(self, names: Iterable[str], ours: Mapping[str, list]) -> None:
        for name in names:
            path = self.folder / name
            if os.path.lexists(path) and stamp(path) not in ours.get(name, []):
                why = (
                    "has changed since we wrote it"
                    if name in ours
                    else "is not a file that we wrote"
                )
                raise InputError(
                    f"{path} {why}, so we will not replace it. Move it, or use another --out."
                )

    def _read(self) -> dict:
        if not self._manifest.exists():
            return {"command": self.command, "files": {}}
        manifest = json.loads(self._manifest.read_bytes())
        inside = self.folder.resolve()
        manifest["files"] = {
            name: stamps
            for name, stamps in manifest["files"].items()
            if (inside / name).resolve().is_relative_to(inside)
        }
        return manifest

    def _write(self, files: Mapping[str, list]) -> None:
        with whole_file(self._manifest) as draft:
            draft.write_text(json.dumps({"command": self.command, "files": files}))


@contextmanager
def _disk_errors(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise PolliscapeError(
            f"Could not write to {folder} or to the cache: {error}. Is the disk full? "
            "Earlier results are intact, and the same command resumes."
        ) from error
