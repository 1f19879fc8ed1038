"""A rough reading of a shell command, for hints such as which folders it names. Never base safety on it."""

import re

_MAX_TEXT = 8000
_HERE_DOCUMENT = r"""(?<!<)<<-?[ \t]*['"\\]?([A-Za-z_]\w*)"""
_TOKEN = r"""#[^\n]*|([;&|()\n])|((?:"[^"]*"|'[^']*'|[^\s;&|()<>'"])+)"""


def simple_commands(script: str) -> list[list[str]]:
    """Split a script into the words of each command, dropping quotes, comments and here-documents."""
    lines, delimiter = [], None
    for line in script.replace("\\\n", " ").split("\n"):
        if delimiter is None:
            lines.append(line)
            opening = re.search(_HERE_DOCUMENT, line) if "<<" in line else None
            delimiter = opening[1] if opening else None
        elif line.strip() == delimiter:
            delimiter = None
    commands: list[list[str]] = [[]]
    for separator, word in re.findall(_TOKEN, "\n".join(lines)[:_MAX_TEXT]):
        if separator:
            commands.append([])
        elif word:
            commands[-1].append(word.replace('"', "").replace("'", ""))
    return [words for words in commands if words]
