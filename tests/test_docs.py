"""The manual covers the product, and its examples run."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import typer
from builders import frame_of, small

from rlsvdpp.cli.app import app
from rlsvdpp.config import load_config
from rlsvdpp.config.checking import config_keys
from rlsvdpp.config.loading import shipped_configs

ROOT = Path(__file__).parents[1]
PAGES = {path: path.read_text() for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
MANUAL = "\n".join(PAGES.values())
COMMANDS = typer.main.get_command(app).commands


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_and_option_is_documented_and_has_an_example(cli, name):
    assert f"rlsvdpp {name}" in MANUAL
    assert f"  rlsvdpp {name} " in cli(name, "--help").stdout.partition("Example")[2]
    options = [max(p.opts, key=len) for p in COMMANDS[name].params if p.opts[0].startswith("-")]
    assert [option for option in options if not re.search(rf"{option}\b", MANUAL)] == []


def test_each_config_key_and_shipped_config_is_documented():
    own_pages = r"^(svd|svdpp|ease|sequence)\.|^shuffled\..*"  # That control takes q's keys.
    names = [re.sub(own_pages, "", key) or "q" for key in config_keys()] + list(shipped_configs())
    assert [name for name in names if f"`{name}`" not in MANUAL] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", PAGES[page]):
        path = (page.parent / target).resolve() if target else page
        assert path.exists(), target
        headings = re.findall(r"^#+ (.*)", PAGES.get(path, ""), re.MULTILINE)
        slugs = {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
        assert not anchor or anchor in slugs, anchor


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_the_examples_run(page, tmp_path):
    """Small synthetic files stand in for MovieLens, so nothing is downloaded."""
    frame = frame_of(small(n_users=400, n_items=2500, mean_count=40)).replace(
        {"user": "^u", "item": "^i"}, "", regex=True
    )
    frame.to_csv(tmp_path / "ratings.csv", index=False)
    frame[["user", "item"]].to_csv(tmp_path / "pairs.csv", index=False)
    for file in ("ml-1m/ratings.dat", "ml-100k/u.data", "ml-latest-small/ratings.csv"):
        (tmp_path / "data" / file).parent.mkdir(parents=True)
        frame.to_csv(tmp_path / "data" / file, index=False)
    env = {key: value for key, value in os.environ.items() if not key.startswith("RLSVDPP_")}
    env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{env['PATH']}"
    for text in blocks(PAGES[page], "python"):
        if named := re.match(r"# (\w+\.py)\n", text):
            (tmp_path / named[1]).write_text(text)
    scripts = [["sh", "-ec", text] for text in blocks(PAGES[page], "sh") if "venv" not in text]
    programs = [text for text in blocks(PAGES[page], "python") if text.startswith("import")]
    scripts += [[sys.executable, "-c", text] for text in programs]
    for script in scripts:
        done = subprocess.run(script, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
    for text in blocks(PAGES[page], "yaml"):
        (tmp_path / "example.yaml").write_text(text)
        assert load_config(tmp_path / "example.yaml") != load_config(None)
