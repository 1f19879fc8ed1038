"""Bundles that astra would not write."""

import hashlib
import io
import json
import zipfile

from tests.images import tar_of


def zipped(members, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data, method)
    return buffer.getvalue()


def manifest(**fields):
    return json.dumps({"format": "astra-bundle", "version": 1} | fields).encode()


def bundle(files=None, links=(), more=(), **fields):
    return zipped({"manifest.json": manifest(**fields), "files.tar": tar_of(files or {}, links), **dict(more)})


def step(number, command, output="", returncode=0, **fields):
    return {"number": number, "action": {"command": command, "output": output, "returncode": returncode}} | fields


def digest(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def image(layer, settings="{}", diff_id=None):
    """Return a one-layer image's bundle members, and its entry for the manifest. `settings` is JSON text."""
    rootfs = json.dumps({"type": "layers", "diff_ids": [diff_id or digest(layer)]})
    config = f'{{"os": "linux", "architecture": "amd64", "config": {settings}, "rootfs": {rootfs}}}'.encode()
    return {"image/config.json": config, "image/0.tar": layer}, {"name": "theirs", "included": digest(config)}


def members_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}
