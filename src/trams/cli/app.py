"""The `trams` command. Heavy imports wait until a command runs, so that help is quick."""

import signal
import sys
import warnings
from typing import Annotated

import typer

from trams import __version__
from trams.cli.fit import fit
from trams.cli.judge import compare, evaluate, report
from trams.cli.predict import predict, simulate
from trams.core.errors import InputError
from trams.display.text import printable

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (fit, predict, evaluate, compare, simulate, report):
    app.command(no_args_is_help=True)(command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"trams {__version__}")
        raise typer.Exit


@app.callback()
def _trams(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Transformation models: regression for the whole distribution of an outcome.

    \b
    Examples:
      trams fit trial.csv "Surv(time, event) ~ arm" --model coxph --save cox.trams
      trams predict cox.trams patients.csv --sf 365
      trams fit --help
    """


def main(arguments: list[str] | None = None) -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    # As an exception, the signal lets a file that is being written be removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    warnings.formatwarning = lambda message, *_: f"Warning: {message}\n"  # type: ignore[assignment, misc]
    try:
        app(arguments, prog_name="trams")
    except InputError as error:
        sys.exit(f"Error: {printable(str(error))}")
    except OSError as error:
        sys.exit(f"Error: {error.filename or 'cannot read or write'}: {error.strerror}.")
    except MemoryError:
        sys.exit("Error: there is not enough memory. Use fewer rows or a smaller model.")
