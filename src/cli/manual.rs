//! `tailcost completions` and `tailcost man`, both made from the command line's own definition.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use clap_complete::Shell;

use super::console;
use super::exit::Exit;
use crate::util::files;

#[derive(Args, Debug)]
#[command(after_help = "Example:
  tailcost completions bash > ~/.local/share/bash-completion/completions/tailcost")]
pub struct CompletionsArgs {
    /// The shell to complete for
    shell: Shell,
}

impl CompletionsArgs {
    pub fn run(&self, mut cli: clap::Command) -> Result<Exit> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut cli, "tailcost", &mut script);
        console::print(&String::from_utf8(script)?)?;
        Ok(Exit::Done)
    }
}

#[derive(Args, Debug)]
#[command(after_help = "Example:
  tailcost man --out ~/.local/share/man/man1")]
pub struct ManArgs {
    /// The folder for the pages
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

impl ManArgs {
    /// Writes the page of a command and those of its subcommands, each whole or not at all.
    fn write_pages(&self, command: &clap::Command) -> Result<()> {
        let page = clap_mangen::Man::new(command.clone());
        let mut text = Vec::new();
        page.render(&mut text)?;
        files::write(&self.out.join(page.get_filename()), &text)?;
        command.get_subcommands().filter(|inner| !inner.is_hide_set()).try_for_each(|inner| self.write_pages(inner))
    }

    pub fn run(&self, cli: clap::Command) -> Result<Exit> {
        files::make_folder(&self.out)?;
        let mut cli = cli.disable_help_subcommand(true);
        cli.build();
        self.write_pages(&cli)?;
        Ok(Exit::Done)
    }
}
