"""The user's files that are too large to copy, and are mounted read-only instead.

Only single files are mounted. Through a folder, the sandbox would also see a credential that is put there later.
"""

import stat

from astra.storage.trees.rules import TreeLimits, is_within
from astra.storage.trees.stamps import unpack
from astra.workbench.history.timeline import Timeline
from astra.workbench.workspace.folder import UserFolder

_WORTH_A_MOUNT = 1 << 20
_MAX_MOUNTS = 100


def mountable(user_folder: UserFolder, timeline: Timeline) -> set[str]:
    """Return the largest of those files. With `--runtime` there are none, since gVisor has damaged such files."""
    if timeline.session.header.options.get("runtime") or not (user_folder.budget.omitted or user_folder.unread):
        return set()
    sizes = {}
    for prefix, listing in user_folder.listings.folders.items():
        for name, packed in listing.stamps.items() if prefix not in user_folder.listings.skipped else ():
            found = unpack(packed)
            is_left_out = found.size > TreeLimits().file_bytes or is_within(prefix + name, user_folder.budget.omitted)
            if found.size >= _WORTH_A_MOUNT and is_left_out and stat.S_ISREG(found.mode):
                sizes[prefix + name] = found.size
    absent = [path for path in sizes if not timeline.trees.find(timeline.sides.work, path)]
    largest = sorted(absent, key=sizes.__getitem__, reverse=True)[:_MAX_MOUNTS]
    return {path for path in largest if not (user_folder.is_credential(path) or is_within(path, user_folder.excluded))}
