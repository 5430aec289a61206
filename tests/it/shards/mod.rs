//! Traffic that is replayed in shards gives the answers of one replay.

mod fleet;

use std::path::Path;

use fleet::Twist;
use serde_json::Value;

use crate::support::{Scratch, assert_near, item, json, list, number, real, refusal, warning};

/// The share by which simulated dollars may differ.
const CLOSE: f64 = 0.005;

/// The answer of one replay, and that of shards of so many calls.
fn whole_and_sharded(words: &str, calls: usize, logs: &Path) -> [Value; 2] {
    let sharded = json(&format!("{words} --shard-calls {calls}"), logs);
    assert!(warning(&sharded, "sharded").contains("Billed figures are exact"));
    [json(words, logs), sharded]
}

fn assert_close([whole, sharded]: [&Value; 2], pointer: &str) {
    let name = ["name", "strategy", "provider"]
        .iter()
        .find_map(|&key| whole[key].as_str());
    let [whole, sharded] = [whole, sharded].map(|it| number(it.pointer(pointer).expect(pointer)));
    assert!(
        (sharded - whole).abs() <= CLOSE * whole.abs(),
        "{pointer} of {name:?}: {sharded} against {whole}"
    );
}

fn assert_same([whole, sharded]: [&Value; 2], pointers: &[&str]) {
    for pointer in pointers {
        assert_eq!(
            whole.pointer(pointer).expect(pointer),
            sharded.pointer(pointer).unwrap(),
            "{pointer}"
        );
    }
}

/// Pairs the items of two lists that have the same `key`.
fn pairs<'a>([whole, sharded]: [&'a Value; 2], pointer: &str, key: &str) -> Vec<[&'a Value; 2]> {
    let [whole, sharded] = [whole, sharded].map(|it| it.pointer(pointer).expect(pointer));
    assert_eq!(list(whole).len(), list(sharded).len(), "{pointer}");
    let pair = |own: &'a Value| [own, item(sharded, key, own[key].as_str().unwrap())];
    list(whole).iter().map(pair).collect()
}

fn assert_reports_agree(calls: usize, logs: &Path) {
    let [whole, sharded] = whole_and_sharded("report", calls, logs);
    let both = [&whole, &sharded];
    assert_same(
        both,
        &[
            "/requests",
            "/session_count",
            "/dates",
            "/cost",
            "/projects",
            "/agents",
            "/history",
            "/shift",
            "/ttl/gaps/count",
            "/ttl/gaps/tool",
            "/ttl/gaps/human",
        ],
    );
    for (own, other) in list(&whole["ttl"]["clients"])
        .iter()
        .zip(list(&sharded["ttl"]["clients"]))
    {
        assert_same(
            [own, other],
            &[
                "/client",
                "/requests",
                "/recommended",
                "/setting",
                "/is_set",
            ],
        );
        assert_close([own, other], "/recorded_usd");
    }
    let [ttl, sharded_ttl] = whole_and_sharded("ttl", calls, logs);
    for (own, other) in list(&ttl["clients"])
        .iter()
        .zip(list(&sharded_ttl["clients"]))
    {
        let options = pairs([own, other], "/options", "name");
        options.into_iter().for_each(|it| assert_close(it, "/usd"));
    }
    for (rows, key) in [
        ("/strategies/rows", "strategy"),
        ("/providers/rows", "provider"),
    ] {
        pairs(both, rows, key)
            .into_iter()
            .for_each(|it| assert_close(it, "/usd"));
    }
    assert_close(both, "/waste/lost_usd");
}

#[test]
fn a_transcript_gives_the_same_report() {
    let scratch = Scratch::new();
    assert_reports_agree(2_000, &fleet::transcript(&fleet::calls(1_500), &scratch));
}

#[test]
fn a_request_log_gives_the_same_report() {
    let scratch = Scratch::new();
    assert_reports_agree(
        2_000,
        &fleet::request_log(&fleet::calls(800), false, &scratch),
    );
}

#[test]
#[cfg(feature = "polars")]
fn a_table_gives_the_same_report() {
    let scratch = Scratch::new();
    assert_reports_agree(2_000, &fleet::table(&fleet::calls(1_500), true, &scratch));
}

#[test]
fn sessions_that_people_return_to_are_warmed_by_other_shards() {
    let scratch = Scratch::new();
    let calls = fleet::calls_with(1_500, Twist::Returns);
    assert_reports_agree(2_000, &fleet::transcript(&calls, &scratch));
    #[cfg(feature = "polars")]
    assert_reports_agree(2_000, &fleet::table(&calls, true, &scratch));
}

#[test]
fn prompts_that_a_fix_would_share_across_distant_shards_are_replayed_whole() {
    let scratch = Scratch::new();
    let logs = fleet::request_log(&fleet::calls_with(200, Twist::Returns), true, &scratch);
    assert_eq!(
        json("explain --shard-calls 300", &logs),
        json("explain", &logs)
    );
}

#[test]
fn pings_in_another_shard_are_not_taken_for_granted() {
    // Pings while a tool runs never follow a session's last call, so they warm no later session.
    let scratch = Scratch::new();
    let rules = "version = 1\n[[mark]]\nat = \"system\"\n[[mark]]\nat = \"message\"\n\
                 [[warm]]\nevery = \"4m\"\nuntil = \"2h\"\nwhile = \"running\"\n";
    let strategy = scratch.file("pings.toml", rules);
    let mut calls = fleet::calls_with(1_500, Twist::Returns);
    calls.retain(|call| call.turn < 2);
    let words = format!("compare --strategy {}", strategy.display());
    let [whole, sharded] = whole_and_sharded(&words, 500, &fleet::transcript(&calls, &scratch));
    let [whole, sharded] =
        [whole, sharded].map(|it| number(&item(&it["rows"], "strategy", "pings")["usd"]));
    assert!(
        sharded >= whole * (1.0 - CLOSE),
        "{sharded} against {whole}"
    );
}

#[test]
#[cfg(feature = "polars")]
fn many_tenants_without_a_project_are_said_to_be_guessed() {
    let scratch = Scratch::new();
    let table = fleet::table(&fleet::calls_with(500, Twist::ManyTenants), true, &scratch);
    assert!(
        !json("ttl", &table)["warnings"]
            .to_string()
            .contains("guessed_prompts")
    );
    let text = std::fs::read_to_string(table)
        .unwrap()
        .replacen("project", "note", 1);
    let ttl = json("ttl", scratch.file("unnamed.csv", text));
    assert!(warning(&ttl, "guessed_prompts").contains("can be wrong either way"));
}

#[test]
#[cfg(feature = "polars")]
fn each_of_many_tenants_is_credited_with_its_own_system_prompt() {
    let calls = fleet::calls_with(1_500, Twist::ManyTenants);
    // Only a tenant's own calls can warm its prompt, so the generator knows the bill under an hour's TTL.
    let expected = fleet::usd_for_an_hour(&calls);
    let scratch = Scratch::new();
    for ttl in whole_and_sharded("ttl", 4_000, &fleet::table(&calls, true, &scratch)) {
        assert_near(
            number(&item(&ttl["options"], "name", "1h")["usd"]),
            expected,
            CLOSE,
        );
    }
}

#[test]
fn a_report_leaves_out_only_the_pings_that_cannot_be_set() {
    let scratch = Scratch::new();
    let calls = fleet::calls(100);
    let agent = json(
        "report --shard-calls 200",
        fleet::transcript(&calls, &scratch),
    );
    assert!(warning(&agent, "pings_skipped").contains("`cachereplay ttl` prices them"));
    assert!(list(&agent["ttl"]["keep_alive"]).is_empty());
    let logs = fleet::request_log(&calls, false, &scratch);
    let application = json("report --shard-calls 200", &logs);
    assert!(!list(&application["ttl"]["keep_alive"]).is_empty());
}

#[test]
fn other_shards_warm_no_cache_that_is_a_sessions_own() {
    let scratch = Scratch::new();
    let logs = fleet::transcript(&fleet::calls_with(600, Twist::Returns), &scratch);
    let words = "compare --scope session --provider openai --strategy recorded";
    let [whole, sharded] = whole_and_sharded(words, 1_000, &logs);
    assert_same([&whole, &sharded], &["/rows/0/usd"]);
}

#[test]
fn a_few_large_sessions_are_all_in_the_sample() {
    // 12 sessions send 12 × 3,000 × (1 + … + 50) = 46 million tokens, and the 5,988 others about 60 million.
    let scratch = Scratch::new();
    let logs = fleet::transcript(&fleet::calls_with(6_000, Twist::LargeSessions), &scratch);
    let [whole, sharded] = whole_and_sharded("context", 5_000, &logs);
    assert!(warning(&sharded, "sampled").contains("12 of them drawn for their size"));
    let clients = [&whole, &sharded].map(|it| &it["clients"][0]);
    assert_same(clients, &["/compaction/largest_prompt", "/by_hand/over"]);
    // Only they are ever compacted, so what is left is the error of scaling to the true total.
    for pointer in ["/by_hand/saving/usd", "/by_hand/compactions"] {
        let [whole, sharded] = clients.map(|it| number(it.pointer(pointer).unwrap()));
        assert!(whole > 0.0);
        assert_near(sharded, whole, 0.02);
    }
}

#[test]
#[ignore = "needs the real logs"]
fn the_real_logs_give_the_same_report() {
    assert_reports_agree(1_000, &real("logs"));
}

#[test]
fn the_dearest_sessions_and_day_are_those_of_all_shards() {
    let scratch = Scratch::new();
    let [whole, sharded] = whole_and_sharded(
        "report",
        2_000,
        &fleet::transcript(&fleet::calls(3_000), &scratch),
    );
    assert!(whole["dearest_day"].is_object());
    assert_same([&whole, &sharded], &["/dearest_day", "/ttl_in_use"]);
    for session in pairs([&whole, &sharded], "/sessions", "key") {
        assert_same(session, &["/usd", "/requests", "/stretches"]);
    }
}

#[test]
fn intervals_add_up_over_sessions_and_over_people() {
    let scratch = Scratch::new();
    // The people are few enough for a bootstrap, and the sessions so many that they are grouped.
    let cases = [
        (
            fleet::request_log(&fleet::calls(300), false, &scratch),
            "people",
            100,
        ),
        (
            fleet::transcript(&fleet::calls(1_500), &scratch),
            "sessions",
            1_500,
        ),
    ];
    for (logs, over, units) in cases {
        let [whole, sharded] = whole_and_sharded("ttl", 1_000, &logs);
        for pointer in [
            "/saving/interval/low",
            "/saving/interval/high",
            "/lead/interval/low",
            "/lead/interval/high",
        ] {
            assert_close([&whole, &sharded], pointer);
        }
        assert_eq!(sharded["lead"]["interval"]["over"], over);
        assert_eq!(sharded["lead"]["interval"]["units"], units);
    }
}

#[test]
fn causes_and_their_fixes_add_up() {
    let scratch = Scratch::new();
    let [whole, sharded] = whole_and_sharded(
        "explain",
        1_000,
        &fleet::request_log(&fleet::calls(400), true, &scratch),
    );
    let clock = [&whole, &sharded].map(|it| item(&it["causes"], "cause", "timestamp"));
    assert_same(clock, &["/fix"]);
    ["/count", "/usd", "/saving_usd"]
        .into_iter()
        .for_each(|it| assert_close(clock, it));
    let times = Vec::from_iter(
        list(&sharded["misses"])
            .iter()
            .map(|miss| miss["at"].as_str()),
    );
    assert!(times.is_sorted() && times.len() == list(&whole["misses"]).len());
}

#[test]
fn a_ttl_drop_counts_its_misses_in_later_shards_too() {
    let mut calls = fleet::calls(600);
    calls
        .iter_mut()
        .take(400)
        .for_each(|call| call.is_long = true);
    let scratch = Scratch::new();
    let [whole, sharded] =
        whole_and_sharded("explain", 1_000, &fleet::transcript(&calls, &scratch));
    assert!(number(&whole["ttl_drops"][0]["misses"]) > 100.0);
    assert_same([&whole, &sharded], &["/ttl_drops", "/version_changes"]);
}

#[test]
fn a_model_without_a_price_in_some_shards_keeps_its_shares() {
    let mut calls = fleet::calls(600);
    calls
        .iter_mut()
        .skip(2_000)
        .for_each(|call| call.model = "claude-sonnet-9");
    let scratch = Scratch::new();
    let [whole, sharded] = whole_and_sharded("ttl", 1_000, &fleet::transcript(&calls, &scratch));
    let both = [&whole, &sharded];
    assert_same(
        both,
        &[
            "/unpriced_shares/requests",
            "/unpriced_shares/models",
            "/recommended",
        ],
    );
    assert_eq!(
        list(&whole["keep_alive"]).len(),
        list(&sharded["keep_alive"]).len()
    );
    assert_close(both, "/unpriced_shares/hit_rate");
}

#[test]
fn optimize_says_that_it_ran_on_a_sample_and_scales_it_up() {
    // A sample has 2,000 sessions, so there must be more.
    let mut openings = fleet::calls(2_400);
    openings.retain(|call| call.turn == 0);
    let scratch = Scratch::new();
    let [whole, sharded] = whole_and_sharded(
        "optimize",
        1_000,
        &fleet::request_log(&openings, true, &scratch),
    );
    assert!(warning(&sharded, "sampled").contains("whole sessions"));
    assert_same([&whole, &sharded], &["/effect", "/best/requests"]);
    assert_close([&whole, &sharded], "/recorded/usd");
    let interval = &sharded["saving"]["interval"];
    assert!(
        (number(&interval["low"])..number(&interval["high"]))
            .contains(&number(&whole["saving"]["usd"]))
    );
}

#[test]
fn the_sources_of_a_sample_add_up_to_the_whole_bill() {
    let scratch = Scratch::new();
    let [whole, sharded] = whole_and_sharded(
        "context",
        2_000,
        &fleet::transcript(&fleet::calls(3_000), &scratch),
    );
    warning(&sharded, "sampled");
    assert_same(
        [&whole, &sharded],
        &["/prompt_usd", "/output_usd", "/clients/0/requests"],
    );
    let sum: f64 = list(&sharded["sources"])
        .iter()
        .map(|it| number(&it["usd"]))
        .sum();
    assert_near(sum, number(&whole["prompt_usd"]), 1e-9);
}

#[test]
fn a_narrow_filter_is_not_sampled_and_an_empty_one_is_refused() {
    let scratch = Scratch::new();
    let logs = fleet::transcript(&fleet::calls(3_000), &scratch);
    let [whole, sharded] = whole_and_sharded("context --project tenant-3", 1_000, &logs);
    assert!(!sharded["warnings"].to_string().contains("sampled"));
    assert_same([&whole, &sharded], &["/sources"]);
    assert!(
        refusal("ttl --shard-calls 1000 --project nobody", &logs).contains("no request is left")
    );
}

#[test]
fn a_bounded_cache_is_replayed_whole() {
    let scratch = Scratch::new();
    let logs = fleet::transcript(&fleet::calls(300), &scratch);
    let words = "compare --provider self-hosted:20k";
    assert_eq!(
        json(&format!("{words} --shard-calls 200"), &logs),
        json(words, &logs)
    );
}

#[test]
#[cfg(feature = "polars")]
fn one_session_of_a_table_is_explained_from_its_shard() {
    let scratch = Scratch::new();
    let logs = fleet::table(&fleet::calls(1_500), true, &scratch);
    let [whole, sharded] =
        ["", " --shard-calls 1000"].map(|cut| json(&format!("explain --session s14{cut}"), &logs));
    assert_same([&whole, &sharded], &["/requests", "/lost_usd", "/causes"]);
    assert!(
        refusal("explain --session t --shard-calls 1000", &logs).contains("no session is called")
    );
}

#[test]
#[cfg(feature = "polars")]
fn a_table_without_sessions_stays_one_session() {
    let scratch = Scratch::new();
    let [whole, sharded] = whole_and_sharded(
        "report",
        2_000,
        &fleet::table(&fleet::calls(1_500), false, &scratch),
    );
    assert_same(
        [&whole, &sharded],
        &["/session_count", "/cost", "/dearest_day/totals"],
    );
    assert_close([&whole, &sharded], "/strategies/recorded/usd");
    assert_eq!(sharded["sessions"], Value::Array(Vec::new()));
}

#[test]
fn the_number_of_threads_changes_nothing() {
    let scratch = Scratch::new();
    let logs = fleet::transcript(&fleet::calls(600), &scratch);
    let [one, many] = ["1", "5"].map(|threads| {
        let mut command = crate::support::command();
        command.env("RAYON_NUM_THREADS", threads).args([
            "report",
            "--json",
            "--shard-calls",
            "300",
        ]);
        command.arg(&logs).output().unwrap().stdout
    });
    assert!(!one.is_empty() && one == many);
}
