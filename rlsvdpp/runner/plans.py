"""A config settled for one data set: its task, split and models."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from msgspec.structs import asdict, replace

from rlsvdpp.config import Config
from rlsvdpp.config.model_keys import owner_of
from rlsvdpp.config.registry import BASES, CORRECTIONS, NONE, USUAL_BASES, USUAL_CORRECTIONS
from rlsvdpp.corrections.contract import Correction
from rlsvdpp.datasets.splits import Fold, Parts, folds_of
from rlsvdpp.evaluation.ranking import RankingTask
from rlsvdpp.evaluation.rating import RatingTask
from rlsvdpp.evaluation.results import ModelName
from rlsvdpp.evaluation.task import Metric, Task
from rlsvdpp.models.contract import Estimator
from rlsvdpp.runner.specs import ModelSpec, model_spec
from rlsvdpp.runtime.errors import InputError
from rlsvdpp.runtime.progress import notes

Specs = tuple[ModelSpec, ...]
TASKS: Mapping[str | None, type[Task]] = {"rating": RatingTask, "ranking": RankingTask}


@dataclass(frozen=True)
class Case:
    """The unit of work: one base model with its corrections, on one fold."""

    config: Config
    fold: Fold
    base: ModelSpec
    corrections: Specs = ()

    def name(self, correction: ModelSpec | None = None) -> ModelName:
        if correction is None:
            return ModelName(self.base.label, self.base.name)
        label = correction.label.replace("{}", self.base.label)
        return ModelName(label, self.base.name, correction.name, correction.traits.is_control)


@dataclass(frozen=True)
class Plan:
    config: Config
    """With nothing left to the data."""
    bases: Specs
    corrections: Specs

    @property
    def metric(self) -> Metric:
        return TASKS[self.config.task].metric(self.config)

    @property
    def folds(self) -> list[Fold]:
        return folds_of(self.config.split, self.config.seed)

    def cases(self, fold: Fold) -> list[Case]:
        def suited(base: ModelSpec) -> Specs:
            return tuple(spec for spec in self.corrections if spec.traits.suits(base.traits))

        return [Case(self.config, fold, base, suited(base)) for base in self.bases]

    def uses(self, key: str) -> bool:
        """Whether a dotted config key can change any result."""
        config, specs = self.config, (*self.bases, *self.corrections)
        if owner_of(key):
            return any(key.startswith(f"{spec.section}.") for spec in specs)
        return {
            "split.folds": config.split.kind == "kfold",
            "split.test_fraction": config.split.kind not in ("kfold", "files", "last"),
            "split.validation_fraction": config.split.kind != "last",
            "engine": any(hasattr(spec.traits, "stock") for spec in specs),
            "history": bool(self.corrections) and config.task == "rating",
            "tune.trials": any(spec.has_ranges for spec in specs),
            "ranking.order": config.task == "ranking"
            and any(spec.traits.predicts_ratings for spec in self.bases),
        }.get(key, not key.startswith("ranking.") or config.task == "ranking")

    def note_idle_keys(self) -> None:
        for section in ("split", "ranking", "tune"):
            given, usual = (asdict(getattr(each, section)) for each in (self.config, Config()))
            for name in given:
                if given[name] != usual[name] and not self.uses(f"{section}.{name}"):
                    notes.info("%s.%s has no effect on this run.", section, name)
        for idle in dict.fromkeys(owner_of(k) for k, _ in self.config.models if not self.uses(k)):
            notes.info("The settings of %s have no effect, since it does not run.", idle)


def check_models(config: Config, plugins: Mapping[str, Any]) -> None:
    """Refuse a bad name or setting before any data is read, even of a model that will not run."""
    named = {owner_of(key) or "" for key, _ in config.models}
    for role, listed, built_in in (
        (Estimator, config.bases, BASES),
        (Correction, config.corrections, CORRECTIONS),
    ):
        for name in [*(listed or ()), *sorted(named & built_in.keys() - set(listed or ()))]:
            if name != NONE or role is Estimator:
                model_spec(name, config, plugins, role)


def task_of(config: Config, parts: Parts) -> str:
    if config.task == "rating" and not parts.ratings.is_rated:
        raise InputError(
            "There are no ratings to predict: the data has none, or they are all alike. "
            "Use task: ranking, or name the ratings' column in data.columns.rating."
        )
    return config.task or ("rating" if parts.ratings.is_rated else "ranking")


def make_plan(config: Config, parts: Parts, plugins: Mapping[str, Any]) -> Plan:
    return next(make_plans([config], parts, plugins))


def make_plans(
    configs: Iterable[Config], parts: Parts, plugins: Mapping[str, Any], controls: bool = True
) -> Iterator[Plan]:
    """For configs with the same `models`. `controls` says if the usual corrections include them."""
    specs: dict[Any, tuple[Specs, Specs]] = {}  # Making them is most of the work.
    for config in configs:
        if config.grid:
            raise InputError("This config has a grid, which only sweep runs.")
        task = task_of(config, parts)
        if task == "ranking" and config.history == "revealed":
            raise InputError("history: revealed is for the rating task; each user gets one list.")
        if config.ranking.query_time and task == "ranking" and not parts.has_times:
            raise InputError("ranking.query_time needs times, and this data has no time column.")
        if (key := (task, config.bases, config.corrections)) not in specs:
            bases = _distinct(_bases(config, parts, plugins, task))
            specs[key] = (
                bases,
                _distinct(_corrections(config, parts, plugins, task, bases, controls)),
            )
        yield _settled(config, task, *specs[key])


def _settled(config: Config, task: str, bases: Specs, corrections: Specs) -> Plan:
    # A run's config.yaml then says what was searched, whatever later releases search.
    usual = {
        f"{spec.section}.{name}": spec.space[name]
        for spec in corrections
        for name in spec.traits.usual_space
        if name in spec.space and not spec.has_ranges
    }
    settled = replace(
        config,
        task=task,
        split=replace(config.split, kind=config.split.kind or "random"),
        bases=tuple(spec.name for spec in bases),
        corrections=tuple(spec.name for spec in corrections),
        models=tuple(sorted((usual | dict(config.models)).items())),
    )
    return Plan(settled, bases, corrections)


def _distinct(specs: Iterator[ModelSpec]) -> Specs:
    return tuple({spec.name: spec for spec in specs}.values())


def _bases(
    config: Config, parts: Parts, plugins: Mapping[str, Any], task: str
) -> Iterator[ModelSpec]:
    for name in config.bases or USUAL_BASES[task]:
        base = model_spec(name, config, plugins, Estimator)
        if task == "rating" and not base.traits.predicts_ratings:
            raise InputError(f"{base.name} ranks items and predicts no ratings: set task=ranking.")
        if base.traits.predicts_ratings and not parts.ratings.is_rated:
            raise InputError(
                f"{base.name} predicts ratings, and this data has none. Use bases such as "
                f"{', '.join(USUAL_BASES[task])}."
            )
        yield base


def _corrections(
    config: Config,
    parts: Parts,
    plugins: Mapping[str, Any],
    task: str,
    bases: Specs,
    controls: bool,
) -> Iterator[ModelSpec]:
    is_usual = config.corrections is None
    if is_usual and not parts.has_times:
        notes.info("The data has no time column, so only the base models run.")
        return
    for name in USUAL_CORRECTIONS[task] if config.corrections is None else config.corrections:
        if name == NONE:
            continue
        spec = model_spec(name, config, plugins, Correction, task)
        if task not in spec.traits.tasks or not any(spec.traits.suits(b.traits) for b in bases):
            if not is_usual:
                notes.info("The correction %s suits none of these models in this task.", name)
        elif spec.traits.needs_times and not parts.has_times:
            raise InputError(
                f"The correction '{name}' needs the order of each user's ratings, and these "
                "ratings have no time column. "
                f"{parts.time_advice or 'Name one in data.columns.time.'} "
                "Or run the base models alone: with train, or with --set corrections=[]."
            )
        elif controls or not (is_usual and spec.traits.is_control):
            yield spec
