"""The image, the variables and the create commands of a devcontainer.json."""

import json
import posixpath
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field

from astra.base.mounts import WORKSPACE
from astra.errors import UsageError
from astra.project.containers import compose, values
from astra.project.containers.dockerfile import Build

_CREATE_COMMANDS = ("onCreateCommand", "updateContentCommand", "postCreateCommand")
_USED = {"image", "build", "dockerFile", "context", "dockerComposeFile", "service", "containerEnv", "remoteEnv"}
_WITHOUT_EFFECT = {"name", "$schema", "customizations"}
_STRING = r'"(?:[^"\\\n]|\\.)*+"?'
_PLACEHOLDER = re.compile(r"\$\{(localEnv|env|containerEnv):([^:{}]*)(?::([^{}]*))?\}")


@dataclass
class DevContainer:
    image: str | None = None
    build: Build | None = None
    variables: list[tuple[str, str]] = field(default_factory=list)
    """A value may refer to the image's variables and to earlier ones. `resolve` fills those in."""
    commands: list[str] = field(default_factory=list)
    compose_files: list[str] = field(default_factory=list)
    service: str = ""
    ignored: list[str] = field(default_factory=list)

    def fill(self, value: object, what: str) -> str:
        """Fill in the workspace's path, and the default for each of the host's variables, which is noted as ignored."""
        text = values.text(json.dumps(value) if isinstance(value, bool) else value, what)
        text = re.sub(r"\$\{(?:container|local)WorkspaceFolder\}", WORKSPACE, text)
        text = re.sub(r"\$\{(?:container|local)WorkspaceFolderBasename\}", WORKSPACE[1:], text)
        self.ignored += [f"the host's ${at[2]}" for at in _PLACEHOLDER.finditer(text) if at[1] != "containerEnv"]
        return _PLACEHOLDER.sub(lambda at: at[0] if at[1] == "containerEnv" else at[3] or "", text)

    def resolve(self, inherited: Mapping[str, str]) -> dict[str, str]:
        """Return the variables, given those of the image."""
        resolved: dict[str, str] = {}
        for name, value in self.variables:
            filled = _PLACEHOLDER.sub(lambda at: resolved.get(at[2], inherited.get(at[2], at[3] or "")), value)
            resolved[name] = values.text(filled, name)
        return resolved


def parse_jsonc(text: str) -> object:
    """Parse JSON that may have comments and trailing commas. Blanking them keeps the positions in an error right."""

    def blank(found: re.Match[str]) -> str:
        return found[0] if found[0].startswith('"') else re.sub(r".", " ", found[0])

    bare = re.sub(rf"{_STRING}|//.*|/\*(?s:.*?)(?:\*/|\Z)", blank, text)
    return json.loads(re.sub(rf"{_STRING}|,(?=\s*+[\]}}])", blank, bare), parse_int=str, parse_float=str)


def parse(read: values.Read, path: str) -> DevContainer:
    try:
        return _from_table(read, posixpath.dirname(path), values.table(parse_jsonc(read(path)), "the file"))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} cannot be used: {error}.") from None


def _from_table(read: values.Read, folder: str, top: dict[str, object]) -> DevContainer:
    found = DevContainer(ignored=[key for key in top if key not in {*_USED, *_WITHOUT_EFFECT, *_CREATE_COMMANDS}])
    _add_image(found, read, folder, top)
    for key in ("containerEnv", "remoteEnv"):
        for name, value in values.table(top.get(key), key).items():
            if not values.is_variable_name(name):
                found.ignored.append(f"the variable {name}")
            elif value is not None and ((filled := found.fill(value, name)) or not value):
                found.variables.append((name, filled))
    for key in _CREATE_COMMANDS:
        value = top.get(key)
        for command in filter(None, values.table(value, key).values() if isinstance(value, dict) else [value]):
            words = ["sh", "-c", command] if isinstance(command, str) else values.texts(command, key)
            found.commands.append(shlex.join(_PLACEHOLDER.sub(r"${\2}", found.fill(word, key)) for word in words))
    found.ignored = list(dict.fromkeys(found.ignored))
    return found


def _add_image(found: DevContainer, read: values.Read, folder: str, top: dict[str, object]) -> None:
    """Take the image or the build from the file itself, or from the Compose service that it names."""
    source, fill = top, found.fill
    if files := top.get("dockerComposeFile"):
        names = values.texts([files] if isinstance(files, str) else files, "dockerComposeFile")
        found.compose_files = [values.inside(folder, name) for name in names[:5]]
        found.service, folder = fill(top.get("service"), "service"), posixpath.dirname(found.compose_files[0])
        if not (source := compose.definitions(read, found.compose_files)[0].get(found.service, {})):
            raise ValueError(f"{names[0]} has no service {found.service}")
    given = source.get("build")
    build = {"context": given} if isinstance(given, str) else values.table(given, "build")
    if build or top.get("dockerFile"):
        context = values.inside(folder, fill(build.get("context", top.get("context", ".")), "context"))
        name = fill(build.get("dockerfile", top.get("dockerFile", "Dockerfile")), "dockerfile")
        path = values.inside(context if files else folder, name)
        arguments = {key: fill(value or "", key) for key, value in compose.entries(build.get("args")).items()}
        if files:
            arguments = {key: values.expand(value, {}) for key, value in arguments.items()}
        found.build = Build(path, read(path), context, arguments, fill(build.get("target", ""), "target"))
        found.ignored += [f"build.{key}" for key in build if key not in ("dockerfile", "context", "args", "target")]
    elif "image" in source:
        found.image = values.image(values.expand(fill(source["image"], "image"), {}))
