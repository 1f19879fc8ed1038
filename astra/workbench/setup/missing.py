"""Finding what a project needs and the image lacks, so that a setup can be offered."""

import shlex
import zlib
from contextlib import suppress
from dataclasses import replace
from typing import Any

from astra.base.files import write_atomically
from astra.project.recipes.discovery import derive
from astra.project.recipes.installed_tools import InstalledTools, probe
from astra.sandbox.changes.image import image_cache_folder
from astra.sandbox.engine import images
from astra.sandbox.exec.shell import scratch_root_shell
from astra.workbench.parts import Parts

_DOCKERS_DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def missing_dependencies(parts: Parts) -> list[str]:
    """Return what the workspace's manifests declare and the image does not have."""
    recipe = derive(parts.workspace.folder, reads_tests=False)
    if not (recipe.requirements or recipe.packages or recipe.declared_needs or recipe.tools - {"python3"}):
        return []
    image = images.ensure(parts.engine, parts.spec.image, parts.emit)
    return installed_tools_of(parts, image).lacks(recipe)


def installed_tools_of(parts: Parts, image: dict[str, Any]) -> InstalledTools:
    """Find out which tools an image has, in a container with no mounts. The answer is cached."""
    home, engine, spec = parts.home, parts.engine, parts.spec
    script = f"(PATH={shlex.quote(search_path_of(image))}\n{probe()})"
    cache_file = image_cache_folder(home.folder) / f"{image['Id']}-tools-{zlib.crc32(script.encode()):x}"
    with suppress(OSError):
        return InstalledTools.parse(cache_file.read_text(errors="replace"))
    # Under the session's own name, a start that is under way would take this container for a crash's leftover.
    identity = home.identity(f"{spec.identity.session}-stock")
    with (
        home.sessions.claim(identity.session),
        scratch_root_shell(engine, replace(spec, identity=identity), image["Id"]) as shell,
    ):
        answer = shell.call("eval", script, timeout=60)
    home.sessions.delete(identity.session)
    write_atomically(cache_file, answer)
    return InstalledTools.parse(answer.decode(errors="replace"))


def search_path_of(image: dict[str, Any]) -> str:
    variables = dict(entry.partition("=")[::2] for entry in (image.get("Config") or {}).get("Env") or ())
    return str(variables.get("PATH") or _DOCKERS_DEFAULT_PATH)
