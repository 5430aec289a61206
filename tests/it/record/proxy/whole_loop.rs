//! Record, optimize, and record again with the strategy, against a server that has an independent biller.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use super::*;
use crate::application::{Application, Biller, Layout};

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

#[test]
fn the_bill_with_the_strategy_is_within_three_percent_of_the_promise() {
    let calls = Application::generate(7).send(Layout::AsWritten).log;
    let before = recording(&calls, &[]);
    let strategy = before.log.scratch.path().join("best.toml");
    let strategy = strategy.to_str().unwrap();
    let optimum = json(
        &format!("optimize --plannable -o {strategy}"),
        &before.log.path,
    );
    let promise = number(&optimum["best"]["usd"]);
    assert!(promise < 0.7 * before.usd, "{promise} of {}", before.usd);

    let after = recording(&calls, &["--strategy", strategy]);
    println!(
        "{}{promise} promised, {} billed\n{}",
        before.said, after.usd, after.said
    );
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
