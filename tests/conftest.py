import os
from pathlib import Path

import pytest
from typer.testing import CliRunner

from rlsvdpp.cli.app import app

REAL_DATA = Path(os.environ.get("RLSVDPP_DATA_DIR", "data")).absolute()


@pytest.fixture(scope="session")
def real_data():
    """The folder that holds ml-100k, ml-1m and ml-latest-small."""
    if not all((REAL_DATA / name).is_dir() for name in ("ml-100k", "ml-1m", "ml-latest-small")):
        pytest.skip("RLSVDPP_DATA_DIR does not hold the MovieLens sets")
    return REAL_DATA


@pytest.fixture(autouse=True)
def no_real_downloads(monkeypatch):
    monkeypatch.setattr("rlsvdpp.datasets.movielens.HOME", "unreachable://tests")


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Runs a command in an empty folder, and checks its exit status."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RLSVDPP_DATA_DIR", str(tmp_path / "data"))
    monkeypatch.setenv("RLSVDPP_WORK_DIR", str(tmp_path / "runs"))
    monkeypatch.setenv("COLUMNS", "80")

    def run(*args, status=0):
        result = CliRunner().invoke(app, [str(arg) for arg in args], catch_exceptions=False)
        assert status is None or result.exit_code == status, result.output
        return result

    return run


@pytest.fixture
def file(tmp_path):
    """Writes text or bytes to one file, and gives its path."""

    def write(content):
        path = tmp_path / "ratings"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write
