"""`train` and its presets: from a config to a report and a model."""

from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec import structs

from rlsvdpp import __version__
from rlsvdpp.api.experiments import inputs_of, open_data
from rlsvdpp.api.session import Session
from rlsvdpp.config import Config
from rlsvdpp.config.registry import NONE, STRONG_BASES, USUAL_BASES, USUAL_CORRECTIONS
from rlsvdpp.datasets.sources import Dataset
from rlsvdpp.datasets.splits import Parts
from rlsvdpp.report.output import Report
from rlsvdpp.report.rows import describe
from rlsvdpp.report.training import training_report
from rlsvdpp.runner import training
from rlsvdpp.runner.plans import Plan, check_models, make_plan, task_of
from rlsvdpp.runtime.errors import InputError
from rlsvdpp.runtime.files import require_writable
from rlsvdpp.runtime.progress import notes
from rlsvdpp.serving.model_file import save_predictor, unsavable
from rlsvdpp.serving.predictor import About, Predictor


def train(
    config: Config,
    session: Session,
    command: str,
    correction: str | None,
    all_data: bool,
    save: Path | bool = False,
) -> tuple[Report, Predictor | None]:
    """`train` fits the best model alone. `train-svdpp` and `train-q` fit each base, unless one is
    to be kept, and so does Python's `fit`, which also skips validation where it can.

    `correction` is the one correction: a name, `none`, or None for those that the config lists.
    `save=True` returns the model, where a path also writes it.
    """
    if isinstance(save, Path):
        require_writable(save, inputs_of(config, session))
    if correction is not None:
        config = structs.replace(config, corrections=(correction,))
    check_models(config, session.plugins)
    dataset, worker = open_data(config.data, session)
    plan = _plan(config, worker.parts, session, command, correction, bool(save))
    plan.note_idle_keys()
    for spec in (*plan.bases, *plan.corrections) if isinstance(save, Path) else ():
        if not spec.traits.can_be_saved():
            raise unsavable(spec.name)
    contest, scored = command == "train", command != "fit"
    plain = contest and correction is None
    done = training.train(worker, plan, all_data, plain=plain, keep_all=not contest, scored=scored)
    predictor = _predictor(done.models[0], dataset) if save else None
    if predictor and isinstance(save, Path):
        save_predictor(predictor, save)
        notes.info("Saved %s in %s", predictor.about.label, save)
    in_detail = command == "train-q" and bool(plan.corrections)
    report = training_report(done, describe(dataset), in_detail, all_data)
    folder = session.record(command if scored else "train", plan.config, report)
    if folder and session.plot:
        from rlsvdpp.report.qtable_figures import draw_learned, has_figures

        drawn = [model for model in done.models if has_figures(model.candidate.correction)]
        for model in drawn:
            draw_learned(model, dataset.name, folder)
        if not drawn:
            notes.info("--plot has nothing to draw for these models.")
    return report, predictor


def _plan(
    config: Config, parts: Parts, session: Session, command: str, correction: str | None, keep: bool
) -> Plan:
    task = task_of(config, parts)
    contest = command == "train" or (keep and task == "ranking")
    bases = config.bases or (STRONG_BASES if contest else USUAL_BASES)[task]
    if keep and config.history != "train":  # It predicts that way, so it has to learn that way.
        notes.info("A saved model uses history: train, not %s.", config.history)
        config = structs.replace(config, history="train")
    times, longest = parts.ratings.times, np.diff(parts.ratings.starts).max()
    has_future = times is not None and np.ptp(times) and longest * config.split.test_fraction >= 0.5
    if task == "ranking" and config.split.kind is None and has_future:
        # Lists are shown for the future, so that is what to learn and to select on.
        config = structs.replace(config, split=structs.replace(config.split, kind="user-time"))

    def planned(bases: tuple[str, ...], corrections: tuple[str, ...]) -> Plan:
        settled = structs.replace(config, bases=bases, corrections=corrections)
        return make_plan(settled, parts, session.plugins)

    listed = planned(bases, config.corrections or ())
    corrections = tuple(spec.name for spec in listed.corrections if not spec.traits.is_control)
    if correction not in (None, NONE) and not corrections:
        raise InputError(f"{correction} is a control, or suits none of these models.")
    bases = tuple(spec.name for spec in listed.bases)
    if command != "train":
        usual = USUAL_CORRECTIONS["rating"][0]
        corrections = _one_of(corrections or (usual if command == "train-q" else NONE,), usual)
        bases = _one_of(bases, USUAL_BASES[task][-1]) if keep else bases
    return planned(bases, corrections)


def _one_of(names: tuple[str, ...], preferred: str) -> tuple[str, ...]:
    return (preferred,) if preferred in names else names[:1]


def _predictor(model: training.Trained, dataset: Dataset) -> Predictor:
    case, spec, name = model.candidate.case, model.candidate.correction, model.candidate.name
    config, titles = case.config, dataset.titles()
    provenance: dict[str, Any] = {"rlsvdpp": __version__, "data": dataset.name}
    provenance |= {"engine": config.engine, "params": model.candidate.params}
    provenance["split"] = msgspec.to_builtins(config.split)
    about = About(
        base=case.base.kind,
        correction=spec.kind if spec else NONE,
        provenance=provenance,
        label=name.label,
        reading=dataset.reading,
        relevant=config.ranking.relevant,
        order=config.ranking.order,
        query_time=config.ranking.query_time and config.task == "ranking",
        seed=case.fold.seed,
    )
    known = {item: titles[item] for item in model.base.train.item_ids if item in titles}
    stuck = [each.name for each in (case.base, spec) if each and not each.traits.can_be_saved()]
    return Predictor(about, model.base, model.corrector, known, "".join(stuck[:1]))
