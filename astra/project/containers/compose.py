"""The services of a Compose file. The file is never handed to Compose, and no variable of the host's is read."""

import posixpath
import shlex
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from typing import Any

import yaml

from astra.errors import UsageError
from astra.project.containers import reach, values
from astra.storage.sessions.state import Service

_MAX_SERVICES = 10
_USED = {"image", "environment", "entrypoint", "command", "healthcheck", "depends_on", "ports", "volumes"}
_FOR_HOST_NAMES = {"container_name", "hostname", "networks", "links"}
_USUAL_APP_NAMES = ("app", "web", "api", "backend", "server")

Definitions = dict[str, dict[str, object]]


@dataclass
class Compose:
    services: list[Service] = field(default_factory=list)
    """Each comes after those that it depends on."""
    variables: dict[str, str] = field(default_factory=dict)
    """The environment of the service that runs the project itself."""
    copies: dict[str, dict[str, str]] = field(default_factory=dict)
    """For each service, the paths at which it mounts a part of the workspace, each with that part's path."""
    ignored: list[str] = field(default_factory=list)


class _Loader(yaml.BaseLoader):
    """Keeps every scalar but null as it is written, so that `0123` and `no` stay text. No tag is acted on."""

    def construct_scalar(self, node: Any) -> Any:
        return None if not node.style and node.value in ("", "~", "null") else super().construct_scalar(node)


def definitions(read: values.Read, paths: list[str]) -> tuple[Definitions, list[str]]:
    """Return the services of the files by name, and the files' other keys. A later file overrides an earlier one."""
    services: Definitions = {}
    others: list[str] = []
    for path in paths:
        try:
            top = values.table(yaml.load(read(path), _Loader), "the file")
            for name, found in values.table(top.get("services"), "services").items():
                earlier, later = services.get(name, {}), values.table(found, name)
                environment = entries(earlier.get("environment")) | entries(later.get("environment"))
                services[name] = earlier | later | {"environment": environment}
                for key in earlier.keys() & later.keys() & {"ports", "volumes"}:
                    services[name][key] = values.items(earlier[key], key) + values.items(later[key], key)
        except (yaml.YAMLError, ValueError, RecursionError) as error:
            problem = " ".join(str(error).replace('in "<unicode string>", ', "at ").split())[:300]
            raise UsageError(f"{path} cannot be used: {problem}.") from None
        others += [key for key in top if key not in ("services", "version", "name") and not key.startswith("x-")]
    return services, others


def parse(read: values.Read, paths: list[str], app: str = "") -> Compose:
    """`app` names the service that runs the project, where that is known."""
    found, ignored = definitions(read, paths)
    compose = Compose(ignored=ignored)
    try:
        _Reader(compose, found, posixpath.dirname(paths[0])).add_all(app)
    except CycleError as error:
        raise UsageError(f"{paths[0]} cannot be used: {' and '.join(error.args[1][1:])} wait in a circle.") from None
    except ValueError as error:
        raise UsageError(f"{paths[0]} cannot be used: {error}.") from None
    compose.ignored = list(dict.fromkeys(compose.ignored))
    return compose


@dataclass
class _Reader:
    """Fills `compose` from the definitions of a file that lies in `folder`."""

    compose: Compose
    found: Definitions
    folder: str

    def add_all(self, app: str) -> None:
        found = self.found
        built = [each["image"] for each in found.values() if "build" in each and isinstance(each.get("image"), str)]
        own = [name for name, each in found.items() if name == app or _is_own(each, self.folder, built)]
        others = {name: each for name, each in found.items() if name not in own}
        wanted = [name for name, each in others.items() if "image" in each and not each.get("profiles")]
        if len(wanted) > _MAX_SERVICES:
            raise ValueError(f"it has more than {_MAX_SERVICES} services. Give a profile to those the tests can spare")
        self.compose.ignored += [f"the service {name}" for name in found if name not in wanted]
        needs = {name: _dependencies(found[name].get("depends_on"), name) for name in wanted}
        for name in filter(wanted.__contains__, TopologicalSorter(needs).static_order()):
            conditions = [need.get(name) for need in needs.values()]
            self._add(name, must_finish="service_completed_successfully" in conditions)
        if app := next((name for name in (app, *_USUAL_APP_NAMES, *own) if name in own), ""):
            variables = self._environment(app)
            self.compose.variables = {key: value for key, value in variables.items() if values.is_variable_name(key)}

    def _add(self, name: str, *, must_finish: bool) -> None:
        if not reach.is_host_name(name):
            raise ValueError(f"{name[:80]!r} is not a valid name for a service")
        given, compose = self.found[name], self.compose
        service = Service(
            name=name,
            image=values.image(self._fill(given["image"], f"{name}'s image")),
            environment=self._environment(name),
            entrypoint=self._words(given.get("entrypoint"), f"{name}'s entrypoint"),
            command=self._words(given.get("command"), f"{name}'s command"),
            healthcheck=self._healthcheck(given.get("healthcheck"), f"{name}'s healthcheck"),
            must_finish=must_finish,
            aliases=reach.aliases(name, self.found, self._fill),
            ports=reach.ports(given, f"{name}'s ports", self._fill),
        )
        compose.services.append(service)
        compose.ignored += [f"{name}'s {key}" for key in given if key not in _USED | _FOR_HOST_NAMES]
        for source, target in reach.volumes(given, f"{name}'s volumes"):
            if path := reach.copied_path(self.folder, source, target):
                compose.copies.setdefault(name, {})[target] = path
            else:
                compose.ignored.append(f"{name}'s volume {source or target}")

    def _environment(self, name: str) -> dict[str, str]:
        """A variable that only passes on the host's is left unset."""
        filled = {}
        for key, value in entries(self.found[name].get("environment")).items():
            if (text := self._fill(f"${key}" if value is None else value, f"{name}'s {key}")) or value == "":
                filled[key] = text
        return filled

    def _healthcheck(self, value: object, what: str) -> list[str] | None:
        check = values.table(value, what)
        test = ["NONE"] if check.get("disable") in ("true", "True") else check.get("test")
        return self._words(["CMD-SHELL", test] if isinstance(test, str) else test, what)

    def _words(self, value: object, what: str) -> list[str] | None:
        if isinstance(value, str):
            return shlex.split(self._fill(value, what))
        return None if value is None else [self._fill(word, what) for word in values.texts(value, what)]

    def _fill(self, value: object, what: str) -> str:
        ignored = self.compose.ignored
        return values.expand(values.text(value, what), {}, lambda name: ignored.append(f"the host's ${name}"))


def _is_own(service: dict[str, object], folder: str, built: list[object]) -> bool:
    """Say whether a service runs the project itself: it is built here, or it mounts the whole workspace."""
    folders = {posixpath.normpath(source) for source, _ in reach.volumes(service, "volumes") if source}
    is_built = "build" in service or service.get("image") in built
    return is_built or bool(folders & {posixpath.relpath("/", f"/{folder}"), "../.."})


def entries(environment: object) -> dict[str, object]:
    """Read variables that are given as a mapping, or as a list of NAME=VALUE."""
    if not isinstance(environment, list):
        return values.table(environment, "environment")
    parts = (entry.partition("=") for entry in values.texts(environment, "environment"))
    return {name: value if equals else None for name, equals, value in parts}


def _dependencies(value: object, name: str) -> dict[str, object]:
    """Return the condition that a service sets for each of those that it waits for."""
    what = f"{name}'s depends_on"
    if isinstance(value, list):
        return dict.fromkeys(values.texts(value, what))
    return {other: values.table(how, what).get("condition") for other, how in values.table(value, what).items()}
