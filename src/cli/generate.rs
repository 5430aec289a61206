use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use cachereplay::{Sample, Ttl};

use super::{input, output};

/// Write synthetic samples of traffic
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  cachereplay generate\n  cachereplay generate coding-agent --seed 7 --ttl 1h -o /tmp/samples"
)]
pub struct Args {
    /// Which samples [default: all]
    #[arg(value_parser = input::samples())]
    samples: Vec<Sample>,
    /// The folder to write to
    #[arg(short, long, value_name = "FOLDER", default_value = "datasets")]
    output: PathBuf,
    /// The same seed gives the same traffic
    #[arg(long, default_value_t = Sample::SEED)]
    seed: u64,
    /// The TTL under which the traffic is billed
    #[arg(long, default_value = "5m")]
    ttl: Ttl,
}

impl Args {
    pub fn run(self) -> Result<()> {
        fs::create_dir_all(&self.output)
            .with_context(|| format!("cannot create {}", self.output.display()))?;
        for sample in if self.samples.is_empty() {
            Sample::ALL
        } else {
            &self.samples
        } {
            let path = sample.save(&self.output, self.seed, self.ttl)?;
            output::say(&format!("Wrote {}", path.display()));
        }
        Ok(())
    }
}
