"""Sessions that a released astra stored, packed so that a fresh clone can take them over.

`python -m tests.workbench.history.samples PROGRAM FOLDER` records them again with that `astra` program.
An archive has the two databases as SQL, the home's other files, the engine's volumes and the user's folders.
"""

import io
import os
import shutil
import sqlite3
import sys
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

from astra.frontends.evals.scripted_model import act
from astra.sandbox.engine import images
from astra.sandbox.engine.client import Engine
from astra.sandbox.engine.portable import read_volume
from astra.sandbox.engine.volumes import Volumes
from astra.sandbox.mounts import Mount
from astra.sandbox.spec import SessionIdentity, Spec
from astra.storage.sessions.store import SessionStore
from astra.workbench.workspace.data import WorkspaceData
from tests.driver import Astra, clean_up, git
from tests.images import busybox

RELEASED = Path(__file__).with_name("released")
SECRET = "c2FtcGxlIGtleSB0aGF0IG9wZW5zIG5vdGhpbmcgYXQgYWxs"
PRIVATE_KEY = f"-----BEGIN OPENSSH PRIVATE KEY-----\n{SECRET}\n-----END OPENSSH PRIVATE KEY-----\n"
CREDENTIALS = {"id_rsa": PRIVATE_KEY, "notes.txt": f"Mine:\n{PRIVATE_KEY}"}
_DATABASES = {"sessions.sql": "sessions.db", "trees.sql": "checkpoints/trees.db"}


def load_databases(astra, folder, image):
    places = {"@WORKSPACE@": str(astra.workspace), "@IMAGE@": astra.engine.image(image)["Id"], "@IMAGE_NAME@": image}
    for dump, place in _DATABASES.items():
        script = (folder / dump).read_text()
        for mark, text in places.items():
            script = script.replace(mark, text)
        (astra.home / place).parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(astra.home / place)) as database:
            database.executescript(script)


def unpack(astra, name, image=None):
    """Put a sample of 0.1.1 in place, and return the ids of its sessions, oldest first."""
    top, image = astra.workspace.parent, image or astra.image
    with tarfile.open(RELEASED / "0.1.1" / f"{name}.tar.xz") as archive:
        archive.extractall(top, filter="fully_trusted")
    load_databases(astra, top, image)
    shutil.copytree(top / "state", astra.home / "state")
    shutil.copytree(top / "site", WorkspaceData(astra.home, astra.workspace).folder)
    for link in [*top.glob("main/.git/worktrees/*/gitdir"), *filter(Path.is_file, top.glob("workspace/.git"))]:
        link.write_text(link.read_text().replace("@TOP@", str(top)))
    with closing(SessionStore(astra.home)) as sessions:
        for tar in top.glob("volumes/*.tar"):
            volumes = Volumes(astra.engine, Spec(SessionIdentity(astra.home, sessions.id, tar.stem)))
            volumes.describe(Mount("/workspace/node_modules", carried=lambda tar=tar: iter([tar.read_bytes()])), image)
        return [header.id for header in sessions.headers()][::-1]


def plain(old):
    old.write({"a.txt": "one\n"})
    old.run(act("echo two >>a.txt; echo new >b.txt"), act("echo kept >/tmp/note"), flags=["--verify", "test -e b.txt"])


def listing(old):
    old.write({"a.txt": "one\n", ".env": "A=1\n"})
    old.run(act("ls -a; echo m >node_modules/m; echo two >>a.txt"), flags=["--verify", "ls -a >report.txt"])


def plan(old):
    old.write({"a.txt": "one\n"})
    old.run(act("ls -a; touch refused"), flags=["--plan", "-s", 1])


def repository(old):
    if not (old.workspace / ".git").exists():
        old.commit({"a.txt": "one\n", "s.txt": "s\n", ".gitignore": "id_rsa\nnotes.txt\n"})
    old.write(CREDENTIALS | {"target/mine": "mine\n"})
    old.run(
        act("echo two >>a.txt; git commit -qam Agent; echo m1 >node_modules/m; echo v >.venv/v; echo t >/tmp/t"),
        act("echo more >>s.txt; git stash -q; echo m2 >node_modules/m; echo b >b.txt; echo {} >.mcp.json"),
    )


def worktree(old):
    workspace, old.workspace = old.workspace, old.workspace.with_name("main")
    old.commit({"a.txt": "one\n", "s.txt": "s\n", ".gitignore": "id_rsa\nnotes.txt\n"})
    git(old.workspace, "worktree", "add", "-q", workspace)
    old.workspace = workspace
    repository(old)


def copy(old):
    """It has been applied except for b.txt, and has a fork."""
    old.write(CREDENTIALS | {"a.txt": "one\n"})
    first = act("echo two >>a.txt; echo m >node_modules/m; mkdir target; echo built >target/out")
    old.run(first, act("echo b >b.txt; echo c >c.txt"), flags=["--copy"])
    old.write({"b.txt": "in the way\n"})
    old("apply", "last", "--yes")
    (old.workspace / "b.txt").unlink()
    old("fork", "last", "--step", 1)


def undone(old):
    """It has been undone, and then thinned."""
    old.write({"a.txt": "one\n"})
    cache = "mkdir cache; echo Signature: 8a477f597d28d172789f06886806bc55 >cache/CACHEDIR.TAG"
    old.run(act("echo two >>a.txt; echo {} >.mcp.json; echo m >node_modules/m"), act(cache), act("echo t >/tmp/t"))
    old("undo", "last", "--yes")
    old("gc", "--days", 0)


def oversized(old):
    """The test makes the large files again."""
    old.write({"grown": "small\n"})
    with (old.workspace / "large").open("wb") as file:
        file.truncate(130 << 20)
    old.run(act("truncate -s 130M grown; echo b >b.txt"))
    for name in ("large", "grown"):
        (old.workspace / name).unlink()


def killed(old):
    """It stood on a cached setup."""
    old.write({"a.txt": "one\n", "gone": "gone\n"})
    flags = ["--setup", "echo lib >node_modules/lib"]
    planted = "echo x >.envrc; mkdir .vscode; echo {} >.vscode/tasks.json; touch setuid; chmod 4755 setuid"
    cut_off = act(f"rm gone; {planted}; echo late >node_modules/late; touch begun; sleep 300")
    old.kill_when("begun", act("echo two >>a.txt"), cut_off, flags=flags)
    for container in old.containers():
        old.engine.api.wait(container)


def _dump(old, folder):
    folder.mkdir(parents=True, exist_ok=True)
    image = old.engine.image(old.image)["Id"]
    for dump, place in _DATABASES.items():
        with closing(sqlite3.connect(old.home / place)) as database:
            (version,) = database.execute("PRAGMA user_version").fetchone()
            lines = [line for line in database.iterdump() if not line.startswith('INSERT INTO "stamps"')]
        script = "\n".join([*lines, f"PRAGMA user_version = {version};\n"]).replace(str(old.workspace), "@WORKSPACE@")
        script = script.replace(image, "@IMAGE@").replace(old.image, "@IMAGE_NAME@").replace(str(old.home), "@HOME@")
        (folder / dump).write_text(script)


def _pack(old, path, *, with_volumes):
    top = old.workspace.parent
    _dump(old, top)
    shutil.copytree(old.home / "state", top / "state")
    shutil.copytree(WorkspaceData(old.home, old.workspace).folder, top / "site")
    (top / "volumes").mkdir()
    with closing(SessionStore(old.home)) as sessions:
        for name in os.listdir(top / "state") if with_volumes else ():
            tar = read_volume(
                old.engine, SessionIdentity(old.home, sessions.id, name), "/workspace/node_modules", old.image
            )
            (top / "volumes" / f"{name}.tar").write_bytes(b"".join(tar))
    with tarfile.open(path, "w:xz", format=tarfile.GNU_FORMAT) as archive:
        for file in sorted(top.rglob("*")):
            member = archive.gettarinfo(file, file.relative_to(top))
            data = file.read_bytes().replace(bytes(top), b"@TOP@") if member.isreg() else b""
            member.size, member.uid, member.gid, member.uname, member.gname = len(data), 0, 0, "", ""
            if file.suffix != ".sample":
                archive.addfile(member, io.BytesIO(data))


def main(program, folder):
    engine, folder = Engine(), Path(folder).absolute()
    small = busybox(engine, images.default_name())
    for case in (plain, listing, plan, repository, worktree, copy, undone, oversized, killed):
        with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as top:
            image = images.default_name() if case in (repository, worktree) else small
            old = Astra(engine, Path(home), Path(top, "workspace"), image)
            old.COMMAND, old.env = (program,), old.env | {"ASTRA_HOME": home, "PYTHONPATH": ""}
            old.workspace.mkdir()
            try:
                case(old)
                if case is plain:
                    _dump(old, folder)
                if case in (plain, listing, plan):
                    old("export", "last", "-o", folder / f"{'run' if case is plain else case.__name__}.astra")
                else:
                    _pack(old, folder / f"{case.__name__}.tar.xz", with_volumes=case is killed)
            finally:
                clean_up(engine, old.home)


if __name__ == "__main__":
    main(*sys.argv[1:])
