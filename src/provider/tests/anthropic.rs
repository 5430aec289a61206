//! The worked examples and rules of Anthropic's prompt-caching page.

use super::*;
use crate::provider::Upgrade;

fn claude() -> Rules {
    rules("anthropic", "claude-opus-5")
}

#[test]
fn a_marker_looks_at_twenty_positions_its_own_being_the_first() {
    let third = |last: Ask| {
        splits(
            &claude(),
            &[
                ask(0, blocks(10)).short(10),
                ask(10, blocks(15)).short(15),
                last,
            ],
        )
    };
    // From 35 the window is 35 to 16, one short of the entry at 15.
    assert_eq!(
        third(ask(20, blocks(35)).short(35)),
        [[0, 10_000, 0, 0], [10_000, 5_000, 0, 0], [0, 35_000, 0, 0]]
    );
    assert_eq!(
        third(ask(20, blocks(35)).short(15).short(35))[2],
        [15_000, 20_000, 0, 0]
    );
    assert_eq!(
        third(ask(20, blocks(34)).short(34))[2],
        [15_000, 19_000, 0, 0]
    );
}

#[test]
fn unchanged_content_that_was_never_marked_is_not_read() {
    let marked_at = |place| {
        let with_clock = |n: u64| {
            ask(
                n * 10,
                blocks(5).into_iter().chain([(Kind::Human, 100 + n, 50)]),
            )
        };
        reads(&claude(), &[0, 1, 2].map(|n| with_clock(n).short(place)))
    };
    assert_eq!(marked_at(6), [0, 0, 0]);
    assert_eq!(marked_at(5), [0, 5_000, 5_000]);
}

#[test]
fn a_marker_that_follows_the_end_reads_the_last_prompt_and_writes_two_messages() {
    let asks = [1, 3, 5].map(|count| ask(count as u64 * 10, blocks(count)).short(count));
    assert_eq!(
        splits(&claude(), &asks)[1..],
        [[1_000, 2_000, 0, 0], [3_000, 2_000, 0, 0]]
    );
}

#[test]
fn what_follows_the_last_marker_is_plain_input() {
    for (cached, question) in [(100_000, 50), (200_000, 50), (188_086, 21), (5_120, 8)] {
        let prompt = [(Kind::System, 0, cached), (Kind::Human, 1, question)];
        assert_eq!(
            splits(
                &claude(),
                &[ask(0, prompt).short(1), ask(10, prompt).short(1)]
            ),
            [[0, cached, 0, question], [cached, 0, 0, question]]
        );
    }
}

#[test]
fn the_clock_runs_from_the_start_of_a_request_however_long_it_streams() {
    let slow = Ask {
        end: 4 * MINUTE,
        ..ask(0, blocks(1)).short(1)
    };
    let next = |start| reads(&claude(), &[slow.clone(), ask(start, blocks(1)).short(1)])[1];
    assert_eq!([next(5 * MINUTE), next(5 * MINUTE + 1)], [1_000, 0]);
}

#[test]
fn mixed_ttls_bill_from_the_hit_to_the_last_long_marker_to_the_last_marker() {
    // The page's usage sample: 1,800 read, 100 at 1h, 148 at 5m and 2,048 plain.
    let prompt = chat(&[1_800, 100, 148, 2_048]);
    let asks = [
        ask(0, prompt.clone()).long(1),
        ask(10, prompt).long(2).short(3),
    ];
    assert_eq!(splits(&claude(), &asks)[1], [1_800, 148, 100, 2_048]);
}

#[test]
fn after_five_minutes_only_the_long_part_is_left() {
    let asks = [0, 10 * MINUTE, 71 * MINUTE].map(|start| ask(start, blocks(3)).long(1).short(3));
    assert_eq!(
        splits(&claude(), &asks),
        [
            [0, 2_000, 1_000, 0],
            [1_000, 2_000, 0, 0],
            [0, 2_000, 1_000, 0]
        ]
    );
}

#[test]
fn five_minutes_pays_off_at_two_requests_and_an_hour_at_three() {
    let cost = |asks: &[Ask]| cost_in_prompts("anthropic", "claude-opus-5", asks);
    assert_eq!(
        cost(&[0, 10].map(|start| ask(start, blocks(1)).short(1))),
        1.35
    );
    assert_eq!(
        cost(&[0, 10, 20].map(|start| ask(start, blocks(1)).long(1))),
        2.2
    );
}

#[test]
fn a_long_marker_over_a_warm_short_entry_rewrites_it_unless_the_rules_say_read() {
    let asks = [ask(0, blocks(1)).short(1), ask(10, blocks(3)).long(3)];
    assert_eq!(splits(&claude(), &asks)[1], [0, 0, 3_000, 0]);
    let lenient = Rules {
        upgrade: Upgrade::Read,
        ..claude()
    };
    assert_eq!(splits(&lenient, &asks)[1], [1_000, 0, 2_000, 0]);
}

#[test]
fn an_entry_is_readable_from_the_first_token_of_its_writer() {
    let asks = [0, 1, 2].map(|start| ask(start, blocks(1)).short(1));
    assert_eq!(
        splits(&claude(), &asks),
        [[0, 1_000, 0, 0], [0, 1_000, 0, 0], [1_000, 0, 0, 0]]
    );
}

#[test]
fn a_hit_renews_an_entry_for_its_own_ttl() {
    let every = |gap, first: Ask| {
        let later = [1, 2].map(|n| ask(n * gap, blocks(1)).short(1));
        reads(&claude(), &[&[first][..], &later].concat())
    };
    assert_eq!(
        every(4 * MINUTE, ask(0, blocks(1)).short(1)),
        [0, 1_000, 1_000]
    );
    assert_eq!(
        every(50 * MINUTE, ask(0, blocks(1)).long(1)),
        [0, 1_000, 1_000]
    );
}

#[test]
fn reading_a_long_prefix_keeps_the_live_entries_inside_it_warm() {
    let turn = |minute, count| ask(minute * MINUTE, blocks(count)).short(count);
    // The entry at 1 is last found at minute 4, and the rewind to it comes at minute 16.
    let rewound = [turn(0, 1), turn(4, 3), turn(8, 5), turn(12, 7), turn(16, 1)];
    assert_eq!(reads(&claude(), &rewound)[4], 1_000);
    // Here it has died before the longer prefix is read, and is not brought back.
    assert_eq!(
        reads(&claude(), &[turn(0, 1), turn(6, 3), turn(7, 5), turn(8, 1)])[3],
        0
    );
}

#[test]
fn a_run_of_tool_calls_or_results_is_one_position_on_the_claude_api_only() {
    let read = |provider, turns: u64, parallel: u64| {
        let run = |kind, turn| (0..parallel).map(move |call| (kind, turn * 100 + call, 10));
        let tools =
            (0..turns).flat_map(|turn| run(Kind::ToolUse, turn).chain(run(Kind::ToolResult, turn)));
        let later = ask(10, blocks(1).into_iter().chain(tools));
        let end = later.parts.len();
        reads(
            &rules(provider, "claude-opus-5"),
            &[ask(0, blocks(1)).short(1), later.short(end)],
        )[1]
    };
    assert_eq!(read("anthropic", 9, 6), 1_000); // 108 blocks, 18 positions
    assert_eq!(read("anthropic", 11, 1), 0); // 22 blocks, 22 positions
    for host in ["bedrock", "vertex", "openrouter"] {
        assert_eq!([read(host, 9, 6), read(host, 9, 1)], [0, 1_000], "{host}");
    }
}

#[test]
fn below_a_models_minimum_nothing_is_written() {
    for (provider, model, minimum) in [
        ("anthropic", "claude-fable-5-2", 512),
        ("anthropic", "claude-sonnet-5-5", 512),
        ("anthropic", "claude-sonnet-5", 1_024),
        ("anthropic", "claude-opus-4-8", 1_024),
        ("anthropic", "claude-opus-4-7", 2_048),
        ("anthropic", "claude-3-5-haiku-20241022", 2_048),
        ("anthropic", "claude-haiku-4-5", 4_096),
        ("bedrock", "us.anthropic.claude-opus-4-7", 4_096),
        ("bedrock", "us.amazon.nova-lite-v1:0", 1_000),
        ("vertex", "claude-opus-4-7", 2_048),
        ("openrouter", "anthropic/claude-haiku-4.5", 4_096),
        ("qwen", "qwen3.7-max", 1_024),
    ] {
        let asks = [minimum - 1, minimum].map(|size| ask(0, chat(&[size])).short(1));
        let expected = [[0, 0, 0, minimum - 1], [0, minimum, 0, 0]];
        assert_eq!(
            splits(&rules(provider, model), &asks),
            expected,
            "{model} at {provider}"
        );
    }
}
