"""Run the sandbox's contract tests and a session's whole life on each engine that is named.

    python -m tests.on_engines ADDRESS[,RUNTIME]...

An engine that lacks the tests' images gets them from the one that astra finds by itself, so it needs no network.
"""

import os
import subprocess
import sys
from contextlib import closing
from unittest.mock import patch

from astra.base.callbacks import discard
from astra.cli.common import say
from astra.errors import SandboxError
from astra.sandbox.engine import images
from astra.sandbox.engine.client import Engine
from tests import images as test_images

_TESTS = (
    "tests/workbench/test_container_contract.py",
    "tests/sandbox/exec/test_actions.py",
    "tests/sandbox/engine/test_snapshots.py",
    "tests/sandbox/engine/test_promises.py",
    "tests/sandbox/engine/test_life.py",
)


def main(engines):
    if not engines:
        return "Name the engines: make test-engines ENGINES='unix:///run/podman/podman.sock ssh://host,runsc'"
    passed = {engine: _passes(*engine.partition(",")[::2]) for engine in engines}
    for engine, has_passed in passed.items():
        say(f"{'passed' if has_passed else 'FAILED'} {engine}")
    return int(not all(passed.values()))


def _passes(host, runtime):
    try:
        _bring_images(host)
    except SandboxError as error:
        say(str(error))
        return False
    # With CI set, an engine that does not answer fails the tests, which would otherwise be skipped.
    env = os.environ | {"DOCKER_HOST": host, "TEST_RUNTIME": runtime, "CI": "1"}
    chosen = ["-m", "thorough", "-k", "not 150_stops", *_TESTS]
    return not subprocess.run([sys.executable, "-m", "pytest", "-q", *chosen], env=env).returncode


def _bring_images(host):
    with patch.dict(os.environ, DOCKER_HOST=host), closing(Engine()) as engine:
        missing = [name for name in (images.default_name(), "astra-test:busybox") if not engine.image(name)]
        target = engine.patient_api
    if missing:
        with closing(Engine()) as source, closing(target):
            images.ensure(source, None, discard)
            test_images.busybox(source, images.default_name())
            for name in missing:
                for update in target.load_image(source.patient_api.get_image(name)):
                    if "error" in update:
                        raise SandboxError(f"{host} could not load {name}: {update['error']}")


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
