"""Real clients in a real container, and servers on the host's loopback."""

import json
import select
import ssl
import subprocess
import sys
import threading
import time
import zipfile
from contextlib import ExitStack
from unittest.mock import Mock

import pytest

from astra.base.threads import background, wait_until_done
from astra.cancel import Cancel
from astra.errors import SandboxError
from astra.events import Notice
from astra.sandbox.engine.container import Container
from astra.sandbox.network.network import Network
from astra.sandbox.network.policy import parse_rule
from astra.sandbox.network.relay import MAX_CONNECTIONS, PORT
from astra.sandbox.spec import SessionIdentity, Spec
from tests.images import tar_of
from tests.sandbox.network.servers import raw

TUNNEL = f"""
import socket, sys
def tunnel(address):
    client = socket.create_connection(("127.0.0.1", {PORT}), 30)
    client.sendall(b"CONNECT %s HTTP/1.0\\r\\n\\r\\n" % address.encode())
    with client.makefile("rb", 0) as head:
        assert b" 200 " in head.readline()
        while head.readline().strip(): pass
    return client
"""


class Box:
    def __init__(self, container, network):
        self.container, self.network = container, network

    def run(self, *command, user="1000:1000"):
        """Run a command as an action would. Returns the output, and fails the test unless the command succeeds."""
        assert self.network.ensure_ready(Cancel()) is None
        api, env = self.container.engine.api, self.network.env | {"HOME": "/tmp"}
        process = api.exec_create(self.container.id, command, user=user, environment=env, workdir="/tmp")
        output = api.exec_start(process).decode()
        assert api.exec_inspect(process)["ExitCode"] == 0, output
        return output

    def sh(self, script, **options):
        return self.run("sh", "-ec", script, **options)

    def python(self, code):
        return self.run("python3", "-c", TUNNEL + code)


@pytest.fixture
def box(engine, image, home, tmp_path):
    def start(*rules, image=image, environ=None, **options):
        container = Container.create(engine, Spec(SessionIdentity(home, "test", "network")), image, [])
        held.callback(container.remove)
        container.start()
        network = Network(map(parse_rule, rules), False, tmp_path / "log", environ=environ or {}, **options)
        held.callback(network.close)
        network.attach(container)
        started = Box(container, network)
        for path, data in network.files.items():
            started.run("sh", "-c", 'printf %s "$1" >"$0"', path, data.decode(), user="0")
        return started

    with ExitStack() as held:
        yield start


@pytest.fixture(scope="module")
def tls(tmp_path_factory):
    """A server's context, and a bundle that holds its key as well as its certificate."""
    folder = tmp_path_factory.mktemp("tls")
    command = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key -out cert -days 2 -subj /CN=files.test"
    subprocess.run([*command.split(), "-addext", "subjectAltName=DNS:files.test"], cwd=folder, capture_output=True)
    (bundle := folder / "bundle").write_text((folder / "key").read_text() + (folder / "cert").read_text())
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(bundle)
    return context, str(bundle)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A Python index, a git remote, an npm tarball and an apt source."""
    root = tmp_path_factory.mktemp("site")
    (root / "simple/demo").mkdir(parents=True)
    with zipfile.ZipFile(root / "simple/demo/demo-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("demo.py", "print('from pip')")
        wheel.writestr("demo-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: demo\nVersion: 1.0\n")
        wheel.writestr("demo-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("demo-1.0.dist-info/RECORD", "")
    git = "git -c user.name=t -c user.email=t@example.org -c commit.gpgsign=false"
    script = f"git init -q repo; cd repo; echo from git >file; git add .; {git} commit -qm a; git update-server-info"
    subprocess.run(["sh", "-ec", script], cwd=root, check=True)
    package = {
        "package/package.json": b'{"name":"demo","version":"1.0.0"}',
        "package/index.js": b"exports.a='from npm'",
    }
    (root / "demo.tar").write_bytes(tar_of(package))
    (root / "Packages").write_text("Package: demo\nVersion: 1\nArchitecture: all\nDescription: from apt\n")
    return root


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def sidecars(engine, home):
    return engine.api.containers(all=True, filters={"label": [f"astra.home={home}", "astra.role=relay"]})


@pytest.mark.slow
@pytest.mark.parametrize("scheme", ["http", "https"])
def test_real_clients_need_no_set_up(box, serve, site, tls, scheme, tmp_path):
    server = serve(folder=site, tls=tls[0] if scheme == "https" else None)
    host = f"files.test:{server.port}"
    url = f"{scheme}://{host}"
    environ = {"SSL_CERT_FILE": tls[1], "PIP_INDEX_URL": f"{scheme}://me:secret@{host}/simple"}
    sandbox = box(host, environ=environ | ({"PIP_TRUSTED_HOST": host} if scheme == "http" else {}))
    output = sandbox.sh(f"""
        pip install -q --disable-pip-version-check --target lib demo; python3 lib/demo.py
        git clone -q {url}/repo/.git; cat repo/file
        npm install --silent --no-audit --no-update-notifier {url}/demo.tar; node -p 'require("demo").a'
        curl -fsS {url}/repo/file
        mkdir -p lists/partial; echo 'deb [trusted=yes] {url} ./' >list
        apt="-o Dir::Etc::SourceList=/tmp/list -o Dir::Etc::SourceParts=- -o Dir::State::Lists=/tmp/lists"
        apt-get $apt update >apt.log 2>&1; apt-cache $apt search --names-only ^demo$
    """)
    assert output.splitlines() == ["from pip", "from git", "from npm", "from git", "demo - from apt"]
    assert not any("Authorization" in seen.headers for seen in server.requests)
    entries = [json.loads(line) for line in (tmp_path / "log").read_text().splitlines()]
    assert {(entry["outcome"], entry["host"]) for entry in entries} == {("allowed", "files.test")}


def test_a_listener_that_was_not_allowed_sees_nothing(box, serve, lookups):
    allowed, other = serve(), serve()
    sandbox = box(allowed.address)
    output = sandbox.sh(f"""
        curl -sS --noproxy '' http://{allowed.address}/a http://{other.address}/b http://other.test:{other.port}/c
        ! curl -s https://other.test:{other.port}/
        ! curl -s --noproxy '*' http://{other.address}/
    """)
    assert output.count("astra's proxy blocked") == 2
    assert ([seen.path for seen in allowed.requests], other.connections, lookups) == (["/a"], 0, ["127.0.0.1"])
    assert list(map(str, sandbox.network.take_blocked())) == [
        f"{other.address} (a local or private address)",
        f"other.test:{other.port} (not on the allowlist)",
    ]


def test_localhost_is_the_sandboxs_own_but_for_allowed_ports(box, serve):
    server, sandbox = serve(), box()
    sandbox.sh("python3 -m http.server 8000 >/dev/null 2>&1 &")
    own = "curl -fs --retry 20 --retry-delay 1 --retry-connrefused http://localhost:8000/"
    assert "Directory listing" in sandbox.sh(own)
    sandbox.network.allow(parse_rule(f"localhost:{server.port}"))
    assert sandbox.sh(f"curl -sS -d hi http://localhost:{server.port}/") == "echo:hi"
    assert sandbox.network.blocked() == []


def test_a_public_step_opens_the_mirror_and_cuts_its_connections_at_the_end(box, serve):
    connected, hung_up = threading.Event(), threading.Event()
    mirror = serve(raw(lambda client: (connected.set(), client.recv(1), hung_up.set())))
    host = f"mirror.test:{mirror.port}"
    sandbox = box(environ={"GOPROXY": f"http://{host}"})
    assert "not on the allowlist" in sandbox.sh(f"curl -s http://{host}/")
    with sandbox.network.public_step():
        client = background(sandbox.python, f"print(tunnel('{host}').recv(1))")
        assert connected.wait(20)
        assert not hung_up.is_set()
    assert hung_up.wait(20)
    client.exception(20)
    assert "not on the allowlist" in sandbox.sh(f"curl -s http://{host}/")
    assert mirror.connections == 1


def test_stalled_connections_hold_little_and_block_no_other(box, serve):
    sent, stalled, done = [0], threading.Event(), threading.Event()

    def flood(client):
        client.setblocking(False)
        while select.select([], [client], [], 0.5)[1] and sent[0] < 1 << 28:
            sent[0] += client.send(bytes(1 << 16))
        stalled.set()
        done.wait(60)

    def echo_at_the_end(client):
        assert stalled.wait(30)
        client.sendall(b"".join(iter(lambda: client.recv(1 << 16), b"")))

    flooding, echoing = serve(raw(flood)), serve(raw(echo_at_the_end))
    output = box(flooding.address, echoing.address).python(f"""
import os
stuck = tunnel("{flooding.address}")
stuck.settimeout(0.5)
try:
    for pushed in range(256): stuck.sendall(bytes(1 << 20))
except TimeoutError: pass
data, client = os.urandom(5_000_001), tunnel("{echoing.address}")
client.sendall(data)
client.shutdown(socket.SHUT_WR)
print(client.makefile("rb").read() == data, pushed < 64)
""")
    done.set()
    assert output == "True True\n"
    assert sent[0] < 1 << 26


def test_the_server_may_finish_first(box, serve):
    heard = []
    server = serve(raw(lambda client: (client.shutdown(1), heard.append(client.recv(9)))))
    box(server.address).python(f"client = tunnel('{server.address}'); assert not client.recv(1); client.send(b'late')")
    eventually(lambda: heard == [b"late"])


def test_connections_past_the_limit_wait_their_turn(box, serve):
    server = serve()
    output = box(server.address).python(f"""
clients = [socket.create_connection(("127.0.0.1", {PORT}), 30) for _ in range({MAX_CONNECTIONS * 3})]
for client in clients: client.sendall(b"GET http://{server.address}/ HTTP/1.0\\r\\n\\r\\n")
print(sum(client.makefile("rb").read().endswith(b"echo:") for client in clients))
""")
    assert int(output) == MAX_CONNECTIONS * 3


def test_the_relay_outlives_actions_and_comes_back_after_a_kill_or_a_restart(box, serve):
    server = serve()
    sandbox = box(server.address)
    fetch, pid = f"curl -sS --noproxy '' http://{server.address}/", "pgrep -u 65532"
    first = sandbox.sh(pid)
    sandbox.sh("kill -9 -1 || :", user="0")
    assert sandbox.sh(pid) == first
    sandbox.sh(f"kill -9 {first}", user="65532")
    eventually(lambda: sandbox.sh(f"{pid} || :") not in ("", first))
    assert sandbox.sh(fetch) == "echo:"
    sandbox.container.stop()
    eventually(lambda: sandbox.network.ensure_ready(Cancel()))
    sandbox.container.start()
    sandbox.network.attach(sandbox.container)
    assert sandbox.sh(fetch) == "echo:"


def test_an_image_without_python_gets_a_sidecar_once_it_needs_one(box, serve, engine, image, busybox_image, home):
    server, asked = serve(), []
    sandbox = box(image=busybox_image, sidecar_image=lambda needed: asked.append(needed) or (image if needed else None))
    sandbox.sh("true")
    sandbox.sh("true")
    assert (asked, sidecars(engine, home)) == ([False], [])
    sandbox.network.allow(parse_rule(f"a.test:{server.port}"))
    fetch = f"wget -qO- http://a.test:{server.port}/"
    assert sandbox.sh(fetch) == "echo:"
    [sidecar] = sidecars(engine, home)
    config = engine.api.inspect_container(sidecar)["HostConfig"]
    assert config["CapDrop"] == ["ALL"] or (engine.is_podman and "SETUID" in config["CapDrop"])  # Podman lists each.
    assert (config["ReadonlyRootfs"], config["PidsLimit"]) == (True, 1024)
    assert (sidecar["Mounts"], sidecar["Labels"]["astra.session"]) == ([], "network")
    sandbox.container.stop()
    sandbox.container.start()
    sandbox.network.attach(sandbox.container)
    assert sandbox.sh(fetch) == "echo:"
    sandbox.network.close()
    eventually(lambda: not sidecars(engine, home))


def test_a_sidecar_image_that_cannot_be_built_is_reported_and_tried_once(box, busybox_image):
    build = Mock(side_effect=SandboxError("The build failed."))
    network = box("a.test", image=busybox_image, sidecar_image=build).network
    assert [network.ensure_ready(Cancel()) for _ in range(2)] == ["The build failed."] * 2
    build.assert_called_once_with(True)


def test_closing_does_not_wait_for_a_sidecars_image(box, busybox_image):
    built = threading.Event()
    network = box("a.test", image=busybox_image, sidecar_image=lambda _: built.wait() and None).network
    try:
        assert background(network.close).exception(timeout=60) is None
    finally:
        built.set()


def test_closing_takes_a_sidecar_that_is_just_starting(box, engine, image, busybox_image, home, monkeypatch):
    start, created, is_closing = Container.start, threading.Event(), threading.Event()

    def start_once_closing(container):
        if threading.current_thread() is not threading.main_thread():
            created.set()
            assert is_closing.wait(60)
        start(container)

    def note_closing(*args, **options):
        is_closing.set()
        return wait_until_done(*args, **options)

    monkeypatch.setattr(Container, "start", start_once_closing)
    network = box("a.test", image=busybox_image, sidecar_image=lambda _: image).network
    assert created.wait(60)
    monkeypatch.setattr("astra.sandbox.network.network.wait_until_done", note_closing)
    network.close()
    assert not engine.api.containers(
        filters={"label": [f"astra.home={home}", "astra.role=relay"], "status": ["created", "running"]}
    )


def test_the_sidecar_goes_when_astra_dies(box, engine, image, busybox_image, home):
    container = box(image=busybox_image).container
    code = f"""
import os, pathlib
from astra.cancel import Cancel
from astra.sandbox.engine.container import Container
from astra.sandbox.engine.client import Engine
from astra.sandbox.network.network import Network
network = Network([], True, pathlib.Path(os.devnull), sidecar_image=lambda _: "{image}")
network.attach(Container(Engine(), "{container.id}"))
print(network.ensure_ready(Cancel()), flush=True)
input()
"""
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as astra:
        assert astra.stdout.readline() == b"None\n"
        assert sidecars(engine, home)
        astra.kill()
    eventually(lambda: not sidecars(engine, home))


@pytest.mark.parametrize(
    "broken", ["proxy.ProxyConnection._tunnel", "link.Stream.handle_frame", "access.AccessControl._ask"]
)
def test_a_bug_in_the_proxy_is_a_warning_and_the_client_is_cut_off(box, monkeypatch, broken):
    events = []
    sandbox = box(approve=lambda *_: False, emit=events.append)
    with monkeypatch.context() as patch:
        patch.setattr(f"astra.sandbox.network.{broken}", Mock(side_effect=KeyError))
        sandbox.python("try: tunnel('files.test:443')\nexcept (AssertionError, OSError): pass")
        eventually(lambda: events)
    assert events == [Notice("The sandbox's proxy failed: KeyError. --debug logs where.", "warning")]
    assert sandbox.network.ensure_ready(Cancel()) is None
