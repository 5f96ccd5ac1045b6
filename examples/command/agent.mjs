import { json } from "node:stream/consumers";

const { MODEL_URL = "http://127.0.0.1:11434/v1", MODEL = "qwen3:4b-instruct-2507-q4_K_M" } = process.env;
const { messages } = await json(process.stdin);
const response = await fetch(`${MODEL_URL}/chat/completions`, {
  method: "POST",
  headers: { "Content-Type": "application/json" },
  body: JSON.stringify({ model: MODEL, messages, temperature: 0, max_tokens: 12 }),
});
if (response.status === 429) process.exit(75); // apexflow waits, and tries again
if (!response.ok) throw new Error(await response.text());
const { choices } = await response.json();
console.log(JSON.stringify({ output: choices[0].message.content }));
