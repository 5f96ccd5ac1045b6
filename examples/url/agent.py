"""The owner's agent, on Pydantic AI. It knows nothing of apexflow."""

import os

from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

provider = OpenAIProvider(base_url=os.getenv("MODEL_URL", "http://127.0.0.1:11434/v1"), api_key="none")
agent = Agent(OpenAIChatModel(os.getenv("MODEL", "qwen3:4b-instruct-2507-q4_K_M"), provider=provider))


@agent.tool_plain
def look_up_order(number: int) -> dict:
    """The shop's record of an order."""
    return {"order": number, "status": ("paid", "packed", "shipped", "delivered")[number % 4]}
