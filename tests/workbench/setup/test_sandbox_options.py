"""`astra-install`, `--service`, `--env` and the sandbox's own dependency folders."""

import pytest

from astra.frontends.evals.scripted_model import act
from astra.sandbox.exec.packages import objection
from tests.workbench.setup.support import files_in, give_away

MORE = ["-t", "More."]


@pytest.mark.parametrize("name", ["-y", "./x", "x.deb", "gcc-", "a;b", "$(id)", "lib*", "a=1", "https://example.org/x"])
def test_only_plain_package_names_pass(name):
    assert "is not a package name" in objection(["g++", name])
    assert not objection(["g++", "libssl3.0", "python3_x"])


def test_installing_needs_the_users_leave_and_an_action_of_its_own(astra):
    off = astra.run(act("astra-install gcc"))
    on = astra.run(
        act("astra-install gcc; id"),
        act("true; astra-install gcc"),
        act("astra-install gcc"),
        flags=["--allow-install"],
    )

    assert "--allow-install" in off.seen(1)
    assert "not a package name" in on.seen(1)
    assert "must be the whole action" in on.seen(2)
    assert "no package manager" in on.seen(3)


def test_a_service_runs_at_every_start_and_keeps_its_files(astra):
    give_away(astra.workspace)
    service = "echo up >> ~/starts; echo ready; exec sleep 987"
    look = act("until grep -q ready /tmp/astra-service-1.log && pidof sleep; do usleep 10000; done; wc -l < ~/starts")

    first = astra.run(look, flags=["--service", service])

    assert "/tmp/astra-service-1.log" in first.requests[0].json["messages"][-1]["content"]
    assert first.seen(1).endswith("\n1\n</output>")
    assert astra.resume(look, flags=MORE).seen(1).endswith("\n2\n</output>")


@pytest.mark.slow
def test_env_values_reach_actions_and_are_stored_nowhere(astra):
    astra.env["PASSED"] = "from-the-host-0123"
    flags = ["--env", "PASSED", "--env", "GIVEN=on-the-line-0123", "--env", "SHORT=yes"]
    show = act('echo "$PASSED $GIVEN $SHORT ${#GIVEN}"')

    first = astra.run(show, flags=[*flags, "--setup", 'echo "$GIVEN"; touch ~/set-up'])
    second = astra.resume(show, flags=MORE)

    assert "[redacted PASSED] [redacted GIVEN] yes 16" in first.seen(1)
    assert "[redacted PASSED]   0" in second.seen(1)
    assert "GIVEN, SHORT must be given again" in second.err
    stored = b"".join(path.read_bytes() for path in astra.home.rglob("*") if path.is_file())
    images = [astra.engine.image(image) for image in astra.leftovers() if image.startswith("sha256:")]
    assert images
    for value in ("from-the-host", "on-the-line"):
        assert value not in f"{stored} {images} {first.err}"


def test_dependency_folders_are_the_sandboxs_own_and_last(astra):
    astra.write({"node_modules/hosts.js": "", "api/pyproject.toml": ""})
    give_away(astra.workspace)
    before = files_in(astra.workspace)
    look = act("find node_modules api/.venv -type f | sort | xargs echo found")

    first = astra.run(look, act("mkdir node_modules api/.venv; touch node_modules/a api/.venv/pyvenv.cfg"))

    assert "found\n" in first.seen(1)
    assert "found api/.venv/pyvenv.cfg node_modules/a\n" in astra.resume(look, flags=MORE).seen(1)
    assert files_in(astra.workspace) == before
