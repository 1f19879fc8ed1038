import gzip
import json
import os
import tarfile
import zipfile
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from astra.base.files import remove_tree
from astra.bundles.format import archive, image
from astra.bundles.format.manifest import Manifest, RecordedStep, Repository, parse
from astra.bundles.replay.consent import Consent
from astra.bundles.replay.files import BundleFiles
from astra.errors import UsageError
from astra.storage.trees.store import Store
from tests.bundles import forge
from tests.images import tar_of

pytestmark = pytest.mark.thorough

SOUND = {
    "manifest.json": forge.manifest(steps=[forge.step(1, "cat a", "a\n")]),
    "files.tar": tar_of({"start/a": b"a\n", "edits/1/b": b"b\n"}),
}
LAYER = tar_of({"a": b"a"})
reusing_fixtures = settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=150)


@pytest.fixture
def read(tmp_path):
    """Does all that a replay does on the host before it starts a sandbox."""
    with Store(tmp_path / "store") as store:

        def read(data):
            (tmp_path / "bundle").write_bytes(data)
            remove_tree(copy := tmp_path / "replays/copy")
            with archive.opened(tmp_path / "bundle") as bundle:
                Consent({}).negotiate(bundle.manifest.environment, [])
                files = BundleFiles(bundle, store, "test")
                files.lay_out(copy)
                if bundle.manifest.environment.image.included:
                    image.check_image(bundle)
                return bundle.manifest, sorted(os.listdir(copy)), [files.edits(step) for step in bundle.manifest.steps]

        yield read


def with_image(layer=LAYER, **changes):
    members, described = forge.image(layer, **changes)
    return forge.bundle(more=members, environment={"image": described})


def sparse_layer():
    member = tarfile.TarInfo("hole")
    member.pax_headers = {"GNU.sparse.map": "0,0", "GNU.sparse.size": str(1 << 40)}
    return member.tobuf() + bytes(1024)


REFUSED = {
    "empty": (lambda: b"", "damaged"),
    "gzip": (lambda: gzip.compress(bytes(1 << 20)), "not a bundle"),
    "cut short": (lambda: forge.zipped(SOUND)[:-30], "cut short"),
    "another zip": (lambda: forge.zipped({"a": b"a"}), "has no manifest.json"),
    "newer": (lambda: forge.bundle(version=3, novelty=1), "Upgrade astra"),
    "bomb": (lambda: forge.zipped(SOUND | {"files.tar": bytes(100 << 20)}), "would unpack to 100 MB"),
    "large manifest": (lambda: forge.zipped(SOUND | {"manifest.json": bytes(65 << 20)}), "larger than 64 MB"),
    "bzip2": (lambda: forge.zipped(SOUND, zipfile.ZIP_BZIP2), "packed in a way"),
    "many parts": (lambda: forge.zipped({f"{n:060000}": b"" for n in range(80)}), "too many parts"),
    "deep manifest": (lambda: forge.zipped(SOUND | {"manifest.json": b"[" * 100_000}), "manifest is damaged"),
    "packed files": (lambda: forge.zipped(SOUND | {"files.tar": gzip.compress(SOUND["files.tar"])}), "damaged"),
    "path upwards": (lambda: forge.bundle({"start/../../x": b""}), "leads outside"),
    "path through a link": (lambda: forge.bundle({"start/l/x": b""}, {"start/l": ".."}), "twice|as a folder"),
    "repository upwards": (lambda: forge.bundle(repositories=[{"folder": ".."}]), "cannot be rebuilt"),
    "repository in a link": (
        lambda: forge.bundle({"git/0/index": b""}, {"start/l": ".."}, repositories=[{"folder": "l"}]),
        "cannot be rebuilt",
    ),
    "branch upwards": (
        lambda: forge.bundle({"git/0/index": b""}, repositories=[{"folder": "", "branch": "refs/heads/../../../../x"}]),
        "cannot be rebuilt",
    ),
    "user": (lambda: forge.bundle(environment={"user": "0"}), "environment.user"),
    "model address": (lambda: forge.bundle(environment={"base_url": "http://a.test"}), "environment.base_url"),
    "image by name": (lambda: forge.bundle(environment={"image": {"id": "private:latest"}}), "image.id"),
    "pull by tag": (lambda: forge.bundle(environment={"image": {"digests": ["debian:latest"]}}), "digests"),
    "label": (lambda: with_image(settings='{"Labels": {"astra.session": "x"}}'), "astra.session"),
    "label in capitals": (lambda: with_image(settings='{"LABELS": {"astra.home": "x"}}'), "astra.home"),
    "label behind another": (lambda: with_image(settings='{"Labels": {"astra.a": ""}, "labels": {}}'), "damaged"),
    "swapped layer": (lambda: with_image(diff_id=forge.digest(b"")), "not the one"),
    "packed layer": (lambda: with_image(gzip.compress(LAYER)), "compressed"),
    "sparse layer": (lambda: with_image(sparse_layer()), "sparse"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_bad_bundle_is_refused_with_the_reason(read, tmp_path, case):
    make, reason = REFUSED[case]
    with pytest.raises(UsageError, match=reason):
        read(make())
    assert {path.name for path in tmp_path.glob("replays/*")} <= {"copy"}


def test_a_sound_bundle_is_read(read):
    assert read(forge.zipped(SOUND))[1] == ["a"]
    assert read(with_image())[1] == []


def test_nothing_goes_into_a_git_directory(read):
    files = {"start/.git/config": b"x", "start/.GIT/hooks/x": b"x", "edits/1/.git/config": b"x"}
    assert read(forge.bundle(files, steps=[{"number": 1, "edits_delete": [".git/HEAD"]}]))[1:] == ([], [{}])


@reusing_fixtures
@given(st.sampled_from([zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED]), st.data())
def test_damage_is_refused_or_changes_nothing(read, method, data):
    sound = forge.zipped(SOUND | {"files.tar": SOUND["files.tar"][:3072]}, method)
    damaged = bytearray(sound)
    # The table of contents is at the end.
    places = st.integers(0, len(sound) - 1) | st.integers(len(sound) - 140, len(sound) - 1)
    for at, byte in data.draw(st.dictionaries(places, st.integers(0, 255), min_size=1, max_size=3)).items():
        damaged[at] = byte
    with suppress(UsageError):
        assert read(bytes(damaged)) == read(sound)


def places_in(value, above=()):
    items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    return [place for key, inner in items for place in [(*above, key), *places_in(inner, (*above, key))]]


FULL = Manifest(steps=[RecordedStep(number=1)], repositories=[Repository(folder="")]).to_json()
WORDS = st.text(st.characters(), max_size=8) | st.sampled_from(["..", "/", "\0", "\ud800", "\udc80", "a" * 40])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=2),
    max_leaves=3,
)


@reusing_fixtures
@given(st.sampled_from(places_in(json.loads(FULL))), VALUES)
def test_any_manifest_is_read_or_refused(read, place, value):
    fields = holder = json.loads(FULL)
    for key in place[:-1]:
        holder = holder[key]
    holder[place[-1]] = value
    with suppress(UsageError):
        manifest = read(forge.bundle({"git/0/index": b""}, **fields))[0]
        assert parse(manifest.to_json()) == manifest
