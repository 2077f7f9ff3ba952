"""The `trams` command. Heavy imports wait until a command runs, so that help is quick."""

import sys
from typing import Annotated

import typer

from trams import __version__
from trams.cli.fit import fit
from trams.cli.predict import predict
from trams.core.errors import InputError

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command(no_args_is_help=True)(fit)
app.command(no_args_is_help=True)(predict)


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
    """Transformation models: regression for the whole distribution of an outcome."""


def main(arguments: list[str] | None = None) -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(arguments, prog_name="trams")
    except InputError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        sys.exit(f"Error: {error.filename or 'cannot read or write'}: {error.strerror}.")
    except MemoryError:
        sys.exit("Error: there is not enough memory. Use fewer rows or a smaller model.")
