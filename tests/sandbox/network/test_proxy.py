"""The proxy, given a client's bytes, with real servers behind it."""

import json
import re
from base64 import b64encode
from unittest.mock import Mock

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from astra.sandbox.network import request_log, route
from astra.sandbox.network.access import AccessControl
from astra.sandbox.network.link import Stream
from astra.sandbox.network.policy import Policy, Target, parse_rule
from astra.sandbox.network.proxy import ProxyConnection
from astra.sandbox.network.relay import DATA, END
from tests.sandbox.network.servers import raw, serving

SECRET = "Hunter2Hunter2"


class Proxy:
    def __init__(self, log):
        self.log = log
        self.requests = request_log.RequestLog(log, lambda text: text.replace(SECRET, "[redacted]"))

    def __call__(self, request, *rules, forwarded="", public=False, approve=None, **environ):
        answer = bytearray()
        stream = Stream(lambda kind, data: answer.extend(data))
        stream.handle_frame(DATA, bytearray(request.encode()))
        stream.handle_frame(END, bytearray())
        access = AccessControl(Policy(tuple(map(parse_rule, rules)), public), approve)
        try:
            ProxyConnection(stream, access, self.requests, environ).serve(forwarded)
        finally:
            stream.set_server_socket(None)
        return answer.decode()

    def entries(self):
        return [json.loads(line) for line in self.log.read_text().splitlines()]


@pytest.fixture
def proxy(tmp_path):
    return Proxy(tmp_path / "logs/network.jsonl")


def request(target, *headers, method="GET", body=""):
    return "\r\n".join([f"{method} {target} HTTP/1.1", "Host: elsewhere.example", *headers, "", body])


def statuses(answer):
    return [int(status) for status in re.findall(r"HTTP/1.1 (\d+)", answer)]


def test_each_request_of_a_kept_connection_is_checked(proxy, serve):
    allowed, other = serve(), serve()
    urls = [f"http://{allowed.address}/a", f"http://{allowed.address}?b", f"http://{other.address}/c"]
    answer = proxy("".join(map(request, urls)), allowed.address)
    assert statuses(answer) == [200, 200, 403]
    assert f"--allow-host {other.address}" in answer
    assert [seen.path for seen in allowed.requests] == ["/a", "/?b"]
    assert (allowed.connections, other.connections) == (1, 0)
    assert [entry["outcome"] for entry in proxy.entries()] == ["allowed", "allowed", "blocked"]


def test_the_server_sees_the_checked_host_and_no_hop_headers(proxy, serve):
    server = serve()
    headers = ["Proxy-Authorization: x", "Connection: X-Hop", "X-Hop: 1", "Upgrade: h2c", "X-Kept: 1"]
    proxy(request(f"http://me@{server.address}/", *headers), server.address)
    assert server.requests[0].headers.items() == [("Host", server.address), ("X-Kept", "1")]


def test_a_body_has_one_length(proxy, serve):
    server = serve()
    headers = ["Content-Length: 1", "Transfer-Encoding: chunked", "Expect: 100-continue"]
    answer = proxy(request(f"http://{server.address}/", *headers, body="3\r\nabc\r\n0\r\n\r\n"), server.address)
    assert statuses(answer) == [100, 200]
    assert answer.endswith("echo:abc")
    assert "Content-Length" not in server.requests[0].headers


def test_a_host_that_is_not_allowed_is_not_looked_up(proxy, lookups):
    assert statuses(proxy(request("http://data.evil.test/"), "good.test")) == [403]
    assert statuses(proxy(request("good.test:22", method="CONNECT"), "good.test")) == [403]
    assert proxy("hello", "good.test", forwarded="other.test:80").startswith("HTTP/1.1 403")
    assert lookups == []
    assert [blocked.flag for blocked in proxy.requests.take_blocked()] == [
        "--allow-host data.evil.test",
        "--allow-host good.test:22",
        "--allow-host other.test",
    ]
    assert proxy.requests.take_blocked() == []
    assert len(proxy.requests.blocked()) == 3


def test_a_name_that_leads_to_loopback_must_be_named_exactly(proxy, serve, lookups):
    server = serve()
    get = request(f"http://a.site.test:{server.port}/")
    for answer in proxy(get, f"*.site.test:{server.port}"), proxy(get, public=True), proxy(get, approve=Mock()):
        assert "a local or private address" in answer
    assert server.connections == 0
    lookups.clear()
    assert statuses(proxy(get, f"a.site.test:{server.port}")) == [200]
    assert lookups == ["a.site.test"]
    assert proxy.entries()[-1]["address"] == "127.0.0.1"


def test_a_tunnel_carries_early_data_and_a_half_close(proxy, serve):
    server = serve(raw(lambda client: client.sendall(b"".join(iter(lambda: client.recv(99), b"")).upper())))
    answer = proxy(request(server.address, method="CONNECT", body="early"), server.address)
    assert answer == "HTTP/1.1 200 Connected\r\n\r\nEARLY"


@pytest.mark.parametrize(
    "text",
    [
        request("/relative"),
        request("ftp://a.test/"),
        request("http://127.1/"),
        request("http://a.test/", method="TRACE"),
        request("a.test", method="CONNECT"),
        request("a.test:443", "Content-Length: 1", method="CONNECT", body="x"),
        "GET http://a.test/ HTTP/1.1\r\nX: " + "x" * 300_000,
        "\x16\x03\x01 not HTTP",
    ],
    ids=range(8),
)
def test_bad_requests_go_nowhere(proxy, lookups, text):
    assert statuses(proxy(text, "a.test")) == [400]
    assert lookups == []
    assert [entry["outcome"] for entry in proxy.entries()] == ["invalid"]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.sampled_from(["GET", "CONNECT"]),
    st.lists(st.sampled_from(["http://", "good.test", "evil.test", ":80", *"@/\\#?:.[]% "]), max_size=7).map("".join),
)
def test_no_spelling_of_a_target_leads_to_another_host(proxy, monkeypatch, method, target):
    connect = Mock(side_effect=ConnectionRefusedError)
    monkeypatch.setattr(route, "connect", connect)
    assert statuses(proxy(request(target, method=method), "good.test")) in ([400], [403], [502])
    assert all(call.args[0] == Target("good.test", 80) for call in connect.mock_calls)


@pytest.mark.parametrize(("reply", "status"), [(b"", 502), (b"junk\r\n\r\n", 502), (b"HTTP/1.0 200 OK\r\n\r\nok", 200)])
def test_odd_servers(proxy, serve, reply, status):
    server = serve(raw(lambda client: client.recv(9999) and client.sendall(reply)))
    assert statuses(proxy(request(f"http://{server.address}/"), server.address)) == [status]


def test_a_body_that_is_cut_short_does_not_look_whole(proxy, serve):
    reply = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n"
    server = serve(raw(lambda client: client.recv(9999) and client.sendall(reply)))
    assert proxy(request(f"http://{server.address}/"), server.address).endswith("\r\n2\r\nab\r\n")


def test_the_log_holds_no_secret(proxy, serve):
    server = serve()
    url = f"http://me:password@{server.address}/%48{SECRET[1:]}/{'p' * 9000}?token=query"
    proxy(request(url, "Authorization: header") + request(f"http://{SECRET}.test/a?token=query"), server.address)
    proxy(request("http://a.test/", "bad header"))
    text = proxy.log.read_text() + str(proxy.requests.blocked())
    assert not re.search("password|query|header|hunter", text, re.IGNORECASE)
    assert proxy.entries()[0]["path"].startswith("/[redacted]/ppp")
    assert len(text) < 1500
    assert proxy.log.stat().st_mode & 0o077 == 0


def test_the_log_and_the_blocked_hosts_are_bounded(proxy, monkeypatch):
    monkeypatch.setattr(request_log, "MAX_LOG", 2000)
    for number in range(150):
        proxy(request(f"http://h{number}.test/"))
    assert 2000 <= sum(file.stat().st_size for file in proxy.log.parent.iterdir()) < 4400
    assert len(proxy.requests.take_blocked()) == request_log.MAX_UNREPORTED
    assert len(proxy.requests.blocked()) == request_log.MAX_BLOCKED


def test_the_users_proxy_gets_their_login_and_the_sandbox_does_not(proxy, serve):
    upstream = serve()
    url = f"http://me:p%40ss@{upstream.address}"
    answers = proxy(request("http://far.example/a?b"), public=True, HTTP_PROXY=url)
    answers += proxy(request("far.example:443", method="CONNECT"), public=True, https_proxy=url)
    token = b64encode(b"me:p@ss").decode()
    assert statuses(answers) == [200, 200]
    assert [(seen.path, seen.headers["Proxy-Authorization"]) for seen in upstream.requests] == [
        ("http://far.example/a?b", f"Basic {token}"),
        ("far.example:443", f"Basic {token}"),
    ]
    assert token not in answers + proxy.log.read_text()


def test_the_users_proxy_is_no_way_round_the_policy(proxy, serve):
    upstream = serve()
    assert statuses(proxy(request("http://far.example/"), http_proxy=upstream.address)) == [403]
    assert statuses(proxy(request("http://near.test/"), public=True, http_proxy=upstream.address)) == [403]
    assert upstream.connections == 0


def test_a_proxy_that_cannot_be_used_is_not_bypassed(proxy, serve):
    server = serve()
    host = f"a.test:{server.port}"
    answer = proxy(request(f"http://{host}/"), host, ALL_PROXY="socks5://me:private@proxy.test:1080")
    assert statuses(answer) == [502]
    assert "ALL_PROXY" in answer
    assert "private" not in answer
    assert server.connections == 0


@pytest.mark.parametrize(
    ("no_proxy", "host", "direct"),
    [
        ("x.org, .Corp.example", "a.corp.example", True),
        ("corp.example", "corp.example", True),
        ("*.corp.example:443", "a.corp.example", True),
        ("corp.example:80", "corp.example", False),
        ("corp.example", "notcorp.example", False),
        ("192.0.2.0/24", "192.0.2.7", True),
        ("*", "a.example", True),
        ("", "localhost", True),
    ],
)
def test_no_proxy(no_proxy, host, direct):
    environ = {"HTTPS_PROXY": "proxy.test:3128", "NO_PROXY": no_proxy}
    assert (route.upstream_for(Target(host, 443), "https", environ) is None) == direct


def test_a_bug_in_an_upload_ends_the_tunnel_and_is_passed_on(proxy, monkeypatch):
    monkeypatch.setattr(Stream, "recv", lambda _: {}["bug"])
    with serving() as server, pytest.raises(KeyError):
        proxy("", server.address, forwarded=server.address)


def test_a_bug_in_asking_the_user_is_not_taken_for_a_refusal(proxy):
    with pytest.raises(KeyError):
        proxy(request("http://files.test/"), approve=lambda *_: {}["bug"])
