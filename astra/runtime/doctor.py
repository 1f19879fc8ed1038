"""Checking that a run could work."""

import secrets
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from astra.base.callbacks import discard
from astra.base.text import size
from astra.errors import AstraError, SandboxError, UsageError
from astra.models.catalog import check_key
from astra.runtime.launch import endpoint_for
from astra.sandbox.engine import images
from astra.sandbox.engine.client import Engine, address
from astra.sandbox.engine.container import clamp, unenforced
from astra.sandbox.exec.shell import scratch_root_shell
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
            info, rootless = engine.info, ", rootless" if engine.has("rootless") else ""
            yield Finding("engine", True, f"Docker {info['ServerVersion']} at {address()} ({info['Driver']}{rootless})")
            yield _finding("image", lambda: _image(engine, settings))
            yield _finding("limits", lambda: _limits(engine, settings))
    git = shutil.which("git")
    yield Finding("git", bool(git), git or "Install git: diffs, patches and the agent's history need it.")
    yield _finding("key", lambda: _key(settings, flags))


def _finding(topic: str, check: Callable[[], str]) -> Finding:
    try:
        return Finding(topic, True, check())
    except AstraError as error:
        return Finding(topic, False, str(error))


def _image(engine: Engine, settings: Settings) -> str:
    name = settings.image or images.default_name()
    if not engine.image(name):
        return f"{name} is not here yet. The first run {'pulls' if settings.image else 'builds'} it."
    with Home() as home:
        spec = Spec(
            home.identity(f"doctor-{secrets.token_hex(4)}"), resources=resources_of(settings), runtime=settings.runtime
        )
        with scratch_root_shell(engine, spec, name) as root_shell:
            return f"{name} starts ({root_shell.call('system').decode(errors='replace').strip()})"


def _limits(engine: Engine, settings: Settings) -> str:
    if lacking := unenforced(engine):
        raise UsageError(
            f"The engine cannot enforce the {' or '.join(lacking)} limit. Rootless Docker needs cgroup v2."
        )
    limits = clamp(engine, resources_of(settings))
    return (
        f"{size(limits.memory)} of memory, {limits.cpus:g} CPUs, {limits.pids} processes, {size(limits.disk)} of disk"
    )


def _key(settings: Settings, flags: Mapping[str, Any]) -> str:
    endpoint = endpoint_for(settings, flags, discard)
    verdict = "is accepted" if check_key(endpoint) else "is set, but this service has no free way to check it"
    return f"{endpoint.name} at {endpoint.title}: the key {verdict}" if endpoint.key else f"{endpoint.title} needs none"
