"""The repository's instructions for agents: each given once, when it first applies, within a budget."""

import json
import os
import posixpath
import re
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import suppress
from itertools import accumulate
from pathlib import Path

from astra.base.callbacks import discard
from astra.base.untrusted import paths
from astra.events import Emit, Notice
from astra.project import roles
from astra.project.command_hints import simple_commands
from astra.project.inventory import walk
from astra.project.map.briefing import prompt

MAX_EACH, MAX_TOTAL = 16 << 10, 32 << 10
# This much of the total is kept back, so that files which no longer fit can still be named.
_RESERVE = 1 << 10
_MAX_RULES = 200
_CLOSING_TAG = "</instructions>"
_CUT_NOTICE = "[Cut for length. Read the file for the rest.]"
_BLOCK = r'(?ms)^<instructions path=("(?:[^"\\\n]|\\["\\bfnrt]|\\u[0-9a-f]{4})*")>\n(.*?)\n</instructions>\n?'
# A link may lead only to prose, or it could show the model a file that the sandbox hides.
_PROSE_SUFFIXES = (".md", ".mdc", ".markdown", ".txt", ".rst", "rules")


class Instructions:
    """Finds instruction files such as AGENTS.md, and remembers which of them the model has been given."""

    def __init__(
        self,
        workspace: Path,
        hidden: tuple[str, ...],
        emit: Emit = discard,
        secrets: Callable[[], Container[str]] = frozenset,
    ) -> None:
        self._workspace, self._hidden, self._emit, self._secrets = workspace, hidden, emit, secrets
        self._warned_of: set[str] = set()
        self._given: dict[str, str] = {}
        self._visited: set[str] = set()
        self._bytes_given = 0

    def restore(self, texts: Iterable[str]) -> None:
        """Forget what was given, and count as given only the instruction blocks that appear in `texts`."""
        self._given, self._visited, self._bytes_given = {}, set(), 0
        for text in texts:
            for block in re.finditer(_BLOCK, text[: text.rfind(_CLOSING_TAG) + len(_CLOSING_TAG) + 1]):
                self._given[json.loads(block[1], strict=False)] = block[2]
                self._bytes_given += len(block[0].encode(errors="replace"))

    def at_root(self) -> str:
        return self._render_new([*self._in_folder(""), ".github/copilot-instructions.md", *self._cursor_rules()])

    def for_work(self, command: str, changed: Iterable[str]) -> str:
        """Return the new instructions for the folders that `command` names or that hold a changed path.

        Those of outer folders come first.
        """
        found = []
        for path in sorted({*_paths_in(command), *(path.rpartition("/")[0] for path in changed)}):
            for folder in accumulate(path.split("/"), "{}/{}".format):
                if folder and folder not in self._visited:
                    if roles.is_skipped_folder(folder, tracked=True):
                        break
                    found += self._in_folder(folder)
                    if folder not in self._visited:
                        break
        return self._render_new(found)

    def _in_folder(self, folder: str) -> list[str]:
        with suppress(OSError, ValueError), paths.open_folder(self._workspace, folder) as descriptor:
            names = [name for name in os.listdir(descriptor) if name.lower() in roles.INSTRUCTION_NAMES]
            self._visited.add(folder)
            return [posixpath.join(folder, name) for name in sorted(names, key=str.lower)]
        return []

    def _cursor_rules(self) -> list[str]:
        return [path for path in walk(self._workspace, ".cursor/rules", _MAX_RULES) if not roles.is_skipped_name(path)]

    def _render_new(self, candidates: Iterable[str]) -> str:
        """Return the files that were not given yet as tagged blocks, cut to the budget, and count them as given."""
        blocks = []
        for path in candidates:
            if path in self._given or not (text := self._read(path)) or self._is_duplicate(path, text):
                continue
            opening = "<instructions path={}>\n".format(json.dumps(path).replace("<", r"\u003c"))
            text = _cut(text, min(MAX_EACH, MAX_TOTAL - _RESERVE - self._bytes_given - len(opening + _CLOSING_TAG)))
            block = f"{opening}{text}\n{_CLOSING_TAG}\n"
            if self._bytes_given + len(block.encode()) <= MAX_TOTAL:
                self._given[path] = text
                self._bytes_given += len(block.encode())
                blocks.append(block)
        return prompt("instructions") + "".join(blocks) if blocks else ""

    def _is_duplicate(self, path: str, text: str) -> bool:
        """Whether the same text already applies here, as when one file is a link to another or a copy of it."""
        text = _cut(text, MAX_EACH)
        same = (other for other, given in self._given.items() if given == text)
        return any(path.startswith(other[: other.rfind("/") + 1]) for other in same)

    def _read(self, path: str) -> str:
        """Return a file's text, or "" if it must not be shown. Links are followed only to prose in the workspace."""
        for _ in range(8):
            if path.startswith(self._hidden) or roles.is_private(path) or "/.git/" in f"/{path.lower()}":
                break
            if path in self._secrets():
                break
            data = paths.read(self._workspace, path, 2 * MAX_EACH + 8)
            if data and b"\0" in data:
                self._warn_of_nul(path)
                break
            if data is not None:
                text = data.decode("utf-8-sig", errors="replace").replace("\r\n", "\n").strip()
                return text.replace(_CLOSING_TAG, r"<\/instructions>")
            path = self._link_target(path)
            if not path.lower().endswith(_PROSE_SUFFIXES):
                break
        return ""

    def _warn_of_nul(self, path: str) -> None:
        """Warn once that a text file was left out.

        A picture or a .DS_Store among Cursor's rules was never meant to be read, and gets no warning.
        """
        if path.lower().endswith(_PROSE_SUFFIXES) and path not in self._warned_of:
            self._warned_of.add(path)
            cause = "it holds NUL bytes, as UTF-16 text does. Save it as UTF-8."
            self._emit(Notice(f"The model is not given {path}: {cause}", "warning"))

    def _link_target(self, path: str) -> str:
        """Return where a link points, without resolving it. `paths.read` refuses a path that leaves the workspace."""
        folder, _, name = path.rpartition("/")
        with suppress(OSError), paths.open_folder(self._workspace, folder) as descriptor:
            target = self._workspace / folder / os.readlink(name, dir_fd=descriptor)
            return os.path.relpath(target, self._workspace)
        return ""


def _cut(text: str, room: int) -> str:
    data = text.encode()
    if len(data) <= room:
        return text
    return data[: max(0, room - len(_CUT_NOTICE) - 1)].decode(errors="ignore") + "\n" + _CUT_NOTICE


def _paths_in(command: str) -> Iterator[str]:
    """Yield each word of a command as a path in the workspace. Most words are not paths, and will match no folder."""
    folder = "/workspace"
    for words in simple_commands(command):
        named = [posixpath.normpath(posixpath.join(folder, word.rpartition("=")[2])) for word in words]
        yield from (path.removeprefix("/workspace/") for path in named if path.startswith("/workspace/"))
        if words[0] == "cd":
            folder = named[-1] if words[1:] else "/"
