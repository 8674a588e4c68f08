"""Reading YAML within limits, and writing it."""

from typing import Any

import yaml

from rlsvdpp.runtime.errors import InputError

MAX_BYTES = 2**20
MAX_DEPTH = 20


class _Loader(yaml.SafeLoader):
    depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise yaml.MarkedYAMLError(
                problem=f"nesting is deeper than the limit of {MAX_DEPTH}",
                problem_mark=self.peek_event().start_mark,
            )
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node

    def flatten_mapping(self, node: Any) -> None:
        super().flatten_mapping(node)
        # Merged keys repeat at each level of `<<`, which would otherwise grow exponentially.
        node.value = list({str(key.value): (key, value) for key, value in node.value}.values())

    def compose_mapping_node(self, anchor: Any) -> Any:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise yaml.MarkedYAMLError(
                    problem="a key must be text", problem_mark=key.start_mark
                )
            if key.value in seen:  # PyYAML would silently keep the last.
                raise yaml.MarkedYAMLError(
                    problem=f"the key '{key.value}' is given twice", problem_mark=key.start_mark
                )
            seen.add(key.value)
        return node


def _decimal_integer(loader: Any, node: Any) -> int | str:
    """YAML 1.1 reads 010 as 8 and 1:30 as 90, which nobody means."""
    text = node.value.replace("_", "")
    return int(text) if text.lstrip("+-").isdigit() else node.value


_Loader.add_constructor("tag:yaml.org,2002:int", _decimal_integer)
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda loader, node: node.value)


def parse_yaml(text: str | bytes, origin: str) -> Any:
    if len(text) > MAX_BYTES:
        raise InputError(f"{origin} is larger than a config's limit of {MAX_BYTES:,} bytes.")
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = " ".join(filter(None, [error.context, error.problem]))
        hint = " Indent with spaces, not tabs." if "'\\t'" in problem else ""
        raise InputError(f"{origin}{line}: not valid YAML: {problem}.{hint}") from error
    except yaml.reader.ReaderError as error:
        raise InputError(f"{origin} is not UTF-8 text: {error.reason}.") from error
    except (ValueError, KeyError, IndexError) as error:  # A value at odds with its !!tag.
        raise InputError(f"{origin}: not valid YAML: {error}.") from error


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def yaml_text(values: Any) -> str:
    return yaml.dump(
        values, None, _Dumper, sort_keys=False, default_flow_style=None, allow_unicode=True
    )
