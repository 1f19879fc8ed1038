import shlex
import shutil
import subprocess

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from astra.agent.approval.shell import split
from astra.agent.approval.steps import steps_of
from astra.agent.parse.actions import SENTINEL
from astra.sandbox.exec import helpers


def programs_of(command):
    """Return the programs of a command that only reads, or else None."""
    steps = steps_of(command)
    reads = steps and all(step.programs is not None and not step.is_edit for step in steps)
    return {program for step in steps for program in step.programs} if reads else None


def edited_file(command):
    steps = steps_of(command) or []
    return steps[0].write.path if len(steps) == 1 and steps[0].write else None


def is_submission(command):
    return programs_of(command) == {"cat", "echo"}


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
    "ls a 2>/dev/null || true",
    "grep -rn a --include=*.{js,ts} . 2>&1 </dev/null | head -50",
    "which node python3 >/dev/null 2>&1 && node --version",
    "wc -l < a",
    'echo "a\\"; rm a; \\"" $HOME "exit: $?"',
    "# timeout: 5\n\nls app/[id]/ src/{a,b} \\\n  'app/(shop)' &&\n  cat résumé.md",
    'for f in src/*.py; do echo "== $f"; head -20 "$f"; done | cut -c1-80',
    "if [ -f a ]; then cat a; else printf '%s\\n' '--- none'; fi",
    "find . -name '*.py' -not -path './.venv/*' -print0 | xargs -0 wc -l",
    r"find . -type f -exec grep -l a {} + -o -exec wc -l {} \;",
    "rg --files -g '!node_modules' -tpy | sed -e 's/^[^.]*//' -e 10q",
    "awk -F: 'NR>=10 && NR<=20 {print NR\": \"$0}' a",
    "git -C /workspace status -sb; git remote -v; git stash list; git log -Sname @{u}..",
    "tree -L 2 -I node_modules; jq .scripts package.json",
    "sleep 1; curl -s -o /dev/null -w '%{http_code}' http://localhost:3000/todos",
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
cat <(ls)
(ls)
{ ls; }
echo $(ls)
echo "$(ls)"
echo `ls`
echo "`ls`"
echo "${a:=b}"
echo $'a'
echo 'a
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
ls 2>a
ls >/dev/null/../a
ls >/dev/nullx
ls >&a
ls &>/dev/null rm a
ls {PATH}>/dev/null
ls 3>/dev/null
ls <>a
ls a\ #; rm a
cat </dev/tcp/localhost/1
cat < $f
sort $f
sort "$f"
echo ${f@P}
echo $[a]
echo $((a))
echo {a,b}{a,b}{a,b}{a,b}
printf -v PATH .
printf %n PATH
printf "$f"
test -v 'a[$(rm a)]'
[ -f $f ]
[ a -eq b ]
command rm a
for PATH in .; do ls; done
for f in a; do rm $f; done
for f in a b; do git log; cd $f; done
while true; do ls; done
xargs sort
xargs echo
xargs -I cat cat
xargs -a a cat
find . -exec cat {} + -delete
find . -exec cat {} \; -exec rm {} \;
find . -exec sh -c a \;
sed s/a/b/e a
sed 's/[/]/a/w b/' a
sed -e 1p -e 'w b' a
sed -n a -e 1p
sed -ie 1p a
awk 'BEGIN{system("a")}'
awk '{print > "a"}'
awk '{print | "sh"}'
awk -f a
tree -o a
file -C
python3 -V a.py
git tag v1
git remote add a b
git stash list --output=a
curl http://example.test:80/
curl -s localhost:1@example.test
curl -o a localhost:3000
curl -X POST localhost:3000
curl -w '%output{a}' localhost:3000
""".strip().split("\n")


@pytest.mark.parametrize("command", READS)
def test_reading_and_searching_are_admitted(command):
    assert programs_of(command)


@pytest.mark.parametrize("command", [*OTHERS, "", "ls\nrm a", "ls\rrm", "l\\\ns", "ls\0", "ls" + " a" * 5000])
def test_all_else_is_refused(command):
    assert programs_of(command) is None


def test_every_program_is_named():
    assert programs_of("git log | grep a && echo b") == {"git", "grep", "echo"}


@given(st.sampled_from(READS), st.sampled_from(OTHERS), st.sampled_from([";", "&&", "||", "|", "\n"]))
def test_a_harmless_start_hides_nothing(read, other, joint):
    assert programs_of(f"{read} {joint} {other}") is None


@given(st.text())
def test_any_text_gets_an_answer(text):
    assert all(program in text for program in programs_of(text) or ())
    assert edited_file(text) is None


@given(st.text(st.characters(categories=["L", "N", "P", "S"]) | st.just(" "), max_size=40))
def test_single_quotes_hold_any_pattern(pattern):
    assert programs_of(f"grep {shlex.quote('x' + pattern.replace(chr(39), ''))} a") == {"grep"}


PIECES = [*" ' \" \\ $ ` ( ) ; | & > < * ? ! # { } ~ = -".split(), " ", " ", "\n"]  # noqa: SIM905
WORDS = "a b -n -o -i -e -r -t -k -- - * ./* 1p wb -delete -name -fprint --output=b '' 'a' \"$\" \\( ; | &&".split()  # noqa: SIM905
WORDS += [
    "2>/dev/null",
    "2>&1",
    "&>/dev/null",
    "<a",
    "{a,-ob}",
    "$x",
    "-exec",
    "cat",
    "{}",
    "\\;",
    "s/1/2/",
    "#",
    "\\\n",
]
COMMANDS = st.builds(
    lambda program, words: " ".join([program, *words]),
    st.sampled_from(
        ["cat", "sed -n", "sort", "uniq", "find", "grep", "echo", "diff", "cut", "tr", "sed", "awk", "xargs"]
    ),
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
            [shell, "-c", command],
            cwd=folder,
            env={"PATH": str(programs), "x": "-ob"},
            input=b"",
            capture_output=True,
            timeout=20,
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
        ("cat > /workspace//etc/a <<'E'\nE", "etc/a"),
        ("cat > .git/config <<'E'\nE", None),
        ("cat > a >/dev/null <<'E'\nx\nE", None),
        ("cat > .vscode/tasks.json <<'E'\nE", None),
        ("cat > 'app/[id]/a b.tsx' <<'E'\nE", "app/[id]/a b.tsx"),
        ("cat > $f <<'E'\nE", None),
        ("cat > * <<'E'\nE", None),
    ],
)
def test_an_edit_is_to_one_plain_file(command, path):
    assert edited_file(command) == path


@given(st.lists(st.sampled_from(["EOF", " EOF", "x", "", "rm b", "'", "\\"]), max_size=5))
def test_nothing_follows_a_here_document(lines):
    text = "\n".join(["", *lines, "EOF"])
    is_whole = not any(line == "EOF" for line in lines)
    assert bool(edited_file(f"cat > a <<'EOF'{text}")) == is_whole
    assert is_submission(f"echo {SENTINEL}; cat <<'EOF'{text}") == is_whole


@given(st.lists(st.sampled_from(["EOF", "\n", "\r", "'", "\x01", "é", "-", "\\"])).map("".join))
def test_every_call_of_the_edit_tool_is_an_edit(text):
    assert edited_file(helpers.edit("it's a (b).py", text, text)) == "it's a (b).py"


@pytest.mark.parametrize(
    ("command", "paths"),
    [
        ("mkdir -p a/b && cat > a/b/c <<'E'\nE\ncat a/b/c", ["a/b", "a/b/c"]),
        ("cd /workspace/web && astra-edit a <<'E'\nE", ["web/a"]),
        ("cd web; cat > a <<'E'\nE", None),
        ("cd web | cat > a <<'E'\nE", None),
        ("CI=1 cd && cat > .bashrc <<'E'\nE", None),
        ("cd /tmp && cat > a <<'E'\nE", None),
        ("cd .git && cat > config <<'E'\nE", None),
        ("mkdir -m 777 a", None),
    ],
)
def test_the_place_of_an_edit_is_certain(command, paths):
    steps = steps_of(command) or []
    assert ([path for step in steps if step.is_edit for path in step.paths] or None) == paths


FRAGMENTS = [
    *PIECES,
    *(
        "a",
        "run",
        "run ",
        " run ",
        "''",
        "'a b'",
        '"a"',
        '"\\""',
        '"a$"',
        "\\ ",
        "\\\n",
        " \\\n",
        "é",
        "&&",
        "{}",
        "{a}",
    ),
    *(" 2>&1", " </dev/null", " &>/dev/null", " <<'E'\n", "\nE\n", " #", " \"$(cat <<'E'\nit's `a`)\nE\n)\"", "E)"),
]
LINES = st.lists(st.sampled_from(FRAGMENTS), max_size=7).map(lambda pieces: "run " + "".join(pieces))


def is_plain_run(command):
    parts = split(command) or []
    words = [word for part in parts for word in part.words]
    are_runs = all(part.words[0].written == "run" and not part.redirects and part.joint != "||" for part in parts)
    return parts and are_runs and all(word.is_literal for word in words)


@settings(max_examples=200, suppress_health_check=list(HealthCheck))
@given(LINES.filter(is_plain_run))
def test_real_shells_run_the_very_words_that_the_parser_found(tmp_path_factory, command):
    folder = tmp_path_factory.mktemp("words")
    record = """run() { line=; for word; do line="$line<$word>"; done; printf '%s\\0' "$line" >>log; }"""
    expected = sorted("".join(f"<{word.text}>" for word in part.words[1:]) for part in split(command))
    for shell in filter(None, map(shutil.which, ["bash", "dash"])):
        ran = subprocess.run([shell, "-c", f"{record}\n{command}\nwait"], cwd=folder, input=b"", capture_output=True)
        assert (ran.stderr, [path.name for path in folder.iterdir()]) == (b"", ["log"])
        assert sorted((folder / "log").read_text().split("\0")[:-1]) == expected
        (folder / "log").unlink()
