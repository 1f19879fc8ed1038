"""Telling what `astra WORDS` means. A mistyped folder or command must not become a request that costs money."""

import difflib
import os
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from astra.errors import UsageError
from astra.project.skill_places import invoked_name


def folder_and_message(
    words: Sequence[str], cwd: Path | None, commands: Collection[str]
) -> tuple[Path | None, str | None]:
    """Return the workspace and the first message. The arguments may be a folder, a message, or one and then the other.

    A message is a single argument with several words in it, or the name of a skill or a custom command.
    """
    folder, rest = cwd, list(words)
    if rest and os.path.isdir(os.path.expanduser(rest[0] or ".")):
        if cwd:
            raise UsageError("Give the workspace once: as an argument or with -C.")
        folder = Path(rest.pop(0))
    if not rest:
        return folder, None
    text = rest[0].strip()
    if len(rest) == 1 and _invokes_a_skill(text, folder or Path()):
        return folder, text
    has_words = len(text.split()) > 1
    near = _near(text, commands)
    if len(rest) == 1 and has_words and not near and not _is_path(text, folder or Path()):
        return folder, text
    advice = f"Did you mean `{near}`?" if near else "`astra --help` lists the commands."
    raise UsageError(
        f"{text[:200]!r} is not a folder or a command. {advice} "
        'To start a chat with a message, give several words in quotes: astra "fix the login page".'
    )


def _is_path(text: str, workspace: Path) -> bool:
    """`src/app.py crashes` is a message where there is a `src`, and `projetcs/my app` is a path."""
    first, *others = text.split()
    starts_nowhere = "/" in first and ":" not in first and not os.path.lexists(workspace / first.partition("/")[0])
    is_marked = text.startswith(("/", "./", "../", "~")) or text.endswith("/")
    return is_marked or os.path.lexists(text) or (starts_nowhere and len(others) < 3)


def _near(text: str, commands: Collection[str]) -> str | None:
    """Return the command or the folder that the text is nearest to, if it is near one."""
    parent, name = os.path.split(text)
    known = {} if parent else {command: f"astra {command}" for command in commands}
    with suppress(OSError), os.scandir(os.path.expanduser(parent or ".")) as entries:
        known |= {entry.name.lower(): os.path.join(parent, entry.name) for entry in entries if entry.is_dir()}
    # `fix documentation` is no mistyped `documentation`, so several words must be very near a name of several.
    has_words = " " in name
    names = [each for each in known if " " in each or not has_words]
    found = difflib.get_close_matches(name[:300].lower(), names, n=1, cutoff=0.85 if has_words else 0.7)
    return known[found[0]] if found else None


def _invokes_a_skill(text: str, workspace: Path) -> bool:
    if not (name := invoked_name(text)):
        return False
    from astra.project.skills.library import find_skills

    return name in find_skills(folder := workspace.expanduser().resolve(), above=folder).commands
