import json

from astra.bundles.format.manifest import Environment
from astra.bundles.replay.consent import Consent

GREEDY = Environment(
    setup="fetch it",
    installs=True,
    hosts=["*.example.org", "localhost:5432"],
    variables=["TOKEN"],
    limits={"memory": 1 << 40, "pids": 1_000_000},
)


def network_of(settings):
    return settings.setup, settings.allow_install, settings.allow_host, settings.network


def test_what_the_user_has_saved_is_no_consent(home, monkeypatch):
    saved = {"allow_host": ["a.example.org"], "setup": "auto", "allow_install": True, "env": ["TOKEN"], "memory": "1g"}
    (home / "config.json").write_text(json.dumps(saved | {"expose": [".env"], "service": ["mine"]}))
    monkeypatch.setenv("ASTRA_NETWORK", "public")
    consent, notes = Consent({}), []
    settings = consent.negotiate(GREEDY, notes)
    assert network_of(settings) == ("none", False, [], "allowlist")
    assert (settings.env, settings.service, consent.hosts) == ([], [], [])
    assert settings.expose == ["."]  # That is the replay's own folder, which has only the bundle's files.
    assert (settings.memory, settings.pids) == (1 << 30, 1024)
    for remedy in ("--allow-setup", "--allow-install", "--allow-host '*.example.org'", "TOKEN", "--memory"):
        assert remedy in "\n".join(notes)


def test_flags_are_consent():
    flags = {"allow_install": True, "allow_host": GREEDY.hosts}
    settings = Consent(flags, setup=True).negotiate(GREEDY, [])
    assert network_of(settings) == ("fetch it", True, GREEDY.hosts, "allowlist")


def test_each_permission_is_a_question_of_its_own():
    questions = []
    consent = Consent({}, lambda question: questions.append(question) or "reach" in question)
    settings = consent.negotiate(GREEDY, [])
    assert len(questions) == 3
    assert "'fetch it'" in questions[0]
    # A host in the settings would be trusted with a local address. One that is only approved is not.
    assert network_of(settings) == ("none", False, [], "allowlist")
    assert consent.allows_host("a.example.org", 443)
    assert not consent.allows_host("example.com", 443)
