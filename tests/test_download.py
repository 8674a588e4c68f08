"""Downloads, from a server on loopback that holds a made-up archive."""

import hashlib
import io
import threading
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from rlsvdpp.config.data import DataConfig
from rlsvdpp.datasets import download, movielens
from rlsvdpp.datasets.sources import load_ratings

FILES = {
    "README": "Terms",
    "movies.dat": "2::A film::Drama\n",
    "ratings.dat": "1::2::3::900000000\n",
}


def make_archive():
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, content in {**FILES, "unexpected": "x" * 200_000}.items():
            archive.writestr(f"ml-1m/{name}", content)
    return stream.getvalue()


ARCHIVE = make_archive()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.agents.append(self.headers["User-Agent"])
        if self.path == "/silent":
            self.server.finished.wait()
            return
        if self.path.startswith("/once-"):
            is_first = len(self.server.agents) == 1
            self.path = self.path.replace("once-", "") if is_first else "/ml-1m.zip"
        if self.path == "/busy":
            self.send_error(503)
            return
        bodies = {"/long": ARCHIVE * 2, "/page": b"<html>", "/long-page": b"<html>" * 10**5}
        bodies |= dict.fromkeys(["/ml-1m.zip", "/cut", "/cut-unsized"], ARCHIVE)
        if self.path not in bodies:
            self.send_error(404)
            return
        self.send_response(200)
        if self.path != "/cut-unsized":
            self.send_header("Content-Length", len(bodies[self.path]))
        self.end_headers()
        self.wfile.write(bodies[self.path][: 100 if "cut" in self.path else None])

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def server(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.agents, server.finished = [], threading.Event()
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setattr(download, "RETRY_SECONDS", (0, 0), raising=False)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(movielens, "HOME", f"http://127.0.0.1:{server.server_port}")
        checksum = hashlib.sha256(ARCHIVE).hexdigest()
        known = replace(movielens.SETS["ml-1m"], size=len(ARCHIVE), sha256=checksum)
        monkeypatch.setitem(movielens.SETS, "ml-1m", known)
        yield server
        server.finished.set()
        server.shutdown()


def contents(data_dir):
    assert [path.name for path in data_dir.iterdir()] == ["ml-1m"]
    return {path.name: path.read_text() for path in (data_dir / "ml-1m").iterdir()}


def test_only_the_expected_files_arrive_and_only_once(cli, tmp_path, server):
    result = cli("download")
    assert result.stdout.strip() == str(tmp_path / "data" / "ml-1m")
    assert "research" in result.stderr and "10.1145/2827872" in result.stderr
    assert contents(tmp_path / "data") == FILES
    assert "already" in cli("download", "ML-1M").stderr
    assert [agent.split("/")[0] for agent in server.agents] == ["rlsvdpp"]


def test_a_missing_set_is_downloaded_with_progress(tmp_path):
    steps = []
    dataset = load_ratings(DataConfig(source="ml-1m"), tmp_path, lambda *step: steps.append(step))
    assert (len(dataset.ratings), dataset.titles()) == (1, {"2": "A film"})
    done = [done for label, done, _ in steps if label == "Downloading ml-1m"]
    assert done[0] < done[-1] == len(ARCHIVE)


def test_from_a_file(cli, tmp_path, server):
    (tmp_path / "good.zip").write_bytes(ARCHIVE)
    (tmp_path / "bad.zip").write_bytes(ARCHIVE.replace(b"Terms", b"Other"))
    (tmp_path / "page.zip").write_text("<html>")
    assert "sign-in" in cli("download", "--from-file", "page.zip", status=2).stderr
    assert "no file" in cli("download", "--from-file", "absent.zip", status=2).stderr
    assert "checksum" in cli("download", "--from-file", "bad.zip", status=2).stderr
    cli("download", "--from-file", "good.zip")
    assert contents(tmp_path / "data") == FILES
    assert not server.agents


def test_files_already_in_the_folder_are_kept(cli, tmp_path):
    (tmp_path / "data" / "ml-1m").mkdir(parents=True)
    (tmp_path / "data" / "ml-1m" / "README").write_text("Mine")
    cli("download")
    assert contents(tmp_path / "data") == {**FILES, "README": "Mine"}


@pytest.mark.parametrize(
    ("path", "reason", "way_on"),
    [
        ("absent", "404", "--from-file"),
        ("cut", "broke off", "--from-file"),
        ("silent", "timed out", "--from-file"),
        ("busy", "503", "--from-file"),
        ("page", "sign-in page", "--from-file"),
        ("long", "checksum", "--data"),
    ],
)
def test_a_failure_leaves_nothing(cli, tmp_path, monkeypatch, path, reason, way_on):
    if path == "silent":
        monkeypatch.setattr(download, "TIMEOUT_SECONDS", 0.1)
    message = cli("download", "--url", f"{movielens.HOME}/{path}", status=1).stderr
    assert reason in message and way_on in message
    assert not list((tmp_path / "data").iterdir())


@pytest.mark.parametrize("fault", ["busy", "cut", "cut-unsized"])
def test_a_passing_fault_is_retried(cli, tmp_path, server, fault):
    cli("download", "--url", f"{movielens.HOME}/once-{fault}")
    assert contents(tmp_path / "data") == FILES
    assert len(server.agents) == 2


@pytest.mark.parametrize("path", ["page", "long-page", "absent"])
def test_a_lasting_fault_is_neither_retried_nor_called_a_new_release(cli, server, path):
    run = cli("download", "ml-latest-small", "--url", f"{movielens.HOME}/{path}", status=1)
    assert "release" not in run.stderr and len(server.agents) == 1


def test_a_full_disk_leaves_nothing(cli, tmp_path, monkeypatch):
    def extract_one(archive, folder, names):
        archive.extract(names[0], folder)
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(zipfile.ZipFile, "extractall", extract_one)
    assert "No space" in cli("download", status=1).stderr
    assert not list((tmp_path / "data").iterdir())


def test_a_changed_latest_set_is_explained(cli):
    url = f"{movielens.HOME}/ml-1m.zip"
    assert "newer release" in cli("download", "ml-latest-small", "--url", url, status=1).stderr


def test_bad_usage(cli):
    assert "Did you mean 'ml-100k'" in cli("download", "ml100k", status=2).stderr
    assert "--from-file" in cli("download", "--url", "ml-1m.zip", status=2).stderr
    assert "not both" in cli("download", "--url", "x", "--from-file", "y", status=2).stderr
