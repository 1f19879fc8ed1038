"""Finding and reading skills and commands, hostile ones too."""

import os
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from astra.errors import UsageError
from astra.project.skills import document
from astra.project.skills.arguments import fill
from astra.project.skills.library import MAX_FILES, find_skills

SKILL = "---\nname: pdf\ndescription: Fills in forms\n---\nStep one.\nStep two.\n"


def put(path, content=SKILL, *, link=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    if link:
        path.symlink_to(link)
    else:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("pdf/SKILL.md", SKILL),
        ("pdf/SKILL.md", "\ufeff\n" + SKILL.replace("\n", "\r\n")),
        ("pdf/SKILL.md", SKILL.replace(": ", ":\xa0")),
        ("PDF/Skill.MD", SKILL.replace("name: pdf\ndescription", "Description")),
        ("other/skill.md", SKILL.replace("Fills in", ">\n  Fills\n  in").replace("---\n", "--- \n")),
    ],
)
def test_a_skill_is_the_same_however_it_was_saved(tmp_path, name, text):
    put(tmp_path / ".agents/skills" / name, text)
    library = find_skills(tmp_path)
    skill = library.skills["pdf"]
    assert (skill.description, skill.body, library.problems) == ("Fills in forms", "Step one.\nStep two.", [])
    assert skill.sandbox_path == f"/workspace/.agents/skills/{name}"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("---\nname: a\ndescription: 'open\n---\n", "not valid YAML at line"),
        ("---\ndescription: a\n", "does not end"),
        ("---\n- a\n---\n", "should have lines such as"),
        ("Only text.", "no description"),
        (SKILL.encode("utf-16"), "Save it as UTF-8"),
        (SKILL + "x" * 300_000, "larger than 256 kB"),
        ("---\na: " + "[" * 10_000 + "\n---\n", "nest"),
    ],
    ids=range(7),
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, content, cause):
    put(tmp_path / ".claude/skills/a/SKILL.md", content)
    library = find_skills(tmp_path)
    assert not library.skills
    assert library.problems[0].startswith(".claude/skills/a/SKILL.md is left out: ")
    assert cause in library.problem_with("a")


def test_front_matter_builds_no_objects_and_may_be_as_loose_as_other_agents_allow():
    bomb = "".join(f"k{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(30))
    text = f"---\nk0: &a0 x\n{bomb}name: *a30\nrun: !!python/object/apply:os.abort []\n"
    parsed = document.parse(f"{text}description: Use when: asked\nargument-hint: [a] [b]\n---\n".encode())
    assert parsed.fields == {"k0": "x", "description": "Use when: asked", "argument-hint": "[a] [b]"}


@given(st.lists(st.sampled_from([*"[]{}:-?&*!|>'\"#%\n\t \x1b", "a", "description: ", "--- a\n", "...\n", "\\ud800"])))
def test_any_front_matter_gives_texts_or_a_cause(pieces):
    with suppress(document.BadDocumentError):
        parsed = document.parse(f"---\n{''.join(pieces)}\n---\nBody".encode())
        assert all("\n" not in value for value in parsed.fields.values())


def test_a_repository_link_leads_only_to_its_own_visible_markdown(tmp_path):
    workspace, outside = tmp_path / "workspace", tmp_path / "outside"
    for file in (outside / "a/SKILL.md", *(workspace / n for n in (".git/a.md", "key.txt", "hidden.md", "s/SKILL.md"))):
        put(file)
    put(workspace / ".agents/skills", link=outside)
    put(workspace / ".codex/skills/a", link=outside / "a")
    put(workspace / ".claude/skills/inside", link="../../s")
    commands = workspace / ".claude/commands"
    for number, target in enumerate([outside / "a/SKILL.md", "../../.git/a.md", "../../key.txt", "../../hidden.md"]):
        put(commands / f"{number}.md", link=target)
    put(commands / "loop.md", link="loop.md")
    os.mkfifo(commands / "pipe.md")

    library = find_skills(workspace, secrets={"hidden.md"})

    assert [skill.sandbox_path for skill in library.skills.values()] == ["/workspace/s/SKILL.md"]
    assert len(library.problems) == 8


def test_a_link_in_the_home_must_keep_the_name(user_home):
    put(user_home / "dotfiles/tidy.md", "Tidy.")
    put(user_home / ".claude/commands/tidy.md", link=user_home / "dotfiles/tidy.md")
    put(user_home / ".claude/commands/leak.md", link=user_home / "dotfiles/tidy.md")
    put(user_home / "SKILL.md")
    put(user_home / ".claude/skills/all", link=user_home)
    assert list(find_skills(None).skills) == ["tidy"]


def test_the_repository_wins_a_clash_and_the_user_is_told(tmp_path, user_home):
    put(user_home / ".agents/skills/pdf/SKILL.md")
    put(tmp_path / ".pi/prompts/pdf.md", "Theirs.")
    library = find_skills(tmp_path)
    assert (library.skills["pdf"].body, library.skills["pdf"].is_for_model) == ("Theirs.", False)
    assert "replaces yours" in library.problems[0]


def test_the_search_above_ends_at_the_repositorys_root_and_below_the_home(user_home):
    for folder in ("", "code", "code/top", "code/top/a"):
        put(user_home / folder / f".claude/commands/in-{folder[-1:]}.md", "Go.")
        put(user_home / folder / ".claude/commands/all.md", folder or "home")
    (user_home / ".git").mkdir()
    assert not find_skills(None, above=user_home / "code/top/a/b", own=False).skills
    (user_home / "code/top/.git").touch()
    skills = find_skills(None, above=user_home / "code/top/a/b", own=False).skills
    assert (sorted(skills), skills["all"].body) == (["all", "in-a", "in-p"], "code/top/a")


def test_too_many_files_are_cut_off(tmp_path):
    for number in range(MAX_FILES + 5):
        put(tmp_path / f".claude/commands/c{number}.md", "Go.")
    library = find_skills(tmp_path)
    assert (len(library.skills), "The rest are left out" in library.warnings[0]) == (MAX_FILES, True)


@pytest.mark.parametrize(
    ("text", "arguments", "filled"),
    [
        ("Fix $ARGUMENTS.", "it's $1 \\1", "Fix it's $1 \\1."),
        ("$2, $1", "'a b' c", "c, a b"),
        ("$0, $1", "a b", "a, b"),
        ("$ARGUMENTS[1]$ARGUMENTS[5] $ARGUMENTS[0]", "a b", "b a"),
        ("$1 costs $1.50, $10 or $3", "a", "a costs $1.50, $10 or $3"),
        ("Review $1.", "a b", "Review a.\n\nARGUMENTS: a b"),
        ("Review $ARGUMENTS", "", "Review "),
    ],
)
def test_arguments(text, arguments, filled):
    assert fill(text, arguments) == filled


def test_arguments_cannot_be_multiplied_without_bound():
    with pytest.raises(UsageError, match="two million"):
        fill("$ARGUMENTS " * 20_000, "x" * 100_000)
