"""Building a dev container's Dockerfile in a sandbox, with the limits and the network of a setup step."""

import os
import shlex
from collections.abc import Mapping
from dataclasses import replace

from astra.cancel import Cancel
from astra.project.containers.dockerfile import CONTEXT, Stage
from astra.project.recipes.recipe import RecipeStep
from astra.sandbox.engine.snapshots import Snapshots
from astra.sandbox.exec.shell import ROOT
from astra.workbench.parts import Parts
from astra.workbench.setup.cache import Cache
from astra.workbench.setup.sandboxes import manifests_sandbox
from astra.workbench.setup.steps import SetupError, StepError, Steps

_ADVICE = "Mend the Dockerfile, name an image of your own with --image, or use --no-devcontainer."


def build(
    parts: Parts, base: str, stage: Stage, context: Mapping[str, tuple[bytes, bool]], cancel: Cancel
) -> Snapshots:
    """Return the snapshots whose latest is the built image. It is cached, and housekeeping treats it as a setup."""
    cache = Cache(parts.home, parts.engine)
    key = cache.key("image", parts.workspace.folder, base, stage.steps, sorted(context.items()))
    with cache.lock(key, parts.emit, cancel):
        for marker in parts.home.identity().folder.glob(f"{key}-*/built"):
            if (snapshots := Snapshots(parts.engine, parts.home.identity(marker.parent.name))).latest():
                os.utime(marker.parent)
                return snapshots
        with cache.draft(key) as identity:
            spec = replace(parts.spec, identity=identity, image=stage.base, cached_setup=None, user=ROOT, env={})
            files = {f"{CONTEXT}/{path}": data for path, (data, _) in context.items()}
            modes = [f"chmod +x {shlex.quote(f'{CONTEXT}/{path}')}" for path, (_, runs) in context.items() if runs]
            # The last command makes sure that there is a change, without which there would be no snapshot.
            first = "\n".join([f"mkdir -p {CONTEXT}", *modes, "echo >/etc/astra-built"])
            steps = Steps(parts, cancel)
            with manifests_sandbox(parts, spec, files, cancel) as executor:
                for title, script in [("Building the dev container's image", first), *stage.steps]:
                    try:
                        steps.online(executor, RecipeStep(title[:100], script))
                    except StepError as error:
                        advice = error.cause.advice if error.cause.is_passing else _ADVICE
                        raise SetupError(str(error).removesuffix(error.cause.advice) + advice) from None
            (identity.folder / "built").touch()
            return Snapshots(parts.engine, identity)
