"""Saves and restores the default image and a finished setup, as one file in the runner's cache.

The file is untrusted. Its members are read as streams and never unpacked here, and it cannot choose an image's name, a
label or a path on the runner. Its content can only end up inside a sandbox.
"""

import hashlib
import json
import os
import tarfile
import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

from pydantic import BaseModel, Field

from astra.bundles.format.image import as_tar, check_layers, split_saved_image
from astra.bundles.format.manifest import BadBundleError
from astra.sandbox.engine import images, portable, transfer
from astra.sandbox.engine.client import Engine
from astra.sandbox.engine.snapshots import Snapshots
from astra.storage.trees.objects import EMPTY
from astra.storage.trees.tar import record_tar, write_tar
from astra.workbench.home import Home
from astra.workbench.housekeeping import remove_session
from astra.workbench.setup.cache import Cache, CachedSetup

_MAX_JSON = 8 << 20


class _Setup(BaseModel):
    name: str = Field(pattern=r"^setup-[0-9a-f]{16}-[0-9a-f]{6}$")
    entry: CachedSetup


class Index(BaseModel):
    image: str
    """The name of the image that the run used."""
    setup: _Setup | None = None


def index_of(home: Home, engine: Engine, session: str) -> Index | None:
    """List what is worth caching from a run, if anything. The user's own image is not, as their registry serves it."""
    header = home.sessions.load(session).header
    image, cached_setup = header.options.get("image") or images.default_name(), header.state.sandbox.cached_setup
    entry = Cache(home, engine).read(home.identity(cached_setup.name)) if cached_setup else None
    setup = _Setup(name=entry.name, entry=entry) if entry else None
    return Index(image=image, setup=setup) if setup or image == images.default_name() else None


def key_of(index: Index) -> str:
    return hashlib.sha256(f"{index.image} {index.setup and index.setup.name}".encode()).hexdigest()[:16]


def save(file: Path, home: Home, engine: Engine, index: Index) -> None:
    with tempfile.TemporaryDirectory(dir=file.parent) as drafts:
        with zipfile.ZipFile(draft := Path(drafts, "draft"), "w") as archive:  # The runner compresses it.
            archive.writestr("index", json.dumps(index.model_dump()))
            if index.image == images.default_name():
                _add_image(archive, "base", engine, index.image)
            if index.setup:
                identity = home.identity(index.setup.name)
                if snapshot := Snapshots(engine, identity).latest():
                    _add_image(archive, "snapshot", engine, snapshot["Id"])
                _add(archive, "files", write_tar(home.trees, index.setup.entry.files or EMPTY))
        draft.replace(file)


def restore(file: Path, home: Home, engine: Engine, image: str | None) -> str:
    """Restore the cache and return its key, or an empty string if it was made for another image."""
    with open(os.open(file, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as raw, zipfile.ZipFile(raw) as archive:
        # `save` compresses nothing, so all that the file holds is no larger than the file.
        if sum(member.file_size for member in archive.infolist()) > os.fstat(raw.fileno()).st_size:
            raise zipfile.BadZipFile("it unpacks to more than its own size")
        index = Index.model_validate(json.loads(_read_small(archive, "index")))
        if index.image != (image or images.default_name()):
            return ""
        if not (image or engine.image(index.image)):
            portable.load_as(engine, _image_tar(archive, _read_small(archive, "base")), images.default_name(), {})
        # An entry without files, as in a cache from 0.1, is unusable, so the setup runs again.
        if index.setup and not index.setup.entry.files:
            index.setup = None
        if index.setup and not home.identity(index.setup.name).folder.exists():
            with home.sessions.claim(index.setup.name):
                try:
                    _restore_setup(archive, home, engine, index.setup, image)
                except BaseException:
                    remove_session(home, engine, index.setup.name)
                    raise
        return key_of(index)


def _restore_setup(archive: zipfile.ZipFile, home: Home, engine: Engine, setup: _Setup, image: str | None) -> None:
    identity, base = home.identity(setup.name), images.ensure(engine, image, lambda _: None)["Id"]
    if setup.entry.snapshot:
        labels = identity.labels | {"astra.role": "sandbox", "astra.origin": image or "default", "astra.base": base}
        config = json.loads(_read_small(archive, "snapshot"))
        config["config"]["Labels"] = labels
        portable.load_as(
            engine, _image_tar(archive, json.dumps(config).encode()), f"astra-snapshot:{setup.name}", labels
        )
    files = record_tar(home.trees, setup.name, _pieces(archive, "files"))
    Cache(home, engine).add(setup.entry.model_copy(update={"name": setup.name, "files": files}))


def _add_image(archive: zipfile.ZipFile, name: str, engine: Engine, image: str) -> None:
    """Add an image to the archive. Layers are named by digest, so a snapshot shares those of its base image."""
    with tempfile.TemporaryFile() as spool:
        spool.writelines(transfer.save(engine, image))
        spool.seek(0)
        with tarfile.open(fileobj=spool) as saved:
            config, layers = split_saved_image(saved)
            archive.writestr(name, config)
            for digest, (_, pieces) in zip(_layers(config), layers, strict=True):
                if digest not in archive.namelist():
                    _add(archive, digest, pieces)


def _image_tar(archive: zipfile.ZipFile, config: bytes) -> Iterator[bytes]:
    """Return an image as a tar for the engine to load, after checking its layers as strictly as a bundle's."""
    digests = _layers(config)
    try:
        check_layers([(digest, _pieces(archive, digest)) for digest in digests])
    except BadBundleError as error:
        raise zipfile.BadZipFile(error.fault) from error
    return as_tar(config, [(archive.getinfo(digest).file_size, _pieces(archive, digest)) for digest in digests])


def _layers(config: bytes) -> list[str]:
    return list(json.loads(config)["rootfs"]["diff_ids"])


def _add(archive: zipfile.ZipFile, name: str, pieces: Iterable[bytes]) -> None:
    with archive.open(name, "w", force_zip64=True) as member:
        member.writelines(pieces)


def _pieces(archive: zipfile.ZipFile, name: str) -> Iterator[bytes]:
    with archive.open(name) as member:
        yield from iter(partial(member.read, 1 << 20), b"")


def _read_small(archive: zipfile.ZipFile, name: str) -> bytes:
    with archive.open(name) as member:
        return member.read(_MAX_JSON)
