"""Each run's own folder, from which it can be repeated and compared."""

import json
import os
import platform
import re
import shutil
import time
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from rlsvdpp import __version__
from rlsvdpp.config import Config, config_yaml
from rlsvdpp.runtime.errors import InputError, suggestion
from rlsvdpp.runtime.files import user_path, write_text
from rlsvdpp.runtime.progress import notes

_LIBRARIES = ("numpy", "numba", "scikit-surprise")
_FOLDER = re.compile(
    r"(\d{8}-\d{6})-(train-svdpp|train-q(?=-)|bandit-[a-z]+|[a-z]+)-([^~]+)(~\d+)?"
)


@dataclass(frozen=True)
class Run:
    folder: Path
    started: str
    command: str
    name: str
    outcome: Mapping[str, Any]
    """The command's JSON object."""


def record_run(
    work_dir: Path, command: str, name: str, config: Config, outcome: Mapping[str, Any]
) -> Path:
    """Write config.yaml, versions.json and results.json into a new folder, and return it."""
    from importlib.metadata import version

    stem = f"{time.strftime('%Y%m%d-%H%M%S')}-{command}-{_slug(name)}"
    partial = work_dir / f".{stem}-{os.urandom(6).hex()}"  # Hidden until it is whole.
    versions = {"rlsvdpp": __version__, "python": platform.python_version()}
    versions |= {library: version(library) for library in _LIBRARIES}
    try:
        write_text(partial / "config.yaml", config_yaml(config))
        write_text(partial / "versions.json", json.dumps(versions, indent=2) + "\n")
        write_text(partial / "results.json", json.dumps(outcome) + "\n")
        for number in count(1):
            folder = work_dir / (stem if number == 1 else f"{stem}~{number}")
            try:
                partial.rename(folder)
                break
            except OSError:
                if not folder.exists():
                    raise
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    notes.info("Run folder: %s", folder)
    return folder


def list_runs(work_dir: Path) -> list[Run]:
    """Oldest first."""
    runs = []
    for folder in sorted(path.parent for path in work_dir.glob("[0-9]*/results.json")):
        try:
            runs.append(_read(folder))
        except InputError as error:
            notes.info("%s", error)
    return sorted(
        runs, key=lambda run: (run.started, (run.folder / "results.json").stat().st_mtime)
    )


def find_run(work_dir: Path, wanted: str) -> Run:
    """By its folder, its name (the latest of that name), or a part of its folder's name."""
    for folder in (work_dir / wanted, user_path(wanted)):
        if (folder / "results.json").is_file():
            return _read(folder.absolute())
    runs = list_runs(work_dir)
    found = [run for run in runs if run.name == _slug(wanted)][-1:]
    found = found or [run for run in runs if wanted in run.folder.name]
    if len(found) > 1:
        raise InputError(f"'{wanted}' matches {len(found)} runs. Give more of a folder's name.")
    if not found:
        hint = suggestion(wanted, dict.fromkeys(run.name for run in runs[-20:])) if runs else ""
        raise InputError(f"{work_dir} has no run named '{wanted}'. {hint}".strip())
    return found[0]


def _slug(name: str) -> str:
    slug = re.sub(r"[^\w.+]+", "-", name).strip("-.")[:40] or "run"
    return re.sub("^(svdpp|q)-", r"\1_", slug)  # After train-, it would read as another command.


def _read(folder: Path) -> Run:
    try:
        outcome = json.loads((folder / "results.json").read_bytes())
        if not all(isinstance(row, dict) for row in outcome["results"]):
            raise TypeError
    except (ValueError, LookupError, TypeError) as error:
        raise InputError(f"{folder / 'results.json'} is damaged.") from error
    if not (match := _FOLDER.fullmatch(folder.name)):  # The user has renamed it.
        return Run(folder, "", "", folder.name, outcome)
    started = re.sub(r"(....)(..)(..)-(..)(..)", r"\1-\2-\3 \4:\5:", match[1])
    return Run(folder, started, match[2], match[3], outcome)
