"""The `polliscape` command. Each subcommand imports what it needs only when it runs."""

import gc
import sys
import warnings

import typer

from polliscape.cli import doctor, explain, glmm, init, lonsdorf, predict, run, sdm, service, train
from polliscape.errors import PolliscapeError

app = typer.Typer(
    help=(
        "Where crops get their pollinators, how sure that is, and why.\n\nExample: polliscape init"
        " my-study"
    ),
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for module in (run, init, sdm, service, lonsdorf, train, predict, explain, glmm, doctor):
    app.command(module.__name__.rsplit(".", 1)[1])(module.command)


def main() -> None:
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    # Importing the libraries makes no garbage, yet looking for it takes a third of a second.
    gc.set_threshold(200_000)
    try:
        app()
    except PolliscapeError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(1)
    finally:
        gc.freeze()
