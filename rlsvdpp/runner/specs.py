"""From a model's name and its keys in the config to a checked spec."""

import inspect
import math
from collections.abc import Iterator, Mapping
from dataclasses import MISSING, dataclass, fields
from itertools import product
from typing import Any, get_type_hints

from rlsvdpp.config import Config
from rlsvdpp.config.checking import unknown_key
from rlsvdpp.config.model_keys import flat_models, nested, owner_of, section_of, spelling
from rlsvdpp.config.registry import BASES, BUILT_IN, CORRECTIONS, built_in_class
from rlsvdpp.corrections.contract import Correction
from rlsvdpp.models.contract import Estimator, Params
from rlsvdpp.runner.spaces import RANGE_KEYS, Dimension, Range, accepts, edge_of, parsed
from rlsvdpp.runtime.errors import InputError, suggestion
from rlsvdpp.runtime.plugins import blamed_on, installed_plugins, source_digest

MAX_SETTINGS = 100_000


@dataclass(frozen=True)
class ModelSpec:
    name: str
    label: str
    kind: str
    """The name under which its class is found."""
    given_class: Any
    source: str | None
    """A digest of the code, for a class that is not ours."""
    section: str
    """The start of its config keys."""
    fixed: Params
    space: Mapping[str, Dimension]

    @property
    def is_surprise(self) -> bool:
        return not issubclass(self.given_class, Estimator | Correction)

    @property
    def traits(self) -> Any:
        """The class whose attributes describe it."""
        return Estimator if self.is_surprise else self.given_class

    @property
    def has_ranges(self) -> bool:
        return any(isinstance(dimension, Range) for dimension in self.space.values())

    @property
    def n_settings(self) -> int:
        """The combinations of its lists."""
        return math.prod(len(each) for each in self.space.values() if isinstance(each, tuple))

    @property
    def has_choice(self) -> bool:
        return self.has_ranges or self.n_settings > 1

    @property
    def identity(self) -> tuple[Any, ...]:
        """All that decides its fits, apart from the parameters that a search picks."""
        return self.kind, self.given_class.__name__, self.source, repr(sorted(self.fixed.items()))

    def settings(self) -> Iterator[dict[str, Any]]:
        """Each combination of its lists."""
        lists = {name: each for name, each in self.space.items() if isinstance(each, tuple)}
        return (dict(zip(lists, values, strict=True)) for values in product(*lists.values()))

    def largest(self) -> dict[str, Any]:
        """A setting that takes about as much memory as any."""
        ends = {k: (d.high,) if isinstance(d, Range) else d for k, d in self.space.items()}
        return {k: max(d) if {*map(type, d)} <= {int, float} else d[0] for k, d in ends.items()}

    def build(self, params: Params) -> Any:
        options = {**self.fixed, **params}
        options = nested(options) if "." in "".join(options) else options
        if not self.is_surprise:
            return self.given_class(**options)
        from rlsvdpp.models.surprise_adapter import SurpriseAlgorithm

        return SurpriseAlgorithm(algorithm=self.given_class, options=options)

    def edges(self, params: Params) -> dict[str, str]:
        kinds = _parameters(self.given_class)
        found = {k: edge_of(each, params[k], kinds.get(k, Any)) for k, each in self.space.items()}
        return {name: edge for name, edge in found.items() if edge}


def model_spec(
    name: str, config: Config, plugins: Mapping[str, Any], role: type, task: str | None = None
) -> ModelSpec:
    """`role` is Estimator or Correction."""
    declared = {owner_of(key) for key, _ in config.models}
    if name not in declared and not is_model(plugins.get(name)) and spelling(name) in BUILT_IN:
        name = spelling(name)
    kind = _keys_of(name, config).get("kind", name)
    if not isinstance(kind, str):
        raise InputError(f"{section_of(name)}.kind must be one name, not {kind!r}.")
    kind, given_class = find_class(kind, plugins, role, task)
    is_ours = given_class.__module__.startswith("rlsvdpp.") and kind in BUILT_IN
    owner = (name == kind and is_ours and getattr(given_class, "section", None)) or name
    given = {k: v for k, v in _keys_of(owner, config).items() if k != "kind"}
    # A control that takes another's settings is not of the class that the task gives its name.
    if task and kind in CORRECTIONS and given_class is not built_in_class(kind):
        given = {}
    fixed, space = _checked(owner, given_class, given)
    label = (name == kind and vars(given_class).get("label")) or name
    label = label if role is Estimator or "{}" in label else f"{{}} {label}"
    source = None if is_ours else source_digest(given_class)
    spec = ModelSpec(name, label, kind, given_class, source, section_of(owner), fixed, space)
    if spec.n_settings > MAX_SETTINGS:
        raise InputError(
            f"{name}: {spec.n_settings:,} settings are more than the limit of {MAX_SETTINGS:,}."
        )
    with blamed_on(name):
        spec.build(spec.largest())
    return spec


def is_model(member: Any) -> bool:
    """A plug-in's other names, such as NumPy's `svd`, shadow nothing."""
    return any(
        each.__name__ in ("Component", "AlgoBase") for each in getattr(member, "__mro__", ())
    )


def find_class(
    kind: str, plugins: Mapping[str, Any], role: type, task: str | None = None
) -> tuple[str, Any]:
    """A class and its exact name. Only given and installed code is looked in."""
    built_in = BASES if role is Estimator else CORRECTIONS
    if not is_model(plugins.get(kind)) and spelling(kind) in built_in:
        return spelling(kind), built_in_class(spelling(kind), task)
    from rlsvdpp.models.surprise_adapter import ALGORITHMS, surprise

    roles = (role, surprise.AlgoBase) if role is Estimator else role
    classes: dict[str, Any] = {}
    for more in (lambda: plugins, lambda: ALGORITHMS, installed_plugins):
        classes |= {k: v for k, v in more().items() if inspect.isclass(v) and issubclass(v, roles)}
        for name in sorted(classes, key=lambda name: name != kind):
            if spelling(name) == spelling(kind):
                return name, classes[name]
    noun = "model" if role is Estimator else "correction"
    if kind in plugins:
        raise InputError(f"{kind} is no {noun}: it must be a subclass of rlsvdpp.{role.__name__}.")
    names = [*built_in, *(name for name in classes if spelling(name) not in built_in)]
    raise InputError(
        f"No {noun} is named '{kind}'. {suggestion(kind, names)} Your own needs --plugin."
    )


def _keys_of(name: str, config: Config) -> dict[str, Any]:
    prefix = section_of(name) + "."
    return {key.removeprefix(prefix): v for key, v in config.models if key.startswith(prefix)}


def _parameters(given_class: Any) -> dict[str, Any]:
    """Each parameter's type."""
    if not issubclass(given_class, Estimator | Correction):
        from rlsvdpp.models.surprise_adapter import parameter_names

        return dict.fromkeys(parameter_names(given_class), Any)
    with blamed_on(given_class.__name__):
        hints = get_type_hints(given_class, include_extras=True)
    return {field.name: hints[field.name] for field in fields(given_class)}


def _with_ranges(flat: Params) -> dict[str, Any]:
    """With `x.low`, `x.high` and `x.log` gathered under `x`."""
    gathered: dict[str, Any] = {}
    for key, value in flat.items():
        name, _, last = key.rpartition(".")
        if name and last in RANGE_KEYS:
            gathered.setdefault(name, {})[last] = value
        else:
            gathered[key] = value
    return gathered


def _checked(
    owner: str, given_class: Any, given: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, Dimension]]:
    section, kinds = section_of(owner), _parameters(given_class)
    usual = getattr(given_class, "usual_space", {})
    own = usual
    if not isinstance(tune := given.pop("tune", None) or False, bool):
        raise InputError(f"{section}.tune must be true or false. To compare, declare two models.")
    if tune:
        from rlsvdpp.models.surprise_adapter import SPACES

        own = SPACES.get(given_class) or getattr(given_class, "space", None)
        if not own:
            raise InputError(
                f"{owner} has no search space of its own. In place of tune, give its parameters "
                "as lists or ranges."
            )
    flat = {key.removeprefix("models.x."): v for key, v in flat_models({"x": own}).items() if own}
    values = _with_ranges(flat)
    exact = {spelling(name): name for name in kinds}
    is_struct = issubclass(given_class, Estimator | Correction)
    for name, value in _with_ranges(given).items():
        name = name if name in kinds else exact.get(spelling(name), name)
        head = kinds.get(name.partition(".")[0], None)
        if name not in kinds and not ("**" in kinds or (is_struct and head and accepts(head, {}))):
            raise unknown_key(f"{section}.", name, list(kinds))
        # None asks for the default, unless it is a value of the parameter's own.
        means_none = is_struct and getattr(given_class, name, None) is not None
        if value is not None or (means_none and accepts(kinds[name], None)):
            values[name] = value
    fixed: dict[str, Any] = {}
    space: dict[str, Dimension] = {}
    for name in sorted(values, key=list(kinds).index if values.keys() <= kinds.keys() else None):
        kind = kinds.get(name, Any)
        value, is_searched = parsed(f"{section}.{name}", values[name], kind, name in usual)
        (space if is_searched else fixed)[name] = value
    heads = {name.partition(".")[0] for name in values}
    for field in fields(given_class) if is_struct else ():
        if field.name not in heads and field.default is field.default_factory is MISSING:
            raise InputError(f"{section}.{field.name} has no default, so the config must give it.")
    return fixed, space
