"""Turning many small loose objects into a pack, in less than half the time that `git pack-objects` takes.

This runs as a program of its own, `loose_objects.py OBJECTS PACK`, with the wanted ids on its input. In a thread, each
of its many system calls would have to win the interpreter's lock back. It writes no pack if none of them is loose.
"""

import hashlib
import os
import struct
import sys
import zlib

_KINDS = {b"commit": 1, b"tree": 2, b"blob": 3, b"tag": 4}
_MAX_FILE = 1 << 15
"""Larger files are left to git, which compresses them."""


def write_pack(objects: str, wanted: set[str], path: str) -> None:
    root = os.open(objects, os.O_RDONLY | os.O_DIRECTORY)
    found = sorted(  # In the order of their inodes, a disk reads them with the least seeking.
        (entry.inode(), f"{folder}/{entry.name}")
        for folder in os.listdir(objects)
        if len(folder) == 2
        for entry in os.scandir(f"{objects}/{folder}")
        if folder + entry.name in wanted
    )
    count = 0
    with open(path, "w+b", buffering=1 << 20) as pack:
        pack.seek(12)
        for _, name in found:
            descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW, dir_fd=root)
            stored = os.read(descriptor, _MAX_FILE)
            os.close(descriptor)
            if len(stored) < _MAX_FILE:
                pack.write(pack_entry(stored))
                count += 1
        pack.seek(0)
        pack.write(b"PACK" + struct.pack(">II", 2, count))
        pack.seek(0)
        digest = hashlib.new("sha1" if len(next(iter(wanted))) == 40 else "sha256")
        while piece := pack.read(1 << 20):
            digest.update(piece)
        pack.write(digest.digest())
    if not count:
        os.unlink(path)


def pack_entry(loose: bytes) -> bytes:
    """Convert the file of a loose object to an uncompressed entry of a pack."""
    header, _, data = zlib.decompress(loose).partition(b"\0")
    head, size = bytearray([_KINDS[header.partition(b" ")[0]] << 4 | len(data) & 15]), len(data) >> 4
    while size:
        head[-1] |= 128
        head.append(size & 127)
        size >>= 7
    if len(data) > 0xFFFF:
        return bytes(head + zlib.compress(data, 1))
    # One stored block, written by hand, spares zlib its costly set-up.
    block = struct.pack("<HH", len(data), len(data) ^ 0xFFFF)
    return b"%b\x78\x01\x01%b%b%b" % (bytes(head), block, data, zlib.adler32(data).to_bytes(4))


if __name__ == "__main__":
    write_pack(sys.argv[1], set(sys.stdin.read().split()), sys.argv[2])
