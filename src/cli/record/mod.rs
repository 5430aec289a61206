mod child;
mod console;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Result, bail};
use cachereplay::{Recorded, Recorder, Recording, RequestLog};
use child::Signals;
use console::Console;

use super::{input, output};

/// Record a program's calls through a local proxy. This is the one command that uses the network
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  \
    cachereplay record -o calls.jsonl -- python app.py\n  \
    cachereplay record -o after.jsonl --strategy best.toml -- python app.py\n  \
    cachereplay record -o calls.jsonl --port 8787")]
pub struct Args {
    /// The request log to add to
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Send every call here [default: what the vendor's base-URL variable holds, or else the vendor]
    #[arg(long, value_name = "URL")]
    upstream: Option<String>,
    /// The port on 127.0.0.1 [default: any that is free]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// Store hashes and sizes in place of the prompts' text
    #[arg(long)]
    no_text: bool,
    /// Change each call as this strategy would send it: a preset (see `strategies`) or a TOML file
    #[arg(long)]
    strategy: Option<String>,
    /// Names for the parts of the system prompt
    #[arg(long, value_name = "FILE")]
    layers: Option<PathBuf>,
    /// The program to run [default: serve until stopped]
    #[arg(last = true)]
    command: Vec<OsString>,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let recorder = self.recorder()?;
        // From here on, a signal ends the recording in good order.
        let signals = Signals::catch()?;
        let console = Arc::new(Console::new(!self.command.is_empty()));
        let shown = console.clone();
        let recording = recorder.start(move |notice| shown.show(notice))?;
        let code = match self.command.split_first() {
            Some((program, arguments)) => {
                for remark in recording.remarks() {
                    output::say(remark);
                }
                signals.run(program, arguments, recording.variables())?
            }
            None => {
                output::print(|out| out.write_all(settings(&recording).as_bytes()))?;
                signals.wait();
                ExitCode::SUCCESS
            }
        };
        let recorded = recording.stop();
        console.release();
        output::say(&recorded.to_string());
        self.say_next_step(&recorded);
        Ok(code)
    }

    fn say_next_step(&self, recorded: &Recorded) {
        if recorded.calls > recorded.unbilled {
            let log = self.output.display();
            output::say(&format!(
                "`cachereplay explain {log}` says what broke the cache."
            ));
        } else if recorded.calls + recorded.lost == 0 && !self.command.is_empty() {
            output::say(
                "Some clients ignore the base-URL variables. Without a command, `record` prints the setting for each.",
            );
        }
    }

    fn recorder(&self) -> Result<Recorder> {
        if self.output == Path::new("-") {
            bail!("the log must be a file, since stdout belongs to the program");
        }
        let strategy = self.strategy.as_deref().map(str::parse).transpose()?;
        let log = RequestLog::create(&self.output)?.keep_text(!self.no_text);
        let mut recorder = Recorder::new(log, input::catalog(&[])?).port(self.port.unwrap_or(0));
        if let Some(url) = &self.upstream {
            recorder = recorder.upstream(url);
        }
        if let Some(strategy) = strategy {
            recorder = recorder.strategy(strategy);
        }
        if let Some(path) = &self.layers {
            recorder = recorder.layers(path);
        }
        Ok(recorder)
    }
}

fn settings(recording: &Recording) -> String {
    let at = format!("http://{}", recording.address());
    let variables = recording.variables().into_iter();
    let variables: String = variables
        .map(|(name, url)| format!("  export {name}={url}\n"))
        .collect();
    let remarks = match recording.remarks() {
        [] => "Each call goes to its vendor: Anthropic, OpenAI or Google.".to_owned(),
        remarks => remarks.join("\n"),
    };
    format!(
        "\
Recording at {at} until Ctrl-C.
{remarks}

For the SDKs, Claude Code, aider and Gemini CLI (with an API key):
{variables}
Codex         openai_base_url = \"{at}/openai/v1\" in config.toml
OpenCode      provider.NAME.options.baseURL = \"{at}/anthropic/v1\"
pi            the provider's baseUrl in models.json = \"{at}/anthropic\"
OpenClaw      models.providers.NAME.baseUrl = \"{at}/anthropic\", and set cacheRetention
Hermes Agent  ANTHROPIC_BASE_URL as above, and the same as model.base_url

For OpenAI's models in OpenCode, pi or OpenClaw, use {at}/openai/v1.
"
    )
}
