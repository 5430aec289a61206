//! Shell completions and man pages, both made from the arguments' own help.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::CommandFactory;
use clap_complete::Shell;

use super::{Cli, output};

/// Print the completion script of a shell
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cachereplay completions zsh > ~/.zfunc/_cachereplay")]
pub struct Completions {
    /// The shell
    shell: Shell,
}

impl Completions {
    pub fn run(self) -> Result<()> {
        // The script goes to memory first, since the generator panics where it cannot write.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "cachereplay", &mut script);
        output::print(|out| out.write_all(&script))
    }
}

/// Print the man page
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  cachereplay man | man -l -\n  \
    cachereplay man -o ~/.local/share/man/man1")]
pub struct Man {
    /// Write it to this folder instead, with a page for each command
    #[arg(short = 'o', long = "output", value_name = "FOLDER")]
    folder: Option<PathBuf>,
}

impl Man {
    pub fn run(self) -> Result<()> {
        let mut root = Cli::command().disable_help_subcommand(true);
        root.build();
        let Some(folder) = self.folder else {
            return output::print(|out| clap_mangen::Man::new(root).render(out));
        };
        fs::create_dir_all(&folder).with_context(|| format!("cannot make {}", folder.display()))?;
        root.get_subcommands()
            .chain([&root])
            .try_for_each(|command| {
                let page = clap_mangen::Man::new(command.clone());
                let path = folder.join(page.get_filename());
                let mut text = Vec::new();
                page.render(&mut text)?;
                fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))
            })
    }
}
