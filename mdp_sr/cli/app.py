"""The `mdp-sr` program."""

import sys
import warnings
from typing import Any

import typer

from mdp_sr.cli import (
    analysis_commands,
    dataset_commands,
    fit_commands,
    index_commands,
    model_commands,
    policy_commands,
)
from mdp_sr.runtime import InputError

app = typer.Typer(
    help="Short formulas for the policies of Markov decision processes, with their exact cost.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command()(model_commands.models)
app.command()(model_commands.solve)
app.command()(dataset_commands.design)
app.command()(dataset_commands.dataset)
app.command()(fit_commands.fit)
app.command()(fit_commands.discover)
app.command()(policy_commands.evaluate)
app.command()(policy_commands.predict)
app.command()(analysis_commands.sensitivity)
app.command()(analysis_commands.report)
app.command()(analysis_commands.export)
app.command()(index_commands.search)
app.command()(index_commands.score)


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"warning: {message}", file=sys.stderr)


def main() -> None:
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
        try:
            app(prog_name="mdp-sr")
        except InputError as error:
            print(f"error: {error}", file=sys.stderr)
            sys.exit(2)
        except MemoryError:
            print(
                "error: out of memory: use smaller capacities, a smaller design or fewer --jobs",
                file=sys.stderr,
            )
            sys.exit(2)
