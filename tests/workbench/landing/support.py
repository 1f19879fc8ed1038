"""A session with no container: the agent's scripts run on the host, in the session's real copy."""

import os
import subprocess
import tempfile
from contextlib import closing

from astra.base.callbacks import discard
from astra.cancel import Cancel
from astra.cli import app
from astra.workbench.home import Home
from tests.driver import Finished, git

START = "seq 20 >a; seq 20 >z; git init -qb main; git add -A; git commit -qm Start"
LONG_AGO = "2020-01-01T00:00:00+00:00"


def sh(folder, script, **env):
    done = subprocess.run(["sh", "-ec", script], cwd=folder, env=os.environ | env, capture_output=True, text=True)
    assert not done.returncode, done.stdout + done.stderr
    return done.stdout


def edit(path, line, text):
    """A script that replaces one line of a file."""
    return f"sed '{line}s/.*/{text}/' {path} >.draft; cat .draft >{path}; rm .draft"


class Project:
    def __init__(self, folder, capsys):
        self.folder, self._capsys, self.id = folder, capsys, None

    def user(self, script):
        return sh(self.folder, script)

    def start(self, script=START):
        """Make the history from before the session."""
        sh(self.folder, script, GIT_COMMITTER_DATE="2019-01-01T00:00:00Z", GIT_AUTHOR_DATE="2019-01-01T00:00:00Z")

    def git(self, *words):
        return git(self.folder, *words)

    @property
    def status(self):
        return self.git("status", "--porcelain").splitlines()

    @property
    def branch(self):
        return self.git("branch", "--show-current").strip()

    def subjects(self, since="main"):
        return self.git("log", "--reverse", "--format=%s", f"{since}..").splitlines()

    def added(self, *words):
        """The lines that a `git diff` or `git log -p` adds."""
        return [line[1:] for line in self.git(*words).splitlines() if line[:1] == "+" and line[:3] != "+++"]

    def agent(self, *scripts, task="Fix the parser", report="It parses.", **options):
        """Run each script as a step. If they use git, it is on a clone, whose commits come back as a run's do."""
        with Home() as home:
            session = home.sessions.load(self.id) if self.id else home.sessions.new(str(self.folder))
            self.id, session.header.created = session.id, LONG_AGO
            session.header.options |= options
            session.info.task, session.info.submission = task, report
            session.save()
            with closing(home.workspace(session, discard)) as workspace, tempfile.TemporaryDirectory() as clone:
                workspace.open(workspace.default_user(), Cancel(), rootless=False)
                workspace.prepare_mounts(Cancel(), is_restart=False)
                env = {"GIT_DIR": clone, "GIT_WORK_TREE": str(workspace.root)}
                if uses_git := any("git " in script for script in scripts):
                    self.git("clone", "-q", "--bare", ".", clone)
                    sh(workspace.root, "git reset -q", **env)
                for script in scripts:
                    workspace.before_action("", "agent", Cancel())
                    session.info.n_steps += 1
                    sh(workspace.root, script, **env)
                    workspace.after_action()
                    workspace.record(session.info.n_steps, None)
                if uses_git:
                    self.git("fetch", "-q", clone, f"+HEAD:refs/heads/astra/{self.id}")
                    session.state.sandbox.commits = {"": git(clone, "rev-parse", "HEAD").strip()}
                    session.state.sandbox.branches = [f"astra/{self.id}"]
                workspace.stopped()
            session.save()

    def astra(self, command, *words):
        self._capsys.readouterr()
        code = app.run([command, self.id, *words])
        out, err = self._capsys.readouterr()
        assert "Traceback" not in err, err
        return Finished(code, out, err, [])

    def land(self, *words):
        done = self.astra("land", "--yes", *words)
        assert done.code == 0, done.err
        self.git("fsck", "--strict", "--no-dangling")
        return done

    def refusal(self, *words):
        """Land, check that this fails and changes nothing, and return the reason."""
        before = self.snapshot()
        done = self.astra("land", *words)
        assert done.code == 2, done.out + done.err
        assert self.snapshot() == before
        return done.err

    def snapshot(self):
        return {path: path.read_bytes() for path in self.folder.rglob("*") if path.is_file()}
