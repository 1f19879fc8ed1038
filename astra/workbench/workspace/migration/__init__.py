"""Taking over a session of version 0.1, which worked in the user's folder itself and kept private files in volumes.

It has two stages. `adopt` needs no engine, and is done by the first command that reads the session's checkpoints.
`unpack_volumes` is done before the session's first start.
"""

from astra.workbench.workspace.migration.adoption import adopt
from astra.workbench.workspace.migration.crash import CRASH_MARK
from astra.workbench.workspace.migration.legacy import awaits_adoption, began_in_0_1, stored, was_never_recorded
from astra.workbench.workspace.migration.volumes import unpack_volumes, with_private_files

__all__ = [
    "CRASH_MARK",
    "adopt",
    "awaits_adoption",
    "began_in_0_1",
    "stored",
    "unpack_volumes",
    "was_never_recorded",
    "with_private_files",
]
