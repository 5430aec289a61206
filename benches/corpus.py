"""The benchmark's inputs: copies of real logs, and synthetic logs of a chosen shape."""

import json
import random
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

START = datetime(2026, 6, 1, tzinfo=UTC)
MODEL = "claude-sonnet-4-6"
WORDS = ["cache", "prefix", "token", "file", "line\n", '"name"', "test", "the", "of", "result"]


def made(path: Path, make: Callable[[Path], object]) -> Path:
    """`path`, which `make` fills unless an earlier run did."""
    if not path.exists():
        print(f"making {path}", file=sys.stderr)
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f"{path.name}.partial")
        make(partial)
        partial.rename(path)
    return path


def real(shared: Path, work: Path) -> Path:
    """The folder of all real logs."""

    def unpack(to: Path) -> None:
        to.mkdir(exist_ok=True)
        subprocess.run(["tar", "-xJf", shared / "data/logs.tar.xz", "-C", to], check=True)

    return made(work / "real", unpack) / "logs"


def replicated(shared: Path, work: Path, logs: str, copies: int) -> Path:
    """A folder such as `claude-code/projects`, with `copies` of its real logs."""
    source = real(shared, work) / logs
    command = [sys.executable, str(shared / "bin/replicate"), str(source)]
    return made(
        work / f"x{copies}" / logs,
        lambda to: subprocess.run([*command, str(to), str(copies)], check=True),
    )


def join(folder: Path, to: Path) -> None:
    with to.open("wb") as out:
        for path in sorted(folder.rglob("*.jsonl")):
            with path.open("rb") as part:
                shutil.copyfileobj(part, out)
            out.write(b"\n")


def write(lines: Iterable[object], to: Path) -> None:
    with to.open("w") as out:
        out.writelines(json.dumps(line, separators=(",", ":")) + "\n" for line in lines)


def usage(read: int, written: int) -> dict[str, int]:
    return {
        "input_tokens": 3,
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": written,
        "output_tokens": 20,
    }


def long_session(requests: int) -> Iterator[object]:
    """A Claude Code transcript that is never compacted, and whose cache expires every 50 requests."""
    for n in range(requests):
        time = (START + timedelta(seconds=20 * n + 600 * (n // 50))).isoformat()
        size, expired = 20_000 + 40 * n, n % 50 == 0
        common = {"sessionId": "long", "timestamp": time}
        content = "synthetic" if n % 10 == 0 else [{"type": "tool_result"}]
        links = {"uuid": f"u{n}", "parentUuid": f"a{n - 1}" if n else None}
        yield {"type": "user", **links, **common, "message": {"content": content}}
        bill = usage(0, size) if expired else usage(size - 40, 40)
        reply = {"id": f"msg_{n}", "model": MODEL, "usage": bill}
        links = {"uuid": f"a{n}", "parentUuid": f"u{n}"}
        yield {"type": "assistant", **links, **common, "message": reply}


def request_log(sessions: int, turns: int) -> Iterator[object]:
    """An agent's calls, each with all its tools, its system prompt and its history so far."""
    chance = random.Random(1)

    def text(words: int) -> str:
        return " ".join(chance.choices(WORDS, k=words))

    marker = {"cache_control": {"type": "ephemeral"}}
    schema = {"type": "object", "properties": {"path": {"type": "string"}}}
    tools = [{"name": f"t{n}", "description": text(300), "input_schema": schema} for n in range(20)]
    system = [{"type": "text", "text": text(2_000), **marker}]
    for session in range(sessions):
        messages: list[object] = [{"role": "user", "content": text(50)}]
        for turn in range(turns):
            body = {"model": MODEL, "tools": tools, "system": system, "messages": messages}
            bill = usage(10_000 + 600 * turn, 600)
            yield {
                "timestamp": (START + timedelta(hours=session, seconds=20 * turn)).isoformat(),
                "session": f"s{session}",
                "request": {**body, **marker},
                "response": {"id": f"msg_{session}_{turn}", "usage": bill},
            }
            name = f"call_{session}_{turn}"
            call = {"type": "tool_use", "id": name, "name": "t1", "input": {"path": text(3)}}
            result = {"type": "tool_result", "tool_use_id": name, "content": text(400)}
            messages.append(
                {"role": "assistant", "content": [{"type": "text", "text": text(40)}, call]}
            )
            messages.append({"role": "user", "content": [result]})
