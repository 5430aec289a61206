//! Running a program under the recorder.

use std::process::Output;

use rustix::process::Signal;

use super::*;

fn shell(log: &Log, script: &str) -> std::process::Command {
    let mut command = record(&log.path, &format!("http://{}", plain_server()));
    command.args(["--", "/bin/sh", "-c", script]);
    command
}

fn refused(output: Output) -> String {
    assert_eq!(output.status.code(), Some(2));
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn the_programs_exit_code_is_kept() {
    let log = Log::new();
    for (script, code) in [("exit 0", 0), ("exit 7", 7), ("kill -KILL $$", 128 + 9)] {
        assert_eq!(
            shell(&log, script).output().unwrap().status.code(),
            Some(code)
        );
    }
}

#[test]
fn the_program_gets_the_variables_and_all_of_stdout() {
    let log = Log::new();
    let mut command = shell(&log, "echo $ANTHROPIC_BASE_URL $OPENAI_BASE_URL $no_proxy");
    let output = command.env("NO_PROXY", "intranet").output().unwrap();
    let printed = String::from_utf8(output.stdout).unwrap();
    let (proxy, _) = printed.split_once("/anthropic").unwrap();
    assert!(proxy.starts_with("http://127.0.0.1:"));
    assert_eq!(
        printed,
        format!("{proxy}/anthropic {proxy}/openai/v1 intranet,127.0.0.1\n")
    );
}

#[test]
fn azures_variable_is_taken_over_and_openais_are_not_introduced() {
    let log = Log::new();
    let script = "echo $AZURE_OPENAI_ENDPOINT $OPENAI_BASE_URL $OPENAI_API_BASE";
    let azure = format!("http://{}", plain_server());
    let output = shell(&log, script)
        .env("AZURE_OPENAI_ENDPOINT", azure)
        .output()
        .unwrap();
    let printed = String::from_utf8(output.stdout).unwrap();
    assert!(printed.ends_with("/azure\n"), "{printed}");
    let said = String::from_utf8(output.stderr).unwrap();
    assert_has(&said, "Every call goes to http://127.0.0.1:");
    assert_has(&said, "OPENAI_BASE_URL stays unset");
}

#[test]
fn a_signal_goes_to_the_program_which_ends_as_it_likes() {
    let log = Log::new();
    let script = "trap 'exit 9' TERM; echo $ANTHROPIC_BASE_URL; while :; do /bin/sleep 0.1; done";
    let proxy = Running::start(&mut shell(&log, script));
    call(&proxy, POST, REQUEST);
    let (code, said) = proxy.end_by(Signal::TERM);
    assert_eq!((code, log.lines().len()), (Some(9), 1), "{said}");
}

#[test]
fn what_cannot_work_is_refused_at_once() {
    let log = Log::new();
    let upstream = plain_server();
    let url = format!("http://{upstream}");
    let with =
        |arguments: &[&str]| refused(record(&log.path, &url).args(arguments).output().unwrap());
    assert_has(
        &with(&["--", "/no/such/program"]),
        "cannot run /no/such/program",
    );
    assert_has(
        &with(&["--port", &upstream.port().to_string()]),
        "cannot listen on port",
    );
    assert_has(&with(&["--strategy", "hindsight"]), "hindsight");
    assert_has(&with(&["--layers", "no-such.toml"]), "no-such.toml");

    let said = refused(record(&log.path, "localhost:1/SECRET").output().unwrap());
    assert_has(&said, "must be a URL that begins with http");
    assert!(!said.contains("SECRET"));
    let missing = log.scratch.path().join("missing/calls.jsonl");
    assert_has(
        &refused(record(&missing, &url).output().unwrap()),
        "cannot write",
    );
}
