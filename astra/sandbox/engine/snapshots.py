"""Keeping a session's container filesystem as an image."""

import json
from contextlib import suppress
from operator import itemgetter
from typing import Any

from docker.errors import APIError

from astra.sandbox.engine.client import Engine, asking
from astra.sandbox.engine.container import Container
from astra.sandbox.engine.images import declared_volumes
from astra.sandbox.engine.volumes import Volumes
from astra.sandbox.spec import SessionIdentity, Spec

_REPOSITORY = "astra-snapshot"
_COMMENT = "astra snapshot"
_MAX_LAYERS = 100
"""A chain is flattened at this length, since the engine refuses an image with 125 layers."""
_TOLERATED_WASTE = 256 << 20


class Snapshots:
    def __init__(self, engine: Engine, identity: SessionIdentity) -> None:
        self._engine = engine
        self._identity = identity
        self.name = f"{_REPOSITORY}:{identity.session}"

    def latest(self) -> dict[str, Any] | None:
        return self._engine.image(self.name)

    def size(self) -> int:
        """Return the bytes that the snapshot adds to its base image. A flattened snapshot shares nothing with that."""
        if not (latest := self.latest()):
            return 0
        base = self._engine.image(latest["Config"]["Labels"]["astra.base"])
        shares_layers = base and latest["RootFS"]["Layers"][0] == base["RootFS"]["Layers"][0]
        return int(latest["Size"] - (base["Size"] if base and shares_layers else 0))

    def containers(self) -> list[Container]:
        """Return the session's containers, oldest first. After a crash, one of them holds its newest files."""
        with asking("list the session's containers"):
            rows = self._engine.api.containers(all=True, filters=self._identity.filters)
        rows.sort(key=itemgetter("Created"), reverse=True)  # This is Docker's order already, to less than a second.
        return [Container(self._engine, row["Id"]) for row in reversed(rows)]

    def take(self, container: Container) -> bool:
        """Commit a stopped container as the snapshot, and remove it. If that fails, it and the last snapshot stay.

        Return whether it had the session's files. A container that is gone, or was only a temporary one, has none.
        """
        state = container.inspect()
        has_files = bool(state and state["Config"]["Labels"].get("astra.role") == "sandbox")
        if state and has_files:
            volumes = declared_volumes(self._engine.image(state["Image"]) or {})
            with asking("snapshot the sandbox"):
                if self._needs_flattening(state["Image"]):
                    self._flatten(container, state["Config"], volumes)
                else:
                    self._commit(container.id, volumes)
        container.remove()
        self.prune()
        return has_files

    def purge(self) -> None:
        """Remove all that the engine has of the session."""
        for container in self.containers():
            container.remove()
        self.prune(keep_latest=False)
        Volumes(self._engine, Spec(self._identity)).discard_all()

    def prune(self, *, keep_latest: bool = True) -> None:
        """Remove the session's images, except the latest snapshot and the images that it is built on."""
        latest = self.latest() if keep_latest else None
        with asking("remove old snapshots"):
            rows = self._engine.api.images(all=True, filters=self._identity.filters)
            parents = {_bare(row["Id"]): _bare(row["ParentId"]) for row in rows}
            kept = _bare(latest["Id"]) if latest else None
            while kept in parents:
                kept = parents.pop(kept)
            while leaves := parents.keys() - parents.values():
                for leaf in leaves:
                    del parents[leaf]
                    with suppress(APIError):  # Someone built on it, or runs it.
                        # Without `noprune`, the engine would also remove a base image of the user's that has no tag.
                        self._engine.api.remove_image(leaf, noprune=True)

    def _needs_flattening(self, image: str) -> bool:
        """Say whether a chain of snapshots is near the layer limit, or may consist mostly of old versions of files."""
        history = self._engine.api.history(image) or []  # The containerd store answers null for an empty one.
        commits = []
        if self._engine.is_podman:  # Its history has other comments than those that it was given.
            commits = self._engine.api.images(all=True, quiet=True, filters={"label": "astra.role"})
        snapshot_sizes = [row["Size"] for row in history if row.get("Comment") == _COMMENT or row["Id"] in commits]
        maybe_superseded = sum(snapshot_sizes) - max(snapshot_sizes, default=0)
        surely_needed = sum(entry["Size"] for entry in history) - maybe_superseded
        layers = self._engine.api.inspect_image(image)["RootFS"]["Layers"]
        return max(len(layers), len(snapshot_sizes)) >= _MAX_LAYERS or maybe_superseded > max(
            surely_needed, _TOLERATED_WASTE
        )

    def _commit(self, container: str, volumes: list[str]) -> None:
        """Podman would drop the image's `volumes`, and the next start would then not mount their files."""
        changes = [f"VOLUME {json.dumps(volumes)}"] if volumes and self._engine.is_podman else None
        self._engine.patient_api.commit(container, _REPOSITORY, self._identity.session, _COMMENT, changes=changes)

    def _flatten(self, container: Container, config: dict[str, Any], volumes: list[str]) -> None:
        """Make the container the snapshot as a single layer, by exporting it and importing it again."""
        api = self._engine.patient_api
        labels = [f"LABEL {name}={_quoted(value)}" for name, value in self._identity.labels.items()]
        answer = api.import_image_from_data(api.export(container.id), changes=labels)
        flat = json.loads(answer.splitlines()[-1]).get("status", "")
        if not flat.startswith("sha256:"):
            raise APIError(answer, explanation=answer)
        # An import drops the image's settings. Committing a container that has them brings them back exactly.
        overrides = {"Image": flat, "Labels": config["Labels"] | {"astra.role": "scaffold"}}
        created = api.create_container_from_config(config | overrides)["Id"]
        try:
            self._commit(created, volumes)
        finally:
            Container(self._engine, created).remove()


def _bare(image: str) -> str:
    """Return an id without its prefix, which Podman leaves off a parent's."""
    return image.removeprefix("sha256:")


def _quoted(value: str) -> str:
    """Quote a value as one word of a Dockerfile."""
    return json.dumps(value, ensure_ascii=False).replace("$", r"\$")
