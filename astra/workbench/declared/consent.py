"""Deciding whether a session uses the project's container files and MCP servers, and applying what it has taken.

The session stores the values that the user agreed to, and a later start does not read the files again. So no consent
passes to what the agent or a pull has changed since.
"""

import os
from dataclasses import replace
from pathlib import Path

from astra.base.mounts import WORKSPACE
from astra.base.threads import background, wait_for
from astra.cancel import Cancel
from astra.errors import UsageError
from astra.events import Notice
from astra.project.manifests import Folder
from astra.storage.sessions.state import Declared
from astra.workbench.declared.pulling import ensure_image
from astra.workbench.parts import Parts
from astra.workbench.setup.cache import Cache
from astra.workbench.workspace.data import WorkspaceData
from astra.workbench.workspace.host import HostWorkspace

_COMPOSE_FILES = ("compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml")


def find_files(parts: Parts) -> dict[str, str]:
    """Return the file to consider at this start for `devcontainer`, `compose` and `mcp`, where there is one."""
    state, folder = parts.workspace.session.state, parts.workspace.folder
    is_new = not (state.sandbox.container or state.scratch) and isinstance(parts.workspace, HostWorkspace)
    if not (is_new or state.declared_given):
        return {}
    devcontainer = _find_devcontainer(folder)
    compose = next((name for name in _COMPOSE_FILES if os.path.lexists(folder / name)), None)
    if devcontainer and '"dockerComposeFile"' in Folder(folder).text(devcontainer):
        compose = devcontainer
    mcp = ".mcp.json" if os.path.lexists(folder / ".mcp.json") else None
    found = {}
    for kind, path in {"devcontainer": devcontainer, "compose": compose, "mcp": mcp}.items():
        is_given = kind in state.declared_given
        if is_given and not path:
            raise UsageError(f"--{kind}: {folder} has no such file. Leave the flag out.")
        is_open = is_new and kind not in state.sandbox.declared and getattr(parts.settings, kind) is not False
        if path and (is_given or (is_open and parts.confirm)):
            found[kind] = path
        elif path and is_open:
            parts.emit(Notice(f"{path} is not used. Give --{kind} to use it."))
    return found


def adopt(parts: Parts, files: dict[str, str], cancel: Cancel) -> Parts:
    """Take what the user agrees to from `files`, and return the parts with all that the session has taken so far."""
    state = parts.workspace.session.state
    taken = {kind: each for kind, each in state.sandbox.declared.items() if getattr(parts.settings, kind) is not False}
    for kind, path in files.items():
        if declared := _take(parts, kind, path, cancel):
            taken[kind] = declared
    before, after = (each.get("devcontainer", Declared()).commands for each in (state.sandbox.declared, taken))
    if before and not after and state.sandbox.setup:  # A setup would otherwise repeat the commands that it last ran.
        state.sandbox.setup.command = parts.settings.setup
    state.setup_given |= "devcontainer" in state.declared_given
    state.sandbox.declared, state.declared_given = taken, []
    if not taken:
        return parts
    parts = _with_devcontainer(parts, taken.get("devcontainer", Declared()), is_fresh="devcontainer" in files)
    return _with_services(parts, taken.get("compose", Declared()), cancel)


def _find_devcontainer(folder: Path) -> str | None:
    inner = sorted(Folder(folder, ".devcontainer").names)[:20]
    places = [".devcontainer/", ".", *(f".devcontainer/{name}/" for name in inner)]
    return next((path for at in places if os.path.lexists(folder / (path := f"{at}devcontainer.json"))), None)


def _take(parts: Parts, kind: str, path: str, cancel: Cancel) -> Declared | None:
    from astra.workbench.declared import offers  # It is slow to import, and most runs have no use for it.

    is_given = kind in parts.workspace.session.state.declared_given
    read_offer = {"devcontainer": offers.of_devcontainer, "compose": offers.of_compose, "mcp": offers.of_mcp}[kind]
    try:
        offer = read_offer(parts, path, cancel)
    except UsageError as error:
        if is_given:
            raise
        parts.emit(Notice(f"{error} The run goes on without it.", "warning"))
        return None
    what = {"compose": f"the services of {path}", "mcp": f"the MCP servers of {path}"}.get(kind, path)
    if not is_given:
        saved = WorkspaceData(parts.home.folder, parts.workspace.folder)
        digest, answer = saved.load(kind) or (None, False)
        if offer.used and digest != offer.digest and parts.confirm:
            question = f"Use {what}? The answer is kept until the files change.\n{offer}\n"
            answer = wait_for(background(parts.confirm, question), cancel)
            saved.save(kind, [offer.digest, answer])
        if not (offer.used and answer):
            return None
    lead = f"Using {what}." if offer.used else f"{path} has little or nothing for --{kind}."
    parts.emit(Notice(f"{lead}\n{offer}".strip()))
    return offer.take()


def _with_services(parts: Parts, declared: Declared, cancel: Cancel) -> Parts:
    for service in declared.services:
        ensure_image(parts, service.image, "--no-compose", cancel)
    direct = ",".join(
        [parts.network.env["no_proxy"], *(name for each in declared.services for name in each.host_names)]
    )
    return _with_variables(parts, declared.variables | dict.fromkeys(["no_proxy", "NO_PROXY"], direct))


def _with_devcontainer(parts: Parts, declared: Declared, *, is_fresh: bool) -> Parts:
    settings, state = parts.settings, parts.workspace.session.state.sandbox
    image, setup, variables = settings.image or declared.image, settings.setup, dict(declared.variables)
    if declared.build and not settings.image and not parts.engine.image(declared.image or ""):
        raise UsageError("The engine no longer has the dev container's image. Give --devcontainer to build it again.")
    if declared.commands and setup != "none":
        setup = "\n".join(filter(None, [setup, *declared.commands]))
        cache, cached = Cache(parts.home, parts.engine), parts.spec.cached_setup
        is_kept = (entry := cached and cache.read(cached)) and cache.has_its_snapshot(entry)
        is_done = is_kept and state.setup and state.setup.command == setup and not state.had_another_image(image)
        if state.container and not (is_done or is_fresh):
            raise UsageError(
                "The dev container's commands would run again, on files that may have changed. "
                "Give --devcontainer to allow that, or --setup none."
            )
    if "PATH" in variables:  # A setup may make a virtualenv, which has to come first.
        variables["PATH"] = f"{WORKSPACE}/.venv/bin:{variables['PATH']}"
    parts = replace(parts, settings=settings.model_copy(update={"setup": setup}), spec=replace(parts.spec, image=image))
    return _with_variables(parts, variables)


def _with_variables(parts: Parts, variables: dict[str, str]) -> Parts:
    """Add variables as `--env` does, but below the user's own."""
    entries = [*(f"{name}={value}" for name, value in variables.items()), *parts.settings.env]
    settings = parts.settings.model_copy(update={"env": entries})
    return replace(parts, settings=settings, spec=replace(parts.spec, env={**parts.spec.env, **settings.variables()}))
