"""Making small projects on disk."""

import subprocess
import time


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def git(folder, *words):
    identity = ["-c", "user.name=t", "-c", "user.email=t@example.org"]
    return subprocess.run(["git", *identity, *words], cwd=folder, check=True, capture_output=True, text=True).stdout


def commit(folder, files):
    write(folder, files)
    git(folder, "init", "-q", "-b", "trunk")
    git(folder, "add", "-f", "--", *files)
    git(folder, "commit", "-qm", "files")


def settled(repo_context):
    """The inventory, once the background work is done."""
    repo_context.index.wait(repo_context.index.is_idle, time.monotonic() + 60)
    return repo_context.index.profile.entries
