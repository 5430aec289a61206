//! `optimize` against a grid of short strategies, as somebody would write them by hand.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::{Scratch, item, json, list, number, real};

/// Strategies that leave the prompt as it is.
fn markings() -> Vec<String> {
    let mark = |at: &str, main: &str, subagent: &str| {
        format!("[[mark]]\nat = '{at}'\nttl = '{main}'\nsubagent_ttl = '{subagent}'\n")
    };
    let warm = |every: &str, until: &str| {
        format!("[[warm]]\nevery = '{every}'\nuntil = '{until}'\nagent = 'main'\n")
    };
    let mut all = vec![String::new()];
    for [main, subagent] in [["5m", "5m"], ["1h", "5m"], ["1h", "1h"]] {
        all.push(mark("recorded", main, subagent));
    }
    all.push(mark("system", "1h", "1h") + &mark("message", "5m", "5m"));
    for until in ["10m", "30m", "1h"] {
        all.push(mark("recorded", "5m", "5m") + &warm("4m30s", until));
    }
    for until in ["1h", "2h", "4h", "8h"] {
        all.push(mark("recorded", "1h", "5m") + &warm("55m", until));
    }
    all
}

/// Strategies that remove context.
fn rewritings() -> Vec<String> {
    let mut all = Vec::new();
    for over in [50_000, 75_000, 100_000, 150_000, 200_000] {
        let compact = format!("[[rewrite]]\ndo = 'compact'\nover = {over}\ncall = 'fork'\n");
        all.push(compact.clone() + "[[mark]]\nat = 'recorded'\nttl = '5m'\n");
        all.push(compact);
    }
    all.push("[[rewrite]]\ndo = 'compact'\nover = 50000\nidle = '5m'\n".to_owned());
    all.push("[[rewrite]]\ndo = 'prune'\nkeep = 20000\nidle = '5m'\n".to_owned());
    all
}

/// The cost of each strategy, in their order.
fn costs(strategies: &[String], logs: &Path) -> Vec<f64> {
    let scratch = Scratch::new();
    let write = |(number, rules): (usize, &String)| {
        let header = if rules.starts_with("version") {
            ""
        } else {
            "version = 1\n"
        };
        let file = scratch.file(&format!("s{number}.toml"), format!("{header}{rules}"));
        file.display().to_string()
    };
    let files: Vec<String> = strategies.iter().enumerate().map(write).collect();
    let result = json(&format!("compare --strategy {}", files.join(",")), logs);
    let cost = |place| number(&item(&result["rows"], "strategy", &format!("s{place}"))["usd"]);
    (0..strategies.len()).map(cost).collect()
}

/// Every other entry of a folder in each of two new ones.
fn halves(folder: &Path, scratch: &Scratch, most: usize) -> [PathBuf; 2] {
    let halves = ["seen", "unseen"].map(|name| scratch.path().join(name));
    let mut entries: Vec<_> = fs::read_dir(folder).unwrap().flatten().collect();
    entries.sort_by_key(fs::DirEntry::file_name);
    for (number, entry) in entries.iter().take(most).enumerate() {
        let half = &halves[number % 2];
        for file in walkdir::WalkDir::new(entry.path()).into_iter().flatten() {
            let copy = half.join(file.path().strip_prefix(folder).unwrap());
            if file.file_type().is_file() {
                fs::create_dir_all(copy.parent().unwrap()).unwrap();
                fs::copy(file.path(), copy).unwrap();
            }
        }
    }
    halves
}

/// Both choose on one half of the logs, and are priced on that half and on the other.
fn assert_no_grid_beats_the_search(folder: &Path, most: usize) {
    let scratch = Scratch::new();
    let [seen, unseen] = halves(folder, &scratch, most);
    let result = json("optimize --allow-rewrite", &seen);
    assert_eq!(list(&result["frontier"]).len(), 3);
    for (effect, grid) in [("none", markings()), ("removes", rewritings())] {
        let found = item(&result["frontier"], "effect", effect);
        let on_seen = costs(&grid, &seen);
        let best = (0..grid.len())
            .min_by(|&a, &b| on_seen[a].total_cmp(&on_seen[b]))
            .unwrap();
        let rivals = [
            found["strategy"].as_str().unwrap().to_owned(),
            grid[best].clone(),
        ];
        let on_unseen = costs(&rivals, &unseen);
        let pairs = [
            [number(&found["usd"]), on_seen[best]],
            [on_unseen[0], on_unseen[1]],
        ];
        println!("{effect}: search and grid, on the seen and the unseen half: {pairs:?}");
        for [searched, by_hand] in pairs {
            assert!(
                searched <= by_hand * 1.01,
                "{effect}: {pairs:?}\n{}\n{}",
                rivals[0],
                rivals[1]
            );
        }
    }
}

#[test]
#[ignore = "needs the real data"]
fn no_grid_beats_the_search_on_claude_code_logs() {
    assert_no_grid_beats_the_search(&real("logs/claude-code/projects"), usize::MAX);
}

/// The first 120 sessions only, since the tests run an unoptimised build.
#[test]
#[ignore = "needs the real data"]
fn no_grid_beats_the_search_on_kv_cache_tester_traces() {
    assert_no_grid_beats_the_search(&real("traces/kv-cache-tester"), 120);
}
