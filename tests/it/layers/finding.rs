//! Which layers are found in which text.

use super::*;
use crate::application::{Application, Layout};

#[test]
fn a_line_in_two_layers_changes_neither() {
    let scratch = Scratch::new();
    let policy = format!("{}\n---\n{}", prose("be kind", 60), prose("be brief", 60));
    let log = log(&scratch, |at| {
        // Some turns quote the separator, a line of the policy, and even its heading.
        let quoted = ["---", &prose("be kind", 1), "# Policy"][at.turn].to_owned();
        format!(
            "# Docs\n{}\n{quoted}\nEnd of turn {}\n\n# Policy\n{policy}",
            at.documents(),
            at.turn
        )
    });
    let rules =
        "layer = [{ name = 'policy', heading = 'Policy' }, { name = 'docs', heading = 'Docs' }]";
    for result in [
        json("layers", &log),
        with_file("layers --layers", rules, &log),
    ] {
        assert_eq!(rows(&result), ["docs turn", "policy never"]);
        assert_eq!(item(&result["layers"], "name", "policy")["versions"], 1);
    }
}

#[test]
fn a_documents_own_headings_and_tags_open_no_section() {
    let system = |at: At| {
        let title = format!("Paper {} of {}", at.turn, at.session);
        format!(
            "# Rules\n{}\n\n# Sources\nUse these.\n# {title}\n<doc>\n{}\n</doc>\n<doc>\nNone\n</doc>",
            prose("rule", 50),
            at.documents()
        )
    };
    assert_eq!(found(system), ["rules never", "sources turn"]);
}

#[test]
fn a_clock_in_a_long_section_is_a_layer_of_its_own() {
    let system = |at: At| {
        let [before, after] = ["first", "second"].map(|topic| prose(topic, 50));
        format!(
            "# Rules\n{before}\n{}\n{after}\n\n# Now\n{}",
            at.clock(),
            at.clock()
        )
    };
    assert_eq!(
        found(system),
        ["rules never", "clock request", "now request"]
    );
}

#[test]
fn one_heading_over_all_leaves_the_next_level_to_divide() {
    let system = |at: At| {
        let rules = prose("rule", 50);
        format!(
            "# Shop bot\n{}\n## Tools\n{rules}\n### Detail\nNone.\n## About the customer\n{}",
            prose("hello", 5),
            at.profile()
        )
    };
    let expected = [
        "shop-bot never",
        "tools-section never",
        "about-the-customer user",
    ];
    assert_eq!(found(system), expected);
}

#[test]
fn tags_inside_one_tag_are_layers_where_they_change_apart() {
    let system = |at: At| {
        format!(
            "{}\n<context>\n<profile>\n{}\n</profile>\n<search_results>\n{}\n</search_results>\n</context>",
            prose("rule", 50),
            at.profile(),
            at.documents()
        )
    };
    assert_eq!(
        found(system),
        ["identity never", "profile user", "search_results turn"]
    );
}

#[test]
fn a_section_that_some_calls_lack_is_still_its_own() {
    let system = |at: At| {
        let memory = [String::new(), format!("\n\n# Memory\n{}", at.profile())];
        format!(
            "# Rules\n{}{}\n\n# Style\n{}",
            prose("rule", 50),
            memory[at.user],
            prose("style", 9)
        )
    };
    assert_eq!(found(system), ["rules never", "memory user", "style never"]);
}

#[test]
fn plain_paragraphs_are_told_apart_by_their_labels_and_rates() {
    let system = |at: At| {
        let documents = vec![at.documents(); 1 + at.turn % 2].join("\n\n");
        let rules = prose("rule", 50);
        format!(
            "{rules}\n\n{documents}\n\n{}\n\n{}\n\nKnown facts:\n{}",
            at.profile(),
            at.clock(),
            prose(["p", "q", "r", "s"][at.session], 4)
        )
    };
    let expected = [
        "identity never",
        "dynamic turn",
        "user user",
        "clock request",
        "known-facts session",
    ];
    assert_eq!(found(system), expected);
}

/// A clock, and a profile whose plan and name change at different rates, each under a title.
fn with_fields(at: At, titled: impl Fn(&str) -> String) -> String {
    let name = ["Ann", "Bob", "Cy", "Dee"][at.session];
    let plan = ["gold", "basic"][at.user];
    format!(
        "{}\n\n{}\n{}\n\n{}\nName: {name}\nPlan: {plan}\n{}",
        prose("hello", 9),
        titled("Right now"),
        at.clock(),
        titled("Customer"),
        prose(name, 8),
    )
}

#[test]
fn bold_framed_and_capital_titles_open_sections_as_headings_do() {
    let styles: [fn(&str) -> String; 6] = [
        |title| format!("## {title}"),
        |title| format!("**{title}**"),
        |title| format!("**{title}:**\n"),
        |title| format!("=== {title} ==="),
        |title| format!("{}:", title.to_uppercase()),
        |title| title.to_uppercase(),
    ];
    for titled in styles {
        let system = |at: At| {
            let [rules, style] = ["Rules", "Style"].map(|it| titled(it) + "\n" + &prose(it, 30));
            format!("{}\n\n{rules}\n\n{style}", with_fields(at, titled))
        };
        let expected = [
            "identity never",
            "right-now request",
            "customer session",
            "rules never",
            "style never",
        ];
        assert_eq!(found(system), expected, "{}", titled("Title"));
    }
}

#[test]
fn a_label_stays_with_the_fields_under_it() {
    let system = |at: At| with_fields(at, |title| format!("{title}:"));
    assert_eq!(
        found(system),
        ["identity never", "clock request", "customer session"]
    );
}

#[test]
fn one_banner_does_not_make_a_section_of_all_that_follows() {
    let system = |at: At| {
        let rules = prose("rule", 9);
        format!(
            "IMPORTANT:\n{rules}\n\n{}\n\n{}",
            at.profile(),
            at.documents()
        )
    };
    assert_eq!(
        found(system),
        ["important never", "user user", "dynamic turn"]
    );
}

#[test]
fn the_main_prompt_is_that_with_most_tokens() {
    // The router sends 18 calls of 200 tokens, and the agent 6 of 2,000.
    let system = |at: At| match at.session {
        3 => format!("# Policy\n{}", prose("rule", 200)),
        _ => format!("# Routing\n{}", prose("route", 20)),
    };
    let result = json("layers", log(&Scratch::new(), system));
    let prompts = json!([{"name": "routing", "requests": 18}, {"name": "main", "requests": 6}]);
    assert_eq!(result["prompts"], prompts);
}

#[test]
fn the_same_lines_in_a_new_order_are_one_layer() {
    let system = |at: At| {
        let rules = prose("rule", 200);
        let mut lines: Vec<&str> = rules.lines().collect();
        fastrand::Rng::with_seed(at.session as u64).shuffle(&mut lines);
        lines.join("\n")
    };
    assert_eq!(found(system), ["session session"]);
}

#[test]
fn each_prompt_has_its_own_layers() {
    // `Notes` is fixed in one prompt and changes in the other, and both have the same `Safety`.
    let system = |at: At| {
        let (title, notes) =
            [("Sales", prose("note", 9)), ("Refunds", at.documents())][at.user].clone();
        let [own, safety] = [prose(title, 80), prose("safe", 10)];
        format!("# {title}\n{own}\n\n# Safety\n{safety}\n\n# Notes\n{notes}")
    };
    let result = json("layers", log(&Scratch::new(), system));
    let prompts = json!([{"name": "sales", "requests": 12}, {"name": "main", "requests": 12}]);
    assert_eq!(result["prompts"], prompts);
    let expected = [
        "sales never",
        "safety never",
        "notes never",
        "refunds never",
        "safety never",
        "notes turn",
    ];
    assert_eq!(rows(&result), expected);
}

#[test]
fn bills_can_be_grouped_by_prompt_in_a_log_and_in_its_trace() {
    let application = (0..)
        .map(Application::generate)
        .find(|it| it.styles.len() == 3);
    let application = application.unwrap();
    let calls_of = |prompt| {
        application
            .calls
            .iter()
            .filter(|it| it.prompt == prompt)
            .count()
    };
    let mut expected = [0, 1, 2].map(calls_of);
    expected.sort_unstable();
    let scratch = Scratch::new();
    let log = scratch.lines("calls.jsonl", application.send(Layout::AsWritten).log);
    let trace = scratch.path().join("trace.jsonl");
    json(&format!("export --trace -o {}", trace.display()), &log);
    for path in [log, trace] {
        let cost = json("cost --by prompt", path);
        let groups = list(&cost["groups"]).iter();
        let mut counts = Vec::from_iter(groups.map(|it| number(&it["requests"]) as usize));
        counts.sort_unstable();
        assert_eq!(counts, expected);
    }
}

#[test]
fn text_is_shown_only_on_request() {
    let scratch = Scratch::new();
    let log = log(&scratch, |at| {
        format!("# Rules\nSay hello.\nSay goodbye.\n\n# Now\n{}", at.clock())
    });
    for words in ["layers", "layers --json"] {
        assert!(!run(words, &log).stdout.contains("goodbye"));
    }
    let rules = json("layers --show-text", &log)["layers"][0].clone();
    assert_eq!(
        [&rules["begins"], &rules["ends"]],
        ["# Rules", "Say goodbye."]
    );
    assert!(
        run("layers --show-text", &log)
            .stdout
            .contains("Say goodbye.")
    );
}

#[test]
#[ignore = "needs the real data"]
fn each_layout_of_the_layouts_sample_is_priced_within_three_percent() {
    // The bills are those in the sample's README.
    let bills = [
        ("clock-last", "5m", 14.45),
        ("tail", "5m", 8.23),
        ("turn", "5m", 8.99),
        ("turn", "1h", 10.38),
        ("turn-frozen", "5m", 6.64),
    ];
    for (name, ttl, usd) in bills {
        let strategy = real(&format!("layouts/{name}.toml"));
        let words = format!("replay --ttl {ttl} --strategy {}", strategy.display());
        let named = format!("{words} --layers {}", real("layouts/layers.toml").display());
        for (words, log) in [
            (named, "layouts/calls.jsonl"),
            (words, "layouts/hashed.jsonl"),
        ] {
            assert_near(number(&json(&words, real(log))["totals"]["usd"]), usd, 0.03);
        }
    }
}
