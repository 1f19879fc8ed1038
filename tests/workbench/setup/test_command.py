"""`--setup CMD` and the cache, on BusyBox."""

import copy
import re
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from astra.frontends.evals.scripted_model import act
from astra.sandbox.engine.images import default_name
from tests.driver import clean_up
from tests.engines import second_engine  # noqa: F401
from tests.sandbox.network.servers import raw, serving
from tests.workbench.setup.support import files_in, give_away, seeds

# Each run of it leaves a different stamp, in the home and in a dependency folder.
STAMP = ["--setup", "mkdir node_modules; cat /proc/sys/kernel/random/uuid | tee ~/stamp > node_modules/stamp"]
SHOW = act("cmp ~/stamp node_modules/stamp && echo stamp=$(cat ~/stamp)")
MORE = ["-t", "More."]


def stamp(run, reply=1):
    assert "stamp=" in run.seen(reply), run.seen(reply)
    return run.seen(reply).partition("stamp=")[2][:36]


def test_a_command_sees_the_shielded_workspace_and_has_network_for_that_step_alone(astra, registry, image):
    registry.wheel("prices")
    astra.commit({"source.txt": "source", "made.txt": ""})
    astra.write({".env": "TOKEN=hidden-0123"})
    give_away(astra.workspace)
    fetch = "curl -fsS $PIP_INDEX_URL/prices/"
    command = f"{fetch} > made.txt; cat source.txt .env >> made.txt; git log --format=%s >> made.txt; sleep 987 &"

    run = astra.run(
        act(f"{fetch} || echo closed; pgrep -f 'sleep 98[7]' || echo alone"), flags=["--setup", command], image=image
    )

    assert "closed\nalone" in run.seen(1)
    made = (astra.workspace / "made.txt").read_text()
    assert "prices-1.0" in made
    assert made.endswith("sourceStart\n")
    assert astra("undo", "last", "--yes").code == 0
    assert (astra.workspace / "made.txt").read_text() == ""


@pytest.mark.slow
def test_only_a_setups_edits_to_tracked_files_reach_the_folder_and_later_sessions_get_the_rest(astra):
    astra.commit({"version": "1\n"})
    give_away(astra.workspace)
    flags = ["--setup", f"{STAMP[1]}; mkdir out; echo built > out/app; echo 2 > version"]
    look, renew = act("cat out/app version"), act("rm -rf node_modules && mkdir node_modules && ls -A node_modules")

    first = astra.run(SHOW, look, renew, flags=flags)
    assert first.seen(3).startswith("<returncode>0<")
    assert "stamp" not in first.seen(3)
    assert re.findall(r"diff --git a/(\S+)", astra("diff", "last").out) == ["version"]
    second = astra.run(SHOW, look, flags=flags)

    assert stamp(second) == stamp(first)
    assert all("\nbuilt\n2\n" in run.seen(2) for run in (first, second))
    assert "diff --git" not in astra("diff", "last").out
    assert files_in(astra.workspace) == ["version"]

    astra.write({"version": "1\n"})
    assert stamp(astra.run(SHOW, flags=flags)) != stamp(first)
    assert (astra.workspace / "version").read_text() == "2\n"


def test_a_setups_edit_to_an_untracked_file_is_there_in_every_session(astra):
    astra.write({"settings": "blank\n"})

    for _ in range(2):
        assert "\nready\n" in astra.run(act("cat s*"), flags=["--setup", "echo ready | tee s*"]).seen(1)
    assert (astra.workspace / "settings").read_text() == "blank\n"


@pytest.mark.slow
def test_the_result_is_reused_until_a_lock_file_changes_and_no_session_can_change_it(astra):
    astra.write({"Gemfile.lock": "1", "main.rb": "1"})
    give_away(astra.workspace)
    look = act("cd node_modules; stat -c '%n %a %h' . *; ls -A . ..")
    # The stamp keeps its size, its inode and its time.
    spoil = "cp -p stamp /tmp; printf spoilt | dd of=stamp conv=notrunc; touch -r /tmp/stamp stamp; echo > ~/stamp"
    plant = "ln stamp twin; mkfifo pipe; mkdir .cache ../__pycache__; touch ../__pycache__/x; chmod 777 ."
    spoilt = astra.run(SHOW, look, act(f"set -e; cd node_modules; {spoil}; {plant}"), flags=STAMP)
    first = stamp(spoilt)
    assert spoilt.seen(3).startswith("<returncode>0<")

    astra.write({"main.rb": "2"})
    heir = astra.run(SHOW, look, flags=STAMP)
    assert (stamp(heir), heir.seen(2)) == (first, spoilt.seen(2))
    assert len(list(astra.home.glob("workspaces/*/copies/*/copy"))) == 1
    assert stamp(astra.run(SHOW, flags=[*STAMP, "--copy"])) == first
    astra.write({"Gemfile.lock": "2"})
    assert stamp(astra.run(SHOW, flags=STAMP)) != first


@pytest.mark.slow
def test_one_workspace_cannot_seed_another(astra, tmp_path):
    (tmp_path / "other").mkdir()

    assert stamp(astra.run(SHOW, flags=STAMP)) != stamp(astra.run(SHOW, flags=[*STAMP, "-C", tmp_path / "other"]))


@pytest.mark.slow
def test_resume_rewind_and_fork_keep_the_dependencies(astra):
    first = stamp(astra.run(SHOW, act("rm ~/stamp node_modules/stamp; touch node_modules/new"), flags=STAMP))
    session = astra.sessions()[0]["id"]

    resumed = astra.resume(act("ls ~/stamp; ls node_modules"), flags=MORE)
    assert "No such file or directory\nnew\n" in resumed.seen(1)
    fork = astra("fork", session, "--step", "1").out.split()[0]
    assert stamp(astra.resume(SHOW, flags=MORE, session=fork)) == first
    assert astra("rewind", session, "--step", "1", "--yes").code == 0
    assert astra("gc", "--days", "0").code == 0
    assert stamp(astra.resume(SHOW, flags=MORE, session=session)) == first


@pytest.mark.slow
def test_a_session_that_moves_to_another_image_is_set_up_for_that(astra):
    first = stamp(astra.run(SHOW, flags=STAMP))

    assert stamp(astra.resume(SHOW, flags=[*MORE, "--image", astra.engine.image(astra.image)["Id"]])) != first


@pytest.mark.slow
def test_a_setup_given_on_resume_outlasts_a_rewind_to_before_it(astra):
    astra.run(act("touch ~/mine"))
    session = astra.sessions()[0]["id"]
    stamp(astra.resume(SHOW, flags=[*MORE, *STAMP]))

    assert astra("rewind", session, "--step", "1", "--yes").code == 0

    rewound = astra.resume(SHOW, act("ls ~"), flags=MORE, session=session)
    assert stamp(rewound)
    assert "mine" in rewound.seen(2)


def test_concurrent_runs_share_one_setup(astra):
    with ThreadPoolExecutor() as pool:
        runs = list(pool.map(lambda _: copy.copy(astra).run(SHOW, flags=STAMP), range(3)))

    assert len({stamp(run) for run in runs}) == len(seeds(astra)) == 1


@pytest.mark.slow
def test_a_command_runs_again_if_what_it_made_in_the_workspace_is_gone(astra):
    astra.commit({"built.txt": ""})
    flags = ["--setup", f"{STAMP[1]}; echo built > built.txt"]
    first = stamp(astra.run(SHOW, flags=flags))
    assert stamp(astra.run(SHOW, flags=flags)) == first

    (astra.workspace / "built.txt").unlink()

    assert stamp(astra.run(SHOW, flags=flags)) != first
    assert (astra.workspace / "built.txt").exists()


@pytest.mark.slow
def test_a_cache_that_was_pruned_from_the_engine_is_made_again(astra):
    first = stamp(astra.run(SHOW, flags=STAMP))
    clean_up(astra.engine, astra.home)

    assert stamp(astra.resume(SHOW, flags=MORE)) != first
    assert stamp(astra.run(SHOW, flags=STAMP)) != first


@pytest.mark.parametrize(
    ("command", "flags", "told"),
    [
        (
            "mkdir node_modules; touch ~/half node_modules/half; echo no such package\nfalse\ntrue",
            [],
            "(exit 1)\n│ no such package",
        ),
        ("touch ~/half; sleep 60", ["--long-timeout", "0.5"], "--long-timeout, 0.5 s"),
        ("astra-install -o=x", [], "'-o=x' is not a package name"),
        ("make && auto", [], "must come before other commands"),
        ("astra-install gcc", [], "no package manager"),
    ],
)
def test_a_failure_is_explained_before_any_model_call_and_nothing_is_kept(astra, command, flags, told):
    run = astra.run(flags=["--setup", command, *flags])

    assert (run.code, run.requests) == (2, [])
    assert told in run.err
    assert (seeds(astra), astra.leftovers(), astra.sessions()) == ([], [], [])


def test_a_failure_names_the_blocked_host_and_its_flag(astra):
    with serving() as private:
        run = astra.run(flags=["--setup", f"no_proxy= wget -q -Y on http://{private.address}/"])

    assert (run.code, private.connections) == (2, 0)
    assert f"--allow-host {private.address}" in run.err


def test_what_a_failed_command_did_to_the_workspace_can_be_undone(astra):
    astra.commit({"thesis.txt": "years of work"})

    run = astra.run(flags=["--setup", "rm thesis.txt; false"])

    assert "`astra undo " in run.err
    assert astra("undo", "last", "--yes").code == 0
    assert (astra.workspace / "thesis.txt").read_text() == "years of work"


def test_an_interrupted_setup_leaves_nothing(astra):
    with serving(raw(lambda _: astra.process.send_signal(signal.SIGINT))) as trigger:
        command = f"touch ~/half; echo | nc 127.0.0.1 {trigger.port}; sleep 600"
        run = astra.run(flags=["--setup", command, "--allow-host", trigger.address])

    assert (run.code, run.requests) == (130, [])
    assert (seeds(astra), astra.leftovers()) == ([], [])


@pytest.mark.slow
def test_it_works_where_the_engine_cannot_see_the_host(astra, second_engine):  # noqa: F811
    engine = second_engine(hide=[astra.workspace, astra.home])
    engine.copy_image(astra.image)
    engine.api.tag(astra.image, *default_name().split(":"))  # Or that image would be built, for a relay.
    astra.env["DOCKER_HOST"] = engine.host
    astra.commit({"source.txt": "source", "made.txt": ""})
    flags = ["--setup", f"{STAMP[1]}; cp source.txt made.txt"]

    assert stamp(astra.run(SHOW, flags=flags)) == stamp(astra.run(SHOW, flags=flags))
    assert files_in(astra.workspace) == ["made.txt", "source.txt"]
    assert (astra.workspace / "made.txt").read_text() == "source"
