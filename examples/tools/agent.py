import os

from openai import OpenAI

client = OpenAI(base_url=os.getenv("MODEL_URL", "http://127.0.0.1:11434/v1"), api_key="none")
MODEL = os.getenv("MODEL", "qwen3:4b-instruct-2507-q4_K_M")


def ask(messages, **options):
    reply = client.chat.completions.create(model=MODEL, messages=messages, temperature=0, **options)
    return reply.choices[0].message


def answer(request):
    *earlier, mail = request["messages"]
    summary = ask([{"role": "system", "content": request["texts"]["summary"]}, mail]).content
    asked = {"role": "user", "content": f"{mail['content']}\n\nIn short: {summary}"}
    reply = ask([*earlier, asked], tools=request["tools"])
    return {"output": [call.model_dump() for call in reply.tool_calls or ()] or reply.content or ""}
