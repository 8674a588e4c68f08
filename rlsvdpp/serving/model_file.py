"""A predictor in one self-contained file: arrays, and a JSON header with a format version."""

from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from rlsvdpp.config.registry import BUILT_IN, NONE
from rlsvdpp.corrections.contract import Correction
from rlsvdpp.datasets.ratings import Ratings
from rlsvdpp.models.contract import Estimator
from rlsvdpp.models.fitted import Fitted
from rlsvdpp.runner.fits import restored
from rlsvdpp.runner.guard import Guard, GuardedCorrector
from rlsvdpp.runner.specs import find_class, is_model
from rlsvdpp.runtime.archive import DamagedArchiveError, read_arrays, write_arrays
from rlsvdpp.runtime.arrays import Array
from rlsvdpp.runtime.errors import InputError
from rlsvdpp.serving.predictor import About, Predictor

FORMAT = "rlsvdpp-model"
FORMAT_VERSION = 2
_LARGEST = 1e30
"""No fit holds a larger number, and products of such numbers stay finite."""


class _Stamp(msgspec.Struct):
    format: str
    version: int


class _Header(About, kw_only=True):
    format: str
    version: int
    scale: tuple[float, float]
    user_ids: list[str]
    item_ids: list[str]
    titles: dict[str, str]


def unsavable(name: str) -> InputError:
    return InputError(
        f"{name} cannot be saved: it has no to_arrays and restore, and model files hold no pickle. "
        "Leave it out of the models to save."
    )


def save_predictor(predictor: Predictor, path: Path) -> None:
    if predictor.unsavable:
        raise unsavable(predictor.unsavable)
    train = predictor.base.train
    header = _Header(
        **msgspec.structs.asdict(predictor.about),
        format=FORMAT,
        version=FORMAT_VERSION,
        scale=predictor.base.scale,
        user_ids=train.user_ids.tolist(),
        item_ids=train.item_ids.tolist(),
        titles=dict(predictor.titles),
    )
    history = {"counts": np.diff(train.starts), "items": train.items, "values": train.values}
    if train.times is not None:
        history["times"] = train.times
    sections = {
        "history": {name: _narrowed(values) for name, values in history.items()},
        "base": predictor.base.scorer.to_arrays(),
        "correction": {} if predictor.corrector is None else predictor.corrector.to_arrays(),
    }
    arrays = {
        f"{section}.{name}": values
        for section, members in sections.items()
        for name, values in members.items()
    }
    write_arrays(path, {"header": np.frombuffer(msgspec.json.encode(header), np.uint8), **arrays})


def load_predictor(path: Path, plugins: Mapping[str, Any]) -> Predictor:
    if not path.is_file():
        raise InputError(f"There is no model file at {path}. Make one with train --save.")
    try:
        arrays = read_arrays(path)
        text = arrays.pop("header").tobytes()
        stamp = msgspec.json.decode(text, type=_Stamp)
        if stamp.format != FORMAT:
            raise DamagedArchiveError
        if stamp.version <= FORMAT_VERSION:
            return _predictor(msgspec.json.decode(text, type=_Header), arrays, plugins)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except (DamagedArchiveError, msgspec.DecodeError, LookupError, ValueError, TypeError) as error:
        raise InputError(
            f"{path} is damaged, or is not a model file that --save wrote. "
            "(The fits in the work folder are not model files.)"
        ) from error
    raise InputError(
        f"{path} has format version {stamp.version}, and this rlsvdpp reads versions up to "
        f"{FORMAT_VERSION}. Upgrade rlsvdpp to use it."
    )


def _predictor(
    header: _Header, arrays: Mapping[str, Array], plugins: Mapping[str, Any]
) -> Predictor:
    def section(name: str) -> dict[str, Array]:
        prefix = f"{name}."
        return {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}

    def class_of(kind: str, role: type) -> tuple[Any, Guard | None]:
        found = find_class(kind, plugins, role)[1]
        if not (issubclass(found, role) and found.can_be_saved()):
            raise DamagedArchiveError
        return found, None if kind in BUILT_IN and not is_model(plugins.get(kind)) else Guard(
            kind, header.seed
        )

    # Kernels check neither indices nor values.
    for values in (*arrays.values(), np.array(header.scale)):
        ends = (values.min(initial=0), values.max(initial=0))
        if values.dtype.kind not in "biuf" or not all(abs(float(end)) < _LARGEST for end in ends):
            raise DamagedArchiveError
    if header.scale[0] > header.scale[1]:
        raise DamagedArchiveError
    train = _ratings(header, section("history"))
    kind, guard = class_of(header.base, Estimator)
    base = Fitted(restored(kind, guard, section("base"), train), train, header.scale)
    corrector, label = None, kind.label
    if header.correction != NONE:
        kind, guard = class_of(header.correction, Correction)
        with guard.running() if guard else nullcontext():
            corrector = kind.restore(section("correction"), train)
        corrector = GuardedCorrector(guard, corrector, base) if guard else corrector
        label = kind.label.replace("{}", label)
    about = About(**{name: getattr(header, name) for name in About.__struct_fields__})
    about.label = about.label or label
    return Predictor(about, base, corrector, header.titles)


def _ratings(header: _Header, history: Mapping[str, Array]) -> Ratings:
    counts, items = history["counts"], history["items"]
    shapes = {column.shape for name, column in history.items() if name != "counts"}
    if (
        shapes != {(counts.sum(dtype=np.float64),)}
        or min(counts.min() - 1.0, items.min()) < 0
        or items.max() >= len(header.item_ids)
    ):
        raise DamagedArchiveError
    train = Ratings(
        np.repeat(
            np.arange(len(header.user_ids), dtype=np.int32),
            counts.astype(np.int64).reshape(len(header.user_ids)),
        ),
        items.astype(np.int32),
        history["values"].astype(np.float64),
        history["times"].astype(np.float64) if "times" in history else None,
        np.array(header.user_ids, object),
        np.array(header.item_ids, object),
    )
    if (
        len(train.users) != len(train)
        or not np.bincount(train.items, minlength=train.n_items).all()
    ):
        raise DamagedArchiveError
    if train.times is not None and ((np.diff(train.times) < 0) & (np.diff(train.users) == 0)).any():
        raise DamagedArchiveError
    return train


def _narrowed(values: Array) -> Array:
    """The same numbers in the smallest type that holds them exactly."""
    sample = values[:: 1 + len(values) // 1000]  # It rules out most types at no cost.
    for dtype in (np.uint8, np.uint16, np.float16, np.uint32, np.float32):
        with np.errstate(invalid="ignore", over="ignore"):
            if np.array_equal(sample.astype(dtype), sample):
                narrow = values.astype(dtype)
                if np.array_equal(narrow, values):
                    return narrow
    return values
