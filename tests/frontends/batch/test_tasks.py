import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from astra.base.config import update_config
from astra.errors import UsageError
from astra.frontends.batch.batch import Batch
from astra.frontends.batch.results import file_name
from astra.frontends.batch.tasks import read_tasks


@pytest.fixture
def read(tmp_path):
    def read(data, **defaults):
        (tmp_path / "tasks.jsonl").write_bytes(data if isinstance(data, bytes) else data.encode())
        return read_tasks(tmp_path / "tasks.jsonl", **{"workspace": tmp_path} | defaults)

    return read


def test_a_file_as_people_save_it_reads_like_a_clean_one(read):
    clean = read('{"id": "7", "task": "Fix\u2028it"}\n{"task": "Test"}\n')
    assert (
        read('\ufeff\r\n{" ID": 7, "Task": "Fix\u2028it", "image": ""}\r\n \t\r\n{"task": "Test", "verify": null}')
        == clean
    )
    assert [task.id for task in clean] == ["7", "task-2"]


def test_a_workspace_counts_from_the_file(read, tmp_path):
    (tmp_path / "project").mkdir()
    assert read('{"task": "x", "workspace": "project"}')[0].workspace == str(tmp_path / "project")


def test_every_bad_line_is_named(read):
    lines = {
        '{"id": "a", "task": "fine"}': None,
        "": None,
        '{"task": "cut': "not JSON",
        '["task"]': "JSON array",
        '"task"': "one object",
        '{"id": "b"}': '"task" is missing',
        '{"tsak": "x"}': "no key 'tsak'",
        '{"id": "A", "task": "x"}': "taken by line 1",
        '{"task": "x", "workspace": "nowhere"}': "not a folder",
        '{"task": "x", "workspace": "/"}': "whole home",
        '{"task": "x", "network": "public"}': "no key 'network'",
        '{"task": "x", "repository": "app"}': "full path",
        '{"task": "x", "repository": "/app", "workspace": "."}': "not both",
        '{"instance_id": "c"}': '"problem_statement" is missing',
        '{"task": ["x"]}': '"task" is not valid',
        '{"task": "\\ud800"}': "not valid",
        '{"task": "x", "\\ud800": 1}': "key",
        '{"a":' * 100_000: "nested",
    }
    with pytest.raises(UsageError) as caught:
        read("\n".join(lines))
    faults = [(number, fault) for number, fault in enumerate(lines.values(), 1) if fault]
    for told, (number, fault) in zip(str(caught.value).splitlines()[1:], faults, strict=True):
        assert told.startswith(f"  line {number}: ")
        assert fault in told


@pytest.mark.parametrize(
    ("data", "cause"),
    [(b"\n", "no tasks"), ('{"task": "x"}'.encode("utf-16"), "UTF-8"), (b"x" * (17 << 20), "longer than")],
    ids=["empty", "utf-16", "huge"],
)
def test_a_file_that_cannot_be_used_says_why(read, data, cause):
    with pytest.raises(UsageError, match=cause):
        read(data)


def test_an_instance_gives_its_problem_and_nothing_of_its_answer(read):
    row = {"instance_id": "Org__Repo-12", "problem_statement": "Broken", "patch": "GOLD", "workspace": "/etc"}
    (task,) = read(json.dumps(row))
    assert (task.id, task.task, task.repository, task.workspace) == ("Org__Repo-12", "Broken", "/testbed", None)
    assert task.image == "swebench/sweb.eval.x86_64.org_1776_repo-12:latest"
    assert "GOLD" not in task.model_dump_json()
    assert read(json.dumps(row), image="given")[0].image == "given"
    assert read(json.dumps(row | {"image_name": "own"}), image="given")[0].image == "own"


@given(st.text(min_size=1) | st.from_regex(r"[./~a-]{1,8}", fullmatch=True), st.text(min_size=1))
def test_an_id_is_never_a_path(one, other):
    name = file_name(one)
    assert name.isascii()
    assert name.isprintable()
    assert "/" not in name
    assert name[0] not in ".-"
    assert (name == file_name(other)) == (one == other)


@pytest.mark.parametrize("named", ["../other", "link", ".ssh"])
def test_a_line_reaches_only_folders_that_the_user_chose(tmp_path, named):
    for name in ("other", "set/.ssh"):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "set/link").symlink_to(tmp_path / "other")
    (file := tmp_path / "set/tasks.jsonl").write_text(json.dumps({"task": "x", "workspace": named}))
    with pytest.raises(UsageError, match="Allow it with -C"):
        read_tasks(file)
    assert read_tasks(file, file.parent / named)[0].workspace == str((file.parent / named).resolve())


def test_a_line_does_not_select_saved_settings(read, tmp_path):
    for name in ("mine", "named"):
        (tmp_path / name).mkdir()
    update_config(workspaces={str(tmp_path / name): {"network": "public"} for name in ("mine", "named")})
    tasks = read('{"task": "x"}\n{"task": "x", "workspace": "named"}', workspace=tmp_path / "mine")
    batch = Batch(tmp_path / "tasks.jsonl", tmp_path / "out", {}, print, workspace=tmp_path / "mine")
    specs = batch.specs(tasks, "scripted")
    assert [spec.settings.network for spec in specs] == ["public", "allowlist"]


def test_another_workspace_makes_another_task(read, tmp_path):
    (tmp_path / "other").mkdir()
    assert read('{"task": "x"}')[0].digest != read('{"task": "x"}', workspace=tmp_path / "other")[0].digest
