"""The Typer application, and the one place where errors become messages and exit statuses."""

import gc
import os
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from rlsvdpp import __version__
from rlsvdpp.cli.bandits import bandit_next, bandit_replay, bandit_sim
from rlsvdpp.cli.download import download
from rlsvdpp.cli.experiments import evaluate, runs, split, sweep
from rlsvdpp.cli.streams import guard_streams
from rlsvdpp.cli.terminal import say, show_notes
from rlsvdpp.cli.train import train, train_q, train_svdpp
from rlsvdpp.cli.use import predict, recommend
from rlsvdpp.runtime.errors import InputError, RlsvdppError

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"rlsvdpp {__version__}")
        raise typer.Exit


@app.callback()
def _start(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Does the order of a user's ratings improve rating prediction, and is the gain real?

    \b
    Example:
      rlsvdpp evaluate --config ml1m.yaml
    """
    show_notes()


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Of two data sets, the parser would silently keep the last."""
        takes_one = any("--data" in each.opts and not each.multiple for each in self.params)
        if takes_one and sum(word.partition("=")[0] == "--data" for word in args) > 1:
            raise typer.BadParameter("only evaluate takes several.", ctx, param_hint="--data")
        return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise typer.Exit(1) from None
        except RlsvdppError as error:
            message, status = str(error), 2 if isinstance(error, InputError) else 1
        except OSError as error:
            place = f"{error.filename}: " if error.filename else ""
            message, status = f"{place}{error.strerror or error}.", 1
        except MemoryError:
            message, status = "Out of memory. Use fewer ratings, factors or --jobs.", 1
        say(f"Error: {message}")
        raise typer.Exit(status)


_EXPERIMENTS = download, train, train_svdpp, train_q, evaluate, sweep, split, runs
for _command in (*_EXPERIMENTS, bandit_sim, bandit_next, bandit_replay, predict, recommend):
    app.command(cls=_Command)(_command)


def main() -> None:
    # Importing Surprise creates this folder, by default in the user's home.
    os.environ.setdefault("SURPRISE_DATA_FOLDER", os.curdir)
    # Imports make many objects and no garbage; scanning them costs a tenth of a short run.
    gc.set_threshold(1_000_000)
    output = guard_streams()
    try:
        app()
    except SystemExit as ending:
        output.flush()
        if ending.code or output.failure is None:
            raise
        if not isinstance(output.failure, BrokenPipeError):
            say(f"Error: Standard output could not be written: {output.failure.strerror}.")
        sys.exit(1)
    finally:
        gc.freeze()  # Spares the last collection, which would only slow the exit.
