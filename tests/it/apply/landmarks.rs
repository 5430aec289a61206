//! Finding layers by what `optimize` and `layers` wrote.

use std::fs;

use cachereplay::{Exchange, RequestLog};

use super::*;
use crate::support::{self, sample};

/// A prompt whose documents have headings of their own, and whose memory is sometimes missing.
fn prompt(number: usize) -> String {
    let memory = match number % 3 {
        0 => String::new(),
        _ => format!("\n\n# Memory\nLikes tea number {number}."),
    };
    format!(
        "It is 10:{number:02}.\n\n{POLICY}\nBe brief.\nBe exact.\n\n# Docs\n# Topic {number}\nAll on {number}.\n\n# Style\nPlain words.{memory}"
    )
}

/// The layer file of a log of that prompt.
fn layer_file() -> String {
    let scratch = Scratch::new();
    let line = |number: usize| {
        let request = chat(&prompt(number), &[&format!("Question {number}")]);
        json!({"timestamp": 1_780_000_000 + 60 * number, "session": number.to_string(), "request": request})
    };
    let log = scratch.lines("calls.jsonl", (0..12).map(line));
    let file = scratch.path().join("layers.toml");
    support::json(&format!("layers -o {}", file.display()), log);
    fs::read_to_string(file).unwrap()
}

#[test]
fn a_layer_file_that_was_written_finds_untitled_layers_and_whole_sections() {
    let catalog = Catalog::default();
    let layers = layer_file();
    assert!(!layers.contains("Be kind") && !layers.contains("It is"));
    let layers = layers.replacen("name = \"clock\"", "name = \"now\"", 1);
    let rules = "place = [{layers = ['docs', 'now'], at = 'tail'}]";
    let planner = planner(&catalog, "anthropic", rules, &layers);
    for (number, memory) in [(30, ""), (31, "\n\n# Memory\nLikes tea number 31.")] {
        let planned = applied(&planner, chat(&prompt(number), &["Hi"]), None);
        let system = format!("{POLICY}\nBe brief.\nBe exact.\n\n# Style\nPlain words.{memory}");
        let tail = format!("It is 10:{number}.\n\n# Docs\n# Topic {number}\nAll on {number}.");
        assert_eq!(planned["system"], system);
        assert_eq!(planned["messages"][0]["content"][1], text(&tail));
    }
}

#[test]
fn a_prompt_that_no_longer_fits_or_fits_in_two_ways_is_left_alone() {
    let catalog = Catalog::default();
    let rules = format!("place = [{{layers = ['docs', 'clock'], at = 'tail'}}]\n{MARKS}");
    let planner = planner(&catalog, "anthropic", &rules, &layer_file());
    let changed = |old, new| chat(&prompt(31).replace(old, new), &["Hi"]);
    applied(&planner, changed("Be brief.", "Be short.\nBe warm."), None);
    for body in [
        changed("# Docs", "# Sources"),
        changed("# Memory", "# Notes"),
        changed("All on 31.", "A quote:\n\n# Style\nLoud."),
    ] {
        assert!(declined(&planner, body, None).contains("does not fit"));
    }
}

#[test]
fn the_landmarks_of_a_stored_file_keep_their_meaning() {
    // A line's number is the low 32 bits of the XXH3 hash of its words. A heading's level is mixed
    // in, and a time is left out with the spaces and dots of its line.
    let hash = |words: &str| xxhash_rust::xxh3::xxh3_64(words.as_bytes()) as u32;
    let [clock, policy, field] = [hash("Itis"), hash("Policy") ^ 1, hash("Name")];
    let layers = format!(
        "version = 1\nlayer = []\n[[landmarks.prompt]]\nlayers = [\
         {{name = 'clock', changes = 'request', first = {clock}}},\
         {{name = 'policy', changes = 'never', first = {policy}, last = {}}},\
         {{name = 'docs', changes = 'turn', paragraphs = 2}},\
         {{name = 'user', changes = 'user', first = {field}}}]",
        hash("Be kind.")
    );
    let catalog = Catalog::default();
    let planner = planner(&catalog, "anthropic", &docs_with("at = 'tail'"), &layers);
    let body = chat(
        &format!("It is 10:00.\n\n{POLICY}\n\nOne.\n\nTwo.\n\nName: Ann"),
        &["Hi"],
    );
    assert_eq!(
        applied(&planner, body, None)["messages"][0]["content"][1],
        text("One.\n\nTwo.")
    );
}

#[test]
fn the_scaffold_that_optimize_found_is_marked_without_being_declared() {
    let scratch = Scratch::new();
    let log = sample("webhook-worker");
    let best = scratch.path().join("best.toml");
    support::json(&format!("optimize --plannable -o {}", best.display()), &log);
    let catalog = Catalog::default();
    let planner = planner_of(&catalog, "anthropic", &best);
    let opening = |line: &str| {
        let body = serde_json::from_str::<Value>(line).unwrap()["request"].take();
        let messages = applied(&planner, body, None)["messages"].take();
        let last = messages.as_array().unwrap().last().unwrap();
        last["content"][0].clone()
    };
    let openings = Vec::from_iter(fs::read_to_string(log).unwrap().lines().map(opening));
    assert!(openings[0]["cache_control"].is_object());
    assert!(openings.iter().all(|opening| *opening == openings[0]));
}

#[test]
fn a_log_without_text_gives_no_landmarks_and_optimize_says_so() {
    let scratch = Scratch::new();
    let path = scratch.path().join("hashed.jsonl");
    let log = RequestLog::create(&path).unwrap().keep_text(false);
    for line in fs::read_to_string(sample("support-bot")).unwrap().lines() {
        let line: Value = serde_json::from_str(line).unwrap();
        let start = serde_json::from_value(line["timestamp"].clone()).unwrap();
        let url = "https://example.com/v1/messages";
        let exchange = Exchange::new(url, start, line["request"].to_string())
            .session(line["session"].as_str().unwrap())
            .response(200, line["response"].to_string());
        log.write(exchange).unwrap();
    }
    let strategy = support::json("optimize", &path)["strategy"].to_string();
    assert!(strategy.contains("tail") && !strategy.contains("landmarks"));
    let advice = support::run("optimize", &path).stdout.replace('\n', " ");
    assert!(
        advice.contains("do not show how to find its layers"),
        "{advice}"
    );
}
