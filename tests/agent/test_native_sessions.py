"""Several native calls to a reply, through the command and the real engine."""

import json
import zipfile

from astra.frontends.evals.scripted_model import call
from tests.bundles.commands import exported, replayed, verdicts
from tests.sandbox.exec.test_images import png

TOOLS = ["--protocol", "tools"]


def edit(path, old, new):
    return ("edit", {"path": path, "old": old, "new": new})


def terminal(operation, text=""):
    return ("terminal", {"operation": operation, "id": "sh", "text": text})


def results(request):
    return [message["content"] for message in request.json["messages"] if message["role"] == "tool"]


def test_every_tool_works_and_the_run_is_exported_and_replayed(astra, tmp_path):
    (astra.workspace / "a.png").write_bytes(png(3, 2))
    (tmp_path / "mine.png").write_bytes(png(5, 5))
    text = "Title\n=======\nEOF\n$HOME `id`\n"
    files = call(edit("new/my file", "", text), edit("new/my file", "Title", "<b>"), "cat new/*")
    looks = call(("view_image", {"path": "a.png"}), terminal("start", "cat"), terminal("send", "hi"), terminal("stop"))
    flags = [*TOOLS, "--attach", tmp_path / "mine.png", "--verify", "true"]

    run = astra.run(files, looks, "Run:\n```bash\ntouch never\n```", flags=flags)

    assert (run.code, run.out) == (0, "Run:\n```bash\ntouch never\n```\n"), run.err
    assert (astra.workspace / "new/my file").read_text() == text.replace("Title", "<b>")
    assert all("<returncode>0" in result for result in results(run.requests[2]))
    assert "hi" in results(run.requests[2])[5]
    assert [request.body.count(b"data:image/png;base64,") for request in run.requests] == [1, 1, 2]
    stored = [image["name"] for each in astra.trajectory()["messages"] for image in each["extra"].get("images", ())]
    assert stored == ["mine.png", "a.png"]

    exported(astra, tmp_path / "run.astra")
    with zipfile.ZipFile(tmp_path / "run.astra") as bundle:  # Version 0.1 must know that it is too old to read this.
        assert json.loads(bundle.read("manifest.json"))["version"] == 2
    report = replayed(astra, tmp_path / "run.astra")
    assert verdicts(report) == [*[(1, "action", "same")] * 3, *[(2, "action", "same")] * 4, (3, "check", "same")], (
        report
    )
    exported(astra, tmp_path / "run.html", "--html")
    page = (tmp_path / "run.html").read_text()
    assert (page.count('class="action"'), "<b>" in page) == (8, False)


def test_after_a_kill_each_call_is_accounted_for_and_none_runs_again(astra, tmp_path):
    astra.kill_when("begun", call("echo 1 >>log", "echo 2 >>log; touch begun; sleep 60", "echo 3 >>log"), flags=TOOLS)

    resumed = astra.resume("Done.")

    done, cut_off, never = results(resumed.requests[0])
    assert ("<returncode>0" in done, "result is unknown" in cut_off, "did not run" in never) == (True, True, True)
    assert (resumed.code, (astra.workspace / "log").read_text()) == (0, "1\n2\n")
    exported(astra, tmp_path / "run.astra")
    assert verdicts(replayed(astra, tmp_path / "run.astra")) == [(1, "action", "same"), (1, "action", "skipped")]


def test_a_fork_and_a_rewind_keep_a_step_whole(astra):
    astra.run(call("touch a", "touch b /tmp/b"), call("touch c", "rm a /tmp/b"), "Done.", flags=TOOLS)
    session, look = astra.sessions()[0]["id"], call("echo * /tmp/b*")

    forked = astra.scripted(["fork", session, "--step", 1, "-t", "Look."], [look, "Seen."])
    assert astra("rewind", session, "--step", 1, "--yes").code == 0
    rewound = astra.resume(look, "Seen.", session=session)

    for run in (forked, rewound):
        assert len(results(run.requests[0])) == 2
        assert "touch c" not in json.dumps(run.requests[0].json)
        assert "a b /tmp/b\n" in run.seen(1)
