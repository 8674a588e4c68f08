"""A predictor in one self-contained file: arrays, and a JSON header with a format version."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from rlsvdpp.corrections.catalogue import CORRECTIONS, NONE
from rlsvdpp.corrections.history import FittedBase
from rlsvdpp.datasets.ratings import Ratings
from rlsvdpp.experiments.predictor import Predictor
from rlsvdpp.models.catalogue import BASES
from rlsvdpp.runtime.archive import DamagedArchiveError, read_arrays, write_arrays
from rlsvdpp.runtime.arrays import Array
from rlsvdpp.runtime.errors import InputError

FORMAT = "rlsvdpp-model"
FORMAT_VERSION = 1


class _Stamp(msgspec.Struct):
    format: str
    version: int


class _Header(_Stamp):
    base: str
    correction: str
    scale: tuple[float, float]
    user_ids: list[str]
    item_ids: list[str]
    titles: dict[str, str]
    provenance: dict[str, Any]


def save_predictor(predictor: Predictor, path: Path) -> None:
    train = predictor.base.train
    header = _Header(
        FORMAT,
        FORMAT_VERSION,
        predictor.base_name,
        predictor.correction_name,
        predictor.base.scale,
        train.user_ids.tolist(),
        train.item_ids.tolist(),
        dict(predictor.titles),
        dict(predictor.provenance),
    )
    history = {"counts": np.diff(train.starts), "items": train.items, "values": train.values}
    if train.times is not None:
        history["times"] = train.times
    sections = {
        "history": {name: _narrowed(values) for name, values in history.items()},
        "base": predictor.base.model.to_arrays(),
        "correction": {} if predictor.correction is None else predictor.correction.to_arrays(),
    }
    arrays = {
        f"{section}.{name}": values
        for section, members in sections.items()
        for name, values in members.items()
    }
    write_arrays(path, {"header": np.frombuffer(msgspec.json.encode(header), np.uint8), **arrays})


def load_predictor(path: Path) -> Predictor:
    if not path.is_file():
        raise InputError(f"There is no model file at {path}. Make one with train-q --save.")
    try:
        arrays = read_arrays(path)
        text = arrays["header"].tobytes()
        stamp = msgspec.json.decode(text, type=_Stamp)
        if stamp.format != FORMAT:
            raise DamagedArchiveError
        if stamp.version <= FORMAT_VERSION:
            return _predictor(msgspec.json.decode(text, type=_Header), arrays)
    except (DamagedArchiveError, msgspec.DecodeError, LookupError, ValueError, TypeError) as error:
        raise InputError(
            f"{path} is damaged, or is not a model file that --save wrote. "
            "(The fits in the work folder are not model files.)"
        ) from error
    raise InputError(
        f"{path} has format version {stamp.version}, and this rlsvdpp reads versions up to "
        f"{FORMAT_VERSION}. Upgrade rlsvdpp to use it."
    )


def _predictor(header: _Header, arrays: Mapping[str, Array]) -> Predictor:
    def section(name: str) -> dict[str, Array]:
        prefix = f"{name}."
        return {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}

    history = section("history")
    train = Ratings(
        np.repeat(np.arange(len(header.user_ids), dtype=np.int32), history["counts"]),
        history["items"].astype(np.int32),
        history["values"].astype(np.float64),
        history["times"].astype(np.float64) if "times" in history else None,
        np.array(header.user_ids, object),
        np.array(header.item_ids, object),
    )
    model = BASES[header.base].model_class().from_arrays(section("base"))
    # Kernels do not check their indices.
    lengths = {len(column) for name, column in history.items() if name != "counts"}
    sizes = (len(model.user_bias), len(model.item_factors), train.items.max() + 1)
    if lengths != {len(train.users)} or sizes != (train.n_users, train.n_items, train.n_items):
        raise DamagedArchiveError
    saved_as = None if header.correction == NONE else CORRECTIONS[header.correction].saved_as
    correction = saved_as.from_arrays(section("correction")) if saved_as else None
    base = FittedBase(model, train, header.scale)
    return Predictor(
        header.base, header.correction, base, correction, header.titles, header.provenance
    )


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
