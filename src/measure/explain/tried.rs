//! A user's own version of a hop: reading its file, assembling it, and proving that it takes every hop.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use nix::sys::resource::Resource;
use similar::{Algorithm, ChangeTag};

use crate::kernel::child;
use crate::kernel::external::ASSEMBLER;
use crate::measure::driver::replay::{ChainIndex, Failure, Replayed, Replayer};
use crate::model::{Hops, LoadIndex};
use crate::replay::assembled::Assembled;
use crate::replay::chain::Chain;
use crate::replay::function::Function;
use crate::replay::source::{self, Constants, INDEX, LAST, MARKER};
use crate::replay::thunks::TRAP;
use crate::util::digest::short_digest;
use crate::util::files;
use crate::util::monitor::Monitor;

/// An emitted file has 2 KB.
const MOST_SOURCE_BYTES: u64 = 1_000_000;
/// A few lines can make the assembler repeat without end, so it gets only this much.
const ASSEMBLER_LIMITS: [(Resource, u64); 4] = [
    (Resource::RLIMIT_CPU, 2),
    (Resource::RLIMIT_AS, 512 << 20),
    (Resource::RLIMIT_FSIZE, 8 << 20),
    (Resource::RLIMIT_CORE, 0),
];
/// For all the programs of a chain.
const LONGEST_ASSEMBLY: Duration = Duration::from_secs(20);
const MOST_COMPLAINTS: usize = 5;
/// This much of a file is held against the original, and this many of the differences are kept.
const MOST_STATEMENTS: usize = 1000;
const LONGEST_STATEMENT: usize = 96;
const MOST_CHANGES: usize = 40;
/// The names of the assembler's files in its scratch folder.
const SOURCE: &str = "tailcost-source.s";
const OBJECT: &str = "object.o";
const COMPLAINTS: &str = "complaints.txt";

pub struct SourceFile {
    name: String,
    pub text: String,
}

fn statements(text: &str) -> Vec<String> {
    let without_comments = text.lines().map(|line| line.split_once('#').map_or(line, |(statement, _)| statement));
    let spaced = without_comments.map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "));
    let short = spaced.map(|line| line.chars().take(LONGEST_STATEMENT).collect::<String>());
    short.filter(|line| !line.is_empty()).take(MOST_STATEMENTS).collect()
}

impl SourceFile {
    pub fn read(path: &Path) -> Result<SourceFile> {
        let name = path.display().to_string();
        let too_large = || format!("{name} is larger than the limit of 1 MB for a hop");
        ensure!(path.metadata().map_or(0, |metadata| metadata.len()) <= MOST_SOURCE_BYTES, too_large());
        let text = files::read_text(path)?;
        ensure!(text.len() as u64 <= MOST_SOURCE_BYTES, too_large());
        Ok(SourceFile { name, text })
    }

    pub(super) fn digest(&self) -> String {
        short_digest([&self.text])
    }

    /// The first lines that the file drops from `original` or adds to it. Comments and spacing do not count.
    pub(super) fn changes_from(&self, original: &str) -> Vec<String> {
        let (original, own) = (statements(original), statements(&self.text));
        let operations = similar::capture_diff_slices(Algorithm::Myers, &original, &own);
        let changes = operations.iter().flat_map(|operation| operation.iter_changes(&original, &own));
        let changed = changes.filter(|change| change.tag() != ChangeTag::Equal);
        let mut lines: Vec<String> = changed.map(|change| format!("{} {}", change.tag(), change.value())).collect();
        if lines.len() > MOST_CHANGES || own.len() == MOST_STATEMENTS {
            lines.truncate(MOST_CHANGES);
            lines.push("and more".to_owned());
        }
        lines
    }

    /// The assembler's errors, in the form that all others have.
    fn complaints(&self, folder: &Path) -> Result<String> {
        let printed = files::read(&folder.join(COMPLAINTS))?;
        let printed = String::from_utf8_lossy(&printed);
        let errors = printed.lines().filter(|line| line.to_lowercase().contains("error:")).take(MOST_COMPLAINTS);
        let errors: Vec<String> = errors
            .map(|line| match line.strip_prefix(SOURCE).and_then(|rest| rest.strip_prefix(':')) {
                Some(rest) if rest.starts_with(|c: char| c.is_ascii_digit()) => format!("line {rest}"),
                Some(rest) => rest.trim().to_owned(),
                None => line.to_owned(),
            })
            .collect();
        if errors.is_empty() {
            return Ok(
                "the assembler passed its limit of 2 s, 512 MB or 8 MB of output; look for .rept or .fill".to_owned()
            );
        }
        Ok(errors.join("\n").replace("Error: ", ""))
    }

    fn object(&self, folder: &Path, Constants { index, marker, is_last }: Constants) -> Result<Vec<u8>> {
        let mut command = ASSEMBLER.command()?;
        // A warning means that a value was cut short or an operand guessed, and then other code would be timed.
        command.args(["--64", "--gen-debug", "--fatal-warnings", "-o", OBJECT, SOURCE]).env("LC_ALL", "C");
        for (name, value) in [(INDEX, index), (MARKER, marker), (LAST, is_last.into())] {
            command.arg("--defsym").arg(format!("{name}={value}"));
        }
        child::limit(&mut command, &ASSEMBLER_LIMITS);
        let complaints = std::fs::File::create(folder.join(COMPLAINTS))?;
        command.current_dir(folder).stdin(Stdio::null()).stdout(Stdio::null()).stderr(complaints);
        if !command.status().context("cannot run the assembler")?.success() {
            bail!("{}", self.complaints(folder)?);
        }
        files::read(&folder.join(OBJECT))
    }

    fn programs(&self, original: &Chain, monitor: &dyn Monitor) -> Result<Vec<Assembled>> {
        let folder = files::scratch_folder("explain")?;
        files::write(&folder.path().join(SOURCE), format!("{}\n", self.text).as_bytes())?;
        let started = Instant::now();
        let mut programs = Vec::new();
        for index in original.program_indexes() {
            monitor.check_cancelled()?;
            ensure!(started.elapsed() < LONGEST_ASSEMBLY, "it takes over 20 s to assemble for the whole chain");
            programs.push(Assembled::read(&self.object(folder.path(), source::constants(original, index)?)?, index)?);
        }
        Ok(programs)
    }

    /// The chain that has this file's code in place of each program of `original`.
    pub(super) fn assemble(&self, original: &Chain, monitor: &dyn Monitor) -> Result<Chain> {
        let programs = self.programs(original, monitor).with_context(|| self.name.clone())?;
        let landings: Vec<usize> = programs.iter().map(|program| program.landing).collect();
        let mut chain = Chain { file: Some(self.name.clone()), ..original.clone() };
        for (index, program) in original.program_indexes().zip(programs) {
            chain.code.programs[index.0] = match original.next_of(index) {
                Some(next) => program.leading_to(next, landings[next.0] as i64),
                // The byte before a function is a trap.
                None => program.leading_to(index, -1),
            };
        }
        Ok(chain)
    }
}

/// The marker shows that a run got to the end, but a user's code could take a short cut there. So each position in turn
/// is filled with traps, and a run must then meet one.
pub(super) fn check_none_is_skipped(version: &Chain, original: &Chain) -> Result<()> {
    let mut by_position = BTreeMap::<u64, Vec<usize>>::new();
    for index in original.program_indexes() {
        by_position.entry(source::constants(original, index)?.index).or_default().push(index.0);
    }
    for (hop, programs) in by_position.values().rev().take(Hops::LONG.get() as usize).rev().enumerate() {
        let mut trapped = version.clone();
        for &program in programs {
            let main = &mut trapped.code.programs[program][0];
            *main = Function::of_bytes(vec![TRAP; main.bytes.len()]);
        }
        let long_run = Replayed { chain: ChainIndex(0), hops: Hops::LONG };
        match Replayer::of_one(&trapped)?.run(LoadIndex(0), long_run, 1, 1) {
            Err(error) if error.downcast_ref().is_some_and(Failure::is_trap) => {}
            Err(error) => return Err(error),
            Ok(_) => bail!(
                "{}: a run returns the last marker without taking hop {} of 32; each program must hop to the next",
                version.file.as_deref().unwrap_or_default(),
                hop + 1
            ),
        }
    }
    Ok(())
}
