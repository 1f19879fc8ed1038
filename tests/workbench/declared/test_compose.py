import json
import time

import pytest

from astra.api import open_sandbox
from astra.frontends.evals.scripted_model import act
from tests import images

SERVICES = """
services:
  app:
    build: .
    environment: [URL=http://db:80/, "MODE=${FROM_HOST:-default}", FROM_HOST]
  db:
    image: IMAGE
    privileged: true
    network_mode: host
    volumes: ["./data:/data"]
    environment: {WORD: "${FROM_HOST:-hello}"}
    command: sh -c 'sleep 1; mkdir -p /www; echo $$WORD >/www/index.html; grep CapEff /proc/self/status >/www/caps;
      ls /sys/class/net >/www/devices; ls /data >/www/data 2>&1; exec httpd -f -h /www'
    healthcheck: {test: "wget -qO- http://localhost/"}
  second:
    image: IMAGE
    depends_on: [db]
    command: [sh, -c, "wget -qO /tmp/index.html http://db/ && exec httpd -f -p 8080 -h /tmp"]
    healthcheck: {test: [CMD, wget, -qO-, "http://localhost:8080/"]}
"""
GET = "wget -Y off -qO-"


@pytest.fixture
def project(astra):
    astra.write({"compose.yaml": SERVICES.replace("IMAGE", astra.image), "data/file": ""})
    astra.env["FROM_HOST"] = "the host's value"
    return astra


@pytest.mark.slow
def test_services_are_ready_and_hardened_and_a_resume_keeps_what_was_agreed_to(project):
    looks = f'{GET} $URL localhost:8080 db/caps db/devices db/data; echo "$MODE ${{FROM_HOST-unset}} $no_proxy"'
    first = project.run(act(f"{looks}; sed -i s/hello/changed/ compose.yaml"), flags=["--compose", "--no-verify"])
    assert "hello\nhello\nCapEff:\t00000000000004cb\nlo\nls: /data: No such file" in first.seen(1)
    assert "default unset localhost," in first.seen(1)
    assert ",db,second" in first.seen(1)
    assert f"running: db ({project.image}), second" in first.all_seen
    assert "db's privileged, db's network_mode, db's volume ./data" in first.err
    assert not project.containers(stopped=True)

    project.env["ASTRA_COMPOSE"] = "true"
    assert "hello" in project.resume(act(f"{GET} db"), flags=["-t", "Again."]).seen(1)
    assert "changed" in project.resume(act(f"{GET} db"), flags=["-t", "Again.", "--compose"]).seen(1)


@pytest.mark.slow
def test_the_check_has_the_services_also_when_it_is_tried_on_the_first_files(project):
    run = project.run(act("touch broken"), flags=["--compose", "--verify", f"{GET} db && test ! -e broken"])
    assert run.code == 4
    assert project.trajectory()["info"]["verification"]["predating"] == []
    assert not project.containers(stopped=True)


@pytest.mark.slow
def test_create_commands_fill_a_service_that_has_its_files_its_names_and_its_published_port(astra, engine, image):
    with images.once():
        postgres = images.postgres(engine, image)
    db = {"image": postgres, "container_name": "shop-db", "environment": ["POSTGRES_PASSWORD=word"]}
    db |= {"volumes": ["./sql:/sql"], "healthcheck": {"test": 'test "$$(ls -A /sql)" = first.sql'}}
    psql = "psql -At postgresql://postgres:word@shop-db:5433 -c"
    create = f"{psql} 'create table notes as select 41 + 1'"
    files = {
        "compose.yaml": json.dumps({"services": {"db": db}}),
        "compose.override.yaml": "services: {db: {ports: ['5433:5432']}}",
        ".devcontainer.json": json.dumps({"postCreateCommand": create}),
    }
    astra.write(files | {"sql/first.sql": "", "sql/.env": "KEY=secret"})
    flags, use = ["--compose", "--devcontainer", "--no-verify"], act(f"{psql} 'table notes' -c 'drop table notes'")

    first, cached = (astra.run(use, flags=flags, image=postgres) for _ in range(2))

    assert "with a copy of sql" in first.err
    assert "42\nDROP TABLE" in first.seen(1)
    assert "42\nDROP TABLE" in cached.seen(1)
    assert "Running `" not in cached.err
    assert not astra.containers(stopped=True)


def test_without_the_flag_the_file_is_only_mentioned(project):
    project.env["ASTRA_COMPOSE"] = "true"
    run = project.run(act(f"{GET} localhost || echo nothing$URL."))
    assert "nothing." in run.seen(1)
    assert "compose.yaml is not used. Give --compose" in run.err


@pytest.mark.slow
def test_services_end_when_astra_is_killed_and_gc_removes_them(project):
    project.kill_when("ready", act("touch ready; sleep 60"), flags=["--compose"])
    deadline = time.monotonic() + 30
    while project.containers():
        assert time.monotonic() < deadline
        time.sleep(0.1)
    assert len(project.containers(stopped=True)) == 4
    assert project("gc").code == 0
    assert len(project.containers(stopped=True)) == 1


def test_services_come_back_after_an_install_and_a_restart(project):
    with open_sandbox(project.workspace, image=project.image, compose=True, allow_install=True) as sandbox:
        sandbox.run("astra-install nothing")
        assert sandbox.run(f"{GET} second:8080").output == "hello\n"
        sandbox.workbench.restart("of a test")
        assert sandbox.run(f"{GET} second:8080").output == "hello\n"
        assert len(project.containers(stopped=True)) == 4 + _relays(project)


def _relays(project):
    rows = project.engine.api.containers(filters={"label": [f"astra.home={project.home}", "astra.role=relay"]})
    return len(rows)


def test_a_service_that_fails_ends_the_run_with_its_log(astra):
    fails = "healthcheck: {test: 'false'}, command: sh -c 'echo no password; exit 7'"
    astra.write({"compose.yml": f"services: {{db: {{image: '{astra.image}', {fails}}}}}"})
    run = astra.run(act("touch ran"), flags=["--compose"])
    assert run.code == 3
    assert "The service db ended with exit code 7." in run.err
    assert "│ no password" in run.err
    assert not (astra.workspace / "ran").exists()
    assert not astra.containers(stopped=True)


def test_a_service_counts_towards_the_disk_limit(astra):
    fill = "sh -c 'nc -l -p 9000; head -c 60000000 /dev/zero >/big; sleep 60'"
    astra.write({"compose.yml": f"services:\n  db:\n    image: {astra.image}\n    command: {fill}"})
    run = astra.run(act("sleep 1; echo | nc db 9000; sleep 30"), flags=["--compose", "--disk", "32m"])
    assert "it took more than its 32 MB of disk" in run.seen(1)
