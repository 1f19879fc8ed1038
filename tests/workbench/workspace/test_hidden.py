"""Untracked credentials go in as empty files, and nothing that the agent does reaches the real ones."""

import os
import socket
import zipfile

from astra.frontends.evals.scripted_model import act
from tests.driver import git
from tests.workbench.workspace.user import MORE, SECRET, beside, changed_paths, files_holding, opened, save, texts

TOKEN = "ghp_" + "aB3dE5" * 6


def test_credentials_reach_neither_the_model_nor_the_store_nor_a_bundle(astra, tmp_path):
    astra.commit({".env.example": "shown-tracked", ".envs/README": "shown-readme", ".gitignore": "*.json\n"})
    named = [".env", "a/b/.ENV.local", ".envs/prod/.db", "prod.env", ".env~", "id_rsa", ".npmrc", "x.tfvars", "real"]
    by_content = {
        "notes.json": f"{SECRET} {TOKEN}",
        "deploy.py": f"def private_function():\n    return '{SECRET} {TOKEN}'\n",
        "a/AGENTS.md": f"{SECRET} {TOKEN}",
        "AGENTS.md": f"{SECRET} {TOKEN}",
    }
    astra.write(dict.fromkeys(named, SECRET) | by_content | {".env.test": "shown-exposed"})
    (astra.workspace / ".env.link").symlink_to("real")
    (astra.workspace / "CLAUDE.md").symlink_to(".env")
    before = texts(astra.workspace)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(astra.workspace / "s"))
        run = astra.run(
            act("grep -r . .env* a [b-z]* id_rsa .npmrc; [ -S s ] || echo no socket; echo x | tee .env >a/f"),
            act("true"),
            flags=["--expose", ".env.test", "-t", "Mend private_func in deploy.py."],
        )
    assert SECRET not in run.all_seen
    assert "private_function" not in run.all_seen
    assert all(text in run.seen(1) for text in ("shown-tracked", "shown-readme", "shown-exposed", "no socket"))
    assert "What you write to .env stays in the sandbox" in run.all_seen
    assert "Hid 14 untracked credentials" in run.err
    assert texts(astra.workspace) == before | {"a/f": "x\n"}
    assert files_holding(SECRET, astra.home) == []
    assert astra("export", "last", "-o", tmp_path / "run.astra").code == 0
    with zipfile.ZipFile(tmp_path / "run.astra") as bundle:
        assert not any(SECRET.encode() in bundle.read(name) for name in bundle.namelist())


def test_one_that_is_made_or_saved_during_a_run_reaches_neither_an_action_nor_a_fork(astra):
    astra.write({"a/.env": "old", "notes": "plain\n"})
    secrets = {"a/.env": SECRET, ".env": SECRET, "notes": f"{SECRET} {TOKEN}"}
    look = act("wc -c .env a/.env notes; cat .env a/.env notes")
    run = astra.run(beside(astra, lambda: save(astra, secrets), "true"), look)
    assert "0 total" in run.seen(2)
    fork = astra.scripted(["fork", "last", "--step", 2, "-t", "Look."], [look])
    assert SECRET not in run.all_seen + fork.all_seen
    assert texts(astra.workspace) == secrets
    assert files_holding(SECRET, astra.home) == []


def test_the_real_file_outlasts_whatever_happens_to_its_folder(astra):
    astra.commit({"public/.env": "shown", "config/a": "a", "gone/a": "a", "shape/a": "a"})
    secrets = {"config/.env": SECRET, "gone/.env": SECRET, "gone/notes": TOKEN, "moves/.env": SECRET}
    astra.write(secrets)
    with opened(astra) as sandbox:
        (astra.workspace / "moves").rename(astra.workspace / "moved")
        assert sandbox("cat moved/.env; ls") == "config\ngone\nmoved\npublic\nshape\n"
        sandbox("mv gone/notes renamed; rm -r gone; mv public old; mv config public")
        assert SECRET not in sandbox("cat */.env")
    secrets["moved/.env"] = secrets.pop("moves/.env")
    found = texts(astra.workspace)
    assert {name: found[name] for name in secrets} == secrets
    assert "renamed" not in found
    assert astra("undo", "last", "--yes").code == 0
    assert texts(astra.workspace) == secrets | {"public/.env": "shown", "config/a": "a", "gone/a": "a", "shape/a": "a"}


def test_the_agent_cannot_reveal_or_hide_a_file_through_a_link(astra):
    (astra.workspace / ".env").symlink_to("way/values")
    (astra.workspace / "way").symlink_to("local")
    astra.commit({"a.txt": "a"})
    astra.write({"local/values": SECRET, "src/new.py": "shown"})
    with opened(astra) as sandbox:
        sandbox("rm .env way; ln -s src .env.d")
        assert sandbox("cat local/values src/new.py") == "shown"
    assert (astra.workspace / ".env").read_text() == SECRET


def test_a_stand_in_neither_comes_out_nor_is_committed(astra, image):
    astra.commit({"config/a": "a"})
    astra.write({"config/.env": SECRET, "notes": TOKEN})
    with opened(astra, image=image) as sandbox:
        assert sandbox("git status --porcelain") == ""
        sandbox("cp -r config twin; mv config moved; git add -Af .; git commit -qm Agent")
    assert git(astra.workspace, "ls-tree", "-r", "--name-only", f"astra/{sandbox.id}").split() == ["moved/a", "twin/a"]
    assert texts(astra.workspace) == {"config/.env": SECRET, "notes": TOKEN, "moved/a": "a", "twin/a": "a"}


def test_the_agents_own_is_visible_until_the_user_edits_it(astra):
    with opened(astra) as sandbox:
        sandbox("echo agents | tee .env >b.env")
        assert sandbox("cat .env") == "agents\n"
        save(astra, {"b.env": SECRET})
        assert sandbox("cat b.env") == ""
    assert "<output>\nagents\n</output>" in astra.resume(act("cat .env b.env"), flags=MORE).seen(1)
    astra.write({".env": SECRET})
    assert SECRET not in astra.resume(act("cat .env; echo again >.env"), flags=MORE).all_seen
    astra("undo", "last", "--yes")
    assert texts(astra.workspace) == {".env": SECRET, "b.env": SECRET}
    assert files_holding(SECRET, astra.home) == []


def test_tracked_means_in_the_users_index(astra, image):
    astra.commit({"a": ""})
    astra.write({".env": SECRET})
    with opened(astra, image=image) as sandbox:
        sandbox("git add -f .env; git commit -qnm Agent")
        assert sandbox("cat .env") == ""
        git(astra.workspace, "add", ".env")
        assert sandbox("cat .env") == SECRET
        git(astra.workspace, "rm", "-q", "--cached", ".env")
        assert sandbox("cat .env") == ""
    assert (astra.workspace / ".env").read_text() == SECRET
    assert changed_paths(astra) == []


def test_a_link_that_the_agent_makes_gives_it_nothing(astra):
    astra.write({".env": SECRET, "src/a": "a\n"})
    with opened(astra) as sandbox:
        sandbox("ln -s .env AGENTS.md; ln .env hard")
        assert sandbox("cat AGENTS.md hard src/a") == "a\n"
    assert os.readlink(astra.workspace / "AGENTS.md") == ".env"
    run = astra.run(act("cat AGENTS.md src/a"))
    assert SECRET not in run.all_seen
    assert "<output>\na\n" in run.seen(1)


def test_a_large_file_with_a_token_that_the_agent_wrote_stays_visible_to_it(astra):
    with opened(astra) as sandbox:
        sandbox(f"(echo {TOKEN}; seq 400000) >fixture")
        assert sandbox("true") + sandbox("wc -l <fixture") == "400001\n"
    assert changed_paths(astra) == ["fixture"]


def test_a_new_empty_file_is_not_taken_for_a_stand_in_of_the_same_name(astra):
    astra.write({"old/__init__.py": f"key = '{TOKEN}'\n"})
    with opened(astra) as sandbox:
        sandbox("mkdir new; touch new/__init__.py")
    assert texts(astra.workspace)["new/__init__.py"] == ""


def test_the_user_is_told_when_the_agent_writes_to_a_stand_in(astra):
    astra.write({".env": SECRET})
    with opened(astra) as sandbox:
        sandbox("echo PORT=1 >>.env")
    assert "The agent wrote to its empty .env, and yours stays as it is" in sandbox.notices
