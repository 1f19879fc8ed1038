"""Serves one editor on standard input and output, until it hangs up or a signal comes."""

import asyncio
import os
from collections.abc import Mapping
from typing import Any, cast

from acp import Agent, run_agent, stdio_streams

from astra.cancel import Cancel
from astra.frontends.acp.agent import EditorAgent


async def serve(flags: Mapping[str, Any], stop: Cancel) -> None:
    reader, writer = await stdio_streams()
    # The streams have descriptors of their own. No stray output, and no child process, can reach them now.
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    agent, loop = EditorAgent(flags), asyncio.get_running_loop()
    listening = asyncio.create_task(run_agent(cast(Agent, agent), writer, reader))
    try:
        with stop.waking(lambda: loop.call_soon_threadsafe(listening.cancel)):
            await asyncio.wait([listening])
    finally:
        await agent.close()
