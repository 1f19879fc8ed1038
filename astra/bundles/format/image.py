"""Stores an image in a bundle as its configuration and its uncompressed layers, with no name or tag."""

import gzip
import hashlib
import json
import tarfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import IO, Any

from astra.bundles.format.archive import Bundle
from astra.bundles.format.manifest import BadBundleError
from astra.errors import UsageError
from astra.storage.trees.tar import members

CONFIG = "image/config.json"
_MAX_CONFIG = 4 << 20
_MAX_LAYERS = 125
_GZIP = b"\x1f\x8b"
_COMPRESSED = (_GZIP, b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")
_SKIPPABLE_FRAME = b"\x2a\x4d\x18"


def digest(data: bytes) -> str:
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def astra_labels(settings: Any) -> list[str]:
    """List astra's labels in an image's settings. Clean-up and resume trust them, so a stranger's must have none."""
    return [name for name in (settings or {}).get("Labels") or {} if name.lower().startswith("astra.")]


def split_saved_image(saved: tarfile.TarFile) -> tuple[bytes, list[tuple[str, Iterable[bytes]]]]:
    """Split what `docker save` wrote into the configuration, without astra's labels, and the layers' members."""

    def member(name: str) -> IO[bytes]:
        if not (file := saved.extractfile(name)):
            raise UsageError(f"The engine saved the image without its {name}. Export without --with-image.")
        return file

    def layer(name: str) -> Iterator[bytes]:
        is_packed = member(name).read(2) == _GZIP  # containerd's store keeps layers compressed.
        with gzip.open(member(name)) if is_packed else member(name) as file:
            yield from iter(partial(file.read, 1 << 18), b"")

    described = json.load(member("manifest.json"))[0]
    config = member(described["Config"]).read()
    fields = json.loads(config)
    if labels := astra_labels(fields.get("config")):  # These labels also reveal the path of astra's home.
        fields.pop("container_config", None)
        fields["config"]["Labels"] = {k: v for k, v in fields["config"]["Labels"].items() if k not in labels}
        config = json.dumps(fields).encode()
    return config, [(_layer(number), layer(name)) for number, name in enumerate(described["Layers"])]


def check_image(bundle: Bundle) -> list[str]:
    """Check all of the image before the engine sees any of it. Returns the digests of its layers."""
    config = bundle.read(CONFIG, _MAX_CONFIG)
    if digest(config) != bundle.manifest.environment.image.included:
        raise BadBundleError("its image is not the one that it names")
    try:
        fields = json.loads(config, object_pairs_hook=_casefolded_fields)
        layers = [str(layer) for layer in fields["rootfs"]["diff_ids"]]
        labels = [name for name in fields.get("config", {}).get("labels") or {} if name.startswith("astra.")]
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise BadBundleError("its image has a damaged configuration") from error
    if labels:
        raise BadBundleError(f"its image carries {labels[0][:100]}, a label that only astra may set")
    check_layers([(expected, bundle.pieces(_layer(number))) for number, expected in enumerate(layers)])
    return layers


def is_included(bundle: Bundle, found: Mapping[str, Any]) -> bool:
    """Say whether an image has the files and variables of the bundle's own. Its id depends on the engine's store."""
    if bundle.manifest.environment.image.included:
        with suppress(ValueError, KeyError, TypeError, AttributeError, RecursionError):
            fields = json.loads(bundle.read(CONFIG, _MAX_CONFIG))
            included = (fields["rootfs"]["diff_ids"], (fields.get("config") or {}).get("Env") or [])
            return included == (found["RootFS"]["Layers"], (found.get("Config") or {}).get("Env") or [])
    return False


def check_layers(layers: Sequence[tuple[str, Iterable[bytes]]]) -> None:
    """Raise unless each layer is a plain tar with the expected digest. Each item is a digest and the layer's bytes."""
    if not 0 < len(layers) <= _MAX_LAYERS:
        raise BadBundleError(f"its image has {len(layers)} layers")
    for expected, pieces in layers:
        _check_layer(pieces, expected)


def tar_for_loading(bundle: Bundle, count: int) -> Iterator[bytes]:
    """Stream the bundle's image, which has `count` layers, in the format of `docker load`."""
    layers = [(bundle.size(name), bundle.pieces(name)) for name in map(_layer, range(count))]
    return as_tar(bundle.read(CONFIG, _MAX_CONFIG), layers)


def as_tar(config: bytes, layers: Sequence[tuple[int, Iterable[bytes]]]) -> Iterator[bytes]:
    """Build a tar for `docker load` from each layer's size and bytes. Its manifest gives the image no tag."""
    names = [_layer(number) for number in range(len(layers))]
    contents = json.dumps([{"Config": CONFIG, "RepoTags": None, "Layers": names}]).encode()
    yield from _member("manifest.json", len(contents), [contents])
    yield from _member(CONFIG, len(config), [config])
    for name, (size, pieces) in zip(names, layers, strict=True):
        yield from _member(name, size, pieces)
    yield bytes(2 * tarfile.BLOCKSIZE)


def _layer(number: int) -> str:
    return f"image/{number}.tar"


def _casefolded_fields(pairs: list[tuple[str, Any]]) -> Mapping[str, Any]:
    """Fold the case of a JSON object's keys, and refuse duplicates that could hide a label.

    The engine ignores the letter case of a field, and merges two fields that have the same name.
    """
    fields = {name.casefold(): value for name, value in pairs}
    if any(sum(name.casefold() == key for name, _ in pairs) > 1 for key in ("config", "labels", "rootfs", "diff_ids")):
        raise ValueError("A field is there twice.")
    return fields


def _check_layer(pieces: Iterable[bytes], expected: str) -> None:
    """Check a layer's digest. Refuse a compressed layer or a sparse file, which the engine would expand unbounded."""
    hashed = hashlib.sha256()

    def hashing() -> Iterator[bytes]:
        for number, piece in enumerate(pieces):
            if not number and (piece.startswith(_COMPRESSED) or piece[1:4] == _SKIPPABLE_FRAME):
                raise BadBundleError("a layer of its image is compressed")
            hashed.update(piece)
            yield piece

    stream = hashing()
    for _ in members(stream):
        pass
    for _ in stream:
        pass
    if f"sha256:{hashed.hexdigest()}" != expected:
        raise BadBundleError("a layer of its image is not the one that it names")


def _member(name: str, size: int, pieces: Iterable[bytes]) -> Iterator[bytes]:
    header = tarfile.TarInfo(name)
    header.size = size
    yield header.tobuf()
    for piece in pieces:
        size -= len(piece)
        yield piece
    if size:  # With a wrong size, the engine would read another member's data as a header.
        raise BadBundleError("a layer of its image is not as long as it says")
    if padding := -header.size % tarfile.BLOCKSIZE:  # An empty piece would end the upload.
        yield bytes(padding)


def platform_of(found: Mapping[str, Any]) -> str:
    return f"{found.get('Os')}/{found.get('Architecture')}"
