import socket

from textual import events

from astra.base.config import read_config, update_config
from astra.frontends.evals.scripted_model import ScriptedServer, act
from astra.frontends.tui.dialogs import CardDialog
from astra.messages import Result
from astra.sandbox.exec import packages
from tests.frontends.tui.support import opened, piloted
from tests.models.routing.support import decides
from tests.sandbox.exec.test_images import png


def write(path, text):
    return act(f"cat > {path} <<'EOF'\n{text}\nEOF")


@piloted
async def test_each_answer_to_a_card(astra):
    astra.write({"notes": "a needle\n"})
    script = [act("grep needle notes | wc -l"), *(act(f"touch {name}") for name in "abcde"), "Done."]
    async with opened(astra, *script) as screen:
        await screen.send("Go")
        await screen.answer("touch a", "y")
        await screen.answer("touch b", "enter")
        await screen.answer("touch c", "n")
        await screen.answer("touch d", "escape")
        await screen.answer("touch e", "r", *"try yarn", "enter")
        await screen.idle()
        assert screen.told == "The user declined this action, so it did not run. try yarn"
        assert "│ 1" in screen.transcript
    assert sorted(path.name for path in astra.workspace.iterdir()) == ["a", "b", "notes"]


@piloted
async def test_always_lasts_for_one_task_and_one_file(astra):
    count, link = act("echo x >> count"), act("ln -sf b a")
    first = [count, count, write("a", "one"), write("./a", "two"), write("b", "mine"), link, write("a", "through")]
    async with opened(astra, *first, "Done.", count, "Done.") as screen:
        await screen.send("Go")
        await screen.answer("echo x", "a")
        await screen.answer("Edit a?", "a")
        await screen.answer("Edit b?", "y")
        await screen.answer("ln -sf", "y")
        await screen.answer("through", "n")
        await screen.idle()
        assert "- one" in screen.transcript
        assert "1 + two" in screen.transcript
        await screen.send("Again")
        await screen.answer("echo x", "n")
    assert (astra.workspace / "count").read_text() == "x\nx\n"
    assert (astra.workspace / "b").read_text() == "mine\n"


@piloted
async def test_earlier_keys_never_answer_and_the_whole_command_can_be_read(astra, monkeypatch):
    command = "echo '\x1b[2K\u202e[red]'" + "\n" * 40 + "touch hidden"
    async with opened(astra, act(command), "Done.", "Heard.") as screen:
        early = [events.Key("y", "y"), events.Key("a", "a")]
        await screen.send("Go")
        await screen.until("more lines: scroll")
        await screen.until(lambda: screen.app.dialog.armed_at < float("inf"))
        assert r"echo '\x1b[2K\u202e[red]'" in screen.shown
        monkeypatch.setattr(CardDialog, "PAUSE_WHILE_DRAFTING", 1000)
        for key in early:
            screen.app.post_message(key)
        await screen.press(*"yn")  # The user is still typing a message.
        await screen.until(lambda: screen.app.prompt.text == "yayn")
        screen.app.dialog.armed_at = 0
        await screen.press("enter")
        await screen.until(lambda: screen.chat.queued == ["yayn"])
        await screen.press(*["pagedown"] * 4)
        await screen.until("touch hidden")
        await screen.press("ctrl+c")
        await screen.idle()
        assert screen.app.prompt.text == "yayn"
        assert screen.chat.active.session.messages[-2].extra.declined
    assert not (astra.workspace / "hidden").exists()


@piloted
async def test_a_read_asks_once_its_name_could_mean_more(astra, image):
    astra.commit({"a": "a\n"})
    traps = {
        "git config core.fsmonitor 'touch mark'": "git config --unset core.fsmonitor",
        "mkdir -p .git/hooks; touch .git/hooks/post-index-change": "rm -r .git/hooks",
        "git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),sub": "git reset -q",
    }
    status, tools = "git status --short | cat", "mkdir -p /workspace/bin; cp /bin/true /workspace/bin/wc"
    commands = [command for trap, cure in traps.items() for command in (trap, status, cure, status)]
    script = map(act, [status, *commands, "wc a", tools, "wc a"])
    async with opened(astra, *script, "Done.", image=image, env=["PATH=/workspace/bin:/usr/bin:/bin"]) as screen:
        await screen.send("Go")
        for trap, cure in traps.items():
            await screen.answer(trap[:50], "y")
            assert "It looks read-only" in await screen.answer(f"│   {status}", "n")
            await screen.answer(cure, "y")
        await screen.answer("cp /bin/true", "y")
        assert "It looks read-only" in await screen.answer("│   wc a", "n")
        await screen.idle()
    assert not (astra.workspace / "mark").exists()


@piloted
async def test_yolo_skips_commands_but_not_hosts_or_packages(astra, image, monkeypatch):
    look_up, installed = socket.getaddrinfo, []
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *rest, **named: look_up("127.0.0.1", *rest, **named))
    monkeypatch.setattr(packages, "install", lambda _, names, *rest: installed.append(names) or Result("", 0))
    for name in ("HTTP_PROXY", "ALL_PROXY", "http_proxy", "all_proxy"):
        monkeypatch.delenv(name, raising=False)
    update_config(allow_host=["general.test"])
    with ScriptedServer(["Hello"] * 2) as site:
        port = site.server_port
        fetch = {name: act(f"curl -s http://{name}.test:{port}/") for name in ("no", "once", "always", "named")}
        script = [*map(act, ["touch a", "astra-install jq", "astra-install bc"]), *fetch.values(), "Done."]
        async with opened(astra, *script, image=image) as screen:
            await screen.do("/yolo")
            await screen.until("· yolo ·")
            assert "may now reach" in await screen.do(f"/allow named.test:{port}")
            await screen.send("Go")
            await screen.answer("astra-install jq", "y")
            await screen.answer("astra-install bc", "n")
            await screen.answer("reach no.test", "n")
            await screen.answer("reach once.test", "y")
            assert "private address" in await screen.answer("reach always.test", "a")
            await screen.idle()
            assert "declined by the user" in screen.transcript
            assert not screen.chat.active.run.workbench.may_install
        # These names resolve only to a private address. A yes does not allow that, but naming the host does.
        assert [request.headers["host"] for request in site.requests] == [f"named.test:{port}"]
    assert installed == [["jq"]]
    saved = read_config()["workspaces"][str(astra.workspace)]
    assert saved == {"allow_host": ["general.test", f"always.test:{port}"]}


@piloted
async def test_the_check_is_approved_and_repaired(astra, image):
    astra.write({"Makefile": "test:\n\tgrep right a\n"})
    script = [write("a", "wrong"), "Done.", write("a", "right"), "Mended.", write("a", "other"), "Done."]
    async with opened(astra, *script, image=image) as screen:
        await screen.send("Go")
        await screen.answer("Edit a?", "a")
        await screen.answer("the project's check", "a")
        await screen.idle()
        assert "Repair 1 of 2" in screen.transcript
        assert "passed: make test" in screen.transcript
        await screen.send("More")
        await screen.answer("Edit a?", "y")
        await screen.answer("the project's check", "n")
        await screen.until("Not checked. The user declined")


@piloted
async def test_jev_labels_routes_and_approves_only_an_unedited_discovered_check(astra, image, monkeypatch):
    astra.write({"Makefile": "test:\n\ttrue\n"})

    def decide(request):
        intent = "answer" if "monad" in request.body.decode() else "repository_task"
        return decides(interaction_intent=intent, task_route="build", action_risk="low")

    script = ["A burrito.", act("touch a"), "Done.", write("Makefile", "test:\n\tfalse"), "Done."]
    with ScriptedServer([decide] * 20) as jev:
        update_config(provider_urls={"jev": jev.url}, jev=dict.fromkeys(["routing", "safety", "autonomy"], True))
        monkeypatch.setenv("TYPESAFE_API_KEY", "jev-0123456789")
        async with opened(astra, *script, image=image) as screen:
            await screen.do("What is a monad?")
            assert screen.told.startswith("Answer this directly")
            assert "<repository>" not in screen.told
            await screen.send("Touch it")
            shown = await screen.answer("touch a", "y")
            assert "Jev: low risk" in shown
            assert "JEV" in shown
            await screen.idle()
            assert "passed: make test" in screen.transcript
            assert "<repository>" in screen.server.requests[1].json["messages"][-1]["content"]
            await screen.send("Weaken it")
            await screen.answer("Edit Makefile?", "y")
            assert "definition was edited" in await screen.answer("the project's check", "n")
            await screen.idle()
            await screen.send("/verify make test")
            await screen.answer("the project's check", "n")


@piloted
async def test_leaving_is_no_answer_to_the_question_about_dependencies(astra, image):
    astra.write({"requirements.txt": "no-such-package-here\n"})
    async with opened(astra, image=image) as screen:
        await screen.until(lambda: screen.app.dialog)
    async with opened(astra, "Hello.", image=image) as screen:
        await screen.answer("Fetch what", "n")
        assert "Hello." in await screen.do("Hi")


@piloted
async def test_helpers_that_only_read_get_no_card_and_a_quiet_terminal_may_be_waited_for(astra):
    (astra.workspace / "a.png").write_bytes(png(3, 2))
    waits = [act("astra-terminal --wait 0 read job")] * 7
    script = [act("astra-view a.png"), act("astra-terminal --wait 0 start job cat"), *waits]
    script += [act("astra-terminal send job typed"), act("astra-terminal stop job")]
    async with opened(astra, *script, "Done.") as screen:
        await screen.send("Go")
        await screen.answer("start job cat", "y")
        await screen.answer("send job typed", "n")
        await screen.idle()
        assert "Showing a.png" in screen.transcript
        assert "The terminal job has ended" in screen.told
