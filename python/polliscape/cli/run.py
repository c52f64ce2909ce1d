from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from polliscape.cli import options


def command(
    study: Annotated[Path, Argument(help="The study file.")],
    out: Annotated[
        Path | None, Option(help="Folder for the results.  [default: results/<study's name>]")
    ] = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Run every step that a study file has inputs for, and write a report.

    Example: polliscape run study.toml --out results
    """
    from polliscape.study.run import run_study

    options.announce(
        run_study(study, out or Path("results") / study.stem, workers=workers, scheduler=scheduler)
    )
