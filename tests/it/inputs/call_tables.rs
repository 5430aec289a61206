//! The databases of Copilot CLI and Goose, which have a row for each call.

use std::path::PathBuf;

use super::*;

fn database(scratch: &Scratch, name: &str, statements: &str) -> PathBuf {
    let path = scratch.file(name, "");
    let database = rusqlite::Connection::open(&path).unwrap();
    database.execute_batch(statements).unwrap();
    path
}

const COPILOT: &str = "
    CREATE TABLE sessions (id, cwd);
    CREATE TABLE turns (session_id);
    CREATE TABLE assistant_usage_events (id INTEGER PRIMARY KEY, agent_id, initiator, input_tokens,
        cache_read_tokens, cache_write_tokens, created_at, session_id DEFAULT 'p1',
        model DEFAULT 'claude-sonnet-4.6', output_tokens DEFAULT 100, duration_ms DEFAULT 2000);
    INSERT INTO sessions VALUES ('p1', '/shop');
    INSERT INTO turns VALUES ('p1');
    INSERT INTO assistant_usage_events
        (agent_id, initiator, input_tokens, cache_read_tokens, cache_write_tokens, created_at) VALUES
        (NULL, 'user', 5010, 0, 5000, '2026-06-01T10:00:02.000Z'),
        ('a1', 'sub-agent', 2000, NULL, NULL, '2026-06-01T10:00:10.000Z'),
        (NULL, 'agent', 5210, 5000, 200, '2026-06-01 10:00:20'),
        (NULL, 'compaction', 5500, 5200, 0, '2026-06-01T10:00:30.000Z'),
        (NULL, 'user', 3010, 0, 3000, '2026-06-01T10:00:40.000Z');";

pub const COPILOT_TOTALS: (u64, [u64; 5]) = (5, [30 + 2_000 + 300, 10_200, 8_200, 0, 500]);

pub fn copilot(scratch: &Scratch, name: &str) -> PathBuf {
    database(scratch, name, COPILOT)
}

#[test]
fn copilots_rows_are_calls_that_end_at_their_time() {
    let scratch = Scratch::new();
    let file = copilot(&scratch, "session-store.db");
    copilot(&scratch, "backup.db");
    let result = json("cost --by project", scratch.path());
    assert_eq!(
        counts(item(&result["groups"], "key", "/shop")),
        COPILOT_TOTALS
    );
    assert_eq!(codes(&result), ["not_recorded", "not_recorded"]);
    assert_eq!(
        roles(&file),
        ["turn", "subagent", "step", "apart", "turn compacted"]
    );
    let first = &json("replay", file)["requests"][0];
    assert_eq!(first["start"], "2026-06-01T10:00:00.000Z");
}

#[test]
fn copilots_bad_rows_and_sessions_without_rows_are_named() {
    let damage = "INSERT INTO turns VALUES ('older');
        UPDATE assistant_usage_events SET input_tokens = 10 WHERE id = 3;
        UPDATE assistant_usage_events SET output_tokens = -1 WHERE id = 5;";
    let scratch = Scratch::new();
    let result = json(
        "cost",
        database(&scratch, "s.db", &[COPILOT, damage].concat()),
    );
    assert_eq!(
        counts(&result["totals"]),
        (3, [2_310, 5_200, 5_000, 0, 300])
    );
    let bad = warning(&result, "bad_lines");
    assert!(
        bad.contains("s.db:3: 5200 cached tokens exceed the 10 input"),
        "{bad}"
    );
    assert!(
        bad.contains("s.db:5: `output_tokens` is not a count"),
        "{bad}"
    );
    assert!(warning(&result, "lower_bound").contains("Copilot CLI's sessions"));
}

/// The first call's row is written after its subagent has ended, 12 seconds after it began. The fork
/// `g3` has a copy of its reply.
const GOOSE: &str = r#"
    CREATE TABLE sessions (id, session_type, parent_session_id, accumulated_input_tokens,
        model_config_json, working_dir DEFAULT '/shop', provider_name DEFAULT 'anthropic');
    CREATE TABLE messages (id INTEGER PRIMARY KEY, message_id, session_id, role, content_json, metadata_json);
    CREATE TABLE usage_ledger (id INTEGER PRIMARY KEY, session_id, created_timestamp, input_tokens,
        cache_read_tokens, cache_write_tokens, is_compaction, cost_source,
        model DEFAULT 'claude-sonnet-4-6', output_tokens DEFAULT 90);
    INSERT INTO sessions (id, session_type, parent_session_id, accumulated_input_tokens) VALUES
        ('g1', 'user', NULL, 18730), ('g2', 'sub_agent', 'g1', 2010), ('g3', 'user', NULL, NULL);
    INSERT INTO messages (message_id, session_id, role, content_json, metadata_json) VALUES
        ('q', 'g1', 'user', '[{"type":"text"}]', '{"userVisible":true}'),
        ('msg_1', 'g1', 'assistant', '[]', '{"usage":{"inputTokens":5010,"outputTokens":90,"elapsedMs":12000}}'),
        ('r', 'g1', 'user', '[{"type":"toolResponse"}]', '{"userVisible":true}'),
        ('msg_2', 'g1', 'assistant', '[]', '{"usage":{"inputTokens":5210,"outputTokens":90,"elapsedMs":2000}}'),
        ('msg_1', 'g3', 'assistant', '[]', '{"usage":{"inputTokens":5010,"outputTokens":90,"elapsedMs":12000}}');
    INSERT INTO usage_ledger
        (session_id, created_timestamp, input_tokens, cache_read_tokens, cache_write_tokens, is_compaction) VALUES
        ('g2', 1780308010, 2010, 0, 2000, 0),
        ('g1', 1780308012, 5010, 0, 5000, 0),
        ('g1', 1780308020, 5210, 5000, 200, 0),
        ('g1', 1780308030, 5500, NULL, NULL, 1),
        ('g1', 1780308040, 3010, 0, 3000, 0);"#;

pub const GOOSE_TOTALS: (u64, [u64; 5]) = (5, [40 + 5_500, 5_000, 10_200, 0, 450]);

pub fn goose(scratch: &Scratch, name: &str) -> PathBuf {
    database(scratch, name, GOOSE)
}

#[test]
fn gooses_ledger_is_the_bill_and_its_replies_give_ids_and_starts() {
    let scratch = Scratch::new();
    let file = goose(&scratch, "sessions.db");
    let result = json("cost --by session", &file);
    assert_eq!(counts(&result["totals"]), GOOSE_TOTALS);
    assert_eq!(counts(item(&result["groups"], "key", "g1")), GOOSE_TOTALS);
    assert!(warning(&result, "lower_bound").ends_with("for Goose's title calls"));
    assert_eq!(
        roles(&file),
        ["turn", "subagent", "step", "apart", "step compacted"]
    );
    let first = &json("replay", file)["requests"][0];
    assert_eq!(first["id"], "msg_1");
    assert_eq!(first["start"], "2026-06-01T10:00:00.000Z");
}

#[test]
fn a_goose_session_that_is_set_to_1h_writes_long_but_its_subagent_does_not() {
    let set = r#"UPDATE sessions SET model_config_json = '{"request_params":{"cache_ttl":"1h"}}'
        WHERE id = 'g1';"#;
    let totals = billed(database(&Scratch::new(), "s.db", &[GOOSE, set].concat()));
    assert_eq!(totals, (5, [5_540, 5_000, 2_000, 8_200, 450]));
}

#[test]
fn what_goose_carried_forward_is_named_and_not_priced() {
    let carried = "UPDATE sessions SET accumulated_input_tokens = 918730 WHERE id = 'g1';
        INSERT INTO usage_ledger (session_id, created_timestamp, input_tokens, cost_source, model)
        VALUES ('g1', 1780308012, 900000, 'carried_forward', NULL);";
    let scratch = Scratch::new();
    let result = json(
        "cost",
        database(&scratch, "s.db", &[GOOSE, carried].concat()),
    );
    assert_eq!(counts(&result["totals"]), GOOSE_TOTALS);
    assert!(warning(&result, "lower_bound").contains("before it kept a ledger"));
}
