//! A command to run elsewhere, with the files that it names.

use std::path::PathBuf;

use anyhow::Result;

use crate::kernel::external::ExternalProgram;
use crate::util::digest::digest;
use crate::util::files;

#[derive(Clone, Default)]
pub struct Job {
    /// tailcost's arguments. Files are named relative to the folder that it runs in.
    pub arguments: Vec<String>,
    /// Those files: the relative path, and the contents.
    pub files: Vec<(String, Vec<u8>)>,
    pub helpers: Vec<ExternalProgram>,
    /// Kernel modules that a guest needs, if they are not built in.
    pub modules: &'static [&'static str],
}

impl Job {
    /// Reads the `inputs`, and points the words that name them to their copies.
    pub fn new(words: &[String], inputs: &[PathBuf]) -> Result<Job> {
        let mut job = Job { arguments: words.to_vec(), ..Job::default() };
        for input in crate::util::text::distinct(inputs) {
            let bytes = files::read(input)?;
            let copy = format!(
                "files/{}/{}",
                &digest([&bytes])[..8],
                crate::util::text::FileNames::default().stem_for(&files::name_of(input))
            );
            let named = input.to_string_lossy();
            // The first word is the subcommand, whatever files share its name.
            for word in job.arguments.iter_mut().skip(1) {
                match word.strip_suffix(&*named) {
                    Some(flag) if flag.is_empty() || (flag.starts_with("--") && flag.ends_with('=')) => {
                        *word = format!("{flag}{copy}")
                    }
                    _ => {}
                }
            }
            job.files.push((copy, bytes));
        }
        Ok(job)
    }

    pub fn digest(&self) -> String {
        digest(self.arguments.iter().map(String::as_bytes).chain(self.files.iter().map(|(_, bytes)| bytes.as_slice())))
    }
}
