use crate::support::{Scratch, command, item, json, list, refusal, run, sample};

#[test]
fn every_provider_is_dated_and_its_toml_replays_as_it_does() {
    let scratch = Scratch::new();
    let log = sample("support-bot");
    let listed: serde_json::Value =
        serde_json::from_str(&run("providers", "--json").stdout).unwrap();
    assert!(list(&listed["providers"]).len() > 10);
    for provider in list(&listed["providers"]) {
        let name = provider["name"].as_str().unwrap();
        assert!(provider["checked"].is_string() && !list(&provider["assumptions"]).is_empty());
        let file = scratch.file("mine.toml", run("providers", name).stdout);
        let own = command()
            .args(["replay", "--json", "--provider"])
            .args([&file, &log])
            .unwrap();
        let own: serde_json::Value = serde_json::from_slice(&own.stdout).unwrap();
        assert_eq!(
            own["totals"],
            json(&format!("replay --provider {name}"), &log)["totals"]
        );
    }
}

#[test]
fn a_model_is_found_by_any_spelling_and_shown_with_its_price_and_rules() {
    let result = json("models", "us.anthropic.claude-opus-4-7-v1:0");
    let opus = item(&result["models"], "name", "claude-opus-4-7");
    assert_eq!(opus["price"]["usd"]["write_long"], 10.0);
    assert_eq!(
        (&opus["provider"], &opus["rules"]["minimum"]),
        (&"anthropic".into(), &2_048.into())
    );
    let shown = run("models", "deepseek-v4-pro").stdout;
    for part in [
        "before 2026-08-17",
        "off peak",
        "0.66",
        "Source, checked 20",
    ] {
        assert!(shown.contains(part), "{part} is not in {shown}");
    }
}

#[test]
fn listings_fit_80_columns() {
    for words in [&["providers"][..], &["models"], &["models", "gpt-5.6"]] {
        let shown = String::from_utf8(command().args(words).unwrap().stdout).unwrap();
        assert!(shown.lines().count() > 10);
        assert!(
            shown.lines().all(|line| line.chars().count() <= 80),
            "{shown}"
        );
    }
}

#[test]
fn an_unknown_name_says_what_to_try() {
    assert!(refusal("providers", "antropic").contains("choose from anthropic, openai"));
    assert!(refusal("models", "claude-opus-9").contains("--prices"));
}
