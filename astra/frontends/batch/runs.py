"""The two kinds of run in a batch. Both are throwaway sessions, of which only a patch and a trajectory are kept."""

from functools import cached_property

from astra.agent.task import Task
from astra.cancel import Cancel
from astra.frontends.batch.in_image import ImageTask, NoRepoContext
from astra.project.map.context import RepoContext
from astra.runtime.run import Run
from astra.workbench.history.ignored import patch_of


class CopyRun(Run):
    """A run on a private copy of a folder."""

    def run_for_patch(self, request: str, cancel: Cancel) -> bytes:
        """Work on the request, and return the changes as a patch."""
        with self:
            self.request(request, cancel, "build")
        return b"".join(patch_of(self.workbench.timeline))

    @cached_property
    def repo_context(self) -> RepoContext:
        """Keep the project's profile with the session, not in the cache, since no later run will see this copy."""
        return self._open_repo_context(self.workbench.folder / "profile")


class ImageRun(Run):
    """A run in a repository that is inside the image."""

    def run_for_patch(self, request: str, cancel: Cancel) -> bytes:
        with self:
            self.request(request, cancel, "build")
            return self.workbench.patch()

    @cached_property
    def repo_context(self) -> RepoContext:
        return NoRepoContext()

    def task(self) -> Task:
        return ImageTask(self.workbench, self.repo_context, self.jev, None, self.emit, self.scratch)
