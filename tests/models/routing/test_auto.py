from contextlib import closing
from functools import partial

import pytest

from astra.base.config import update_config
from astra.errors import BadKeyError, QuotaError, UsageError
from astra.events import ModelRetry
from astra.frontends.evals.scripted_model import whole
from astra.messages import Usage
from astra.models.client import connect
from astra.models.endpoint import Endpoint, resolve
from astra.models.prices import Pricing
from astra.models.providers import PROVIDERS
from astra.models.routing.auto import Auto
from astra.models.routing.jev import Jev, Switches
from astra.models.routing.tiers import DEFAULT_TIERS, read_tiers
from tests.models.routing.support import decides
from tests.models.support import RESPONDS_HI, SHORT_TIMEOUTS

SPENT = whole({"error": {"code": "insufficient_quota"}}, 429)


def auto(world, chosen, decision, url=None):
    world.serve(decision, provider="jev")
    jev = world.enter_context(closing(Jev(Switches(), world.events.append)))
    model = Auto(resolve(chosen, url, None, print), partial(connect, timeouts=SHORT_TIMEOUTS), jev, read_tiers())
    model.choose("Fix it.", world.events.append, world.cancel)
    return world.enter_context(closing(model))


@pytest.mark.parametrize(
    ("chosen", "decision", "expected"),
    [
        ("groq/mine", decides(coding_model_tier="fast"), "groq/openai/gpt-oss-20b"),
        ("vllm/mine", decides(coding_model_tier="strong"), "openai/gpt-5.6-sol"),
        ("groq/mine", decides(0.5, coding_model_tier="fast"), "groq/mine"),
        ("groq/mine", whole({}, 500), "groq/mine"),
    ],
)
def test_choice(world, chosen, decision, expected):
    world.serve(RESPONDS_HI, provider="openai"), world.serve("hi", provider="groq")
    assert world.ask(auto(world, chosen, decision)).model == expected
    assert not world.decoy.requests


@pytest.mark.parametrize(
    ("table", "expected"), [([], "mine"), (["groq/keyless"], "mine"), (["x", "mine"], "mine"), (["groq/k", "x"], "x")]
)
def test_users_table_with_a_gateway(world, table, expected):
    update_config(tiers={"fast": table})
    gateway = world.serve("hi")
    world.ask(auto(world, "mine", decides(coding_model_tier="fast"), gateway.url))
    assert gateway.requests[0].json["model"] == expected


def test_spent_quota_moves_the_same_conversation_to_another_provider(world):
    first, second = world.serve(SPENT, provider="openai", key="openais"), world.serve("a", "b", provider="groq")
    model = auto(world, "openai/mine", decides(coding_model_tier="fast"))
    assert [world.ask(model).text for _ in "ab"] == ["a", "b"]
    assert model.name == "groq/openai/gpt-oss-20b"
    assert model.name in world.seen(ModelRetry)[0].reason
    [asked] = (request.json for request in first.requests)
    assert [{"role": "system", "content": asked["instructions"]}, *asked["input"]] == second.requests[0].json[
        "messages"
    ]
    assert "openais" not in str(second.requests)


def test_every_model_is_tried_once(world):
    server = world.serve(*[SPENT] * 9, provider="openai")
    with pytest.raises(QuotaError):
        world.ask(auto(world, "openai/mine", decides(coding_model_tier="strong")))
    tried = [request.json["model"] for request in server.requests]
    assert tried == ["gpt-5.6-sol", "mine", "gpt-5.6-terra", "gpt-5.6-luna"]


def test_other_errors_fall_back_to_the_chosen_model_and_no_further(world):
    world.serve(whole({"error": {"code": "model_not_found"}}, 404), RESPONDS_HI, whole({}, 401), provider="openai")
    other = world.serve(provider="groq")
    model = auto(world, "openai/mine", decides(coding_model_tier="fast"))
    assert world.ask(model).model == "openai/mine"
    with pytest.raises(BadKeyError):
        world.ask(model)
    assert not other.requests


def test_every_hosted_provider_has_a_default_and_a_model_in_each_tier_that_the_price_list_knows():
    hosted = {name: provider for name, provider in PROVIDERS.items() if not (provider.local or provider.cloud)}
    for names in [*DEFAULT_TIERS.values(), [f"{name}/{provider.default_model}" for name, provider in hosted.items()]]:
        members = dict(name.split("/", 1) for name in names)
        assert members.keys() == hosted.keys()
        for name, model in members.items():
            assert Pricing(Endpoint(model, "", provider=hosted[name])).estimate(Usage(prompt_tokens=1)), model


@pytest.mark.parametrize("tiers", [["x"], {"huge": []}, {"fast": "x"}, {"fast": [1]}])
def test_bad_table(tiers):
    update_config(tiers=tiers)
    with pytest.raises(UsageError, match="tiers"):
        read_tiers()
