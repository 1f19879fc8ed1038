import io
import itertools
import os
import subprocess
import tarfile
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from astra.storage.trees.members import BadArchiveError
from astra.storage.trees.rules import TreeLimits
from astra.storage.trees.tar import read_tar, record_tar, write_tar
from tests.storage.trees.folders import contents, write

END = bytes(1024)
SMALL = TreeLimits(file_bytes=1000, total_bytes=1500, paths=300)


def member(name, data=b"", **fields):
    info = tarfile.TarInfo(name)
    for field, value in {"size": len(data), **fields}.items():
        setattr(info, field, value)
    return info.tobuf() + data + bytes(-len(data) % 512)


def link(name, target, type=tarfile.SYMTYPE):
    return member(name, type=type, linkname=target)


REFUSED = {
    "absolute": ("outside", [member("/etc/x")]),
    "upwards": ("outside", [member("a/../../x")]),
    "beneath a link": ("link or a file", [link("a", "/tmp"), member("a/x")]),
    "beneath a file": ("link or a file", [member("a"), member("a/x")]),
    "link over a folder": ("twice", [member("a/x"), link("a", "/tmp")]),
    "duplicate": ("twice", [member("a"), member("./a")]),
    "duplicate folder": ("twice", [member("a", type=tarfile.DIRTYPE)] * 2),
    "file as the root": ("twice", [member(".")]),
    "device": ("device", [member("a", type=tarfile.CHRTYPE)]),
    "pipe": ("pipe", [member("a", type=tarfile.FIFOTYPE)]),
    "hard link outside": ("outside", [link("a", "/etc/passwd", tarfile.LNKTYPE)]),
    "hard link to nothing": ("hard link", [link("a", "b", tarfile.LNKTYPE)]),
    "hard link bomb": ("past the limit", [member("a", bytes(1000)), link("b", "a", tarfile.LNKTYPE)]),
    "empty link": ("possible link", [link("a", "")]),
    "NUL": ("possible file name", [member("a", pax_headers={"path": "a\0b"})]),
    "large": ("larger than", [member("a", size=1 << 50)]),
    "negative": ("damaged", [member("a", pax_headers={"size": "-512"})]),
    "many": ("past the limit", [member(str(number)) for number in range(301)]),
    "deep": ("nested", [member("d/" * 257 + "x")]),
    "sparse": ("sparse", [member("a", pax_headers={"GNU.sparse.map": "0,0", "GNU.sparse.size": "9"})]),
    "damaged header": ("damaged", [member("a"), b"x" * 512, member("b")]),
}


@pytest.mark.parametrize("case", REFUSED)
def test_refusals(store, case):
    reason, members = REFUSED[case]
    with pytest.raises(BadArchiveError, match=reason):
        read_tar(store, "a", [*members, END], SMALL)
    assert store.usage() == {}


@pytest.mark.parametrize("length", [0, 100, 512, 600, 1024, 1100])
def test_a_tar_that_is_cut_short_is_refused(store, length):
    with pytest.raises(BadArchiveError, match="cut short"):
        read_tar(store, "a", [(member("a", bytes(200)) + member("b") + END)[:length]], SMALL)


@pytest.mark.parametrize("type", [tarfile.XHDTYPE, tarfile.GNUTYPE_LONGNAME])
@pytest.mark.parametrize("size", [0, 1 << 32])
def test_endless_headers_are_refused(store, type, size):
    with pytest.raises(BadArchiveError, match="too long"):
        read_tar(store, "a", itertools.repeat(member("a", type=type, size=size)), SMALL)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.dictionaries(st.sampled_from(["path", "linkpath", "size", "GNU.sparse.map"]), st.text("a/.-9,\0", max_size=6))
)
def test_odd_headers_give_a_plain_tree_or_a_refusal(store, headers):
    with suppress(BadArchiveError):
        tree = read_tar(store, "a", [member("a", b"x", pax_headers=headers), link("b", "a"), END], SMALL)
        assert all({"", ".", ".."}.isdisjoint(path.split("/")) for path, _ in store.walk(tree))


def test_a_workspaces_tar_gives_the_tree_that_recording_gives(store, work, snap):
    write(work, {"a": "x", "big": bytes(100_000), ".git/HEAD": "x", "sub/target/o": bytes(90_000), "n" * 200: "x"})
    os.link(work / "a", work / "hard")
    os.mkfifo(work / "pipe")
    (work / "a").chmod(0o4755)
    data = subprocess.run(["tar", "-cf-", "work"], cwd=work.parent, capture_output=True, check=True).stdout
    assert record_tar(store, "a", io.BytesIO(data), under="work") == snap()
    with pytest.raises(BadArchiveError, match="outside"):
        record_tar(store, "a", [data], under="other")


def test_the_systems_tar_unpacks_what_is_written(store, work, snap, tmp_path):
    write(work, {"sub/" + "n" * 200: "x", "empty": "", "é\n": bytes(512)})
    (work / "link").symlink_to("/" + "t" * 200)
    data = b"".join(write_tar(store, snap(), under="copy"))
    subprocess.run(["tar", "-xpf-"], cwd=tmp_path, input=data, capture_output=True, check=True)
    assert contents(tmp_path / "copy") == contents(work)
