import base64
import struct
import zlib
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from astra.sandbox.exec import helpers
from astra.sandbox.exec.images import MAX_BYTES, ImageError, load
from tests.sandboxes import running


def png(width, height):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0))
    pixels = chunk(b"IDAT", zlib.compress(bytes((width + 1) * height)))
    return b"\x89PNG\r\n\x1a\n" + header + pixels + chunk(b"IEND", b"")


# Each of these is a black picture of 3 by 2 pixels.
SAMPLES = [
    ("png", png(3, 2)),
    (
        "jpeg",
        base64.b64decode(
            "/9j/4AAQSkZJRgABAQAAAQABAAD/2wBDAP//////////////////////////////////////////////////////////////////"
            "////////////////////wAALCAACAAMBAREA/8QAFAABAAAAAAAAAAAAAAAAAAAAA//EABQQAQAAAAAAAAAAAAAAAAAAAAD/2gAI"
            "AQEAAD8AN//Z"
        ),
    ),
    ("gif", base64.b64decode("R0lGODdhAwACAIEAAAAAAAAAAAAAAAAAACwAAAAAAwACAAAIBgABCBwYEAA7")),
    ("webp", base64.b64decode("UklGRiQAAABXRUJQVlA4IBgAAAAwAQCdASoDAAIAAUAmJaQAA3AA/v02aAA=")),
    ("webp", base64.b64decode("UklGRhoAAABXRUJQVlA4TA4AAAAvAkAAAAcQEf0PRET/Aw==")),
    (
        "webp",
        base64.b64decode(
            "UklGRkYAAABXRUJQVlA4WAoAAAAQAAAAAgAAAQAAQUxQSAcAAAAAAAAAAAAAAFZQOCAYAAAAMAEAnQEqAwACAAFAJiWkAANwAP79NmgA"
        ),
    ),
]
ANIMATED = base64.b64decode(
    "R0lGODdhAwACAIEAAAAAAAAAAAAAAAAAACwAAAAAAwACAAAIBgABCBwYEAAh+QQBAAABACwAAAAAAwACAIH///8AAAAAAAAAAAAIBgABCBwYEAA7"
)


@pytest.mark.parametrize(("kind", "data"), SAMPLES, ids=[kind for kind, _ in SAMPLES])
def test_the_content_tells_the_kind_and_size_and_a_part_is_refused(kind, data):
    image, *sides = load("picture.txt", data)
    assert (image.media_type, base64.b64decode(image.data), sides) == (f"image/{kind}", data, [3, 2])
    for length in range(len(data)):
        with pytest.raises(ImageError):
            load("part", data[:length])


@given(st.sampled_from(SAMPLES), st.integers(0, 999), st.binary(max_size=4))
def test_damage_raises_nothing_else(sample, at, junk):
    at %= len(data := sample[1])
    with suppress(ImageError):
        load("damaged", data[:at] + junk + data[at + 1 :])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"<svg/>", "not a PNG"),
        (png(8001, 1), "8001x1. Scale"),
        (png(1, 1) + bytes(MAX_BYTES), "larger"),
        (ANIMATED, "animated"),
    ],
    ids=["svg", "wide", "heavy", "animated"],
)
def test_refusals(data, message):
    with pytest.raises(ImageError, match=message):
        load("a.png", data)


@pytest.mark.parametrize("image_fixture", ["image", "busybox_image"])
def test_viewing_in_the_sandbox(request, engine, tmp_path, image_fixture):
    (tmp_path / "outside.png").write_bytes(png(1, 1))
    with running(engine, tmp_path, request.getfixturevalue(image_fixture)) as box:
        (box.workspace / "-it's.png").write_bytes(data := png(3, 2) + bytes(range(256)) * 8000)
        (box.workspace / "link.png").symlink_to(tmp_path / "outside.png")
        shown, view = [], helpers.view("-it's.png")
        result = box(f"echo before; {view} | cat && echo after", show=shown.append)
        assert result.output == "".join(shown) == "before\nShowing -it's.png (image/png, 3x2).\nafter\n"
        assert [base64.b64decode(image.data) for image in result.images] == [data]

        result = box("; ".join([view] * 5))
        assert (len(result.images), result.returncode) == (4, 1)
        assert "only 4 images" in result.output

        box.sandbox.running.root_shell.call("eval", "cp /workspace/-it* /tmp/roots.png && chmod 600 /tmp/roots.png")
        for path in ("link.png", "/tmp/roots.png", "/etc/passwd", "/dev/zero", "."):
            result = box(helpers.view(path))
            assert (result.returncode, result.images) == (1, ())
            assert path in result.output
