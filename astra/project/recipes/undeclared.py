"""What a Python project's tests use without declaring it, because its developers' machines have it anyway.

Only the names in these tables are ever fetched, so nothing of the project's source reaches the network.
"""

import re
from itertools import islice

from astra.project.checks.definition import PYTEST_SECTIONS
from astra.project.checks.runners.base import files_named
from astra.project.manifests import Folder, strings

_MAX_FILES, _MAX_CHARACTERS = 200, 100_000
_PACKAGES_BY_MODULE = {
    **{name: name for name in ("flaky", "freezegun", "hypothesis", "mock", "parameterized", "pexpect", "pretend")},
    **{name: name for name in ("pyfakefs", "responses", "testfixtures", "testtools", "trustme")},
    **{name: name.replace("_", "-") for name in ("pytest_asyncio", "pytest_mock", "requests_mock", "time_machine")},
}
_PLUGINS_BY_USE = {
    "mocker": "pytest-mock",
    "mark.asyncio": "pytest-asyncio",
    "mark.benchmark": "pytest-benchmark",
    "mark.timeout": "pytest-timeout",
}
_PLUGINS_BY_SETTING = {
    r"--(?:no-)?cov\b": "pytest-cov",
    r"(?<!\S)(?:-n ?(?:auto|logical|\d)|--numprocesses|--dist\b)": "pytest-xdist",
    r"\btimeout\b": "pytest-timeout",
    r"\basyncio[-_]mode\b": "pytest-asyncio",
    r"--benchmark-": "pytest-benchmark",
    r"--reruns\b": "pytest-rerunfailures",
    r"(?i)\bdjango_settings_module\b|--ds\b|--reuse-db\b": "pytest-django",
}
_DEBIAN_PACKAGES_BY_PROGRAM = {"gpg": "gnupg", "less": "less", "rsync": "rsync", "ssh-keygen": "openssh-client"}


class UndeclaredNeeds:
    def __init__(self, folder: Folder) -> None:
        paths = dict.fromkeys(islice(files_named(folder, r"(?:test_.*|.*_test|conftest|tests)\.py"), _MAX_FILES))
        self._folder, self._tests = folder, "\n".join(folder.text(path)[:_MAX_CHARACTERS] for path in paths)

    def packages(self) -> list[str]:
        """Return the well-known testing libraries and pytest plugins that the tests or their settings use."""
        folder, tests = self._folder, self._tests
        places = (folder, *map(folder.child, ("src", "test", "tests")))
        own = {name.removesuffix(".py") for place in places for name in place.names}
        # An indented import is usually a fallback, or belongs to a test that is skipped without it.
        imported = set(re.findall(r"\n(?:import|from) (\w+)", f"\n{tests}")) - own
        settings = " ".join(strings([folder.value(*section) for section in PYTEST_SECTIONS]))
        found = [package for module, package in _PACKAGES_BY_MODULE.items() if module in imported]
        found += [plugin for use, plugin in _PLUGINS_BY_USE.items() if use in tests and f"def {use}(" not in tests]
        found += [plugin for pattern, plugin in _PLUGINS_BY_SETTING.items() if re.search(pattern, settings)]
        return sorted(set(found))

    def system_packages(self) -> list[str]:
        """Return the packages of the everyday programs that the tests name, which a slim image lacks."""
        programs = _DEBIAN_PACKAGES_BY_PROGRAM.items()
        return [package for name, package in programs if f'"{name}"' in self._tests or f"'{name}'" in self._tests]
