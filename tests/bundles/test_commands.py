"""Record, export and replay as a user runs them, on the real engine."""

import json
import shutil
import signal
from html.parser import HTMLParser
from pathlib import Path

import pytest

from astra.frontends.evals.scripted_model import act
from tests.bundles import forge
from tests.bundles.commands import exported, replayed, verdicts
from tests.driver import KEY, git
from tests.frontends.chat.terminal import Terminal
from tests.images import tar_of


@pytest.mark.slow
def test_a_run_replays_with_its_service_its_check_and_the_users_edits(astra, bundle):
    astra.write({"a.txt": "a\n", "old.txt": "old\n"})
    flags = ["--service", "echo up >/tmp/up", "--verify", "grep -c b a.txt", "--timeout", "1"]
    wait = "until [ -s /tmp/up ]; do sleep 0.01; done; cat /tmp/up"
    astra.run(act(f"echo b >>a.txt; date >log; ls -l; {wait}"), act("sleep 60"), flags=flags)
    astra.write({"new/mine.txt": "mine\n"})
    (astra.workspace / "old.txt").unlink()
    astra.resume(act("cat new/mine.txt old.txt; no-such-program"), flags=["-t", "More."])
    exported(astra, bundle)
    before = astra.sessions(), set(astra.leftovers())

    report = replayed(astra, bundle)

    actions = [(number, "action", "same") for number in range(1, 6)]
    assert verdicts(report) == [*actions[:3], (3, "check", "same"), *actions[3:]], report
    assert (report["environment"], report["packages"]) == ([], {})
    assert (astra.sessions(), set(astra.leftovers())) == before
    assert not list(astra.home.glob("replays/*"))


@pytest.mark.slow
def test_a_recorded_command_that_differs_and_is_kept(astra, bundle):
    script = "cat /proc/sys/kernel/random/uuid | tee id.txt; printf '\\033[2J'; exit 3"
    recorded = astra("record", "--image", astra.image, "--", "sh", "-c", script)
    first = (astra.workspace / "id.txt").read_text()
    assert (recorded.code, recorded.out) == (1, first + "\\x1b[2J")
    assert f"astra export {astra.sessions()[0]['id']}" in recorded.err
    exported(astra, bundle)

    done = astra("replay", bundle, "--keep", "--allow-install")

    assert done.code == 1
    for part in ("different", f"│ - {first}", "id.txt came out different", f"astra shell {astra.sessions()[0]['id']}"):
        assert part in done.out
    assert (astra.workspace / "id.txt").read_text() == first
    resumed = astra.resume(act("cat id.txt"), act("astra-install jq"), flags=["-t", "Look.", "-m", "scripted"])
    assert f"│ + {resumed.seen(1).splitlines()[2]}" in done.out
    assert "Installing is off" in resumed.seen(2)
    assert astra("sessions", "rm", "last", "--yes").code == 0
    assert not list(astra.home.glob("replays/*"))


@pytest.mark.slow
def test_git_replays_and_no_secret_travels(astra, bundle, image, tmp_path):
    astra.commit({"gone.txt": "SECRET-history\n"})
    git(astra.workspace, "rm", "-q", "gone.txt")
    git(astra.workspace, "remote", "add", "origin", "https://SECRET-remote@example.org/r.git")
    astra.commit({"a.txt": "a\n", "b.txt": "b\n", ".env.shared": "A=SECRET-tracked\n", ".gitignore": "*.log\nout/\n"})
    astra.write({"b.txt": "staged\n", "forced.log": "tracked all the same\n"})
    git(astra.workspace, "add", "-f", "b.txt", "forced.log")
    astra.write({"a.txt": "edited\n", "b.txt": "edited\n", "notes.txt": "n\n", "run.sh": f"export KEY={KEY}\n"})
    astra.write({".env": "SECRET-env", "x.log": "SECRET-log", "out/x": "SECRET-out", "private": "SECRET-excluded"})
    astra.write({".git/info/exclude": "# SECRET-comment\nprivate\n"})
    looks = "git status -uno; git diff; git diff --cached; git log -1; cat forced.log .env .env.shared >/dev/null"
    steps = [looks, ": >.gitignore; echo $TOKEN >token.txt; echo x >>x.log", "git commit -qam Fix; git log -1"]
    astra.run(*map(act, [*steps, "cat .env.shared"]), image=image, flags=["--env", "TOKEN=SECRET-variable"])

    told = exported(astra, bundle).err

    everything = b"".join(forge.members_of(bundle).values())
    for secret in ("SECRET", KEY, str(tmp_path), str(astra.home)):
        assert secret.encode() not in everything
    assert "1 untracked file:\n  notes.txt" in told
    assert "run.sh is left out" in told
    report = replayed(astra, bundle, "--env", "TOKEN=SECRET-variable")
    assert [step["verdict"] for step in report["steps"]] == ["same", "same", "same", "different", "same"], report


def test_a_subfolder_takes_nothing_from_above_it(astra, bundle, image):
    astra.commit({"top.txt": "SECRET-top\n", ".gitignore": "*.log\n", "app/a.txt": "a\n"})
    astra.write({"app/a.txt": "b\n", "app/x.log": "SECRET-log"})
    script = "test -e x.log || : >x.log; git status; git diff; git log -1"  # The rule from above still holds.
    astra("record", "-C", "app", "--image", image, "--", script)
    exported(astra, bundle)
    assert b"SECRET" not in b"".join(forge.members_of(bundle).values())
    assert verdicts(replayed(astra, bundle)) == [(1, "action", "same")]


def test_a_kept_replay_is_exported_as_a_run_on_the_default_image(astra, bundle, image):
    bundle.write_bytes(forge.bundle(steps=[forge.step(1, "true")]))
    replayed(astra, bundle, "--keep")
    exported(astra, bundle)
    described = json.loads(forge.members_of(bundle)["manifest.json"])["environment"]["image"]
    assert (described["name"], "FROM" in described["recipe"]) == (None, True)


def test_the_page_keeps_text_as_text(astra, tmp_path):
    markup = "</pre></title><script>alert(1)</script><img src=x onerror=alert(1)>"
    astra.write({".gitignore": "*.log\n", "note": "SECRET"})
    astra("record", "--image", astra.image, "--", f"echo '{markup}' | tee '<b>.txt'; cp note a.log; cp note .env")
    assert astra("export", "last", "--html", tmp_path / "run.html").code == 0
    page, tags, texts = (tmp_path / "run.html").read_text(), set(), []
    parser = HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), texts.append
    parser.feed(page)
    assert tags.isdisjoint({"script", "img", "b", "link"})
    assert {f"\n{markup}", f"+{markup}", "<b>.txt"} <= set(texts)
    assert "default-src 'none'" in page
    assert "SECRET" not in page


def test_a_session_is_exported_after_its_workspace_has_gone(astra, bundle):
    astra.write({"app/a.txt": "a\n"})
    astra("record", "-C", "app", "--image", astra.image, "--", "true")
    shutil.rmtree(astra.workspace / "app")
    assert "workspace is gone" in exported(astra, bundle).err
    assert b"start/a.txt" in forge.members_of(bundle)["files.tar"]


def test_a_bundle_gets_no_tag_no_build_no_pull_and_no_variable(astra, bundle, engine):
    program = Path(shutil.which("busybox") or pytest.skip("This needs BusyBox on the host."))
    applets = {f"bin/{name}": "busybox" for name in ("sh", "cat", "mkdir", "chown", "chmod", "grep", "ls", "sleep")}
    members, described = forge.image(tar_of({"bin/busybox": program.read_bytes()}, applets, ["bin", "etc"]))
    described |= {"name": astra.image, "recipe": "FROM scratch"}
    members["image/manifest.json"] = members["repositories"] = json.dumps([{"RepoTags": [astra.image]}]).encode()
    environment = {"image": described, "variables": ["ASTRA_GATEWAY_API_KEY"]}
    steps = [forge.step(1, 'echo "[$ASTRA_GATEWAY_API_KEY]"', "[]\n")]
    bundle.write_bytes(forge.bundle(more=members, environment=environment, steps=steps))
    mine = engine.image(astra.image)["Id"]
    assert replayed(astra, bundle)["same"]
    assert engine.image(astra.image)["Id"] == mine
    assert not engine.image(described["included"])

    absent = {"name": "theirs", "digests": [f"localhost:1/theirs@{forge.digest(b'')}"]}
    bundle.write_bytes(forge.bundle(environment={"image": absent}))
    done = astra("replay", bundle)
    assert (done.code, "Pass --pull" in done.err, astra.sessions()) == (2, True, [])


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_ends_the_question_for_consent(astra, bundle, number, code):
    image = {"name": "app", "digests": [f"127.0.0.1:9/app@{forge.digest(b'')}"]}
    bundle.write_bytes(forge.bundle(environment={"image": image}))
    with Terminal(["replay", bundle], astra.workspace) as terminal:
        terminal.expect("[y/N]")
        terminal.process.send_signal(number)
        terminal.expect("Nothing was replayed.")
        assert terminal.wait() == code
    assert astra.sessions() == []


def test_a_setup_that_fails_is_a_difference(astra, bundle):
    bundle.write_bytes(forge.bundle(environment={"setup": "echo broken; exit 7"}))
    report = replayed(astra, bundle, "--allow-setup", "--image", astra.image)
    assert verdicts(report) == [(0, "setup", "different")]
    assert "broken" in report["steps"][0]["details"][0]
    assert astra.leftovers() == []


def test_a_step_that_was_declined_does_not_run(astra, bundle):
    steps = [forge.step(1, "touch ran", skipped="declined"), forge.step(2, "test ! -e ran")]
    bundle.write_bytes(forge.bundle(steps=steps))
    assert verdicts(replayed(astra, bundle, "--image", astra.image)) == [
        (1, "action", "skipped"),
        (2, "action", "same"),
    ]
