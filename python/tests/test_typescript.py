"""The `fetch` wrapper in `examples`, under the real TypeScript SDKs from `target/node`."""

import shutil
import subprocess
from pathlib import Path

import pytest

from .stand_in import StandIn
from .support import LOG, ROOT, billed, logged

MODULES = ROOT / "target/node/node_modules"


@pytest.fixture(scope="module")
def application(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("typescript")
    (folder / "node_modules").symlink_to(MODULES)
    shutil.copy(ROOT / "examples/recording-fetch.mts", folder)
    shutil.copy(Path(__file__).with_name("typescript_app.mts"), folder)
    flags = ["--strict", "--skipLibCheck", "--module", "nodenext", "--types", "node"]
    subprocess.run([MODULES / ".bin/tsc", *flags, "typescript_app.mts"], cwd=folder, check=True)
    return folder / "typescript_app.mjs"


def node(*arguments: str | Path) -> str:
    """Runs a program that must succeed, and gives its warnings."""
    run = subprocess.run(["node", *arguments], capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stderr
    return run.stderr


def test_the_log_costs_what_the_server_billed(server: StandIn, application: Path) -> None:
    server.refusals = 1
    assert "cachereplay" not in node(application, server.url, LOG)
    assert billed()["usd"] == pytest.approx(server.biller.usd)
    assert [line["request"] for line in logged()] == server.bodies
    assert {line["session"] for line in logged()} == {"chat-1"}
    assert "dummy" not in LOG.read_text()
    assert LOG.stat().st_mode & 0o777 == 0o600


def test_a_stream_is_handed_on_and_logged_when_its_reader_hangs_up(
    server: StandIn, application: Path
) -> None:
    server.may_go_on.clear()
    assert "too low" in node(application, server.url, LOG, "hang-up")
    assert not server.was_kept_waiting
    assert len(logged()) == billed()["requests"] == 1


def test_a_full_disk_breaks_no_call(server: StandIn, application: Path) -> None:
    assert node(application, server.url, "/dev/full").count("ENOSPC") == 6


def test_a_call_that_times_out_is_a_warning(server: StandIn, application: Path) -> None:
    assert "got no response" in node(application, f"{server.url}/silent", LOG, "timeout")


def test_an_unread_stream_is_logged_whole_and_with_no_key(
    server: StandIn, application: Path
) -> None:
    named = f"{server.url}/deployments/support-desk-2026-06-01"
    assert "cachereplay" not in node(application, f"{named}/dummy-key-0123456789", LOG, "unread")
    assert billed()["usd"] == pytest.approx(server.biller.usd)
    assert logged()[0]["url"] == f"{named}/-/v1/messages"
    assert "dummy" not in LOG.read_text()
