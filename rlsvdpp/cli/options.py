"""The options that several commands share, and the config and session that they add up to."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, fields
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

Command = Callable[..., None]
Format = StrEnum("Format", "table csv json markdown latex")


def path_option(metavar: str, text: str, **more: Any) -> Any:
    return Option(
        metavar=metavar, help=text, callback=lambda path: path and user_path(path), **more
    )


FormatOption = Annotated[
    Format, Option("--format", metavar="NAME", case_sensitive=False, help=f"{', '.join(Format)}.")
]


@dataclass(frozen=True)
class Shared:
    config_name: Annotated[
        str | None,
        Option("--config", "-c", metavar="FILE", help="A YAML file, or a shipped config's name."),
    ] = None
    data: Annotated[
        str | None, Option(metavar="FILE", help="A ratings file, or a MovieLens set's name.")
    ] = None
    alpha: Annotated[
        str | None,
        Option(metavar="A[,A…]", help="Q-learning's step size. Validation picks from a list."),
    ] = None
    gamma: Annotated[
        str | None,
        Option(metavar="G[,G…]", help="Q-learning's discount. Validation picks from a list."),
    ] = None
    plugins: Annotated[
        list[str] | None,
        Option("--plugin", metavar="FILE|MODULE", help="Load your own Python code. Repeatable."),
    ] = None
    name: Annotated[str | None, Option(metavar="TEXT", help="A name for the run.")] = None
    assignments: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Override a dotted config key. Repeatable."),
    ] = None
    seed: Annotated[int | None, Option(metavar="N", help="The seed of every random choice.")] = None
    output_format: FormatOption = Format.table
    plot: Annotated[bool, Option("--plot", help="Draw figures into the run's folder.")] = False
    jobs: Annotated[
        int | None, Option(min=1, metavar="N", help="Cores to use.", show_default="all")
    ] = None
    data_dir: Annotated[
        Path, path_option("DIR", "Where downloads are kept.", envvar="RLSVDPP_DATA_DIR")
    ] = Path("data")
    work_dir: Annotated[
        Path, path_option("DIR", "Where fits and runs are kept.", envvar="RLSVDPP_WORK_DIR")
    ] = Path("runs")

    def config(self, own: Mapping[str, Any] | None = None, controls: bool = True) -> "Config":
        """The config under --set, under the options. `own` are the command's, by dotted key."""
        from msgspec import structs

        from rlsvdpp.config import load_config
        from rlsvdpp.config.registry import USUAL_CORRECTIONS

        pairs = [assignment("--set", text) for text in self.assignments or []]
        options = {"data.source": self.data, "seed": self.seed}
        options |= {"q.alpha": self.alpha, "q.gamma": self.gamma, **(own or {})}
        config = load_config(
            self.config_name,
            *({key: _value(key, text)} for key, text in pairs),
            {key: value for key, value in options.items() if value is not None},
        )
        is_listed = config.corrections is not None or "corrections" in dict(config.grid)
        if is_listed or not (self.alpha or self.gamma):
            return config
        # --alpha and --gamma ask for the Q-table, so it is never dropped for lack of times.
        usual = USUAL_CORRECTIONS["rating"] if controls else ("q",)
        return structs.replace(config, corrections=usual)

    @contextmanager
    def session(self) -> Iterator["Session"]:
        from rlsvdpp.api.session import SESSION_OPTIONS, open_session

        options = {key: getattr(self, key) for key in (*SESSION_OPTIONS, "config_name")}
        with progress_display() as progress, open_session(progress=progress, **options) as session:
            yield session

    def show(self, report: "Report") -> None:
        from rlsvdpp.report.output import print_report

        print_report(report, self.output_format)


def takes(*names: str) -> Callable[[Command], Command]:
    """A command's first parameter, a `Shared`, becomes those options on the command line."""

    def decorate(command: Command) -> Command:
        def run(**options: Any) -> None:
            command(Shared(**{name: options.pop(name) for name in names}), **options)

        _, *own = inspect.signature(command).parameters.values()
        shared = inspect.signature(Shared).parameters
        signature = inspect.Signature([*own, *(shared[name] for name in names)])
        run.__name__, run.__doc__ = command.__name__, command.__doc__
        vars(run)["__signature__"] = signature
        return run

    return decorate


def takes_all_but(*names: str) -> Callable[[Command], Command]:
    return takes(*(field.name for field in fields(Shared) if field.name not in names))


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
