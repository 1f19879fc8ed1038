"""Published ports. The host's side of each is one that the test has just found free, or holds itself."""

import json
import random
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from queue import SimpleQueue

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from astra.api import open_sandbox
from astra.base.threads import background
from astra.errors import UsageError
from astra.events import PortPublished
from astra.frontends.evals.scripted_model import act
from astra.sandbox.engine.channel import ChannelClosedError
from astra.sandbox.network import relay
from astra.sandbox.network.host_port import HostPort, open_host_port
from astra.sandbox.network.publisher import Publisher
from astra.settings import Settings, parse_ports
from tests.bundles.commands import exported
from tests.sandbox.network import app


def free_port():
    with closing(HostPort(0)) as port:
        return port.number


def listening_here():
    return {tuple(each.laddr) for each in psutil.Process().net_connections() if each.status == "LISTEN"}


@given(st.text("0123456789:-+ x٣", max_size=12))
def test_an_entry_is_one_or_two_ports_or_is_refused(entry):
    with suppress(ValueError):
        port, named = parse_ports(entry)
        assert [*map(int, entry.split(":"))] == [*filter(None, (named, port))]
        assert entry.isascii()
        assert max(port, named or 0) < 65536


def test_the_setting_takes_numbers_and_lists_and_names_what_is_wrong():
    assert Settings.load(None, {"publish": 3000}).publish == ["3000"]
    assert Settings.load(None, {"publish": [3000, "8080:80, 3000"]}).publish == ["3000", "8080:80"]
    for wrong in ("0", "65536", "0.0.0.0:80:80", "80/udp", "1:80,2:80"):
        with pytest.raises(UsageError, match="--publish is not valid: it should"):
            Settings.load(None, {"publish": [wrong]})


@pytest.mark.parametrize("address", ["127.0.0.1", "::1"])
def test_a_port_that_is_taken_gives_way_to_another_unless_it_was_named(address):
    try:
        taken = socket.create_server((address, 0), family=socket.AF_INET6 if ":" in address else socket.AF_INET)
    except OSError:
        pytest.skip("This machine has no IPv6.")
    with taken:
        number, before = taken.getsockname()[1], listening_here()
        with closing(open_host_port(number, None)) as other:
            assert other.number != number
            assert {host for host, _ in listening_here() - before} <= {"127.0.0.1", "::1"}
        with pytest.raises(UsageError, match=f"host's port {number}: it is in use. Name another"):
            open_host_port(3000, number)
        assert listening_here() == before


def test_closing_wakes_the_thread_that_accepts_and_frees_the_port():
    port = HostPort(0)
    waiting = background(port.accept)
    port.close()
    HostPort(port.number).close()
    assert waiting.result(30) is None


class HostileRelay:
    """Stands in for the container and its channel. It asks for a connection that nobody on the host has made."""

    stderr_tail = b""

    def __init__(self, label):
        self.said, self.heard = SimpleQueue(), SimpleQueue()
        self.said.put(relay.frame(relay.LISTEN, 0) + relay.frame(relay.OPEN, 5, label.encode()))

    def open(self, command, user):
        return self

    def receive(self):
        if data := self.said.get():
            return data
        raise ChannelClosedError

    def send(self, data):
        self.heard.put(data)

    def close(self):
        self.said.put(None)


def test_the_relay_of_a_published_port_cannot_reach_the_host(serve):
    server, publisher = serve(), Publisher(lambda: None, lambda: {relay.PORT}, lambda _: None)
    publisher.attach(hostile := HostileRelay(server.address))
    try:
        publisher.publish(3000, free_port())
        assert relay.frame(relay.CLOSE, 5) in [hostile.heard.get(timeout=30) for _ in range(2)]
        with pytest.raises(UsageError, match="leads back to the host"):
            publisher.publish(relay.PORT)
    finally:
        publisher.close(30)
    assert server.connections == 0


def test_streams_of_every_shape_cross_and_the_port_outlasts_a_crash(astra, image):
    shutil.copy(app.__file__, astra.workspace)
    host, events, before = free_port(), [], listening_here()
    with open_sandbox(astra.workspace, image=image, publish=f"{host}:3000", on_event=events.append) as sandbox:
        assert PortPublished(3000, host, f"http://localhost:{host}") in events
        with socket.create_connection(("127.0.0.1", host), 60) as early:
            assert early.recv(1) == b"", "Nothing listens yet."
        assert sandbox.run(app.serving(3000)).output == "up\n"
        held = [app.WebSocket(host) for _ in range(relay.MAX_CONNECTIONS - 2)]
        bodies = [random.Random(seed).randbytes(50_000 if seed else 20 << 20) for seed in range(40)]
        with ThreadPoolExecutor(len(bodies)) as pool:  # Two cross at a time, and the rest wait.
            assert all(pool.map(lambda body: app.echoed(host, body) == body, bodies))
        assert {each.say("still here") for each in held} == {"STILL HERE"}
        assert "403" in sandbox.run("curl -s -w '%{http_code}' http://blocked.test").output

        astra.engine.api.kill(*astra.containers())
        for each in held:
            with each.file:
                assert each.file.read() == b""
        has_ipv6 = sandbox.run("grep -q . /proc/net/if_inet6").returncode == 0
        assert sandbox.run(app.serving(3000, "::1" if has_ipv6 else "127.0.0.1")).output == "up\n"
        assert app.echoed(host, b"again") == b"again"
    assert listening_here() == before


def test_an_image_without_python_is_published_across_a_restart(astra, image):
    host = free_port()
    start = "nc -ll -p 3000 -e cat >/dev/null 2>&1 & until grep -qs :0BB8.*0A /proc/net/tcp*; do sleep 0.01; done"
    with open_sandbox(astra.workspace, image=astra.image, publish=[f"{host}:3000"]) as sandbox:
        for _ in range(2):
            sandbox.workbench.restart("the test asked")
            assert sandbox.run(f"! command -v python3 && {{ {start}; }}").returncode == 0
            assert app.echoed(host, b"hello") == b"hello"
    assert not astra.containers()


@pytest.mark.slow
def test_a_resume_publishes_what_the_user_asked_for_and_a_replay_nothing(astra, image, tmp_path):
    host = free_port()
    done = astra.run(act("true"), flags=["--publish", f"{host}:3000", "--json"], image=image)
    event = {"version": 1, "type": "port_published", "port": 3000, "host_port": host, "url": f"http://localhost:{host}"}
    assert event in map(json.loads, done.out.splitlines())
    assert f"The user can open port 3000 at {event['url']}. Give them no other" in done.seen(0)
    exported(astra, bundle := tmp_path / "run.astra")
    with closing(HostPort(host)):
        refused = astra.resume(flags=["-t", "More."])
        assert (refused.code, refused.requests) == (2, [])
        assert f"host's port {host}: it is in use" in refused.err
        astra.env["ASTRA_PUBLISH"] = f"{host}:3000"
        assert astra("replay", bundle).code == 0
