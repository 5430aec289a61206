//! Pings under the long TTL.

use super::jobs;
use crate::support::{Scratch, assert_near, item, json, number};

#[test]
fn pings_under_the_long_ttl_bridge_pauses_of_hours() {
    let scratch = Scratch::new();
    let slow = jobs(6).zip(0..).map(|(mut call, job)| {
        call["timestamp"] = (super::START + 100 * 60 * job).into();
        call
    });
    let log = scratch.lines("calls.jsonl", slow);
    let result = json("ttl", &log);
    assert_eq!(result["recommended"], "1h-keep-alive");
    // Six jobs of 150,000 tokens, 100 minutes apart. The first writes at $6 a million, the other
    // five read at $0.30, and a ping 55 minutes after each of the six reads too.
    let expected = 0.15 * (6.0 + 11.0 * 0.30);
    let option = item(&result["options"], "name", "1h-keep-alive");
    assert_near(number(&option["usd"]), expected, 1e-3);
    assert_near(
        number(&json("optimize", &log)["best"]["usd"]),
        expected,
        1e-3,
    );
}
