"""Which hosts and addresses the sandbox may reach. Nothing here resolves a name or sends a packet."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address
from typing import Self

from astra.errors import UsageError

Address = IPv4Address | IPv6Address
WEB_PORTS = (80, 443)

_AUTHORITY = r"(?:\[(?P<ipv6>[0-9a-fA-F.]*:[0-9a-fA-F:.]*)\]|(?P<name>[^\[\]:]+))(?::(?P<port>[0-9]{1,5}))?"
_LABEL = r"[a-z0-9_][a-z0-9_-]{0,62}"
_NUMBER = r"[0-9]+|0x[0-9a-f]*"

_UNICAST = IPv6Network("2000::/3")
_NAT64 = IPv6Network("64:ff9b::/96")
_NOT_PUBLIC = (
    # Python's `is_global` has differed on these ranges from one patch release to the next.
    IPv4Network("192.0.0.0/24"),
    IPv6Network("2001::/23"),
    IPv6Network("3fff::/20"),
    # This looks public, but is the platform's own service on each Azure machine.
    IPv4Network("168.63.129.16/32"),
)


@dataclass(frozen=True)
class Target:
    """The host and port that a connection asks for. The host is normalised, so that equal hosts compare equal."""

    host: str
    port: int
    original_host: str = field(default="", compare=False, repr=False)
    """The host as the client wrote it. Redaction needs this form, since normalising could disguise a secret."""

    @classmethod
    def parse(cls, authority: str, default_port: int | None = None) -> Self:
        """Parse HOST or HOST:PORT. Raises ValueError for anything else, or if there is no port and no default."""
        original_host, port = _split(authority)
        if not (port := port or default_port):
            raise ValueError("the port is missing")
        return cls(_canonical(original_host), port, original_host)

    @property
    def address(self) -> Address | None:
        """The host as an IP address, or None if it is a name."""
        return _as_address(self.host)

    @property
    def is_loopback(self) -> bool:
        return address.is_loopback if (address := self.address) else self.host == "localhost"

    def __str__(self) -> str:
        return str(Rule(self.host, self.port))


@dataclass(frozen=True)
class Rule:
    host: str
    """A name, an IP address, or a wildcard such as `*.example.org`, which covers the names below that domain."""
    port: int | None = None

    @property
    def ports(self) -> tuple[int, ...]:
        return (self.port,) if self.port else WEB_PORTS

    def matches_exactly(self, target: Target) -> bool:
        return self.host == target.host and target.port in self.ports

    def covers(self, target: Target) -> bool:
        """Return whether the rule allows the target, by its exact host or by a wildcard."""
        below = self.host.startswith("*.") and target.host.endswith(self.host[1:])
        return (below or self.host == target.host) and target.port in self.ports

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{host}:{self.port}" if self.port else host


@dataclass(frozen=True)
class Policy:
    rules: tuple[Rule, ...] = ()
    public: bool = False
    """Whether every public host is allowed."""
    mirrors: frozenset[Target] = frozenset()
    """The user's package mirrors. They may have private addresses, but are not on the allowlist."""

    def lists(self, target: Target) -> bool:
        """Return whether the allowlist covers the host, so that it may be looked up. `accepts` must pass too."""
        return self.public or any(rule.covers(target) for rule in self.rules)

    def trusts(self, target: Target) -> bool:
        """Return whether the user named this exact host, which lets it have a local or private address."""
        return target in self.mirrors or any(rule.matches_exactly(target) for rule in self.rules)

    def accepts(self, target: Target, address: Address) -> bool:
        """Return whether the target may be reached at an address that it resolved to."""
        return is_public(address) or self.trusts(target)

    def is_plainly_private(self, target: Target) -> bool:
        """Return whether the host is untrusted and clearly private, so it can be refused without a look-up."""
        if address := target.address:
            return not self.accepts(target, address)
        local = "." not in target.host or target.host.endswith((".localhost", ".local", ".internal"))
        return local and not self.trusts(target)

    def loopback_targets(self) -> set[Target]:
        """Return the ports on the host's own loopback that the user named in a rule or as a mirror."""
        named = {Target(rule.host, port) for rule in self.rules for port in rule.ports}
        return {target for target in named | self.mirrors if target.is_loopback}


def parse_rule(text: str) -> Rule:
    """Read the value of `--allow-host`."""
    authority = text.strip()
    wildcard = "*." if authority.startswith("*.") else ""
    authority = authority.removeprefix(wildcard)
    try:
        if "/" in authority:
            raise ValueError("it is a URL, a path or a range")
        if "*" in authority:
            raise ValueError("* may only stand before a domain (--network public allows every public host)")
        host, port = _split(f"[{authority}]" if authority.count(":") > 1 and "[" not in authority else authority)
        host = _canonical(host if host.isascii() else host.encode("idna").decode())
        if wildcard and _as_address(host):
            raise ValueError("* may only stand before a domain")
    except ValueError as error:
        raise UsageError(
            f"Cannot allow the host {text[:100]!r}: {error}. "
            "Write HOST or HOST:PORT, such as example.org, *.example.org, 192.0.2.7:8080 or [2001:db8::1]:8080."
        ) from None
    return Rule(wildcard + host, port)


def is_public(address: Address) -> bool:
    """Return whether the address is on the public internet. An IPv6 address that embeds an IPv4 one is judged by it."""
    if isinstance(address, IPv6Address):
        if embedded := address.ipv4_mapped or address.sixtofour:
            return is_public(embedded)
        if address in _NAT64:
            return is_public(IPv4Address(address.packed[-4:]))
        if address not in _UNICAST:
            return False
    return address.is_global and not address.is_multicast and not any(address in block for block in _NOT_PUBLIC)


def _split(authority: str) -> tuple[str, int | None]:
    if not (match := re.fullmatch(_AUTHORITY, authority)):
        raise ValueError("it is not a host with an optional port number")
    port = int(match["port"]) if match["port"] else None
    if port is not None and not 0 < port < 1 << 16:
        raise ValueError("the port is not between 1 and 65535")
    return match["ipv6"] or match["name"], port


def _canonical(host: str) -> str:
    """Return the host's one spelling. Raises ValueError unless it is a valid name or an unambiguous address."""
    if address := _as_address(host):
        return str(address)
    name = host.lower().removesuffix(".")
    labels = name.split(".")
    if not host.isascii() or len(name) > 253 or not all(re.fullmatch(_LABEL, label) for label in labels):
        raise ValueError("it is not a valid host name")
    # Resolvers read 127.1, 0x7f000001 and 2130706433 as addresses, and they disagree about 010.0.0.1.
    if re.fullmatch(_NUMBER, labels[-1]):
        raise ValueError("an IPv4 address is four decimal numbers up to 255, without leading zeros")
    return name


def _as_address(host: str) -> Address | None:
    with suppress(ValueError):
        return ip_address(host)
    return None
