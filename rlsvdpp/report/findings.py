"""The plain sentences under the table of `evaluate`."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean

from rlsvdpp.config.registry import NONE, SHOWN_PARAMETERS, USUAL_CORRECTIONS
from rlsvdpp.evaluation.bootstrap import MIN_USERS
from rlsvdpp.evaluation.results import Result
from rlsvdpp.evaluation.task import Metric
from rlsvdpp.report.wording import decimals, figure, heading, listing, settings
from rlsvdpp.runner.evaluation import Evaluation
from rlsvdpp.runner.plans import Case
from rlsvdpp.runner.trials import Outcome
from rlsvdpp.runtime.progress import counted

REFERENCES = {"mean": "the plain mean", "biases": "biases alone", "popular": "the most popular"}
_HISTORIES = {
    "filled": "History is filled: earlier held-out ratings count as their rounded predictions.",
    "revealed": "History is revealed (online use): corrections see held-out ratings from earlier "
    "seconds, which the base models do not.",
}


def digits_for(metric: Metric, value: float) -> int:
    return decimals(value) if metric.sign > 0 else 4


def mean_references(evaluation: Evaluation) -> dict[str, float]:
    first, *others = folds = list(evaluation.references.values())
    return {key: fmean(fold[key] for fold in folds) for key in first} if others else first


def verdict(evaluation: Evaluation) -> str:
    """One sentence on whether order helped beyond the controls."""
    order = evaluation.standings.order
    if evaluation.plan.corrections and evaluation.standings.results[0].interval is None:
        return f"With under {MIN_USERS} test users, no gain can be told from chance."
    if not order:
        return ""
    helped, timeless, unproven = (
        [name.label for name, found in order.items() if found == finding]
        for finding in ("helped", "not by time", "unproven")
    )
    is_base = next(iter(order)).correction == NONE
    rivals = "its shuffled control" if is_base else "base and controls"
    doubts = [f"{listing(unproven)} did not clearly beat {rivals}"] * bool(unproven)
    if timeless:
        doubts.append(f"the gain of {listing(timeless)} could not be traced to order in time")
    if not helped:
        return f"No evidence that order helped: {'; '.join(doubts)}."
    exception = f"; {'; '.join(doubts)}" if doubts else ""
    return f"Order helped: {listing(helped)} beat {rivals} at 95% confidence{exception}."


def advice(evaluation: Evaluation) -> list[str]:
    config = evaluation.plan.config
    if config.task != "rating" or not config.corrections or verdict(evaluation):
        return []
    wanted = ",".join(dict.fromkeys([*USUAL_CORRECTIONS["rating"], *config.corrections]))
    return [f"To test whether order is the cause, add --set corrections={wanted}."]


def findings(evaluation: Evaluation) -> list[str]:
    plan, results = evaluation.plan, evaluation.standings.results
    references = mean_references(evaluation)
    plain = {r.name.label: r.values[plan.metric.name] for r in results if r.name.correction == NONE}
    sentences = [
        verdict(evaluation),
        *_cautions(evaluation),
        *losers(plain, references, plan.metric),
        _HISTORIES.get(plan.config.history, "") if plan.uses("history") else "",
        *choices(evaluation.selections),
        *_protocol(evaluation, references),
    ]
    return [*filter(None, sentences)]


def losers(
    values: Mapping[str, float], references: Mapping[str, float], metric: Metric
) -> Iterator[str]:
    left = dict(values)
    for name, words in REFERENCES.items():
        bar = references.get(f"{name}_{metric.name}")
        if lost := [
            k for k, v in left.items() if bar is not None and metric.sign * (v - bar) > 1e-12 * bar
        ]:
            yield f"{listing(lost)} lost to {words}."
            left = {k: v for k, v in left.items() if k not in lost}


def reference_sentence(references: Mapping[str, float], metric: Metric, part: str = "") -> str:
    found = {words: references.get(f"{name}_{metric.name}") for name, words in REFERENCES.items()}
    shown = [
        f"{words.removeprefix('the ')} {figure(value, digits_for(metric, value))}"
        for words, value in found.items()
        if value is not None
    ]
    return f"Reference {heading(metric.name)}{part}: {', '.join(shown)}."


def choices(selections: Sequence[tuple[Case, Outcome]]) -> Iterator[str]:
    """What was chosen on validation, and which winners lie at an edge of their range."""
    n_folds = len({case.fold for case, _ in selections})
    sentences: dict[str, str] = {}
    edges: Counter[tuple[str, str, str]] = Counter()
    for case, outcome in selections:
        for spec in (case.base, *case.corrections):
            if not spec.has_choice:
                continue
            is_base = spec is case.base
            choice = outcome.base if is_base else outcome.corrections[spec.name]
            label = case.name(None if is_base else spec).label
            words = {k: k if is_base else SHOWN_PARAMETERS.get(k, k) for k in choice.params}
            tried = f"from {counted(len(choice.losses), 'setting')} on validation"
            if any(word == name for name, word in words.items()):
                first = " of the first split" * (n_folds > 1)
                sentences.setdefault(
                    label, f"{label}: {settings({**spec.fixed, **choice.params})}, {tried}{first}."
                )
            else:
                each = " (shown: the commonest)" * (n_folds > 1)
                sentences[spec.section] = f"{listing([*words.values()])} were chosen {tried}{each}."
            if is_base or not spec.traits.is_control:
                edges.update(
                    (label, edge, words[k]) for k, edge in spec.edges(choice.params).items()
                )
    yield from sentences.values()
    by_edge: dict[tuple[str, str], list[str]] = {}
    for (label, edge, word), count in edges.items():
        if 2 * count >= n_folds:
            by_edge.setdefault((edge, word), []).append(label)
    for (edge, word), labels in by_edge.items():
        further = "larger" if edge == "largest" else "smaller"
        yield (
            f"{listing(labels)} took the {edge} {word}, at the edge of its range; "
            f"a {further} one may do better."
        )


def _cautions(evaluation: Evaluation) -> Iterator[str]:
    gains: list[tuple[Result, float, float]] = [
        (result, *result.gain_interval)
        for result in evaluation.standings.results
        if result.name.correction != NONE and result.gain_interval and not result.name.is_control
    ]
    if idle := [result.name.label for result, low, high in gains if low <= 0 <= high]:
        yield f"{listing(idle)} added nothing that can be told from chance."
    if harmful := [result.name.label for result, _, high in gains if high < 0]:
        yield f"{listing(harmful)} made the base worse."
    for spec in evaluation.plan.corrections:
        if any(result.name.correction == spec.name and low > 0 for result, low, _ in gains):
            yield spec.traits.caution


def _protocol(evaluation: Evaluation, sizes: dict[str, float]) -> Iterator[str]:
    plan, config = evaluation.plan, evaluation.plan.config
    if (n_folds := len(plan.folds)) > 1:
        spread = f"SD is the spread of their {heading(plan.metric.name)}"
        yield f"Figures are means of {n_folds} splits, and {spread}."
    each = " per split" * (n_folds > 1)
    if "popular" not in (config.bases or ()):
        yield reference_sentence(sizes, plan.metric)
    if config.task == "rating":
        yield (
            f"{counted(sizes['test_ratings'], 'test rating')}{each}, "
            f"{sizes['ratings_with_unknowns']:,.0f} with ids unknown in training "
            f"({counted(sizes['unknown_users'], 'user')}, "
            f"{counted(sizes['unknown_items'], 'item')})."
        )
        return
    threshold = f" (rated {sizes['relevant']:g} or more)" if "relevant" in sizes else ""
    yield (
        f"All unseen items were ranked for {counted(sizes['test_users'], 'user')}{each} with "
        f"{counted(sizes['relevant_items'], 'relevant item')}{threshold}; "
        f"{counted(sizes['users_left_out'], 'user')} had none."
    )
    if plan.uses("ranking.order") and config.ranking.order == "liking":
        yield (
            "Rating models rank by the chance of a like × how often similar users rate the item; "
            "most of their NDCG comes from the latter."
        )
    if config.ranking.query_time:
        yield "Models were told the time of each user's first held-out item."
    if config.split.kind in ("user-time", "last"):
        yield "Models saw other users' later rows, which a global-time split would hide."
