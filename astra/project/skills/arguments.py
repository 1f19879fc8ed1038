"""Putting the user's arguments into the text of a skill or a command."""

import re

from astra.errors import UsageError

_MAX_LENGTH = 2 << 20
_PLACEHOLDER = re.compile(r"\$(?:ARGUMENTS\[(?P<index>\d{1,3})\]|ARGUMENTS\b|(?P<number>\d)(?!\d|[.,]\d))")
_WORD = re.compile(r""""([^"]*)"(?!\S)|'([^']*)'(?!\S)|(\S+)""")


def fill(text: str, arguments: str) -> str:
    """Replace `$ARGUMENTS`, `$ARGUMENTS[0]` and `$1`. Arguments that have no place in the text are added at its end.

    Agents differ on whether the first argument is `$0` or `$1`. It is `$0` only in a text that uses that. A number
    with no argument stays, since it may be a price or part of a script.
    """
    words = ["".join(groups) for groups in _WORD.findall(arguments)]
    first = 0 if any(found["number"] == "0" for found in _PLACEHOLDER.finditer(text)) else 1
    placed: set[int] = set()
    length, has_all = len(text), False

    def value(found: re.Match[str]) -> str:
        nonlocal length, has_all
        if found["index"] or found["number"]:
            placed.add(at := int(found["index"]) if found["index"] else int(found["number"]) - first)
            result = words[at] if at < len(words) else "" if found["index"] else found[0]
        else:
            result, has_all = arguments, True
        if (length := length + len(result)) > _MAX_LENGTH:
            raise UsageError("With its arguments, that command is over two million characters. Give shorter ones.")
        return result

    filled = _PLACEHOLDER.sub(value, text)
    return filled if has_all or placed.issuperset(range(len(words))) else f"{filled}\n\nARGUMENTS: {arguments}"
