import os
from unicodedata import normalize

import pytest
from hypothesis import given
from hypothesis import strategies as st

from astra.workbench.guard.folding import fold

paths = st.text(st.sampled_from("aZ./ ßİÉé\u0301\u0345\u200c\u212a\udcff") | st.characters(), max_size=20)


@pytest.mark.parametrize(
    ("name", "folded"),
    [
        ("", ""),
        ("Src/README.md", "src/readme.md"),
        ("CAFE\u0301", "café"),
        ("Straße", "strasse"),
        (".\u017f\u017fh/\u212aey", ".ssh/key"),
        (".g\u200cit/\ufeffconfig", ".git/config"),
        (".git. ./hooks /pre-commit.", ".git/hooks/pre-commit"),
        (".git.\u200d", ".git"),
        ("../A/./b/..", "../a/./b/.."),
        ("a/.../.. / ", "a/.../.. / "),
        (" a. b", " a. b"),
        ("a\u200bb", "a\u200bb"),
        ("A\udcff.", "a\udcff"),
    ],
)
def test_folded_forms(name, folded):
    assert fold(name) == folded


@given(paths)
def test_folding_twice_changes_nothing_more(path):
    assert fold(fold(path)) == fold(path)


@given(paths)
def test_a_path_folds_as_its_components_do(path):
    assert fold(path).split("/") == [fold(part) for part in path.split("/")]


@given(paths, st.sampled_from(["NFC", "NFD"]))
def test_unicode_form_is_ignored(path, form):
    assert fold(normalize(form, path)) == fold(path)


@given(st.text("aZ./ ßÉéσςЖ", max_size=20))
def test_case_is_ignored(path):
    assert fold(path.upper()) == fold(path.lower()) == fold(path)


@given(paths, st.integers(0, 20), st.sampled_from("\u200c\u200f\u202a\u202e\u206a\u206f\ufeff"))
def test_what_hfs_skips_is_ignored_anywhere(path, at, mark):
    assert fold(path[:at] + mark + path[at:]) == fold(path)


@given(paths, st.text(". ", max_size=4), paths)
def test_trailing_dots_and_spaces_are_ignored(start, ending, rest):
    assert fold(f"{start}a{ending}/{rest}") == fold(f"{start}a/{rest}")


@given(st.binary(max_size=20))
def test_a_name_of_any_bytes_keeps_its_components(raw):
    assert fold(os.fsdecode(raw)).count("/") == raw.count(b"/")
