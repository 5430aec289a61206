//! One page has one total, and one cost "as recorded".

use regex::Regex;
use serde_json::Value;

use super::{html, lacking, without_commas};
use crate::support::*;

/// The first group of each match, as a number.
fn numbers(pattern: &str, page: &str) -> Vec<f64> {
    let pattern = Regex::new(pattern).unwrap();
    let found = pattern.captures_iter(page);
    found.map(|found| found[1].parse().unwrap()).collect()
}

#[track_caller]
fn assert_same_cents(shown: f64, exact: f64, terms: usize) {
    assert!(
        (shown - exact).abs() <= 0.01 * terms as f64,
        "{shown} is not {exact}"
    );
}

/// `page` has no commas in its numbers.
pub fn check_agreement(report: &Value, page: &str) {
    let page = &page.replace("&lt;$", "$").replace("≥$", "$");
    let page = page.split_once("</style>").unwrap().1;
    let recorded = number(&report["strategies"]["recorded"]["usd"]);
    let spent = number(&report["spent"]["usd"]);

    // Tables, bars and the sentence on trust each give the cost as recorded.
    let amount = r"\$(\d+\.\d\d)";
    let patterns = [
        format!(r">(?:\w+, )?as recorded</td>[^$\n]*{amount}"),
        format!(r"{amount}\s*</text>\s*<text[^>]*>\s*(?:\w+, )?as recorded\s*<"),
        format!(r"Replayed as recorded, this traffic costs {amount}"),
    ];
    let shown: Vec<f64> = patterns.iter().flat_map(|it| numbers(it, page)).collect();
    assert!(shown.len() >= 6, "{shown:?}");
    shown
        .into_iter()
        .for_each(|usd| assert_same_cents(usd, recorded, 1));

    // A client's own cost as recorded is named so, and the clients' costs add up to the whole.
    let mut of_clients = Vec::new();
    for part in ["ttl", "context"] {
        let costs = list(&report[part]["clients"])
            .iter()
            .map(|it| number(&it["recorded_usd"]));
        assert!(costs.clone().sum::<f64>() <= recorded + 1e-9);
        of_clients.extend(costs);
    }
    assert_near(number(&report["context"]["recorded_usd"]), recorded, 1e-9);
    for usd in numbers(
        &format!(r">this client as recorded</td>[^$\n]*{amount}"),
        page,
    ) {
        assert!(
            of_clients.iter().any(|own| (own - usd).abs() <= 0.01),
            "{usd}"
        );
    }

    // Every share of money stands after its amount, and is a share of the headline's total.
    let headline = numbers(
        &format!(r#"class="lead">(?:You spent|These requests)[a-z ]*{amount}"#),
        page,
    );
    assert_same_cents(headline[0], spent, 1);
    let amounts = numbers(&format!(r"{amount} \(\d+%\)"), page);
    let shares = numbers(r"\$\d+\.\d\d \((\d+)%\)", page);
    assert_eq!(shares, numbers(r"\((\d+)%\)", page));
    for (usd, share) in amounts.into_iter().zip(shares) {
        // Both figures are rounded.
        let slack = 0.5 + 100.0 * 0.01 / spent;
        assert!(
            (100.0 * usd / spent - share).abs() <= slack,
            "${usd} is not {share}% of ${spent}"
        );
    }

    // The headline's saving is that of the changes that it names.
    if let Some(most) = list(&report["savings"]).last() {
        let listed = numbers(&format!("<strong>saves {amount}"), page);
        let named = list(&most["changes"])
            .iter()
            .map(|place| listed[number(place) as usize]);
        let promised = numbers(&format!("About {amount}[^<]* can be saved"), page)[0];
        assert_same_cents(promised, named.sum(), listed.len());
        assert!(number(&most["usd"]) <= spent);
    }

    // What a bill paid for adds up to that bill.
    let whole = (
        &report["spent"]["purposes"],
        &report["cost"]["totals"]["usd"],
    );
    let sessions = list(&report["sessions"])
        .iter()
        .map(|it| (&it["purposes"], &it["usd"]));
    for (purposes, bill) in sessions.chain([whole]) {
        if let Some(parts) = purposes.as_object() {
            assert_near(parts.values().map(number).sum(), number(bill), 1e-9);
        }
    }
}

fn check(logs: &std::path::Path) {
    check_agreement(&json("report", logs), &without_commas(&html(logs)));
}

#[test]
fn a_page_of_several_clients_agrees_with_itself() {
    let scratch = Scratch::new();
    for name in ["coding-agent", "support-bot"] {
        scratch.file(
            &format!("{name}.jsonl"),
            std::fs::read(sample(name)).unwrap(),
        );
    }
    assert!(html(scratch.path()).contains("this client as recorded"));
    check(scratch.path());
}

#[test]
fn a_page_without_bills_agrees_with_itself() {
    let scratch = Scratch::new();
    check(&lacking(&scratch)[0].0);
}

#[test]
#[ignore = "needs the real logs"]
fn the_pages_of_mixed_real_traffic_agree_with_themselves() {
    check(&real("logs"));
    check(&real("captures"));
}
