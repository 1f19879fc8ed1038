"""How a Compose service is reached, and which of the project's files it mounts."""

import posixpath
import re
from collections.abc import Callable, Iterator
from contextlib import suppress

from astra.project.containers import values

Fill = Callable[[object, str], str]
"""Checks that a value is text, and fills in its variables. The second argument names it in an error."""

_HOST_NAME = r"[A-Za-z0-9][\w.-]{0,62}"
_DATA_FOLDER = r"/(?:var/lib|bitnami|dev|proc|sys)(?:/|$)|.*/data(?:/|$)"
_MAX_PORTS = 50


def is_host_name(name: str) -> bool:
    return re.fullmatch(_HOST_NAME, name, re.ASCII) is not None


def aliases(name: str, services: dict[str, dict[str, object]], fill: Fill) -> list[str]:
    """Return the host names that a service has besides its own."""
    service = services[name]
    found = [service.get("container_name"), service.get("hostname")]
    if isinstance(networks := service.get("networks"), dict):
        for network in values.table(networks, "networks").values():
            found += values.items(values.table(network, f"{name}'s network").get("aliases"), "aliases")
    for link in (link for other in services.values() for link in values.items(other.get("links"), "links")):
        found += [link.partition(":")[2]] if isinstance(link, str) and link.startswith(f"{name}:") else []
    names = (fill(each, f"{name}'s host name") for each in found if each)
    return [each for each in dict.fromkeys(names) if is_host_name(each) and each != name][:20]


def ports(service: dict[str, object], what: str, fill: Fill) -> dict[int, int]:
    """Map each TCP port that a service publishes to the one on which it listens."""
    found: dict[int, int] = {}
    for entry in values.items(service.get("ports"), what):
        if isinstance(entry, dict):
            text = "/".join(fill(entry.get(key) or "", what) for key in ("target", "protocol")).rstrip("/")
            text = f"{fill(entry.get('published') or '', what)}:{text}"
        else:
            text = fill(entry, what)
        if pair := re.search(r"(?:^|:)(\d{1,5})(?:-(\d{1,5}))?:(\d{1,5})(?:-\d+)?(?:/tcp)?$", text, re.ASCII):
            first, last, target = int(pair[1]), int(pair[2] or pair[1]), int(pair[3])
            found |= {first + n: target + n for n in range(min(last - first + 1, _MAX_PORTS))}
    return {outer: inner for outer, inner in found.items() if 0 < outer < 1 << 16 and 0 < inner < 1 << 16}


def volumes(service: dict[str, object], what: str) -> Iterator[tuple[str, str]]:
    """Yield the source and the target of each volume. `$PWD` is taken to be the folder of the Compose file."""
    for entry in values.items(service.get("volumes"), what):
        given = [entry.get("source") or "", entry.get("target")] if isinstance(entry, dict) else [entry]
        text = values.expand(":".join(values.text(part, what) for part in given), {"PWD": "."})
        source, _, rest = text.partition(":")
        if target := rest.partition(":")[0]:
            yield source, posixpath.normpath(target)


def copied_path(folder: str, source: str, target: str) -> str | None:
    """Return the path in the workspace that a volume would mount, unless it is outside or is the service's data."""
    if source.startswith(".") and target.startswith("/") and not re.match(_DATA_FOLDER, target):
        with suppress(ValueError):
            return values.inside(folder, source)
    return None
