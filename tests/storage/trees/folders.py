"""Making and reading folders with none of the code under test."""

import os
import stat
import subprocess
import traceback


def write(root, files):
    for path, content in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(content if isinstance(content, bytes) else content.encode())


def contents(root):
    found, waiting = {}, [""]
    while waiting:
        prefix = waiting.pop()
        for name in os.listdir(root / prefix):
            path = root / prefix / name
            mode = path.lstat().st_mode
            if stat.S_ISLNK(mode):
                found[prefix + name] = "link", os.readlink(path)
            elif stat.S_ISDIR(mode):
                found[prefix + name] = mode, None
                waiting.append(f"{prefix}{name}/")
            else:
                found[prefix + name] = mode, path.read_bytes()
    return found


def git(root, *words, stdin=b""):
    environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    command = ["git", "-c", "user.name=t", "-c", "user.email=t@example.org", *words]
    return subprocess.run(command, cwd=root, env=environment, input=stdin, stdout=subprocess.PIPE, check=True).stdout


def lines(count, **edits):
    """Numbered lines, where `_3="x"` replaces line 3."""
    return "".join(f"{edits.get(f'_{number}', number)}\n" for number in range(count))


def unprivileged(folder, test):
    """Run `test` as the owner of `folder`, but not as root, whom no permission stops."""
    if os.geteuid():
        return test()
    os.chown(folder, 4321, 4321)
    if not (child := os.fork()):
        try:
            os.setgid(4321)
            os.setuid(4321)
            test()
            os._exit(0)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    return None
