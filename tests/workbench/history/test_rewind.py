import os
import random
import re

import pexpect
import pytest

from astra.frontends.evals.scripted_model import act
from tests.workbench.history.test_undo import LINES, snapshot

STEPS = [
    act("mkdir node_modules; echo one | tee w /tmp/c node_modules/m >~/h; mkdir /tmp/d; touch /tmp/d/f"),
    act("echo two | tee w /tmp/c node_modules/m; rm ~/h; mv /tmp/d /tmp/e; ln -s e /tmp/d"),
]
LOOK = act("echo $(cat w /tmp/c node_modules/m ~/h 2>/dev/null; ls -F /tmp /tmp/d/)")
AFTER = ["<output>\none one one one /tmp: c d/ /tmp/d/: f\n", "<output>\ntwo two two /tmp: c d@ e/ /tmp/d/: f\n"]


def test_rewind_restores_all_three_and_later_steps_stay_recoverable(astra):
    astra.run(*STEPS)
    session = astra.sessions()[0]["id"]
    assert "steps 1 to 3" in astra("rewind", session, "--step", 9, "--yes").err
    twin = re.search(r"kept as session (\w+)", astra("rewind", session, "--step", 1, "--yes").err)[1]
    run = astra.resume(LOOK, session=session)
    assert AFTER[0] in run.seen(1)
    assert "echo two" not in run.all_seen
    astra("rewind", twin, "--step", 2, "--yes")
    assert AFTER[1] in astra.resume(LOOK, session=twin).seen(1)


def test_rewind_keeps_the_users_edits_and_its_twin_brings_all_back(astra):
    astra.write({"shared.txt": LINES})
    astra.run(act("sed -i 1s/0/one/ shared.txt"), act("sed -i s/^9$/two/ shared.txt; mkdir new; touch new/made"))
    session = astra.sessions()[0]["id"]
    astra.write({"shared.txt": (astra.workspace / "shared.txt").read_text() + "user\n", "new/mine": "user\n"})
    before = snapshot(astra.workspace)
    rewound = astra("rewind", session, "--step", 1, "--yes")
    assert rewound.code == 0
    assert (astra.workspace / "shared.txt").read_text() == f"one{LINES[1:]}user\n"
    assert os.listdir(astra.workspace / "new") == ["mine"]
    assert astra(*re.search(r"`astra (rewind .*?)` brings it back", rewound.err)[1].split(), "--yes").code == 0
    assert snapshot(astra.workspace) == before


def test_the_model_hears_of_no_undo_that_a_rewind_went_past(astra):
    astra.run(act("echo one >w"), act("echo two >w"))
    session = astra.sessions()[0]["id"]
    assert astra("undo", session, "--yes").code == astra("rewind", session, "--step", 1, "--yes").code == 0
    run = astra.resume(act("cat w"), session=session)
    assert ("<output>\none\n" in run.seen(1), "has undone" in run.all_seen) == (True, False)


@pytest.mark.slow
def test_fork_has_its_own_copy_and_outlives_its_parent(astra):
    astra.run(*STEPS)
    parent = astra.sessions()[0]["id"]
    fork = astra("fork", parent, "--step", 1).out.strip()
    assert astra("sessions", "rm", parent, "--yes").code == astra("gc").code == 0
    assert AFTER[0] in astra.resume(LOOK, act("echo three >w"), session=fork).seen(1)
    assert (astra.workspace / "w").read_text() == "two\n"
    assert astra("apply", fork, "--yes").code == 0
    assert (astra.workspace / "w").read_text() == "three\n"
    run = astra.scripted(["fork", fork, "-m", "other", "-t", "Go on."], [act("cat w")])
    assert (run.requests[0].json["model"], "three" in run.seen(1)) == ("other", True)


def test_rewinding_to_each_step_gives_exactly_that_steps_tree(astra):
    chance, trees = random.Random(7), []
    verbs = [
        "mkdir -p {}/{}",
        "echo $RANDOM >>{}",
        "rm -rf {}",
        "mv {} {}",
        "ln -s {} {}",
        "chmod 700 {}",
        "cp -r {} {}",
    ]

    def step(_):
        # The user's folder gets the last action's changes while the model thinks, and the copy has them already.
        trees.append(snapshot(astra.in_copy(".")) if trees else {})
        paths = ["a", "b", "c", "a/a", "a/b", "b/c"]
        return act("; ".join(chance.choice(verbs).format(*chance.sample(paths, 2)) for _ in range(8)))

    astra.run(*[step] * 7)
    session = astra.sessions()[0]["id"]
    assert len({repr(tree) for tree in trees}) > 4
    for number, tree in reversed(list(enumerate(trees))):
        assert astra("rewind", session, "--step", number, "--yes").code == 0
        assert snapshot(astra.workspace) == tree


@pytest.mark.slow
def test_shell_is_a_terminal_in_that_state(astra):
    astra.run(*STEPS)
    for flags, wanted in ((["--step", "1"], "one"), ([], "two")):
        with pexpect.spawn(
            astra.COMMAND[0], [*astra.COMMAND[1:], "shell", "last", *flags], dimensions=(30, 99), timeout=60
        ) as shell:
            shell.expect("/workspace")
            shell.sendline("echo $(cat w /tmp/c) $(stty size); touch /tmp/by-hand-$(cat w); exit 5")
            shell.expect(f"{wanted} {wanted} 30 99")
            shell.expect(pexpect.EOF)
        assert shell.exitstatus == 5
    assert len(astra.sessions()) == 1
    assert re.findall(r"by-hand-\w+", astra.resume(act("ls /tmp"), flags=["-t", "More."]).seen(1)) == ["by-hand-two"]


@pytest.mark.slow
def test_gc_thins_old_sessions_and_rm_frees_everything(astra):
    def on_disk():
        return sum(path.stat().st_size for path in astra.home.rglob("*") if path.is_file())

    astra.run(*(act(f"head -c 2000000 /dev/urandom | tee big >/tmp/big; echo {n}") for n in range(5)))
    assert astra.sessions()[0]["disk_bytes"] > 20_000_000
    astra("gc")
    assert on_disk() > 20_000_000
    astra("gc", "--days", 0)
    assert on_disk() < 6_000_000
    assert "were dropped" in astra("rewind", "last", "--step", 2, "--yes").err
    assert "same" in astra.resume(act("cmp big /tmp/big && echo same"), flags=["-t", "More."]).seen(1)
    astra("undo", "last", "--yes")
    assert os.listdir(astra.workspace) == []
    astra("sessions", "rm", "last", "--yes")
    assert (on_disk() < 500_000, astra.leftovers(), astra.sessions()) == (True, [], [])
