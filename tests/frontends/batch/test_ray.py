import importlib.util
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from astra.frontends.batch import packed_workspace
from astra.frontends.batch.tasks import BatchTask
from astra.frontends.batch.worker import TaskSpec
from astra.settings import Settings
from tests.driver import Astra, clean_up, git
from tests.engines import started
from tests.frontends.batch.support import write_lines


def test_a_packed_workspace_holds_the_files_and_the_last_commit_but_no_secret(astra):
    astra.commit({"a.txt": "committed\n", ".env.example": "A=\n"})
    git(astra.workspace, "remote", "add", "origin", "https://user:token-value@example.org/x")
    astra.write({"a.txt": "edited\n", ".env": "A=secret-value\n", "results/other.patch": "x"})
    task = BatchTask(id="a", task="x", workspace=str(astra.workspace))
    packed = packed_workspace.pack(TaskSpec(task, Settings(on_copy=True), "m", ("results",)))
    assert b"-value" not in packed.tar
    with packed_workspace.unpacked(packed) as folder:
        with packed_workspace.unpacked(packed) as same:
            assert same == folder
        assert sorted(os.listdir(folder)) == [".env.example", ".git", "a.txt"]
        assert git(folder, "diff").endswith("-committed\n+edited\n")
        assert git(folder, "remote") == ""
    assert not folder.exists()
    assert not list(astra.home.glob("state/*"))


@pytest.mark.slow
@pytest.mark.skipif(not importlib.util.find_spec("ray"), reason="Needs the ray extra.")
def test_each_task_has_one_result_though_a_node_is_killed(astra, batch, testbed, tmp_path, tmp_path_factory):
    homes, image = tmp_path_factory.mktemp("nodes"), testbed[0]
    astra.commit({"project.txt": "shipped\n"})
    places = [{"workspace": "workspace"}, {"repository": "/testbed"}] * 6
    rows = [{"task": f"[[echo {n} >mine.txt; git ls-files]] [[true]]"} | place for n, place in enumerate(places)]
    write_lines(batch.file, rows)
    head = Astra(astra.engine, homes / "head", None, None)
    with started(hide=[tmp_path]) as second, tempfile.TemporaryDirectory(dir="/tmp") as scratch:
        alone = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
        arguments = [scratch, homes, tmp_path, second.host, second.copy_image(image)]
        try:
            done = subprocess.run(
                [*alone, sys.executable, "-m", "tests.frontends.batch.two_nodes", *arguments],
                cwd=Path(__file__).parents[3],
                capture_output=True,
                text=True,
                timeout=400,
            )
            assert not head.leftovers()
        finally:
            clean_up(astra.engine, head.home)
        assert done.returncode == 0, done.stderr
        assert second.api.containers(all=True), "The killed node had no sandbox on its own engine."

    assert len(batch.results) == len(rows)
    for n in range(len(rows)):
        assert batch.patch(f"task-{n + 1}").endswith(f"@@ -0,0 +1 @@\n+{n}\n")
    heard = json.loads((homes / "calls.json").read_text())
    begun = {node: {task for by, task in heard["calls"] if by == node} for node in ("head", "doomed")}
    assert begun["doomed"]
    assert begun["doomed"] <= begun["head"]
    assert "<output>\nproject.txt\n" in heard["seen"]
