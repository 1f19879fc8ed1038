"""Connects the host to an allowed server, either at an address that passed the policy or through the user's proxy."""

import socket
from base64 import b64encode
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import ip_address, ip_network
from urllib.parse import unquote_to_bytes, urlsplit

from astra.sandbox.network.access import PRIVATE_ADDRESS, BlockedError
from astra.sandbox.network.policy import Policy, Target

_CONNECT_TIMEOUT = 30
_TIMEOUT_WITH_OTHERS_LEFT = 3


@dataclass(frozen=True)
class Upstream:
    """The user's own HTTP proxy, with the headers that log in to it."""

    target: Target
    headers: list[tuple[bytes, bytes]] = field(repr=False)


def upstream_for(target: Target, scheme: str, environ: Mapping[str, str]) -> Upstream | None:
    """Return the proxy that the host's variables name for this target, or None to connect directly."""

    def setting(name: str) -> str:
        return environ.get(name, environ.get(name.upper(), "")).strip()

    url = setting(f"{scheme}_proxy") or setting("all_proxy")
    exempt = setting("no_proxy").lower().replace(",", " ").split()
    if not url or target.is_loopback or any(_exempts(entry, target) for entry in exempt):
        return None
    with suppress(ValueError):
        parts = urlsplit(url if "://" in url else f"http://{url}")
        login, _, authority = parts.netloc.rpartition("@")
        token = b64encode(unquote_to_bytes(login if ":" in login else f"{login}:"))
        if parts.scheme == "http":
            return Upstream(Target.parse(authority, 80), [(b"Proxy-Authorization", b"Basic " + token)] if login else [])
    # Going round the proxy could be against the user's wishes, and quoting its URL could reveal a password.
    raise OSError(f"the host's {scheme.upper()}_PROXY or ALL_PROXY is not of the form http://[USER:PASSWORD@]HOST:PORT")


def connect(target: Target, policy: Policy, upstream: Upstream | None) -> socket.socket:
    """Check the target's addresses against the policy, then connect to `upstream` if given, or else to `target`."""
    if not upstream:
        if addresses := [address for address in resolve(target) if policy.accepts(target, ip_address(address))]:
            return _dial(addresses, target.port)
        raise BlockedError(PRIVATE_ADDRESS)
    if not policy.trusts(target):
        # The proxy picks the address, so all must pass. Behind many proxies, outside names do not resolve at all.
        with suppress(socket.gaierror):
            if not all(policy.accepts(target, ip_address(address)) for address in resolve(target)):
                raise BlockedError(PRIVATE_ADDRESS)
    try:
        return _dial(resolve(upstream.target), upstream.target.port)
    except OSError as error:
        raise OSError(f"the host's own proxy does not answer: {error}") from error


def resolve(target: Target) -> list[str]:
    return [str(found[4][0]) for found in socket.getaddrinfo(target.host, target.port, type=socket.SOCK_STREAM)]


def _dial(addresses: list[str], port: int) -> socket.socket:
    # Try the other address family early: where IPv6 is configured but broken, each of its addresses would time out.
    first, *rest = addresses
    *others, last = [first, *sorted(rest, key=lambda address: (":" in address) == (":" in first))]
    for address in others:
        with suppress(OSError):
            return _open(address, port, _TIMEOUT_WITH_OTHERS_LEFT)
    return _open(last, port, _CONNECT_TIMEOUT)


def _open(address: str, port: int, timeout: float) -> socket.socket:
    connection = socket.create_connection((address, port), timeout)
    connection.settimeout(None)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection


def _exempts(entry: str, target: Target) -> bool:
    """Return whether one entry of NO_PROXY matches. It may be `*`, a domain, an address or a range."""
    if address := target.address:
        with suppress(ValueError):
            return address in ip_network(entry, strict=False)
    domain = entry.lstrip("*.")
    return entry == "*" or any(f".{name}".endswith(f".{domain}") for name in (target.host, str(target)))
