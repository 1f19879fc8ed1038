import os
import subprocess
import uuid
from pathlib import Path

import pytest

from astra.frontends.evals.scripted_model import ScriptedServer, act
from astra.sandbox.engine.address import address
from tests.driver import KEY, SUBMIT, clean_up

# The checkout is made in the container, at a path that the engine's machine does not have.
JOB = """
mkdir -p /builds/project && cd /builds/project && git init -q && echo helo >greeting.txt && git add . &&
git -c user.name=Test -c user.email=test@example.org commit -qm Start &&
astra sandbox -t 'Fix it.' --verify 'grep hello greeting.txt' --patch out/fix.patch --junit out/junit.xml "$@" >&2 &&
git diff && cat out/fix.patch
"""


@pytest.fixture
def runner_image(engine, image):
    name, base = f"astra-runner:{uuid.uuid4().hex[:8]}", "astra-base:trixie"
    arguments = [f"BASE={base}"] if engine.image(base) else []
    arguments += ["PIP_INDEX_URL"] if "PIP_INDEX_URL" in os.environ else []
    authorities = "".join(path.read_text() for path in Path("/usr/local/share/ca-certificates").glob("*.crt"))
    options = [f"--build-arg={argument}" for argument in (*arguments, f"CA_CERTIFICATES={authorities}")]
    command = ["docker", "build", "--force-rm", "--network=host", "-t", name, *options, Path(__file__).parents[2]]
    built = subprocess.run(command, capture_output=True, text=True)
    assert not built.returncode, (built.stdout + built.stderr)[-3000:]
    yield name
    engine.api.remove_image(name, force=True)
    steps = [line.split()[1] for line in built.stdout.splitlines() if line.startswith(" ---> ") and len(line) == 18]
    for stage in set(engine.api.images(quiet=True, filters={"dangling": True})):  # The legacy builder leaves these.
        if stage.removeprefix("sha256:")[:12] in steps:
            engine.api.remove_image(stage)


@pytest.mark.slow
def test_astra_in_a_container_fixes_a_checkout_that_the_engine_cannot_see(engine, runner_image, busybox_image, home):
    socket = address().removeprefix("unix://")
    look = "find / -xdev -type s; ls /var/run/docker.sock; grep docker.sock /proc/mounts; env | grep -e DOCKER -e KEY"
    mounts = []

    def inspect_the_sandbox(_):
        rows = engine.api.containers(filters={"label": f"astra.home={home}"})
        mounts.extend(mount["Type"] for row in rows for mount in row["Mounts"])
        return act("sed -i s/helo/hello/ greeting.txt")

    with ScriptedServer([act(look), inspect_the_sandbox, SUBMIT]) as model:
        options = ["--rm", "--network=host", f"--volume={socket}:/var/run/docker.sock"]
        options += [f"--env=ASTRA_HOME={home}", f"--env=ASTRA_GATEWAY_API_KEY={KEY}"]
        flags = ["-m", "scripted", "--base-url", model.url, "--image", busybox_image]
        try:
            command = ["docker", "run", *options, runner_image, "sh", "-c", JOB, "job", *flags]
            done = subprocess.run(command, capture_output=True, text=True, timeout=300)
        finally:
            clean_up(engine, home)

    assert done.returncode == 0, done.stderr
    assert "cannot use this machine's files" in done.stderr
    assert (done.stdout.count("diff --git"), done.stdout.count("-helo\n+hello\n")) == (2, 2)
    seen = model.requests[1].json["messages"][-1]["content"]
    assert "<output>\nls: /var/run/docker.sock: No such file or directory\n</output>" in seen
    assert set(mounts) == {"volume"}
