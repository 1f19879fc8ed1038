"""The part of a setup that has the network: toolchains, system packages, and the recipe's fetch steps."""

import posixpath
from functools import cached_property
from pathlib import Path

from astra.base.text import listed
from astra.events import Emit, Notice
from astra.project.recipes.installed_tools import InstalledTools, probe
from astra.project.recipes.needed import NeededParts
from astra.project.recipes.recipe import Recipe, RecipeStep
from astra.project.recipes.toolchains import FOLDER
from astra.workbench.container import SessionContainer
from astra.workbench.docker_container import DockerContainer
from astra.workbench.executor import Executor
from astra.workbench.setup.steps import StepError, Steps
from astra.workbench.setup.toolchains import Toolchains


class Fetch:
    """A failure ends the setup only if the tests need what has failed. Any other is a warning."""

    def __init__(self, steps: Steps, recipe: Recipe, installed: InstalledTools, workspace: Path, emit: Emit) -> None:
        self._steps, self._recipe, self._installed = steps, recipe, installed
        self._workspace, self._emit = workspace, emit
        self._tried_packages: set[str] = set()
        self.skipped: list[str] = []
        """Has a sentence for each part that was left out."""
        self.is_reusable = True
        """This is False if a part was left out that another try could fetch."""

    def run(self, executor: Executor[DockerContainer], toolchains: Toolchains) -> None:
        sandbox, installed = executor.container.sandbox, self._installed.with_toolchains(list(toolchains.tars))
        for tar in toolchains.tars.values():
            sandbox.running.container.unpack(tar, posixpath.dirname(FOLDER))
        try:
            self._install(executor, installed.system_packages(self._recipe))
        except StepError as error:
            if any(map(self._needed.has_program, self._recipe.tools - installed.tools)):
                raise
            self._skip(error)
        if toolchains.to_retry:
            now = InstalledTools.parse(self._steps.online(executor, RecipeStep("Checking the toolchains", probe())))
            unfit = now.choices(self._recipe, self._recipe.declared_needs)
            self.is_reusable &= not any(choice.language in toolchains.to_retry for choice in unfit)
        # All the steps share one time limit, so a slow part that is not needed must come last.
        for step in sorted(self._recipe.fetch, key=lambda step: not self._needed.has_language(step.language)):
            self._run_step(executor, step)

    @cached_property
    def _needed(self) -> NeededParts:
        return NeededParts(self._workspace, self._recipe)

    def _run_step(self, executor: Executor[SessionContainer], step: RecipeStep) -> None:
        try:
            self._run_with_libraries(executor, step)
        except StepError as error:
            if step.fallback and self._steps.has_time_left:
                self._emit(Notice("Not all of that could be installed, so it is fetched in parts."))
                for part in step.fallback:
                    self._run_step(executor, part)
            elif step.is_optional or not self._needed.has(step):
                self._skip(error)
            else:
                raise

    def _run_with_libraries(self, executor: Executor[SessionContainer], step: RecipeStep) -> None:
        """Run a step, and run it again each time that its output names a system package which can be added."""
        while True:
            try:
                self._steps.online(executor, step)
                return
            except StepError as error:
                if not (names := set(error.cause.packages) - self._tried_packages) or not self._installed.is_debian:
                    raise
                self._emit(Notice(f"That step needs {listed(sorted(names))}."))
            self._install(executor, sorted(names))

    def _install(self, executor: Executor[SessionContainer], names: list[str]) -> None:
        self._tried_packages.update(names)
        self._steps.install(executor, names)

    def _skip(self, error: StepError) -> None:
        self._emit(Notice(f"{error}\nThe tests may not need that, so the setup goes on.", "warning"))
        self.skipped.append(f"This setup step failed: {error.title}.")
        self.is_reusable &= not error.cause.is_passing
