//! The command as a server, for a test or a benchmark to send calls through.

use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, mpsc};
use std::thread;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

pub struct Running {
    pub address: SocketAddr,
    pub child: Child,
    /// The lines of stderr. They are taken as they come, so that the command never waits for a reader.
    said: Mutex<mpsc::Receiver<String>>,
}

/// `record`, with no variable of this machine, and with `upstream` as the only place to send a call.
pub fn record(log: &Path, upstream: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_cachereplay"));
    let home = Path::new(env!("CARGO_TARGET_TMPDIR")).join("no-home");
    command.env_clear().env("HOME", home);
    command
        .args(["record", "--upstream", upstream, "-o"])
        .arg(log);
    command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    command
}

impl Running {
    /// Returns once the first line of the command's output has shown the address.
    pub fn start(command: &mut Command) -> Running {
        let mut child = command.spawn().unwrap();
        let stderr = BufReader::new(child.stderr.take().unwrap());
        let (say, said) = mpsc::channel();
        thread::spawn(move || {
            stderr
                .lines()
                .try_for_each(|line| say.send(line.unwrap() + "\n"))
        });
        let mut line = String::new();
        let mut stdout = BufReader::new(child.stdout.as_mut().unwrap());
        stdout.read_line(&mut line).unwrap();
        let Some((_, rest)) = line.split_once("http://") else {
            panic!("{:?}: {}", child.wait(), String::from_iter(said));
        };
        Running {
            address: rest.split([' ', '/']).next().unwrap().parse().unwrap(),
            child,
            said: Mutex::new(said),
        }
    }

    /// Waits for the next line of stderr, if there is to be one.
    pub fn next_line(&self) -> Option<String> {
        let said = self.said.lock().unwrap();
        match said.recv_timeout(Duration::from_secs(60)) {
            Err(mpsc::RecvTimeoutError::Timeout) => panic!("the command says nothing"),
            line => line.ok(),
        }
    }

    /// Sends a signal, and gives the exit code and the rest of stderr.
    pub fn end_by(mut self, signal: Signal) -> (Option<i32>, String) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
        let said = std::iter::from_fn(|| self.next_line()).collect();
        (self.child.wait().unwrap().code(), said)
    }

    /// Interrupts it, and gives the rest of stderr.
    pub fn stop(self) -> String {
        let (code, said) = self.end_by(Signal::INT);
        assert_eq!(code, Some(0), "{said}");
        said
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // After a test has passed there is nothing left to end.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
