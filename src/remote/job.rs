//! A command to run elsewhere, with the files that it names.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::named_file::NamedFile;
use crate::kernel::external::ExternalProgram;
use crate::kernel::host;
use crate::kernel::map::is_pin;
use crate::measure::chain;
use crate::model::Memory;
use crate::target::settings::file::SetupFile;
use crate::util::digest::digest;
use crate::util::files;
use crate::util::text::{FileNames, distinct};

/// With this environment variable set, tailcost prints an error without the tag `error:`. It is set for every job,
/// since the tailcost that sent the job quotes the message within an error of its own.
pub const UNTAGGED_ERRORS: &str = "TAILCOST_UNTAGGED_ERRORS";

/// A copy's folder is named by this many digits of its digest, which keeps apart a command's few files of one name.
const FOLDER_DIGITS: usize = 8;

#[derive(Clone, Default)]
pub struct Job {
    /// These are tailcost's arguments. They name files relative to the folder that it runs in.
    pub arguments: Vec<String>,
    /// The files that the arguments name, under those relative paths.
    pub files: Vec<NamedFile>,
    /// The other programs that the command runs.
    pub helpers: Vec<ExternalProgram>,
    /// How many of the last arguments are a command of the user's, after a `--` of their own.
    pub command_words: usize,
    /// The programs of this machine that a guest must be given.
    pub programs: Vec<PathBuf>,
    /// Whether it reads the maps of a running program, which a guest has none of.
    pub reads_running_maps: bool,
    /// The kernel modules that a guest needs, if they are not built in.
    pub modules: &'static [&'static str],
    /// The command's `--max-memory`.
    pub max_memory: Option<Memory>,
    /// What the command asks for, if it is a `chain` that replay can stand in for.
    pub chain: Option<chain::Options>,
}

impl Job {
    /// Reads the `inputs`, and points the words that name them to their copies.
    pub fn new(words: &[String], inputs: &[PathBuf]) -> Result<Job> {
        let mut job = Job { arguments: words.to_vec(), ..Job::default() };
        for input in distinct(inputs) {
            let copy = job.carry(input, files::read(input)?);
            job.replace_path(&input.to_string_lossy(), &copy);
        }
        Ok(job)
    }

    /// Adds a file, and gives the path of its copy.
    fn carry(&mut self, path: &Path, bytes: Vec<u8>) -> String {
        let name = FileNames::default().stem_for(&files::name_of(path));
        let copy = format!("files/{}/{name}", &digest([&bytes])[..FOLDER_DIGITS]);
        if self.files.iter().all(|file| file.name != copy) {
            self.files.push(NamedFile { name: copy.clone(), bytes });
        }
        copy
    }

    /// Adds a set-up file, and the files that it names. A pinned map is that of the machine where the job runs.
    pub fn add_setup_file(&mut self, path: &Path) -> Result<()> {
        let text = SetupFile::read(path)?.text_with_paths(|named| {
            self.reads_running_maps |= is_pin(named);
            if is_pin(named) {
                return Ok(None);
            }
            let bytes = files::read(named).with_context(|| format!("in {}", path.display()))?;
            // Every copy is two folders deep.
            Ok(Some(format!("../../{}", self.carry(named, bytes))))
        })?;
        let copy = self.carry(path, text.into_bytes());
        self.replace_path(&path.to_string_lossy(), &copy);
        Ok(())
    }

    /// Adds a flag of tailcost's own, which must come before any `--`.
    pub fn add_flag(&mut self, flag: &str) {
        let end = self.arguments.iter().position(|word| word == "--").unwrap_or(self.arguments.len());
        self.arguments.insert(end, flag.to_owned());
    }

    /// Readies it for a guest, which has only what it is given. `helpers` are the programs that the user gives it.
    pub fn for_guest(mut self, helpers: &[PathBuf]) -> Result<Job> {
        ensure!(
            !self.reads_running_maps,
            "a guest has no running maps to copy; save each with `bpftool -j map dump`, and name the files with `from`"
        );
        let start = self.arguments.len() - self.command_words;
        let Some(program) = self.arguments.get_mut(start) else { return Ok(self) };
        let name = files::name_of(Path::new(program));
        if helpers.iter().all(|helper| files::name_of(helper) != name) {
            let path = if program.contains('/') { Some(PathBuf::from(&program)) } else { host::find_program(program) };
            self.programs.push(path.with_context(|| format!("there is no {program} here to carry into the guest"))?);
        }
        *program = name;
        Ok(self)
    }

    /// Replaces a path where it is a whole argument, or the value in `--flag=PATH`.
    fn replace_path(&mut self, path: &str, replacement: &str) {
        // The first word is the subcommand, even if a file has its name.
        for word in self.arguments.iter_mut().skip(1) {
            let Some(flag) = word.strip_suffix(path) else { continue };
            if flag.is_empty() || (flag.starts_with("--") && flag.ends_with('=')) {
                *word = format!("{flag}{replacement}");
            }
        }
    }

    pub fn digest(&self) -> String {
        let mut parts: Vec<&[u8]> = self.arguments.iter().map(String::as_bytes).collect();
        for file in &self.files {
            parts.push(&file.bytes);
        }
        digest(parts)
    }
}
