"""Telling a check that could not start from one that failed.

The agent is not asked to repair a blocked check, so a doubtful case counts as failed. A missing program or package
blocks a check only if the project declared it before the run began.
"""

import re
from collections.abc import Collection

_MISSING_PROGRAM = (
    r"(?m)^(?:\S*sh|make(?:\[\d+\])?|\S*env|\S+w|\S+/action): (?:line \d+: |\d+: |\S+/action: )*(?:exec: )?"
    r"['\u2018]?([^\s:'\u2019]+)['\u2019]?: (?:command not found|not found|No such file or directory)"
)
_MISSING_MODULE = r"(?m)No module named '?([\w.]+)'?$"
_MISSING_PACKAGE = (
    r"Could not find (?:gem '([\w.-]+)|([\w.-]+?)-\d.* in locally installed gems)|bundler: command not found: (\S+)",
    r"""Cannot find (?:module|package) '([^']+)'|Failed to (?:resolve import|load url) "?([^\s"]+)""",
    r"(?:failed to get|no matching package named|failed to download) `([\w-]+)",
    r"Could not resolve [\w.-]+:([\w.-]+):|The POM for [\w.-]+:([\w.-]+):\S+ is missing",
    r"(?:transfer artifact|artifact descriptor for|be resolved:) [\w.-]+:([\w.-]+):",
)
_GO_FETCH_FAILED = r"module lookup disabled|dial tcp|proxyconnect|Get \"http|: 403 Forbidden"
_TOOLCHAIN_MISSING = (
    r"go: go\.mod requires go >= \S+|go: download go[\d.]+|error: linker `\S+` not found"
    r"|error: rustup could not choose|error: toolchain '\S+' is not installed|error: could not download file"
    r"|.*JAVA_HOME (?:is not set|environment variable is not defined)"
    r"|\[ERROR\] Plugin \S+ or one of its dependencies could not be resolved|.*Non-resolvable parent POM"
    r"|.*Cannot find a Java installation|\tat org\.gradle\.wrapper\.Download|(?:wget|curl): Failed to fetch"
    r"|error: (?:rustc \S+ is not supported by|package `[^`]+` cannot be built because it requires rustc).*"
    r"| *(?:feature `edition\d+` is required|lock file version \d+ requires.*|CMake [\d.]+ or higher is required.*)"
    r"|.*ERROR: Meson version is \S+ but project requires.*|ERROR: Package \S+ requires a different Python.*"
    r"|.*(?:release version \d+ not supported|invalid (?:target|source) release: \d+)"
    r"|.*Couldn't find the node_modules state file"
)
_TESTS_RAN = r"AssertionError|SyntaxError|IndentationError|(?m:^(?:FAILED \S+::|\s*--- FAIL: |FAIL: ))"
_PYTEST_PLUGINS = {"--cov": "cov", "-n": "xdist", "--numprocesses": "xdist", "--dist": "xdist", "--reuse-db": "django"}
_DISTRIBUTION_OF_MODULE = {
    "PIL": "pillow",
    "attr": "attrs",
    "bs4": "beautifulsoup4",
    "cv2": "opencv-python",
    "google": "protobuf",
    "MySQLdb": "mysqlclient",
    "rest_framework": "djangorestframework",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
}


def blocker(needs: Collection[str], output: str) -> str | None:
    """Return why the check could not start, or None if it started or the agent may be at fault."""
    if re.search(_TESTS_RAN, output):
        return None
    python = {_normalise(name) for name in needs}
    missing = {name: name in needs for name in re.findall(_MISSING_PROGRAM, output)}
    # A dotted name means that the package is there, and the import is wrong.
    missing |= {
        name: _normalise(_DISTRIBUTION_OF_MODULE.get(name, name)) in python for name in _missing_modules(output)
    }
    missing |= {name: name in needs for name in _missing_packages(output)}
    if missing and all(missing.values()):
        return f"{', '.join(list(missing)[:5])} {'is' if len(missing) == 1 else 'are'} not installed"
    toolchain = re.search(f"(?m)^(?:{_TOOLCHAIN_MISSING})", output)
    return toolchain[0].strip().removeprefix("[ERROR] ") if toolchain else None


def _missing_modules(output: str) -> list[str]:
    options = re.findall(r"pytest[\w.]*: error: unrecognized arguments: (-[\w-]+)", output)
    plugins = [f"pytest-{_PYTEST_PLUGINS.get(option) or option.lstrip('-').partition('-')[0]}" for option in options]
    return re.findall(_MISSING_MODULE, output) + plugins


def _missing_packages(output: str) -> list[str]:
    names = [match[match.lastindex or 0] for pattern in _MISSING_PACKAGE for match in re.finditer(pattern, output)]
    if re.search(_GO_FETCH_FAILED, output):
        names += re.findall(r"(?m)^go: (?:downloading )?([^\s@]+)[ @]v\d", output)
    return names


def _normalise(name: str) -> str:
    """Give a Python distribution and its module one spelling, as for `python-dateutil` and `dateutil`."""
    name = name.lower().replace("_", "-")
    return re.sub(r"^(?:python-|django-|py(?!test))|-(?:binary|python|py)$|-", "", name)
