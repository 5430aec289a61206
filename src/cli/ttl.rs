use anyhow::Result;
use cachereplay::By;

use super::input::{Destination, Input, one_of};
use super::output::{Output, Plot};

/// 5m, 1h, a mix, or keep-alive pings?
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  cachereplay ttl --since 2026-06-01\n  cachereplay ttl logs/ --by project --plot ttl.svg"
)]
pub struct Args {
    /// Also advise on each of these groups
    #[arg(long, value_delimiter = ',', default_value = "agent", value_parser = one_of(By::ALL))]
    by: Vec<By>,
    #[command(flatten)]
    destination: Destination,
    #[command(flatten)]
    plot: Plot,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    input: Input,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let mut advice = self
            .destination
            .load(&self.input)?
            .analysis()
            .ttl(&self.by)?;
        self.plot.save(&mut advice)?;
        self.output.show(&advice)
    }
}
