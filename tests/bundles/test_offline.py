"""Runs that installed things, replayed on an engine that has no network and has never seen their image."""

import hashlib
import subprocess
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from astra.base.threads import Scope
from astra.frontends.evals.scripted_model import act, call
from tests.bundles import forge
from tests.bundles.commands import exported, replayed
from tests.images import tar_of

APK = rb"""#!/bin/sh
printf "P:$3\nV:1.0\n" >>/lib/apk/db/installed
echo "echo I am $3" >/bin/$3 && chmod +x /bin/$3
"""
"""A package manager that needs no mirror."""


@pytest.fixture
def derive(engine):
    """Makes an image with some more files."""
    names = []

    def derive(base, files):
        container = engine.api.create_container(base, ["true"])["Id"]
        names.append(f"astra-derived:{container[:12]}")
        engine.api.put_archive(container, "/", tar_of(files))
        engine.patient_api.commit(container, *names[-1].split(":"))
        engine.api.remove_container(container)
        return names[-1]

    yield derive
    for name in names:
        engine.api.remove_image(name, force=True, noprune=True)


def test_setup_and_installs_replay_offline_on_an_engine_without_the_image(
    derive, busybox_image, astra, bundle, second_engine
):
    image = derive(busybox_image, {"bin/apk": APK, "lib/apk/db/installed": b""})
    setup = "mkdir node_modules; echo lib >node_modules/lib; echo tool >~/tool; echo lock >deps.lock"
    steps = (
        act("astra-install hello"),
        act("hello; cat node_modules/lib ~/tool deps.lock; touch node_modules/lib ~/tool"),
    )
    run = astra.run(*steps, image=image, flags=["--setup", setup])
    assert "I am hello\nlib\ntool\nlock" in run.seen(2)
    exported(astra, bundle)
    before = set(astra.leftovers())
    refused = replayed(astra, bundle)
    assert [step["verdict"] for step in refused["steps"]] == ["different", "different", "same"]
    assert refused["packages"] == {"apk hello": {"recorded": "1.0", "replayed": None}}
    allowed = replayed(astra, bundle, "--allow-setup", "--allow-install")
    assert [step["verdict"] for step in allowed["steps"]] == ["same"] * 4
    assert set(astra.leftovers()) == before

    exported(astra, full := bundle.with_name("full.astra"), "--with-image")
    assert str(astra.home).encode() not in b"".join(forge.members_of(full).values())
    second = second_engine()
    astra.env |= {"DOCKER_HOST": second.host, "ASTRA_HOME": str(bundle.with_name("other-home"))}
    assert "--with-image" in astra("replay", bundle).err
    report = replayed(astra, full, "--user", "1234")  # Not the one who recorded it.
    assert [step["verdict"] for step in report["steps"]] == ["restored", "restored", "same", "same"], str(report)
    assert (report["environment"], report["packages"]) == ([], {})
    assert second.api.images(all=True) == []


@pytest.mark.slow
def test_a_step_with_an_install_among_its_actions_is_restored_whole(derive, busybox_image, astra, bundle):
    image = derive(busybox_image, {"bin/apk": APK, "lib/apk/db/installed": b""})
    steps = call("echo 1 | tee -a log /tmp/log", "astra-install hello", "hello >>log"), call("hello; cat log /tmp/log")
    run = astra.run(*steps, "Done.", image=image, flags=["--allow-install", "--protocol", "tools"])
    assert "I am hello\n1\nI am hello\n1\n" in run.seen(2)
    exported(astra, bundle, "--with-image")
    report = replayed(astra, bundle)
    assert [step["verdict"] for step in report["steps"]] == [*["restored"] * 3, "same"], report


@pytest.fixture
def mirror(tmp_path):
    """The address of a server with the Debian package `greet`, and the wheels `early` and `late`."""
    (folder := tmp_path / "mirror").mkdir()
    for name in ("early", "late"):
        notes = {"METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n", "RECORD": ""}
        notes["WHEEL"] = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        files = {f"{name}-1.0.dist-info/{part}": text for part, text in notes.items()}
        (folder / f"{name}-1.0-py3-none-any.whl").write_bytes(forge.zipped(files | {f"{name}.py": "print(__name__)"}))
    control = "Package: greet\nVersion: 1.0\nArchitecture: all\nMaintainer: none\nDescription: none\n"
    for name, text in {"DEBIAN/control": control, "usr/bin/greet": "#!/bin/sh\necho hello"}.items():
        (path := tmp_path / "greet" / name).parent.mkdir(parents=True)
        path.write_text(text)
        path.chmod(0o755)
    subprocess.run(["dpkg-deb", "-b", tmp_path / "greet", folder / "greet.deb"], check=True, capture_output=True)
    deb = (folder / "greet.deb").read_bytes()
    where = f"Filename: ./greet.deb\nSize: {len(deb)}\nSHA256: {hashlib.sha256(deb).hexdigest()}\n"
    (folder / "Packages").write_text(control + where)
    with (
        ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server,
        Scope() as scope,
    ):
        scope.start(server.serve_forever)
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.slow
def test_installs_by_apt_and_pip_replay_offline(derive, image, astra, bundle, mirror, second_engine):
    sources = {"etc/apt/sources.list": f"deb [trusted=yes] http://{mirror} ./\n".encode()}
    image = derive(image, sources | {"etc/apt/apt.conf.d/only": b'Dir::Etc::sourceparts "-";\n'})
    astra.commit({"a.txt": "a\n"})
    pip = f"pip install --no-index --find-links http://{mirror}"
    steps = "astra-install greet", f"{pip} late", "greet; python -c 'import early, late'; touch .venv/mine; git status"
    flags = ["--setup", f"python -m venv .venv; {pip} early", "--allow-host", mirror]
    assert "hello\nearly\nlate\n" in astra.run(*map(act, steps), image=image, flags=flags).seen(3)
    exported(astra, bundle, "--with-image")
    astra.env |= {"DOCKER_HOST": second_engine().host, "ASTRA_HOME": str(bundle.with_name("other-home"))}
    report = replayed(astra, bundle)
    assert [step["verdict"] for step in report["steps"]] == [*["restored"] * 3, "same", "same"], report
    assert report["packages"] == {}
