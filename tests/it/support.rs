//! Running the command away from this machine's own logs.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use assert_cmd::Command;
use serde_json::Value;
use tempfile::TempDir;

/// The command, with an empty home and none of the agents' folder variables.
pub fn command() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_cachereplay"));
    command
        .env_clear()
        .env(
            "HOME",
            Path::new(env!("CARGO_TARGET_TMPDIR")).join("no-home"),
        )
        .env("TZ", "UTC");
    command.current_dir(env!("CARGO_MANIFEST_DIR"));
    command
}

pub struct Run {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

/// Runs `words`, split at spaces, on `path`.
pub fn run(words: &str, path: impl AsRef<OsStr>) -> Run {
    let output = command().args(words.split(' ')).arg(path).output().unwrap();
    Run {
        code: output.status.code().unwrap(),
        stdout: String::from_utf8(output.stdout).unwrap(),
        stderr: String::from_utf8(output.stderr).unwrap(),
    }
}

/// The JSON of a run that must succeed.
pub fn json(words: &str, path: impl AsRef<OsStr>) -> Value {
    let (name, rest) = words.split_once(' ').unwrap_or((words, ""));
    let run = run(format!("{name} --json {rest}").trim_end(), path);
    assert_eq!(run.code, 0, "{}", run.stderr);
    serde_json::from_str(&run.stdout).unwrap()
}

/// The message of a run that must exit 2.
pub fn refusal(words: &str, path: impl AsRef<OsStr>) -> String {
    let run = run(words, path);
    assert_eq!((run.code, &*run.stdout), (2, ""), "{}", run.stderr);
    run.stderr
}

pub fn number(value: &Value) -> f64 {
    value
        .as_f64()
        .unwrap_or_else(|| panic!("{value} is no number"))
}

pub fn list(value: &Value) -> &[Value] {
    value
        .as_array()
        .unwrap_or_else(|| panic!("{value} is no list"))
}

/// The item of a list whose `key` is `name`.
pub fn item<'a>(items: &'a Value, key: &str, name: &str) -> &'a Value {
    list(items)
        .iter()
        .find(|item| item[key] == name)
        .unwrap_or_else(|| panic!("no {name} in {items}"))
}

/// The message of the warning with this code.
pub fn warning<'a>(result: &'a Value, code: &str) -> &'a str {
    item(&result["warnings"], "code", code)["message"]
        .as_str()
        .unwrap()
}

#[track_caller]
pub fn assert_near(actual: f64, expected: f64, share: f64) {
    assert!(
        (actual - expected).abs() <= expected.abs() * share,
        "{actual} is not within {share} of {expected}"
    );
}

/// A folder that is removed after the test.
pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Scratch {
        Scratch(TempDir::new().unwrap())
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn file(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    /// A file with a line for each value.
    pub fn lines(&self, name: &str, lines: impl IntoIterator<Item = Value>) -> PathBuf {
        self.file(
            name,
            lines
                .into_iter()
                .map(|line| format!("{line}\n"))
                .collect::<String>(),
        )
    }
}

pub fn sample(name: &str) -> PathBuf {
    existing(&format!("datasets/{name}.jsonl"))
}

/// A path under the unpacked real data, such as `logs/codex`.
pub fn real(path: &str) -> PathBuf {
    existing(&format!("target/real/{path}"))
}

/// A path in the folder that holds the real data's archives and expected results.
pub fn shared(path: &str) -> PathBuf {
    existing(&format!("../shared/{path}"))
}

pub fn read_json(path: &Path) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

fn existing(relative: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(relative);
    assert!(path.exists(), "{relative} is missing");
    path
}
