"""The model that a run's settings call for. The imports are late, so that httpx loads while the container starts."""

from collections.abc import Sequence

from astra.models.base import Model, ToolSpec
from astra.models.endpoint import Endpoint
from astra.models.routing.jev import Jev
from astra.settings import Settings


def open_model(endpoint: Endpoint, settings: Settings, jev: Jev, tools: Sequence[ToolSpec]) -> Model:
    from astra.models.client import connect
    from astra.models.prices import read_prices

    def open_one(chosen: Endpoint) -> Model:
        return connect(
            chosen,
            protocol=settings.protocol or chosen.default_protocol,
            tools=tools,
            max_tokens=settings.max_tokens,
            effort=settings.effort,
            prices=read_prices(),
        )

    if not settings.auto:
        return open_one(endpoint)
    from astra.models.routing.auto import Auto
    from astra.models.routing.tiers import read_tiers

    return Auto(endpoint, open_one, jev, read_tiers())
