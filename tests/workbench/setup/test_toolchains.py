"""Toolchains. The slow tests fetch them from conda-forge, as `test_real_projects` explains."""

import pytest

from astra.frontends.evals.scripted_model import act
from tests.workbench.setup.support import give_away
from tests.workbench.setup.test_real_projects import allowed, offline  # noqa: F401

AUTO = ["--setup", "auto", "--no-verify"]


def test_the_images_own_is_used_where_it_fits_or_no_other_can_be_had(astra, registry, image):
    astra.commit({".python-version": "3.9\n", "package.json": '{"engines": {"node": ">=8"}}'})

    run = astra.run(act("pytest --version"), flags=AUTO, image=image)

    assert run.code == 0, run.err
    assert "The setup failed at: Fetching Python from conda-forge" in run.err  # The index has no installer.
    assert "Using the image's or its distribution's Python, as conda-forge's could not be fetched." in run.all_seen
    assert "Using the image's Node.js" in run.err
    assert "<returncode>0" in run.seen(1)


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_python_is_fetched_once_and_no_session_can_change_it_for_another(astra, image, allowed):  # noqa: F811
    astra.commit({".python-version": "3.11\n"})
    check = offline("python -c 'import cgi, ssl; print(6 * 7)' && pytest --version")
    flags = [*AUTO, *allowed]

    first = astra.run(check, act("rm /opt/astra/python/lib/python3.11/cgi.py"), flags=flags, image=image)
    assert "as .python-version names 3.11." in first.err
    assert "42" in first.seen(1)

    # This pin has wheels up to Python 3.11.
    (astra.workspace / ".python-version").unlink()
    astra.write({"requirements.txt": "MarkupSafe==2.1.2\n"})
    give_away(astra.workspace)
    second = astra.run(check, flags=flags, image=image)
    assert "as there is no wheel of MarkupSafe==2.1.2 for Python 3.13." in second.err
    assert "Fetching Python from" not in second.err
    assert "42" in second.seen(1)


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_a_session_keeps_its_toolchain_when_the_cache_is_gone(astra, image, allowed, tmp_path):  # noqa: F811
    astra.commit({"package.json": "{}", ".nvmrc": "v18\n"})
    give_away(astra.workspace)
    check, bundle = act("npm exec -c 'node --version'"), tmp_path / "run.astra"
    runs = [astra.run(check, flags=[*AUTO, *allowed], image=image)]
    assert astra("export", "last", bundle).code == 0
    replay = astra("replay", bundle, "--allow-setup", *allowed)
    assert replay.code == 0, replay.out + replay.err

    assert list(astra.home.glob("state/*/18.*.tar"))
    assert astra("gc", "--days", "0").code == 0
    assert not list(astra.home.glob("state/*/18.*.tar"))
    runs.append(astra.resume(check, flags=["-t", "Again."]))
    runs.append(astra.scripted(["fork", "last", "-t", "Once more."], [check]))

    assert ["v18." in run.seen(1) for run in runs] == [True] * 3
    assert ["Fetching" in run.err for run in runs] == [True, False, False]


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    ("files", "command", "expected"),
    [
        (
            {"go.mod": "module a\ngo 1.25\n", "a.go": 'package main\nimport "C"\nfunc main() { println(C.int(42)) }\n'},
            "go run .",
            "42",
        ),
        (
            {
                "build.gradle": "java.toolchain.languageVersion = JavaLanguageVersion.of(17)",
                "A.java": "class A { public static void main(String[] a) { System.out.println(Runtime.version()); } }",
            },
            "java A.java",
            "17.0.",
        ),
    ],
    ids=["go", "java"],
)
def test_the_declared_version_runs(astra, image, allowed, files, command, expected):  # noqa: F811
    astra.commit(files)
    give_away(astra.workspace)
    astra.patience = 900  # With no build cache, cgo compiles Go's runtime first.

    run = astra.run(offline(command), flags=[*AUTO, "--timeout", "300", *allowed], image=image)

    assert expected in run.seen(1), run.err
    assert "<returncode>0" in run.seen(1)
