"""Outputs never cost the user a file, or its privacy."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest
import yaml

from rlsvdpp.runtime.errors import InputError
from rlsvdpp.runtime.files import atomic_write, require_writable, write_text
from rlsvdpp.runtime.locks import sole_writer
from rlsvdpp.runtime.text import encodable

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX modes, links and locks")


@pytest.fixture
def ratings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("r.csv").write_text("old")
    return Path("r.csv")


def refuse(number):
    def call(*args, **options):
        raise OSError(number, os.strerror(number))

    return call


@posix
@pytest.mark.parametrize(
    "name", ["r.csv", "out/../r.csv", "soft", "hard", "here/r.csv", "out/../hard", "parts/0.csv"]
)
def test_an_output_that_is_an_input_is_refused(ratings, name):
    Path("soft").symlink_to(ratings)
    Path("hard").hardlink_to(ratings)
    Path("here").symlink_to(".")
    write_text(Path("parts/0.csv"), "old")
    with pytest.raises(InputError, match="is an input"):
        require_writable(Path(name), [Path("missing"), ratings, Path("parts")])


@posix
@pytest.mark.parametrize("name", [".", "out/..", "-", "r.csv", "r.csv/a/b", "loop", "x" * 300])
def test_an_output_that_cannot_be_written_is_refused(ratings, name):
    ratings.chmod(0o444)
    Path("loop").symlink_to("loop")
    with pytest.raises(InputError):
        require_writable(Path(name))


def test_a_good_output_passes_and_nothing_is_made(ratings):
    Path("old.csv").touch()
    for name in ("new.csv", "old.csv", "a/b/r.csv", os.devnull):
        require_writable(Path(name), [ratings, Path("-")])
    assert sorted(os.listdir()) == ["old.csv", "r.csv"]  # noqa: PTH208


@posix
@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666])
def test_a_replaced_file_keeps_its_mode_from_the_first_byte(ratings, mode):
    ratings.chmod(mode)
    with atomic_write(ratings) as stream:
        assert os.fstat(stream.fileno()).st_mode & 0o777 == mode
    assert ratings.stat().st_mode & 0o777 == mode


@posix
def test_a_private_file_stays_private_where_chmod_is_refused(ratings, monkeypatch):
    ratings.chmod(0o600)
    for call in ("os.chmod", "os.chown"):
        monkeypatch.setattr(call, refuse(errno.EPERM))
    write_text(ratings, "new")
    assert (ratings.read_text(), ratings.stat().st_mode & 0o777) == ("new", 0o600)


def test_a_read_only_file_is_not_replaced(ratings):
    ratings.chmod(0o444)
    with pytest.raises(PermissionError, match="read-only"):
        write_text(ratings, "new")
    assert ratings.read_text() == "old"


def test_the_next_write_clears_a_killed_one_and_spares_a_live_one(ratings):
    script = "import os, pathlib; from rlsvdpp.runtime.files import atomic_write\n"
    script += "with atomic_write(pathlib.Path('r.csv')): os._exit(9)"
    with atomic_write(Path("live")):
        assert subprocess.run([sys.executable, "-c", script]).returncode == 9
        assert len(list(Path().glob("*.partial"))) == 2
        write_text(Path("next"), "")
    assert sorted(path.name for path in Path().iterdir()) == ["live", "next", "r.csv"]
    assert ratings.read_text() == "old"


def test_a_second_writer_waits(ratings):
    def give_up():
        raise KeyboardInterrupt

    with sole_writer(ratings, give_up), pytest.raises(KeyboardInterrupt):  # noqa: SIM117
        with sole_writer(ratings, give_up):
            pass


@posix
@pytest.mark.parametrize("number", [errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP])
def test_work_goes_on_where_locks_are_refused(ratings, monkeypatch, number):
    monkeypatch.setattr("fcntl.flock", refuse(number))
    with sole_writer(ratings, pytest.fail), sole_writer(ratings, pytest.fail):
        write_text(ratings, "new")
    assert ratings.read_text() == "new"


def test_a_name_that_is_not_utf8_can_be_recorded():
    name = encodable(Path("é caf\udce9.csv"))
    assert name == "é caf\\udce9.csv"
    assert msgspec.json.decode(msgspec.json.encode(name)) == yaml.safe_load(yaml.dump(name)) == name
