"""The tables of `runs`."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from rlsvdpp.config.yaml_text import parse_yaml
from rlsvdpp.report.output import Report, Row, Table
from rlsvdpp.report.wording import heading, setting
from rlsvdpp.runner.runs import Run, find_run, list_runs
from rlsvdpp.runtime.text import encodable

_FIGURES = ("rmse", "validation_rmse", "regret", "reward", "value")


def runs_report(work_dir: Path, names: Sequence[str]) -> Report:
    """Every run, or a comparison of the named ones."""
    if not names:
        return _list_report(list_runs(work_dir))
    return _comparison_report([find_run(work_dir, name) for name in dict.fromkeys(names)])


def _list_report(runs: Sequence[Run]) -> Report:
    rows = [
        {"name": run.name, "started": run.started, "command": run.command}
        | {"data": ", ".join(_datasets(run)), "folder": encodable(run.folder)}
        for run in runs
    ]
    headings = ["Name", "Started", "Command", "Data"]
    cells = [[row[name.lower()] for name in headings] for row in rows]
    advice = ["Give names, or parts of the folders' names, to compare runs."]
    return Report(rows, [Table("Runs", headings, cells, 4, advice=advice if rows else ())])


def _comparison_report(runs: Sequence[Run]) -> Report:
    names = [run.name for run in runs]
    names = names if len(set(names)) == len(names) else [run.folder.name for run in runs]
    rows: list[Row] = []
    figures: dict[tuple[str, str], dict[str, str]] = {}
    for name, run in zip(names, runs, strict=True):
        for label, metric, row in _headline(run):
            rows.append({"run": name, **row})
            figures.setdefault((label, metric), {})[name] = f"{row[metric]:.4f}"
    cells = [
        [label, " ".join(map(heading, metric.split("_"))), *(each.get(name, "") for name in names)]
        for (label, metric), each in figures.items()
    ]
    configs = [_settings(run) for run in runs]
    differences = {
        key: [config.get(key) for config in configs]
        for key in dict.fromkeys(key for config in configs for key in config)
        if len({repr(config[key]) for config in configs if key in config}) > 1
        or (any(key not in config for config in configs) and any(c.get(key) for c in configs))
    }
    tables = [Table("Runs compared", ["Model", "Figure", *names], cells, 2)]
    if differences:
        shown = [[key, *(setting(v) for v in values)] for key, values in differences.items()]
        notes = []
        if any(key.startswith(("checksum", "data.test", "split.", "seed")) for key in differences):
            notes = ["These runs were scored on different rows."]
        tables.append(Table("What differs", ["Key", *names], shown, 1 + len(names), notes))
    return Report(rows, tables, {"runs": names, "differences": differences})


def _datasets(run: Run) -> dict[str, str]:
    """Each name with its checksum."""
    data = run.outcome.get("datasets") or run.outcome.get("data") or []
    listed = data if isinstance(data, list) else [data]
    return {d["name"]: d.get("checksum", "") for d in listed if isinstance(d, dict) and "name" in d}


def _headline(run: Run) -> Iterator[tuple[str, str, Row]]:
    """Each row worth comparing, with its label and the key of its main figure."""
    main = run.outcome.get("metric", "rmse")
    rows = run.outcome.get("models") or run.outcome["results"]
    for number, row in enumerate(row for row in rows if row.get("selected", True)):
        keys = (main, f"validation_{main}", *_FIGURES, "fit_seconds")
        if metric := next((key for key in keys if isinstance(row.get(key), float | int)), None):
            named = ("model", "policy", "estimator") if {"model", "policy"} & row.keys() else ()
            words = [row.get(key) for key in named or ("base", "correction")]
            words += [f"#{number + 1}"] * (run.command == "sweep")
            words += [row.get("data")] * (len(_datasets(run)) > 1)
            yield " ".join(map(str, filter(None, words))), metric, row


def _settings(run: Run) -> dict[str, Any]:
    path = run.folder / "config.yaml"
    flat = dict(_leaves(parse_yaml(path.read_bytes(), str(path)) if path.is_file() else {}, ""))
    return flat | {"checksum": tuple(each[:12] for each in _datasets(run).values())}


def _leaves(value: Any, key: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Mapping):
        for name, inner in value.items():
            yield from _leaves(inner, f"{key}.{name}" if key else str(name))
    elif value is not None:
        yield key, tuple(value) if isinstance(value, list) else encodable(str(value))
