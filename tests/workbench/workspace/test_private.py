"""What stays on its own side: dependencies, caches, what a check built, and data that is too large."""

import pytest

from astra.frontends.evals.scripted_model import act
from astra.workbench.guard import budget
from tests.driver import git
from tests.workbench.workspace.user import MORE, changed_paths, names, opened, texts


def sparse(path, size):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.truncate(size)


def test_dependency_and_cache_folders_are_known_by_evidence_on_either_side(astra):
    astra.commit({"crate/Cargo.toml": "", "vendored/node_modules/kept": "tracked\n"})
    hosts = ["env/pyvenv.cfg", "env/lib", "c/CACHEDIR.TAG", "node_modules/m", "__pycache__/p", "crate/target/t"]
    astra.write(dict.fromkeys(hosts, "host's"))
    before = texts(astra.workspace)
    made = "env/lib c/x node_modules/m __pycache__/p crate/target/t own/pyvenv.cfg own/lib out/CACHEDIR.TAG out/x"
    with opened(astra) as sandbox:
        found = sandbox("find . -name .git -prune -o -type f -print | sort")
        assert found == "./crate/Cargo.toml\n./vendored/node_modules/kept\n"
        sandbox(f"for f in {made} vendored/node_modules/kept; do mkdir -p $(dirname $f); echo in >$f; done")
    assert texts(astra.workspace) == before | {"vendored/node_modules/kept": "in\n"}
    assert changed_paths(astra) == ["vendored/node_modules/kept"]
    assert "in\nin\nin\n" in astra.resume(act("cat env/lib node_modules/m own/lib"), flags=MORE).seen(1)


def test_a_data_folder_called_target_is_the_projects(astra):
    astra.write({"data/target/labels": "only copy"})
    with opened(astra) as sandbox:
        assert sandbox("mv data corpus; cat corpus/target/labels") == "only copy"
    assert texts(astra.workspace) == {"corpus/target/labels": "only copy"}
    assert astra("undo", "last", "--yes").code == 0
    assert texts(astra.workspace) == {"data/target/labels": "only copy"}


def test_a_marker_that_the_agent_adds_hides_nothing(astra):
    files = {"src/a": "a\n", "lib/a": "a\n", "target/a": "a\n"}
    astra.write(files)
    with opened(astra) as sandbox:
        sandbox("touch src/CACHEDIR.TAG lib/pyvenv.cfg Cargo.toml; echo agent | tee src/a lib/a >target/a")
        assert texts(astra.workspace) == dict.fromkeys(files, "agent\n") | {"Cargo.toml": ""}
    assert set(files) <= set(changed_paths(astra))
    assert astra("undo", "last", "--yes").code == 0
    assert texts(astra.workspace) == files


def test_a_folder_that_is_renamed_to_a_private_name_comes_back_with_undo(astra):
    astra.write({"data/a": "a", "web/node_modules/m": "host's", "web/b": "b"})
    before = texts(astra.workspace)
    with opened(astra) as sandbox:
        sandbox("mv data __pycache__; mv web site")
    assert texts(astra.workspace) == {"site/b": "b", "web/node_modules/m": "host's"}
    assert astra("undo", "last", "--yes").code == 0
    assert texts(astra.workspace) == before


@pytest.mark.slow
def test_what_only_a_check_or_a_setup_wrote_stays_until_it_is_named(astra):
    astra.commit({"a": "a\n", "lock": "old\n"})
    check = "mkdir -p out; echo built | tee out/bin report >lock"
    run = astra.run(act("echo b >a"), flags=["--verify", check, "--setup", "echo made >generated"])
    assert (run.code, texts(astra.workspace)) == (0, {"a": "b\n", "lock": "built\n"})
    assert changed_paths(astra) == ["a", "lock"]
    assert astra("apply", "last", "out/bin", "generated", "--yes").code == 0
    assert names(astra.workspace) == ["a", "generated", "lock", "out", "out/bin"]
    assert astra("undo", "last", "--yes").code == 0
    assert names(astra.workspace) == ["a", "lock"]


def test_ignored_files_come_out_but_are_listed_apart_and_left_out_of_a_patch(astra, tmp_path):
    astra.commit({"kept.log": "a\n"})
    astra.commit({".gitignore": "*.log\ndist/\n"})
    astra.write({".git/info/exclude": "local\n", "old.log": "old\n"})
    make = "mkdir dist; echo agent | tee kept.log new.log dist/x local >plain; rm old.log"
    astra.run(act(make), flags=["--patch", tmp_path / "patch"])
    assert names(astra.workspace) == [".gitignore", "dist", "dist/x", "kept.log", "local", "new.log", "plain"]
    patch, listed = astra("diff", "last").out.split("# Ignored by git, and so left out of a patch:\n")
    assert patch == (tmp_path / "patch").read_text()
    assert [line.split()[-1] for line in patch.splitlines() if line.startswith("diff")] == ["b/kept.log", "b/plain"]
    assert listed.replace("#", "").split() == ["new", "dist/x", "new", "local", "new", "new.log", "deleted", "old.log"]


@pytest.mark.slow
def test_a_large_database_is_writable_and_one_that_is_added_later_comes_back(astra):
    size = 140 << 20
    sparse(astra.workspace / "app.db", size)
    with opened(astra) as sandbox:
        sparse(astra.workspace / "later.db", size + 1)
        assert sandbox("echo row >>app.db && rm later.db && echo ok") == "ok\n"
        assert (names(astra.workspace), (astra.workspace / "app.db").stat().st_size) == (["app.db"], size + 4)
    assert astra("undo", "last", "--yes").code == 0
    assert [(astra.workspace / name).stat().st_size for name in ("app.db", "later.db")] == [size, size + 1]


@pytest.mark.parametrize("mount", [False, True])
def test_data_past_the_budget_is_read_only_or_absent(astra, monkeypatch, mount):
    monkeypatch.setattr(budget, "BUDGET", 1 << 20)
    astra.commit({"a": "a\n"})
    sparse(astra.workspace / "data/big.bin", 3 << 20)
    astra.write({f"many/{n}": "row" for n in range(300)} | {"notes": "n\n"})
    with opened(astra, mount=mount) as sandbox:
        assert ": data, " in sandbox.notices
        assert "many." in sandbox.notices
        assert sandbox("stat -c %s data/big.bin; cat notes; ls many 2>&- | wc -l") == f"{3 << 20}\nn\n{300 * mount}\n"
        assert "Read-only" in sandbox("echo x >data/big.bin")
        sandbox("rm -rf data many; mkdir many; echo agent >many/1")
    assert (astra.workspace / "data/big.bin").stat().st_size == 3 << 20
    assert [path.read_text() for path in (astra.workspace / "many").iterdir()] == ["row"] * 300
    assert changed_paths(astra) == []


def test_the_model_is_told_of_a_file_that_is_too_large(astra):
    sparse(astra.workspace / "huge.bin", 3 << 30)
    run = astra.run(act("stat -c %s huge.bin; rm huge.bin; echo >huge.bin"))
    assert run.code == 0
    assert all("huge.bin. It is there read-only." in text for text in (run.err, run.seen(0)))
    assert f"{3 << 30}\n" in run.seen(1)
    assert (astra.workspace / "huge.bin").stat().st_size == 3 << 30


def test_a_link_stands_for_a_build_folder_only_beside_its_manifest(astra):
    astra.commit({"crate/Cargo.toml": "", "data/real": "real"})
    with opened(astra) as sandbox:
        sandbox("ln -s /tmp crate/target; ln -s real data/target")
        assert sandbox("cat data/target") == "real"
    assert names(astra.workspace) == ["crate", "crate/Cargo.toml", "data", "data/real", "data/target"]


def test_a_folder_that_the_user_starts_to_track_is_no_longer_a_cache(astra):
    astra.commit({"Cargo.toml": ""})
    astra.write({"target/kept": "user\n"})
    with opened(astra) as sandbox:
        sandbox("mkdir target; echo built >target/bin")
        git(astra.workspace, "add", "-f", "target/kept")
        assert sandbox("cat target/kept") == "user\n"
    assert texts(astra.workspace) == {"Cargo.toml": "", "target/kept": "user\n"}


def test_work_that_cannot_come_out_because_of_the_users_cache_is_named(astra):
    astra.write({"out/CACHEDIR.TAG": "", "a": ""})
    with opened(astra) as sandbox:
        sandbox("mkdir out; echo work >out/report")
    assert "out/report" in sandbox.notices


def test_other_version_control_stays_on_its_side(astra):
    astra.write({".hg/hgrc": "password", ".jj/repo/config.toml": "password", "a": ""})
    before = texts(astra.workspace)
    with opened(astra) as sandbox:
        assert sandbox("ls -A; mkdir .hg .sl; echo hook | tee .hg/hgrc >.sl/config") == "a\n"
    assert texts(astra.workspace) == before


def test_a_file_that_the_agent_writes_after_a_check_did_comes_out(astra):
    astra.commit({"a": "a\n"})
    build = "echo built >generated"
    run = astra.run(act(f"echo b >a; {build}"), flags=["--setup", build])
    assert (run.code, texts(astra.workspace)) == (0, {"a": "b\n", "generated": "built\n"})
