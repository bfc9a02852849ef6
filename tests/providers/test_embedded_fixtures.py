"""The real servers that other tests rely on do what those tests assume."""

import json

import httpx

from tests.support.local_models import (
    TOOL_EXAMPLES,
    TOOL_QUESTION,
    WEATHER_TOOL,
)

ASK = {
    "messages": [*TOOL_EXAMPLES, {"role": "user", "content": TOOL_QUESTION}],
    "tools": [{"type": "function", "function": WEATHER_TOOL}],
    "stream": False,
}


def test_llama_cpp_parses_a_tool_call(llama_server):
    url, body = f"{llama_server.url}/chat/completions", ASK | {"temperature": 0, "max_tokens": 64}
    assert httpx.post(url, json=body).status_code == 401

    reply = httpx.post(url, json=body, headers={"authorization": f"Bearer {llama_server.key}"}, timeout=120)
    call = reply.json()["choices"][0]["message"]["tool_calls"][0]["function"]
    assert (call["name"], json.loads(call["arguments"])) == ("get_weather", {"city": "Paris"})


def test_ollama_parses_a_tool_call(ollama_server):
    body = ASK | {"model": ollama_server.model, "options": {"temperature": 0}}
    reply = httpx.post(f"{ollama_server.root}/api/chat", json=body, timeout=120)
    call = reply.json()["message"]["tool_calls"][0]["function"]
    assert (call["name"], call["arguments"]) == ("get_weather", {"city": "Paris"})
