"""Each run's own folder, from which it can be repeated."""

import json
import platform
import shutil
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rlsvdpp import __version__
from rlsvdpp.config import Config, config_yaml
from rlsvdpp.datasets.sources import Dataset
from rlsvdpp.runtime.files import write_text
from rlsvdpp.runtime.progress import notes

_LIBRARIES = ("numpy", "numba", "scikit-surprise")


def describe(dataset: Dataset) -> dict[str, Any]:
    """What identifies the data. Checksums cover the ratings, not the form of their file."""
    test = {} if dataset.test is None else {"test_checksum": dataset.test.checksum}
    checksums = {"checksum": dataset.ratings.checksum, **test}
    return {"name": dataset.name, "synthetic": dataset.synthetic, **checksums}


def record_run(work_dir: Path, command: str, config: Config, outcome: Mapping[str, Any]) -> Path:
    """Write config.yaml, versions.json and results.json into a new folder, and return it."""
    from importlib.metadata import version

    work_dir.mkdir(parents=True, exist_ok=True)
    name = f"{time.strftime('%Y%m%d-%H%M%S')}-{command}-"
    # The folder is hidden until it is whole.
    partial = Path(tempfile.mkdtemp(prefix=f".{name}", dir=work_dir))
    partial.chmod(work_dir.stat().st_mode)
    versions = {"rlsvdpp": __version__, "python": platform.python_version()}
    versions |= {library: version(library) for library in _LIBRARIES}
    try:
        write_text(partial / "config.yaml", config_yaml(config))
        write_text(partial / "versions.json", json.dumps(versions, indent=2) + "\n")
        write_text(partial / "results.json", json.dumps(outcome) + "\n")
        folder = partial.rename(work_dir / partial.name[1:])
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    notes.info("Run folder: %s", folder)
    return folder
