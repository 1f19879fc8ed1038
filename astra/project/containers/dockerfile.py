"""Turning a Dockerfile into shell steps for a sandbox.

The engine's own builder would give the file the engine's network, more capabilities, and no limit on processes or disk.
"""

import json
import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from astra.base.mounts import WORKSPACE
from astra.errors import UsageError
from astra.project.containers import values

CONTEXT = ".astra-context"
"""The folder of the build's workspace that holds the files which COPY names."""
_WITHOUT_EFFECT = {"CMD", "ENTRYPOINT", "EXPOSE", "HEALTHCHECK", "LABEL", "MAINTAINER", "STOPSIGNAL", "VOLUME"}
_MAX_INSTRUCTIONS = 300


@dataclass(frozen=True)
class Build:
    path: str
    text: str
    context: str
    arguments: dict[str, str]
    target: str = ""


@dataclass
class Stage:
    base: str
    steps: list[tuple[str, str]] = field(default_factory=list)
    """Each instruction that does something, with its script."""
    sources: list[str] = field(default_factory=list)
    """The patterns that COPY names, relative to the context."""
    variables: dict[str, str] = field(default_factory=dict)


def translate(build: Build, inherited: Mapping[str, str]) -> Stage:
    """Return the work that makes the target stage. `inherited` has the variables of the base image."""
    try:
        base, arguments, instructions = _select_stage(build)
        translator = _Translator(Stage(values.image(base)), arguments, inherited)
        for word, rest in instructions:
            translator.add(word, rest)
    except ValueError as error:
        raise UsageError(
            f"{build.path} cannot be used: {error}. Build it yourself, and name it with --image."
        ) from None
    return translator.stage


def _instructions(text: str) -> Iterator[tuple[str, str]]:
    lines = [line for line in text.split("\n") if line.strip() and not line.lstrip().startswith("#")]
    joined = re.sub(r"\\[ \t]*(?:\n|\Z)", "", "\n".join(lines)).split("\n")
    if len(joined) > _MAX_INSTRUCTIONS:
        raise ValueError(f"it has more than {_MAX_INSTRUCTIONS} instructions")
    for word, *rest in (line.split(None, 1) for line in joined if line.strip()):
        if word.upper() in ("RUN", "COPY") and re.search(r"(?:^|\s)<<-?[\"']?[A-Za-z_]", "".join(rest)):
            raise ValueError("astra does not read here-documents")
        yield word.upper(), "".join(rest).strip()


def _select_stage(build: Build) -> tuple[str, dict[str, str], list[tuple[str, str]]]:
    """Return the target's base image, the arguments' values, and its instructions after those of its parent stages."""
    preamble = _Translator(Stage(""), build.arguments, {})
    stages: dict[str, tuple[str, list[tuple[str, str]]]] = {}
    name = None
    for word, rest in _instructions(build.text):
        if word == "FROM" and (words := [each for each in preamble.words(rest) if not each.startswith("--")]):
            base, earlier = stages.get(words[0].lower(), (words[0], []))
            name = words[2].lower() if len(words) > 2 else ""
            stages[name] = base, [*earlier]
        elif name is not None:
            stages[name][1].append((word, rest))
        elif word == "ARG":
            preamble.add(word, rest)
    if (target := build.target.lower() or name) is None or target not in stages:
        raise ValueError(f"it has no stage {target}" if target else "it has no FROM")
    return stages[target][0], preamble.arguments | build.arguments, stages[target][1]


class _Translator:
    def __init__(self, stage: Stage, given: Mapping[str, str], inherited: Mapping[str, str]) -> None:
        self.stage, self._given, self._inherited = stage, given, inherited
        self.arguments: dict[str, str] = {}
        self._folder, self._user, self._shell = "/", "root", ["/bin/sh", "-c"]

    def words(self, rest: str) -> list[str]:
        known = {**self._inherited, **self.arguments, **self.stage.variables}
        # A dollar sign that is escaped or in single quotes stands for itself.
        literal = re.sub(r"""\\.|"(?:[^"\\]|\\.)*+"|'[^']*'""", _keep_dollars, rest)
        words = values.texts(_json_list(rest) or shlex.split(literal), "an instruction")
        return [values.expand(word, known) for word in words]

    def add(self, word: str, rest: str) -> None:
        script = ""
        if word in ("ARG", "ENV"):
            self._set(word, self.words(rest))
        elif word == "WORKDIR":
            self._folder = posixpath.join(self._folder, " ".join(self.words(rest)))
            script = f"mkdir -p {shlex.quote(self._folder)}"
        elif word == "USER":
            self._user = "".join(self.words(rest)).partition(":")[0]
        elif word == "SHELL" and (shell := _json_list(rest)):
            self._shell = shell
        elif word == "RUN":
            script = self._run(re.sub(r"^(?:--mount=\S*type=(?:cache|tmpfs)\S*\s+)*", "", rest))
        elif word in ("COPY", "ADD"):
            script = self._copy(word, rest)
        elif word not in _WITHOUT_EFFECT:
            raise ValueError(f"astra does not read `{word[:40]} {rest[:40]}`")
        if script:
            self.stage.steps.append((f"{word} {' '.join(rest.split())}", script))

    def _set(self, word: str, words: list[str]) -> None:
        if word == "ENV" and words and "=" not in words[0]:
            words = [f"{words[0]}={' '.join(words[1:])}"]
        for name, equals, value in (each.partition("=") for each in words):
            if not values.is_variable_name(name):
                continue
            if word == "ENV":
                self.stage.variables[name] = value
            elif equals or name in self._given:
                self.arguments[name] = self._given.get(name, value)

    def _run(self, rest: str) -> str:
        if rest.startswith("--"):
            raise ValueError(f"astra does not read `RUN {rest.split()[0][:80]}`")
        path = {name: value for name, value in self._inherited.items() if name == "PATH"}
        variables = [f"{name}={value}" for name, value in (path | self.arguments | self.stage.variables).items()]
        command = shlex.join(["env", *variables, *(_json_list(rest) or [*self._shell, rest])])
        script = values.text(f"cd {shlex.quote(self._folder)} && {command}", "a RUN with its variables")
        if self._user in ("root", "0"):
            return script
        lookup = (
            f"awk -F: -v user={shlex.quote(self._user)} '$1 == user || $3 == user {{ print $1; exit }}' /etc/passwd"
        )
        return f'name=$({lookup}) && su -s /bin/sh -c {shlex.quote(script)} "${{name:?USER names no user}}"'

    def _copy(self, word: str, rest: str) -> str:
        flags = re.findall(r"(?:^|(?<=\s))--\S+", rest)
        options = dict(flag.partition("=")[::2] for flag in self.words(" ".join(flags)))
        if unknown := sorted(options.keys() - {"--chown", "--chmod", "--link"}):
            raise ValueError(f"astra does not read `{word} {unknown[0][:40]}`")
        *sources, target = self.words(re.sub(r"^(?:--\S+\s+)*", "", rest)) or [""]
        if not sources or (word == "ADD" and re.search(r"://|^git@|\.(?:tar|t[gx]z)\b", " ".join(sources))):
            raise ValueError(f"{word} should name files of the project's and a target. astra fetches and unpacks none")
        sources = [values.inside("", source.lstrip("/")) or "." for source in sources]
        self.stage.sources += sources
        patterns = " ".join("./" + re.sub(r"[^\w*?/.-]", r"\\\g<0>", source) for source in sources)
        into = 'mkdir -p "$to"' if target.endswith(("/", ".")) else 'mkdir -p "$(dirname "$to")"'
        changes = [f'{name[2:]} -R {shlex.quote(value)} "$from"; ' for name, value in options.items() if value]
        return (
            f"set -e; cd {WORKSPACE}/{CONTEXT}; to={shlex.quote(posixpath.join(self._folder, target))}; {into}\n"
            f"for from in {patterns}; do case $from in *[*?]*) continue ;; esac; {''.join(changes)}\n"
            'if [ -d "$from" ]; then mkdir -p "$to"; find "$from" -mindepth 1 -maxdepth 1 -exec cp -Rp {} "$to" \\;\n'
            'else cp -p "$from" "$to"; fi; done'
        )


def _keep_dollars(found: re.Match[str]) -> str:
    return found[0].replace("$", "$$") if found[0].startswith("'") else found[0].replace("\\$", "$$")


def _json_list(text: str) -> list[str]:
    with suppress(ValueError, RecursionError):
        return values.texts(json.loads(text), "the list")
    return []
