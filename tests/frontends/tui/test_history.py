"""/undo, /redo, /rewind and !COMMAND in the real app. The container is the fake one, except where git is needed."""

import json

import pytest

from astra.agent.parse.actions import SENTINEL
from astra.frontends.evals.scripted_model import act
from astra.workbench.history.retention import thin
from astra.workbench.history.timeline import Timeline
from astra.workbench.home import Home
from tests.driver import git
from tests.frontends.tui.support import opened, piloted

LINES = "".join(f"{number}\n" for number in range(9))


def files(user):
    return {path.name: path.read_text() for path in user.workspace.iterdir() if path.is_file()}


async def agree(screen, command, question):
    """Send a command, say yes to its card, and return that card."""
    await screen.send(command)
    card = await screen.answer(question, "y")
    await screen.idle()
    return card


async def rewind_to(screen, typed):
    await screen.send("/rewind")
    menu = await screen.answer("just before a message", *typed, "enter")
    await screen.answer("Rewind to", "y")
    await screen.idle()
    return menu


@piloted
async def test_undo_goes_back_request_by_request_and_redo_returns(user):
    user.write({"shared": LINES})
    first, second = act("touch a; sed -i s/0/one/ shared"), act("touch b; sed -i s/4/two/ shared")
    async with opened(user, first, "Made a.", second, "Made b.", *["Yes."] * 4, yolo=True) as screen:
        await screen.do("First")
        await screen.do("Second")
        await screen.do("!touch typed")
        await screen.do("Any question")
        user.write({"shared": files(user)["shared"] + "mine\n", "mine": ""})
        everything = files(user)
        assert "nothing to redo" in await screen.do("/redo")
        assert "Usage: /undo" in await screen.do("/undo 2")
        assert "+ one" not in await screen.do("/diff last")

        card = await agree(screen, "/undo", 'Take back "Second"?')
        assert ("delete  b" in card, "delete  a" in card) == (True, False)
        assert files(user) == {"a": "", "typed": "", "mine": "", "shared": f"one{LINES[1:]}mine\n"}
        diff = await screen.do("/diff")
        assert ("+ one" in diff, "+ two" in diff) == (True, False)
        await screen.do("Look")
        assert 'undone your changes to /workspace for "Second".\nFiles that this changed: b, shared.' in screen.told

        await agree(screen, "/undo", 'Take back "First"?')
        assert files(user) == {"typed": "", "mine": "", "shared": f"{LINES}mine\n"}
        assert "nothing to undo" in await screen.do("/undo")
        await agree(screen, "/redo", 'Bring back "First"?')
        await agree(screen, "/redo", 'Bring back "Second"?')
        assert files(user) == everything
        await screen.do("Look again")
        assert screen.told.startswith('The user has brought back your changes for "Second".')

        await agree(screen, "/undo all", "the whole session")
        assert files(user) == {"typed": "", "mine": "", "shared": f"{LINES}mine\n"}
        await agree(screen, "/redo", "Bring back")
        assert files(user) == everything
        await screen.do("Once more")
        assert screen.told.startswith("<task>")


@piloted
async def test_a_job_outlives_an_undo_and_cannot_keep_it_from_going_on(user, fake_containers):
    job = "while :; do cat a b c >seen.new 2>/dev/null; cmp -s seen.new seen || cp seen.new seen; sleep 0.02; done"
    script = [act("echo 1 >a"), "Done.", act(f"echo 2 >b; ({job.replace('seen.new', '../seen.new')}) &"), "Done."]
    async with opened(user, *script, "Yes.", yolo=True) as screen:
        await screen.do("First")
        await screen.do("Second")
        await screen.until(lambda: files(user).get("seen") == "1\n2\n")
        await screen.do("Any question")
        await screen.do("!true")
        user.write({"c": "3\n"})
        await screen.until(lambda: files(user).get("seen") == "1\n2\n3\n")
        for command in ("/undo", "/undo all", "/rewind 0"):
            await screen.send(command)
            await screen.answer("delete  b", "n")
            await screen.idle()
        await agree(screen, "/undo", '"Second"')
        await screen.until(lambda: files(user).get("seen") == "1\n3\n")
        await agree(screen, "/undo", '"First"')
        assert ("a" in files(user), len(fake_containers), fake_containers[0].has_jobs()) == (False, 1, True)


@piloted
async def test_a_request_that_the_user_wrote_over_stays_and_the_model_is_told(user):
    async with opened(user, act("touch a"), "Done.", act("echo 2 >b"), "Done.", "Yes.", yolo=True) as screen:
        await screen.do("First")
        await screen.do("Second")
        user.write({"b": "mine\n"})
        assert "clash" in await agree(screen, "/undo", '"Second"')
        assert "except for 1 path" in screen.transcript
        await agree(screen, "/undo", '"First"')
        assert files(user) == {"b": "mine\n"}
        await screen.do("Look")
        assert "left as they were, since they have been edited again: b." in screen.told


@piloted
async def test_a_redo_lets_out_no_held_line(user):
    user.write({".vscode/tasks.json": LINES})
    async with opened(user, act("sed -i s/0/one/ .vscode/tasks.json"), "Done.", yolo=True) as screen:
        await screen.do("First")
    assert user("apply", "last", "--yes").code == 0
    async with opened(user, act("sed -i s/8/held/ .vscode/tasks.json"), "Done.", resume="last", yolo=True) as screen:
        await agree(screen, "/undo", '"First"')
        await screen.do("Second")
        await agree(screen, "/redo", '"First"')
    assert "held" not in (user.workspace / ".vscode/tasks.json").read_text()


@piloted
async def test_an_undo_holds_across_a_resume_a_rewind_and_a_fork(user):
    async with opened(user, act("touch a"), "Done.", act("touch b"), "Done.", yolo=True) as screen:
        await screen.do("First")
        await screen.do("Second")
        await agree(screen, "/undo", '"Second"')
        session = screen.chat.active.session.id
    assert user("diff", session, "--stat").out.split()[2:4] == ["a", "1"]
    script = [act("touch c"), "Done.", "Yes.", act("ls"), "Done.", "Yes."]
    async with opened(user, *script, resume=session, yolo=True) as screen:
        assert 'You have undone "Second"' in screen.transcript
        await screen.do("Third\nin two lines")
        menu = await rewind_to(screen, "")
        assert menu.index("Second (undone)") < menu.index("step 3  $ touch b") < menu.index("❯ Third in two lines")  # noqa: RUF001
        assert (screen.app.prompt.text, [*files(user)]) == ("Third\nin two lines", ["a"])
        assert "touch c" not in screen.transcript
        await screen.press("enter")
        await screen.until("Yes.")
        await screen.idle()
        assert 'has undone your changes to /workspace for "Second"' in screen.told

        await screen.do("/fork")
        await screen.do("List")
        assert "<output>\na\n</output>" in screen.told
        await screen.do(f"/resume {session}")
        await agree(screen, "/redo", '"Second"')
        assert sorted(files(user)) == ["a", "b"]

        await rewind_to(screen, "first")
        assert (screen.app.prompt.text, files(user)) == ("First", {})
        await screen.press("enter")
        await screen.until("Yes.")
        assert [message["role"] for message in screen.server.requests[-1].json["messages"]] == ["system", "user"]
        assert screen.told.startswith("<task>\nFirst")


@piloted
async def test_the_users_commands_outlast_a_resume_and_a_rewind_names_those_that_it_takes_back(user):
    async with opened(user, act("touch a"), "Done.", yolo=True) as screen:
        await screen.do("!echo one$((1)) | tee before")
        await screen.do("First")
        await screen.do("!echo two$((2)) | tee after; exit 3")
    async with opened(user, "Yes.", resume="last") as screen:
        places = [screen.transcript.index(text) for text in ("! echo one", "│ one1", "First", "! echo two", "│ two2")]
        assert places == sorted(places)
        await screen.send("/rewind")
        await screen.answer("just before a message", "enter")
        await screen.answer("with ! or /shell: after", "y")
        await screen.idle()
        assert (files(user), "two2" in screen.transcript) == ({"before": "one1\n"}, False)
        await screen.press("enter")
        await screen.until("Yes.")
        assert ("one1" in screen.told, "two2" in screen.told) == (True, False)


@piloted
async def test_the_command_line_takes_back_all_that_is_left(user):
    async with opened(user, act("touch a"), "Done.", act("touch b"), "Done.", yolo=True) as screen:
        await screen.do("First")
        await screen.do("Second")
        await agree(screen, "/undo", '"Second"')
    assert (user("undo", "last", "--yes").code, files(user)) == (0, {})
    assert (user("undo", "last", "--yes").code, files(user)) == (0, {"a": ""})


@piloted
async def test_thinned_requests_are_not_taken_for_one(user):
    async with opened(user, act("touch a"), "Done.", act("touch b"), "Done.", yolo=True) as screen:
        await screen.do("First")
        await screen.do("Second")
    with Home() as home:
        thin(Timeline(home.sessions.load(home.sessions.resolve("last")), home.trees))
    async with opened(user, resume="last") as screen:
        assert "Use /undo all" in await screen.do("/undo")


@piloted
async def test_a_plan_is_shown_again_on_a_resume_and_goes_with_a_rewind(user):
    plan = json.dumps({"goal": "Make a", "steps": [{"action": "Touch it"}]})
    async with opened(user, act(f"echo {SENTINEL}; echo '{plan}'"), plan=True, yolo=True) as screen:
        await screen.do("Think")
    async with opened(user, resume="last") as screen:
        assert "● Goal: Make a" in screen.transcript
        await agree(screen, "/rewind 0", "step 0?")
        assert "no plan yet" in await screen.do("/build")


@pytest.mark.slow
@pytest.mark.parametrize("flags", [{"mount": True}, {"on_copy": True}, {"user": "1234:1234"}], ids=str)
@piloted
async def test_an_undo_reaches_the_running_container_in_each_kind_of_workspace(astra, flags):
    script = [act("echo 1 >a"), "Done.", act("echo 2 >a; mkdir d; touch d/b; sleep 987 &"), "Done."]
    async with opened(astra, *script, yolo=True, **flags) as screen:
        await screen.do("First")
        await screen.do("Second")
        for command, seen in (("/undo", "1\na\n"), ("/redo", "2\na\nd\n")):
            await agree(screen, command, '"Second"')
            await screen.do("!pidof sleep >/dev/null && cat a && ls")
            assert screen.app.feed.steps[-1].output == seen
            assert files(astra) == ({} if "on_copy" in flags else {"a": seen[:2]})


@piloted
async def test_neither_an_undone_task_nor_a_question_is_landed(astra, image):
    astra.commit({"README": "Hello\n"})
    made = "mkdir -p app/__pycache__ app/node_modules; touch app/b app/__pycache__/b.pyc app/node_modules/m"
    second = act(f"{made}; git add app/b; git commit -qm 'Add the app'; sleep 987 &")
    replies = (act("touch a"), "Made a.", act("ls"), "It is empty.", second, "Made b.")
    async with opened(astra, *replies, yolo=True, image=image, verify="test -e a") as screen:
        await screen.do("First")
        await screen.do("What is in it?")
        await screen.do("Second")
        await agree(screen, "/undo", '"Second"')
        assert 'Took back "Second". /redo' in screen.transcript
        assert not (astra.workspace / "app").exists()
        await screen.do("!test ! -e app/b && grep -l 98[7] /proc/*/cmdline | wc -l")
        assert screen.app.feed.steps[-1].output == "1\n"
        await agree(screen, "/land", "Land")
    assert git(astra.workspace, "log", "--format=%B", "--name-only", "main..").split() == ["First", "Made", "a.", "a"]
    text = next(astra.home.glob("state/*/pull-request.md")).read_text()
    assert "## Task\n\nFirst\n\n## " in text
    assert "- `test -e a` passed." in text
