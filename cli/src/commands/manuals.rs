//! Man pages and shell completions, made from the definition of the command line.

use anyhow::{Context, Result};
use clap::CommandFactory;
use clap_complete::Shell;
use std::fs::{self, File};
use std::path::PathBuf;

const COMPLETIONS: [(Shell, &str, &str); 3] = [
    (Shell::Bash, "bash-completion/completions", "hunkgc"),
    (Shell::Zsh, "zsh/site-functions", "_hunkgc"),
    (Shell::Fish, "fish/vendor_completions.d", "hunkgc.fish"),
];

/// Writes man pages and shell completions, laid out as in a prefix's share directory
#[derive(clap::Args)]
pub struct Arguments {
    share: PathBuf,
}

pub fn execute(Arguments { share }: Arguments) -> Result<u8> {
    let directory = |name| fs::create_dir_all(share.join(name)).map(|()| share.join(name));
    let write = || {
        clap_mangen::generate_to(super::Arguments::command(), directory("man/man1")?)?;
        COMPLETIONS.into_iter().try_for_each(|(shell, place, name)| {
            let mut file = File::create(directory(place)?.join(name))?;
            clap_complete::generate(shell, &mut offered(), "hunkgc", &mut file);
            std::io::Result::Ok(())
        })
    };
    write().with_context(|| format!("cannot write into {}", share.display())).map(|()| 0)
}

/// The command without its hidden subcommands, which completions would offer.
fn offered() -> clap::Command {
    let whole = super::Arguments::command();
    let shown = whole.get_subcommands().filter(|subcommand| !subcommand.is_hide_set()).cloned();
    clap::Command::new("hunkgc").version(env!("CARGO_PKG_VERSION")).subcommands(shown)
}
