"""The two kinds of run in a batch. Both are throwaway sessions, of which only a patch and a trajectory are kept."""

from functools import cached_property

from astra.agent.task import Task
from astra.batch.in_image import ImageBench, ImageTask, Unaware
from astra.cancel import Cancel
from astra.repo.awareness import Awareness
from astra.runtime.run import Run
from astra.trees.patch import patch as as_patch


class _BatchRun(Run):
    START_PATIENCE = None  # The batch goes on, and would have one sandbox more than it was allowed.


class CopyRun(_BatchRun):
    """On a private copy of a folder."""

    def carry_out(self, request: str, cancel: Cancel) -> bytes:
        """Returns the patch."""
        with self:
            self.request(request, cancel, "build")
        timeline = self.bench.ground.timeline
        return b"".join(as_patch(timeline.trees, timeline.changes(timeline.checkpoints)))

    @cached_property
    def awareness(self) -> Awareness:
        """Its profile goes with the copy, which no later run will see."""
        awareness = Awareness(self.bench.root, self.bench.ground.owner.folder / "profile", self.emit)
        self._exit.callback(awareness.close)
        return awareness


class ImageRun(_BatchRun):
    """In the image's own repository."""

    bench: ImageBench

    def carry_out(self, request: str, repository: str, cancel: Cancel) -> bytes:
        self.bench = ImageBench(self.bench, repository)
        with self:
            self.request(request, cancel, "build")
            return self.bench.patch()

    @cached_property
    def awareness(self) -> Awareness:
        return Unaware()

    def task(self) -> Task:
        return ImageTask(self.bench, self.awareness, self.jev, None, self.emit, self.run_on)
