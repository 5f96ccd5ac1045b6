from agent import agent
from fastapi import FastAPI
from pydantic_ai import ModelRequest, ModelResponse, TextPart

app = FastAPI()
TURNS = {"user": ModelRequest.user_text_prompt, "assistant": lambda text: ModelResponse([TextPart(text)])}


@app.post("/agent")
async def run(request: dict):
    system, *earlier, last = request["messages"]
    history = [TURNS[turn["role"]](turn["content"]) for turn in earlier]
    result = await agent.run(last["content"], instructions=system["content"], message_history=history)
    parts = [part for turn in result.new_messages() for part in turn.parts if part.part_kind == "tool-call"]
    actions = "\n".join(f"call {part.tool_name}({part.args_as_json_str()})" for part in parts)
    return {"output": result.output, "actions": actions}
