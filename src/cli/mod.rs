//! The command line: a file for each subcommand, with its flags, a call into the library, and its output.

mod bisect;
mod bisect_flags;
mod bisect_step;
mod capture;
mod chain;
mod common;
mod compare;
mod console;
mod doctor;
mod elsewhere;
mod emitted;
mod entry;
mod example;
mod exit;
mod explain;
mod export;
mod fleet;
mod import;
mod in_guest;
mod inspect;
mod live;
mod manual;
mod matrix;
mod net;
mod object;
mod other_build;
mod overview;
mod profile;
#[cfg(test)]
mod reference;
mod report;
mod setup_file;
mod spread;
mod stored_command;
mod subjects;
mod syscall;
mod top;
mod top_screen;
mod trace;
mod tune;
mod values;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, anyhow};
use clap::error::{ContextKind, ContextValue};
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use self::console::Console;
use self::elsewhere::InnerCommand;
use self::exit::Exit;
use crate::remote::guest::init;
use crate::remote::job::Job;
use crate::util::error::NoFigure;
use crate::util::monitor::Monitor;
use crate::util::{files, text};

/// Measures what eBPF tail calls cost. With no command, it runs `chain`.
#[derive(Parser, Debug)]
#[command(
    name = "tailcost",
    version,
    max_term_width = 100,
    after_help = "Examples:
  sudo tailcost
  tailcost explain
  sudo tailcost profile pipeline.o

Exit status: 0 done, 1 a regression or a denied finding, 2 an error, 3 inconclusive, 130 interrupted."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand, Debug)]
enum Command {
    /// Measure chains of tail calls, and their alternatives, on this kernel
    Chain(chain::ChainArgs),
    /// Show a hop's machine code and where its time goes, for any kernel and with no root
    Explain(explain::ExplainArgs),
    /// Measure the spread of single runs: deviation, percentiles, histogram
    Spread(spread::SpreadArgs),
    /// Measure chains on a tracepoint, under real system calls
    Syscall(syscall::SyscallArgs),
    /// Measure chains under real traffic, between two network namespaces
    Net(net::NetArgs),
    /// Run a benchmark on other kernels and mitigations, in QEMU
    Matrix(matrix::MatrixArgs),
    /// Run a benchmark on real hosts, through Ansible
    Fleet(fleet::FleetArgs),
    /// Find the kernel or commit that changed a cost
    Bisect(bisect::BisectArgs),
    /// Compare results, and gate on regressions
    Compare(compare::CompareArgs),
    /// Draw results on one page that needs no network
    Report(report::ReportArgs),
    /// Write results in the formats of other tools
    Export(export::ExportArgs),
    /// Turn a table of figures into result files
    Import(import::ImportArgs),
    /// Show the tail calls in an object or a running program, and what to do about them
    Inspect(inspect::InspectArgs),
    /// Time your own chain, down to its programs, lines, helpers and maps
    Profile(profile::ProfileArgs),
    /// Measure what your chain would gain from direct hops, and show the C to write
    Tune(tune::TuneArgs),
    /// List every chain on this machine, with the CPU time of each of its programs
    Top(top::TopArgs),
    /// Say what this machine can measure, and how to mend what it cannot
    Doctor(doctor::DoctorArgs),
    /// Print the source of an example chain, to try the other commands on
    Example(example::ExampleArgs),
    /// Print a script that completes tailcost's arguments in a shell
    Completions(manual::CompletionsArgs),
    /// Write the manual pages
    Man(manual::ManArgs),
    #[command(hide = true)]
    InGuest(in_guest::InGuestArgs),
    #[command(hide = true)]
    Capture(capture::CaptureArgs),
}

impl Command {
    /// `words` are what this command was parsed from.
    fn run(&mut self, words: &[OsString], console: &Console) -> Result<Exit> {
        self.settle();
        let inputs = self.inputs();
        if let Some(output) = self.output() {
            output.command = stored_command::of(words, Cli::command());
            if let Some(path) = &output.output {
                files::check_apart(path, &inputs)?;
            }
        }
        match self {
            Command::Chain(args) => args.run(console),
            Command::Explain(args) => {
                args.command = stored_command::of(words, Cli::command());
                args.run(console)
            }
            Command::Capture(args) => args.run(console),
            Command::Matrix(args) => args.run(console, parse_inner),
            Command::Compare(args) => args.run(),
            Command::Report(args) => args.run(console),
            Command::Export(args) => args.run(),
            Command::Import(args) => args.run(),
            Command::Inspect(args) => args.run(),
            Command::Profile(args) => args.run(console),
            Command::Tune(args) => args.run(console),
            Command::Top(args) => args.run(console),
            Command::Spread(args) => args.run(console),
            Command::Syscall(args) => args.run(console),
            Command::Net(args) => args.run(console),
            Command::Fleet(args) => args.run(console, parse_inner),
            Command::Bisect(args) => args.run(console, parse_inner),
            Command::Doctor(args) => args.run(),
            Command::Example(args) => args.run(),
            Command::Completions(args) => args.run(Cli::command()),
            Command::Man(args) => args.run(Cli::command()),
            Command::InGuest(args) => args.run(console, parse_inner),
        }
    }

    /// Decides what clap cannot.
    fn settle(&mut self) {
        match self {
            Command::Profile(args) => args.settle(),
            Command::Tune(args) => args.settle(),
            _ => {}
        }
    }

    /// The output flags of a benchmark. The other commands have none.
    fn output(&mut self) -> Option<&mut common::OutputArgs> {
        match self {
            Command::Chain(args) => Some(&mut args.output),
            Command::Spread(args) => Some(&mut args.output),
            Command::Syscall(args) => Some(&mut args.output),
            Command::Net(args) => Some(&mut args.output),
            Command::Profile(args) => Some(&mut args.output),
            Command::Tune(args) => Some(&mut args.output),
            _ => None,
        }
    }

    /// The files that a benchmark reads.
    fn inputs(&self) -> Vec<PathBuf> {
        match self {
            Command::Profile(args) => args.inputs(),
            Command::Tune(args) => args.inputs(),
            Command::Spread(args) => args.inputs(),
            Command::Net(args) => args.inputs(),
            Command::Syscall(args) => args.inputs(),
            _ => Vec::new(),
        }
    }

    /// What must travel for this command, which was parsed from `words`, to run elsewhere.
    fn job(&self, words: &[String]) -> Result<Job> {
        match self {
            Command::Profile(args) => args.job(words),
            Command::Tune(args) => args.job(words),
            Command::Spread(args) => args.job(words),
            Command::Syscall(args) => args.job(words),
            Command::Net(args) => args.job(words),
            Command::Chain(args) => Ok(Job { chain: args.replayable(), ..Job::new(words, &[])? }),
            _ => Job::new(words, &[]),
        }
    }
}

/// Puts clap's suggestion in the words that all other unknown names get.
fn with_did_you_mean(mut error: clap::Error) -> clap::Error {
    let kinds = [ContextKind::SuggestedValue, ContextKind::SuggestedArg, ContextKind::SuggestedSubcommand];
    let nearest = match kinds.into_iter().find_map(|kind| error.remove(kind)) {
        Some(ContextValue::Strings(mut nearest_last)) => nearest_last.pop(),
        Some(name) => Some(name.to_string()),
        None => nearest_value(&error),
    };
    if let Some(nearest) = nearest {
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![format!("did you mean {nearest}?").into()]));
    }
    error
}

/// clap suggests nothing for a short value with two letters swapped.
fn nearest_value(error: &clap::Error) -> Option<String> {
    let ContextValue::Strings(values) = error.get(ContextKind::ValidValue)? else { return None };
    let typed = error.get(ContextKind::InvalidValue)?.to_string();
    text::nearest_alike(&typed, values.iter().map(String::as_str)).map(str::to_owned)
}

fn parse_inner(words: &[String]) -> Result<InnerCommand> {
    let cli = Cli::try_parse_from(std::iter::once("tailcost").chain(words.iter().map(String::as_str)));
    let mut cli = cli.map_err(with_did_you_mean).map_err(|error| {
        anyhow!("in the command after --: {}", error.to_string().trim().trim_start_matches("error: "))
    })?;
    cli.command.settle();
    Ok(InnerCommand { job: cli.command.job(words)?, output: cli.command.output().cloned() })
}

fn parse(words: &[OsString]) -> Result<Cli, clap::Error> {
    Cli::from_arg_matches(&overview::grouped(Cli::command()).try_get_matches_from(words)?)
}

/// The process's arguments. If they name no command, `chain` is put in.
fn arguments() -> Vec<OsString> {
    let mut words: Vec<OsString> = std::env::args_os().collect();
    let lacks_command = match words.get(1).map(|word| word.to_str()) {
        None => true,
        Some(None | Some("-h" | "--help" | "-V" | "--version")) => false,
        Some(Some(first)) => first.starts_with('-'),
    };
    if lacks_command {
        // A process can be started with no arguments at all, not even its name.
        words.insert(words.len().min(1), "chain".into());
    }
    words
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    if init::is_init() {
        init::run();
    }
    let words = arguments();
    let mut cli = match parse(&words).map_err(with_did_you_mean) {
        Ok(cli) => cli,
        // git would take the usual status for a verdict on the commit.
        Err(error) if error.use_stderr() && words.get(1..3).is_some_and(|command| command == ["bisect", "step"]) => {
            let _ = error.print();
            return Exit::StopBisecting.into();
        }
        Err(error) => error.exit(),
    };
    let console = Console::default();
    let exit = match cli.command.run(&words[1..], &console) {
        Ok(exit) => exit,
        Err(_) if console.is_cancelled() => Exit::Interrupted,
        Err(error) => {
            console::error(&error);
            if error.is::<NoFigure>() { Exit::Inconclusive } else { Exit::Error }
        }
    };
    exit.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_is_under_one_question() {
        let mut root = Cli::command();
        root.build();
        let mut shown: Vec<&str> =
            root.get_subcommands().filter(|command| !command.is_hide_set()).map(clap::Command::get_name).collect();
        let mut grouped = overview::QUESTIONS.map(|(_, names)| names).concat();
        shown.sort_unstable();
        grouped.sort_unstable();
        assert_eq!(grouped, shown);
    }

    #[test]
    fn the_stored_command_loses_the_folders_of_paths_and_nothing_else() {
        for (typed, stored) in [
            ("profile /a/b.o --packet=/a/c --vs ../d.o -o /e/f", "profile b.o --packet=c --vs d.o -o f"),
            ("profile --label a/b --set x=c/d/ a/b", "profile --label a/b --set x=c/d/ b"),
            (
                "profile --label=a/b --expect-return -1 --json -- /a/b.o",
                "profile --label=a/b --expect-return -1 --json -- b.o",
            ),
            ("profile --pinned /sys/fs/bpf/a -d2 -o=/b/c", "profile --pinned a -d2 -o=c"),
            ("syscall -qo/a/b=c --label ./", "syscall -qob=c --label ./"),
            ("syscall -qo /a/b", "syscall -qo b"),
            ("net --object=/a/b=c.o --output /d/e", "net --object=b=c.o --output e"),
        ] {
            let words: Vec<OsString> = typed.split(' ').map(OsString::from).collect();
            Cli::try_parse_from([OsString::from("tailcost")].iter().chain(&words)).unwrap();
            assert_eq!(stored_command::of(&words, Cli::command()).join(" "), stored);
        }
    }
}
