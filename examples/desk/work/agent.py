"""An order desk on pydantic-ai. Run it as `python agent.py desk-1`."""

import os
import sys

from pydantic_ai import Agent, AgentRunError, UsageLimits
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.settings import ModelSettings
from shop import Shop
from tasks import generate

INSTRUCTIONS = "You work at an order desk. Do all that is asked, then reply: Done."
# One call or one sentence a turn. Left alone, a small model sends a whole plan with invented IDs.
STOPS = ["\n<tool_call>", ". ", ":\n"]


def serve(request: str, shop: Shop) -> str:
    agent = Agent(
        OpenAIChatModel(os.environ.get("DESK_MODEL", "granite-4.0-350m")),
        instructions=INSTRUCTIONS,
        tools=shop.tools(),
        retries=3,
        model_settings=ModelSettings(temperature=0.5, max_tokens=120, stop_sequences=STOPS),
    )
    try:
        return agent.run_sync(request, usage_limits=UsageLimits(request_limit=10)).output
    except AgentRunError as error:
        return f"The agent gave up: {error}"


if __name__ == "__main__":
    task = generate(sys.argv[1])
    print(serve(task.request, Shop(task.records, "shop.json")))
