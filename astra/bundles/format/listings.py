"""Puts in order the output of programs that list files in whatever order the disk or their threads give them.

Only whole files change places. The lines of one file keep their order, and a line that names no file keeps its place.
"""

import posixpath
import re
from collections.abc import Callable, Sequence, Set

from astra.project.command_hints import pipelines

_ANY = r"(?:.* )?"
_WRAPPERS = r"(?:(?:\w+=\S*|[{!]|do|then|else|if|env|time|command|exec|timeout \S+|xargs(?: -\S+(?: \d+| \{\})?)*) )*"
_UNORDERED = re.compile(
    rf"{_WRAPPERS}(?:\S*/)?(?:rg (?!{_ANY}--sortr?[ =](?!none))|(?:find|fd|fdfind|ag|ack|du) "
    rf"|[ef]?grep {_ANY}(?:-[a-zA-Z]*[rR]|--(?:dereference-)?recursive)|ls {_ANY}-[a-zA-Z]*[Uf]"
    rf"|(?:cp|rm|chmod|chown|zip) {_ANY}-[a-zA-Z]*[rRa]|tar (?!{_ANY}--sort)(?:-?|{_ANY}-)[a-zA-Z]*v)"
)
_WITHOUT_NAMES = re.compile(rf"rg {_ANY}-[a-zA-Z]*I|grep {_ANY}-[a-zA-Z]*h|.* --no-filename|find .* -printf")
_SAME_FILE = re.compile(r"\d+[:-]|--$|$")
"""A numbered line under a file's heading, or a separator between matches."""
_SEPARATORS = ("--", "")
_MAX_PATH, _MAX_GUESSES = 300, 12

PathsAmong = Callable[[Set[str], Sequence[str]], Set[str]]
"""Given some names and some folders, returns the names that exist in the workspace or in one of those folders."""


def in_order(command: str, lines: Sequence[str], paths_among: PathsAmong) -> list[int]:
    """Return the positions of an output's lines, in an order that does not depend on how the files were walked."""
    parsed, positions = pipelines(command), list(range(len(lines)))
    if not any(map(_is_unordered, parsed)):
        return positions
    printing = [pipeline for pipeline in parsed if pipeline[0][0] != "cd"]
    if len(printing) == 1 and _WITHOUT_NAMES.match(" ".join(printing[0][0])):
        return sorted(positions, key=lambda at: lines[at])
    folders = [words[-1] for pipeline in parsed for words in pipeline if words[0] == "cd"]
    existing = paths_among({guess for line in lines for guess in _guesses(line)}, folders)
    run, file, keys = 0, "", []
    for line in lines:
        file = _file_of(line, existing) or (file if _SAME_FILE.match(line) else "")
        run += not file
        keys.append((run, True, line) if file and line in _SEPARATORS else (run, False, file))
    return sorted(positions, key=keys.__getitem__)


def _is_unordered(pipeline: list[list[str]]) -> bool:
    """Whether a program in the pipeline walks folders, and no later one sorts what it found."""
    for words in reversed(pipeline):
        if posixpath.basename(words[0]) == "sort":
            return False
        if _UNORDERED.match(" ".join(words) + " "):
            return True
    return False


def _file_of(line: str, existing: Set[str]) -> str:
    """Return the file that a line is about, or "". What `find` or `rm` has printed may have been deleted since."""
    gone = re.match(r"\./[^:]+|removed (?:directory )?'.+'$", line)
    return next((guess for guess in _guesses(line) if guess in existing), gone[0] if gone else "")


def _guesses(line: str) -> list[str]:
    """List the parts of a line that could be a path, best first: a start as `grep` prints it, a quote, or an end."""
    head = line[:_MAX_PATH]
    parts = [head, *[head[: found.start()] for found in re.finditer("[:-]", head)][:_MAX_GUESSES][::-1]]
    if not _SAME_FILE.match(line):
        parts += map("".join, re.findall(r"'([^']+)'|^  adding: (.+) \(", head)[:1])
        parts += [head[found.end() :] for found in re.finditer(r"\s+", head)][:_MAX_GUESSES]
    return [part for part in parts if part and "\0" not in part]
