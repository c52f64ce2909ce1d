"""Runs a study's steps, and skips those whose inputs, settings and code have not changed."""

import hashlib
import shutil
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, Concatenate

import joblib

from polliscape.errors import PolliscapeWarning
from polliscape.io.cache import user_cache
from polliscape.io.tiles import Destination
from polliscape.study.progress import Progress
from polliscape.study.results import stamp

_PACKAGE = Path(__file__).resolve().parents[1]
_CACHE_LIMIT = "2G"


@dataclass(frozen=True)
class _Outcome:
    value: Any
    stamps: dict[str, list[int] | None]
    cautions: list[str]


class Workspace:
    """A step is a function of a `Destination` and of values; it writes files and returns a value.

    joblib keeps the value in the user's cache, and the files stay under `folder`. A step's folder
    is named by its key, so a later step that is given those files is keyed on them too.
    """

    def __init__(self, folder: Path, template: Destination, progress: Progress) -> None:
        self.progress = progress
        self.template = template
        self.files: dict[str, Path] = {}
        self.cautions: list[str] = []
        self.reused: dict[str, bool] = {}
        self.checkpoints = folder / "checkpoints"  # kept until a run finishes
        self.salt = ""  # set to something new, it keeps every later step from being reused
        self._folder = folder
        self._used: set[Path] = set()
        # Never in the results folder: that gets passed on, and a cached value is a pickle.
        self._memory = joblib.Memory(user_cache() / "steps", verbose=0)
        self._remembered = self._memory.cache(_perform, ignore=["work"])

    def run[**Arguments, Value](
        self,
        label: str,
        into: str,
        step: Callable[Concatenate[Destination, Arguments], Value],
        /,
        *arguments: Arguments.args,
        **keywords: Arguments.kwargs,
    ) -> Value:
        """Run or recall `step`. Its files will be published in the subfolder `into`."""
        given = [
            each for each in (*arguments, *keywords.values()) if not isinstance(each, Progress)
        ]
        identity = (step.__module__, step.__qualname__, _code_version(), self.salt)
        key = joblib.hash(
            (
                identity,
                into,
                self.template.simulated,
                list(keywords),
                [joblib.hash(each) for each in given],
            )
        )
        folder = self._folder / key

        def work() -> _Outcome:
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            self.reused[label] = False
            with warnings.catch_warnings(
                record=True, action="always", category=PolliscapeWarning
            ) as caught:
                value = step(replace(self.template, folder=folder) / into, *arguments, **keywords)
            stamps = {
                str(path.relative_to(folder)): stamp(path)
                for path in folder.rglob("*")
                if path.is_file()
            }
            told = (str(each.message) for each in caught if _is_for_users(each.category))
            return _Outcome(value, stamps, list(dict.fromkeys(told)))

        self.reused[label] = True
        with self.progress.step(label, lambda: self.reused[label]):
            stored = self._remembered.call_and_shelve(str(folder), work)
            outcome = _recall(stored)
            if any(stamp(folder / name) != known for name, known in outcome.stamps.items()):
                stored.clear()
                outcome = _recall(self._remembered.call_and_shelve(str(folder), work))
        self._used.add(folder)
        self.files |= {name: folder / name for name in outcome.stamps}
        for caution in outcome.cautions:
            self.caution(caution)
        return outcome.value

    def caution(self, message: str) -> None:
        if message not in self.cautions:
            self.cautions.append(message)
            self.progress.caution(message)

    def tidy(self) -> None:
        """After a whole run: forget the steps that it did not use."""
        for folder in set(self._folder.glob("*")) - self._used:
            shutil.rmtree(folder, ignore_errors=True)
        self._memory.reduce_size(_CACHE_LIMIT)


def _perform(key: str, work: Callable[[], _Outcome]) -> _Outcome:
    return work()


def _recall(stored: Any) -> _Outcome:
    """Even a fresh value is read back, so that later steps are keyed alike in every run."""
    try:
        return stored.get()
    except KeyError as error:
        raise OSError(f"a step's result could not be kept in {user_cache()}") from error


def _is_for_users(category: type[Warning]) -> bool:
    return category.__name__ in ("PolliscapeWarning", "RWarning", "ConvergenceWarning")


@cache
def _code_version() -> str:
    """A digest of our code and of the installed packages' versions."""
    # A metadata folder's name holds the version; reading each one would take half a second.
    installed = sorted(each.name for folder in sys.path for each in Path(folder).glob("*.*-info"))
    digest = hashlib.sha256(" ".join(installed).encode())
    for path in sorted(_PACKAGE.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()
