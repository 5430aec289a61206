"""Twelve calls with the vendors' Python SDKs, which know nothing of the recorder. Each prints its reply."""

import asyncio
from typing import Any

import anthropic
import openai

MESSAGES: Any = [{"role": "user", "content": "Say hello. " * 50}]
CLAUDE: Any = {"model": "claude-sonnet-4-6", "max_tokens": 64, "messages": MESSAGES}
CHAT: Any = {"model": "gpt-4.1", "messages": MESSAGES}
CHAT_STREAM: Any = {**CHAT, "stream": True, "stream_options": {"include_usage": True}}
RESPONSES: Any = {"model": "gpt-4.1", "input": MESSAGES}
TEXT_EVENT = "response.output_text.delta"


def in_turn() -> None:
    claude: Any = anthropic.Anthropic(max_retries=0)
    claude.messages.count_tokens(model=CLAUDE["model"], messages=MESSAGES)
    print(claude.messages.create(**CLAUDE).content[0].text)
    with claude.messages.stream(**CLAUDE) as stream:
        print(stream.get_final_text())

    gpt: Any = openai.OpenAI(max_retries=0)
    print(gpt.chat.completions.create(**CHAT).choices[0].message.content)
    chunks = gpt.chat.completions.create(**CHAT_STREAM)
    print("".join(chunk.choices[0].delta.content for chunk in chunks if chunk.choices))
    print(gpt.responses.create(**RESPONSES).output_text)
    events = gpt.responses.create(**RESPONSES, stream=True)
    print("".join(event.delta for event in events if event.type == TEXT_EVENT))


async def awaited() -> None:
    claude: Any = anthropic.AsyncAnthropic(max_retries=0)
    print((await claude.messages.create(**CLAUDE)).content[0].text)
    async with claude.messages.stream(**CLAUDE) as stream:
        print(await stream.get_final_text())

    gpt: Any = openai.AsyncOpenAI(max_retries=0)
    print((await gpt.chat.completions.create(**CHAT)).choices[0].message.content)
    chunks = await gpt.chat.completions.create(**CHAT_STREAM)
    print("".join([chunk.choices[0].delta.content async for chunk in chunks if chunk.choices]))
    print((await gpt.responses.create(**RESPONSES)).output_text)
    events = await gpt.responses.create(**RESPONSES, stream=True)
    print("".join([event.delta async for event in events if event.type == TEXT_EVENT]))


if __name__ == "__main__":
    in_turn()
    asyncio.run(awaited())
