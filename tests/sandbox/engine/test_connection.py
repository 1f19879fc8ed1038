"""Finding an engine and connecting to it. The engines here are mocks, but for the one behind the stand-in for ssh."""

import json
import os
import ssl
import subprocess
import sys
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import ThreadingUnixStreamServer

import certifi
import pytest

from astra.errors import SandboxError
from astra.runtime.doctor import examine
from astra.sandbox.engine import address, limits, podman, ssh
from astra.sandbox.engine.client import Engine
from astra.sandbox.spec import Resources
from tests.images import tar_of
from tests.sandboxes import running

PODMAN = {
    "ApiVersion": "1.41",
    "Components": [{"Name": "Podman Engine"}],
    "OSType": "linux",
    "ServerVersion": "5.4.2",
    "Driver": "overlay",
    "SecurityOptions": ["name=rootless"],
    "CgroupVersion": "2",
    "CpuCfsQuota": False,
    "host": {"cgroupControllers": ["cpu", "memory"]},
}


class Mock(BaseHTTPRequestHandler):
    """One answer serves for the engine's version and for both kinds of its info."""

    def do_GET(self):
        self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + json.dumps(PODMAN).encode())


@contextmanager
def serving(server):
    with server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """A machine with no engine, whose usual sockets would all be in this folder."""
    for name in ("DOCKER_HOST", "DOCKER_CONTEXT", "CONTAINER_HOST", "TMPDIR", "DOCKER_TLS_VERIFY", "DOCKER_CERT_PATH"):
        monkeypatch.delenv(name, raising=False)
    for name in ("DOCKER_CONFIG", "XDG_RUNTIME_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setattr(address, "_DOCKER_SOCKET", str(tmp_path / "docker"))
    monkeypatch.setattr(address, "_ROOTFUL_PODMAN_SOCKET", str(tmp_path / "root"))
    (tmp_path / "podman").mkdir()
    return tmp_path


def install(folder, monkeypatch, name, text):
    (folder / "bin").mkdir()
    (folder / "bin" / name).write_text(text)
    (folder / "bin" / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}/bin:{os.environ['PATH']}")


def test_podman_is_found_only_without_docker(machine, monkeypatch):
    for name in ("root", "podman/podman.sock"):
        (machine / name).touch()
        assert address.address() == f"unix://{machine}/{name}"
    monkeypatch.setenv("CONTAINER_HOST", "unix:///chosen")
    assert address.address() == "unix:///chosen"
    (machine / "docker").touch()
    assert address.address() == f"unix://{machine}/docker"
    monkeypatch.setenv("DOCKER_HOST", "unix:///named")
    assert address.address() == "unix:///named"


def test_podman_without_its_socket_gets_the_remedy(machine, monkeypatch):
    install(machine, monkeypatch, "podman", "")
    with pytest.raises(SandboxError, match=r"enable --now podman\.socket"):
        Engine()


def test_podman_is_named_and_asked_for_the_limits_that_it_really_offers(machine):
    with serving(ThreadingUnixStreamServer(f"{machine}/podman/podman.sock", Mock)), closing(Engine()) as engine:
        assert limits.to_request(engine, Resources()).keys() == {"Memory", "MemorySwap", "NanoCpus"}
        with closing(examine({})) as findings:
            assert next(findings).text == f"Podman 5.4.2 at {engine.address} (overlay, cgroup v2, rootless)"


@pytest.mark.parametrize(
    ("files", "lacking"),
    [
        ("memory.max 4294967296\ncpu.max 200000 100000\npids.max 1024\n", []),
        ("memory.max max\ncpu.max max 100000\npids.max 2048\n", ["memory", "CPU", "process"]),
        ("memory.max 1000\npids.max 10\n", ["CPU"]),
        ("memory/memory.limit_in_bytes 9223372036854771712\npids/pids.max 1024\n", ["memory", "CPU"]),
        ("cpu/cpu.cfs_quota_us 200000\ncpu/cpu.cfs_period_us 100000\n", ["memory", "process"]),
        ("cpu/cpu.cfs_quota_us -1\ncpu/cpu.cfs_period_us 100000\n\npids.max\n", ["memory", "CPU", "process"]),
    ],
)
def test_cgroup_files(files, lacking):
    assert limits.missing_from(files, Resources()) == lacking


def test_no_name_can_choose_the_options_of_a_podman_mount():
    mount = {"Type": "bind", "Source": "/a", "Target": "/workspace/x,source=/etc", "ReadOnly": True}
    assert podman.mount_settings([mount]) == {"Mounts": [], "Binds": ["/a:/workspace/x,source=/etc:ro"]}
    with pytest.raises(SandboxError, match="Rename"):
        podman.mount_settings([mount | {"Target": "/workspace/x:rw,source=/etc"}])


@pytest.mark.parametrize(("files", "blocks"), [({}, 2), ({"zeros": bytes(1500)}, 6)])
def test_podman_gets_a_whole_tar_and_nothing_after_it(files, blocks):
    assert b"".join(podman.without_padding([tar_of(files)])) == tar_of(files)[: blocks * 512]


@pytest.mark.parametrize("variable", ["REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"])
def test_a_tls_engine_is_verified_by_its_own_authority_alone(machine, monkeypatch, variable):
    def certify(name):
        (folder := machine / name).mkdir()
        request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem"
        names = f"-subj /CN={name} -addext subjectAltName=IP:127.0.0.1"
        subprocess.run(f"openssl {request} {names}".split(), cwd=folder, check=True, capture_output=True)
        (folder / "ca.pem").symlink_to("cert.pem")
        return folder

    own, server = certify("own"), ThreadingHTTPServer(("127.0.0.1", 0), Mock)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(own / "cert.pem", own / "key.pem")
    server.socket = context.wrap_socket(server.socket, server_side=True)
    settings = {"DOCKER_HOST": f"tcp://127.0.0.1:{server.server_port}", "DOCKER_TLS_VERIFY": 1, "no_proxy": "*"}
    for name, value in (settings | {"DOCKER_CERT_PATH": own, variable: certifi.where()}).items():
        monkeypatch.setenv(name, str(value))
    with serving(server):
        with closing(Engine()) as engine:
            assert engine.patient_api.info()["ServerVersion"] == "5.4.2"
        monkeypatch.setenv("DOCKER_CERT_PATH", str(certify("other")))
        monkeypatch.setenv(variable, str(own / "ca.pem"))
        with pytest.raises(SandboxError, match="certificate verify failed"):
            Engine()


def test_an_ssh_address_becomes_a_command(monkeypatch):
    assert " ".join(ssh.command_for("ssh://me@-box:22")).endswith("-l me -p 22 -- -box docker system dial-stdio")
    monkeypatch.setenv("CONTAINER_HOST", "ssh://box/a%20b")
    assert ssh.command_for("ssh://box/a%20b")[-1] == "podman '--url=unix:///a b' system dial-stdio"


def test_what_ssh_says_is_passed_on(machine, monkeypatch):
    install(machine, monkeypatch, "ssh", "#!/bin/sh\necho 'Permission denied (publickey).' >&2; exit 255")
    for host, cause in (("ssh://box", r"denied \(publickey\)"), ("ssh://box:port", "must have the form")):
        monkeypatch.setenv("DOCKER_HOST", host)
        with pytest.raises(SandboxError, match=cause):
            Engine()


RELAY = """
import os, socket, threading
engine = socket.socket(socket.AF_UNIX)
engine.connect(PATH)
def forward():
    while data := os.read(0, 65536):
        engine.sendall(data)
    engine.shutdown(socket.SHUT_WR)
threading.Thread(target=forward, daemon=True).start()
with open(1, "wb") as output:
    while data := engine.recv(65536):
        output.write(data)
        output.flush()
"""


def test_a_sandbox_works_through_a_stand_in_for_ssh(engine, busybox_image, tmp_path, monkeypatch):
    if not engine.address.startswith("unix://"):
        pytest.skip("Needs an engine on a socket.")
    relay = RELAY.replace("PATH", repr(engine.address.removeprefix("unix://")))
    install(tmp_path, monkeypatch, "ssh", f"#!{sys.executable} -IS\n{relay}")
    monkeypatch.setenv("DOCKER_HOST", "ssh://box")
    with closing(Engine()) as remote, running(remote, tmp_path, busybox_image) as box:
        assert box("echo kept >/tmp/note; echo over ssh").output == "over ssh\n"
        assert b"kept\n" in b"".join(box.sandbox.running.container.archive("/tmp/note"))
