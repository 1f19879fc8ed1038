import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from astra.errors import UsageError
from astra.project.containers import compose, devcontainer, dockerfile, values

pytestmark = pytest.mark.thorough

KEYS = st.sampled_from(
    [
        *("services", "db", "image", "build", "dockerfile", "context", "args", "environment", "command", "healthcheck"),
        *("test", "depends_on", "volumes", "<<", "containerEnv", "postCreateCommand", "dockerComposeFile", "service"),
        *("ports", "published", "target", "source", "networks", "aliases", "links", "container_name"),
    ]
)
SCALARS = st.none() | st.booleans() | st.integers() | st.text(max_size=8) | KEYS
DATA = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner), max_leaves=10)
TABLES = st.dictionaries(KEYS, DATA, max_size=4)


def services(text, **files):
    return compose.parse({"compose.yml": text, **files}.__getitem__, ["compose.yml", *files])


def dev(settings, files=()):
    return devcontainer.parse({"a/d.json": json.dumps(settings), **dict(files)}.__getitem__, "a/d.json")


def stage(text, target="", **arguments):
    return dockerfile.translate(dockerfile.Build("Dockerfile", text, "", arguments, target), {"PATH": "/bin"})


@given(st.dictionaries(st.text(), st.lists(st.text('/*",]}\\ a'), min_size=1), min_size=1))
def test_comments_commas_a_bom_and_crlf_change_nothing(data):
    entries = (f'{json.dumps(key)}: /* " */ {json.dumps(value)[:-1]},], // ,]\n' for key, value in data.items())
    saved = f"// Start\n{{{''.join(entries)}}}".replace("\n", "\r\n").encode("utf-8-sig")
    assert devcontainer.parse_jsonc(values.decode("file", saved)) == data


@given(TABLES)
def test_any_data_is_read_or_refused_with_a_message(data):
    with suppress(UsageError):
        devcontainer.parse(lambda _: json.dumps(data), "d.json")
    with suppress(UsageError):
        assert all(each.image for each in services(json.dumps({"services": {"db": {"image": "x"} | data}})).services)


@given(
    st.lists(
        st.sampled_from(
            [
                *[
                    "ARG",
                    "ENV",
                    "RUN",
                    "COPY",
                    "ADD",
                    "USER",
                    "WORKDIR",
                    "SHELL",
                    "FROM",
                    "AS",
                    "$a",
                    "${a:-",
                    "=",
                    "--",
                ],
                *"\n\n\\'\"[]./",
            ]
        )
    )
)
def test_any_dockerfile_is_read_or_refused_and_copies_only_from_its_context(words):
    with suppress(UsageError):
        assert not any(source.startswith(("/", "../")) for source in stage("FROM x\n" + " ".join(words)).sources)


@given(st.sampled_from(["privileged", "cap_add", "devices", "env_file", "extends", "network_mode", "pid"]), DATA)
def test_a_dangerous_key_of_a_service_is_only_named(key, value):
    found = services(json.dumps({"services": {"db": {"image": "x", key: value}}}, ensure_ascii=True))
    assert found.services == services("services: {db: {image: x}}").services
    assert found.ignored == [f"db's {key}"]


@given(st.sampled_from(["initializeCommand", "runArgs", "mounts", "privileged", "capAdd", "features"]), DATA)
def test_a_dangerous_key_of_a_dev_container_is_only_named(key, value):
    assert dev({"image": "x", key: value}) == devcontainer.DevContainer(image="x", ignored=[key])


def test_the_hosts_variables_are_never_read(monkeypatch):
    monkeypatch.setenv("A", "secret")
    found = services("services: {db: {image: x, environment: [A, B=$A, 'C=${A:-${A-c}}', D=$$A, 'E=${A:?x}', F=]}}")
    assert found.services[0].environment == {"C": "c", "D": "$A", "F": ""}
    variables = {"A": "${localEnv:A}", "B": "${env:A:b}", "C": "${containerEnv:B}${containerEnv:P}", "D": 5}
    assert dev({"remoteEnv": variables}).resolve({"P": "p"}) == {"B": "b", "C": "bp", "D": "5"}


def test_services_are_ordered_merged_and_told_from_the_project():
    found = services(
        """
x-shared: &shared {image: cache, environment: {PIN: 0123, FLAG: no}}
services:
  worker: {image: shop}
  web: {build: ., image: shop, environment: {URL: db}}
  tests: {image: python, volumes: ["./:/code"]}
  admin: {image: admin, profiles: [tools]}
  cache: {<<: *shared, depends_on: {db: {condition: service_completed_successfully}}}
  db: {image: db, command: run "a b", environment: [A=1], healthcheck: {test: ready}}
""",
        override="services: {db: {environment: {B: 2}}}",
    )
    db, cache = found.services
    assert (db.command, db.healthcheck, db.must_finish) == (["run", "a b"], ["CMD-SHELL", "ready"], True)
    assert (db.environment, cache.environment) == ({"A": "1", "B": "2"}, {"PIN": "0123", "FLAG": "no"})
    assert found.variables == {"URL": "db"}


def test_a_service_has_its_published_ports_and_all_its_names():
    (db,) = services(
        """
services:
  web: {build: ., links: ["db:database"]}
  db:
    image: x
    container_name: shop-db
    hostname: "bad name"
    networks: {back: {aliases: [pg]}, front: }
    ports: [80, "${PORT:-5433}:5432", "[::1]:7000-7001:8000-8001/tcp", "53:54/udp", "99999:1", "127.0.0.1::9"]
""",
        override="services: {db: {ports: [{published: 6380, target: 6379}]}}",
    ).services
    assert db.host_names == ["db", "shop-db", "pg", "database"]
    assert db.ports == {5433: 5432, 7000: 8000, 7001: 8001, 6380: 6379}


def test_only_volumes_of_the_projects_own_files_are_copied():
    refused = ["/etc:/a", "~/.ssh:/a", "../up:/a", "${HOME}/x:/a", "named:/a", "./pg:/var/lib/postgresql", "./d:/data"]
    taken = ["./init.sql:/init/1.sql:ro", "${PWD}/conf:/etc/db/", {"type": "bind", "source": "./a", "target": "/b"}]
    found = services(json.dumps({"services": {"db": {"image": "x", "volumes": refused + taken}}}))
    assert found.copies == {"db": {"/init/1.sql": "init.sql", "/etc/db": "conf", "/b": "a"}}
    assert len(found.ignored) == len(refused)


def test_an_images_name_cannot_be_taken_for_an_id():
    assert dev({"image": "910e0f"}).image == "910e0f:latest"


def test_a_dev_container_may_be_a_compose_service():
    files = {"a/c.yml": "services: {dev: {build: {context: .., dockerfile: a/D}}}", "a/D": "FROM x"}
    found = dev({"dockerComposeFile": "c.yml", "service": "dev", "onCreateCommand": {"a": ["b", "c d"]}}, files)
    assert (found.build.path, found.build.context, found.commands) == ("a/D", "", ["b 'c d'"])


def test_a_stage_has_its_parents_work_and_no_other():
    text = "ARG V=1\nFROM x:$V AS one\nENV A b c\nFROM y\nRUN no\n"
    text += "FROM one AS two\nARG V\nENV PATH=/$V:$PATH B='$A'\nFROM z"
    found = stage(text, "two", V="2")
    assert (found.base, found.steps, found.variables) == ("x:2", [], {"A": "b c", "PATH": "/2:/bin", "B": "$A"})


@pytest.mark.parametrize(
    ("read", "cause"),
    [
        (lambda: dev({"build": {"dockerfile": "../../D"}}), "outside the workspace"),
        (lambda: dev({"build": {"context": "/etc"}}), "outside the workspace"),
        (lambda: dev({"image": "astra-snapshot:1234"}), "not the name of an image"),
        (lambda: dev({"image": "sha256:910e0f987997"}), "not the name of an image"),
        (lambda: stage("FROM x\nCOPY ../a /"), "outside the workspace"),
        (lambda: stage("FROM x\nADD https://example.org/a /"), "fetches and unpacks none"),
        (lambda: stage("FROM x\nCOPY --from=y /a /"), "COPY --from"),
        (lambda: stage("FROM x\nRUN --network=host a"), "RUN --network"),
        (lambda: stage("FROM x\nRUN cat <<END\na\nEND"), "here-documents"),
        (lambda: stage("FROM x\nENV A=a\n" + "ENV A=$A$A\n" * 99), "at most"),
        (lambda: services("services: {a: {image: x, depends_on: [a]}}"), "circle"),
        (lambda: services("services: {'a b': {image: x}}"), "not a valid name"),
        (lambda: services("services:\n\ta: b"), "line 2"),
        (lambda: services("[" * 5000), "cannot be used"),
        (lambda: values.decode("file", "{}".encode("utf-16")), "UTF-8"),
        (lambda: values.decode("file", b" " * 70_000), "64 kB"),
    ],
)
def test_refusals_name_their_cause(read, cause):
    with pytest.raises(UsageError, match=cause):
        read()
