"""Closed and full streams, terminals and Ctrl-C, around a command that only prints and saves."""

import json
import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs a shell and /dev/full")
ID = "a\x1b]0;title\x07\x9b2J\u202e\rb"
PROGRAM = """
import json, os, pathlib, sys
from rlsvdpp.__main__ import main
from rlsvdpp.cli.app import app
from rlsvdpp.cli.terminal import say
from rlsvdpp.runtime.files import write_text

@app.command()
def job():
    {}
    write_text(pathlib.Path("saved"), "whole")

main()
"""


def run(folder, body, redirection="", **streams):
    (folder / "job.py").write_text(PROGRAM.format(body))
    command = ["sh", "-c", f'exec "$0" job.py job {redirection}', sys.executable]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
    return subprocess.run(command, cwd=folder, **streams)


@pytest.mark.parametrize(
    ("redirection", "status", "errors"),
    [
        ("<&-", 0, "note\n"),
        ("2>&-", 0, ""),
        ("2>/dev/full", 0, ""),
        (">&-", 1, "note\nError: Standard output could not be written: Bad file descriptor.\n"),
        (">/dev/full", 1, "note\nError: Standard output could not be written: No space left"),
        ("<&- >&- 2>&-", 1, ""),
    ],
)
def test_a_failed_stream_costs_no_file(tmp_path, redirection, status, errors):
    body = "say('note'); assert os.open('job.py', os.O_RDONLY) > 2; print('x' * 99999)"
    done = run(tmp_path, body, redirection)
    assert (done.returncode, (tmp_path / "saved").read_text()) == (status, "whole")
    assert done.stderr.decode().startswith(errors)
    assert done.stderr.count(b"\n") <= 2


def test_a_reader_that_leaves_costs_no_file_and_ends_a_stream_of_rows(tmp_path):
    body = "say('note'); import itertools, numpy; from rlsvdpp.report.columns import print_blocks; "
    body += "print_blocks('', itertools.repeat({'user': numpy.arange(9)}), 'csv')"
    reader, writer = os.pipe()
    os.close(reader)
    done = run(tmp_path, body, stdout=writer, stderr=writer, timeout=60)
    os.close(writer)
    assert (done.returncode, (tmp_path / "saved").read_text()) == (1, "whole")


def test_ids_are_exact_in_a_pipe_and_inert_on_a_terminal(tmp_path):
    body = f"print(json.dumps({ID!a}, ensure_ascii=False)); print({ID!a}, flush=True); "
    body += f"write_text(pathlib.Path('/dev/stdout'), {ID!a})"
    assert run(tmp_path, body).stdout.decode().split("\n")[1:] == [ID, ID]
    screen, terminal = os.openpty()
    assert run(tmp_path, body, stdout=terminal).returncode == 0
    os.close(terminal)
    with os.fdopen(screen, encoding="utf-8") as shown:
        lines = [shown.readline().strip(), shown.readline().strip(), shown.read(30)]
    assert all(line.isprintable() and "title" in line for line in lines)
    assert json.loads(lines[0]) == ID


@pytest.mark.parametrize("module", ["typer", "numpy"])
def test_ctrl_c_during_an_import_is_quiet(tmp_path, module):
    """Some imports turn any exception into an ImportError, as this finder does."""
    script = f"""
import signal, sys
class Finder:
    def find_spec(self, name, *args):
        if name == "{module}":
            try:
                signal.raise_signal(signal.SIGINT)
            except KeyboardInterrupt:
                raise ImportError from None
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.meta_path.insert(0, Finder())
from rlsvdpp.__main__ import main
main()"""
    command = [sys.executable, "-c", script, "evaluate", "--data", "demo"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (130, "")
    assert "Traceback" not in done.stderr
