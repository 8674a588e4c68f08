"""Options that several commands share, and the config that they add up to."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from rlsvdpp.cli.terminal import progress_display
from rlsvdpp.runtime.errors import InputError
from rlsvdpp.runtime.files import user_path

if TYPE_CHECKING:
    from rlsvdpp.api.session import Session
    from rlsvdpp.config import Config
    from rlsvdpp.report.output import Report

DATA_DIR = Path("data")
WORK_DIR = Path("runs")


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"
    markdown = "markdown"
    latex = "latex"


def expanded(path: Path | None) -> Path | None:
    return path and user_path(path)


ConfigOption = Annotated[
    str | None,
    Option("--config", "-c", metavar="FILE", help="A YAML file, or a shipped config's name."),
]
SetOption = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Override a dotted config key. Repeatable."),
]
DataOption = Annotated[
    str | None, Option("--data", metavar="FILE", help="A ratings file, or a MovieLens set's name.")
]
SeedOption = Annotated[int | None, Option("--seed", help="The seed of every random choice.")]
FormatOption = Annotated[
    Format,
    Option(
        "--format",
        metavar="NAME",
        case_sensitive=False,
        help="table, csv, json, markdown or latex.",
    ),
]
PlotOption = Annotated[bool, Option("--plot", help="Draw figures into the run's folder.")]
JobsOption = Annotated[
    int | None, Option("--jobs", min=1, metavar="N", help="Cores to use.", show_default="all")
]
PluginOption = Annotated[
    list[str] | None,
    Option("--plugin", metavar="FILE|MODULE", help="Load your own Python code. Repeatable."),
]
NameOption = Annotated[str | None, Option("--name", metavar="TEXT", help="A name for the run.")]
AlphaOption = Annotated[
    str | None,
    Option(
        "--alpha", metavar="A[,A…]", help="Q-learning's step size. Validation picks from a list."
    ),
]
GammaOption = Annotated[
    str | None,
    Option(
        "--gamma", metavar="G[,G…]", help="Q-learning's discount. Validation picks from a list."
    ),
]
DataDirOption = Annotated[
    Path,
    Option(
        "--data-dir", envvar="RLSVDPP_DATA_DIR", callback=expanded, help="Where downloads are kept."
    ),
]
WorkDirOption = Annotated[
    Path,
    Option(
        "--work-dir",
        envvar="RLSVDPP_WORK_DIR",
        callback=expanded,
        help="Where fits and runs are kept.",
    ),
]


def assignment(option: str, text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"{option} takes KEY=VALUE, not '{text}'.")
    return key.strip(), value


def _value(key: str, text: str) -> Any:
    from rlsvdpp.config.yaml_text import parse_yaml

    if key == "data.separator" and not text.startswith(("'", '"')):
        return text or None  # Marks such as :: and | mean something else in YAML.
    return parse_yaml(text, f"--set {key}")


def build_config(
    name: str | None, assignments: list[str] | None, options: dict[str, Any]
) -> "Config":
    """The config under --set, under the options that were given (dotted key: value or None)."""
    from rlsvdpp.config import load_config

    pairs = [assignment("--set", text) for text in assignments or []]
    overrides = [{key: _value(key, value)} for key, value in pairs]
    given = {key: value for key, value in options.items() if value is not None}
    return load_config(name, *overrides, given)


def rating_config(
    name: str | None,
    assignments: list[str] | None,
    options: dict[str, Any],
    alpha: str | None,
    gamma: str | None,
    controls: bool = True,
) -> "Config":
    """--alpha and --gamma ask for the Q-table, so it is never dropped for lack of times."""
    from msgspec import structs

    from rlsvdpp.config.registry import USUAL_CORRECTIONS

    config = build_config(name, assignments, options | {"q.alpha": alpha, "q.gamma": gamma})
    if not (alpha or gamma) or config.corrections is not None or "corrections" in dict(config.grid):
        return config
    return structs.replace(config, corrections=USUAL_CORRECTIONS["rating"] if controls else ("q",))


@contextmanager
def session(
    config_name: str | None,
    data_dir: Path,
    work_dir: Path,
    jobs: int | None = None,
    plugins: list[str] | None = None,
    name: str | None = None,
    plot: bool = False,
) -> Iterator["Session"]:
    from rlsvdpp.api.session import open_session

    folders: dict[str, Any] = {
        "data_dir": data_dir,
        "work_dir": work_dir,
        "config_name": config_name,
    }
    with (
        progress_display() as progress,
        open_session(
            jobs=jobs, plugins=plugins or (), name=name, plot=plot, progress=progress, **folders
        ) as opened,
    ):
        yield opened


def show(report: "Report", output_format: str) -> None:
    from rlsvdpp.report.output import print_report

    print_report(report, output_format)
