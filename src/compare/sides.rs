//! The old and the new side of a comparison, and which of their results meet.

use std::path::Path;

use anyhow::{Result, ensure};

use super::pool::pool;
use crate::results::ResultFile;
use crate::results::file::{NamedResult, read_all};
use crate::util::text::distinct;

const PAIR_OR_POOL: &str = "give each pair a name of its own, by file name in a folder or by label in an array, \
    or add --pool if each side holds runs of one thing on one machine";

/// The results that one argument of `compare` names. There is at least one.
pub struct Side {
    pub results: Vec<NamedResult>,
    pub is_folder: bool,
}

impl Side {
    pub fn read(path: &Path) -> Result<Side> {
        Ok(Side { results: read_all(path)?, is_folder: path.is_dir() })
    }

    pub fn of_one(named: NamedResult) -> Side {
        Side { results: vec![named], is_folder: false }
    }

    /// This side as one result called `name`, of which its results are the replicates.
    pub fn pooled(self, name: String) -> Result<Side> {
        let runs: Vec<ResultFile> = self.results.into_iter().map(|named| named.result).collect();
        let mut result = pool(&runs)?;
        result.label = name.clone();
        Ok(Side::of_one(NamedResult { path: name.clone().into(), name, result }))
    }

    fn find(&self, name: &str) -> Option<&NamedResult> {
        self.results.iter().find(|named| named.name == name)
    }

    /// The names of the results that this side has and `other` lacks.
    pub fn names_missing_from(&self, other: &Side) -> Vec<String> {
        self.results.iter().filter(|named| other.find(&named.name).is_none()).map(|named| named.name.clone()).collect()
    }

    fn check_names_differ(&self) -> Result<()> {
        let names = distinct(self.results.iter().map(|named| &named.name));
        ensure!(names.len() == self.results.len(), "two results on one side share a name; {PAIR_OR_POOL}");
        Ok(())
    }
}

/// Two results that are to be compared.
pub struct Pair<'a> {
    pub old: &'a NamedResult,
    pub new: &'a NamedResult,
}

/// How the results of two sides are paired.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pairing {
    /// The old side has one result, and each new result meets it.
    OneBaseline,
    /// Each new result meets the old one of the same name.
    ByName,
}

impl Pairing {
    pub fn of(old: &Side, new: &Side) -> Pairing {
        let are_folders = old.is_folder && new.is_folder;
        if old.results.len() > 1 || (are_folders && new.results.len() > 1) {
            Pairing::ByName
        } else {
            Pairing::OneBaseline
        }
    }

    /// The pairs, in the order of the new side.
    pub fn pairs<'a>(self, old: &'a Side, new: &'a Side) -> Result<Vec<Pair<'a>>> {
        match self {
            Pairing::OneBaseline => Ok(new.results.iter().map(|new| Pair { old: &old.results[0], new }).collect()),
            Pairing::ByName => pair_by_name(old, new),
        }
    }
}

fn pair_by_name<'a>(old_side: &'a Side, new_side: &'a Side) -> Result<Vec<Pair<'a>>> {
    old_side.check_names_differ()?;
    new_side.check_names_differ()?;
    let mut pairs = Vec::new();
    for new in &new_side.results {
        if let Some(old) = old_side.find(&new.name) {
            pairs.push(Pair { old, new });
        }
    }
    ensure!(!pairs.is_empty(), "the two sides have no name in common; {PAIR_OR_POOL}");
    Ok(pairs)
}
