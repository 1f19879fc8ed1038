import json

from astra.base.callbacks import discard
from astra.cancel import Cancel
from astra.frontends.evals.scripted_model import ScriptedServer, act
from astra.runtime.launch import launching
from astra.runtime.unattended import Unattended
from tests.driver import KEY, SUBMIT

FILE = ".devcontainer/devcontainer.json"
DOCKERFILE = """
ARG BASE
FROM $BASE AS tools
ENV PATH=/opt/bin:$PATH GREETING="good day"
WORKDIR /opt
COPY tool bin/
COPY . project
RUN grep CapEff /proc/self/status >facts; \\
    ls /sys/class/net >>facts
RUN echo dev:x:1234:1234::/tmp:/bin/sh >>/etc/passwd
USER dev
RUN id -u >/tmp/who
"""


def run(astra, *replies, flags=()):
    return astra.scripted(["sandbox", "-t", "Do it.", "-m", "scripted", "--no-verify", *flags], replies)


def test_a_dockerfile_is_built_in_a_sandbox_and_a_resume_reads_no_file_again(astra, tmp_path):
    settings = {
        "build": {"dockerfile": "Dockerfile", "context": "..", "args": {"BASE": astra.image}},
        "initializeCommand": f"touch {tmp_path}/on-the-host",
        "containerEnv": {"TOKEN": "${localEnv:FROM_HOST:none}"},
        "remoteEnv": {"PATH": "${containerEnv:PATH}:/more"},
        "postCreateCommand": "tool >>/tmp/created",
    }
    files = {".devcontainer/Dockerfile": DOCKERFILE, "tool": "#!/bin/sh\necho $GREETING", ".env": "KEY=secret"}
    astra.write(files | {FILE: json.dumps(settings)})
    (astra.workspace / "tool").chmod(0o755)
    (tmp_path / "outside").write_text("secret")
    (astra.workspace / "link").symlink_to(tmp_path / "outside")
    astra.env["FROM_HOST"] = "secret"
    looks = act("cat /opt/facts /tmp/who /tmp/created; ls -A /opt/project; echo $TOKEN $PATH")
    expected = "CapEff:\t00000000000000cb\nlo\n1234\ngood day\n.devcontainer\ntool\nnone /workspace/.venv/bin:/opt/bin:"

    first = run(astra, looks, flags=["--devcontainer"])
    assert expected in first.seen(1)
    assert ":/bin:/more" in first.seen(1)
    assert "Ignored: initializeCommand, the host's $FROM_HOST" in first.err
    assert not (tmp_path / "on-the-host").exists()

    again = run(astra, looks, flags=["--devcontainer"])
    assert expected in again.seen(1)
    assert "Building" not in again.err

    astra.write({FILE: json.dumps(settings | {"postCreateCommand": "echo changed >/tmp/created"})})
    assert astra("gc", "--days", "0").code == 0
    assert expected in astra.resume(looks, flags=["-t", "Again."]).seen(1)
    refused = astra.resume(flags=["-t", "Again.", "--setup", "true"])
    assert (refused.code, "Give --devcontainer to allow that" in refused.err) == (2, True)


def test_an_answer_holds_until_a_file_changes(astra):
    def start(answer):
        asked = []
        with ScriptedServer([act("echo word=$WORD."), SUBMIT]) as server:
            flags = {"model": "scripted", "base_url": server.url, "api_key": KEY, "image": astra.image, "setup": "none"}
            with launching(flags, astra.workspace, None, discard) as launch:
                confirm = None if answer is None else lambda question: asked.append(question) or answer
                Unattended(launch, "Do it.").finish(launch.endpoint(), Cancel(), confirm)
        return asked, "word=one." in server.requests[1].json["messages"][-1]["content"]

    astra.write({FILE: '{"containerEnv": {"WORD": "one"}, "privileged": true}'})
    (question,), is_used = start(True)
    assert is_used
    assert "Variables: WORD.\nIgnored: privileged." in question
    assert start(False) == ([], True)
    assert start(None) == ([], False)
    astra.write({FILE: '{"containerEnv": {"WORD": "one", "MORE": "x"}}'})
    asked, is_used = start(False)
    assert (len(asked), is_used) == (1, False)
