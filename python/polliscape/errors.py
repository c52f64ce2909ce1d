"""The errors and warnings that Polliscape raises."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class PolliscapeError(Exception):
    """Root of every error whose message is meant for the user."""


class InputError(PolliscapeError, ValueError):
    """A file, setting or array cannot be used as given."""


class MissingDataError(PolliscapeError):
    """Example data is not on this machine and could not be fetched."""


class StatisticsError(PolliscapeError):
    """R is not available, or stopped with an error."""


class PolliscapeWarning(UserWarning):
    """A result was produced but needs care."""


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence naming the closest known name, or nothing when none is close."""
    closest = difflib.get_close_matches(name, list(known), n=1)
    return f" Did you mean '{closest[0]}'?" if closest else ""


@contextmanager
def reading(path: object, expected: str) -> Iterator[None]:
    """Turn a failure to parse a file into an error that names the file."""
    try:
        yield
    except PolliscapeError:
        raise
    except KeyError as error:
        raise InputError(f"Cannot read {path} as {expected}: it lacks {error}.") from error
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"Cannot read {path} as {expected}: {error}") from error
