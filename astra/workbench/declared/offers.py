"""What a project's container files would give a session, and the words in which the user is told of it."""

import hashlib
import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass

from astra.base.text import listed
from astra.cancel import Cancel
from astra.errors import UsageError
from astra.events import Notice
from astra.project.containers import compose, devcontainer, dockerfile
from astra.project.recipes import discovery
from astra.project.recipes.recipe import Recipe
from astra.project.recipes.request import SetupRequest
from astra.storage.sessions.state import Declared
from astra.workbench.declared.build import build
from astra.workbench.declared.files import ProjectFiles
from astra.workbench.declared.pulling import ensure_image
from astra.workbench.parts import Parts

_SET_BY_ASTRA = r"(?i)\w*_proxy|HOME|USER|LOGNAME"
_MAX_SHOWN = 300
_WITH_COMMANDS = (
    "Any Compose services that you use run meanwhile, and share that network. "
    "As after any --setup, the agent may then install system packages."
)


@dataclass(frozen=True)
class Offer:
    used: list[str]
    ignored: list[str]
    digest: str
    """An answer holds only for the files that have this hash."""
    take: Callable[[], Declared]
    """Pulls or builds what is needed."""

    def __str__(self) -> str:
        ignored = [f"Ignored: {listed([_shown(each) for each in self.ignored], 30)}."] if self.ignored else []
        return "\n".join([*self.used, *ignored])


def of_devcontainer(parts: Parts, path: str, cancel: Cancel) -> Offer:
    files = ProjectFiles(parts.workspace)
    found, used = devcontainer.parse(files.text, path), []
    if parts.settings.image and (found.image or found.build):
        found.image = found.build = None
        found.ignored.append("its image, as --image is set")
    if parts.settings.setup == "none" and found.commands:
        found.commands = []
        found.ignored.append("its create commands, as --setup is none")
    stage = dockerfile.translate(found.build, {}) if found.build else None
    context = files.context(found.build.context, stage.sources) if found.build and stage else {}
    if base := stage.base if stage else found.image:
        used.append(f"Image: {base}, which is pulled if the engine lacks it.")
    if found.build and stage and stage.steps:
        sees = listed([_shown(name) for name in context]) or "no file of yours"
        used.append(f"Build: {_shown(found.build.path)}, in a sandbox with public network that sees {sees}.")
    if names := _settable(dict(found.variables)):
        used.append(f"Variables: {listed([*names], 30)}.")
    used += [f"Command, with public network and the workspace: {_shown(command)}" for command in found.commands]
    used += [_WITH_COMMANDS] if found.commands else []
    scripts = discovery.fingerprint(parts.workspace.folder, SetupRequest(command="\n".join(found.commands)), Recipe())

    def take() -> Declared:
        image = ensure_image(parts, base or parts.settings.image, "--no-devcontainer", cancel)
        inherited = dict(entry.partition("=")[::2] for entry in (image.get("Config") or {}).get("Env") or ())
        inherited.setdefault("PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin")
        taken = Declared(image=base, commands=found.commands)
        if found.build:
            final = dockerfile.translate(found.build, inherited)
            taken.variables = final.variables
            if final.steps:
                snapshots = build(parts, image["Id"], final, context, cancel)
                taken.image, taken.build = snapshots.name, snapshots.name.partition(":")[2]
        try:
            taken.variables = _settable(taken.variables | found.resolve(inherited | taken.variables))
        except ValueError as error:
            raise UsageError(f"{path} cannot be used: {error}.") from None
        return taken

    return Offer(used, found.ignored, f"{files.digest()} {scripts} {used}", take)


def of_compose(parts: Parts, path: str, cancel: Cancel) -> Offer:
    """`path` is a Compose file, or a devcontainer.json that may name some."""
    files, paths, app = ProjectFiles(parts.workspace), [path], ""
    if path.endswith(".json"):
        named = devcontainer.parse(files.text, path)
        paths, app = named.compose_files, named.service
    else:
        overrides = (f"{path.partition('.')[0]}.override.{suffix}" for suffix in ("yaml", "yml"))
        paths += [name for name in overrides if files.has(name)][:1]
    found = compose.parse(files.text, paths, app) if paths else compose.Compose()
    variables = {name: value for name, value in _settable(found.variables).items() if name != "PATH"}
    used = []
    for service in found.services:
        copied = []
        for target, source in found.copies.get(service.name, {}).items():
            if given := files.for_service(source, target):
                service.files += given
                copied.append(_shown(source))
            else:
                found.ignored.append(f"{service.name}'s volume {source}, which is missing, hidden or too large")
        copies = f", with a copy of {listed(copied, 30)}" if copied else ""
        used.append(f"Service {service.name}: {service.image}{copies}")
    if used:
        used.append("Each image is pulled if the engine lacks it. A service has the sandbox's limits and network.")
        used += [f"Variables: {listed([*variables], 30)}."] if variables else []
    taken = Declared(services=found.services, variables=variables)
    return Offer(used, found.ignored, files.digest(), lambda: taken)


def of_mcp(parts: Parts, path: str, cancel: Cancel) -> Offer:
    from astra.mcp import config

    table = config.entries_of_file(path, ProjectFiles(parts.workspace).text(path))
    entries, used = {}, []
    for server in config.parse(table, path, lambda text: parts.emit(Notice(text, "warning"))):
        if isinstance(server, config.RemoteServer):
            remedy = f"If you trust it, add it yourself: astra mcp add {server.name} URL"
            parts.emit(Notice(f"The MCP server {server.name} of {path} is remote, and so is ignored. {remedy}"))
        elif server.name not in entries:
            entries[server.name] = config.entry_of(server)
            used.append(f"Server {server.name}: {_shown(shlex.join(server.command))}")
            used += [f"  with {_shown(f'{name}={value}')}" for name, value in server.env.items()]
            used += [f"  in {_shown(server.cwd)}"] if "cwd" in entries[server.name] else []
    used += ["Each runs in the sandbox, with its limits and network, and gets none of your variables."] if used else []
    return Offer(used, [], hashlib.sha256(ascii(entries).encode()).hexdigest(), lambda: Declared(mcp_servers=entries))


def _settable(variables: dict[str, str]) -> dict[str, str]:
    return {name: value for name, value in variables.items() if not re.fullmatch(_SET_BY_ASTRA, name)}


def _shown(text: str) -> str:
    """Put the repository's text on one line, so that it cannot pose as a part of the question."""
    line = " ".join(text.split())
    return line if len(line) <= _MAX_SHOWN else f"{line[:_MAX_SHOWN]}… and {len(line) - _MAX_SHOWN} more characters"
