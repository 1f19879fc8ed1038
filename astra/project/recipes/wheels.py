"""Choosing a Python for which a project's pinned packages have wheels."""

import re
import shlex

from astra.base.text import listed
from astra.project.recipes.recipe import Recipe, RecipeStep, script
from astra.project.recipes.toolchains import TOOLCHAINS, Need, allowed
from astra.project.recipes.versions import Version, dotted, overlap, series

_MAX_PINS = 300
_OLDEST_PYTHON = (3, 7)
# A pin with a marker may be meant for another Python or system, so its wheels say nothing.
_PIN = r"([A-Za-z0-9][\w.-]*)(?:\[[^\]]*\])?\s*==\s*(\d[\w.!+]*)(?:\s+--hash\S*(?:\s+\w+:\w+)?)*\s*"


def probe(recipe: Recipe) -> RecipeStep | None:
    """Return a step that lists the wheels of the pinned packages, if any is pinned."""
    found = filter(None, (re.fullmatch(_PIN, line) for line in recipe.requirements))
    if not (pins := list(dict.fromkeys(f"{pin[1]}=={pin[2]}" for pin in found))[:_MAX_PINS]):
        return None
    program = script("list_wheels", ".py")
    return RecipeStep("Looking for wheels of the pinned packages", shlex.join(["python3", "-c", program, *pins]))


def hint(output: str, declared: list[Need], in_image: Version) -> list[Need]:
    """Read the probe's output. Return a need if an allowed Python has wheels for more pins than the image's has."""
    rows = re.findall(r"(?m)^wheels (\S+)((?: \d{1,2})+)$", output)
    wheels = {pin: set(map(int, minors.split())) for pin, minors in rows}

    def without_wheel(version: Version) -> list[str]:
        return [pin for pin, minors in wheels.items() if version[1] not in minors]

    ranges, _ = allowed("python", declared)
    candidates = [version for version in TOOLCHAINS["python"].preferred if version >= _OLDEST_PYTHON]
    candidates = [version for version in candidates if overlap(ranges, [series(version)])]
    best = min([in_image[:2], *candidates], key=lambda version: len(without_wheel(version)))
    if best == in_image[:2]:
        return []
    reason = f"there is no wheel of {listed(without_wheel(in_image), 3)} for Python {dotted(in_image[:2])}"
    return [Need("python", [series(best)], reason, is_hint=True)]
