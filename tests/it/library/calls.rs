use cachereplay::{
    Agent, Analysis, AskedTtl, By, Catalog, Cause, Duration, Error, Loader, LoggedCall, Time,
    Tokens, Ttl, Usage,
};
use serde_json::json;

/// A call of Sonnet 4.6 so many minutes after ten, which read and wrote so many tokens.
pub fn call(minutes: u64, read: u64, written: u64) -> LoggedCall {
    let mut usage = Usage::default();
    usage.read = Tokens(read);
    usage.write_short = Tokens(written);
    let start = "2026-06-01T10:00:00Z".parse::<Time>().unwrap() + Duration::from_mins(minutes);
    LoggedCall::new("chat", start, "claude-sonnet-4-6", usage)
}

/// A call that wrote 3,000 tokens: a marked system prompt with a clock on top.
pub fn with_clock(minutes: u64) -> LoggedCall {
    let text = format!(
        "Current time: 10:0{minutes}\n{}",
        "Be brief and kind.\n".repeat(500)
    );
    let system = json!([{"type": "text", "text": text, "cache_control": {"type": "ephemeral"}}]);
    let messages = json!([{"role": "user", "content": "synthetic"}]);
    call(minutes, 0, 3_000).body(&json!({"system": system, "messages": messages}))
}

/// A conversation whose third call comes after a pause of 50 minutes. It was billed $0.08925: 23,000
/// tokens written at $3.75 a million, and 10,000 read at $0.30. At 1h it costs $0.0783, which is
/// $0.01095 less: 12,000 written at $6, and 21,000 read.
pub fn with_pause() -> [LoggedCall; 3] {
    [
        call(0, 0, 10_000),
        call(1, 10_000, 1_000),
        call(51, 0, 12_000),
    ]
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
    assert_eq!(all.explain()?.causes[0].cause, Cause::Expired);
    let rows = all.marker_ttl(AskedTtl::from(Ttl::Long)).rows()?;
    let reads: Vec<u64> = rows.iter().map(|row| row.simulated.read.0).collect();
    assert_eq!(reads, [0, 10_000, 11_000]);
    Ok(())
}

#[test]
fn bodies_show_what_changed() -> Result<(), Error> {
    let catalog = Catalog::default();
    let trace = Loader::new(&catalog).read_calls([0, 1, 2].map(with_clock))?;
    assert_eq!(
        Analysis::new(&trace, &catalog).explain()?.causes[0].cause,
        Cause::Timestamp
    );
    Ok(())
}

#[test]
fn a_call_keeps_its_provider_project_and_user() -> Result<(), Error> {
    let catalog = Catalog::default();
    let named = call(1, 0, 20_000).provider("bedrock").subagent("search");
    let calls = [call(0, 0, 10_000), named.project("shop").user("ada")];
    let trace = Loader::new(&catalog).read_calls(calls)?;
    let all = Analysis::new(&trace, &catalog);

    let rows = all.rows()?;
    let names = rows.iter().map(|row| {
        assert_eq!(row.client, "request-log");
        let provider = row.provider.as_str();
        (
            provider,
            row.agent,
            row.project.as_deref(),
            row.user.as_deref(),
        )
    });
    assert_eq!(
        names.collect::<Vec<_>>(),
        [
            ("anthropic", Agent::Main, None, None),
            ("bedrock", Agent::Subagent, Some("shop"), Some("ada")),
        ]
    );
    // 20,000 tokens written at $3.75 a million.
    let shop = all.project("shop").cost(&[By::User])?;
    let (user, totals) = &shop.groups[0];
    assert_eq!(
        (shop.totals.requests, &**user, totals.usd.usd()),
        (1, "ada", 0.075)
    );
    Ok(())
}

#[test]
fn a_bad_call_is_named() {
    let catalog = Catalog::default();
    for bad in [
        call(1, u64::MAX, 0),
        call(1, 0, 10).provider("antropic"),
        call(1, 0, 0).body(&json!({"prompt": "synthetic"})),
    ] {
        let error = Loader::new(&catalog)
            .read_calls([call(0, 0, 10), bad])
            .unwrap_err();
        assert!(error.to_string().starts_with("call 2: "), "{error}");
    }
}
