use cachereplay::{
    Analysis, AskedTtl, Catalog, Cause, Duration, Error, Loader, LoggedCall, Time, Tokens, Ttl,
    Usage,
};
use serde_json::json;

/// A call of Sonnet 4.6 so many minutes after ten, which read and wrote so many tokens.
fn call(minutes: u64, read: u64, written: u64) -> LoggedCall {
    let mut usage = Usage::default();
    usage.read = Tokens(read);
    usage.write_short = Tokens(written);
    let start = "2026-06-01T10:00:00Z".parse::<Time>().unwrap() + Duration::from_mins(minutes);
    LoggedCall::new("chat", start, "claude-sonnet-4-6", usage)
}

#[test]
fn calls_without_bodies_continue_their_session() -> Result<(), Error> {
    let catalog = Catalog::default();
    // The third comes after a pause of 20 minutes, and is handed over first and twice.
    let late = call(21, 0, 12_000).id("msg_late");
    let calls = [
        late.clone(),
        call(0, 0, 10_000),
        call(1, 10_000, 1_000),
        late,
    ];
    let trace = Loader::new(&catalog).read_calls(calls)?;
    let all = Analysis::new(&trace, &catalog);
    // 23,000 tokens written at $3.75 a million, and 10,000 read at $0.30.
    assert_eq!(all.cost(&[])?.totals.usd.usd(), 0.08925);
    assert_eq!(all.explain()?.causes[0].0, Cause::Expired);
    let rows = all.marker_ttl(AskedTtl::from(Ttl::Long)).rows()?;
    let reads: Vec<u64> = rows.iter().map(|row| row.simulated.read.0).collect();
    assert_eq!(reads, [0, 10_000, 11_000]);
    Ok(())
}

#[test]
fn bodies_show_what_changed() -> Result<(), Error> {
    let with_clock = |minutes: u64| {
        let text = format!(
            "Current time: 10:0{minutes}\n{}",
            "Be brief and kind.\n".repeat(500)
        );
        let system =
            json!([{"type": "text", "text": text, "cache_control": {"type": "ephemeral"}}]);
        let messages = json!([{"role": "user", "content": "synthetic"}]);
        call(minutes, 0, 3_000).body(&json!({"system": system, "messages": messages}))
    };
    let catalog = Catalog::default();
    let trace = Loader::new(&catalog).read_calls([0, 1, 2].map(with_clock))?;
    assert_eq!(
        Analysis::new(&trace, &catalog).explain()?.causes[0].0,
        Cause::Timestamp
    );
    Ok(())
}

#[test]
fn a_bad_call_is_named() {
    let catalog = Catalog::default();
    for bad in [
        call(1, u64::MAX, 0),
        call(1, 0, 0).body(&json!({"prompt": "synthetic"})),
    ] {
        let error = Loader::new(&catalog)
            .read_calls([call(0, 0, 10), bad])
            .unwrap_err();
        assert!(error.to_string().starts_with("call 2: "), "{error}");
    }
}
