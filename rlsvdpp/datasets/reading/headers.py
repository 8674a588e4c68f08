"""Which column fills which role, by the header's names."""

import re
from itertools import pairwise

from rlsvdpp.config.data import NO_COLUMN, Columns
from rlsvdpp.datasets.reading.roles import Job, Role, spelling
from rlsvdpp.datasets.reading.table import Table, are_times, is_decoded, shown
from rlsvdpp.runtime.errors import InputError

CLOCK = "time of day"
"""The role of a second column that completes the dates."""
_KEY = r"(?!(review|rating|row|record|session|order|event)id$).*(id|key|code|number)"
_RATING = r"(?!av|mean|content|age|num|total|imdb).*(ratings?|stars|overall)"
_RIVALS = {"user": (2, _KEY), "item": (2, _KEY), "rating": (1, _RATING)}
"""From this rank of a role's names on, a name is no surer than an unknown one of this form."""
_LIKE_A_RATING = re.compile(r"[-+−]?\.?\d[\d.,]*($|[ /%])|(true|false|yes|no|(dis)?liked?)$", re.I)


def by_name(table: Table, header: list[str], job: Job) -> dict[str, int]:
    named, settings, old = job.named(header), job.settings, job.remembered
    for name, setting in settings.items():
        known = getattr(old.columns, name, None)
        if setting is None and (known == NO_COLUMN or tuple(header) == old.names):
            settings[name] = known
        if isinstance(position := settings[name], int):
            named[name] = [position]
    wanted = [role for role in job.roles if settings[role.name] != NO_COLUMN or role.required]
    taken = {k for r in wanted if settings[r.name] is not None for k in named.get(r.name, [])}
    roles: dict[str, int] = {}
    for role in (role for role in wanted if role.kind != "unread"):
        name, setting, found = role.name, settings[role.name], named.get(role.name, [])
        if setting is None:
            found = [k for k in found if k not in taken and k not in roles.values()]
            known = getattr(old.columns, name, None)
            is_new = len(found) == 1 and header[found[0]] != known
            was_passed_over = is_new and known and header[found[0]] in (old.names or ())
            if was_passed_over and role.kind == "id":
                raise InputError(
                    f"The training file's {name} was {shown(known)}, not {shown(header[found[0]])}"
                    f", and {table.name} has no such column. Add it, or set data.columns.{name}."
                )
            if is_new:
                found = _with_rivals(table, header, role, found[0], taken.union(*named.values()))
        spellings = [spelling(header[position]) for position in found]
        if len(found) == 1 or (found and role.kind == "text"):
            roles[name] = found[0]
        elif role.kind == "time" and sorted(spellings) == ["date", "time"]:
            roles |= {name: found[spellings.index("date")], CLOCK: found[spellings.index("time")]}
        elif found:
            options = _options(header, found)
            raise InputError(f"In {table.name}, the {name} could be {options}. {_how(name)}.")
        elif role.required or (setting is not None and not role.blanks):
            raise _absent(table, header, name, setting, bool(named))
    if "rating" in {role.name for role in wanted if role.kind == "number"} - roles.keys():
        _refuse_unnamed_rating(table, header, roles)
    return roles


def time_advice(table: Table, roles: dict[str, int]) -> str:
    """A sentence on the unused columns that hold times, if there are any."""
    spare = [k for k, cells in enumerate(table.sample) if k not in roles.values() and any(cells)]
    header = table.header or []
    found = [k for k in spare if header and are_times(table.sample[k]) and not _is_key(header[k])]
    return f"The time could be {_options(header, found)}. {_how('time')}." if found else ""


def _options(header: list[str], positions: list[int]) -> str:
    return " or ".join(f"{shown(header[k])} (position {k})" for k in positions[:5])


def _how(role: str) -> str:
    if role in Columns.__struct_fields__:
        return f"Set data.columns.{role} to a name, or to a position from 0"
    return f"Name one column '{role}'"


def _is_key(name: str) -> bool:
    return bool(re.search(r"(^|[\W_])(?i:id|idx|index|key|unnamed: 0)$|[a-z]I[dD]$|^$", name))


def _absent(table: Table, header: list[str], role: str, given: object, is_sure: bool) -> InputError:
    listed = ", ".join(map(shown, header[:12])) + (", …" if len(header) > 12 else "")
    hint = "" if is_sure else " If that line is not a header, set data.header=false."
    if not is_decoded("".join(header)):
        hint = " To read those names, set data.encoding."
    hint += table.reshape_advice if role == "item" else ""
    wanted = f"the {role}" if given is None else shown(given)
    problem = f"has no column named like {wanted}; its columns are {listed}"
    return InputError(f"{table.name} {problem}. {_how(role)}.{hint}")


def _refuse_unnamed_rating(table: Table, header: list[str], roles: dict[str, int]) -> None:
    found = []
    for k, (name, cells) in enumerate(zip(header, table.sample, strict=True)):
        filled = [cell for cell in cells if cell]
        numeric = 2 * sum(bool(_LIKE_A_RATING.match(cell)) for cell in filled) > len(filled)
        numeric = numeric and not are_times(cells) and not _is_key(name)
        if k not in roles.values() and (numeric or re.fullmatch(_RATING, spelling(name))):
            found.append(k)
    if found:
        raise InputError(
            f"{table.name} has no column named like the rating, but it could be "
            f"{_options(header, found)}. {_how('rating')}, or to none if each row is just a "
            "click, play or purchase."
        )


def _with_rivals(
    table: Table, header: list[str], role: Role, position: int, claimed: set[int]
) -> list[int]:
    """Beside `wine_id`, `title` may not be the item: two wines can share one."""
    rank, form = _RIVALS.get(role.name, (len(role.names), ""))
    if spelling(header[position]) not in " ".join(role.names[rank:]).split():
        return [position]
    rivals = []
    for k, (name, cells) in enumerate(zip(map(spelling, header), table.sample, strict=True)):
        if k in claimed or not re.fullmatch(form, name):
            continue
        if role.kind == "id":
            if len(set(zip(cells, table.sample[position], strict=True))) > len(set(cells)):
                continue  # An id has only one name.
            if name == "id" and len(cells) > 2 * len(set(cells)):
                return [k]
            if name == "id" and all((len(a), a) < (len(b), b) for a, b in pairwise(cells)):
                continue  # It counts the rows.
        rivals.append(k)
    return [position, *rivals]
