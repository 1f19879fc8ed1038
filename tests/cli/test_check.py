import json

from tests.project.map.projects import write


def test_check_leaves_nothing_and_tells_the_result(astra):
    write(astra.workspace, {"a.txt": "one"})
    command = 'echo two >a.txt; touch made; [ -z "$NO_COLOR$TERM" ] && [ "$PAGER" = mine ]'
    passed = astra("check", "--image", astra.image, "--verify", command, "--env", "PAGER=mine")
    assert (passed.code, passed.out.splitlines()[0]) == (0, f"Passed: {command}")
    assert {path.name: path.read_text() for path in astra.workspace.iterdir()} == {"a.txt": "one"}
    assert json.loads(astra("sessions", "list", "--json").out) == []

    failed = astra("check", "--image", astra.image, "--verify", "echo wrong; false", "--json")
    report = json.loads(failed.out)
    assert (failed.code, report["state"], report["checks"][0]["detail"]) == (4, "failed", "wrong")


def test_no_check_and_a_blocked_one_do_not_pass(astra):
    none = astra("check", "--image", astra.image)
    assert none.code == 5
    assert "--verify" in none.out
    write(astra.workspace, {"CMakeLists.txt": "project(a)\nenable_testing()\nadd_test(a a)\n"})
    blocked = astra("check", "--image", astra.image)
    assert blocked.code == 4
    assert "cmake is not installed" in blocked.out
    assert "--setup auto" in blocked.out


def test_help_lists_only_the_flags_that_a_check_can_use(astra):
    words = astra("check", "--help").out.split()
    assert "--setup" in words
    assert {"--mount", "--copy", "--own-skills", "--mcp"}.isdisjoint(words)


def test_check_uses_the_projects_container_files_when_told_to(astra):
    write(astra.workspace, {".devcontainer.json": '{"containerEnv": {"WORD": "one"}}'})
    run = astra("check", "--image", astra.image, "--devcontainer", "--no-compose", "--verify", '[ "$WORD" = one ]')
    assert run.code == 0, run.err
