"""Taking from a project's own pytest commands the arguments that say which tests run, and how they are loaded.

The rest is for coverage, reports and parallel workers, and would only need plugins or write files.
"""

import posixpath
import re

from astra.project.declared.declaration import is_literal
from astra.project.manifests import Folder

_KEPT_SWITCH = r"--(?:doctest-modules|doctest-plus|pyargs|benchmark-(?:skip|disable)|no-?migrations|forked)"
_KEPT_WITH_VALUE = r"-[mkcp]|--(?:ignore|ignore-glob|deselect|doctest-glob|import-mode|ds|dc|rootdir|asyncio-mode)"
_DROPPED_WITH_VALUE = (
    r"-[nWor]|--(?:cov|cov-(?:config|report|context|fail-under)|junit-?xml|basetemp|tb|durations|maxfail|dist|timeout"
    r"|numprocesses|color|capture|log-[\w-]+|html|reruns|hypothesis-\w+)"
)


def shared_arguments(folder: Folder, commands: list[list[str]]) -> list[str]:
    """Return the arguments of one command that runs all the tests that these run. Their paths start in `folder`."""
    options, places = zip(*(_split(folder, words) for words in commands), strict=True)
    common = [word for option in options[0] if all(option in others for others in options) for word in option]
    return [*common, *(dict.fromkeys(path for paths in places for path in paths) if all(places) else ())]


def _split(folder: Folder, words: list[str]) -> tuple[list[list[str]], list[str]]:
    """Return the options that are worth keeping, each with its value, and the places that are to be tested."""
    start = next(index for index, word in enumerate(words) if re.search(r"py\.?test$", word))
    waiting, options, places = words[start + 1 :], [], []
    while waiting:
        word = waiting.pop(0)
        name = word.partition("=")[0] if word.startswith("--") else word[:2]
        option = [word]
        takes_value = re.fullmatch(f"{_KEPT_WITH_VALUE}|{_DROPPED_WITH_VALUE}", word)
        if takes_value and waiting and not waiting[0].startswith("-"):
            option.append(waiting.pop(0))
        if re.fullmatch(f"{_KEPT_SWITCH}|{_KEPT_WITH_VALUE}", name) and all(map(is_literal, option)):
            options.append(option)
        elif re.fullmatch(r"[\w./][\w./-]*", word):
            places.append(posixpath.normpath(word).removeprefix(posixpath.join("/workspace", folder.path, "")))
    if ["--pyargs"] not in options:
        places = [path for path in places if folder.has(path)]
    return options, [path for path in places if not path.startswith("-")]
