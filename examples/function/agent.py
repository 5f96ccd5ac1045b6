import os

from openai import OpenAI

client = OpenAI(base_url=os.getenv("MODEL_URL", "http://127.0.0.1:11434/v1"), api_key="none")
MODEL = os.getenv("MODEL", "qwen3:4b-instruct-2507-q4_K_M")


def answer(request):
    reply = client.chat.completions.create(
        model=MODEL, messages=request["messages"], temperature=0, max_tokens=12
    )
    return {"output": reply.choices[0].message.content}
