"""The cache of toolchains, which all projects share.

Each is made in a container that has seen nothing of any project, and is kept as a tar that no sandbox can reach. A
setup gets a copy in its own snapshot, so no session depends on this cache, and housekeeping drops a tar as it ages.
"""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import IO

from astra.base.files import write_atomically
from astra.cancel import Cancel
from astra.project.manifests import Folder
from astra.project.recipes.installed_tools import InstalledTools
from astra.project.recipes.recipe import Recipe, script, step
from astra.project.recipes.toolchains import FOLDER, TOOLCHAINS, Choice
from astra.project.recipes.versions import Version, dotted, version_in
from astra.sandbox.exec.shell import ROOT
from astra.workbench.parts import Parts
from astra.workbench.setup.cache import Cache
from astra.workbench.setup.sandboxes import environment, manifests_sandbox
from astra.workbench.setup.steps import Steps


class ToolchainCache:
    def __init__(self, parts: Parts, image_id: str, installed: InstalledTools, cancel: Cancel) -> None:
        self._parts, self._image_id, self._installed, self._cancel = parts, image_id, installed, cancel
        self._cache = Cache(parts.home, parts.engine)

    def open(self, choice: Choice, steps: Steps) -> tuple[Version, IO[bytes]]:
        """Return the version and the tar of a toolchain that fits, which is made first if there is none."""
        # The image's own programs take part in making it, so it serves only that image.
        key = self._cache.key("toolchain", choice.language, self._image_id, script("toolchain"))
        with self._cache.lock(key, self._parts.emit, self._cancel):
            paths = self._parts.home.identity().folder.glob(f"{key}-*/[0-9]*.tar")
            for version, path in sorted(((version_in(path.name) or (), path) for path in paths), reverse=True):
                if version in choice.versions:
                    with suppress(FileNotFoundError):  # Housekeeping may have just removed it.
                        return version, path.open("rb")
            return self._make(key, choice, steps)

    def _make(self, key: str, choice: Choice, steps: Steps) -> tuple[Version, IO[bytes]]:
        title = f"Fetching {TOOLCHAINS[choice.language].title} from conda-forge"
        command = ["make_toolchain", FOLDER, choice.language, str(choice.versions), script("conda_install", ".py")]
        with self._cache.draft(key) as identity:
            spec = replace(self._parts.spec, identity=identity, cached_setup=None, user=ROOT, tracked=False)
            spec = replace(spec, env=environment(self._parts, {}))
            with manifests_sandbox(self._parts, spec, {}, self._cancel) as executor:
                steps.install(executor, self._installed.system_packages(Recipe(tools={"python3"})))
                output = steps.online(executor, step(title, Folder(Path()), "toolchain", command))
                version = version_in(output.strip().rpartition("\n")[2]) or choice.versions.low
                path = identity.folder / f"{dotted(version)}.tar"
                write_atomically(path, executor.container.sandbox.running.container.archive(FOLDER))
            return version, path.open("rb")
