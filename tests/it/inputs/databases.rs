use std::collections::BTreeMap;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use rusqlite::{Connection, params};

use super::*;

const HERMES: &str = "tests/data/hermes.db.gz";

/// The five turns and the summary of `make_hermes_db.py`.
pub const HERMES_TOTALS: (u64, [u64; 5]) = (
    6,
    [
        4 * 10 + 700 + 2_000,
        5_000,
        5_000 + 200 + 5_400 + 5_300,
        0,
        4 * 100 + 30 + 50,
    ],
);

/// A database that Hermes Agent wrote.
pub fn hermes() -> Vec<u8> {
    let packed = &include_bytes!("../../data/hermes.db.gz")[..];
    let mut bytes = Vec::new();
    flate2::read::GzDecoder::new(packed)
        .read_to_end(&mut bytes)
        .unwrap();
    bytes
}

fn contents(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    paths
        .map(|path| (path.clone(), fs::read(path).unwrap()))
        .collect()
}

fn billed_untouched(database: &Path) -> (u64, [u64; 5]) {
    let folder = database.parent().unwrap();
    let before = contents(folder);
    let totals = billed(database);
    assert!(contents(folder) == before, "a file in {folder:?} changed");
    totals
}

#[test]
fn hermes_totals_are_exact_and_its_files_stay_as_they_were() {
    let scratch = Scratch::new();
    let database = scratch.file("a b?c#50%/state.db", hermes());
    assert_eq!(billed_untouched(&database), HERMES_TOTALS);
    let result = json("cost --by model,agent", HERMES);
    let group = |key| counts(item(&result["groups"], "key", key));
    assert_eq!(
        group("claude-sonnet-4-6, main"),
        (3, [30, 5_000, 10_600, 0, 300])
    );
    assert_eq!(
        group("claude-haiku-4-5, subagent"),
        (1, [2_000, 0, 0, 0, 50])
    );
    assert!(warning(&result, "estimated_calls").contains("HERMES_DUMP_REQUESTS"));
}

#[test]
fn the_copies_that_a_hermes_compaction_makes_are_no_calls() {
    let replay = json("replay", HERMES);
    let starts = list(&replay["requests"])
        .iter()
        .map(|row| &row["start"].as_str().unwrap()[14..19]);
    // The turns at 0, 60, 660, 720 and 730 s, and the summary at 665 s.
    assert_eq!(
        starts.collect::<Vec<_>>(),
        ["00:00", "01:00", "11:00", "11:05", "12:00", "12:10"]
    );
    let hits = |replay| reads(&replay).iter().filter(|&&read| read > 0).count();
    assert_eq!(
        [hits(replay), hits(json("replay --ttl 1h", HERMES))],
        [1, 2]
    );
}

#[test]
fn a_share_of_a_hermes_total_is_no_evidence_of_a_miss() {
    // Each share has its session's mix of reads and writes, which would make the hit at 60 s a miss.
    let explained = json("explain", HERMES);
    assert!(
        list(&explained["causes"])
            .iter()
            .all(|cause| cause["cause"] != "unexplained")
    );
    let replay = json("replay", HERMES);
    assert_eq!(replay["requests"][1]["billed"], Value::Null);
    // The shares still add up to the bill, and to its hit rate.
    assert_eq!(counts(&replay["billed"]), HERMES_TOTALS);
    let [uncached, read, written, ..] = HERMES_TOTALS.1.map(|count| count as f64);
    let hit_rate = number(&json("cost", HERMES)["totals"]["hit_rate"]);
    assert_near(hit_rate, read / (uncached + read + written), 1e-9);
}

#[test]
fn the_cost_that_hermes_states_is_held_against_ours() {
    let scratch = Scratch::new();
    let database = scratch.file("state.db", hermes());
    let state = "UPDATE session_model_usage SET estimated_cost_usd = 2 WHERE session_id = 'search'";
    Connection::open(&database)
        .unwrap()
        .execute_batch(state)
        .unwrap();
    assert!(warning(&json("cost", database), "stated_cost").contains("$2.00"));
}

#[test]
fn a_running_hermes_shows_what_it_has_committed() {
    let scratch = Scratch::new();
    let database = scratch.file("live/state.db", hermes());
    let writer = Connection::open(&database).unwrap();
    let add = "UPDATE sessions SET output_tokens = output_tokens + 7 WHERE id = 'search';";
    writer
        .execute_batch(&format!(
            "PRAGMA journal_mode = WAL; {add} BEGIN IMMEDIATE; {add}"
        ))
        .unwrap();
    let mut expected = HERMES_TOTALS;
    expected.1[4] += 7;
    // Reading the files from this process would release the writer's locks, so this comes first.
    assert_eq!(billed(&database), expected);

    // As a crash leaves it, and as a backup that skips the index does.
    for suffixes in [&["", "-wal", "-shm"][..], &["", "-wal"]] {
        let copy = Scratch::new();
        for name in suffixes.iter().map(|suffix| format!("state.db{suffix}")) {
            copy.file(&name, fs::read(database.with_file_name(&name)).unwrap());
        }
        assert_eq!(
            billed_untouched(&copy.path().join("state.db")),
            expected,
            "{suffixes:?}"
        );
    }
}

#[test]
fn a_locked_or_damaged_database_is_named_and_the_rest_is_read() {
    let scratch = Scratch::new();
    let writer = Connection::open(scratch.file("locked.db", hermes())).unwrap();
    writer
        .execute_batch("PRAGMA journal_mode = DELETE; BEGIN EXCLUSIVE")
        .unwrap();
    scratch.lines("s.jsonl", pi::session());
    let result = json("cost", scratch.path());
    assert_eq!(counts(&result["totals"]), pi::TOTALS);
    assert!(warning(&result, "unreadable").contains("locked.db: another program has locked"));
    let cut = scratch.file("cut.db", &hermes()[..10_000]);
    assert!(refusal("cost", cut).contains("cut.db: database disk image is malformed"));
}

#[test]
fn a_bad_count_costs_only_its_hermes_session() {
    let scratch = Scratch::new();
    let database = scratch.file("state.db", hermes());
    let spoil = "UPDATE sessions SET input_tokens = -1 WHERE id = 'chat'";
    Connection::open(&database)
        .unwrap()
        .execute_batch(spoil)
        .unwrap();
    let result = json("cost", database);
    assert_eq!(counts(&result["totals"]), (1, [2_000, 0, 0, 0, 50]));
    assert!(warning(&result, "bad_lines").contains("session chat: `input_tokens` is not a count"));
}

#[test]
fn openclaws_database_reads_as_its_files_do() {
    let home = Scratch::new();
    let path = home.file(".openclaw/agents/main/agent/openclaw-agent.sqlite", "");
    let database = Connection::open(&path).unwrap();
    let tables = "CREATE TABLE transcript_events (session_id, seq, event_json, event_zstd);
        CREATE TABLE session_windows AS SELECT 's1' session_id, 'agent:main:subagent:7' session_key;
        CREATE TABLE session_transcript_cold_archives AS SELECT 's0' session_id";
    database.execute_batch(tables).unwrap();
    for (entry, place) in pi::session().iter().map(Value::to_string).zip(0..) {
        let packed = (place > 3).then(|| zstd::encode_all(entry.as_bytes(), 0).unwrap());
        let row = params![place, packed.is_none().then_some(entry), packed];
        database
            .execute("INSERT INTO transcript_events VALUES ('s1', ?, ?, ?)", row)
            .unwrap();
    }
    let result = json("cost --by agent", &path);
    assert_eq!(
        counts(item(&result["groups"], "key", "subagent")),
        pi::TOTALS
    );
    assert!(warning(&result, "cold_storage").contains("1 session "));
    assert_eq!(reads(&json("replay --ttl 1h", &path)), [0, 5_000, 5_200]);

    // The file that a migration left behind.
    home.lines(".openclaw/agents/main/sessions/s1.jsonl", pi::session());
    assert_eq!(billed(home.path()), pi::TOTALS);
}

#[test]
fn opencodes_database_reads_as_its_exports_do() {
    let scratch = Scratch::new();
    let path = scratch.path().join("opencode.db");
    let database = Connection::open(&path).unwrap();
    let export = opencode::session();
    add_opencode_1(&database, &export);
    assert_eq!(billed(&path), opencode::TOTALS);
    scratch.lines("export.json", [export]);
    assert_eq!(billed(scratch.path()), opencode::TOTALS);
}

#[test]
fn opencode_2_reads_fresh_and_upgraded() {
    let scratch = Scratch::new();
    let path = scratch.path().join("opencode.db");
    let database = Connection::open(&path).unwrap();
    for table in [
        "session_v2 AS SELECT ?1 ->> '$.info.id' id, '2.2.5' version",
        "session_message AS SELECT value ->> 'id' id, ?1 ->> '$.info.id' session_id, key seq,
            value ->> 'type' type, json_remove(value, '$.id', '$.type') data
            FROM json_each(?1, '$.messages')",
    ] {
        let export = opencode::session_v2().to_string();
        database
            .execute(&format!("CREATE TABLE {table}"), [export])
            .unwrap();
    }
    assert_eq!(billed(&path), opencode::V2_TOTALS);

    // An upgrade copies a session of version 1 into the new tables, and leaves the old ones.
    add_opencode_1(&database, &opencode::session());
    let copy = "INSERT INTO session_v2 SELECT id, version FROM session;
        INSERT INTO session_message SELECT id, session_id, rowid, data ->> 'role', data FROM message";
    database.execute_batch(copy).unwrap();
    let result = json("cost --by session", &path);
    assert_eq!(
        counts(item(&result["groups"], "key", "ses_1")),
        opencode::TOTALS
    );
    assert_eq!(
        counts(item(&result["groups"], "key", "ses_9")),
        opencode::V2_TOTALS
    );
    assert_eq!(codes(&result), ["lower_bound"]);
    assert!(warning(&result, "lower_bound").ends_with("OpenCode's title calls (2)"));
}

fn add_opencode_1(database: &Connection, export: &Value) {
    for table in [
        "session AS SELECT ?1 ->> '$.info.id' id, ?1 ->> '$.info.directory' directory,
            ?1 ->> '$.info.version' version, ?1 ->> '$.info.time.created' time_created",
        "message AS SELECT value ->> '$.info.id' id, 'ses_1' session_id,
            value ->> '$.info.time.created' time_created, json_remove(value -> 'info', '$.id') data
            FROM json_each(?1, '$.messages')",
        "part AS SELECT part.key id, message.value ->> '$.info.id' message_id, part.value data
            FROM json_each(?1, '$.messages') message, json_each(message.value, '$.parts') part",
    ] {
        database
            .execute(&format!("CREATE TABLE {table}"), [export.to_string()])
            .unwrap();
    }
}
