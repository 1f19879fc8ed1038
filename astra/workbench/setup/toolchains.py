"""Choosing the toolchains of one setup, and having them ready before its sandbox starts."""

from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from typing import IO

from astra.cancel import Cancel
from astra.events import Notice
from astra.project.recipes import wheels
from astra.project.recipes.installed_tools import InstalledTools
from astra.project.recipes.recipe import Recipe
from astra.project.recipes.toolchains import TOOLCHAINS, Choice, Need
from astra.project.recipes.versions import Range, dotted
from astra.sandbox.spec import Spec
from astra.workbench.parts import Parts
from astra.workbench.setup.sandboxes import manifests_sandbox
from astra.workbench.setup.steps import StepError, Steps
from astra.workbench.setup.toolchain_cache import ToolchainCache


@dataclass
class Toolchains:
    tars: dict[str, IO[bytes]] = field(default_factory=dict)
    """The toolchains to unpack, by language."""
    notes: list[str] = field(default_factory=list)
    """Has a sentence for each toolchain, which says what version it has and why."""
    to_retry: list[str] = field(default_factory=list)
    """The languages whose toolchains could not be fetched this time, but could be on another try."""


class ToolchainPicker:
    """A toolchain that cannot be fetched is a warning. The image's own or its distribution's may still do."""

    def __init__(self, parts: Parts, recipe: Recipe, installed: InstalledTools, steps: Steps, cancel: Cancel) -> None:
        self._parts, self._recipe, self._installed = parts, recipe, installed
        self._steps, self._cancel = steps, cancel

    def pick(self, spec: Spec, image_id: str, opened: ExitStack) -> Toolchains:
        """`spec` is that of the setup's sandbox, and `opened` closes the tars."""
        picked, cache = Toolchains(), ToolchainCache(self._parts, image_id, self._installed, self._cancel)
        choices = self._installed.choices(self._recipe, self._wheel_hint(spec) + self._recipe.needs)
        for choice in choices:
            self._add(picked, choice, cache, opened)
        declared = {need.language for need in self._recipe.declared_needs}
        for language in sorted(declared - {choice.language for choice in choices}):
            name = f"{TOOLCHAINS[language].title} {dotted(self._installed.versions[language])}"
            picked.notes.append(f"Using the image's {name}, which fits what the project declares.")
        return picked

    def _add(self, picked: Toolchains, choice: Choice, cache: ToolchainCache, opened: ExitStack) -> None:
        toolchain, why = TOOLCHAINS[choice.language], "conda-forge's needs an image with glibc"
        attempts = [choice]
        if not (toolchain.preferred or choice.versions == Range()):
            attempts.append(Choice(choice.language, Range(), f"{choice.reason} and conda-forge has no such version"))
        for attempt in attempts if "glibc" in self._installed.tools else ():
            try:
                version, tar = cache.open(attempt, self._steps)
            except StepError as error:
                self._parts.emit(Notice(f"{error}\nThe setup goes on without it.", "warning"))
                why = "conda-forge's could not be fetched"
                if error.cause.is_passing:
                    picked.to_retry.append(choice.language)
                    break
            else:
                picked.tars[choice.language] = opened.enter_context(tar)
                picked.notes.append(f"Using {toolchain.title} {dotted(version)} from conda-forge, as {attempt.reason}.")
                return
        picked.notes.append(f"Using the image's or its distribution's {toolchain.title}, as {why}.")

    def _wheel_hint(self, spec: Spec) -> list[Need]:
        """Ask the index which Pythons the pins have wheels for. A build that fails would take far longer."""
        in_image, step = self._installed.versions.get("python"), wheels.probe(self._recipe)
        if in_image and step and "glibc" in self._installed.tools:
            spec = replace(spec, tracked=False)
            with suppress(StepError), manifests_sandbox(self._parts, spec, {}, self._cancel) as executor:
                return wheels.hint(self._steps.online(executor, step), self._recipe.declared_needs, in_image)
        return []
