//! Each fix is one that its reader can make, and that no other command contradicts.

use super::*;

#[test]
fn the_fix_for_expiries_is_what_ttl_recommends() {
    // One pause of 8 minutes suits pings, four of 50 the long TTL, and four of a week nothing.
    for (pauses, pays) in [
        ([0, 0, 0, 8, 8], true),
        ([0, 50, 100, 150, 200], true),
        ([0, 10_080, 20_160, 30_240, 40_320], false),
    ] {
        let lines = chat(|turn, line| *line = delayed(line.take(), 60 * pauses[turn]));
        let ttl = on_lines("ttl", lines.clone());
        let result = explain(lines);
        let fix = &group(&result, "expired")["fix"];
        if pays {
            assert_says(fix, ttl["setting"].as_str().unwrap());
            assert_eq!(
                group(&result, "expired")["saving_usd"],
                ttl["saving"]["usd"]
            );
        } else {
            assert_eq!(ttl["recommended"], "5m");
            assert_says(fix, "None pays");
        }
    }
}

#[test]
fn claude_code_behind_a_proxy_is_not_told_to_move_markers() {
    let result = explain((0..5).map(|turn| {
        let mut line = bare("s", turn);
        rewrite(system(&mut line["request"]), |text| {
            format!("You are Claude Code.\n{text}")
        });
        mark(&mut line["request"]["system"][0]);
        line
    }));
    assert_says(
        &group(&result, "unmarked")["fix"],
        "Only the makers of Claude Code",
    );
}

#[test]
fn a_billing_line_that_a_proxy_joined_to_the_prompt_is_the_proxys_to_drop() {
    let result = explain(chat(|turn, line| {
        let billing =
            format!("x-anthropic-billing-header: cc_version=2.1.{turn}; cch={turn}fa{turn}e;");
        rewrite(system(&mut line["request"]), |text| {
            format!("{billing}\nYou are Claude Code.\n{text}")
        });
    }));
    assert_eq!(group(&result, "timestamp")["count"], 4);
    assert_says(&group(&result, "timestamp")["fix"], "Have the proxy drop");
}

#[test]
fn a_first_image_has_no_fix() {
    let image =
        json!({"type": "image", "source": {"type": "url", "url": "https://example.com/a.png"}});
    let result = explain(changed(|request| {
        request["messages"][6]["content"]
            .as_array_mut()
            .unwrap()
            .insert(0, image.clone());
    }));
    assert_eq!(
        group(&result, "settings_changed")["saving_usd"],
        Value::Null
    );
}
