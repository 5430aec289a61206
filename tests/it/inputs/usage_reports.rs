//! The JSON of Anthropic's and OpenAI's usage APIs.

use serde_json::json;

use super::*;

const MILLION: u64 = 1_000_000;

fn anthropic_bucket(day: u8, results: Value) -> Value {
    json!({"starting_at": format!("2026-06-{day:02}T00:00:00Z"),
        "ending_at": format!("2026-06-{:02}T00:00:00Z", day + 1), "results": results})
}

fn uncached(tokens: u64) -> Value {
    json!({"model": SONNET, "uncached_input_tokens": tokens, "output_tokens": 0, "workspace_id": null})
}

fn page(buckets: &[Value]) -> Value {
    json!({"data": buckets, "has_more": false, "next_page": null})
}

#[test]
fn anthropics_report_is_priced_by_kind_tier_and_region() {
    let writes =
        json!({"ephemeral_5m_input_tokens": MILLION, "ephemeral_1h_input_tokens": MILLION});
    let mut sums = [MILLION, MILLION, MILLION, 5_000 * MILLION].map(uncached);
    sums[0] = json!({"model": SONNET, "uncached_input_tokens": MILLION, "cache_creation": writes,
        "cache_read_input_tokens": MILLION, "output_tokens": MILLION, "workspace_id": "shop"});
    sums[1]["service_tier"] = json!("batch");
    sums[2]["inference_geo"] = json!("us");
    sums[3]["service_tier"] = json!("priority");
    let report = page(&[
        anthropic_bucket(1, json!([])),
        anthropic_bucket(2, json!(sums)),
    ]);
    let scratch = Scratch::new();
    let file = scratch.lines("usage.json", [report]);
    let result = json("cost --strict --by day,project", &file);
    // $3 + $3.75 + $6 + $0.30 + $15; then half of $3, $3 with a tenth on top, and 5,000 x $3.
    assert_eq!(
        item(&result["groups"], "key", "2026-06-02, shop")["usd"],
        28.05
    );
    assert_eq!(result["totals"]["usd"], 15_032.85);
    assert!(refusal("ttl", file).contains("4 aggregated rows"));
}

#[test]
fn a_sum_takes_the_long_context_price_only_if_it_says_so() {
    // In February 2026 a million tokens of Sonnet 4.6 cost $3, or $6 in prompts over 200,000.
    for (window, usd) in [("0-200k", 3.0), ("200k-1M", 6.0)] {
        let mut sum = uncached(MILLION);
        sum["context_window"] = json!(window);
        let bucket = json!({"starting_at": "2026-02-20T00:00:00Z",
            "ending_at": "2026-02-21T00:00:00Z", "results": [sum]});
        let result = json(
            "cost",
            Scratch::new().lines("usage.json", [page(&[bucket])]),
        );
        assert_eq!(result["totals"]["usd"], usd);
    }
}

#[test]
fn equal_sums_of_different_keys_are_no_copies() {
    let scratch = Scratch::new();
    for key in ["apikey_a", "apikey_b"] {
        let mut sum = uncached(100);
        sum["api_key_id"] = json!(key);
        scratch.lines(
            &format!("{key}.json"),
            [page(&[anthropic_bucket(1, json!([sum]))])],
        );
    }
    assert_eq!(
        json("cost", scratch.path())["totals"]["tokens"]["uncached"],
        200
    );
}

#[test]
fn openais_report_reads_however_its_pages_were_saved() {
    let bucket = |day: u64| {
        let sum = json!({"object": "organization.usage.completions.result", "model": "gpt-5.6-terra",
            "num_model_requests": 9, "input_tokens": 10_000, "input_cached_tokens": 6_000,
            "input_cache_write_tokens": 3_000, "input_cache_write_12h_tokens": 500,
            "output_tokens": 100, "batch": null});
        let start = 1_789_948_800 + day * 86_400;
        json!({"object": "bucket", "start_time": start, "end_time": start + 86_400, "results": [sum]})
    };
    let buckets = [bucket(0), bucket(1)];
    let pages = [page(&buckets[..1]), page(&buckets[1..])];
    let scratch = Scratch::new();
    let spread = format!("{:#}", page(&buckets));
    let forms = [
        format!("{}\n{}\n", pages[0], pages[1]),
        format!("{:#}{:#}", pages[0], pages[1]),
        format!("{:#}", json!(pages)),
        format!("{:#}", json!(buckets)),
        format!("{}\n{}\n", buckets[0], buckets[1]),
    ];
    let savings = folders::savings(&spread).map(|(_, bytes)| bytes);
    for bytes in forms.map(String::into_bytes).into_iter().chain(savings) {
        let result = json("cost --strict", scratch.file("usage.json", bytes));
        assert_eq!(
            counts(&result["totals"]),
            (2, [2_000, 12_000, 5_000, 1_000, 200])
        );
    }
}

#[test]
fn overlapping_reports_count_a_day_once_and_doubt_one_that_was_not_over() {
    let day = |day, tokens| anthropic_bucket(day, json!([uncached(tokens)]));
    for (tokens, total, is_doubted) in [(200, 700, false), (150, 850, true)] {
        let scratch = Scratch::new();
        scratch.lines("early.json", [page(&[day(1, 100), day(2, tokens)])]);
        scratch.lines("late.json", [page(&[day(2, 200), day(3, 400)])]);
        let result = json("cost", scratch.path());
        assert_eq!(result["totals"]["tokens"]["uncached"], total);
        assert_eq!(warns(&result, "possible_copies"), is_doubted);
    }
}

#[test]
fn a_report_may_hold_the_calls_of_a_transcript_of_its_day() {
    for (day, is_doubted) in [(1, true), (2, false)] {
        let scratch = Scratch::new();
        scratch.lines("session.json", [opencode::session()]);
        scratch.lines(
            "usage.json",
            [page(&[anthropic_bucket(day, json!([uncached(MILLION)]))])],
        );
        assert_eq!(
            warns(&json("cost", scratch.path()), "possible_copies"),
            is_doubted
        );
    }
}

#[test]
fn a_bad_sum_a_cut_file_and_a_missing_page_are_named() {
    let scratch = Scratch::new();
    let cost = |text: &str| json("cost", scratch.file("usage.json", text));
    let whole = page(&[anthropic_bucket(1, json!([uncached(100), uncached(777)]))]).to_string();
    let result = cost(&format!("\n{}", whole.replace("777", "-1")));
    assert_eq!(result["totals"]["tokens"]["uncached"], 100);
    assert!(warning(&result, "bad_lines").contains("usage.json:2: expected a token count"));
    assert!(
        warning(&cost(&format!("{whole}\n{}", &whole[..90])), "unreadable")
            .contains("not valid JSON")
    );
    assert!(warning(&cost(&whole.replace("false", "true")), "missing_counts").contains("has_more"));
}
