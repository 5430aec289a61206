use std::path::PathBuf;

use serde_json::json;

use super::*;

const CLEAN: &str = "\
timestamp,session_id,model,uncached_tokens,cache_read_tokens,cache_write_tokens,output_tokens
2026-06-13T10:01:00Z,a,claude-sonnet-4-6,10,0,5000,100
2026-06-13T10:02:00Z,a,claude-sonnet-4-6,10,5000,1200,100
2026-06-13T10:12:00Z,a,claude-sonnet-4-6,10,0,6400,100
";
const TOTALS: (u64, [u64; 5]) = (3, [30, 5_000, 12_600, 0, 300]);

fn table(scratch: &Scratch, text: impl AsRef<[u8]>) -> PathBuf {
    scratch.file("usage.csv", text)
}

fn cost(words: &str, text: &str) -> Value {
    json(format!("cost {words}").trim(), table(&Scratch::new(), text))
}

fn refused(words: &str, text: &str) -> String {
    refusal(words, table(&Scratch::new(), text))
}

/// The clean table with each time spelled by `spell`, from its minute.
fn with_times(spell: impl Fn(u64) -> String) -> String {
    let respell = |text: String, minute| {
        text.replace(&format!("2026-06-13T10:{minute:02}:00Z"), &spell(minute))
    };
    [1, 2, 12].into_iter().fold(CLEAN.to_owned(), respell)
}

#[test]
fn a_row_for_each_request_answers_what_ifs() {
    let scratch = Scratch::new();
    let files = ["usage", "nested", "spend-logs"].map(|name| format!("tests/data/{name}.parquet"));
    for path in files
        .map(PathBuf::from)
        .into_iter()
        .chain([table(&scratch, CLEAN)])
    {
        let result = json("cost", &path);
        assert_eq!(counts(&result["totals"]), TOTALS);
        // 30 x $3 + 5,000 x $0.30 + 12,600 x $3.75 + 300 x $15, a million.
        assert_eq!(result["totals"]["usd"], 0.05334);
        assert_eq!(result["first"], "2026-06-13T10:01:00.000Z");
        assert_eq!(reads(&json("replay --ttl 1h", &path)), [0, 5_000, 6_200]);
    }
}

#[test]
fn every_spelling_gives_the_clean_tables_result() {
    let semicolons = CLEAN.replace(',', ";");
    let header = CLEAN.lines().next().unwrap();
    let quoted = CLEAN
        .lines()
        .map(|line| format!("\"{}\"\n", line.replace(',', "\",\"")));
    let spellings = [
        ("tabs", CLEAN.replace(',', "\t")),
        ("spaces", CLEAN.replace(',', ", ")),
        ("quotes", quoted.collect()),
        ("carriage returns", CLEAN.replace('\n', "\r")),
        (
            "decimal commas",
            semicolons
                .replace("5000", "5.000,00")
                .replace(";10;", ";10,0;"),
        ),
        (
            "thousands",
            CLEAN.replace("5000", "\"5,000\"").replace("1200", "1 200"),
        ),
        ("separator line", format!("sep=;\n{semicolons}")),
        ("title", format!("Usage, June 2026,,,,,\n,,,,,,\n{CLEAN}")),
        ("empty rows", CLEAN.replace('\n', "\n,,,,,,\n")),
        ("capitals", CLEAN.to_uppercase().replace('_', " ")),
        (
            "flattened",
            CLEAN
                .replace("cache_", "usage.cache_")
                .replace("output", "total_output"),
        ),
        ("header again", format!("{CLEAN}{header}\n")),
        ("total", format!("{CLEAN}Total,,,30,5000,12600,300\n")),
        (
            "total in German",
            format!("{CLEAN}Summe,,,30,5000,12600,300\n"),
        ),
        (
            "total without a label",
            format!("{CLEAN},,,30,5000,12600,300\n"),
        ),
        (
            "total first",
            CLEAN.replacen('\n', "\n,,,30,5000,12600,300\n", 1),
        ),
        ("subtotal", format!("{CLEAN},a Total,,30,5000,12600,300\n")),
        (
            "dots",
            with_times(|minute| format!("13.06.2026 10:{minute:02}")),
        ),
        (
            "month first",
            with_times(|minute| format!("6/13/26 10:{minute:02} AM")),
        ),
        (
            "offset",
            with_times(|minute| format!("2026-06-13 12:{minute:02}:00+02:00")),
        ),
        (
            "unix",
            with_times(|minute| (1_781_344_800 + 60 * minute).to_string()),
        ),
        (
            "date and time",
            with_times(|minute| format!("13 Jun 2026,10:{minute:02}"))
                .replace("timestamp", "Date,Time"),
        ),
    ];
    let scratch = Scratch::new();
    let clean = json("replay", table(&scratch, CLEAN));
    let spellings = spellings.map(|(way, text)| (way, text.into_bytes()));
    for (way, bytes) in spellings.into_iter().chain(folders::savings(CLEAN)) {
        let result = json("replay --strict", table(&scratch, bytes));
        assert_eq!(result["totals"], clean["totals"], "{way}");
        assert_eq!(
            result["requests"][2]["start"], "2026-06-13T10:12:00.000Z",
            "{way}"
        );
        assert_eq!(result["warnings"], json!([]), "{way}");
    }
}

#[test]
fn a_time_in_doubt_is_never_guessed() {
    let text = with_times(|minute| format!("06/07/2026 10:{minute:02}"));
    assert!(
        refused("cost", &text).contains("line 2: the date `06/07/2026 10:01` could be day first")
    );
    assert_eq!(
        cost("--columns dates=dmy", &text)["first"],
        "2026-07-06T10:01:00.000Z"
    );
    assert_eq!(
        cost("--columns dates=mdy", &text)["first"],
        "2026-06-07T10:01:00.000Z"
    );
    assert!(refused("cost", &with_times(|_| "1.78134E+09".to_owned())).contains("has lost digits"));
}

#[test]
fn whether_input_includes_the_cache_is_proved_stated_or_asked() {
    let inside = (1, [200, 800, 0, 0, 50]);
    let beside = (1, [1_000, 800, 0, 0, 50]);
    let text = |names, cells| {
        format!("time,model,{names},output_tokens\n2026-06-13 10:01,gpt-5,{cells},50\n")
    };
    for (names, cells, expected, note) in [
        (
            "prompt_tokens,cached_tokens",
            "1000,800",
            inside,
            "as at OpenAI",
        ),
        (
            "input_tokens,cache_read_input_tokens",
            "1000,800",
            beside,
            "as at Anthropic",
        ),
        (
            "input,cache_read,total_tokens",
            "1000,800,1050",
            inside,
            "totals add up",
        ),
        (
            "input,cache_read,total_tokens",
            "1000,800,1850",
            beside,
            "totals add up",
        ),
        (
            "total_input_tokens,cache_read",
            "10,800",
            (1, [10, 800, 0, 0, 50]),
            "line 2 has more",
        ),
    ] {
        let result = cost("", &text(names, cells));
        assert_eq!(counts(&result["totals"]), expected, "{names}");
        assert!(warning(&result, "input_meaning").contains(note), "{names}");
    }
    let open = text("input,cache_read", "1000,800");
    assert!(refused("cost", &open).contains("nothing shows whether `input` includes"));
    assert_eq!(
        counts(&cost("--columns prompt=input", &open)["totals"]),
        inside
    );
    assert_eq!(
        counts(&cost("--columns uncached=input", &open)["totals"]),
        beside
    );
}

#[test]
fn tiers_ttls_and_reasoning_count_where_a_table_has_them() {
    let totals = |names: &str, cells: &str| {
        let text = format!(
            "time,uncached_tokens,output_tokens,model,{names}\n2026-06-13 10:01,10000,100,{cells}\n"
        );
        cost("", &text)["totals"].take()
    };
    // GPT-5: 10,000 tokens at $1.25 a million and 100 at $10; half of that in a batch or on flex.
    assert_eq!(
        totals("service_tier,batch", "gpt-5,default,false")["usd"],
        0.0135
    );
    assert_eq!(
        totals("service_tier,batch", "gpt-5,default,true")["usd"],
        0.00675
    );
    assert_eq!(
        totals("service_tier,batch", "gpt-5,flex,false")["usd"],
        0.00675
    );
    let written = totals("cache_write_tokens,cache_ttl", "claude-sonnet-4-6,500,1h");
    assert_eq!(counts(&written), (1, [10_000, 0, 0, 500, 100]));
    for (total, output) in [(10_100, 100), (10_130, 130)] {
        let totals = totals(
            "reasoning_tokens,total_tokens",
            &format!("gpt-5,30,{total}"),
        );
        assert_eq!(totals["tokens"]["output"], output);
    }
}

#[test]
fn other_headers_are_named_with_columns() {
    let rows = CLEAN.split_once('\n').unwrap().1;
    let text = format!("Wann,Sitzung,Modell,Neu,Gelesen,Geschrieben,Antwort\n{rows}");
    assert!(refused("cost", &text).contains("--columns"));
    let columns = "--columns time=Wann,session=Sitzung,model=Modell,uncached=Neu,read=Gelesen,write=Geschrieben,output=";
    assert_eq!(
        counts(&cost(&format!("{columns}Antwort"), &text)["totals"]),
        TOTALS
    );
    assert!(refused(&format!("cost {columns}Ausgabe"), &text).contains("`Ausgabe`"));
}

#[test]
fn a_count_that_is_not_read_is_named() {
    for (from, to, code, words) in [
        (
            "output_tokens",
            "answer",
            "missing_counts",
            "no column counts output",
        ),
        (
            "cache_write_tokens",
            "cache_creation_size",
            "missing_counts",
            "`cache_creation_size` is not read",
        ),
        (
            ",1200,",
            ",,",
            "missing_counts",
            "is empty in 1 row, from line 3",
        ),
        (
            "cache_write_tokens",
            "output_tokens",
            "columns",
            "not the later `output_tokens`",
        ),
    ] {
        assert!(
            warning(&cost("", &CLEAN.replace(from, to)), code).contains(words),
            "{to}"
        );
    }
}

#[test]
fn a_bad_cell_costs_only_its_row() {
    let spaced = format!("Usage\n\n{}", CLEAN.replace('\n', "\n\n"));
    for (cell, cause) in [
        ("-5", "`cache_write_tokens`: the cell `-5` is not a count"),
        (
            "1.2E+03",
            "`cache_write_tokens`: the cell `1.2E+03` is not a count",
        ),
        ("1,200", "it has more cells than the header"),
        ("99999999999", "no request has over"),
    ] {
        let result = cost("", &spaced.replace("1200", cell));
        assert_eq!(
            counts(&result["totals"]),
            (2, [20, 0, 11_400, 0, 200]),
            "{cell}"
        );
        let message = warning(&result, "bad_lines");
        assert!(
            message.contains(&format!("usage.csv:7: {cause}")),
            "{message}"
        );
    }
    let open_quote = CLEAN.replace(",1200", ",\"1200");
    assert!(refused("cost", &open_quote).contains("line 3"));
}

#[test]
fn only_a_replys_own_id_makes_a_later_row_a_copy() {
    let rows = "2026-06-13 10:01,0123456789abcdef,900\n2026-06-13 10:02,0123456789abcdef,900\n";
    for (name, requests) in [("message_id", 1), ("id", 2), ("account.id", 2)] {
        let result = cost("", &format!("time,{name},input_tokens\n{rows}"));
        assert_eq!(result["totals"]["requests"], requests, "{name}");
    }
}

#[test]
fn times_and_sessions_alone_give_the_gaps() {
    let text = "time,session\n2026-06-13 10:00,a\n2026-06-13 10:01,a\n2026-06-13 10:02,b\n2026-06-13 10:11,a\n2026-06-13 12:00,a\n";
    let gaps = &json("ttl", table(&Scratch::new(), text))["gaps"];
    assert_eq!(
        [&gaps["count"], &gaps["over_5m"], &gaps["over_1h"]],
        [3, 2, 1]
    );
}

#[test]
fn a_consoles_sums_give_costs_only() {
    let anthropic = "\
usage_date_utc,model_version,workspace,usage_type,usage_input_tokens_no_cache,usage_input_tokens_cache_write_5m,usage_input_tokens_cache_write_1h,usage_input_tokens_cache_read,usage_output_tokens,inference_geo
2026-06-13,claude-sonnet-4-6,Shop,standard,1000000,1000000,1000000,1000000,1000000,global
2026-06-13,claude-sonnet-4-6,Shop,batch,1000000,0,0,0,0,global
2026-06-13,claude-sonnet-4-6,Shop,standard,1000000,0,0,0,0,us
";
    // $3 + $3.75 + $6 + $0.30 + $15, half of $3, and $3 with a tenth on top.
    assert_eq!(cost("", anthropic)["totals"]["usd"], 32.85);
    assert!(refused("ttl", anthropic).contains("3 aggregated rows"));

    let openai = "\
start_time,end_time,num_model_requests,model,batch,input_tokens,output_tokens,input_cached_tokens,input_uncached_tokens
1781308800,1781395200,13.0,gpt-5,,10000.0,500.0,8000.0,2000.0
1781395200,1781481600,,,,,,,
";
    let totals = &cost("", openai)["totals"];
    assert_eq!(counts(totals).1, [2_000, 8_000, 0, 0, 500]);
    assert_eq!(totals["hit_rate"], 0.8);
}

#[test]
fn other_tools_columns_keep_their_meaning() {
    for (header, cells, tokens) in [
        (
            "Input (w/ Cache Write),Input (w/o Cache Write),Cache Read,Output Tokens",
            "300,20,900,50",
            [20, 900, 300, 0, 50],
        ),
        (
            "promptTokenCount,cachedContentTokenCount,candidatesTokenCount,thoughtsTokenCount",
            "1000,900,50,7",
            [100, 900, 0, 0, 57],
        ),
        (
            "tokens_prompt,tokens_cached,tokens_completion,tokens_reasoning",
            "1000,900,50,7",
            [100, 900, 0, 0, 50],
        ),
    ] {
        let text = format!("Date,Model,{header}\n2026-06-13T10:01:00Z,{SONNET},{cells}\n");
        assert_eq!(counts(&cost("", &text)["totals"]), (1, tokens), "{header}");
    }
}

#[test]
fn a_parquet_structs_member_and_a_uuid_can_name_the_session() {
    const UUID: &str = "0a1b2c3d-0000-4000-8000-00000000000f";
    for (words, name, session) in [
        ("replay --columns session=tags.team", "usage", "shop"),
        ("replay", "nested", UUID),
        ("replay", "spend-logs", UUID),
    ] {
        let result = json(words, format!("tests/data/{name}.parquet"));
        assert_eq!(result["requests"][2]["session"], session, "{name}");
    }
}

#[test]
fn a_damaged_parquet_file_is_named() {
    let scratch = Scratch::new();
    let whole = include_bytes!("../../data/usage.parquet");
    let message = refusal(
        "cost",
        scratch.file("usage.parquet", &whole[..whole.len() / 2]),
    );
    assert!(
        message.contains("usage.parquet: ") && !message.contains("panicked"),
        "{message}"
    );
}
