//! The worked examples and rules of OpenAI's prompt-caching guide.

use super::*;

fn gpt() -> Rules {
    rules("openai", "gpt-5.6-sol")
}

/// A person's messages end at 2,000 and at 5,000.
fn prompt() -> Vec<Part> {
    chat(&[2_000, 1_000, 2_000])
}

#[test]
fn each_token_is_written_once_at_the_longest_ttl_that_covers_it() {
    assert_eq!(
        splits(&gpt(), &[ask(0, prompt()).long(1).short(3)]),
        [[0, 3_000, 2_000, 0]]
    );
    assert_eq!(
        splits(&gpt(), &[ask(0, prompt()).short(1).long(3)]),
        [[0, 0, 5_000, 0]]
    );
}

#[test]
fn twelve_hours_gets_no_credit_for_thirty_minutes_but_thirty_minutes_reads_twelve_hours() {
    let second = |before, now| {
        let asks = [
            ask(0, chat(&[2_000])).implicit(before),
            ask(10, prompt()).implicit(now),
        ];
        splits(&gpt(), &asks)[1]
    };
    assert_eq!(second(Ttl::Short, Ttl::Long), [0, 0, 5_000, 0]);
    assert_eq!(second(Ttl::Long, Ttl::Short), [2_000, 3_000, 0, 0]);
}

#[test]
fn one_write_and_nine_reads_cost_as_much_as_2_15_prompts() {
    let asks: Vec<Ask> = (0..10)
        .map(|n| ask(n * 10, prompt()).implicit(Ttl::Short))
        .collect();
    assert_eq!(cost_in_prompts("openai", "gpt-5.6-sol", &asks), 2.15);
}

#[test]
fn counts_are_exact_and_what_follows_the_last_breakpoint_is_plain() {
    let prompt = chat(&[2_000, 400, 200]);
    let asks = [
        ask(0, prompt.clone()).short(1),
        ask(10, prompt).short(1).short(2),
    ];
    assert_eq!(splits(&gpt(), &asks)[1], [2_000, 400, 0, 200]);
}

#[test]
fn explicit_mode_without_breakpoints_caches_nothing() {
    assert_eq!(
        splits(&gpt(), &[ask(0, prompt()), ask(10, prompt())]),
        [[0, 0, 0, 5_000]; 2]
    );
}

#[test]
fn a_short_read_does_not_restart_a_twelve_hour_clock() {
    let last = |minute| {
        let at = |minute, ttl| ask(minute * MINUTE, prompt()).implicit(ttl);
        reads(
            &gpt(),
            &[
                at(0, Ttl::Long),
                at(710, Ttl::Short),
                at(minute, Ttl::Short),
            ],
        )[2]
    };
    // The entry ends at the later of minute 720 and minute 710 + 30.
    assert_eq!([last(740), last(741)], [5_000, 0]);
}

#[test]
fn an_implicit_breakpoint_looks_back_twenty_of_a_persons_messages() {
    let after = |turns: usize| {
        let asks = [ask(0, blocks(3)), ask(10, blocks(3 + 2 * turns))];
        reads(&gpt(), &asks.map(|ask| ask.implicit(Ttl::Short)))[1]
    };
    assert_eq!([after(20), after(21)], [3_000, 0]);
}

#[test]
fn earlier_models_read_in_steps_from_1024_tokens_and_charge_for_no_write() {
    let again = |model, size, minute| {
        let asks = [0, minute * MINUTE].map(|start| ask(start, chat(&[size])));
        splits(&rules("openai", model), &asks)[1]
    };
    assert_eq!(again("gpt-4o", 2_006, 1), [1_920, 0, 0, 86]);
    assert_eq!(again("gpt-4o", 1_023, 1), [0, 0, 0, 1_023]);
    assert_eq!(again("gpt-4o", 2_006, 31), [0, 0, 0, 2_006]);
    assert_eq!(again("gpt-5.5", 6_000, 1), [4_096, 0, 0, 1_904]);
}
