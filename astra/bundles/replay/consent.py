"""Decides what a bundle is permitted to do. Only this command's own flags and the user's answers count as consent."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from astra.base.text import listed, size
from astra.bundles.format.manifest import Environment
from astra.errors import UsageError
from astra.sandbox.network.policy import Rule, Target, parse_rule
from astra.settings import Settings

Ask = Callable[[str], bool]
NO_PERMISSIONS: dict[str, Any] = {
    "allow_host": [],
    "network": "allowlist",
    "publish": [],
    "setup": "none",
    "allow_install": False,
    "env": [],
    "expose": [],
    "mount": False,
    "devcontainer": False,
    "compose": False,
}
"""These values override the user's saved settings, which were meant for their own work and not for a bundle."""


@dataclass
class Consent:
    flags: Mapping[str, Any]
    ask: Ask | None = None
    """Asks the user a yes-or-no question. It is None if there is no terminal."""
    pull: bool = False
    setup: bool = False
    hosts: list[Rule] = field(default_factory=list)
    """The bundle's hosts that the user agreed to when asked."""

    def agrees(self, question: str) -> bool:
        return bool(self.ask and self.ask(question))

    def allows_host(self, host: str, port: int) -> bool:
        """Return whether the user agreed to this host. Unlike `--allow-host`, that never opens a private address."""
        return any(rule.covers(Target(host, port)) for rule in self.hosts)

    def negotiate(self, wanted: Environment, notes: list[str]) -> Settings:
        """Ask the user for each permission that the bundle wants, and return the replay's settings.

        The limits, the user and the runtime are never the bundle's. Whatever the recorded run had and this one lacks is
        appended to `notes`.
        """
        # Every file is exposed, since the replay's folder holds only the bundle's files and none of this user's.
        fixed = {"expose": ["."], "service": wanted.services, "max_output": wanted.max_output}
        fixed |= {"plan": wanted.read_only, "copy": False, "mount": False}
        settings = Settings.load(None, {**NO_PERMISSIONS, **self.flags, **fixed})
        # A bundle with its image needs no network, so the user is not asked for one.
        settings = settings.model_copy(
            update=self._negotiate_network(wanted, settings, notes, may_ask=not wanted.image.included)
        )
        given = {entry.partition("=")[0] for entry in settings.env}
        if lacking := [name for name in wanted.variables if name not in given]:
            notes.append(f"It was recorded with {listed(lacking)} set. Give values of your own with --env.")
        for name, recorded in wanted.limits.items():
            if recorded > (own := getattr(settings, name)):
                then, now = (size(value) if name in ("memory", "disk") else f"{value:g}" for value in (recorded, own))
                notes.append(f"It was recorded with --{name} {then}, and is replayed with {now}.")
        return settings

    def _negotiate_network(
        self, wanted: Environment, settings: Settings, notes: list[str], *, may_ask: bool
    ) -> dict[str, Any]:
        """Ask for set-up, installs and hosts. Returns the settings to change, and keeps agreed hosts in `hosts`."""

        def granted(given: bool, permission: str, flags: str) -> bool:
            if given or (may_ask and self.agrees(f"The bundle wants {permission}. Allow it?")):
                return True
            if may_ask or flags.startswith(("--allow-host", "--network")):
                notes.append(f"It was recorded with leave {permission}, which was not given here: {flags}")
            return False

        changes: dict[str, Any] = {}
        if wanted.setup and "setup" not in self.flags:
            setup = "fetch the project's dependencies" if wanted.setup == "auto" else f"run {wanted.setup!r}"
            if granted(self.setup, f"to {setup} with public network", "--allow-setup"):
                changes["setup"] = wanted.setup
        if wanted.installs:
            permission = "to install system packages from the network"
            changes["allow_install"] = granted(settings.allow_install, permission, "--allow-install")
        is_public = settings.network == "public"
        if wanted.public and granted(is_public, "to reach any public host", "--network public"):
            return changes | {"network": "public"}
        rules = [rule for rule in _rules(wanted.hosts) if rule not in map(parse_rule, settings.allow_host)]
        flags = " ".join(f"--allow-host '{rule}'" for rule in rules)
        if rules and granted(is_public, f"to reach {', '.join(map(str, rules))}", flags):
            self.hosts = rules
        return changes


def _rules(hosts: list[str]) -> list[Rule]:
    rules = []
    for host in hosts:
        with suppress(UsageError):
            rules.append(parse_rule(host))
    return rules
