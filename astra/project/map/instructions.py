"""The repository's instructions for agents: each given when it first applies and when it changes, within a budget."""

import json
import posixpath
import re
from collections import deque
from collections.abc import Callable, Collection, Container, Iterable, Iterator
from itertools import accumulate
from pathlib import Path

from astra.base.callbacks import discard
from astra.events import Emit
from astra.project import roles
from astra.project.command_hints import simple_commands
from astra.project.map.briefing import prompt
from astra.project.map.instruction_files import MAX_EACH, InstructionFiles

MAX_TOTAL = 32 << 10
# This much of the total is kept back, so that files which no longer fit can still be named.
_RESERVE = 1 << 10
_MAX_FILES = 300
_CLOSING_TAG = "</instructions>"
_CUT_NOTICE = "[Cut for length. Read the file for the rest.]"
_WITHDRAWN = "[This file no longer applies.]"
_BLOCK = r'(?ms)^<instructions path=("(?:[^"\\\n]|\\["\\bfnrt]|\\u[0-9a-f]{4})*")>\n(.*?)\n</instructions>\n?'


class Instructions:
    """Remembers which instruction files, such as AGENTS.md, the model has been given, and gives it what differs."""

    def __init__(
        self,
        workspace: Path,
        hidden: tuple[str, ...],
        emit: Emit = discard,
        secrets: Callable[[], Container[str]] = frozenset,
    ) -> None:
        self._files = InstructionFiles(workspace, hidden, emit, secrets)
        self._given: dict[str, str] = {}
        """By path, the text as the model got it, which may have been cut."""
        self._folders: dict[str, list[str]] = {}
        """The folders that the work has reached, with their instruction files. The key "" is the whole workspace."""
        self._is_stale = False
        """What the model has may differ from the files, though none is known to have changed."""

    def restore(self, texts: Iterable[str]) -> None:
        """Forget what was given, and count as given only the instruction blocks that appear in `texts`."""
        given = {}
        for text in texts:
            for block in re.finditer(_BLOCK, text[: text.rfind(_CLOSING_TAG) + len(_CLOSING_TAG) + 1]):
                given[json.loads(block[1], strict=False)] = block[2]
        self._given = {path: text for path, text in given.items() if text != _WITHDRAWN}
        self._folders, self._is_stale = {"": self._files.at_root()} if self._given or "" in self._folders else {}, True
        # An action can print a block that names any path, so only those in the workspace count as reached.
        inside = (path for path in self._given if not path.startswith("/") and ".." not in path.split("/"))
        self._reach(path.rpartition("/")[0] for path in inside if _is_instruction_file(path))

    def at_root(self) -> str:
        """Return the instructions for the whole workspace that the model lacks, and any others that have changed."""
        self._folders = {"": []} | self._folders
        self._list_again()
        return self._differences()

    def for_work(self, command: str, changed: Collection[str]) -> str:
        """Return the instructions that have changed, and those of the folders that the work reaches for the first time.

        It reaches the folders that `command` names or that hold a changed path. Outer folders come first.
        """
        if has_changed := any(path in self._given or _is_instruction_file(path) for path in changed):
            self._list_again()
        has_new = self._reach({*_paths_in(command), *(path.rpartition("/")[0] for path in changed)})
        return self._differences() if has_changed or has_new or self._is_stale else ""

    def _list_again(self) -> None:
        for folder in self._folders:
            self._folders[folder] = (self._files.in_folder(folder) or []) if folder else self._files.at_root()

    def _reach(self, paths: Iterable[str]) -> bool:
        """Note the folders on the way to each path, and return whether a new one has an instruction file."""
        has_new = False
        for path in sorted(paths):
            for folder in accumulate(path.split("/"), "{}/{}".format):
                if folder and folder not in self._folders:
                    if (
                        roles.is_skipped_folder(folder, tracked=True)
                        or (found := self._files.in_folder(folder)) is None
                    ):
                        break
                    self._folders[folder] = found
                    has_new |= bool(found)
        return has_new

    def _current(self) -> dict[str, str]:
        """Read every file that applies now, each followed by those that it imports."""
        texts: dict[str, str] = {}
        seen: set[str] = set()
        waiting = deque(path for found in self._folders.values() for path in found)
        while waiting and len(texts) < _MAX_FILES:
            if (path := waiting.popleft()) not in seen:
                seen.add(path)
                text = self._files.read(path).replace(_CLOSING_TAG, r"<\/instructions>")
                if text and not any(text == texts[other] and _covers(other, path) for other in texts):
                    texts[path] = text
                    waiting.extendleft(reversed(list(self._files.imports_of(path, text))))
        return texts

    def _differences(self) -> str:
        """Return what is new, changed or gone as tagged blocks, cut to the budget, and count it as given."""
        current, self._is_stale = self._current(), False
        blocks = [_block(path, _WITHDRAWN) for path in self._given if path not in current]
        self._given = {path: text for path, text in self._given.items() if _is_same(text, current.get(path))}
        used = sum(len(_block(path, text).encode(errors="replace")) for path, text in self._given.items())
        for path in (path for path in current if path not in self._given):
            text = _cut(current[path], min(MAX_EACH, MAX_TOTAL - _RESERVE - used - len(_block(path, ""))))
            if used + (size := len(_block(path, text).encode())) <= MAX_TOTAL:
                self._given[path], used = text, used + size
                blocks.append(_block(path, text))
        return prompt("instructions") + "".join(blocks) if blocks else ""


def _is_instruction_file(path: str) -> bool:
    return posixpath.basename(path).lower() in roles.INSTRUCTION_NAMES


def _covers(outer: str, path: str) -> bool:
    """Say whether the instructions in `outer` apply where `path` lies, so that a link or a copy need not be given."""
    return outer.startswith("../") or path.startswith(outer[: outer.rfind("/") + 1])


def _is_same(given: str, text: str | None) -> bool:
    was_cut = given.endswith(_CUT_NOTICE)
    return text is not None and (text.startswith(given[: -len(_CUT_NOTICE) - 1]) if was_cut else text == given)


def _block(path: str, text: str) -> str:
    quoted = json.dumps(path).replace("<", r"\u003c")
    return f"<instructions path={quoted}>\n{text}\n{_CLOSING_TAG}\n"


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
