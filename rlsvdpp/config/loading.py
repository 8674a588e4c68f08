"""Finding config files, and laying overrides on them."""

import re
from collections.abc import Mapping
from itertools import product
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec

from rlsvdpp.config.checking import checked_config, flat_settings
from rlsvdpp.config.data import DEMO
from rlsvdpp.config.model_keys import nested
from rlsvdpp.config.schema import Config
from rlsvdpp.runtime.errors import InputError, suggestion
from rlsvdpp.runtime.files import user_path

_KNOWN_SOURCE = re.compile(rf"{DEMO}(-clicks)?|ml-[\w-]+(/[^/]+)?", re.IGNORECASE)


def shipped_configs() -> dict[str, Path]:
    package = Path(__file__).parents[1]
    # A wheel holds the configs inside the package; a checkout holds them beside it.
    folder = package / "configs" if (package / "configs").is_dir() else package.parent / "configs"
    return {path.name: path for path in sorted(folder.glob("*.yaml"))}


def find_config(name: str | PathLike[str]) -> Path:
    path = user_path(name)
    if path.exists() and not path.is_dir():
        return path
    shipped = shipped_configs()
    if found := shipped.get(str(name)) or shipped.get(f"{name}.yaml"):
        return found
    raise InputError(
        f"No config file or shipped config is named '{name}'. {suggestion(path.name, shipped)}"
    )


def _anchored(settings: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Data paths made absolute, so that the resolved config works from any folder."""

    def anchored(key: str, value: Any) -> Any:
        if key == "grid":
            return [
                (name, tuple(anchored(name, each) for each in values)) for name, values in value
            ]
        if key not in ("data.source", "data.test", "data.titles") or not isinstance(value, str):
            return value
        path = folder / user_path(value)
        is_name = _KNOWN_SOURCE.fullmatch(value) and not path.is_file()
        return value if is_name else str(path.absolute())

    return {key: anchored(key, value) for key, value in settings.items()}


def load_config(name: str | PathLike[str] | None, *overrides: Mapping[str, Any]) -> Config:
    """The named config (or the defaults) under `overrides`, of which later ones win."""
    settings: dict[str, Any] = {}
    if name is not None:
        from rlsvdpp.config.yaml_text import MAX_BYTES, parse_yaml  # Many runs read no YAML.

        path = find_config(name)
        with path.open("rb") as stream:
            values = parse_yaml(stream.read(MAX_BYTES + 1), str(name))
        try:
            settings = _anchored(flat_settings(values), path.parent)
        except InputError as error:
            raise InputError(f"{name}: {error}") from error
    for override in overrides:
        given = _anchored(flat_settings(override), Path())
        # A key that is given anew leaves the grid, which would otherwise overrule it.
        grid = {key: values for key, values in settings.get("grid", ()) if key not in given}
        # A value replaces a range, and a range a value.
        settings = {
            old: value
            for old, value in settings.items()
            if not any(
                f"{old}.".startswith(f"{new}.") or new.startswith(f"{old}.") for new in given
            )
        }
        settings |= given | {"grid": list((grid | dict(given.get("grid", ()))).items())}
    return checked_config(settings)


def with_overrides(config: Config, overrides: Mapping[str, Any]) -> Config:
    return load_config(None, _plain(config), overrides)


def grid_variants(config: Config) -> list[Config]:
    """A config for each distinct combination of the grid's values."""
    grid, others = dict(config.grid), flat_settings(_plain(config) | {"grid": {}})
    combinations = (dict(zip(grid, values, strict=True)) for values in product(*grid.values()))
    return list(dict.fromkeys(checked_config(others | each) for each in combinations))


def _plain(config: Config) -> dict[str, Any]:
    values = msgspec.to_builtins(config)
    return values | {"models": {}, "grid": dict(config.grid)} | nested(dict(config.models))


def config_yaml(config: Config) -> str:
    from rlsvdpp.config.yaml_text import yaml_text

    return yaml_text(_plain(config))
