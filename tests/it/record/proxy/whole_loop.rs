//! Record, optimize, and record again with the strategy, against a server that has an independent biller.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use super::*;
use crate::application::{Application, Biller, Layout, Style};

const OUTPUT_TOKENS: u64 = 60;

/// One recording of an application, against a server whose cache starts empty.
struct Recording {
    log: Log,
    /// What the server charged, and the bodies that it got.
    usd: f64,
    bodies: Vec<Value>,
    said: String,
}

/// The calls follow one another at once, so no entry expires, and what is at stake is the layout.
fn recording(calls: &[Value], flags: &[&str]) -> Recording {
    let opened = Instant::now();
    let books = Arc::new(Mutex::new((Biller::default(), 0.0, Vec::new())));
    let in_server = books.clone();
    let upstream = serve(move |request, wire| {
        let (biller, usd, bodies) = &mut *in_server.lock().unwrap();
        let body = serde_json::from_slice(&request.body).unwrap();
        let bill = biller.bill(&body, opened.elapsed().as_secs(), OUTPUT_TOKENS);
        *usd += bill.usd();
        bodies.push(body);
        let response = json!({"id": format!("msg_{}", bodies.len()), "usage": bill.usage()});
        wire.send(OK, Some(response.to_string().as_bytes()));
    });
    let log = Log::new();
    let proxy = Running::start(record(&log.path, &format!("http://{upstream}")).args(flags));
    for line in calls {
        let head = format!(
            "{POST}\nx-cachereplay-session: {}",
            line["session"].as_str().unwrap()
        );
        call(&proxy, &head, line["request"].to_string().as_bytes());
    }
    let said = proxy.stop();
    let (_, usd, bodies) = std::mem::take(&mut *books.lock().unwrap());
    Recording {
        log,
        usd,
        bodies,
        said,
    }
}

/// The file of the best strategy for a recording, and the cost that it promises.
fn optimized(recording: &Recording) -> (String, f64) {
    let path = recording.log.scratch.path().join("best.toml");
    let path = path.display().to_string();
    let optimum = json(
        &format!("optimize --plannable -o {path}"),
        &recording.log.path,
    );
    (path, number(&optimum["best"]["usd"]))
}

#[test]
fn the_bill_with_the_strategy_is_within_three_percent_of_the_promise() {
    let calls = Application::generate(7).send(Layout::AsWritten).log;
    let before = recording(&calls, &[]);
    let (strategy, promise) = optimized(&before);
    assert!(promise < 0.7 * before.usd, "{promise} of {}", before.usd);

    let after = recording(&calls, &["--strategy", &strategy]);
    assert_near(after.usd, promise, 0.03);
    assert!(!after.said.contains("warning:"), "{}", after.said);
    assert_near(
        number(&json("cost", &after.log.path)["totals"]["usd"]),
        after.usd,
        1e-9,
    );
    let logged = after
        .log
        .lines()
        .into_iter()
        .map(|mut line| line["request"].take());
    assert!(logged.eq(after.bodies));
    let check = format!("check --strategy {strategy}");
    assert_eq!(
        [&before.log, &after.log].map(|log| run(&check, &log.path).code),
        [1, 0]
    );

    let walk_through = include_str!("../../../../docs/record.md");
    for said in [before.said, after.said] {
        assert_has(
            walk_through,
            said.lines().find(|it| it.starts_with("Recorded")).unwrap(),
        );
    }
    assert_has(walk_through, &format!("promised ${promise:.2}"));
}

#[test]
fn a_call_that_a_strategy_does_not_fit_goes_as_it_came_and_is_counted() {
    let upstream = serve(|request, wire| wire.send(OK, Some(&request.body)));
    let log = Log::new();
    let rules = "place = [{ layers = ['docs'], at = 'tail' }]\nmark = [{ at = 'message' }]";
    let strategy = log
        .scratch
        .file("strategy.toml", format!("version = 1\n{rules}"));
    let mut command = record(&log.path, &format!("http://{upstream}"));
    let proxy = Running::start(command.arg("--strategy").arg(strategy));
    for body in [REQUEST, br#"{"model": "nobodys", "messages": []}"#] {
        assert_eq!(call(&proxy, POST, body).body, body);
    }
    let said = proxy.stop();
    assert_has(&said, "`docs`");
    assert_has(&said, "`nobodys`");
    assert_has(&said, "2 calls went without the strategy.");
}

#[test]
fn a_part_of_a_strategy_is_counted_and_the_header_for_a_missing_session_is_named() {
    let log = Log::new();
    let said = |flags: &[&str]| {
        let mut command = record(&log.path, &format!("http://{}", plain_server()));
        let proxy = Running::start(command.current_dir(log.scratch.path()).args(flags));
        let system = "# Rules\nBe brief.\n\n# Memory\nThe user likes tea.\n";
        let messages = json!([{"role": "user", "content": "Hi"}]);
        let body = json!({"model": "claude-sonnet-4-6", "system": system, "messages": messages});
        call(&proxy, POST, body.to_string().as_bytes());
        proxy.stop()
    };
    assert_has(
        &said(&["--strategy", "hermes"]),
        "1 call got only a part of the strategy.",
    );

    let frozen =
        "place = [{ layers = ['memory'], refresh = 'session' }]\nmark = [{ at = 'message' }]";
    let layers = "layer = [{ name = 'memory', heading = 'Memory', changes = 'turn' }]";
    log.scratch
        .file("frozen.toml", format!("version = 1\n{frozen}"));
    log.scratch
        .file("layers.toml", format!("version = 1\n{layers}"));
    let said = said(&["--strategy", "frozen.toml", "--layers", "layers.toml"]);
    assert_eq!(said.matches("x-cachereplay-session").count(), 1, "{said}");
}

#[test]
fn a_model_that_only_the_url_names_gets_its_own_markers() {
    let upstream = serve(|request, wire| wire.send(OK, Some(&request.body)));
    let log = Log::new();
    let mut command = record(&log.path, &format!("http://{upstream}"));
    let proxy = Running::start(command.args(["--strategy", "automatic"]));
    let head = "POST /model/global.anthropic.claude-sonnet-4-6/converse HTTP/1.1";
    let body = br#"{"messages": [{"role": "user", "content": [{"text": "Hi"}]}]}"#;
    let sent: Value = serde_json::from_slice(&call(&proxy, head, body).body).unwrap();
    let content = json!([{"text": "Hi"}, {"cachePoint": {"type": "default"}}]);
    assert_eq!(
        sent,
        json!({"messages": [{"role": "user", "content": content}]})
    );
}

#[test]
fn a_strategy_from_a_log_without_text_keeps_its_promise_or_says_that_it_was_not_applied() {
    let applications = (0..).map(Application::generate);
    let mut titled = applications.filter(|it| it.styles == [Style::Markdown]);
    let calls = titled.next().unwrap().send(Layout::AsWritten).log;
    let before = recording(&calls, &["--no-text"]);
    let (strategy, promise) = optimized(&before);
    let after = recording(&calls, &["--strategy", &strategy]);
    let refusal = format!("{} calls went without the strategy", calls.len());
    let is_refused = after.said.contains(&refusal);
    assert_near(
        after.usd,
        if is_refused { before.usd } else { promise },
        0.03,
    );
}

#[test]
fn a_planned_call_keeps_the_digits_of_its_numbers() {
    const NUMBERS: &str = "[123456789012345678901234,94.41234567890123]";
    let upstream = serve(|request, wire| wire.send(OK, Some(&request.body)));
    let log = Log::new();
    let mut command = record(&log.path, &format!("http://{upstream}"));
    let proxy = Running::start(command.args(["--strategy", "automatic"]));
    let message = r#"{"role":"user","content":"Hi"}"#;
    let body = format!(
        r#"{{"model":"claude-sonnet-4-6","max_tokens":9,"messages":[{message}],"own":{NUMBERS}}}"#
    );
    let sent = String::from_utf8(call(&proxy, POST, body.as_bytes()).body).unwrap();
    assert_has(&sent, "cache_control");
    assert_has(&sent, NUMBERS);
}
