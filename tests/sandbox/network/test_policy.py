"""Pure functions only: no test here opens a socket."""

import socket
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address

import pytest
from hypothesis import given
from hypothesis import strategies as st

from astra.errors import UsageError
from astra.sandbox.network.policy import Policy, Rule, Target, is_public, parse_rule

INNER_V4 = "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 192.168.0.0/16 "
INNER_V4 += "198.18.0.0/15 224.0.0.0/4 240.0.0.0/4 168.63.129.16/32"
INNER_V6 = "::/96 ::ffff:0:0:0/96 64:ff9b:1::/48 2001::/32 fc00::/7 fe80::/10 fec0::/10 ff00::/8"


def within(blocks):
    return st.one_of(*(st.ip_addresses(network=block) for block in blocks.split()))


def disguises(address):
    """The address itself, IPv4-mapped, behind NAT64 and as 6to4."""
    number = int(address)
    return [address, *map(IPv6Address, [0xFFFF << 32 | number, 0x64FF9B << 96 | number, 0x2002 << 112 | number << 80])]


inner = within(INNER_V6) | within(INNER_V4).map(disguises).flatmap(st.sampled_from)
outer = within("2600::/12") | within("8.0.0.0/8 151.0.0.0/8").map(disguises).flatmap(st.sampled_from)
names = st.from_regex(r"[a-z][a-z0-9]{0,8}\.(com|org)", fullmatch=True)
ports = st.integers(1, 65535)


@pytest.fixture(autouse=True)
def _no_sockets(monkeypatch):
    monkeypatch.delattr(socket, "socket")
    monkeypatch.delattr(socket, "getaddrinfo")


@given(inner, names, ports)
def test_an_inner_address_needs_its_very_host_to_be_named(address, domain, port):
    target = Target(f"a.{domain}", port)
    nearly = (Rule(f"*.{domain}", port), Rule(domain, port), Rule(target.host, port % 65535 + 1))
    assert not Policy(nearly, public=True).accepts(target, address)
    assert Policy((Rule(target.host, port),)).accepts(target, address)
    assert Policy(mirrors=frozenset([target])).accepts(target, address)


@given(inner, ports)
def test_an_inner_literal_is_ruled_out_in_any_spelling(address, port):
    for spelling in (str(address), address.exploded.upper()):
        target = Target.parse(str(Rule(spelling, port)))
        assert Policy(public=True).is_plainly_private(target)
        assert not Policy((parse_rule(str(target)),)).is_plainly_private(target)


@given(outer)
def test_public_addresses_pass(address):
    assert is_public(address)
    assert not Policy().is_plainly_private(Target(str(address), 443))


@given(st.ip_addresses(v=4))
def test_odd_numeric_spellings_are_no_hosts(address):
    number, (a, b, c, d) = int(address), address.packed
    odd = [number, hex(number), f"0{number:o}", f"{a}.{number & 0xFFFFFF}", f"0{a:o}.{b}.{c}.{d}", f"{address}."]
    for spelling in [*odd, f"{a}.{b}.{c}.0X{d:X}", f"{a:#x}.{b}.{c}.{d}"]:
        with pytest.raises(ValueError, match="four decimal numbers"):
            Target.parse(f"{spelling}:80")


@given(st.text("0123456789abcdefxX.", min_size=1, max_size=12))
def test_nothing_that_the_c_library_reads_as_an_address_passes_for_a_name(text):
    with suppress(OSError, ValueError):
        address = IPv4Address(socket.inet_aton(text))
        assert Target.parse(text, 80).address == address


@given(names, st.from_regex(r"[a-z0-9]{1,5}", fullmatch=True))
def test_a_wildcard_covers_only_names_below_it(domain, label):
    rule = parse_rule(f"*.{domain}")
    assert rule.covers(Target(f"{label}.{domain}", 443))
    assert rule.covers(Target.parse(f"A.{label}.{domain.upper()}.:80"))
    for host in (domain, f"{label}{domain}", f"a.{domain}.{label}x"):
        assert not rule.covers(Target(host, 443))


@given(names, ports)
def test_a_rule_without_a_port_is_for_the_web(name, port):
    assert parse_rule(name).covers(Target(name, port)) == (port in (80, 443))
    assert parse_rule(f"{name}:{port}").ports == (port,)


@given(names, ports)
def test_a_mirror_is_not_on_the_allowlist(name, port):
    assert not Policy(mirrors=frozenset([Target(name, port)])).lists(Target(name, port))


@given(st.text() | st.text("ab1.:*[]-% ", max_size=12))
def test_any_text_is_a_rule_that_round_trips_or_a_usage_error(text):
    with suppress(UsageError):
        rule = parse_rule(text)
        assert parse_rule(str(rule)) == rule


@pytest.mark.parametrize(
    ("text", "rule"),
    [
        (" Example.ORG. ", Rule("example.org")),
        ("*.example.org:8443", Rule("*.example.org", 8443)),
        ("bücher.example", Rule("xn--bcher-kva.example")),
        ("2001:DB8:0::1", Rule("2001:db8::1")),
        ("[::1]:8080", Rule("::1", 8080)),
    ],
)
def test_rules(text, rule):
    assert parse_rule(text) == rule


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("https://example.org/simple", "URL"),
        ("*", "--network public"),
        ("a*.example.org", "before a domain"),
        ("*.192.0.2.1", "before a domain"),
        ("example.org:0", "between 1 and 65535"),
        ("example.org:https", "port number"),
        ("a.org,b.org", "host name"),
        ("", "not a host"),
    ],
)
def test_a_bad_rule_is_explained(text, cause):
    with pytest.raises(UsageError, match=cause):
        parse_rule(text)


@pytest.mark.parametrize("host", ["localhost", "app.localhost", "printer.local", "host.docker.internal", "intranet"])
def test_local_names_need_no_look_up(host):
    assert Policy(public=True).is_plainly_private(Target(host, 80))
    assert Policy((Rule(host),)).accepts(Target(host, 80), ip_address("127.0.0.1"))
