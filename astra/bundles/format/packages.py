"""Lists the packages that are installed in a sandbox, and compares two such lists."""

from collections.abc import Mapping
from pathlib import Path

from astra.cancel import Cancel
from astra.workbench.workbench import Workbench


def installed(workbench: Workbench, cancel: Cancel) -> dict[str, str]:
    """Return each installed package's version, keyed by its manager and name."""
    listing = workbench.execute(Path(__file__).with_suffix(".sh").read_text(), 120, cancel, max_output=4 << 20)
    versions: dict[str, set[str]] = {}
    for words in (line.split() for line in listing.output.splitlines()):
        if len(words) == 3 and words[0] in ("deb", "apk", "rpm", "python", "node"):
            versions.setdefault(f"{words[0]} {words[1]}", set()).add(words[2])
    return {name: ", ".join(sorted(found)) for name, found in sorted(versions.items())}


def home(workbench: Workbench) -> str:
    """Return the home folder of the sandbox's user, where many package managers keep their files."""
    return workbench.execute('printf %s "$HOME"', 60, Cancel()).output


def differences(recorded: Mapping[str, str], replayed: Mapping[str, str]) -> dict[str, tuple[str | None, str | None]]:
    """Return both versions of each package that differs. Changed and missing packages come before new ones."""
    names = sorted(recorded.keys() | replayed.keys(), key=lambda name: (name not in recorded, name))
    return {
        name: (recorded.get(name), replayed.get(name)) for name in names if recorded.get(name) != replayed.get(name)
    }
