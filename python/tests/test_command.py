"""The `cachereplay` command that the wheel installs behaves as the binary does."""

import os
import signal
import subprocess
import sys
from functools import partial
from importlib.metadata import version
from pathlib import Path

import cachereplay

from . import support
from .support import sample

COMMAND = Path(sys.executable).with_name("cachereplay")
command = partial(support.command, program=COMMAND)


def test_it_knows_its_name_and_version() -> None:
    assert cachereplay.__version__ == version("cachereplay")
    assert command("--version").stdout == f"cachereplay {cachereplay.__version__}\n"
    as_module = subprocess.check_output([sys.executable, "-m", "cachereplay", "-h"], text=True)
    assert "Usage: cachereplay <COMMAND>" in as_module


def test_exit_codes_tell_a_failed_check_from_bad_input() -> None:
    runs = ["check --demo support-bot-fixed", "check --demo support-bot", "cost gone", "nonsense"]
    assert [command(*words.split()).returncode for words in runs] == [0, 1, 2, 2]


def test_a_file_name_need_not_be_unicode() -> None:
    name = os.fsdecode(b"caf\xe9.jsonl")
    os.symlink(sample("coding-agent"), name)
    assert command("cost", name).stdout == command("cost", sample("coding-agent")).stdout != ""


def test_record_hands_on_the_exit_code_of_its_command() -> None:
    assert command("record", "-o", "calls.jsonl", "--", "sh", "-c", "exit 7").returncode == 7


def test_a_closed_pipe_is_no_error() -> None:
    reader, writer = os.pipe()
    os.close(reader)
    assert subprocess.call([COMMAND, "cost", "--demo"], stdout=writer) == 0
    os.close(writer)


def test_an_interrupt_stops_it_at_once() -> None:
    os.mkfifo("pipe")
    with (
        subprocess.Popen(
            [COMMAND, "cost", "pipe"],
            # A shell's background job ignores interrupts, and so would its children.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # noqa: PLW1509
            stderr=subprocess.PIPE,
        ) as process,
        open("pipe", "w"),
    ):
        # The pipe is open, so the command is waiting for its first line.
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=20)[1] == b""
        assert process.returncode == -signal.SIGINT
