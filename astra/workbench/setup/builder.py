"""Carrying out one `--setup` for the cache, in sandboxes that the agent has never used."""

from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from astra.base.mounts import WORKSPACE
from astra.base.text import listed
from astra.cancel import Cancel
from astra.events import Notice
from astra.project.recipes import discovery, request
from astra.project.recipes.installed_tools import InstalledTools
from astra.project.recipes.needed import NeededParts
from astra.project.recipes.recipe import Recipe, RecipeStep
from astra.project.recipes.toolchains import FOLDER
from astra.sandbox.engine import images
from astra.sandbox.engine.snapshots import Snapshots
from astra.sandbox.exec import packages
from astra.sandbox.spec import SessionIdentity, Spec
from astra.storage.trees.copies import with_subtrees
from astra.storage.trees.objects import EMPTY
from astra.storage.trees.tar import record_tar
from astra.workbench.container import SessionContainer
from astra.workbench.docker_container import DockerContainer
from astra.workbench.executor import Executor
from astra.workbench.history.timeline import Sides
from astra.workbench.parts import Parts
from astra.workbench.setup.cache import Cache, CachedSetup
from astra.workbench.setup.fetching import Fetch
from astra.workbench.setup.missing import installed_tools_of, search_path_of
from astra.workbench.setup.sandboxes import environment, manifests_sandbox, workspace_sandbox
from astra.workbench.setup.seeding import seeding
from astra.workbench.setup.steps import SetupError, Steps
from astra.workbench.setup.toolchains import ToolchainPicker
from astra.workbench.workspace.private import by_products, dependency_folders

_FALLBACK_VIRTUALENV = "/var/tmp/astra-venv"
"""The virtualenv goes here if the workspace's own `.venv` is tracked, or is not a folder."""
_MAX_EDITS = 2000
_PRELUDE = 'set -e; export SOURCE_DATE_EPOCH="${SOURCE_DATE_EPOCH:-315619200}"'
"""SOURCE_DATE_EPOCH makes Python check bytecode by its source's hash, as a cached virtualenv keeps no file times."""


class SetupBuilder:
    def __init__(self, parts: Parts, text: str, cancel: Cancel) -> None:
        self.text, self.request = text, request.parse(text)
        self._parts, self._workspace, self._cancel = parts, parts.workspace, cancel
        self._timeline, self._engine, self._emit = parts.workspace.timeline, parts.engine, parts.emit
        self.manifest_folder = (
            self._workspace.source if self._timeline.session.state.sandbox.container else self._workspace.folder
        )
        """The manifests are read from here. Once the session has run, that may be its own copy."""
        if self.request.packages and (refusal := packages.objection(self.request.packages)):
            raise SetupError(f"--setup: {refusal}")
        self.recipe = self._derive_recipe()
        self._report_problems()
        self.fingerprint = discovery.fingerprint(self.manifest_folder, self.request, self.recipe)
        self._steps = Steps(parts, cancel)

    @cached_property
    def image(self) -> dict[str, Any]:
        return images.ensure(self._engine, self._parts.spec.image, self._emit)

    @cached_property
    def _installed(self) -> InstalledTools:
        return installed_tools_of(self._parts, self.image) if self.recipe.tools else InstalledTools.parse("")

    @property
    def _has_fetch(self) -> bool:
        recipe, installed = self.recipe, self._installed
        missing = installed.system_packages(recipe) or installed.choices(recipe, recipe.needs)
        return bool(self.request.packages or recipe.fetch or missing)

    @property
    def is_empty(self) -> bool:
        return not (self._has_fetch or self.request.command)

    @cached_property
    def env(self) -> dict[str, str]:
        """The environment variables for the setup's steps, and for every action afterwards."""
        taken = {path for path in (".venv", *self.recipe.folders) if self._timeline.trees.find(self._work_tree, path)}
        if unfilled := sorted(taken & self.recipe.folders):
            self._emit(Notice(f"Not filled, as it holds files of the project's: {listed(unfilled)}", "warning"))
        virtualenv = _FALLBACK_VIRTUALENV if ".venv" in taken else f"{WORKSPACE}/.venv"
        names = ("VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT") if "python3" in self.recipe.tools else ()
        return (
            self.recipe.env
            | dict.fromkeys(names, virtualenv)
            | {"PATH": f"{virtualenv}/bin:{FOLDER}/bin:{search_path_of(self.image)}"}
        )

    def build(self, cache: Cache, identity: SessionIdentity) -> CachedSetup:
        """Fetch with only the manifests in sight, run the other steps in the workspace, and cache the result."""
        parts, workspace, timeline = self._parts, self._workspace, self._timeline
        spec = replace(parts.spec, identity=identity, cached_setup=None, env=environment(parts, self.env))
        files, unfinished, toolchains = EMPTY, list[str](), list[str]()
        fetch = Fetch(self._steps, self.recipe, self._installed, self.manifest_folder, self._emit)
        if self._has_fetch:
            files, toolchains = self._fetch(fetch, spec)
        workspace.install(files)
        recorded, was_edited = (
            len(timeline.checkpoints),
            self._fingerprint_now(self.manifest_folder) != self.fingerprint,
        )
        # Under --mount, a command installs into the user's own folder, and so leaves the cache without its files.
        is_reusable = fetch.is_reusable and not (was_edited or (parts.settings.mount and self.request.command))
        if self.recipe.offline or self.request.command:
            before = timeline.sides.sandbox
            with workspace_sandbox(parts, spec, self._cancel) as executor:
                unfinished = self.run_offline(executor)
                self._run_command(executor)
            files = workspace.installed_since(before)
        overwritten = [change for change in by_products(timeline.trees, timeline.sides) if change.before]
        edits = [c for c in (*timeline.changes(timeline.checkpoints[recorded:]), *overwritten) if not c.is_folder]
        timeline.trees.pin(identity.session, files)
        entry = CachedSetup(
            name=identity.session,
            fingerprints=[self.fingerprint, self._fingerprint_now(workspace.source)] if is_reusable else [],
            env=self.env,
            snapshot=bool(Snapshots(self._engine, identity).latest()),
            files=files,
            edits={edit.path: edit.after.id if edit.after else None for edit in edits[:_MAX_EDITS]},
            unfinished=unfinished,
            skipped=fetch.skipped,
            toolchains=toolchains,
        )
        cache.add(entry)
        return entry

    def run_offline(self, executor: Executor[SessionContainer]) -> list[str]:
        """Run the steps that need no network, and return a sentence for each that failed."""
        return [failure for step in self.recipe.offline if (failure := self._steps.offline(executor, step))]

    @property
    def _work_tree(self) -> str:
        return self._timeline.sides.work

    def _fetch(self, fetch: Fetch, spec: Spec) -> tuple[str, list[str]]:
        """Run the steps that need the network. Return the tree of their dependency folders, and notes on toolchains."""
        parts, store, identity = self._parts, self._timeline.trees, spec.identity
        manifests = discovery.read_files(self.manifest_folder, self.recipe)
        with ExitStack() as opened:
            picker = ToolchainPicker(parts, self.recipe, self._installed, self._steps, self._cancel)
            toolchains = picker.pick(spec, self.image["Id"], opened)
            for note in toolchains.notes:
                self._emit(Notice(note))
            executor = opened.enter_context(manifests_sandbox(parts, spec, manifests, self._cancel))
            self._steps.install(executor, self.request.packages)
            fetch.run(executor, toolchains)
            tar = executor.container.sandbox.running.container.archive(WORKSPACE)
            tree = record_tar(store, identity.session, tar, under=WORKSPACE[1:])
        folders = dependency_folders(store, Sides(sandbox=tree))
        files = with_subtrees(store, identity.session, EMPTY, {path: store.find(tree, path) for path in folders})
        return files, toolchains.notes

    def _run_command(self, executor: Executor[DockerContainer]) -> None:
        if command := self.request.command:
            title = self._parts.spec.redactor(" ".join(command.split()))[:200]
            with seeding(executor.container.sandbox, self._timeline.session.state.sandbox, self._cancel):
                self._steps.online(executor, RecipeStep(f"Running `{title}`", f"{_PRELUDE}\n{command}"))

    def _fingerprint_now(self, folder: Path) -> str:
        return discovery.fingerprint(folder, self.request, self._derive_recipe())

    def _report_problems(self) -> None:
        if problems := self.recipe.problems:
            needed = NeededParts(self.manifest_folder, self.recipe)
            if fatal := [problem.text for problem in problems if needed.has(problem) and not problem.is_optional]:
                raise SetupError(f"--setup auto cannot go on: {'; '.join(fatal[:5])}. Mend that, or use --setup CMD.")
            texts = "; ".join(problem.text for problem in problems[:5])
            self._emit(Notice(f"{texts}. The tests may not need that, so the setup goes on.", "warning"))

    def _derive_recipe(self) -> Recipe:
        recipe = discovery.derive(self.manifest_folder) if self.request.auto else Recipe()
        if self.manifest_folder != self._workspace.folder and (hidden := recipe.files.keys() & self._workspace.hidden):
            # A copy has an empty stand-in for a file such as `.npmrc`. A recipe holds only its harmless lines.
            originals = discovery.derive(self._workspace.folder).files
            recipe.files |= {path: lines for path in hidden if (lines := originals.get(path))}
        return recipe
