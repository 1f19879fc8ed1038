"""Filling the sandbox's private git directories, and taking its commits back out."""

import os

from astra.errors import AstraError
from astra.events import Emit, Notice
from astra.guard.branch import bring_back
from astra.sandbox.instance import Instance
from astra.sandbox.shell import ShellCallError
from astra.workbench.ground import Ground


class Repositories:
    def __init__(self, ground: Ground, emit: Emit) -> None:
        self._shield = ground.shield
        self._session = ground.session
        self._emit = emit
        self._crashed = ground.session.state.container == "open"
        self._mode = "stay" if ground.on_copy else "follow"  # A copy's files do not follow the user's commits.

    def write_seeds(self) -> None:
        for private in self._shield.repositories:
            private.write_seed(sorted(self._shield.covered))

    def sync(self, instance: Instance) -> None:
        if self._crashed:  # Its commits were never brought back, and following the user's would bury them.
            self._crashed = False
            self.bring_back(instance)
        for private in self._shield.repositories:
            try:
                instance.runner.shell.run("git-sync", private.git_dir, f"{private.shelf}/seed/repository", self._mode)
            except ShellCallError as error:
                self._emit(Notice(f"git may not work in the sandbox. {error}", "warning"))

    def bring_back(self, instance: Instance) -> None:
        """Commits that cannot be brought back stay in the session, and the next stop tries again."""
        known, info = self._session.state.commits, self._session.info
        for private in self._shield.repositories:
            if not private.checkout or self._shield.read_only or self._session.state.scratch:
                continue
            try:
                seed = f"{private.shelf}/seed/repository"
                answer = instance.runner.shell.run("git-pack", private.git_dir, seed, known.get(private.folder, ""))
                tip, _, pack = answer.partition(b"\n")
                if tip:
                    branch = bring_back(private, private.checkout, self._session.id, os.fsdecode(tip), pack)
                    known[private.folder] = tip.decode()
                    name = f"{branch} in {private.folder}" if private.folder else branch
                    info.sandbox = info.sandbox.model_copy(update={"branches": sorted({*info.sandbox.branches, name})})
            except AstraError as error:
                self._emit(Notice(f"The agent's commits stay in the session for now. {error}", "warning"))
