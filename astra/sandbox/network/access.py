"""Decides whether each connection may go ahead, from the policy, the user's answers and any public step."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Protocol
from weakref import WeakSet

from astra.errors import AstraError
from astra.sandbox.network.policy import Policy, Rule, Target

Approve = Callable[[str, int], bool]
"""Asks the user whether a host and port may be reached."""

UNLISTED = "not on the allowlist"
DECLINED = "declined by the user"
PRIVATE_ADDRESS = "a local or private address"
MAX_QUESTIONS = 200


class BlockedError(Exception):
    """The policy refuses a connection. The message is the reason."""


class Connection(Protocol):
    is_gone: bool

    def abort(self) -> None: ...


class AccessControl:
    """Holds the policy as it changes during a run. Any thread may call it."""

    def __init__(self, policy: Policy, approve: Approve | None) -> None:
        self.policy = policy
        self._approve = approve
        self._changed = threading.Condition()
        self._answers: dict[Target, bool] = {}
        self._asking = False
        self._public_steps = 0
        self._public_connections: WeakSet[Connection] = WeakSet()

    @property
    def may_allow_any(self) -> bool:
        """Whether any connection at all could be allowed now."""
        return bool(self.policy.rules or self.policy.public or self._approve or self._public_steps)

    def allow(self, rule: Rule) -> None:
        with self._changed:
            self.policy = replace(self.policy, rules=(*self.policy.rules, rule))
            self._changed.notify_all()

    @contextmanager
    def public_step(self) -> Iterator[None]:
        """Allow any public host during the block. When the last such block ends, abort the connections it let in."""
        with self._changed:
            self._public_steps += 1
        try:
            yield
        finally:
            with self._changed:
                self._public_steps -= 1
                while self._public_connections and not self._public_steps:
                    self._public_connections.pop().abort()

    def admit(self, target: Target, connection: Connection) -> None:
        """Raise `BlockedError` unless the host may be looked up. This may first ask the user, and wait for them."""
        if self.policy.is_plainly_private(target):
            raise BlockedError(PRIVATE_ADDRESS)
        with self._changed:
            while not (self.policy.lists(target) or self._answers.get(target)):
                if self._public_steps:
                    self._public_connections.add(connection)
                    return
                if target in self._answers:
                    raise BlockedError(DECLINED)
                if not self._approve or connection.is_gone or len(self._answers) >= MAX_QUESTIONS:
                    raise BlockedError(UNLISTED)
                if self._asking:
                    self._changed.wait()
                else:
                    self._ask(self._approve, target)

    def _ask(self, approve: Approve, target: Target) -> None:
        """Ask the user about one host. The lock is released meanwhile, so that allowed hosts do not have to wait."""
        self._asking = True
        self._changed.release()
        try:
            answer = approve(target.host, target.port)
        except AstraError as error:
            # An interrupted question is no answer, so it may be asked again.
            raise BlockedError(UNLISTED) from error
        finally:
            self._changed.acquire()
            self._asking = False
            self._changed.notify_all()
        self._answers[target] = answer
