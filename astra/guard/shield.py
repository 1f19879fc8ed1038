"""The view of the workspace that a sandbox gets."""

import json
import math
import os
import time
from collections.abc import Callable, Iterable, Set
from contextlib import suppress
from pathlib import Path
from typing import Any

from astra.events import Emit, Notice
from astra.files import write_atomically
from astra.guard import names
from astra.guard.hooks import configured_paths
from astra.guard.private_git import PrivateGit
from astra.guard.site import Site
from astra.guard.survey import Survey
from astra.guard.sweep import Sweep, identify
from astra.guard.walk import key_of
from astra.text import listed
from astra.trees.rules import lineage
from astra.workspace.checkout import find_checkout
from astra.workspace.view import WORKSPACE, Mount

_MAX_WATCHED_FOLDERS = 50


class Shield:
    """The workspace itself, with mounts over all that must not be seen or changed."""

    survey: Survey

    def __init__(self, workspace: Path, home: Path, state: Path, emit: Emit, expose: Set[str] = frozenset()) -> None:
        self.workspace = self.root = workspace
        self.state = state
        self.site = Site(home, workspace)
        self.read_only = False
        self.carried = False
        """The engine cannot see the host's files, so no single file can be mounted."""
        self.repositories: list[PrivateGit] = []
        self.surveyed: Callable[[], Iterable[str]] = tuple
        """Called after each survey. Returns the paths that no checkpoint could hold, which are then read-only."""
        self.sweep_leftovers: Callable[[], object] = self.sweep
        """Called before each survey. What a crash or a restart left must not pass for the user's own."""
        self._unrecordable: list[str] = []
        self._emit = emit
        self._expose = set(expose)
        self._own = {home.relative_to(workspace).as_posix()} if home.is_relative_to(workspace) else set()
        self._covered: dict[str, int] = {}
        self._env_files: dict[str, int] = {}
        self._watched: list[str] = []

    @property
    def covered(self) -> set[str]:
        """The paths at which the sandbox has something else than the host has."""
        return self.survey.covered | self._own

    def covered_now(self) -> set[str]:
        """A mount goes along when the agent renames a folder above it, and the user's files beneath it do too."""
        return self.covered if self.is_intact() else self.covered | self._survey().covered

    def look(self) -> None:
        self.sweep_leftovers()
        self.survey = found = self._survey()
        self.site.remember("hidden", list(found.hidden.values()))
        self.repositories = [
            PrivateGit(folder, checkout, self.workspace, self.state, self._has_gitfile(folder))
            for folder, checkout in sorted(found.checkouts.items())
        ]
        self._unrecordable = list(self.surveyed())

    def mounts(self) -> list[Mount]:
        self.look()
        found, covered = self.survey, self.covered
        volumes = self._make_mount_points(self.site)
        guarded = (path for path in (*found.auto_run, *self._unrecordable) if not (self.root / path).is_symlink())
        # Were a folder above astra's home to be renamed, another home could be put in its place.
        covers = {path: (self.root / path, self.read_only) for home in self._own for path in lineage(home)[:-1]}
        covers |= {path: (self.root / path, True) for path in guarded if covered.isdisjoint(lineage(path))}
        covers |= {path: (self._blank("file"), True) for path in found.hidden}
        covers |= {path: (self._blank("folder"), True) for path in (*found.closed, *self._own)}
        self._covered = {path: os.lstat(self.root / path).st_ino for path in (*covers, *volumes)}
        folders = {path.rpartition("/")[0] for path in (*found.hidden, *found.dependency_folders)}
        self._watched = sorted({"", *folders}, key=len)[:_MAX_WATCHED_FOLDERS]
        self._env_files = self._list_env_files()
        self.arm()
        return [
            Mount(WORKSPACE, self.root, self.read_only),
            *(Mount(f"{WORKSPACE}/{path}", *cover) for path, cover in sorted(covers.items())),
            *self._volumes(volumes),
        ]

    def is_intact(self) -> bool:
        return self._is_in_place() and not self._new_env_files()

    def acted(self, command: str) -> None:
        """Call after each action. A `.env` that it names and writes is no secret from it, until the user edits it."""
        if written := {path: at for path, at in self._new_env_files().items() if os.path.basename(path) in command}:
            self._env_files |= written
            self._write("env-files", (self._read("env-files") or {}) | written)

    def arm(self) -> None:
        """Note what is the user's, before the agent can add to it. The note outlives a crash."""
        found = self.survey
        keys = found.auto_run | found.git_entries | {path: key_of(self.workspace, path) for path in found.closed}
        originals = [
            identify(key, (self.workspace / path).is_symlink() and self.workspace / path) for path, key in keys.items()
        ]
        self._write(
            "armed",
            {
                "root": self.workspace.stat().st_ino,
                "since": time.time() - 1,
                "originals": originals,
                "checkouts": list(found.checkouts),
            },
        )

    def rearm(self) -> bool:
        """After the user has had the workspace to themselves. False if it now needs other mounts."""
        old, new = self.survey, self._survey()
        if (old.covered, old.auto_run) != (new.covered, new.auto_run):
            return False
        self.survey = new
        self.arm()
        return True

    def sweep(self, *, until: float = math.inf, only_git: bool = False) -> bool:
        """Take what the agent has left for the host to run out of the workspace, and say so. True if any."""
        if not (armed := self._read("armed")) or armed["root"] != self.workspace.stat().st_ino:
            return False
        checkouts = filter(None, (find_checkout(self.workspace / folder) for folder in armed["checkouts"]))
        configured = {path for checkout in checkouts for path in configured_paths(checkout, self.workspace)}
        originals = {tuple(original) for original in armed["originals"]}
        sweep = Sweep(
            self.workspace, self.held, self.state / "discarded", originals, configured, armed["since"], until, only_git
        )
        sweep.run(self._own)
        if sweep.moved:
            advice = f"Look at them in {self.held}; `astra apply {self.state.name}` puts them in place."
            self._emit(
                Notice(f"Held back {listed(sweep.moved)}, which the host could run unasked. {advice}", "warning")
            )
        if sweep.failed:
            self._emit(Notice(f"Could not make safe: {listed(sweep.failed)}. Check before you use it.", "warning"))
        if sweep.cleaned:
            self._emit(Notice(f"Gave {listed(sweep.cleaned)} a clean git config and no hooks."))
        return bool(sweep.moved or sweep.cleaned)

    @property
    def held(self) -> Path:
        return self.state / "held"

    @property
    def is_armed(self) -> bool:
        return (self.state / "armed.json").exists()

    def disarm(self) -> None:
        """Call after the last sweep: whatever appears from now on is the user's."""
        (self.state / "armed.json").unlink(missing_ok=True)

    def leave(self) -> None:
        self.site.leave()

    def _make_mount_points(self, site: Site) -> list[str]:
        if site.has_others():
            advice = "Checkpoints cannot tell their changes apart, so undo may take back both. --copy avoids that."
            self._emit(Notice(f"Another astra is working in this folder. {advice}", "warning"))
        present = site.make_mount_points([*self.survey.dependency_folders, *(git.entry for git in self.repositories)])
        self.repositories = [git for git in self.repositories if git.entry in present]
        return present

    def _volumes(self, present: list[str]) -> list[Mount]:
        folders = [Mount(f"{WORKSPACE}/{path}") for path in sorted(self.survey.dependency_folders) if path in present]
        return folders + [mount for git in self.repositories for mount in git.mounts()]

    def _has_gitfile(self, folder: str) -> bool:
        return not self.carried and (self.root / folder / ".git").is_file()

    def _survey(self) -> Survey:
        agents = {path for path, stamp in (self._read("env-files") or {}).items() if self._stamp(path) == stamp}
        return Survey(self.workspace, self._own, self._expose, agents, self.site.keys("hidden"))

    def _is_in_place(self) -> bool:
        with suppress(OSError):
            return all(os.lstat(self.root / path).st_ino == inode for path, inode in self._covered.items())
        return False

    def _new_env_files(self) -> dict[str, int]:
        changed = self._list_env_files().items() - self._env_files.items()
        return {path: stamp for path, stamp in changed if self.survey.is_secret(path)}

    def _list_env_files(self) -> dict[str, int]:
        found: dict[str, int] = {}
        for folder in self._watched:
            with suppress(OSError):
                env_files = (
                    f"{folder}/{name}".lstrip("/") for name in os.listdir(self.root / folder) if names.is_env(name)
                )
                found |= {path: self._stamp(path) for path in env_files if path not in self._covered}
        return found

    def _stamp(self, path: str) -> int:
        with suppress(OSError):
            return os.lstat(self.root / path).st_ctime_ns
        return 0

    def _blank(self, kind: str) -> Path:
        blank = self.state / f"empty-{kind}"
        self.state.mkdir(parents=True, exist_ok=True)
        if kind == "folder":
            blank.mkdir(exist_ok=True)
        else:
            blank.touch()
        blank.chmod(0o755 if kind == "folder" else 0o644)
        return blank

    def _read(self, name: str) -> Any:
        with suppress(FileNotFoundError):
            return json.loads((self.state / f"{name}.json").read_bytes())
        return None

    def _write(self, name: str, value: object) -> None:
        write_atomically(self.state / f"{name}.json", json.dumps(value).encode())
