"""Recognising the few commands with a here-document whose whole effect is known. Anything doubtful is refused."""

import posixpath
import re

from astra.agent.parse.actions import SENTINEL
from astra.workbench.guard.names import is_auto_run_path, is_git_path

EDITING_PROGRAMS = frozenset({"astra-edit", "awk", "cat", "cmp", "diff", "mkdir", "rm", "tr"})
"""These are all the programs that an edit may start."""

_PATH = r"(?P<path>[\w./][\w./@+-]*)"
_OPENING = r"""<< ?(?P<quote>['"])(?P<end>\w+)(?P=quote)"""
"""The quotes are what keeps the shell from expanding the text."""
_EDITS = (
    f"astra-edit (--all |--overwrite )?{_PATH} {_OPENING}",
    f"cat >>? ?{_PATH} {_OPENING}",
    f"cat {_OPENING} >>? ?{_PATH}",
)


def edited_file(command: str) -> str | None:
    """Return the file of the workspace that a command writes, if writing that one file is all that it does."""
    found = next(filter(None, (_match(form, command) for form in _EDITS)), None)
    return ordinary_file(found["path"]) if found else None


def ordinary_file(written: str) -> str | None:
    """Return a path relative to the workspace, unless it lies outside or is a file that git or the host would run."""
    if ".." in written.split("/") or written.startswith("-") or not written.isprintable():
        return None
    path = posixpath.normpath(written.removeprefix("/workspace/"))
    return None if path.startswith("/") or is_git_path(path) or is_auto_run_path(path) else path


def is_submission(command: str) -> bool:
    """Say whether a command only prints a report, in the form that the model is told to use."""
    return bool(_match(rf"echo {SENTINEL}(; | && |\n)cat {_OPENING}", command))


def _match(form: str, command: str) -> re.Match[str] | None:
    text = command.strip(" \n")
    found = re.match(form + r"\n", text, re.ASCII)
    # Shells use some control characters as marks of their own, and drop them from a line before they compare it.
    if not found or re.search(r"[\x00-\x08\x0b-\x1f\x7f]", text):
        return None
    *body, last = text[found.end() :].split("\n")
    ends_early = any(re.sub(r"\W", "", line, flags=re.ASCII) == found["end"] for line in body)
    return found if last == found["end"] and not ends_early else None
