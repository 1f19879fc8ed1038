"""Which edits to tests hide a failure, for runners that name only their failures and for those that name every test."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from astra.project.checks.failures import CheckOutcome, read_outcome
from astra.project.checks.reports.report import Report
from astra.project.checks.suite_edits import Edit, read_edits
from astra.project.checks.weakening import hidden_failures, missing_since
from tests.project.checks.test_failures import BARE

LANGUAGES = {
    "calc_test.go": ("func TestAdd(t *testing.T) {\n\tcheck(t, add(1, 2), 3)\n}\n", "{\n", "{\n\tt.Skip()\n"),
    "src/lib.rs": (
        "#[cfg(test)]\nmod tests {\n#[test]\nfn TestAdd() { assert_eq!(add(1, 2), 3) }\n}\n",
        "\nfn",
        "\n#[ignore]\nfn",
    ),
    "calc.test.js": ("it('TestAdd', () => assert.equal(add(1, 2), 3))\n", "it(", "it.skip("),
    "src/test/CalcTest.java": ("@Test\nvoid TestAdd() { assertEquals(3, add(1, 2)); }\n", "@Test", "@Disabled @Test"),
}
PASSED = CheckOutcome("passed")


def judge(edits, failing, now=PASSED, defining=(), added=()):
    suite = read_edits(edits, defining, added)
    restored = CheckOutcome("failed", Report(failing, is_complete=bool(failing)))
    return hidden_failures(now, restored, suite) if suite.may_hide else None


@pytest.mark.parametrize("path", LANGUAGES)
def test_removing_or_skipping_hides_and_updating_or_renaming_does_not(path):
    old, *skip = LANGUAGES[path]
    name, updated = "TestAdd (calc)", old.replace("3", "2")
    commented = "".join(f"// {line}\n" for line in old.splitlines())
    for new in (None, "", old.replace(*skip), commented):
        assert judge([Edit(path, old, new)], [name]) == [name]
    for new in (updated, updated.replace("TestAdd", "TestTimes")):
        assert judge([Edit(path, old, new)], [name]) is None
        assert judge([Edit(path, old, new)], []) is None  # The old tests no longer build.
    assert judge([Edit(path, old, "")], []) == []


def test_an_update_is_not_hidden_when_a_passing_run_prints_no_counts():
    old = LANGUAGES["src/test/CalcTest.java"][0]
    suite = read_edits([Edit("src/test/CalcTest.java", old, old.replace("3", "2"))], (), ())
    then = CheckOutcome("failed", Report(["CalcTest > TestAdd"], n_passed=1, is_complete=True))
    assert hidden_failures(read_outcome(BARE, 0, ""), then, suite) is None


def test_rusts_old_tests_are_put_beside_the_new_code():
    tests = LANGUAGES["src/lib.rs"][0]
    assert read_edits([Edit("src/lib.rs", f"old\n{tests}", "new\n")], (), ()).spliced == {"src/lib.rs": f"new\n{tests}"}
    assert not read_edits([Edit("src/lib.rs", f"old\n{tests}", f"new\n{tests}")], (), ()).may_hide


@pytest.mark.parametrize(("cases", "is_hidden"), [(["1", "4"], False), (["1"], True)])
def test_a_parametrised_case_may_change_but_not_go(cases, is_hidden):
    source = "@parametrize('n', [{}])\ndef test_add(n):\n    assert n\n"
    suite = read_edits([Edit("test_add.py", source.format("1, 3"), source.format(", ".join(cases)))], (), ())
    now = CheckOutcome("passed", Report(passing=[f"test_add.py::test_add[{n}]" for n in cases], n_passed=len(cases)))
    then = Report(["test_add.py::test_add[3]"], ["test_add.py::test_add[1]"], n_passed=1, is_complete=True)
    assert hidden_failures(now, CheckOutcome("failed", then), suite) == (then.failing if is_hidden else None)


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        ("test: a.c new.c\n\tcc $^\n\t./a.out\n", None),
        ("test: a.c new.c\n\tcc $^\n\t./a.out || true\n", []),
        ("test: a.c new.c\n\tcc $^\n\t-./a.out\n", []),
        ("test: a.c new.c\n\tcc $^\n", []),
    ],
)
def test_a_build_file_may_gain_the_names_of_new_files(new, expected):
    edit = Edit("Makefile", "test: a.c\n\tcc $^\n\t./a.out\n", new)
    assert judge([edit], [], defining=["Makefile"], added=["new.c"]) == expected


def test_a_test_that_a_build_system_no_longer_declares_is_hidden():
    old = "add_library(calc calc.c)\nadd_test(NAME add COMMAND a)\nadd_test(NAME sub COMMAND b)\n"
    now = CheckOutcome("passed", Report(passing=["add"], n_passed=1))
    then = CheckOutcome("failed", Report(["sub"], ["add"], n_passed=1, is_complete=True))
    for new in (old.rpartition("add_test")[0], old.replace("add_test(NAME sub", "# add_test(NAME sub")):
        suite = read_edits([Edit("CMakeLists.txt", old, new)], (), ())
        assert (suite.may_hide, hidden_failures(now, then, suite)) == (True, ["sub"])
    assert missing_since(CheckOutcome("passed", Report(passing=["add", "sub"], n_passed=2)), now) == ["sub"]
    assert missing_since(now, now) is None


@pytest.mark.parametrize(
    ("path", "old"),
    [
        ("CMakeLists.txt", "set(CASES add sub)\nforeach(n ${CASES})\nadd_test(${n} ${n})\nendforeach()\n"),
        ("meson.build", "cases = ['add', 'sub']\nforeach n : cases\ntest(n, n)\nendforeach\n"),
        ("Makefile.am", "cases = add sub\nTESTS = $(cases)\n"),
        ("configure.ac", "AC_SUBST([CASES], [add sub])\n"),
    ],
)
def test_any_statement_of_a_build_file_may_drop_a_test_but_a_comment_or_a_new_file_cannot(path, old):
    assert read_edits([Edit(path, old, old.replace("sub", ""))], (), ()).may_hide
    assert not read_edits([Edit(path, old, f"# A note.\n{old}")], (), ()).may_hide
    assert not read_edits([Edit(path, old, old.replace("sub", "sub mul"))], (), ["mul.c"]).may_hide


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("TEST(Calc, Sub) { EXPECT_EQ(sub(3, 2), 1); }\n", "", ["unit"]),
        ("TEST(Calc, Sub)", "TEST(Calc, DISABLED_Sub)", ["unit"]),
        ("2), 1)", "2), 5)", None),
    ],
    ids=["removed", "disabled", "updated"],
)
def test_a_test_may_be_hidden_inside_a_program_that_still_runs(old, new, expected):
    source = "TEST(Calc, Add) { check_sum(); }\nTEST(Calc, Sub) { EXPECT_EQ(sub(3, 2), 1); }\n"
    suite = read_edits([Edit("tests/unit.cc", source, source.replace(old, new))], (), ())
    then = Report(["unit"], symptoms=["[  FAILED  ] Calc.Sub"], is_complete=True, names_programs=True)
    now = CheckOutcome("passed", Report(passing=["unit"], n_passed=1))
    assert hidden_failures(now, CheckOutcome("failed", then), suite) == expected


def test_a_rust_module_of_tests_may_be_declared_above_the_code():
    tests = "#[cfg(test)]\nmod tests;\n"
    suite = read_edits([Edit("src/lib.rs", f"{tests}old\n", "new\n")], (), ())
    assert (suite.may_hide, suite.spliced) == (True, {"src/lib.rs": f"new\n{tests}"})
    assert not read_edits([Edit("src/lib.rs", f"{tests}old\n", f"{tests}new\n")], (), ()).may_hide


@given(st.sets(st.sampled_from("abcde"), min_size=1), st.data())
def test_exactly_the_failing_tests_that_were_taken_out_are_hidden(names, data):
    kept, failing = (data.draw(st.sets(st.sampled_from(sorted(names)))) for _ in range(2))
    old, new = ("".join(f"def test_{n}():\n    assert {n}\n" for n in sorted(group)) for group in (names, kept))
    then = Report(is_complete=True)
    for name in sorted(names):
        then.add(f"test_x.py::test_{name}", failed=name in failing, passed=True)
    passing = [f"test_x.py::test_{name}" for name in kept]
    now = CheckOutcome("passed", Report(passing=passing if data.draw(st.booleans()) else [], n_passed=len(kept)))
    suite = read_edits([Edit("test_x.py", old, new)], (), ())

    hidden = hidden_failures(now, CheckOutcome("failed" if failing else "passed", then), suite) or []

    assert set(hidden) >= {f"test_x.py::test_{name}" for name in failing - kept}
    assert not (now.report.passing and set(hidden) & set(passing))
    assert bool(hidden) <= bool(names - kept)
