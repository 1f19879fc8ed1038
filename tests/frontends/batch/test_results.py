import pytest

from astra.errors import UsageError
from astra.frontends.batch.results import ResultLine, TaskOutcome, results_in
from astra.frontends.batch.tasks import BatchTask
from tests.frontends.batch.support import read_lines

TASKS = [BatchTask(id=name, task="Fix", repository="/testbed") for name in "abcd"]


def outcome(task, finished=True):
    result = ResultLine(id=task.id, status="Any", exit_code=0, finished=finished, model="m", digest=task.digest)
    return TaskOutcome(result, f"patch {task.id}".encode(), b"{}")


def test_a_crash_at_any_byte_loses_and_doubles_nothing(tmp_path):
    with results_in(tmp_path, TASKS[:2], "m") as results:
        for task in TASKS[:2]:
            results.add(outcome(task))
    whole = (tmp_path / "results.jsonl").read_bytes()
    for length in (*range(0, len(whole), 37), len(whole) - 1, len(whole)):
        (tmp_path / "results.jsonl").write_bytes(whole[:length])
        with results_in(tmp_path, TASKS[:2], "m") as results:
            assert len(results.pending) == 2 - whole[: length + 1].count(b"\n")
            for task in results.pending:
                results.add(outcome(task))
        assert [row["id"] for row in read_lines(tmp_path / "results.jsonl")] == ["a", "b"]
        assert [row["model_patch"] for row in read_lines(tmp_path / "predictions.jsonl")] == ["patch a", "patch b"]


def test_cut_off_and_edited_tasks_run_again_and_absent_ones_are_kept(tmp_path):
    with results_in(tmp_path, TASKS, "m") as results:
        for task in TASKS:
            results.add(outcome(task, finished=task.id != "b"))
    with results_in(tmp_path, [*TASKS[:2], TASKS[2].model_copy(update={"task": "Other"})], "m") as results:
        assert [task.id for task in results.pending] == ["b", "c"]
    assert [row["instance_id"] for row in read_lines(tmp_path / "predictions.jsonl")] == ["a", "d"]


def test_a_folder_is_not_shared_with_another_batch_model_or_program(tmp_path):
    with results_in(tmp_path, TASKS, "m") as results:
        results.add(outcome(TASKS[0]))
        with pytest.raises(UsageError, match="Another batch"), results_in(tmp_path, TASKS, "m"):
            pass
    with pytest.raises(UsageError, match="results of m, not of other"), results_in(tmp_path, TASKS, "other"):
        pass
    (tmp_path / "results.jsonl").write_text('{"mine": 1}\n')
    with pytest.raises(UsageError, match="Line 1"), results_in(tmp_path, TASKS, "m"):
        pass
    assert (tmp_path / "results.jsonl").read_text() == '{"mine": 1}\n'
