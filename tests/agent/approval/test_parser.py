import shlex
import shutil
import subprocess

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from astra.agent.approval.heredocs import edited_file, is_submission
from astra.agent.approval.read_only import programs_of
from astra.agent.parse.actions import SENTINEL

READS = [
    "ls -la",
    "astra-view 'a b.png'",
    "astra-terminal read web | tail -3",
    "astra-terminal --wait 2.5 read web",
    "astra-terminal read web --wait 30",
    "astra-terminal stop web",
    "cat a.py b.py",
    "cat *.py | wc -l",
    "head -n 20 a.py; tail -5 a.py",
    "cd /workspace && git status --short",
    "cd src && ls",
    r'grep -rn "foo\|bar$" --include=*.py .',
    "rg -n 'def (a|b)>' -A3 -g '*.py' src/*.py",
    r"find . \( -name '*.py' -o -name '*.c' \) ! -path './.git/*' -mtime -1 | sort | uniq -c | sort -rn",
    "sed -n '10,40p;/^def a/,$p' a.py",
    "nl -ba a.py | sed -n 1,9p",
    "git --no-pager log --oneline -5 --format='%h %s' HEAD~2",
    "git diff --stat HEAD^ -- src",
    "grep -c 'é; $(rm x)' a || echo none",
]
OTHERS = r"""
rm a
astra-terminal
astra-terminal send read a
astra-terminal --wait 5 start read sh
astra-terminal --wait read send a b
astra-terminal --wait * read a
ls; rm a
ls && rm a
ls | sh
ls & ls
ls |& cat
ls > a
ls 2>/dev/null
cat < a
cat <(ls)
(ls)
{ ls; }
echo $(ls)
echo "$(ls)"
echo `ls`
echo "`ls`"
echo $HOME
echo "${a:=b}"
echo $'a'
echo "a\"; rm a; \""
echo 'a
ls # a
ls |
PATH=. ls
./ls
/bin/ls
'ls'
l\s
cat! a
! ls
env ls
xargs rm
awk 1 a
tee a
sed -i s/a/b/ a
sed -n 1p -i a
sed -n 1p a --in-place
sed -n 'w b' a
sed -n '1e ls' a
sed -n '1p;w b' a
sed -n 's/a/b/w b' a
sed -n '/a/w b/p' a
sed -n -f script a
sed -n /a*/p a
sed 1p a
find . -delete
find . -exec rm a
find . -execdir rm a
find . -ok rm a
find . -fprint a
find . -fls a
find . '-del'"ete"
find *
find . -name *
sort -o a b
sort -ro a b
sort -t -o a
sort --out=a b
sort --compress-program=sh a
sort {-o,a} b
sort ''* a
uniq a b
uniq - b
uniq -- -c -d
uniq '--' -c -d
git branch -- -a
diff -l a b
tail -f a
rg --pre sh a
rg --pre=sh a
rg -z a
rg --hostname-bin=sh a
rg a *
rg a -*
git -c core.pager=sh log
git -C sub status
git --git-dir=a status
git --exec-path=. status
git diff --output=a
git diff --ext-diff
git log --outp=a
git log --show-signature
git log --format=%G?
git log --format=%+G?
git log --help
git grep -Osh a
git branch new
git branch -D main
git stash
git config a.b c
git
cd sub && git status
cd; git log
""".strip().split("\n")


@pytest.mark.parametrize("command", READS)
def test_reading_and_searching_are_admitted(command):
    assert programs_of(command)


@pytest.mark.parametrize("command", [*OTHERS, "", "ls\nrm a", "ls\rrm", "ls \\\n-l", "ls\0", "ls " + "a" * 5000])
def test_all_else_is_refused(command):
    assert programs_of(command) is None


def test_every_program_is_named():
    assert programs_of("git log | grep a && echo b") == {"git", "grep", "echo"}


@given(st.sampled_from(READS), st.sampled_from(OTHERS), st.sampled_from([";", "&&", "||", "|", "\n"]))
def test_a_harmless_start_hides_nothing(read, other, joint):
    assert programs_of(f"{read} {joint} {other}") is None


@given(st.text())
def test_any_text_gets_an_answer(text):
    assert programs_of(text) is None or programs_of(text) >= {text.split()[0].split(";")[0]}
    assert edited_file(text) is None


@given(st.text(st.characters(categories=["L", "N", "P", "S"]) | st.just(" "), max_size=40))
def test_single_quotes_hold_any_pattern(pattern):
    assert programs_of(f"grep {shlex.quote('x' + pattern.replace(chr(39), ''))} a") == {"grep"}


PIECES = [*" ' \" \\ $ ` ( ) ; | & > < * ? ! # { } ~ = -".split(), " ", " ", "\n"]  # noqa: SIM905
WORDS = "a b -n -o -i -e -r -t -k -- - * ./* 1p wb -delete -name -fprint --output=b '' 'a' \"$\" \\( ; | &&".split()  # noqa: SIM905
COMMANDS = st.builds(
    lambda program, words: " ".join([program, *words]),
    st.sampled_from(["cat", "sed -n", "sort", "uniq", "find", "grep", "echo", "diff", "cut", "tr"]),
    st.lists(
        st.sampled_from(WORDS) | st.lists(st.sampled_from([*PIECES, "a", "mark"]), max_size=4).map("".join), max_size=4
    ),
)


@settings(max_examples=150, suppress_health_check=list(HealthCheck))
@given(COMMANDS.filter(lambda command: "~" not in command and programs_of(command)))
def test_real_shells_agree_that_nothing_is_written(tmp_path_factory, command):
    """In a folder whose file names look like options, with only the programs that the parser named."""
    folder, programs = tmp_path_factory.mktemp("files"), tmp_path_factory.mktemp("bin")
    files = dict.fromkeys(["a", "b", "-ob", "-i", "-delete", "--output=b", "wb"], "2\n1\n")
    for name, text in files.items():
        (folder / name).write_text(text)
    for program in programs_of(command):
        (programs / program).symlink_to(shutil.which(program))
    for shell in filter(None, map(shutil.which, ["bash", "dash"])):
        ran = subprocess.run(
            [shell, "-c", command], cwd=folder, env={"PATH": str(programs)}, input=b"", capture_output=True, timeout=20
        )
        assert b"not found" not in ran.stderr
        assert {path.name: path.read_text() for path in folder.iterdir()} == files


@pytest.mark.parametrize(
    ("command", "path"),
    [
        ("astra-edit src/a.py <<'EOF'\n$(x)\nEOF", "src/a.py"),
        ("astra-edit --all a <<'EOF'\n-x\n+$(y)\nEOF", "a"),
        ("astra-edit --overwrite a <<'EOF'\n-\n+x\nEOF", "a"),
        ("astra-edit --other a <<'EOF'\n-\n+x\nEOF", None),
        ("cat > /workspace/./a.py << 'E'\nx\nE\n", "a.py"),
        ('cat <<"E" >> a\nE', "a"),
        ("cat > a <<E\n$(rm b)\nE", None),
        ("cat > a <<'E'\nE\nrm b\nE", None),
        ("cat > a <<'E'\nE\x01\nrm b\nE", None),
        ("cat > a <<'E'\nx\nE\nrm b", None),
        ("cat > a <<'E'; rm b\nE", None),
        ("cat > a <<'E' | sh\nE", None),
        ("cat > a > b <<'E'\nE", None),
        ("rm b; cat > a <<'E'\nE", None),
        ("cat > ../a <<'E'\nE", None),
        ("cat > link/../a <<'E'\nE", None),
        ("cat > /etc/a <<'E'\nE", None),
        ("cat > /workspace//etc/a <<'E'\nE", None),
        ("cat > .git/config <<'E'\nE", None),
        ("cat > $f <<'E'\nE", None),
        ("cat > * <<'E'\nE", None),
    ],
)
def test_an_edit_is_to_one_plain_file(command, path):
    assert edited_file(command) == path


@given(st.lists(st.sampled_from(["EOF", " EOF", "x", "", "rm b", "'", "\\"]), max_size=5))
def test_nothing_follows_a_here_document(lines):
    text = "\n".join(["", *lines, "EOF"])
    is_whole = not any(line.strip() == "EOF" for line in lines)
    assert bool(edited_file(f"cat > a <<'EOF'{text}")) == is_whole
    assert is_submission(f"echo {SENTINEL}; cat <<'EOF'{text}") == is_whole
