"""The `tinygrad-mlp` command: argument parsing and printing."""

import io
import sys

import typer

from . import exercise
from .demo import demo
from .explain import explain
from .playground import playground
from .tables import predict, train

app = typer.Typer(
    help="Derive, draw and check backpropagation.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(demo)
# A formula may start with a minus sign.
app.command(context_settings={"ignore_unknown_options": True})(explain)
app.command()(train)
app.command()(predict)
app.command()(playground)
app.add_typer(exercise.app, name="exercise")


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # δ and Σ must survive a pipe on Windows
    try:
        app()
    except (ValueError, FloatingPointError, OSError, ImportError) as error:
        sys.exit(f"Error: {error}")
