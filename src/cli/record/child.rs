//! Running the recorded program, and outliving the signals that are meant for it.

use std::ffi::{OsStr, OsString};
use std::process::{ExitCode, ExitStatus};
use std::{env, io};

use anyhow::{Context, Result};
use system::Listener;
use tokio::process::Command;
use tokio::runtime::{self, Runtime};

pub struct Signals {
    listener: Listener,
    runtime: Runtime,
}

impl Signals {
    pub fn catch() -> io::Result<Signals> {
        let runtime = runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let listener = runtime.block_on(async { Listener::new() })?;
        Ok(Signals { listener, runtime })
    }

    pub fn wait(mut self) {
        self.runtime.block_on(self.listener.next());
    }

    /// Runs a program to its end, which is its own to decide, and gives its exit code.
    pub fn run(
        mut self,
        program: &OsStr,
        arguments: &[OsString],
        variables: Vec<(&str, String)>,
    ) -> Result<ExitCode> {
        let mut command = Command::new(program);
        command.args(arguments).envs(variables).envs(no_proxy());
        let status: io::Result<ExitStatus> = self.runtime.block_on(async {
            let mut child = command.spawn()?;
            loop {
                tokio::select! {
                    status = child.wait() => return status,
                    signal = self.listener.next() => system::pass_on(signal, &child),
                }
            }
        });
        let status = status.with_context(|| format!("cannot run {}", program.display()))?;
        let code = status.code().or(system::code_of_signal(status));
        Ok(code
            .and_then(|code| u8::try_from(code).ok())
            .map_or(ExitCode::FAILURE, ExitCode::from))
    }
}

/// Keeps the program from sending its calls to the recorder through a proxy that is set for the
/// network. The recorder's own calls still take that one.
fn no_proxy() -> [(&'static str, String); 2] {
    [["NO_PROXY", "no_proxy"], ["no_proxy", "NO_PROXY"]].map(|names| {
        let held = names.iter().find_map(|name| env::var(name).ok());
        let hosts = match held.as_deref() {
            None | Some("") => "127.0.0.1".to_owned(),
            Some("*") => "*".to_owned(),
            Some(hosts) => format!("{hosts},127.0.0.1"),
        };
        (names[0], hosts)
    })
}

#[cfg(unix)]
mod system {
    use std::io;
    use std::os::unix::process::ExitStatusExt;
    use std::process::ExitStatus;

    use rustix::process::{Pid, Signal, getpgrp, kill_process};
    use rustix::termios::tcgetpgrp;
    use tokio::process::Child;
    use tokio::signal::unix::{self, SignalKind, signal};

    /// A hang-up is left alone, so that `nohup` still shields both programs from it.
    pub struct Listener([unix::Signal; 2]);

    impl Listener {
        pub fn new() -> io::Result<Listener> {
            Ok(Listener([
                signal(SignalKind::interrupt())?,
                signal(SignalKind::terminate())?,
            ]))
        }

        pub async fn next(&mut self) -> Signal {
            let [interrupt, terminate] = &mut self.0;
            tokio::select! {
                _ = interrupt.recv() => Signal::INT,
                _ = terminate.recv() => Signal::TERM,

            }
        }
    }

    pub fn pass_on(signal: Signal, child: &Child) {
        // The terminal sends Ctrl-C to the program too, and many take a second one as an order to quit.
        let terminal = std::fs::File::open("/dev/tty");
        let is_in_foreground = terminal.is_ok_and(|it| tcgetpgrp(it) == Ok(getpgrp()));
        if !(signal == Signal::INT && is_in_foreground)
            && let Some(pid) = child.id().and_then(|id| Pid::from_raw(id as i32))
        {
            // It fails only if the program has just ended.
            let _ = kill_process(pid, signal);
        }
    }

    /// The code that a shell gives for a program that a signal ended.
    pub fn code_of_signal(status: ExitStatus) -> Option<i32> {
        status.signal().map(|number| 128 + number)
    }
}

/// Windows sends Ctrl-C to every process of the console, and has no other signal to pass on.
#[cfg(windows)]
mod system {
    pub struct Listener(tokio::signal::windows::CtrlC);

    impl Listener {
        pub fn new() -> std::io::Result<Listener> {
            tokio::signal::windows::ctrl_c().map(Listener)
        }

        pub async fn next(&mut self) -> Option<()> {
            self.0.recv().await
        }
    }

    pub fn pass_on(_: Option<()>, _: &tokio::process::Child) {}

    pub fn code_of_signal(_: std::process::ExitStatus) -> Option<i32> {
        None
    }
}
