"""Shell completion."""

import os
import re
import subprocess
import sys
from contextlib import closing

import pytest

from astra.cli.app import run
from astra.cli.candidates import completions
from astra.settings import Settings
from astra.storage.sessions.store import SessionStore

TITLE = "Fix $(touch ran)\n\tit \x1b[2J"


@pytest.fixture
def session(home):
    with closing(SessionStore(home)) as store:
        session = store.new(None)
        session.header.title = TITLE
        session.save()
    return session.id


def complete(line):
    paths, *rows = completions(line.split(" ")).splitlines()
    return [paths, *(row.partition("\t")[0] for row in rows)]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("resu", ["folders", "resume"]),
        ("--debug sessions s", ["none", "show"]),
        ("-t x --no-ver", ["none", "--no-verify"]),
        ("--jun", ["none", "--junit"]),
        ("ask --protocol ", ["none", "text", "tools"]),
        ("--setup=", ["none", "auto", "none"]),
        ("-t x -f ", ["files"]),
        ("ask -C ", ["folders"]),
        ("completion z", ["none", "zsh"]),
        ("resume ", ["none"]),
    ],
)
def test_candidates(line, expected):
    assert complete(line) == expected


@pytest.mark.parametrize("name", ["effort", "accept", "protocol", "network"])
def test_fixed_values_are_those_of_the_settings(name):
    literal = re.search(r"Literal\[(.*?)\]", str(Settings.model_fields[name].annotation))[1]
    assert complete(f"sandbox --{name} ")[1:] == re.findall("'(.*?)'", literal)


def test_session_ids_come_with_titles_as_text(session):
    for line in ("resume ", "--resume ", "diff ", "resume -m x -q ", "sessions rm a "):
        assert complete(line) == ["none", "last", session]
    assert completions(["resume", session[:3]]) == f"none\n{session}\tFix $(touch ran) it \\x1b[2J\n"


def test_bash_completes_an_id_with_no_heavy_import(session, tmp_path, capsys):
    (tmp_path / "astra").write_text(f'#!/bin/sh\nexec {sys.executable} -X importtime -m astra "$@" 2>{tmp_path}/log\n')
    (tmp_path / "astra").chmod(0o755)
    assert run(["completion", "bash"]) == 0
    script = capsys.readouterr().out + 'COMP_WORDS=(astra --resume = ""); COMP_CWORD=3; _astra astra ""\n'
    environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}

    ran = subprocess.run(["bash", "-c", script + 'echo "${COMPREPLY[@]}"'], env=environment, capture_output=True)

    assert ran.stdout.decode() == f"last {session}\n"
    imported = {line.rpartition("|")[2].strip() for line in (tmp_path / "log").read_text().splitlines()}
    assert imported & {"typer", "docker", "pydantic", "httpx", "rich"} == {"typer"}
