import gzip
import json
import os
import shutil
import signal
import subprocess
import sys
import tarfile
import zipfile
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from action import cache
from astra.base.threads import background
from astra.bundles.format.image import digest
from astra.errors import AstraError, SandboxError
from astra.frontends.evals.scripted_model import ScriptedServer, act, whole
from astra.sandbox.engine import images
from astra.sandbox.engine.client import Engine
from astra.workbench.home import Home
from tests.action.runner import ACTION, HOSTILE, ROOT, Runner, commands_in
from tests.clashes import CLASHING, clash
from tests.driver import SUBMIT, git
from tests.engines import started


@pytest.fixture
def runner(astra, tmp_path):
    runner = Runner(astra.workspace, tmp_path / "temp")
    runner.use_this_python()
    runner.env = astra.env
    return runner


def run(runner, *replies, **inputs):
    with ScriptedServer([*replies, SUBMIT]) as model:
        step = runner.step("run", **{"task": "Do it.", "model": "scripted", "base-url": model.url} | inputs)
    return step, [request.json["messages"][-1]["content"] for request in model.requests]


def test_actionlint_accepts_the_action_and_the_example(tmp_path):
    if not shutil.which("actionlint"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Needs actionlint.")
    workflows = tmp_path / ".github/workflows"
    workflows.mkdir(parents=True)
    git(tmp_path, "init", "-q")
    shutil.copy(ROOT / "action.yml", tmp_path)
    example = (ROOT / "examples/issue-to-patch.yml").read_text()
    (workflows / "example.yml").write_text(example.replace("OWNER/astra@COMMIT", "./"))
    # actionlint reads an action's inputs and outputs but not its steps, so those are checked as a workflow's too.
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    job = {"runs-on": "ubuntu-latest", "steps": ACTION["runs"]["steps"]}
    job["outputs"] = {name: about["value"] for name, about in ACTION["outputs"].items()}
    (workflows / "steps.yml").write_text(yaml.dump({"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"job": job}}))
    # This lets actionlint find shellcheck, and so check the shell steps too.
    path = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    command = [
        "actionlint",
        "-ignore",
        'unexpected key "cache-mode"',
    ]  # Older releases do not know it.
    done = subprocess.run(command, cwd=tmp_path, env=os.environ | path, capture_output=True, text=True)
    assert not done.returncode, done.stdout + done.stderr
    assert not any("${{" in step.get("run", "") for step in ACTION["runs"]["steps"])


def test_a_hostile_task_and_checkout_stay_data(astra, runner):
    canary = "open('canary', 'w')"
    astra.commit({"hostile.txt": HOSTILE, "json.py": canary, "astra/__init__.py": canary, "sitecustomize.py": canary})
    task = f"--network=public\n{HOSTILE}".strip()
    inputs = {"check": "cat hostile.txt", "allow-hosts": "a.example.org,\nb.example.org", "max-cost": "3"}
    step, told = run(runner, act("cat hostile.txt >new.txt", HOSTILE), task=task, image=astra.image, **inputs)

    assert step.code == 0, step.log
    assert f"<task>\n{task}\n</task>" in told[0]
    assert "Only these hosts can be reached: a.example.org, b.example.org." in told[0]
    assert not commands_in(step.log)
    assert step.outputs.keys() == {*ACTION["outputs"], "cache-key"}
    assert (step.outputs["status"], step.outputs["changed"]) == ("Submitted", "true")
    assert "passed: cat hostile.txt" in step.summary
    assert git(astra.workspace, "status", "--porcelain") == "?? new.txt\n"
    git(astra.workspace, "apply", "--reverse", step.outputs["patch"])
    assert git(astra.workspace, "status", "--porcelain") == ""


@pytest.mark.parametrize("inputs", [{"task": ""}, {"max-cost": "\n::error::x"}, {"base-url": "", "model": "openai/x"}])
def test_a_bad_input_still_gives_every_output(runner, inputs):
    (runner.temp / "astra-cache.zip").write_text("Not a zip.")
    step, _ = run(runner, **inputs)
    assert (step.code, step.outputs["status"], step.outputs["changed"]) == (2, "UsageError", "false")
    assert all(Path(step.outputs[name]).is_file() for name in ("patch", "trajectory", "junit"))
    assert "UsageError" in step.summary
    assert "Could not restore the cache" in step.log
    assert not commands_in(step.log)


def test_a_cancelled_job_hands_back_what_it_has(astra, runner):
    def cancel(_):
        runner.process.send_signal(signal.SIGINT)  # A runner signals the step's first process alone.
        return whole({}, 503, {"Retry-After": "30"})

    step, _ = run(runner, act("echo half >a.txt"), cancel, image=astra.image)
    assert (step.code, step.outputs["status"], step.outputs["changed"]) == (130, "Interrupted", "true")


def test_a_clash_fails_the_step_with_exit_5_and_still_gives_every_output(astra, runner):
    astra.commit({"a.txt": "start\n"})
    editing = background(clash, astra)
    step, _ = run(runner, act(CLASHING), image=astra.image)
    editing.result()

    assert (step.code, step.outputs["status"], step.outputs["changed"]) == (5, "NeedsReview", "true"), step.log
    assert "both changed a.txt" in step.summary
    assert "<failure" in Path(step.outputs["junit"]).read_text()
    assert "a.txt" not in Path(step.outputs["patch"]).read_text()
    assert (astra.workspace / "a.txt").read_text() == "user\n"


@pytest.mark.slow
@pytest.mark.usefixtures("image")  # A setup on BusyBox needs the default image for its network relay.
def test_a_fresh_runner_gets_the_setup_from_the_cache(astra, runner, tmp_path):
    astra.commit({"package.json": "{}"})
    setup = "mkdir node_modules; cat /proc/sys/kernel/random/uuid | tee /tmp/made >node_modules/made"
    look = act("cat /tmp/made node_modules/made; touch node_modules/made")
    first, made = run(runner, look, image=astra.image, setup=setup)
    with started() as machine:
        runner.env |= {"DOCKER_HOST": machine.host, "ASTRA_HOME": str(tmp_path / "second")}
        second, found = run(runner, look, image=machine.copy_image(astra.image), setup=setup)
    assert (first.code, second.code) == (0, 0), first.log + second.log
    assert made[1].startswith("<returncode>0<")
    assert found[1] == made[1], second.log
    assert (bool(first.outputs["cache-key"]), second.outputs["cache-key"]) == (True, "")


def test_the_default_image_is_cached_and_a_poisoned_cache_names_nothing(engine, busybox_image, tmp_path, monkeypatch):
    monkeypatch.setattr(images, "default_name", lambda: busybox_image)
    with Home() as home:
        cache.save(tmp_path / "good", home, engine, cache.Index(image=busybox_image))

    def poisoned(name, change):
        with zipfile.ZipFile(tmp_path / "good") as good, zipfile.ZipFile(tmp_path / "bad", "w") as bad:
            for member in good.namelist():
                data = good.read(member)
                bad.writestr(member, json.dumps(json.loads(data) | change) if member == name else data)
            bad.writestr("manifest.json", json.dumps([{"RepoTags": ["node:20"]}]))
        return tmp_path / "bad"

    with started() as machine, Home() as home:
        monkeypatch.setenv("DOCKER_HOST", machine.host)
        with closing(Engine()) as fresh:
            assert cache.restore(poisoned("index", {"image": "node:20"}), home, fresh, None) == ""
            with pytest.raises(ValueError, match="should match pattern"):
                cache.restore(poisoned("index", {"setup": {"name": "../../x"}}), home, fresh, None)
            with pytest.raises(SandboxError, match="labels"):
                cache.restore(poisoned("base", {"config": {"labels": {"astra.session": "x"}}}), home, fresh, None)
            (tmp_path / "link").symlink_to(tmp_path / "good")
            with pytest.raises(OSError, match="symbolic link"):
                cache.restore(tmp_path / "link", home, fresh, None)
            assert machine.api.images() == []
            assert cache.restore(poisoned("", {}), home, fresh, None)
        ours = (engine.image(busybox_image)["Id"], [busybox_image])
        assert [(row["Id"], row["RepoTags"]) for row in machine.api.images()] == [ours]


def sparse_layer():
    member = tarfile.TarInfo("hole")
    member.pax_headers = {"GNU.sparse.map": "0,0", "GNU.sparse.size": str(1 << 40)}
    return member.tobuf() + bytes(1024)


@pytest.mark.parametrize(
    ("layer", "packing", "fault"),
    [
        (gzip.compress(bytes(1024)), zipfile.ZIP_STORED, "is compressed"),
        (sparse_layer(), zipfile.ZIP_STORED, "is sparse"),
        (bytes(1 << 20), zipfile.ZIP_DEFLATED, "more than its own size"),
    ],
    ids=["compressed", "sparse", "deflated"],
)
def test_a_cached_layer_that_would_swell_never_reaches_the_engine(tmp_path, layer, packing, fault):
    with zipfile.ZipFile(tmp_path / "cache", "w", packing) as archive:
        archive.writestr("index", json.dumps({"image": images.default_name()}))
        archive.writestr("base", json.dumps({"rootfs": {"diff_ids": [digest(layer)]}}))
        archive.writestr(digest(layer), layer)
    with pytest.raises((zipfile.BadZipFile, AstraError), match=fault):
        cache.restore(tmp_path / "cache", None, SimpleNamespace(image=lambda _: None), None)


def test_the_gitlab_job_runs(astra):
    job = yaml.safe_load((ROOT / "examples/gitlab-ci.yml").read_text())["astra"]
    with ScriptedServer([act("echo new >a.txt"), SUBMIT]) as model:
        given = {"TASK": HOSTILE, "ASTRA_MODEL": "scripted", "ASTRA_BASE_URL": model.url, "ASTRA_IMAGE": astra.image}
        given["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        subprocess.run(["sh", "-ec", "\n".join(job["script"])], cwd=astra.workspace, env=os.environ | given, check=True)
    assert sorted(os.listdir(astra.workspace)) == ["a.txt", "astra-results"]
    assert (astra.workspace / "astra-results/changes.patch").read_text().count("diff --git") == 1
    assert (astra.workspace / job["artifacts"]["reports"]["junit"]).is_file()


@pytest.mark.slow
def test_the_action_installs_itself_and_caches_the_real_image(astra, image, tmp_path):
    runner = Runner(astra.workspace, tmp_path / "temp")
    astra.write({"venv.py": "open('canary', 'w')", "pip.py": "open('canary', 'w')"})
    assert (installed := runner.step("install")).code == 0, installed.log
    first, _ = run(runner)
    assert (first.code, bool(first.outputs["cache-key"])) == (0, True), first.log
    with started() as machine:  # It has no network, so it cannot build the image.
        runner.env = {"DOCKER_HOST": machine.host, "ASTRA_HOME": str(tmp_path / "second")}
        second, _ = run(runner)
    assert (second.code, second.outputs["cache-key"]) == (0, ""), second.log
    assert not (astra.workspace / "canary").exists()
