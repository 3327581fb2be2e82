"""The `mdp-sr` program."""

import atexit
import gc
import io
import sys
import warnings
from functools import partial
from importlib.metadata import version
from typing import Annotated, Any

import typer

from mdp_sr.cli import (
    analysis_commands,
    common,
    dataset_commands,
    derive_command,
    fit_commands,
    form_commands,
    growth_command,
    index_commands,
    model_commands,
    policy_commands,
    replay_command,
)
from mdp_sr.runtime import InputError
from mdp_sr.runtime.heartbeat import abandon_unfinished

app = typer.Typer(
    help="Short formulas for the policies of Markov decision processes, with their exact cost.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (
    model_commands.models,
    model_commands.solve,
    form_commands.forms,
    dataset_commands.design,
    dataset_commands.dataset,
    fit_commands.fit,
    fit_commands.discover,
    derive_command.derive,
    policy_commands.evaluate,
    policy_commands.predict,
    replay_command.replay,
    analysis_commands.sensitivity,
    growth_command.growth,
    analysis_commands.report,
    analysis_commands.export,
    index_commands.search,
    index_commands.score,
    dataset_commands.cache,
):
    app.command()(common.with_groups(command))


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"mdp-sr {version('mdp-sr')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Options of the program itself."""


def _show_warning(said: set[str], message: Warning | str, *_: Any, **__: Any) -> None:
    """Several steps of one command may look at the same instances, and find the same."""
    if str(message) not in said:
        said.add(str(message))
        print(f"warning: {message}", file=sys.stderr)


def main() -> None:
    # Importing the libraries makes many objects and little garbage, so look for it less often.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)  # Nor on the way out.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # A file or a pipe would get the system's code page.
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")
    with warnings.catch_warnings():
        warnings.showwarning = partial(_show_warning, set())
        try:
            app(prog_name="mdp-sr")
        except SystemExit as stop:
            atexit.register(abandon_unfinished, int(stop.code or 0))
            raise
        except InputError as error:
            print(f"error: {error}", file=sys.stderr)
            sys.exit(2)
        except MemoryError:
            fix = "use smaller capacities, a smaller design or fewer --jobs"
            print(f"error: out of memory: {fix}", file=sys.stderr)
            sys.exit(2)
