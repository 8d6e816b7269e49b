//! Reading and writing result files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::Value;

use super::result_file::{FORMAT, ResultFile};
use crate::util::files;

impl ResultFile {
    /// Reads a file that holds one result, or an array of them.
    pub fn read(path: impl AsRef<Path>) -> Result<Vec<ResultFile>> {
        let path = path.as_ref();
        let text = files::read_text(path)?;
        ResultFile::parse(&text).with_context(|| format!("cannot read {}", path.display()))
    }

    /// Writes the file whole or not at all.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<()> {
        files::write(path.as_ref(), self.to_json().as_bytes())
    }

    pub(crate) fn to_json(&self) -> String {
        to_json(self)
    }

    pub(crate) fn parse(text: &str) -> Result<Vec<ResultFile>> {
        let results = match text.trim_start().bytes().next() {
            None => bail!("the file is empty; measure again with -o FILE"),
            Some(b'[') => serde_json::from_str(text),
            Some(b'{') => serde_json::from_str(text).map(|one| vec![one]),
            Some(_) => bail!("it is not JSON, so not a result file; for a table of figures, use `tailcost import`"),
        };
        let results: Vec<ResultFile> = results.or_else(|error| diagnose(text, error))?;
        ensure!(!results.is_empty(), "the file holds an empty list of results");
        for result in &results {
            check_format(result.format.into())?;
            result.check()?;
        }
        Ok(results)
    }

    /// Refuses contents that would be misread.
    fn check(&self) -> Result<()> {
        let mut seen = BTreeSet::new();
        for measurement in &self.measurements {
            let name = || measurement.name();
            ensure!(seen.insert(measurement.identity(&[])), "it holds `{}` twice; remove one", name());
            let ordered = measurement.low.zip(measurement.high).is_none_or(|(low, high)| low <= high);
            ensure!(ordered, "`{}` has `low` above `high`", name());
            let mut numbers = measurement.samples.iter().chain([&measurement.value]);
            ensure!(
                numbers.all(|number| number.abs() < 1e100),
                "`{}` holds a number too large to be a reading",
                name()
            );
        }
        Ok(())
    }
}

pub(crate) fn to_json(value: &impl serde::Serialize) -> String {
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

/// Names the cause of a failed parse. A newer format may have any shape, so it is looked for first.
fn diagnose<T>(text: &str, error: serde_json::Error) -> Result<T> {
    let whole = match serde_json::from_str::<Value>(text) {
        Ok(whole) => whole,
        Err(error) if error.is_eof() => bail!("the file is cut off at line {}; copy or measure it again", error.line()),
        Err(error) => bail!("it is not valid JSON: {error}"),
    };
    let items = whole.as_array().map_or(std::slice::from_ref(&whole), Vec::as_slice);
    for item in items {
        let format = item.get("format").context("it is JSON, but no result file: it has no `format` field")?;
        u64::deserialize(format).map_or(Ok(()), check_format)?;
    }
    bail!("the result is damaged: {error}")
}

/// A result and where it came from.
#[derive(Clone, Debug)]
pub(crate) struct NamedResult {
    /// The file's name, which pairs it with its twin in another folder.
    pub name: String,
    pub result: ResultFile,
}

/// Reads a file, or every `.json` file in a folder. The members of an array are named by their labels.
pub(crate) fn read_all(path: &Path) -> Result<Vec<NamedResult>> {
    let mut paths = vec![path.to_owned()];
    if path.is_dir() {
        let entries = path.read_dir().with_context(|| format!("cannot list {}", path.display()))?;
        paths = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<PathBuf>>>()?;
        let hidden = |path: &Path| files::name_of(path).starts_with('.');
        paths.retain(|path| path.extension().is_some_and(|end| end.eq_ignore_ascii_case("json")) && !hidden(path));
        paths.sort_by(|a, b| crate::util::text::natural(&files::name_of(a), &files::name_of(b)));
        ensure!(!paths.is_empty(), "{} holds no .json result files", path.display());
    }
    let mut all = Vec::new();
    for path in paths {
        let results = ResultFile::read(&path)?;
        let several = results.len() > 1;
        for mut result in results {
            let stem = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
            if result.label.is_empty() {
                result.label = stem.clone();
            }
            all.push(NamedResult { name: if several { result.label.clone() } else { stem }, result });
        }
    }
    Ok(all)
}

/// Reads files and folders, and makes the labels differ: by mitigation, else by file name, else by number.
pub(crate) fn read_labelled(paths: &[PathBuf]) -> Result<Vec<ResultFile>> {
    let mut all: Vec<NamedResult> =
        paths.iter().map(|path| read_all(path)).collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
    let suffixes: [fn(usize, &NamedResult) -> String; 3] =
        [|_, one| one.result.environment.mitigation(), |_, one| one.name.clone(), |nth, _| (nth + 1).to_string()];
    for suffix in suffixes {
        let mut namesakes = BTreeMap::<String, Vec<(usize, String)>>::new();
        for (nth, one) in all.iter().enumerate() {
            namesakes.entry(one.result.label.clone()).or_default().push((nth, suffix(nth, one)));
        }
        for group in namesakes.values().filter(|group| group.iter().any(|(_, suffix)| *suffix != group[0].1)) {
            group.iter().for_each(|(nth, suffix)| all[*nth].result.label += &format!(" ({suffix})"));
        }
    }
    Ok(all.into_iter().map(|one| one.result).collect())
}
