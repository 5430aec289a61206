//! Random traffic: healthy, and with one edit planted in it.

use proptest::prelude::*;
use proptest::sample::Index;

use super::*;

/// The number of requests of each session, and the seconds before its first.
fn sessions() -> impl Strategy<Value = Vec<(usize, u64)>> {
    prop::collection::vec((2..7_usize, 2..29_u64), 1..4)
}

/// Overlapping chats with one system prompt. `edit` sees each request's session and turn.
fn traffic(sessions: &[(usize, u64)], edit: impl Fn(usize, usize, &mut Value)) -> Vec<Value> {
    let mut lines = Vec::new();
    let mut start = 0;
    for (session, &(turns, wait)) in sessions.iter().enumerate() {
        start += wait;
        for turn in 0..turns {
            let mut line = delayed(bare(&format!("c{session}"), turn), start);
            edit(session, turn, &mut line["request"]);
            lines.push(marked(line));
        }
    }
    lines
}

/// What is put into a text, and the cause that it is in a tool, the system prompt and a message.
const EDITS: [(&str, [&str; 3]); 4] = [
    ("Q", ["tools_changed", "layer_changed", "history_rewritten"]),
    (
        "and so on",
        ["tools_changed", "layer_changed", "history_rewritten"],
    ),
    ("\t", ["whitespace"; 3]),
    ("\u{200b}", ["formatting"; 3]),
];

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, failure_persistence: None, ..Default::default() })]

    #[test]
    fn healthy_traffic_raises_no_alarm(sessions in sessions(), is_anonymous: bool) {
        let mut lines = traffic(&sessions, |_, _, _| ());
        lines.iter_mut().filter(|_| is_anonymous).for_each(|line| line["session"] = Value::Null);
        let result = explain(lines);
        prop_assert_eq!(list(&result["misses"]).len(), 1);
        prop_assert_eq!(named(&result), [""; 0]);
    }

    #[test]
    fn a_planted_edit_is_found(
        sessions in sessions(),
        [session, turn, block, byte]: [Index; 4],
        part in 0..3_usize,
        (inserted, causes) in prop::sample::select(&EDITS),
    ) {
        let session = session.index(sessions.len());
        let turn = 1 + turn.index(sessions[session].0 - 1);
        // Only messages that the request before had are old.
        let block = block.index([3, 1, 2 * turn - 1][part]);
        let byte = byte.index([800, 8_000, 1_200][part]);
        let result = explain(traffic(&sessions, |own, at, request| {
            let text = match part {
                0 => &mut request["tools"][block]["description"],
                1 => system(request),
                _ if own == session && at >= turn => &mut request["messages"][block]["content"][0]["text"],
                _ => return,
            };
            if own == session && at >= turn {
                rewrite(text, |text| [&text[..byte], inserted, &text[byte..]].concat());
            }
        }));

        let misses = faults(&result);
        prop_assert_eq!(misses.len(), 1, "{:?}", named(&result));
        let miss = misses[0];
        prop_assert_eq!(
            json!([miss["id"], miss["cause"], miss["part"], miss["block"]]),
            json!([format!("c{session}-{turn}"), causes[part], (["tools", "system", "messages"][part]), block])
        );
        // An insertion can begin like the text after it. A tool's bytes are those of its JSON.
        let found = miss["byte"].as_u64().unwrap() as usize;
        prop_assert!(part == 0 || (byte..=byte + inserted.len()).contains(&found), "{miss}");
    }
}
