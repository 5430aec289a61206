//! The documented rules of the other providers.

use super::*;
use crate::provider::{parse_capacity, split_capacity};
use crate::{Replay, Trace};

/// What a prompt of `old` tokens and then `new` reads, `gap` seconds after the `old` were sent.
fn extended(provider: &str, model: &str, old: u64, new: u64, gap: u64) -> u64 {
    reads(
        &rules(provider, model),
        &[ask(0, chat(&[old])), ask(gap, chat(&[old, new]))],
    )[1]
}

#[test]
fn geminis_minimum_depends_on_the_model_at_every_host() {
    for provider in ["gemini", "vertex", "openrouter"] {
        let read = |model, old| extended(provider, model, old, 10, 10);
        assert_eq!(
            [2_047, 2_048].map(|old| read("gemini-2.5-pro", old)),
            [0, 2_048]
        );
        assert_eq!(
            [4_095, 4_096].map(|old| read("gemini-3.8-flash", old)),
            [0, 4_096]
        );
    }
}

#[test]
fn gemini_4_never_reads_the_last_2050_tokens() {
    let read = |new| extended("gemini", "gemini-4-argon", 10_000, new, 10);
    assert_eq!([read(2_050), read(50)], [10_000, 10_050 - 2_050]);
}

#[test]
fn deepseek_keeps_whole_units_for_hours() {
    let read = |hours: u64| {
        extended(
            "deepseek",
            "deepseek-v4-pro",
            1_000,
            10,
            hours * 60 * MINUTE,
        )
    };
    assert_eq!([read(2), read(4)], [15 * 64, 0]);
}

#[test]
fn one_hour_is_five_minutes_where_a_model_has_no_long_ttl() {
    let asks = [0, 10 * MINUTE].map(|start| ask(start, chat(&[5_000])).long(1));
    for (provider, model) in [("qwen", "qwen3.7-max"), ("bedrock", "claude-3-7-sonnet")] {
        assert_eq!(
            splits(&rules(provider, model), &asks),
            [[0, 5_000, 0, 0]; 2],
            "{model}"
        );
    }
    for (provider, model) in [("qwen", "qwen4-max"), ("bedrock", "claude-sonnet-4-5")] {
        let expected = [[0, 0, 5_000, 0], [5_000, 0, 0, 0]];
        assert_eq!(splits(&rules(provider, model), &asks), expected, "{model}");
    }
}

#[test]
fn gpt_has_no_twelve_hours_at_bedrock_or_openrouter() {
    for provider in ["bedrock", "openrouter"] {
        let asks = [ask(0, chat(&[5_000])).implicit(Ttl::Long)];
        assert_eq!(
            splits(&rules(provider, "gpt-5.6-sol"), &asks),
            [[0, 5_000, 0, 0]]
        );
    }
}

#[test]
fn qwen_makes_an_entry_only_after_the_response() {
    // The first response begins at 2 seconds and ends at 5.
    let asks = [0, 4, 5].map(|start| ask(start, blocks(2)).short(2));
    assert_eq!(reads(&rules("qwen", "qwen3.7-max"), &asks), [0, 0, 2_000]);
}

#[test]
fn a_request_to_qwen_uses_the_marked_cache_or_the_automatic_one() {
    let asks = [
        ask(0, blocks(2)),
        ask(10, blocks(2)),
        ask(20, blocks(2)).short(2),
    ];
    assert_eq!(
        splits(&rules("qwen", "qwen3.7-max"), &asks),
        [[0, 0, 0, 2_000], [2_000, 0, 0, 0], [0, 2_000, 0, 0]]
    );
}

#[test]
fn qwen4_renews_for_the_ttl_of_the_request_that_reads() {
    let at = |minute, ttl| ask(minute * MINUTE, chat(&[2_000])).implicit(ttl);
    let asks = [at(0, Ttl::Long), at(58, Ttl::Short), at(64, Ttl::Short)];
    assert_eq!(reads(&rules("qwen", "qwen4-max"), &asks), [0, 2_000, 0]);
}

#[test]
fn at_kimi_the_first_write_fixes_the_ttl() {
    let at = |minute, ttl| ask(minute * MINUTE, chat(&[2_000])).implicit(ttl);
    let asks = [
        at(0, Ttl::Short),
        at(1, Ttl::Long),
        at(10, Ttl::Long),
        at(60, Ttl::Short),
    ];
    assert_eq!(
        reads(&rules("kimi", "kimi-k3"), &asks),
        [0, 2_000, 0, 2_000]
    );
    // A 5m write at 1x, a read at 0.1x, a 1h write at 2x and another read.
    assert_eq!(cost_in_prompts("kimi", "kimi-k3", &asks), 3.2);
}

#[test]
fn vllm_reads_full_blocks_and_always_computes_a_token() {
    let again = |size| {
        reads(
            &rules("self-hosted", ""),
            &[0, 0].map(|at| ask(at, chat(&[size]))),
        )[1]
    };
    assert_eq!([64, 65, 128, 129].map(again), [0, 64, 64, 128]);
}

#[test]
fn vllm_evicts_the_tail_of_the_least_recently_used_prompt() {
    let small = Rules {
        capacity: Some(Tokens(10 * 64)),
        ..rules("self-hosted", "")
    };
    let prompt = |text, blocks: u64| ask(0, [(Kind::Human, text, blocks * 64 + 1)]);
    let a = prompt(1, 4);
    let b = prompt(2, 4);
    let c = prompt(3, 3);
    // With c there are 11 blocks. Since a has been used again, b loses its last one.
    let asks = [a.clone(), b.clone(), a, c, b];
    assert_eq!(reads(&small, &asks), [0, 0, 4 * 64, 0, 3 * 64]);
}

#[test]
fn a_bounded_cache_has_no_hindsight_floor() {
    let trace = Trace::read(&["datasets/support-bot.jsonl"], &CATALOG).unwrap();
    let floor = |provider| Replay::new(&trace, &CATALOG).provider(provider).hindsight();
    assert!(
        floor("self-hosted:2M")
            .unwrap_err()
            .to_string()
            .contains("no hindsight floor")
    );
    assert!(floor("ideal").is_ok());
}

#[test]
fn the_ideal_cache_reads_to_the_token_at_once_and_for_ever() {
    assert_eq!(
        [0, 1_000_000_000].map(|gap| extended("ideal", "", 7, 1, gap)),
        [7, 7]
    );
}

#[test]
fn capacities_are_written_as_people_do() {
    for (text, tokens) in [("64000", 64_000), ("500k", 500_000), ("1.5M", 1_500_000)] {
        assert_eq!(parse_capacity(text), Ok(Tokens(tokens)));
    }
    for text in ["", "0", "-1M", "M", "nan", "inf", "2GiB"] {
        assert!(parse_capacity(text).is_err(), "{text}");
    }
    assert_eq!(
        split_capacity(r"C:\rules\mine.toml:2M"),
        (r"C:\rules\mine.toml", Some("2M"))
    );
    assert_eq!(split_capacity(r"C:\rules\mine.toml").1, None);
}

#[test]
fn every_default_model_is_served_and_priced() {
    let catalog = Catalog::default();
    for file in &catalog.files {
        let is_known = |model| file.lists(model) && catalog.prices.get(model).is_some();
        assert!(
            file.default_model.as_deref().is_none_or(is_known),
            "{}",
            file.name
        );
    }
}
