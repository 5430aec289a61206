//! The vendors' own SDKs through the proxy, in a network namespace that has only loopback.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use crate::support::*;

/// Records a script that makes this many calls, and checks its log against the server's bills.
fn assert_recorded(interpreter: &str, script: &str, calls: usize) {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let scratch = Scratch::new();
    let output = Command::new("unshare")
        .args(["--net", "--map-root-user", "python3", "-B"])
        .arg(root.join("tests/sdk/stand_in.py"))
        .args(["bills.json", env!("CARGO_BIN_EXE_cachereplay")])
        .args(["record", "-o", "calls.jsonl", "--", interpreter])
        .arg(root.join("tests/sdk").join(script))
        .current_dir(scratch.path())
        .env_clear()
        .env("PATH", env::var_os("PATH").unwrap())
        .env("HOME", scratch.path())
        .env("NODE_PATH", root.join("target/node/node_modules"))
        .output()
        .unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.success() && !said.contains("warning:"),
        "{said}"
    );
    let replies = String::from_utf8(output.stdout).unwrap();
    assert_eq!(replies, "Hello from the stand-in.\n".repeat(calls));

    let log = scratch.path().join("calls.jsonl");
    assert!(!fs::read_to_string(&log).unwrap().contains("dummy-key"));
    let totals = &json("cost --strict", log)["totals"];
    let bills = read_json(&scratch.path().join("bills.json"));
    assert_eq!(
        (list(&bills).len(), &totals["requests"]),
        (calls, &calls.into())
    );
    for kind in ["uncached", "read", "write_short", "output"] {
        let billed: f64 = list(&bills).iter().map(|bill| number(&bill[kind])).sum();
        assert!(billed > 0.0);
        assert_eq!(number(&totals["tokens"][kind]), billed, "{kind}");
    }
}

#[test]
#[ignore = "needs Python with `anthropic` and `openai`, and user namespaces"]
fn the_python_sdks_work_and_cost_equals_the_bills() {
    assert_recorded("python3", "through_record.py", 12);
}

#[test]
#[ignore = "needs Node with both SDKs in target/node, and user namespaces"]
fn the_typescript_sdks_work_and_cost_equals_the_bills() {
    assert_recorded("node", "through_record.cjs", 6);
}
