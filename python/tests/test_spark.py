"""Two executor processes give the answers of one process, whatever fails on the way."""

import os
import runpy
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark import TaskContext
from pyspark.sql import DataFrame, GroupedData, SparkSession
from pyspark.sql import functions as F

import cachereplay
import cachereplay.spark

from .biller import Json
from .cluster import MODEL, START, support_chats, two_executors, write_lines
from .support import ROOT, sample

pytestmark = pytest.mark.filterwarnings("ignore::cachereplay.Warning")

SHARD_CALLS = 600
# What `explain` lists one by one, which a cluster does not gather.
SINGLE_EVENTS = ("misses",)
# The tasks that get a whole shard.
ON_SHARDS = ("runs_of", "tally")
Both = tuple[cachereplay.spark.Logs, cachereplay.Logs]


@pytest.fixture(scope="module")
def spark(tmp_path_factory: pytest.TempPathFactory) -> Iterator[SparkSession]:
    with two_executors(tmp_path_factory.mktemp("spark")) as session:
        yield session


@pytest.fixture(scope="module")
def files(tmp_path_factory: pytest.TempPathFactory) -> dict[str, Path]:
    folder = tmp_path_factory.mktemp("traffic")
    write = runpy.run_path(str(ROOT / "benches/fleet.py"))["write_parquet"]
    # People return to these sessions, so that the shards have to warm one another.
    write(3_000, folder / "rows.parquet", returns=0.1)
    lines = write_lines(folder / "lines.jsonl", support_chats(500))
    return {"rows": folder / "rows.parquet", "lines": lines}


@pytest.fixture(scope="module")
def both(spark: SparkSession, files: dict[str, Path]) -> Iterator[dict[str, Both]]:
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(files["rows"].parent))
        read = {kind: read_both(spark, path) for kind, path in files.items()}
    yield read


def frame_of(spark: SparkSession, path: Path) -> DataFrame:
    read = spark.read.text if path.suffix == ".jsonl" else spark.read.parquet
    return read(str(path))


def read_both(spark: SparkSession, path: Path, **options: Any) -> Both:
    options = {"shard_calls": SHARD_CALLS, "timezone": "UTC", **options}
    shuffled = frame_of(spark, path).repartition(2)
    return cachereplay.spark.read(shuffled, **options), cachereplay.read(path, **options)


def figures(result: Json, *left_out: str) -> Json:
    return {key: value for key, value in result.items() if key not in ("warnings", *left_out)}


def messages(result: Json, code: str) -> list[str]:
    return [it["message"] for it in result["warnings"] if it["code"] == code]


def codes(result: Json) -> set[str]:
    return {it["code"] for it in result["warnings"]}


def leaves(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, (dict, list)):
        for name, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(inner, f"{key}.{name}")
    else:
        yield key, value


@pytest.mark.parametrize(
    ("command", "options"),
    [
        ("cost", {"by": ["day", "project"]}),
        ("ttl", {"by": "model"}),
        ("compare", {"ttl": ["5m", "1h"]}),
        ("context", {}),
        ("optimize", {"plannable": True}),
        ("report", {}),
    ],
)
def test_usage_rows_give_the_figures_of_one_process(
    both: dict[str, Both], command: str, options: Json
) -> None:
    on_spark, in_one = (getattr(logs, command)(**options) for logs in both["rows"])
    assert figures(on_spark) == figures(in_one)
    assert messages(on_spark, "sharded") == messages(in_one, "sharded")
    assert codes(on_spark) == codes(in_one)
    assert ("sharded" in codes(on_spark)) == (command != "cost")


@pytest.mark.parametrize(
    ("command", "options"),
    [("ttl", {}), ("compare", {"strategy": ["hermes", "none"]}), ("explain", {}), ("report", {})],
)
def test_lines_give_the_dollars_of_one_process_but_for_fitted_sizes(
    both: dict[str, Both], command: str, options: Json
) -> None:
    """One process fits the sizes of blocks to all bills, and a task to those of its shard."""
    on_spark, in_one = (
        dict(leaves(figures(getattr(logs, command)(**options), *SINGLE_EVENTS)))
        for logs in both["lines"]
    )
    assert on_spark.keys() == in_one.keys()
    bill = both["lines"][1].cost()["totals"]["usd"]
    dollars = [key for key in in_one if key.endswith("usd") and in_one[key] is not None]
    assert dollars
    for key in dollars:
        assert on_spark[key] == pytest.approx(in_one[key], abs=bill / 1_000), key
    for key in in_one:
        if key.endswith((".requests", ".sessions", ".recommended", ".cause", ".strategy")):
            assert on_spark[key] == in_one[key], key


def test_the_sample_is_that_of_one_process(spark: SparkSession) -> None:
    # Of these 3,000 sessions the filter keeps 2,520, and a sample wants 2,000. Five of those are large.
    rows = [
        {
            "time": START + 60 * call + 1,
            "session": f"s{call // 2}",
            "model": MODEL,
            "uncached": 2_000 + call % 700 + (150_000 if call % 1_000 == 1 else 900) * (call % 2),
            "output_tokens": 10,
        }
        for call in range(6_000)
    ]
    pq.write_table(pa.Table.from_pylist(rows), "rows.parquet")
    both = read_both(spark, Path("rows.parquet").resolve(), since="2026-06-01T16:00")
    on_spark, in_one = (logs.context() for logs in both)
    assert figures(on_spark) == figures(in_one)
    assert messages(on_spark, "sampled") == messages(in_one, "sampled")
    assert "drawn for their size" in messages(on_spark, "sampled")[0]


def test_explain_has_the_causes_and_no_single_miss(both: dict[str, Both]) -> None:
    on_spark, in_one = (logs.explain() for logs in both["rows"])
    assert on_spark["causes"]
    assert figures(on_spark, *SINGLE_EVENTS) == figures(in_one, *SINGLE_EVENTS)
    assert any("single misses" in it for it in messages(on_spark, "sharded"))
    with pytest.raises(cachereplay.Error, match="Give a session"):
        both["rows"][0].explain(all=True)


def test_one_session_is_explained_in_full(both: dict[str, Both]) -> None:
    on_spark, in_one = (logs.explain(session="chat-8", all=True) for logs in both["lines"])
    causes = [[(it["id"], it["cause"]) for it in each["misses"]] for each in (on_spark, in_one)]
    assert causes[0] == causes[1] != []


@pytest.mark.parametrize("kind", ["rows", "lines"])
def test_billed_totals_are_those_of_the_uncut_run(
    both: dict[str, Both], files: dict[str, Path], kind: str
) -> None:
    uncut = cachereplay.read(files[kind], shard_calls=10**9).cost(by="session")
    assert uncut["totals"]["requests"] > 3 * SHARD_CALLS
    assert figures(both[kind][0].cost(by="session")) == figures(uncut)


def failing_once(task: Callable[[Any], Any], marks: Path) -> Callable[[Any], Any]:
    """On its first attempt a task does its work, and then fails. It marks in which JVM it ran."""

    def fail() -> None:
        context = TaskContext.get()
        assert context is not None
        # The JVM starts a daemon, which forks the workers.
        jvm = Path(f"/proc/{os.getppid()}/stat").read_text().rpartition(")")[2].split()[1]
        (marks / f"{task_name}-{jvm}-{context.attemptNumber()}").touch()
        if context.attemptNumber() == 0:
            raise OSError("the test fails each task once")

    def of_batches(batches: Any) -> Iterator[Any]:
        for batch in task(batches):
            yield batch
            fail()

    def of_group(group: Any) -> Any:
        result = task(group)
        fail()
        return result

    name = getattr(task, "__name__", "map")
    task_name = name if name in ON_SHARDS else "map"
    return of_group if name in ON_SHARDS else of_batches


def test_tasks_that_run_twice_change_nothing(
    spark: SparkSession, both: dict[str, Both], files: dict[str, Path], tmp_path: Path
) -> None:
    expected = both["rows"][0].ttl()
    frame = frame_of(spark, files["rows"]).repartition(3)

    def with_failures(method: Any) -> Any:
        return lambda self, task, schema: method(self, failing_once(task, tmp_path), schema)

    with pytest.MonkeyPatch.context() as patch:
        # The first runs before and between the shuffles, and the second after them.
        for owner, name in [(type(frame), "mapInArrow"), (GroupedData, "applyInArrow")]:
            patch.setattr(owner, name, with_failures(getattr(owner, name)))
        retried = cachereplay.spark.read(frame, shard_calls=SHARD_CALLS).ttl()

    assert retried == expected
    marks = [path.name.split("-") for path in tmp_path.iterdir()]
    assert {(task, attempt) for task, _, attempt in marks} == {
        (task, attempt) for task in ("map", *ON_SHARDS) for attempt in "01"
    }
    assert len({jvm for _, jvm, _ in marks}) == 2


def test_faulty_rows_are_counted_once_and_all_rows_decide_what_a_column_means(
    spark: SparkSession,
) -> None:
    # 2,000 calls a minute apart, in sessions of 4. Only the last 100 show that input has the reads.
    rows: list[Json] = [
        {
            "when": START + 60 * call + 1,
            "session": f"s{call // 4}",
            "request_id": f"req_{call:020}",
            "model": "house-model" if call % 100 == 0 else MODEL,
            "usage": {
                "prompt_tokens": "12k" if call % 250 == 1 else "2000",
                "cached_tokens": 1_500 if call >= 1_900 else None,
                "completion_tokens": 10,
            },
        }
        for call in range(2_000)
    ]
    pq.write_table(pa.Table.from_pylist(rows + rows[2:50]), "rows.parquet")
    path = Path("rows.parquet").resolve()
    options: Json = {"columns": {"time": "when"}, "shard_calls": 500}
    logs = cachereplay.spark.read(frame_of(spark, path), **options)

    with pytest.warns(cachereplay.Warning) as issued:
        cost = logs.cost()
    assert cost["totals"] == cachereplay.read(path, **options).cost()["totals"]
    # The 8 bad rows are among the first 1,900, and the 48 copies do not count.
    assert cost["totals"]["requests"] == 1_992
    assert cost["totals"]["tokens"]["uncached"] == 1_892 * 2_000 + 100 * 500
    assert any("8 bad lines" in str(it.message) for it in issued)
    # Unlike `cost`, this replays the guests of each shard too.
    for result in (cost, logs.ttl()):
        [bad] = messages(result, "bad_lines")
        assert bad.startswith("skipped 8 bad lines:\n  `usage.prompt_tokens`: the cell `12k` is")
        [unknown] = messages(result, "unknown_model")
        assert "house-model has no price: the tokens of its 20 requests" in unknown
        [meaning] = messages(result, "input_meaning")
        assert "`usage.prompt_tokens` is taken to include the cached tokens" in meaning


def test_lines_without_a_session_stay_with_their_conversation(spark: SparkSession) -> None:
    lines = support_chats(120)
    for line in lines:
        del line["session"]
    path = write_lines(Path("lines.jsonl").resolve(), lines + lines[:5])
    path.write_text(f"[oops\n\n{path.read_text()}{{\n")
    logs = cachereplay.spark.read(frame_of(spark, path), shard_calls=100)

    cost = logs.cost(by="session")
    assert (cost["totals"]["requests"], len(cost["groups"])) == (len(lines), 120)
    assert messages(logs.ttl(), "bad_lines")[0].startswith("skipped 2 bad lines:")


def test_the_drivers_files_and_filters_apply(spark: SparkSession, files: dict[str, Path]) -> None:
    # The paths are relative, and so name nothing where the executors run.
    price = "usd = { input = 1, output = 2, read = 0.1, write_short = 1.25, write_long = 2 }"
    Path("prices.toml").write_text(f'version = 1\n[[price]]\nmodels = ["{MODEL}"]\n{price}\n')
    Path("host.toml").write_text('version = 1\nname = "host"\nlike = ["anthropic"]\n')
    Path("mine.toml").write_text('version = 1\n[[mark]]\nat = "message"\nttl = "1h"\n')
    settings = {"prices": "prices.toml", "providers": "host.toml"}
    filters = {"since": "2026-06-20", "project": "tenant-1"}
    on_spark, in_one = read_both(spark, files["rows"], **settings, **filters)

    grid: Json = {"strategy": "mine.toml", "provider": "host"}
    assert figures(on_spark.compare(**grid)) == figures(in_one.compare(**grid))

    against = [figures(logs.compare(against=logs)) for logs in (on_spark, in_one)]
    assert against[0] == against[1]
    Path("mine.toml").write_text("version = 1\nmarks = 2\n")
    with pytest.raises(cachereplay.Error, match=r"^mine\.toml"):
        on_spark.compare(**grid)


@pytest.mark.parametrize(
    ("columns", "refusal"),
    [
        ({"date": "2026-06-01", "input_tokens": 9_000, "requests": 3}, "sums of many calls"),
        ({"time": START + 1, "input_tokens": 900, "cache_read": 800}, "nothing shows whether"),
        ({"colour": "red", "weight": 3}, "neither a usage table"),
        ({"value": "no JSON"}, "no request found(.|\n)*1 bad line"),
    ],
)
def test_what_cannot_be_read_is_refused(spark: SparkSession, columns: Json, refusal: str) -> None:
    frame = spark.range(1).select(*(F.lit(cell).alias(name) for name, cell in columns.items()))
    with pytest.raises(cachereplay.Error, match=refusal):
        cachereplay.spark.read(frame)


def test_an_agents_transcript_is_refused(spark: SparkSession) -> None:
    with pytest.raises(cachereplay.Error, match="is in the format"):
        cachereplay.spark.read(frame_of(spark, sample("coding-agent")))
