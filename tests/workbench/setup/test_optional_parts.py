"""`--setup auto` when a part cannot be fetched, with real pip against the test's own index."""

from astra.frontends.evals.scripted_model import act

AUTO = ["--setup", "auto"]
TEST = "import fixtures, prices\n\ndef test_it():\n    pass\n"


def test_only_what_the_tests_need_must_install(astra, registry, image):
    registry.wheel("prices")
    registry.wheel("fixtures")
    astra.commit(
        {
            "api/requirements.txt": "prices\n",
            "api/requirements-dev.txt": "unpublished-linter\nfixtures\n",
            "api/test_it.py": TEST,
            "tools/requirements.txt": "unpublished-tool\n",
            "site/package.json": "{ oops",
        }
    )

    first = astra.run(act("cd api && pytest -q -p no:cacheprovider"), flags=AUTO, image=image)
    requests = len(registry.paths)
    second = astra.run(flags=AUTO, image=image)

    assert "1 passed" in first.seen(1), first.err
    for expected in ["Not installed: unpublished-linter", "unpublished-tool", "site/package.json is malformed"]:
        assert expected in first.err
    for run in (first, second):
        assert "This setup step failed: Fetching Python packages in tools." in run.all_seen
    assert len(registry.paths) == requests


def test_a_package_that_the_project_needs_ends_the_run_with_its_cause(astra, registry, image):
    astra.commit({"api/requirements.txt": "prices\n", "api/requirements-dev.txt": "fixtures\n", "api/test_it.py": TEST})

    run = astra.run(flags=AUTO, image=image)

    assert run.code == 2
    assert "The registry lacks that package" in run.err
