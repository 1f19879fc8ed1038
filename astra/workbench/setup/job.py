"""One `--setup`, carried out for the cache, in sandboxes that the agent has never used."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from astra.cancel import Cancel
from astra.dependencies import discovery, request
from astra.dependencies.recipe import Recipe, Step
from astra.events import Notice
from astra.sandbox import images, packages
from astra.sandbox.instance import choose_user
from astra.sandbox.sandbox import Sandbox
from astra.sandbox.snapshots import Snapshots
from astra.sandbox.spec import Owner
from astra.sandbox.volumes import Volumes
from astra.text import listed
from astra.workbench.home import Home
from astra.workbench.setup.cache import Cache, Entry
from astra.workbench.setup.offer import path_of, take_stock
from astra.workbench.setup.sites import among_manifests, in_workspace
from astra.workbench.setup.steps import Execute, SetupError, Steps
from astra.workbench.workbench import Workbench
from astra.workspace.view import WORKSPACE

_SPARE_VIRTUALENV = "/var/tmp/astra-venv"
"""For a workspace whose own `.venv` is tracked, or is no folder."""
_MAX_MADE = 2000


class Job:
    def __init__(self, home: Home, bench: Workbench, text: str, cancel: Cancel) -> None:
        self.text, self.request = text, request.parse(text)
        self._bench, self._ground, self._engine, self._cancel = bench, bench.ground, bench.sandbox.engine, cancel
        self._home, self._emit = home, bench.ground.emit
        self.files = bench.root if bench.root.exists() else bench.ground.workspace
        """Where the manifests are. A copy may not have been made yet."""
        if self.request.packages and (refusal := packages.objection(self.request.packages)):
            raise SetupError(f"--setup: {refusal}")
        self.recipe = self._derive()
        self.fingerprint = discovery.fingerprint(self.files, self.request, self.recipe)
        self._steps = Steps(bench, self._emit, cancel)

    @cached_property
    def image(self) -> dict[str, Any]:
        return images.ensure(self._engine, self._bench.sandbox.spec.image, self._emit)

    @cached_property
    def user(self) -> str:
        return choose_user(self._bench.sandbox.spec, self._ground.workspace, rootless=self._engine.has("rootless"))

    @cached_property
    def system_packages(self) -> list[str]:
        missing = take_stock(self._home, self._bench, self.image).toolchains(self.recipe) if self.recipe.tools else []
        return list(dict.fromkeys([*self.request.packages, *missing]))

    @property
    def is_empty(self) -> bool:
        return not (self.recipe.fetch or self.request.command or self.system_packages)

    @cached_property
    def env(self) -> dict[str, str]:
        """For the steps, and for every action afterwards."""
        self._ground.shield.look()
        ours = self._ground.shield.survey.dependency_folders
        if lost := sorted(self.recipe.folders.difference(ours)):
            self._emit(Notice(f"Not filled, being tracked or past the limit on new folders: {listed(lost)}", "warning"))
        virtualenv = f"{WORKSPACE}/.venv" if ".venv" in ours else _SPARE_VIRTUALENV
        names = ("VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT") if "python3" in self.recipe.tools else ()
        return self.recipe.env | dict.fromkeys(names, virtualenv) | {"PATH": f"{virtualenv}/bin:{path_of(self.image)}"}

    def build(self, cache: Cache, owner: Owner) -> Entry:
        spec = replace(self._bench.sandbox.spec, owner=owner, seed=None, env=environment(self._bench, self.env))
        volumes, survey = Volumes(self._engine, spec), self._ground.shield.survey
        overlay = volumes.can_overlay(self.image["Id"])
        if self.system_packages or self.recipe.fetch:
            files = discovery.read_files(self.files, self.recipe)
            wanted = {".venv", *self.recipe.folders}.intersection(survey.dependency_folders)
            with among_manifests(self._bench, spec, files, sorted(wanted)) as sandbox:
                self._fetch(sandbox)
        timeline, unfinished = self._ground.timeline, list[str]()
        recorded, was_edited = len(timeline.checkpoints), self._fingerprint_now(self.files) != self.fingerprint
        if self.recipe.offline or self.request.command:
            with in_workspace(self._bench, spec) as (sandbox, execute):
                unfinished = self.run_offline(execute)
                self._run_command(sandbox, execute)
        changes = timeline.changes(timeline.checkpoints[recorded:])
        made = [(change.path, change.after.size) for change in changes if change.after and not change.is_folder]
        entry = Entry(
            owner=owner.session,
            fingerprints=[] if was_edited else [self.fingerprint, self._fingerprint_now(self._bench.root)],
            env=self.env,
            overlay=overlay,
            snapshot=bool(Snapshots(self._engine, owner).latest()),
            volumes=volumes.existing(f"{WORKSPACE}/{folder}" for folder in survey.dependency_folders),
            made=dict(made[:_MAX_MADE]),
            unfinished=unfinished,
        )
        cache.add(entry)
        return entry

    def run_offline(self, execute: Execute) -> list[str]:
        return [failure for step in self.recipe.offline if (failure := self._steps.offline(execute, step))]

    def _fetch(self, sandbox: Sandbox) -> None:
        self._steps.install(sandbox, self.system_packages)
        for step in self.recipe.fetch:
            self._steps.online(sandbox, sandbox.run, step)

    def _run_command(self, sandbox: Sandbox, execute: Execute) -> None:
        if command := self.request.command:
            title = self._bench.sandbox.spec.redactor(" ".join(command.split()))[:200]
            self._steps.online(sandbox, execute, Step(f"Running `{title}`", f"set -e\n{command}"))

    def _fingerprint_now(self, folder: Path) -> str:
        return discovery.fingerprint(folder, self.request, self._derive())

    def _derive(self) -> Recipe:
        recipe = discovery.derive(self.files) if self.request.auto else Recipe()
        if recipe.problems:
            raise SetupError(f"--setup auto cannot go on: {'; '.join(recipe.problems[:5])}. Or use --setup CMD.")
        return recipe


def environment(bench: Workbench, added: Mapping[str, str]) -> dict[str, str]:
    """`--env` has the last word."""
    return {**bench.network.env, **added, **bench.settings.variables()}
