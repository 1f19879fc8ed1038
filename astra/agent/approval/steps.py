"""What each part of a command line does: it reads, edits the workspace, or runs something that needs a rule."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from astra.agent.approval.read_only import STARTED_BY_HELPERS, programs_of
from astra.agent.approval.shell import Part, Word, split
from astra.workbench.guard.names import is_auto_run_path, is_git_path

EDITING_PROGRAMS = frozenset({"astra-edit", "awk", "cat", "cmp", "diff", "head", "mkdir", "rm", "tr"})
"""These are all the programs that an edit or its preview may start."""

_INERT_VARIABLE = re.compile(
    r"(CI|NO_COLOR|FORCE_COLOR|NODE_ENV|PORT|RUST_BACKTRACE|PYTHON(UNBUFFERED|DONTWRITEBYTECODE))=\w*|LC_ALL=C"
)
_OPENING_KEYWORDS, _CLOSING_KEYWORDS = ("do", "if", "then", "elif", "else"), ("done", "fi")


@dataclass(frozen=True)
class Write:
    path: str
    writer: str
    """The shell code that makes the edit, up to the path, such as `cat >>` or `astra-edit --all`."""
    text: str
    """What the writer gets on its standard input."""


@dataclass(frozen=True)
class Step:
    programs: frozenset[str] | None
    """The programs that it starts, if they only read or edit. Otherwise only a rule or the user can allow it."""
    words: Sequence[str] = ()
    """The command, for a rule to match. There are none if the shell would expand any, or would feed it text."""
    paths: Sequence[str] = ()
    """The places in the workspace that it writes or works in. No link may lie on the way to them."""
    is_edit: bool = False
    write: Write | None = None
    is_conditional: bool = False


def steps_of(command: str) -> list[Step] | None:
    """Return the steps of a command line, or None if there is more to it than they could say."""
    if not (parts := split(command)):
        return None
    is_compound = any(part.words[0].written in ("for", *_OPENING_KEYWORDS, *_CLOSING_KEYWORDS) for part in parts)
    steps: list[Step] = []
    folder: str | None = "."
    has_moved = False
    for part in parts:
        if (found := _steps_of_part(part, folder)) is None:
            return None
        if "cd" in (found[0].programs or ()):
            is_plain = len(part.words) == 2 and part.words[0].written == "cd"
            folder = _inside(folder, part.words[1]) if is_plain else None
            has_moved |= folder != "."
        # Only the workspace's own repository is vetted, as it is now. Any other folder could pass for one.
        if "git" in (found[0].programs or ()) and (has_moved or any(step.is_edit for step in steps)):
            found = [replace(found[0], programs=None)]
        steps += [replace(step, is_conditional=part.joint not in ";\n") for step in found]
        if folder is None and any(step.programs is None or step.is_edit for step in found):
            return None
    if is_compound:  # In a loop, a `cd` also comes before the parts that stand in front of it.
        reads = all(step.programs is not None and not step.is_edit for step in steps)
        return steps if reads and not has_moved else None
    # If a `cd` fails, only `&&` keeps an edit from landing somewhere else.
    if has_moved and any(step.is_edit for step in steps) and any(part.joint != "&&" for part in parts[1:]):
        return None
    return steps


def _steps_of_part(part: Part, folder: str | None) -> list[Step] | None:
    words = part.words[1:] if part.words[0].written in _OPENING_KEYWORDS else part.words
    if edit := _edit(part, folder):
        return [edit]
    # A file that is read in this way must lie in the workspace: bash takes /dev/tcp/HOST/PORT for a connection.
    if any(sign != "<" or not _inside(folder, file) for sign, file in part.redirects):
        return None
    match [word.written for word in words]:
        case [] | ["done" | "fi"]:
            return [Step(frozenset())]
        case ["for", name, "in", *_] if re.fullmatch("[a-z]{1,8}", name):  # No such variable steers the shell.
            return [Step(frozenset())]
    words, wrappers = _unwrapped(words)
    literal = [word.text for word in words] if all(word.is_literal for word in words) else []
    paths = [folder] if folder else []
    if (programs := programs_of(words)) is not None and not wrappers:
        return [Step(frozenset(programs), literal)]
    if part.redirects:
        return None
    match literal:
        case ["astra-terminal", "start", _, inner] | ["astra-terminal", "--wait", _, "start", _, inner]:
            return _on_terminal(inner) if folder == "." else None
    # Many programs can be made to run their input, as a debugger does. A commit only takes its message from there.
    if (part.joint == "|" or part.heredoc is not None) and literal[:2] != ["git", "commit"]:
        literal = []
    return [Step(None, literal, paths), *([Step(frozenset(wrappers))] if wrappers else [])]


def _unwrapped(words: list[Word]) -> tuple[list[Word], set[str]]:
    """Take off what changes nothing about which code runs: a few variables, and a time limit."""
    while len(words) > 1 and _INERT_VARIABLE.fullmatch(words[0].written):
        words = words[1:]
    if len(words) > 2 and words[0].written == "timeout" and re.fullmatch(r"\d+[sm]?", words[1].written):
        return words[2:], {"timeout"}
    return words, set()


def _on_terminal(command: str) -> list[Step] | None:
    """A terminal outlasts the action, so it is started unasked only for a command that a rule allows."""
    if "astra-terminal" in command or not (inner := steps_of(command)) or any(step.is_edit for step in inner):
        return None
    if all(step.programs is not None for step in inner):
        return None
    return [Step(frozenset({"astra-terminal", *STARTED_BY_HELPERS})), *inner]


def _edit(part: Part, folder: str | None) -> Step | None:
    written, text = [word.written for word in part.words], part.heredoc
    match written, part.redirects:
        case ["cat"], [(">" | ">>" as sign, file)] if not part.is_quiet:
            writer = f"cat {sign}"
        case ((["astra-edit", _] | ["astra-edit", "--all" | "--overwrite", _]), []):
            writer, file = " ".join(written[:-1]), part.words[-1]
        case ["mkdir", _, *_], []:
            made = [_inside(folder, word) for word in part.words[1:] if word.written != "-p"]
            return Step(EDITING_PROGRAMS, paths=[*filter(None, made)], is_edit=True) if made and all(made) else None
        case _:
            return None
    if text is None or not (path := _inside(folder, file)):
        return None
    return Step(EDITING_PROGRAMS, paths=[path], is_edit=True, write=Write(path, writer, text))


def _inside(folder: str | None, word: Word) -> str | None:
    """Return a path relative to the workspace, unless it lies outside or is one that git or the host would run."""
    text = word.text
    if folder is None or not (word.is_literal and text and text.isprintable()):
        return None
    if ".." in text.split("/") or text.startswith("-"):
        return None
    absolute = posixpath.normpath(posixpath.join("/workspace", folder, text))
    if not f"{absolute}/".startswith("/workspace/"):
        return None
    path = absolute.removeprefix("/workspace").lstrip("/") or "."
    return None if is_git_path(path) or is_auto_run_path(path) else path
