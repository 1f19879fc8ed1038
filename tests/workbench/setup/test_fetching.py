"""What follows a failed step. The steps are scripted, and nothing runs."""

from types import SimpleNamespace

import pytest

from astra.base.callbacks import discard
from astra.project.recipes.causes import likely_cause
from astra.project.recipes.installed_tools import InstalledTools
from astra.project.recipes.recipe import Recipe, RecipeStep
from astra.workbench.setup.fetching import Fetch
from astra.workbench.setup.steps import StepError
from astra.workbench.setup.toolchains import Toolchains

NO_HEADER = "fatal error: ffi.h: No such file or directory"


class ScriptedSteps:
    has_time_left = True

    def __init__(self, *failures):
        self.failures, self.done = list(failures), []

    def install(self, executor, names):
        self.done += names

    def online(self, executor, step):
        self.done.append(step.title)
        if self.failures:
            raise StepError(step.title, "It failed.", likely_cause(self.failures.pop(0)))


def fetch(steps, folder, *, is_optional=False):
    recipe = Recipe(fetch=[RecipeStep("pip", "", "python", "", is_optional)])
    found = Fetch(steps, recipe, InstalledTools.parse("tool apt-get"), folder, discard)
    found.run(SimpleNamespace(container=SimpleNamespace(sandbox=None)), Toolchains())
    return found


def test_a_missing_header_is_installed_once(tmp_path):
    fetch(cured := ScriptedSteps(NO_HEADER), tmp_path)
    with pytest.raises(StepError, match="astra-install libffi-dev"):
        fetch(uncured := ScriptedSteps(NO_HEADER, NO_HEADER), tmp_path)

    assert cured.done == uncured.done == ["pip", "libffi-dev", "pip"]


@pytest.mark.parametrize(("output", "is_reusable"), [("No matching distribution", True), ("Read timed out", False)])
def test_a_setup_that_lost_a_part_to_the_network_is_not_reused(tmp_path, output, is_reusable):
    found = fetch(ScriptedSteps(output), tmp_path, is_optional=True)

    assert (found.skipped, found.is_reusable) == (["This setup step failed: pip."], is_reusable)
