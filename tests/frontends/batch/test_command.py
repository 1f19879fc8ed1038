import json
import shutil
import signal
import threading
import time
from collections import Counter

import pytest

from astra.frontends.evals.scripted_model import whole
from tests.driver import git
from tests.frontends.batch.support import Model, read_lines, script_of, steps_done


@pytest.mark.slow
def test_each_task_has_its_own_copy_and_a_failure_stops_no_other(astra, batch):
    astra.commit({"shared.txt": "start\n"})
    astra.write({".env": "SECRET=hidden-value\n"})
    batch.folder = astra.workspace / "results"
    rows = [
        {"id": "../../one", "task": "[[echo one >>shared.txt]]"},
        {"id": "refused", "task": "[[refuse]]"},
        {"id": "::two ##[x]", "task": "[[echo two >>shared.txt; cat .env; ls -R]]", "verify": "grep two shared.txt"},
    ]
    refusing = Model(lambda request: script_of(request) == ["refuse"] and whole({"error": "No."}, 400))
    done = batch(rows, "-j", 2, "-o", batch.folder, model=refusing)

    assert done.code == 3, done.err
    assert [batch.results[row["id"]]["status"] for row in rows] == ["Submitted", "ModelError", "Submitted"]
    assert batch.patch("../../one").endswith(" start\n+one\n")
    assert batch.patch("::two ##[x]").endswith(" start\n+two\n")
    assert batch.results["::two ##[x]"]["verification"]["state"] == "passed"
    assert "##[" not in done.err
    assert "hidden-value" not in batch.model.seen()
    assert "results" not in batch.model.requests[-1].json["messages"][-1]["content"]
    assert (
        json.loads((batch.folder / batch.results["refused"]["trajectory"]).read_text())["info"]["task"] == "[[refuse]]"
    )
    assert git(astra.workspace, "status", "--porcelain") == "?? .env\n?? results/\n"
    assert not astra.leftovers()
    assert not list((astra.home / "state").iterdir())

    again = batch(rows, "-o", batch.folder)
    assert again.code == 0, again.err
    assert {tuple(script_of(request)) for request in batch.model.requests} == {("refuse",)}
    assert len(batch.results) == 3


def test_a_bad_line_or_a_dead_engine_starts_nothing(astra, batch, tmp_path):
    done = batch([{"task": "fine"}, {"id": "x"}])
    assert (done.code, batch.model.requests, batch.folder.exists()) == (2, [], False)
    assert "line 2" in done.err
    astra.env["DOCKER_HOST"] = f"unix://{tmp_path}/absent.sock"
    done = batch([{"task": "fine"}])
    assert (done.code, batch.results) == (3, {})
    assert "No Docker engine" in done.err


def test_instances_are_worked_on_in_the_image(astra, batch, testbed, tmp_path):
    image, repository = testbed
    fix = "[[greet; pwd]] [[sed -i s/helo/hello/ greeting.txt; echo new >/workspace/new.txt; touch a.log]]"
    rows = [
        {
            "instance_id": "o__r-1",
            "problem_statement": f"{fix} [[git commit -qam Fix]]",
            "verify": "greet | grep hello",
        },
        {"instance_id": "o__r-2", "problem_statement": "[[echo more >>old.txt]]", "patch": "GOLD", "verify": "false"},
        {"instance_id": "o__r-3", "problem_statement": "[[true]]", "repository": "/nowhere"},
    ]
    done = batch([row | {"image_name": image} for row in rows])

    statuses = [batch.results[row["instance_id"]]["status"] for row in rows]
    assert statuses == ["Submitted", "VerificationFailed", "SandboxError"], done.err
    assert "a repository at /nowhere" in batch.results["o__r-3"]["reason"]
    assert "<output>\nhelo\n/testbed\n" in batch.model.seen()
    assert "GOLD" not in batch.model.seen()
    predictions = {row.pop("instance_id"): row for row in read_lines(batch.folder / "predictions.jsonl")}
    assert predictions["o__r-3"] == {"model_name_or_path": "scripted", "model_patch": ""}
    judge = shutil.copytree(repository, tmp_path / "judge")
    for name in ("o__r-1", "o__r-2"):
        (tmp_path / "prediction").write_text(predictions[name]["model_patch"])
        git(judge, "apply", tmp_path / "prediction")
    changed = {path.name: path.read_bytes() for path in judge.glob("[a-z]*.*")}
    assert changed.pop("setup.cfg") == (repository / "setup.cfg").read_bytes()
    assert changed == {"greeting.txt": b"hello\n", "new.txt": b"new\n", "old.txt": b"caf\xe9\nmore\n"}
    assert not astra.leftovers()


def in_image(testbed, tasks):
    return [{"task": task, "repository": "/testbed", "image": testbed[0]} for task in tasks]


def test_the_cost_cap_stops_tasks_under_way(batch, testbed):
    rows = in_image(testbed, [" ".join(f"[[echo {step} >>steps]]" for step in range(30))] * 5)
    done = batch(rows, "-j", 3, "--max-cost", 1, model=Model(cost=0.25))
    assert (done.code, len(batch.model.requests)) == (1, 4), done.err
    assert [(row["status"], row["finished"]) for row in batch.results.values()] == [("CostExceeded", False)] * 3
    assert sum(row["cost"] or 0 for row in batch.results.values()) == 1
    assert any(row["changed"] for row in batch.results.values())
    assert "2 not started" in done.err


def test_a_rate_limit_pauses_every_task(batch, testbed):
    limited, other_is_busy = [], threading.Event()

    def limit_once(request):
        if script_of(request) and steps_done(request):
            other_is_busy.set()
        elif not (script_of(request) or limited) and other_is_busy.wait(60):
            limited.append(time.monotonic())
            return whole({"error": {"code": "rate_limit_exceeded"}}, 429, {"Retry-After": "2"})
        return None

    rows = in_image(testbed, ["Submit.", " ".join(f"[[sleep 0.15; echo {step}]]" for step in range(12))])
    done = batch(rows, model=Model(limit_once))
    assert done.code == 0, done.err
    # Left alone, the busy task would still be calling in the second half of the wait.
    assert not [request for request in batch.model.requests if 1 < request.time - limited[0] < 2]


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=["Ctrl-C", "killed"])
def test_a_stopped_batch_is_finished_by_a_rerun(astra, batch, testbed, number):
    def stop_the_second(request):
        if script_of(request) == ["touch b"] and steps_done(request):
            astra.process.send_signal(number)
            return whole({}, 503, {"Retry-After": "30"})
        return None

    rows = in_image(testbed, [f"[[touch {name}]]" for name in "abc"])
    done = batch(rows, "-j", 1, model=Model(stop_the_second))
    if number == signal.SIGINT:
        assert (done.code, batch.results["task-2"]["status"], astra.leftovers()) == (130, "Interrupted", [])
    assert "task-3" not in batch.results

    assert batch(rows).code == 0
    assert {script_of(request)[0] for request in batch.model.requests} == {"touch b", "touch c"}
    assert [row["status"] for row in batch.results.values()] == ["Submitted"] * 3
    assert not astra.leftovers()


@pytest.mark.slow
def test_two_hundred_tasks_sixteen_at_a_time(astra, batch, testbed):
    astra.commit({"README": "A project.\n"})
    tasks = [f"[[echo {n} >mine.txt; echo {n} >/tmp/mine]] [[cat /tmp/mine >>mine.txt]]" for n in range(200)]
    done = batch([{"task": task} for task in tasks[:100]] + in_image(testbed, tasks[100:]), "-j", 16)
    assert done.code == 0, done.err
    assert len(batch.results) == 200
    for n in range(200):
        assert batch.patch(f"task-{n + 1}").endswith(f"@@ -0,0 +1,2 @@\n+{n}\n+{n}\n")
    assert set(Counter(script_of(request)[0] for request in batch.model.requests).values()) == {3}
    assert not astra.leftovers()


def test_a_task_that_runs_out_of_time_as_it_starts_takes_its_sandbox_along(astra, batch, image):
    astra.image = image
    batch([{"id": "slow", "task": "[[true]]"}], "-w", 1, "--setup", "sleep 600")
    assert (batch.results["slow"]["status"], batch.model.requests) == ("TimeExceeded", [])
    assert not astra.leftovers()


def test_a_task_that_needs_review_is_finished_and_gives_exit_5(astra, batch):
    rows = [{"id": "huge", "task": "[[truncate -s 3G huge; echo new >a.txt]]"}, {"id": "fine", "task": "[[true]]"}]
    done = batch(rows)
    result = batch.results["huge"]
    assert (done.code, result["status"], result["exit_code"], result["finished"]) == (5, "NeedsReview", 5, True)
    assert "huge" in result["reason"]
    assert batch.patch("huge").endswith("+new\n")
