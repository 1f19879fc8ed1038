"""tox's configuration, in its INI and TOML forms."""

import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from astra.base.mounts import WORKSPACE
from astra.project.declared.declaration import MAX_ITEMS, Declaration, rank
from astra.project.manifests import Folder, parse_ini, strings

_MAX_TEXT, _MAX_PASSES, _MAX_TRIED = 16_000, 6, 30
# A project's conditions on the version are read as for this one, or the nearest that the project names.
_USUAL_MINOR_VERSION = 11
_SPELLINGS = {
    "set_env": "setenv",
    "change_dir": "changedir",
    "env_list": "envlist",
    "base_python": "basepython",
}
_FIXED = {"/": "/", ":": ":", "envpython": "python", "basepython": "python", "envtmpdir": "/tmp", "tempdir": "/tmp"}
_FIXED |= {"envlogdir": "/tmp", "toxworkdir": "/tmp", "workdir": "/tmp", "envbindir": "bin", "packages": "", "opts": ""}

Sections = dict[str, dict[str, str]]


def read(folder: Folder) -> Iterator[Declaration]:
    """Yield the one environment that is most like the project's ordinary test run."""
    file, sections = _load(folder)
    if not sections:
        return
    listed = expand(sections.get("tox", sections.get("tox:tox", {})).get("envlist", ""))
    own_sections = {name: key for key in list(sections)[:MAX_ITEMS] for name in _section_names(key)}
    names = sorted([*(listed or ["py"]), *own_sections, "py"], key=lambda name: _preference(name, listed))
    for name in list(dict.fromkeys(names))[:_MAX_TRIED]:
        settings = sections.get("testenv", {}) | sections.get(own_sections.get(name, ""), {})
        declaration = _Environment(folder, sections, name, settings).declaration(f"{file}: {name}")
        if declaration.commands:
            declaration.add_pythons(factor for other in listed for factor in other.split("-"))
            yield declaration
            return


def _section_names(section: str) -> list[str]:
    return expand(section.removeprefix("testenv:")) if section.startswith("testenv:") else []


def _preference(name: str, listed: list[str]) -> tuple[object, ...]:
    unusual, specific = rank(name)
    version = re.search(r"(?:^|-)(?:py)?3\.?(\d\d?)(?:-|$)", name)
    distance = abs(int(version[1]) - _USUAL_MINOR_VERSION - 0.1) if version else 50
    return unusual, name not in listed, specific, distance, name.count("-")


def expand(text: str) -> list[str]:
    """Expand a list of names such as `lint, py3{11,12}-tests` or `py3{11-13}`."""
    waiting = re.findall(r"(?:[^,{}\s]|\{[^{}]*\})+", re.sub(r"#.*", "", text[:2000]))[::-1]
    names: list[str] = []
    for _ in range(10 * MAX_ITEMS):
        if not waiting or len(names) == MAX_ITEMS:
            break
        name = waiting.pop()
        if group := re.search(r"\{([^{}]*)\}", name):
            choices = [choice for part in group[1].split(",") for choice in _range(part.strip())][:50]
            waiting += [name[: group.start()] + choice + name[group.end() :] for choice in reversed(choices)]
        else:
            names.append(name)
    return names


def _range(part: str) -> list[str]:
    ends = re.fullmatch(r"(\d{1,3})-(\d{1,3})", part)
    return [str(number) for number in range(int(ends[1]), int(ends[2]) + 1)] if ends else [part]


class _Environment:
    """The settings of one environment, with its factors and substitutions applied."""

    def __init__(self, folder: Folder, sections: Sections, name: str, settings: dict[str, str]) -> None:
        self._root = f"{WORKSPACE}/{folder.path}".rstrip("/")
        self._sections, self._name, self._settings = sections, name, settings
        self._factors = {*name.split("-"), "linux"}

    def declaration(self, source: str) -> Declaration:
        found = Declaration(source)
        for path in self._lines("changedir"):
            found.change_folder(path)
        pairs = (line.partition("=") for line in self._lines("setenv", self._root))
        found.add_variables({name.strip(): value.strip() for name, equals, value in pairs if equals})
        found.add_requirements(re.sub(r"\s+#.*", "", line) for line in self._lines("deps"))
        found.add_names("extras", self._lines("extras"))
        found.add_names("groups", self._lines("dependency_groups"))
        root = self._root if found.folder else "."
        for line in (*self._lines("commands_pre", root), *self._lines("commands", root)):
            with suppress(ValueError):
                found.add_command(shlex.split(line, comments=True))
        return found

    def _lines(self, key: str, root: str = ".") -> list[str]:
        text = self._for_factors(self._settings.get(key, ""))
        for _ in range(_MAX_PASSES):
            text = re.sub(r"\{([^{}]*)\}", lambda match: self._substitute(match, root), text, count=50)[:_MAX_TEXT]
        return [line.strip() for line in text.replace("[]", "").split("\n") if line.strip()][:MAX_ITEMS]

    def _for_factors(self, text: str) -> str:
        """Keep the lines that have no condition, or one such as `py311,!lint:` that this environment meets."""
        kept = []
        for line in text[:_MAX_TEXT].replace("\\\n", " ").split("\n")[:MAX_ITEMS]:
            condition = re.match(r"((?:[\w.!{},-]|(?<=,) ){1,200}) ?:(?:\s+|$)", line)
            if not condition:
                kept.append(line)
            elif any(all(map(self._has, choice.split("-"))) for choice in expand(condition[1])):
                kept.append(line[condition.end() :])
        return "\n".join(kept)

    def _has(self, factor: str) -> bool:
        return (factor.removeprefix("!") in self._factors) != factor.startswith("!")

    def _substitute(self, match: re.Match[str], root: str) -> str:
        kind, _, rest = match[1].partition(":")
        if reference := re.fullmatch(r"\[([^]]+)\](\w+)", match[1]):
            key = _SPELLINGS.get(reference[2], reference[2])
            return self._for_factors(self._sections.get(reference[1], {}).get(key, ""))
        if kind == "posargs":
            return rest
        if kind in ("env", "tty"):
            return rest.partition(":")[2]
        known = _FIXED | {"toxinidir": root, "toxroot": root, "envname": self._name}
        return known.get(match[1].replace("_", ""), "$unknown")


def _load(folder: Folder) -> tuple[str, Sections]:
    """Return the file that configures tox and its sections, in the INI form whichever form it is written in."""
    legacy = folder.value("pyproject.toml", "tool", "tox", "legacy_tox_ini")
    texts = {"tox.ini": folder.text("tox.ini"), "setup.cfg": folder.text("setup.cfg"), "pyproject.toml": legacy}
    for file, text in texts.items():
        if isinstance(text, str) and "[testenv" in text:
            sections = parse_ini(text)
            return file, {name: _respell(section) for name, section in sections.items()}
    for file, *keys in (("tox.toml",), ("pyproject.toml", "tool", "tox")):
        if table := folder.table(file, *keys):
            tables = {"tox": table, "testenv": table.get("env_run_base")}
            tables |= {f"testenv:{name}": own for name, own in folder.table(file, *keys, "env").items()}
            return file, {name: _from_toml(own) for name, own in tables.items() if isinstance(own, dict)}
    return "", {}


def _respell(section: dict[str, str]) -> dict[str, str]:
    return {_SPELLINGS.get(key, key): value for key, value in section.items()}


def _from_toml(table: dict[str, Any]) -> dict[str, str]:
    section = {}
    for key, value in table.items():
        if key.startswith("commands") and isinstance(value, list):
            lines = [" ".join(map(_toml_word, words)) for words in value if isinstance(words, list)]
        elif isinstance(value, dict) and "replace" not in value:
            lines = [f"{name}={_toml_text(item)}" for name, item in value.items()]
        else:
            lines = list(map(_toml_text, value if isinstance(value, list) else [value]))
        section[key] = "\n".join(lines)
    return _respell(section)


def _toml_word(word: object) -> str:
    if isinstance(word, dict):
        return shlex.join(strings(word.get("default")))
    return str(word) if str(word).startswith("{posargs") else shlex.quote(str(word))


def _toml_text(value: object) -> str:
    """Write a TOML value, which may be a table that refers to another setting, as the INI form would."""
    if not isinstance(value, dict):
        return str(value)
    if value.get("replace") == "ref" and (
        path := strings(value.get("of")) or strings([value.get("env"), value.get("key")])
    ):
        section = "testenv" if "env_run_base" in path else f"testenv:{path[-2:][0]}"
        return f"{{[{section}]{path[-1]}}}"
    return " ".join(strings(value.get("default")))
