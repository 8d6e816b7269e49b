//! The result files that an import makes, and where each goes.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::formats;
use crate::results::{Params, ResultFile, Setting};
use crate::util::files;
use crate::util::text::FileNames;

pub struct Import<'a> {
    pub source: &'a Path,
    /// The folder for the result files.
    pub folder: &'a Path,
    /// The workload that was measured, which no source records.
    pub params: Params,
    /// The mitigation, if the user overrides what the source says.
    pub spectre_v2: Option<&'a str>,
    /// Whether a file that is there already, and differs, may be replaced.
    pub may_replace: bool,
}

/// A result that is ready to be written.
pub struct ImportedFile {
    pub path: PathBuf,
    pub result: ResultFile,
}

impl Import<'_> {
    /// Reads the source, and makes the folder. It writes no result, so a refusal of one leaves all as they were.
    pub fn prepare(&self) -> Result<Vec<ImportedFile>> {
        let text = files::read_text(self.source)?;
        let results =
            formats::parse(&text, &self.params).with_context(|| format!("cannot import {}", self.source.display()))?;
        let source_name = self.source.file_stem().unwrap_or_default().to_string_lossy();

        let mut names = FileNames::default();
        let mut imported = Vec::new();
        for mut result in results {
            if let Some(mitigation) = self.spectre_v2 {
                result.environment.spectre_v2 = mitigation.to_owned();
            }
            result.environment.set(Setting::ImportedFrom, source_name.as_ref());
            let path = self.folder.join(format!("{}.json", names.stem_for(&result.label)));
            ensure!(
                self.may_replace || !would_change(&path, &result),
                "{} is there already and differs, so nothing was written; choose another --out, or add --force",
                path.display()
            );
            imported.push(ImportedFile { path, result });
        }
        files::make_folder(self.folder)?;
        Ok(imported)
    }
}

/// Whether there is something at `path` other than `result`.
fn would_change(path: &Path, result: &ResultFile) -> bool {
    path.exists() && !files::read(path).is_ok_and(|contents| contents == result.to_json().as_bytes())
}
