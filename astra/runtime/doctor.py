"""Checking that a run could work."""

import secrets
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, NamedTuple

from astra.base.callbacks import discard
from astra.base.text import size
from astra.errors import AstraError, SandboxError
from astra.models.catalog import check_key
from astra.runtime.launch import endpoint_for
from astra.sandbox.engine import images, limits
from astra.sandbox.engine.client import Engine
from astra.sandbox.engine.container import Container
from astra.sandbox.exec.shell import ROOT, Shell
from astra.sandbox.spec import Spec
from astra.settings import Settings
from astra.workbench.assemble import resources_of
from astra.workbench.home import Home


class Finding(NamedTuple):
    topic: str
    ok: bool
    text: str


def examine(flags: Mapping[str, Any]) -> Iterator[Finding]:
    settings = Settings.load(Path.cwd().resolve(), flags)
    try:
        engine = Engine()
    except SandboxError as error:
        yield Finding("engine", False, str(error))
    else:
        with closing(engine):
            yield Finding("engine", True, _describe(engine))
            yield from _sandbox(engine, settings)
    git = shutil.which("git")
    yield Finding("git", bool(git), git or "Install git: diffs, patches and the agent's history need it.")
    yield _finding("key", lambda: _key(settings, flags))


def _finding(topic: str, check: Callable[[], str]) -> Finding:
    try:
        return Finding(topic, True, check())
    except AstraError as error:
        return Finding(topic, False, str(error))


def _describe(engine: Engine) -> str:
    info, name = engine.info, "Podman" if engine.is_podman else "Docker"
    traits = [info["Driver"], f"cgroup v{info.get('CgroupVersion') or 1}", *filter(engine.has, ["rootless"])]
    return f"{name} {info['ServerVersion']} at {engine.address} ({', '.join(traits)})"


def _sandbox(engine: Engine, settings: Settings) -> list[Finding]:
    """Start a container as a run would, and read which limits it has."""
    name, wanted = settings.image or images.default_name(), limits.clamp(engine, resources_of(settings))
    listed = (
        f"{size(wanted.memory)} of memory, {wanted.cpus:g} CPUs, {wanted.pids} processes, {size(wanted.disk)} of disk"
    )
    try:
        if not engine.image(name):
            absent = f"{name} is not here yet. The first run {'pulls' if settings.image else 'builds'} it."
            return [Finding("image", True, absent), Finding("limits", True, f"{listed}, untested without an image")]
        with Home() as home:
            spec = Spec(home.identity(f"doctor-{secrets.token_hex(4)}"), resources=wanted, runtime=settings.runtime)
            with ExitStack() as stack:
                container = Container.create(engine, spec, name, [])
                stack.callback(container.remove)
                container.start()
                root_shell = stack.enter_context(closing(Shell(container, ROOT, "root-shell")))
                system = root_shell.call("system").decode(errors="replace").strip()
                lacking = limits.unenforced(container, wanted, root_shell)
    except AstraError as error:
        return [Finding("image", False, str(error))]
    return [
        Finding("image", True, f"{name} starts ({system})"),
        Finding("limits", not lacking, limits.explain(engine, lacking) if lacking else listed),
    ]


def _key(settings: Settings, flags: Mapping[str, Any]) -> str:
    endpoint = endpoint_for(settings, flags, discard)
    verdict = "is accepted" if check_key(endpoint) else "is set, but this service has no free way to check it"
    return f"{endpoint.name} at {endpoint.title}: the key {verdict}" if endpoint.key else f"{endpoint.title} needs none"
