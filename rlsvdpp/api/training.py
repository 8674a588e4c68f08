"""`train` and its presets: from a config to a report and a model."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec import structs

from rlsvdpp import __version__
from rlsvdpp.api.experiments import Sources, cache_folder, require_safe, worker_for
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
from rlsvdpp.runtime.progress import notes
from rlsvdpp.serving.model_file import save_predictor, unsavable
from rlsvdpp.serving.predictor import About, Predictor


@dataclass(frozen=True)
class Preset:
    command: str = "train"
    contest: bool = True
    """Whether the best model alone is fitted. If not, each base is, unless one is to be kept."""
    correction: str | None = None
    """The one correction: a name, `none`, or None for those that the config lists."""
    fallback: str | None = None
    """Where only one correction can run: the one to take if the config lists none."""
    scored: bool = True


def train(
    config: Config,
    session: Session,
    sources: Sources,
    preset: Preset,
    all_data: bool,
    save: Path | bool = False,
) -> tuple[Report, Predictor | None]:
    """`save=True` returns the model, where a path also writes it."""
    if isinstance(save, Path):
        require_safe(save, config, session)
    if preset.correction is not None:
        config = structs.replace(config, corrections=(preset.correction,))
    check_models(config, session.plugins)
    dataset = sources.load(config.data, session)
    with cache_folder(session) as cache:
        worker = worker_for(dataset, session, cache)
        plan = _plan(config, worker.parts, session, preset, bool(save))
        plan.note_idle_keys()
        for spec in (*plan.bases, *plan.corrections) if isinstance(save, Path) else ():
            if not spec.traits.can_be_saved():
                raise unsavable(spec.name)
        plain = preset.contest and preset.correction is None
        options = {"plain": plain, "keep_all": not preset.contest, "scored": preset.scored}
        done = training.train(worker, plan, all_data, **options)
    predictor = _predictor(done.models[0], dataset) if save else None
    if predictor and isinstance(save, Path):
        save_predictor(predictor, save)
        notes.info("Saved %s in %s", predictor.about.label, save)
    in_detail = not preset.contest and bool(plan.corrections) and preset.scored
    report = training_report(done, describe(dataset), in_detail)
    report = Report(report.results, report.tables, {**report.details, "all_data": all_data})
    folder = session.record(preset.command, plan.config, report)
    if folder and session.plot:
        from rlsvdpp.report.qtable_figures import draw_learned, has_figures

        drawn = [model for model in done.models if has_figures(model.candidate.correction)]
        for model in drawn:
            draw_learned(model, dataset.name, folder)
        if not drawn:
            notes.info("--plot has nothing to draw for these models.")
    return report, predictor


def _plan(config: Config, parts: Parts, session: Session, preset: Preset, keep: bool) -> Plan:
    task = task_of(config, parts)
    contest = preset.contest or (keep and task == "ranking")
    bases = config.bases or (STRONG_BASES if contest else USUAL_BASES)[task]
    if keep and config.history != "train":  # It predicts that way, so it has to learn that way.
        notes.info("A saved model uses history: train, not %s.", config.history)
        config = structs.replace(config, history="train")
    times = parts.ratings.times
    if task == "ranking" and config.split.kind is None and times is not None and np.ptp(times):
        # Lists are shown for the future, so that is what to learn and to select on.
        config = structs.replace(config, split=structs.replace(config.split, kind="user-time"))

    def planned(bases: tuple[str, ...], corrections: tuple[str, ...]) -> Plan:
        settled = structs.replace(config, bases=bases, corrections=corrections)
        return make_plan(settled, parts, session.plugins)

    listed = planned(bases, config.corrections or ())
    corrections = tuple(spec.name for spec in listed.corrections if not spec.traits.is_control)
    if preset.correction not in (None, NONE) and not corrections:
        raise InputError(f"{preset.correction} is a control, or suits none of these models.")
    if preset.fallback is not None:
        first = USUAL_CORRECTIONS["rating"][0]
        corrections = (first if first in corrections else [*corrections, preset.fallback][0],)
    bases = tuple(spec.name for spec in listed.bases)
    if keep and not preset.contest:
        usual = USUAL_BASES[task][-1]
        bases = (usual if usual in bases else bases[0],)
    return planned(bases, corrections)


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
