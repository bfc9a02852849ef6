"""A loopback model server that costs next to nothing, so that a client's own cost shows.

The model id says what to send: `m-TOKENS-GAP_MS-WAIT_MS`.
"""

import asyncio
import contextlib
import functools
import itertools
import json
import os
import subprocess
import sys
from pathlib import Path

WIRES = ("chat_completions", "responses", "anthropic_messages")
SENTENCE = "The median order grew in spring , while returns in Zürich fell to 3 % .".split()  # noqa: SIM905


@contextlib.contextmanager
def model_server():
    """Yields the base URL of a server in a process of its own."""
    with subprocess.Popen([sys.executable, __file__], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield f"http://127.0.0.1:{int(process.stdout.readline())}/v1"
        finally:
            process.kill()


def write_config(home, url):
    """One provider per wire, named after it. Each has a vendor's type, so that prices are looked up."""
    types = {wire: "anthropic" if wire == "anthropic_messages" else "openai" for wire in WIRES}
    os.environ.update(OPENAI_API_KEY="test", ANTHROPIC_API_KEY="test")
    blocks = [
        f'[[provider]]\nname = "{wire}"\ntype = "{kind}"\nbase_url = "{url}"\ntransport = "{wire}"\n'
        for wire, kind in types.items()
    ]
    Path(home, "config.toml").write_text("\n".join(blocks))


def answer_pieces(count):
    words = itertools.islice(itertools.cycle(SENTENCE), count)
    return [f"{word}\n\n" if position % 64 == 0 else f"{word} " for position, word in enumerate(words, 1)]


def completion_events(pieces):
    head = {"id": "c1", "object": "chat.completion.chunk", "created": 0, "model": "m"}
    deltas = [{"role": "assistant"}, *({"content": piece} for piece in pieces), {}]
    for delta in deltas:
        yield head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None if delta else "stop"}]}
    usage = {"prompt_tokens": 8, "completion_tokens": len(pieces), "total_tokens": 8 + len(pieces)}
    yield head | {"choices": [], "usage": usage}


def response_events(pieces):
    item = {"type": "message", "id": "m1", "role": "assistant", "status": "completed", "content": []}
    place = {"item_id": "m1", "output_index": 0, "content_index": 0}
    yield {"type": "response.output_item.added", "output_index": 0, "item": item}
    yield from ({"type": "response.output_text.delta", "delta": piece} | place for piece in pieces)
    item = item | {"content": [{"type": "output_text", "text": "".join(pieces), "annotations": []}]}
    yield {"type": "response.output_item.done", "output_index": 0, "item": item}
    usage = {"input_tokens": 8, "output_tokens": len(pieces), "total_tokens": 8 + len(pieces)}
    yield {"type": "response.completed", "response": {"id": "r1", "output": [item], "usage": usage}}


def message_events(pieces):
    message = {"id": "m1", "role": "assistant", "content": [], "usage": {"input_tokens": 8}}
    yield {"type": "message_start", "message": message}
    yield {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}
    for piece in pieces:
        yield {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": piece}}
    yield {"type": "content_block_stop", "index": 0}
    yield {
        "type": "message_delta",
        "delta": {"stop_reason": "end_turn"},
        "usage": {"output_tokens": len(pieces)},
    }
    yield {"type": "message_stop"}


@functools.cache
def stream_frames(endpoint, count):
    """The response's head, then one HTTP chunk per event, as providers send them."""
    make = {"completions": completion_events, "responses": response_events, "messages": message_events}[
        endpoint
    ]
    texts = [
        (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"
        for event in make(answer_pieces(count))
    ]
    texts += ["data: [DONE]\n\n", ""] if endpoint == "completions" else [""]
    head = "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
    return [head.encode(), *(f"{len(text):x}\r\n{text}\r\n".encode() for text in texts)]


@functools.cache
def whole_completion(count):
    message = {"role": "assistant", "content": "".join(answer_pieces(count))}
    choices = [{"index": 0, "message": message, "finish_reason": "stop"}]
    body = json.dumps({"id": "c1", "object": "chat.completion", "model": "m", "choices": choices})
    head = f"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
    return (head + body).encode()


async def converse(reader, writer):
    with contextlib.closing(writer), contextlib.suppress(asyncio.IncompleteReadError, ConnectionError):
        while True:
            first, *headers = (await reader.readuntil(b"\r\n\r\n")).decode().lower().splitlines()
            length = dict(line.split(": ", 1) for line in headers if line).get("content-length")
            if length is None:
                writer.write(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n")
                continue
            request = json.loads(await reader.readexactly(int(length)))
            count, gap, wait = map(int, request["model"].split("-")[-3:])
            await asyncio.sleep(wait / 1000)
            if not request.get("stream"):
                await asyncio.sleep(count * gap / 1000)
                writer.write(whole_completion(count))
                continue
            frames = stream_frames(first.split()[1].rpartition("/")[2], count)
            for frame in frames if gap else [b"".join(frames)]:
                writer.write(frame)
                await asyncio.sleep(gap / 1000)


async def serve():
    async with await asyncio.start_server(converse, "127.0.0.1", 0, backlog=1024) as server:
        print(server.sockets[0].getsockname()[1], flush=True)
        await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(serve())
