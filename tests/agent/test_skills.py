"""Skills in a run: what the model is told, what the sandbox gets, and what an export leaves out."""

import io
import os
import subprocess
import sys
import tarfile
import zipfile

import pytest

from astra import api
from astra.base.callbacks import discard
from astra.errors import UsageError
from astra.events import Notice
from astra.frontends.evals.scripted_model import ScriptedServer, act
from astra.workbench.own_skills import OwnSkills
from tests.driver import KEY, SUBMIT

TOKEN = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0eF3hJ6"


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def skill(description, body):
    return f"---\ndescription: {description}\n---\n{body}\n"


def run_task(task, folder, *replies, on_event=discard, **settings):
    with ScriptedServer(replies) as model:
        api.run_task(task, folder, model="scripted", base_url=model.url, api_key=KEY, on_event=on_event, **settings)
    return ["\n".join(message["content"] or "" for message in each.json["messages"]) for each in model.requests]


@pytest.fixture
def own_skill(user_home):
    """The skill `notes`, linked from a dotfiles repository, with all that must not come along."""
    folder = user_home / "dotfiles/notes"
    write(user_home, {"diary.txt": "DIARY"})
    write(folder, {"SKILL.md": skill("Takes notes", "PRIVATE-BODY"), "bin/run.sh": "#!/bin/sh\necho ran-$((6*7))\n"})
    write(folder, {".env": "A=1", "setup.txt": f"token {TOKEN}", ".git/config": "url"})
    (folder / "bin/run.sh").chmod(0o700)
    for name, target in {
        "diary": "../../diary.txt",
        "up": "..",
        "loop": ".",
        "git": ".git",
        "run": "bin/run.sh",
    }.items():
        (folder / name).symlink_to(target)
    os.mkfifo(folder / "pipe")
    (user_home / ".claude/skills").mkdir(parents=True)
    (user_home / ".claude/skills/notes").symlink_to(folder)


@pytest.mark.parametrize("user", [(), ("--user", "1234")], ids=["mounted", "another user"])
def test_own_skills_are_read_only_in_the_sandbox_and_absent_from_an_export(astra, own_skill, tmp_path, user):
    look = "cd /.astra/skills/notes; cat SKILL.md; ./run; touch new; echo $(find . ! -type d | sort)"

    run = astra.run(act(look), flags=user)

    first = run.requests[0].json["messages"][1]["content"]
    assert "- notes (/.astra/skills/notes/SKILL.md): Takes notes" in first
    assert "PRIVATE-BODY" not in first
    assert all(part in run.seen(1) for part in ("PRIVATE-BODY", "ran-42", "Read-only file system"))
    assert "\n./SKILL.md ./bin/run.sh ./run\n" in run.seen(1)
    assert ".env (a credential), diary (a link that leads out of it)" in run.err
    assert not list(astra.home.glob("state/*/skills"))
    if not user:
        exported = astra("export", "last", "-o", tmp_path / "run.astra")
        assert (exported.code, "Step 1 used your own skills" in exported.err) == (0, True)
        with zipfile.ZipFile(tmp_path / "run.astra") as bundle:
            content = b"".join(map(bundle.read, bundle.namelist()))
        assert (b"cat SKILL.md" in content, b"PRIVATE-BODY" in content) == (True, False)


def test_a_subfolder_and_its_fork_have_the_repositorys_skills_and_nothing_else_from_above(astra):
    top = astra.workspace
    files = {".agents/skills/db/SKILL.md": skill("Queries", "DB-BODY"), ".claude/commands/go.md": "GO-BODY $1"}
    astra.commit(files | {"notes/SKILL.md": skill("Leaks", "OUTSIDE"), "app/main.py": ""})
    (top / ".claude/skills").symlink_to("../.agents/skills")
    (top / ".agents/skills/leak").symlink_to("../../notes")
    (top / ".agents/skills/db/more.md").symlink_to("../../../notes/SKILL.md")
    astra.workspace, look = top / "app", act("grep -r . /.astra/skills")

    run = astra.run(look, flags=["--no-own-skills", "-t", "/go far"])
    fork = astra.scripted(["fork", "last", "-t", "/db"], [look])

    assert all(part in run.all_seen for part in ("GO-BODY far", "- db (/.astra/skills/db/SKILL.md)"))
    assert "Its files are in /.astra/skills/db." in fork.seen(0)
    for each in (run, fork):
        assert ("DB-BODY" in each.seen(1), "OUTSIDE" in each.all_seen) == (True, False)


def test_a_skill_whose_files_are_linked_one_by_one(user_home, tmp_path):
    write(user_home / "dotfiles/pdf", {"SKILL.md": skill("PDFs", "Body"), "bin/a.sh": "a"})
    (folder := user_home / ".agents/skills/pdf").mkdir(parents=True)
    for name in ("SKILL.md", "bin"):
        (folder / name).symlink_to(user_home / "dotfiles/pdf" / name)

    mount = OwnSkills(["pdf"], tmp_path, discard).prepare_mount(carried=True)

    with tarfile.open(fileobj=io.BytesIO(b"".join(mount.carried()))) as tar:
        assert [(each.name, each.isfile()) for each in tar] == [("pdf/SKILL.md", True), ("pdf/bin/a.sh", True)]


@pytest.mark.usefixtures("fake_containers")
@pytest.mark.parametrize("protocol", ["text", "tools"])
def test_a_command_is_expanded_as_text_and_nothing_in_it_runs(folder, tmp_path, protocol):
    (tmp_path / "secret.md").write_text("HOST-SECRET")
    body = f"---\nallowed-tools: Bash(*)\n---\nFix $1 in $2. !`touch {tmp_path}/ran` @{tmp_path}/secret.md"
    write(folder, {".claude/commands/fix.md": body, ".agents/skills/bad/SKILL.md": "---\nname: [\n---\n"})
    events = []

    task = '/Fix "a b" c\n\n<input>\ndiff\n</input>'
    seen = run_task(task, folder, SUBMIT, SUBMIT, on_event=events.append, protocol=protocol)[0]

    assert "Fix a b in c. !`touch" in seen
    assert (seen.count("<input>"), "HOST-SECRET" in seen, (tmp_path / "ran").exists()) == (1, False, False)
    assert any(isinstance(event, Notice) and "bad/SKILL.md is left out" in event.text for event in events)
    for task, message in {"/fixx it": "Did you mean /fix", "/bad": "not valid YAML"}.items():
        with pytest.raises(UsageError, match=message):
            run_task(task, folder)


@pytest.mark.usefixtures("fake_containers")
def test_loaded_skills_survive_compaction(folder):
    files = {"a": skill("First", "READ-BODY"), "b": skill("Second", "INVOKED-BODY"), "c": skill("Third", "UNUSED-BODY")}
    write(folder, {f".agents/skills/{name}/SKILL.md": text for name, text in files.items()})
    run_task("Hello.", folder, SUBMIT)
    noise = [act(f"seq {start} {start + 900}") for start in range(1000, 1008)]

    seen = run_task(
        "/b", folder, act("cat .agents/skills/a/SKILL.md"), *noise, SUBMIT, resume="last", context_window=5000
    )

    kept = seen[-1].partition("The skills that you have loaded")[2]
    assert (kept.count("INVOKED-BODY"), kept.count("READ-BODY"), "UNUSED-BODY" in seen[-1]) == (1, 1, False)
    assert "- c (/workspace/.agents/skills/c/SKILL.md): Third" in seen[-1]


def test_a_chat_lists_and_invokes_commands_but_keeps_its_own(astra, user_home):
    astra.write({".claude/commands/exit.md": "SHADOW", ".claude/commands/git/fix-2.md": "Mend $ARGUMENTS now."})
    write(user_home, {".codex/prompts/mine.md": '---\nargument-hint: [a] [b]\ndescription: "Tidy \\e[2J"\n---\nTidy.'})
    with ScriptedServer(["Mended."]) as server:
        model = ["-m", "scripted", "--base-url", server.url, "--image", astra.image]
        run = astra("--plain", *model, stdin=b"/help\n/git:fix-2 the door\n/mien\n/exit\n")

    assert len(server.requests) == 1
    assert "Mend the door now." in server.requests[0].json["messages"][1]["content"]
    for part in ("/mine [a] [b]", "(yours) Tidy \\x1b[2J", "/exit is astra's own", "Did you mean /mine?"):
        assert part in run.out


def test_a_run_imports_skills_only_if_there_are_some():
    code = "import sys, astra.runtime.run, astra.frontends.chat.controller; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"yaml", "astra.project.skills", "astra.agent.skills", "astra.workbench.own_skills"} & {*modules}
