"""A scripted service with one script for each model, so that each attempt can be given its own."""

from itertools import repeat

from astra.frontends.evals.scripted_model import ScriptedServer
from tests.driver import SUBMIT


def models(**scripts):
    """Each model submits once its script has run out."""
    scripts = {name: iter(script) for name, script in scripts.items()}
    return ScriptedServer(repeat(lambda request: next(scripts[request.json["model"]], SUBMIT)))
