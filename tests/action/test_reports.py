import json
import os
import re
import signal
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from astra.agent.parse.actions import SENTINEL
from astra.base.threads import background
from astra.events import RunFinished
from astra.frontends.console.ci_commands import escape_ci_commands
from astra.frontends.console.reports import as_junit, as_markdown
from astra.frontends.evals.scripted_model import act
from astra.info import Info, Verification
from tests.action.runner import HOSTILE, commands_in

FILES = ["-o", "out/run.json", "--patch", "out/fix.patch", "--summary", "out/summary.md", "--junit", "out/junit.xml"]

pieces = [
    "::",
    ":",
    "#",
    "##[",
    "vso[",
    "\n",
    " ",
    "\xa0",
    "```",
    "~~~",
    "<b>",
    "]]>",
    "\0",
    "\x1b",
    "\ud800",
    "\uffff",
]
nasty = st.lists(st.sampled_from(pieces) | st.text(max_size=3)).map("".join)


@given(nasty)
def test_no_text_is_a_command(text):
    assert not commands_in(escape_ci_commands(text.replace("\r", "")))


def test_ordinary_text_is_left_alone():
    text = "tests/a.py::test_b\n## Title [link]\n  : x\n"
    assert escape_ci_commands(text) == text


@given(nasty)
def test_no_text_leaves_its_place_in_a_report(text):
    verdict = Verification(state="failed", check=f"c{text}", detail=text, failures=[text])
    end = RunFinished("id", 4, text, Info(task=text, submission=text, exit_status="Failed", verification=verdict))
    suite = ElementTree.fromstring(as_junit(end).encode())[0]
    assert (suite.get("tests"), suite.get("failures"), len(suite)) == ("3", "3", 3)
    for token in MarkdownIt().parse(as_markdown(end)):
        assert token.type in ("heading_open", "heading_close", "fence", "inline")
        assert token.type != "inline" or token.content in ("❌ astra: Failed", "Report", "The check's output", "Task")


def left_behind(astra, status):
    """Check that all four output files agree, and return the patch and the task's JUnit case."""
    out = astra.workspace / "out"
    run = json.loads((out / "run.json").read_text())
    assert (run["trajectory_format"], run["info"]["exit_status"]) == ("astra-1", status)
    assert f"astra: {status}\n" in (out / "summary.md").read_text()
    return (out / "fix.patch").read_text(), ElementTree.parse(out / "junit.xml").find("*/testcase")


@pytest.mark.parametrize("flags", [[], ["--json"]], ids=["plain", "json"])
def test_a_run_leaves_its_files_and_issues_no_command(astra, flags):
    astra.write({"hostile.txt": HOSTILE})
    replies = [act("cat hostile.txt; echo new >a.txt", HOSTILE), act(f"echo {SENTINEL}; cat hostile.txt")]
    done = astra.run(*replies, flags=[*FILES, "--verify", "cat hostile.txt", *flags])
    patch, case = left_behind(astra, "Submitted")
    assert (done.code, re.findall(r"diff --git a/(\S+)", patch), case.find("failure")) == (0, ["a.txt"], None)
    assert "add-mask" in done.out
    assert not commands_in(done.out + done.err)
    if flags:
        assert json.loads(done.out.splitlines()[-1])["info"]["submission"].strip() == HOSTILE.strip()


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        (["-t", "x", "--steps", "many"], "UsageError", "--steps"),
        (["-t", "x", "--no-such-flag##[error]", "-verbose"], "UsageError", "No such option"),
        (["-f", "absent.txt"], "UsageError", "absent.txt"),
        (["-t", "x", "-C", "absent"], "UsageError", "not a folder"),
        (["-t", "x", "-m", "openai/any"], "UsageError", "no API key"),
        (["-t", "x", "-m", "any", "--base-url", "http://127.0.0.1:9"], "SandboxError", "No Docker engine"),
    ],
)
def test_a_run_that_cannot_start_leaves_them_too(astra, tmp_path, words, status, cause):
    astra.env["DOCKER_HOST"] = f"unix://{tmp_path}/absent.sock"
    astra.write({"out/fix.patch": "From an earlier run."})
    done = astra("sandbox", *words, *FILES)
    patch, case = left_behind(astra, status)
    assert (done.code, patch) == (2 if status == "UsageError" else 3, "")
    assert cause in case.find("error").get("message")
    assert cause in done.err
    assert not commands_in(done.err)
    assert [path.name for path in astra.workspace.iterdir()] == ["out"]


def test_sigterm_in_an_action_keeps_the_work_and_the_session(astra):
    def terminate():
        astra.wait_for("ready")
        astra.process.send_signal(signal.SIGTERM)

    background(terminate)
    done = astra.run(act("echo half >a.txt; mkdir ready; sleep 600"), flags=FILES)
    patch, case = left_behind(astra, "Terminated")
    assert (done.code, patch[-6:]) == (143, "+half\n")
    assert "SIGTERM" in case.find("error").get("message")
    assert astra.resume(flags=FILES).code == 0
    assert left_behind(astra, "Submitted")[0] == patch


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_while_waiting_for_the_task(astra, tmp_path, number):
    def terminate():
        with open(tmp_path / "pipe", "w"):  # This returns once astra has opened the other end.
            astra.process.send_signal(number)
            astra.process.wait()

    os.mkfifo(tmp_path / "pipe")
    background(terminate)
    assert astra("sandbox", "-f", tmp_path / "pipe", *FILES).code == 143
    assert left_behind(astra, "Terminated")[0] == ""
