"""Finding and reading a repository's instruction files, without reaching anything that the model must not see.

Paths are relative to the workspace. Those of files above it, in the same checkout, start with `../`.
"""

import os
import posixpath
import re
from collections.abc import Callable, Container, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from astra.base.untrusted import paths
from astra.base.untrusted.checkout import Checkout, find_checkout
from astra.base.untrusted.git import ask, inspecting
from astra.events import Emit, Notice
from astra.project import roles
from astra.project.inventory import walk

MAX_EACH = 16 << 10
_MAX_RULES = 200
_MAX_LINKS = 8
_MAX_IMPORTS = 50
"""At most this many imports of one file are followed."""
_PROSE_SUFFIXES = (".md", ".mdc", ".markdown", ".txt", ".rst", "rules")
_CODE = re.compile(r"(?ms)^[ \t]*(`{3,}+|~{3,}+).*?(?:^[ \t]*\1|\Z)|`[^`\n]*`")
_IMPORT = re.compile(r"(?<![^\s(*_])@((?:\\ |[^\s\\@])+)")


class InstructionFiles:
    """`hidden` has the prefixes of astra's own folders, and `secrets` returns the files that the sandbox hides."""

    def __init__(
        self, workspace: Path, hidden: tuple[str, ...], emit: Emit, secrets: Callable[[], Container[str]]
    ) -> None:
        self._workspace, self._hidden, self._emit, self._secrets = workspace, hidden, emit, secrets
        self._warned_of: set[str] = set()
        self._tracked: dict[str, bool] = {}

    def at_root(self) -> list[str]:
        """List the files that apply to the whole workspace, from the top of its checkout downwards."""
        depth = len(self._workspace.relative_to(self._top).parts)
        folders = ["/".join([".."] * steps) for steps in range(depth, -1, -1)]
        found = [path for folder in folders for path in self.in_folder(folder) or ()]
        for folder in dict.fromkeys([folders[0], ""]):
            rules = walk(self._top, self._from_top(posixpath.join(folder, ".cursor/rules")), _MAX_RULES)
            found.append(posixpath.join(folder, ".github/copilot-instructions.md"))
            found += [self._from_workspace(self._top / path) for path in rules if not roles.is_skipped_name(path)]
        return found

    def in_folder(self, folder: str) -> list[str] | None:
        """List a folder's own instruction files, or return None if there is no such folder."""
        with suppress(OSError, ValueError), paths.open_folder(self._top, self._from_top(folder)) as descriptor:
            names = [name for name in os.listdir(descriptor) if name.lower() in roles.INSTRUCTION_NAMES]
            return [posixpath.join(folder, name) for name in sorted(names, key=str.lower)]
        return None

    def read(self, path: str) -> str:
        """Return a file's text, or "" if it must not be shown."""
        for _ in range(_MAX_LINKS):
            if self._is_hidden(path):
                break
            data = paths.read(self._top, self._from_top(path), 2 * MAX_EACH + 8)
            if data and b"\0" in data:
                self._warn_of_nul(path)
                break
            if data is not None:
                return data.decode("utf-8-sig", errors="replace").replace("\r\n", "\n").strip()
            written = self._read_link(path)
            if not (written and self._may_lead_to(path, target := self._beside(path, written), written)):
                break
            path = target
        return ""

    def imports_of(self, path: str, text: str) -> Iterator[str]:
        """Yield the files that `text` imports with `@path`. An `@` inside code, or in an address, imports nothing."""
        words = list(dict.fromkeys(_IMPORT.findall(_CODE.sub(" ", text))))
        for word in words[:_MAX_IMPORTS]:
            name = word.replace("\\ ", " ").partition("#")[0].rstrip(".,;:!?)*_")
            target = self._beside(path, name)
            if not name.startswith(("/", "~")) and self._exists(target) and self._may_lead_to(path, target, f"@{word}"):
                yield target

    @cached_property
    def _checkout(self) -> Checkout | None:
        return find_checkout(self._workspace)

    @property
    def _top(self) -> Path:
        return self._checkout.top if self._checkout else self._workspace

    def _from_top(self, path: str) -> str:
        """The result starts with `..` if it lies outside the checkout, and `paths` refuses to open it then."""
        relative = os.path.relpath(self._workspace / path, self._top)
        return "" if relative == "." else relative

    def _from_workspace(self, path: Path) -> str:
        return os.path.relpath(path, self._workspace)

    def _beside(self, path: str, name: str) -> str:
        """Return the path that `name` stands for in the folder of `path`."""
        return self._from_workspace(self._workspace / posixpath.dirname(path) / name)

    def _exists(self, path: str) -> bool:
        folder, _, name = self._from_top(path).rpartition("/")
        with suppress(OSError, ValueError), paths.open_folder(self._top, folder) as descriptor:
            return bool(os.lstat(name, dir_fd=descriptor))
        return False

    def _is_hidden(self, path: str) -> bool:
        is_in_git = "/.git/" in f"/{path.lower()}"
        return is_in_git or path.startswith(self._hidden) or roles.is_private(path) or path in self._secrets()

    def _may_lead_to(self, source: str, target: str, written: str) -> bool:
        """Say whether a link or an import may be followed. Either could otherwise name any file of the user's.

        Inside the workspace, the target must be a document or be tracked. Above it, where the sandbox sees nothing, it
        must be both. The agent can edit a file in the workspace, so that leads there only if its staged version has the
        `written` link or import too.
        """
        is_prose = target.lower().endswith(_PROSE_SUFFIXES)
        if not target.startswith("../"):
            return is_prose or self._is_tracked(target)
        return is_prose and self._is_tracked(target) and (source.startswith("../") or written in self._staged(source))

    def _staged(self, path: str) -> str:
        """Return the text that the user's index has for a file, or for a link where it points."""
        if not self._checkout:
            return ""
        with inspecting(self._checkout) as git:
            return ask(git, "cat-file", "blob", f":0:{self._from_top(path)}")

    def _is_tracked(self, path: str) -> bool:
        if self._checkout and path not in self._tracked:
            name = self._from_top(path)
            with inspecting(self._checkout) as git:
                self._tracked[path] = ask(git, "--literal-pathspecs", "ls-files", "-z", "--", name) == f"{name}\0"
        return self._tracked.get(path, False)

    def _read_link(self, path: str) -> str:
        """Return where a link points, without resolving it, or "" if the path is no link."""
        folder, _, name = self._from_top(path).rpartition("/")
        with suppress(OSError), paths.open_folder(self._top, folder) as descriptor:
            return os.readlink(name, dir_fd=descriptor)
        return ""

    def _warn_of_nul(self, path: str) -> None:
        """Warn once that a text file was left out.

        A picture or a .DS_Store among Cursor's rules was never meant to be read, and gets no warning.
        """
        if path.lower().endswith(_PROSE_SUFFIXES) and path not in self._warned_of:
            self._warned_of.add(path)
            cause = "it holds NUL bytes, as UTF-16 text does. Save it as UTF-8."
            self._emit(Notice(f"The model is not given {path}: {cause}", "warning"))
