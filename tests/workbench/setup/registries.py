"""Package indexes that the tests serve themselves, in the formats of pip, npm and Go."""

import gzip
import hashlib
import io
import json
import zipfile
from base64 import b64encode

from tests.images import tar_of

BACKEND = """
import os, zipfile

def build_editable(wheel_directory, config_settings=None, metadata_directory=None):
    name = "shop-1.0-py3-none-any.whl"
    with zipfile.ZipFile(os.path.join(wheel_directory, name), "w") as wheel:
        wheel.writestr("shop.pth", os.path.abspath("src"))
        wheel.writestr("shop-1.0.dist-info/METADATA", "Metadata-Version: 2.1\\nName: shop\\nVersion: 1.0\\n")
        wheel.writestr("shop-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n")
        wheel.writestr("shop-1.0.dist-info/RECORD", "")
    with open("src/shop/version.py", "w") as file:
        file.write("VERSION = 1\\n")
    return name

build_wheel = build_editable
"""


class Registry:
    """One server for all three. `env` makes it the user's mirror."""

    def __init__(self, server, folder):
        self.server, self.folder, self.url = server, folder, f"http://{server.address}"
        self.env = {
            "PIP_INDEX_URL": f"{self.url}/simple",
            "npm_config_registry": f"{self.url}/npm/",
            "GOPROXY": f"{self.url}/go",
        }

    @property
    def paths(self):
        return [request.path for request in self.server.requests]

    def wheel(self, name, version="1.0", files=None):
        """Its one module knows its version. Returns its hash."""
        info = f"{name}-{version}.dist-info"
        data = _zip(
            {
                **(files or {f"{name}.py": f"VERSION = {version!r}\n"}),
                f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
                f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
                f"{info}/RECORD": "",
            }
        )
        self._put(f"simple/{name}/{name}-{version}-py3-none-any.whl", data)
        return f"sha256:{hashlib.sha256(data).hexdigest()}"

    def npm(self, name, files, version="1.0.0", **fields):
        """Returns its entry for a lock file."""
        manifest = {"name": name, "version": version, **fields}
        files = {"package.json": json.dumps(manifest), **files}
        data = gzip.compress(tar_of({f"package/{path}": text.encode() for path, text in files.items()}))
        url, integrity = f"{self.url}/files/{name}.tgz", f"sha512-{b64encode(hashlib.sha512(data).digest()).decode()}"
        manifest["dist"] = {"tarball": url, "integrity": integrity, "shasum": hashlib.sha1(data).hexdigest()}
        listing = {"name": name, "dist-tags": {"latest": version}, "versions": {version: manifest}}
        self._put(f"files/{name}.tgz", data)
        self._put(f"npm/{name}", json.dumps(listing).encode())
        return {"version": version, "resolved": url, "integrity": integrity}

    def go(self, module, source):
        """Returns its lines for go.sum."""
        definition = f"module {module}\n\ngo 1.21\n"
        files = {f"{module}@v1.0.0/go.mod": definition, f"{module}@v1.0.0/lib.go": source}
        for suffix, data in {"info": b'{"Version":"v1.0.0"}', "mod": definition.encode(), "zip": _zip(files)}.items():
            self._put(f"go/{module}/@v/v1.0.0.{suffix}", data)
        return f"{module} v1.0.0 {_go_hash(files)}\n{module} v1.0.0/go.mod {_go_hash({'go.mod': definition})}\n"

    def _put(self, path, data):
        (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / path).write_bytes(data)


def _zip(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)
    return buffer.getvalue()


def _go_hash(files):
    lines = "".join(f"{hashlib.sha256(text.encode()).hexdigest()}  {path}\n" for path, text in sorted(files.items()))
    return f"h1:{b64encode(hashlib.sha256(lines.encode()).digest()).decode()}"
