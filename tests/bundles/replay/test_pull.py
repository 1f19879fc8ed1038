"""Images that come from a registry: a real one, on the loopback of a second engine."""

import json
import signal
import uuid

import pytest

from astra.base.threads import background
from astra.frontends.evals.scripted_model import act
from tests.bundles import forge
from tests.bundles.commands import exported, replayed, verdicts
from tests.driver import Astra
from tests.engines import started
from tests.images import tar_of

SAME = [(1, "action", "same")]


class Site:
    """An engine and a registry. Each image says in /edition, and as a package, which one it is."""

    def __init__(self, second, registry, base):
        self.second, self.api, self.registry, self._base = second, second.api, registry, base

    def new_name(self):
        return f"{self.registry}/{uuid.uuid4().hex}"

    def make(self, name, edition, labels=None):
        container = self.api.create_container(self._base, ["true"], labels=labels)
        listed = f"P:edition\nV:{edition}\n".encode()
        self.api.put_archive(container, "/", tar_of({"edition": edition.encode(), "lib/apk/db/installed": listed}))
        made = self.api.commit(container, name)["Id"]
        self.api.remove_container(container)
        return made

    def push(self, name):
        """Returns the name with the digest."""
        updates = list(self.api.push(name, "latest", stream=True, decode=True))
        assert "aux" in updates[-1], updates
        return f"{name}@{updates[-1]['aux']['Digest']}"

    def publish(self, name, edition, labels=None):
        """Push a new image, remove it from the engine, and return its name with the digest."""
        self.make(name, edition, labels)
        digest = self.push(name)
        self.api.remove_image(name)
        return digest

    def names(self):
        return {tag: image["Id"] for image in self.api.images() for tag in image["RepoTags"] or ()}

    def ids(self):
        return set(self.api.images(all=True, quiet=True))


@pytest.fixture(scope="module")
def site(busybox_image):
    with started() as second, second.registry() as registry:
        yield Site(second, registry, second.copy_image(busybox_image))


@pytest.fixture
def astra(site, home, tmp_path):
    (tmp_path / "workspace").mkdir()
    astra = Astra(site, home, tmp_path / "workspace", None)
    astra.env["DOCKER_HOST"] = site.second.host
    return astra


def forge_on(bundle, name, *digests):
    image = {"name": name, "digests": list(digests)}
    bundle.write_bytes(forge.bundle(environment={"image": image}, steps=[forge.step(1, "cat /edition", "first")]))


@pytest.mark.slow
def test_a_run_pulls_its_image_and_a_replay_gets_that_one_wherever_the_tag_has_gone(site, astra, bundle):
    digest = site.publish(name := site.new_name(), "first")
    run = astra.run(act("cat /edition"), image=name)
    assert (run.code, "first" in run.seen(1), f"Pulling {name}" in run.err) == (0, True, True)
    recorded = site.api.inspect_image(name)["Id"]
    site.make(name, "second")
    site.push(name)
    site.make(name, "my own")
    exported(astra, bundle)
    assert astra("sessions", "rm", "last", "--yes").code == 0
    site.api.remove_image(recorded)
    before, mine = site.ids(), site.api.inspect_image(name)["Id"]

    refused = astra("replay", bundle)
    assert (refused.code, f"Pass --pull to pull {digest}" in refused.err, site.ids()) == (2, True, before)

    report = replayed(astra, bundle, "--pull")
    assert (verdicts(report), report["environment"], report["packages"]) == ([*SAME, (2, "action", "same")], [], {})
    assert site.api.inspect_image(name)["Id"] == mine
    assert site.api.inspect_image(recorded)["RepoTags"] == []
    assert replayed(astra, bundle)["same"]  # It is here now, so there is nothing to consent to.


@pytest.mark.slow
def test_an_image_from_a_bundle_goes_with_the_last_session_that_uses_it(site, astra, bundle):
    def remove_newest():
        assert astra("sessions", "rm", "last", "--yes").code == 0

    made = site.make(site.new_name(), "first")
    astra("record", "--image", made, "--", "cat /edition")
    exported(astra, bundle, "--with-image")
    remove_newest()
    replayed(astra, bundle, "--keep")
    remove_newest()
    site.api.remove_image(made)  # The user's own has stayed.

    first, _ = (replayed(astra, bundle, "--keep")["session"] for _ in range(2))
    assert astra("sessions", "rm", first, "--yes").code == 0
    assert made in site.ids()
    remove_newest()
    assert made not in site.ids()


def test_an_image_is_pulled_from_the_place_that_the_run_named(site, astra, bundle):
    with site.second.registry() as other:
        elsewhere = site.publish(f"{other}/app", "first")
    forge_on(bundle, f"{(name := site.new_name())}:latest", elsewhere, digest := site.publish(name, "first"))
    done = astra("replay", bundle, "--pull")
    assert (done.code, digest in done.err, elsewhere in done.err) == (0, True, False), done.err
    assert len(lines := done.err.splitlines()) == len(set(lines))


def test_an_image_that_was_renamed_is_pulled_from_any_place_that_has_it(site, astra, bundle):
    forge_on(bundle, "mine", f"{site.new_name()}@{forge.digest(b'')}", site.publish(site.new_name(), "first"))
    assert verdicts(replayed(astra, bundle, "--pull")) == SAME


@pytest.mark.parametrize("cause", ["connection refused", "manifest unknown"])
def test_a_pull_that_fails_names_the_cause_and_a_remedy(site, astra, bundle, cause):
    with site.second.registry() as other:
        gone = site.publish(f"{other}/app", "first")
    site.publish(name := site.new_name(), "first")
    digest = gone if cause == "connection refused" else f"{name}@{forge.digest(b'')}"
    forge_on(bundle, "app", digest)
    done = astra("replay", bundle, "--pull", "--keep")
    assert (done.code, astra.sessions(), list(astra.home.glob("replays/*"))) == (2, [], [])
    assert all(part in done.err for part in (digest, cause, "docker login", "--with-image")), done.err
    assert "given to --image" not in done.err

    run = astra.run(image=digest)
    assert (run.code, cause in run.err, "given to --image" in run.err) == (2, True, True), run.err


def test_a_pulled_image_with_one_of_astras_labels_is_refused_and_removed(site, astra, bundle):
    forge_on(bundle, "app", site.publish(site.new_name(), "first", {"astra.home": str(astra.home)}))
    before = site.ids()
    done = astra("replay", bundle, "--pull")
    assert (done.code, "astra.home" in done.err, site.ids()) == (2, True, before)


def test_a_credential_helper_that_fails_is_named(site, astra, bundle, tmp_path):
    forge_on(bundle, "app", site.publish(site.new_name(), "first"))
    (tmp_path / "config.json").write_text(json.dumps({"credsStore": "absent"}))
    astra.env["DOCKER_CONFIG"] = str(tmp_path)
    pulling = astra("replay", bundle, "--pull")
    bundle.write_bytes(forge.bundle())
    site.make("debian:trixie-slim", "A base, so that the build is the first to need the helper.")
    building = astra("replay", bundle, "--pull")
    assert (pulling.code, building.code) == (2, 3)
    for done in (pulling, building):
        assert "credential helper failed: docker-credential-absent" in done.err
        assert "Warning" not in done.err


def test_a_build_that_fails_is_readable_and_names_a_remedy(site, astra, bundle):
    bundle.write_bytes(forge.bundle())
    site.make("debian:trixie-slim", "It has no apt.")
    done = astra("replay", bundle, "--pull")
    assert (done.code, astra.sessions()) == (3, [])
    assert "\n/bin/sh: can't create /etc/dpkg" in done.err.partition("could not build")[2], done.err
    assert ("x1b" in done.err, "--image" in done.err) == (False, True)


def test_a_malformed_name_is_bad_usage(astra):
    done = astra.run(image="Bad Name")
    assert (done.code, "given to --image" in done.err) == (2, True), done.err


@pytest.mark.parametrize("command", ["replay", "record", "sandbox"])
def test_a_pull_that_hangs_can_be_interrupted(site, astra, bundle, command):
    with site.second.listen() as silent:
        forge_on(bundle, "app", name := f"127.0.0.1:{silent.getsockname()[1]}/app@{forge.digest(b'')}")

        def interrupt():
            connection = silent.accept()[0]
            astra.process.send_signal(signal.SIGINT)
            return connection

        held = background(interrupt)
        words = {"replay": [bundle, "--pull"], "record": ["--image", name, "true"]}
        done = astra(command, *words[command]) if command in words else astra.run(image=name)
        with held.result():
            assert (done.code, astra.sessions(), list(astra.workspace.iterdir())) == (130, [], []), done.err
