"""The few steps by which the workspace records a folder and writes to it, without a session."""

import secrets
from contextlib import closing
from typing import NamedTuple

from astra.cancel import Cancel
from astra.storage.trees.changes import between
from astra.storage.trees.objects import EMPTY
from astra.storage.trees.plan import merge_changes, planned_changes
from astra.storage.trees.rules import DRAFT, Filter, TreeLimits
from astra.storage.trees.scanner import Scanner
from astra.storage.trees.writer import write


class Recording(NamedTuple):
    tree: str
    unread: dict


def look(scanner, previous=EMPTY):
    scanner.refresh(Cancel())
    return scanner.record(previous, Cancel())


def record(store, folder, *, rules=None, previous=EMPTY, **limits):
    with closing(Scanner(store, "session", folder, rules or Filter(), TreeLimits(**limits))) as scanner:
        return Recording(look(scanner, previous), scanner.unread)


def files(store, tree):
    return {path: store.read(entry.id).decode() for path, entry in store.walk(tree) if not entry.is_folder}


def carry(store, folder, before, after, draft=None):
    """Write the difference between two trees, and return the failures."""
    return write(store, folder, between(store, before, after), draft or DRAFT + secrets.token_hex(4))


def apply(store, folder, changes, **options):
    """Merge the changes with the folder as it is now and write the outcome, which must succeed. Returns the steps."""
    found = record(store, folder, **options).tree
    wanted, clashes = merge_changes(store, "session", found, changes)
    assert carry(store, folder, found, wanted) == {}
    return planned_changes(between(store, found, wanted), changes, clashes)
