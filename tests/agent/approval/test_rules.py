import json
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from astra.agent.approval import saved
from astra.agent.approval.rules import allows, rule_for
from astra.agent.approval.steps import steps_of
from astra.base.config import config_path, read_config, update_config
from astra.errors import UsageError

RULES = ["npm test", "git commit", "python -m pytest", "make test", "npm run dev", "go test", "just test", "hugo -D $"]
RULES += ["/usr/bin/make", "node --test", "pylint", "flask run", "mvn test", "tox", "dotnet build", "cmake --build"]


def is_allowed(command):
    steps = steps_of(command)
    return bool(steps) and all(
        (step.programs is not None and not step.is_edit) or any(allows(rule, step.words) for rule in RULES)
        for step in steps
    )


@pytest.mark.parametrize(
    ("command", "rule"),
    [
        ("npm test -- --watch=false", "npm test"),
        ("pnpm run build --force", "pnpm run build"),
        ("git commit -m 'a b'", "git commit"),
        ("python -m pytest -q tests", "python -m pytest"),
        ("uv run python -m pytest -x", "uv run python -m pytest"),
        (".venv/bin/pytest -q", ".venv/bin/pytest"),
        ("npx tsc --noEmit", "npx tsc"),
        ("python3 manage.py test shop", "python3 manage.py test"),
        ("node server.js 3000", "node server.js"),
        ("./scripts/test.sh fast", "./scripts/test.sh"),
        ("make test", "make test"),
        ("./run-tests.sh -v", "./run-tests.sh"),
        ("./run-tests -v", "./run-tests"),
        ("bin/test a", "bin/test"),
        ("just test cart", "just test"),
        ("bundle exec rake db:migrate", "bundle exec rake db:migrate"),
        ("hugo --minify", "hugo --minify $"),
        ("just", "just $"),
        (".venv/bin/ipython a.py", ".venv/bin/ipython a.py $"),
    ],
)
def test_the_rule_that_is_offered(command, rule):
    assert rule_for(shlex.split(command)) == rule


@pytest.mark.parametrize(
    "command",
    [
        *("bash", "bash -c ls", "sh /tmp/a.sh", "python", "python -c 1", "python -", "python -m timeit a", "node -e 1"),
        *(
            "env npm test",
            "xargs npm test",
            "sudo npm test",
            "nohup npm test",
            "watch ls",
            "rm -rf a",
            "git -c a=b log",
        ),
        *(
            "git config a b",
            "git rebase -x a",
            "npx",
            "npx some-package",
            "npm exec sh",
            "yarn run node",
            "uv run bash",
        ),
        *("uv run python", "python manage.py shell", "npm run", "npm", "git", "make test SHELL=a", ""),
        *("source a", ". a", "pushd /tmp", "PATH=./bin ls", "while true", "astra-terminal send a b", "foo 'a b'"),
    ],
)
def test_no_rule_is_offered_for_what_runs_anything(command):
    assert rule_for(shlex.split(command)) is None


@pytest.mark.parametrize(
    "command",
    [
        "npm test",
        "cd web && CI=1 timeout 60 npm test -- a.js 2>&1 | tail -20",
        "npm run test && git commit -am 'a; $(b)'",
        "git commit -m \"$(cat <<'EOF'\nAdd `a`\n\nIt's $5.\nEOF\n)\"",
        "python3 -m pytest -q; pytest -k 'a and (b or c)'",
        "git commit -F - <<'EOF'\nCall a('b')\nEOF",
        "just test tests/a.py && hugo -D 2>&1 | tail",
        "astra-terminal start web 'cd web && npm run dev'",
    ],
)
def test_a_rule_allows(command):
    assert is_allowed(command)


@pytest.mark.parametrize(
    "command",
    [
        *(f"npm test {rest}" for rest in ("; rm a", "&& rm a", "| sh", "& rm a", "\nrm a", "> a", ">> .git/config")),
        *(f"npm test {rest}" for rest in ("$(rm a)", "`rm a`", '"$(rm a)"', "$x", "*", "{a,b}", "~", "<(rm a)", "< a")),
        *("npm testx", "npm test:e2e", "'npm test'", "./npm test", "PATH=. npm test", "NODE_OPTIONS=-ra npm test"),
        *("npm test --script-shell=a", "make test SHELL=a", "make test --eval=a", "make test -f a", "go test -exec a"),
        *("cd /tmp && npm test", "cd .. && npm test", "cd $x && npm test", "timeout 5 rm a", "env npm test"),
        'git commit -m "$(cat <<EOF\n$(rm a)\nEOF\n)"',
        "git commit -m \"$(cat <<'EOF'\nEOF)$(rm a\nEOF\n)\"",
        "git commit -m \"$(cat <<'EOF'\na\nEOF\nrm a)\"",
        "astra-terminal start web 'npm run dev; sh'",
        "astra-terminal send web 'npm test'",
        *("hugo", "hugo -D -d /tmp", "hugo -D '$'", "just test 'a; rm b'", "just test A=b", "just test --command sh"),
        *("echo 'import os' | pytest --trace", "pytest --pdb <<'E'\nimport os\nE", "pytest --basetemp=src"),
        *("/usr/bin/make SHELL=a", "node --test --import data:text/javascript,1", "pylint --init-hook 'import a' b"),
        *("flask run -A 'os:system(\"a\")'", "mvn test exec:exec", "tox -x testenv.commands=a"),
        *("dotnet build -p:PreBuildEvent=a", "cmake --build . -- SHELL=a", "CI=1 cd && npm test"),
    ],
)
def test_nothing_gets_past_a_rule(command):
    assert not is_allowed(command)


WORDS = "npm npx run test exec just make python -m a.py ./a bin/a git uv hugo sh $ -c a=b".split()  # noqa: SIM905


@given(st.lists(st.sampled_from(WORDS) | st.text(max_size=3), max_size=7))
def test_an_offered_rule_allows_its_command_after_it_is_saved_and_no_shell(words):
    if rule := rule_for(words):
        assert allows(" ".join(rule.split()), words)
        assert not any(
            allows(rule, [*start, "sh", "-c", "a"]) for start in ([], ["npx"], ["npm", "exec"], ["uv", "run"])
        )


def test_rules_are_kept_for_one_workspace_beside_its_other_settings(tmp_path):
    update_config(model="m", workspaces={str(tmp_path): {"steps": 3}})
    saved.set_rules(tmp_path, ["npm test", "npm test"])
    assert read_config() == {"model": "m", "workspaces": {str(tmp_path): {"steps": 3, "allow_command": ["npm test"]}}}
    assert (saved.rules(tmp_path), saved.rules(tmp_path / "other")) == (["npm test"], [])
    config_path().write_text(json.dumps({"workspaces": {str(tmp_path): {"allow_command": [1]}}}))
    with pytest.raises(UsageError, match="should be a list"):
        saved.rules(tmp_path)
