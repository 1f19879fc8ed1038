"""`astra apply` writes everything or nothing."""

import pytest

from astra.cli import common, history
from astra.storage.trees import writer
from tests.workbench.landing.support import edit


@pytest.fixture
def clashing(project):
    project.start()
    project.agent(f"{edit('a', 5, 'agent')}; {edit('a', 15, 'clean')}; echo new >b; echo 1 >both", on_copy=True)
    project.user(f"{edit('a', 5, 'mine')}; echo 2 >both")
    return project


def test_a_clash_writes_nothing_and_names_the_flag(clashing):
    before = clashing.snapshot()
    done = clashing.astra("apply", "--yes")
    assert (done.code, clashing.snapshot()) == (1, before)
    assert f"astra apply {clashing.id} --markers" in done.err


def test_markers_show_both_sides_and_their_resolution_is_the_users(clashing):
    done = clashing.astra("apply", "--yes", "--markers")
    assert done.code == 1
    assert "Resolve the conflict markers in a, both." in done.err
    markers = ["<<<<<<< yours", "mine", "=======", "agent", ">>>>>>> agent"]
    assert (clashing.added("diff"), clashing.status) == ([*markers, "clean"], [" M a", "?? b", "?? both"])
    clashing.user("echo resolved >a")
    assert "nothing to change" in clashing.astra("apply", "--yes").err


@pytest.mark.parametrize("answer", [True, False])
def test_a_terminal_is_asked_about_markers(clashing, monkeypatch, answer):
    asked = []
    for module in (common, history):
        monkeypatch.setattr(module, "has_terminal", lambda: True)
    monkeypatch.setattr(common, "ask", lambda question: asked.append(question) or answer)
    clashing.astra("apply")
    assert asked == ["Apply it with conflict markers?"]
    assert ("<<<<<<<" in (clashing.folder / "a").read_text()) == (clashing.folder / "b").exists() == answer


def test_a_clash_that_markers_cannot_show_goes_on_waiting(project):
    project.start()
    project.agent("printf 'agent\\0' >a; rm z; echo new >b", on_copy=True)
    project.user("printf 'mine\\0' >a; echo mine >>z")
    assert project.astra("apply", "--yes", "--markers").code == 1
    assert ((project.folder / "a").read_text(), project.status) == ("mine\0", [" M a", " M z", "?? b"])
    project.user("git checkout -q .")
    assert project.astra("apply", "--yes").code == 0
    assert ((project.folder / "a").read_text(), project.status) == ("agent\0", [" M a", " D z", "?? b"])


def test_a_write_that_fails_takes_back_the_others(project, monkeypatch):
    def put(self, folder, name, change):
        if change.path == "z":
            raise PermissionError(13, "Permission denied")
        return real(self, folder, name, change)

    project.start()
    project.agent("echo 1 >>a; echo 1 >>z; mkdir d; echo new >d/b", on_copy=True)
    real, diff = writer._Writer.put, project.astra("diff").out
    with monkeypatch.context() as patch:
        patch.setattr(writer._Writer, "put", put)
        done = project.astra("apply", "--yes")
    assert (done.code, project.status, project.astra("diff").out) == (1, [], diff)
    assert "Nothing was changed" in done.err
    assert project.astra("apply", "--yes").code == 0
    assert project.status == [" M a", " M z", "?? d/"]
