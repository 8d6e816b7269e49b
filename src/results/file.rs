//! Reading and writing result files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;
use serde_json::Value;

use super::result_file::{FORMAT, ResultFile};
use super::rounding::LARGEST_READING;
use crate::util::files;
use crate::util::text::natural;

impl ResultFile {
    /// Reads a file that holds one result, or an array of them.
    pub fn read(path: impl AsRef<Path>) -> Result<Vec<ResultFile>> {
        let path = path.as_ref();
        let text = files::read_text(path)?;
        ResultFile::parse(&text).with_context(|| files::unreadable(path))
    }

    /// Writes the file whole or not at all.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<()> {
        files::write(path.as_ref(), self.to_json().as_bytes())
    }

    pub(crate) fn to_json(&self) -> String {
        to_json(self)
    }

    pub(crate) fn parse(text: &str) -> Result<Vec<ResultFile>> {
        let parsed = match text.trim_start().bytes().next() {
            None => bail!("the file is empty; measure again with -o FILE"),
            Some(b'[') => serde_json::from_str::<Vec<ResultFile>>(text),
            Some(b'{') => serde_json::from_str(text).map(|result| vec![result]),
            Some(_) => bail!("it is not JSON, so not a result file; for a table of figures, use `tailcost import`"),
        };
        let results = match parsed {
            Ok(results) => results,
            Err(error) => {
                // A later format may have any shape, so the file is called damaged only if nothing else is wrong.
                check_json_and_format(text)?;
                bail!("the result is damaged: {error}");
            }
        };
        ensure!(!results.is_empty(), "the file holds an empty list of results");
        for result in &results {
            check_format(result.format.into())?;
            result.check_measurements()?;
            result.all_stacks().into_iter().try_for_each(|(_, stacks)| stacks.check())?;
        }
        Ok(results)
    }

    /// Refuses measurements that would be misread.
    fn check_measurements(&self) -> Result<()> {
        let mut seen = BTreeSet::new();
        for figure in &self.measurements {
            ensure!(seen.insert(figure.identity(&[])), "it holds `{}` twice; remove one", figure.name());
            if let Some((low, high)) = figure.estimate().interval {
                ensure!(low <= high, "`{}` has `low` above `high`", figure.name());
            }
            let is_reading = |number: &f64| number.abs() < LARGEST_READING;
            ensure!(
                is_reading(&figure.value) && figure.samples.iter().all(is_reading),
                "`{}` holds a number too large to be a reading",
                figure.name()
            );
        }
        Ok(())
    }
}

/// Indented JSON that ends in a line break, as result files and `--json` have it.
pub(crate) fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string_pretty(value).expect("every key is text") + "\n"
}

fn check_format(format: u64) -> Result<()> {
    ensure!(format > 0, "its format is 0, which no release wrote");
    ensure!(
        format <= FORMAT.into(),
        "it has format {format}, and this tailcost reads up to {FORMAT}; upgrade tailcost"
    );
    Ok(())
}

/// Checks that `text` is JSON, and that each result in it names a format that this release reads.
fn check_json_and_format(text: &str) -> Result<()> {
    let results = match serde_json::from_str(text) {
        Ok(Value::Array(results)) => results,
        Ok(result) => vec![result],
        Err(error) if error.is_eof() => bail!("the file is cut off at line {}; copy or measure it again", error.line()),
        Err(error) => bail!("it is not valid JSON: {error}"),
    };
    for result in results {
        let format = result.get("format").context("it is JSON, but no result file: it has no `format` field")?;
        if let Some(format) = format.as_u64() {
            check_format(format)?;
        }
    }
    Ok(())
}

/// A result and where it came from.
#[derive(Clone, Debug)]
pub(crate) struct NamedResult {
    /// The file's name without its ending, or the label of a member of an array. `compare` pairs results by it.
    pub name: String,
    pub path: PathBuf,
    pub result: ResultFile,
}

/// The `.json` files in a folder that are not hidden, in natural order.
fn result_files_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in folder.read_dir().with_context(|| format!("cannot list {}", folder.display()))? {
        let path = entry?.path();
        if files::is_json(&path) && !files::name_of(&path).starts_with('.') {
            paths.push(path);
        }
    }
    ensure!(!paths.is_empty(), "{} holds no .json result files", folder.display());
    paths.sort_by(|a, b| natural(&files::name_of(a), &files::name_of(b)));
    Ok(paths)
}

/// Reads a file, or every `.json` file in a folder. A result that has no label gets its file's name.
pub(crate) fn read_all(path: &Path) -> Result<Vec<NamedResult>> {
    let paths = if path.is_dir() { result_files_in(path)? } else { vec![path.to_owned()] };
    let mut all = Vec::new();
    for path in paths {
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let results = ResultFile::read(&path)?;
        let has_several = results.len() > 1;
        for mut result in results {
            if result.label.is_empty() {
                result.label = stem.to_string();
            }
            let name = if has_several { result.label.clone() } else { stem.to_string() };
            all.push(NamedResult { name, path: path.clone(), result });
        }
    }
    Ok(all)
}

/// Reads files and folders, and gives each result a label of its own.
pub(crate) fn read_labelled(paths: &[PathBuf]) -> Result<Vec<ResultFile>> {
    let mut all = Vec::new();
    for path in paths {
        all.extend(read_all(path)?);
    }
    Ok(labelled(all))
}

/// Results that share a label get a suffix that tells them apart: the first to do so of the mitigation, the file's
/// name, its folder's and a number.
pub(crate) fn labelled(all: Vec<NamedResult>) -> Vec<ResultFile> {
    let names: Vec<String> = all.iter().map(|named| named.name.clone()).collect();
    let mitigations: Vec<String> = all.iter().map(|named| named.result.environment.mitigation()).collect();
    let folder = |named: &NamedResult| named.path.parent().map(files::name_of).unwrap_or_default();
    let folders: Vec<String> = all.iter().map(folder).collect();
    let numbers: Vec<String> = (1..=all.len()).map(|number| number.to_string()).collect();

    let mut results: Vec<ResultFile> = all.into_iter().map(|named| named.result).collect();
    for suffixes in [mitigations, names, folders, numbers] {
        add_suffixes_to_shared_labels(&mut results, &suffixes);
    }
    results
}

/// `suffixes` has one for each result. Results of one label get theirs, unless those are all the same too.
fn add_suffixes_to_shared_labels(results: &mut [ResultFile], suffixes: &[String]) {
    let mut suffixes_by_label = BTreeMap::<String, BTreeSet<&String>>::new();
    for (result, suffix) in results.iter().zip(suffixes) {
        suffixes_by_label.entry(result.label.clone()).or_default().insert(suffix);
    }
    for (result, suffix) in results.iter_mut().zip(suffixes) {
        if suffixes_by_label[&result.label].len() > 1 {
            result.label += &format!(" ({suffix})");
        }
    }
}
