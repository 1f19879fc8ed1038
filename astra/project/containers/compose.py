"""The services of a Compose file. The file is never handed to Compose, and no variable of the host's is read."""

import posixpath
import re
import shlex
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from typing import Any

import yaml

from astra.errors import UsageError
from astra.project.containers import values
from astra.storage.sessions.state import Service

_MAX_SERVICES = 10
_USED = {"image", "environment", "entrypoint", "command", "healthcheck", "depends_on"}
_USUAL_APP_NAMES = ("app", "web", "api", "backend", "server")

Definitions = dict[str, dict[str, object]]


@dataclass
class Compose:
    services: list[Service] = field(default_factory=list)
    """Each comes after those that it depends on."""
    variables: dict[str, str] = field(default_factory=dict)
    """The environment of the service that runs the project itself."""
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
        _add_services(compose, found, posixpath.dirname(paths[0]), app)
    except CycleError as error:
        raise UsageError(f"{paths[0]} cannot be used: {' and '.join(error.args[1][1:])} wait in a circle.") from None
    except ValueError as error:
        raise UsageError(f"{paths[0]} cannot be used: {error}.") from None
    compose.ignored = list(dict.fromkeys(compose.ignored))
    return compose


def _add_services(compose: Compose, found: Definitions, folder: str, app: str) -> None:
    def fill(value: object, what: str) -> str:
        return values.expand(values.text(value, what), {}, lambda name: compose.ignored.append(f"the host's ${name}"))

    def words(value: object, what: str) -> list[str] | None:
        if isinstance(value, str):
            return shlex.split(fill(value, what))
        return None if value is None else [fill(word, what) for word in values.texts(value, what)]

    def environment(name: str) -> dict[str, str]:
        given = entries(found[name].get("environment"))
        filled = {key: fill("$" + key if value is None else value, f"{name}'s {key}") for key, value in given.items()}
        # A variable that only passes on the host's is left unset.
        return {key: value for key, value in filled.items() if value or given[key] == ""}

    built = [each["image"] for each in found.values() if "build" in each and isinstance(each.get("image"), str)]
    own = [name for name, each in found.items() if name == app or each.get("image") in built or _is_own(each, folder)]
    wanted = [name for name, each in found.items() if name not in own and "image" in each and not each.get("profiles")]
    if len(wanted) > _MAX_SERVICES:
        raise ValueError(f"it has more than {_MAX_SERVICES} services. Give a profile to those that the tests can spare")
    compose.ignored += [f"the service {name}" for name in found if name not in wanted]
    needs = {name: _dependencies(found[name].get("depends_on"), name) for name in wanted}
    for name in filter(wanted.__contains__, TopologicalSorter(needs).static_order()):
        if not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,62}", name, re.ASCII):
            raise ValueError(f"{name[:80]!r} is not a valid name for a service")
        each, what = found[name], f"{name}'s healthcheck"
        check = values.table(each.get("healthcheck"), what)
        test = ["NONE"] if check.get("disable") in ("true", "True") else check.get("test")
        service = Service(
            name=name,
            image=values.image(fill(each["image"], f"{name}'s image")),
            environment=environment(name),
            entrypoint=words(each.get("entrypoint"), f"{name}'s entrypoint"),
            command=words(each.get("command"), f"{name}'s command"),
            healthcheck=words(["CMD-SHELL", test] if isinstance(test, str) else test, what),
            must_finish=any(need.get(name) == "service_completed_successfully" for need in needs.values()),
        )
        compose.services.append(service)
        compose.ignored += [f"{name}'s {key}" for key in each if key not in _USED]
    if app := next((name for name in (app, *_USUAL_APP_NAMES, *own) if name in own), ""):
        compose.variables = {key: value for key, value in environment(app).items() if values.is_variable_name(key)}


def _is_own(service: dict[str, object], folder: str) -> bool:
    """Say whether a service runs the project itself: it is built here, or it mounts the whole workspace."""
    volumes, top = service.get("volumes"), posixpath.relpath("/", f"/{folder}")
    mounts = volumes[:50] if isinstance(volumes, list) else []
    sources = [each.get("source") if isinstance(each, dict) else each for each in mounts]
    folders = {posixpath.normpath(each.partition(":")[0]) for each in sources if isinstance(each, str) and each}
    return "build" in service or bool(folders & {top, "../..", "$PWD", "${PWD}"})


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
