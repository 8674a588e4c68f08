"""Text that would break an encoder, or command a terminal."""

import os
import re

CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def encodable(name: str | os.PathLike[str]) -> str:
    """A file's name, with each byte that is not UTF-8 spelled out, for JSON, YAML and figures."""
    return os.fspath(name).encode(errors="backslashreplace").decode()


def inert_lines(text: str) -> str:
    """Control characters other than line ends are spelled out, so that JSON stays valid."""
    return CONTROL.sub(lambda match: "\n" if match[0] == "\n" else f"\\u{ord(match[0]):04x}", text)
