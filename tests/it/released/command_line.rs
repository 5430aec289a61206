//! Its commands, flags and JSON keys.

use std::collections::BTreeSet;
use std::fs;

use serde_json::Value;

use super::DATA;
use crate::support::command;

/// Whether a command knows an argument, even if it then asks for a value or another argument.
fn knows(name: &str, argument: &str) -> bool {
    let output = command().args([name, argument, "--help"]).output().unwrap();
    let complaint = String::from_utf8(output.stderr).unwrap();
    complaint.is_empty() || complaint.contains("a value is required")
}

#[test]
fn every_command_flag_and_named_value_remains() {
    assert!(!knows("costs", "--json"));
    assert!(!knows("cost", "--jsonl"));
    assert!(!knows("cost", "--by=decade"));
    for line in fs::read_to_string(format!("{DATA}/flags.txt"))
        .unwrap()
        .lines()
    {
        let (name, arguments) = line.split_once(' ').unwrap();
        for argument in arguments.split(' ') {
            assert!(knows(name, argument), "{name} {argument}");
        }
    }
}

fn add_paths(value: &Value, path: String, paths: &mut BTreeSet<String>) {
    for (key, inner) in value.as_object().into_iter().flatten() {
        add_paths(inner, format!("{path}.{key}"), paths);
    }
    for item in value.as_array().into_iter().flatten() {
        add_paths(item, format!("{path}[]"), paths);
    }
    paths.insert(path);
}

#[test]
fn every_json_key_remains() {
    let mut lost = Vec::new();
    for block in fs::read_to_string(format!("{DATA}/json-keys.txt"))
        .unwrap()
        .split("\n\n")
    {
        let (runs, keys): (Vec<&str>, Vec<&str>) =
            block.lines().partition(|line| line.starts_with('$'));
        let mut paths = BTreeSet::new();
        for run in &runs {
            let output = command()
                .args(run.split(' ').skip(1))
                .arg("--json")
                .output()
                .unwrap();
            let result = serde_json::from_slice(&output.stdout)
                .unwrap_or_else(|_| panic!("{run}: {}", String::from_utf8_lossy(&output.stderr)));
            add_paths(&result, String::new(), &mut paths);
        }
        let missing = keys.into_iter().filter(|&key| !paths.contains(key));
        lost.extend(missing.map(|key| format!("{}: {key}", runs[0])));
    }
    assert!(lost.is_empty(), "{lost:#?}");
}
