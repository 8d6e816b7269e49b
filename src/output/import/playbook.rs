//! The files of the tail-call-bench playbook: `uname -a`, the Spectre v2 status, and a line for each sweep.

use anyhow::{Context, Result, ensure};

use super::sweep::{PLAUSIBLE_NS, Sweep};
use crate::model::{Arch, Hops};
use crate::results::Environment;

/// `uname -a` prints the kernel's name, the host's name and then the release.
const RELEASE_WORD: usize = 2;

pub struct PlaybookFile {
    pub machine: Environment,
    pub sweeps: Vec<Sweep>,
}

pub fn recognises(text: &str) -> bool {
    text.lines().any(is_sweep)
}

/// Whether `line` starts as `48213 [ 21, 34, ]` does.
fn is_sweep(line: &str) -> bool {
    line.split_once('[').is_some_and(|(before, _)| before.trim().parse::<u64>().is_ok())
}

fn is_uname(line: &str) -> bool {
    line.to_lowercase().starts_with("linux ")
        && line.split_whitespace().nth(RELEASE_WORD).is_some_and(|release| release.contains('.'))
}

pub fn parse(text: &str) -> Result<PlaybookFile> {
    let mut lines = text.lines().map(str::trim).zip(1..).filter(|(line, _)| !line.is_empty()).peekable();
    let (uname, _) = lines
        .find(|(line, _)| is_uname(line))
        .context("a playbook file starts with the output of `uname -a`, and this has none")?;
    let mut machine = parse_uname(uname);
    if let Some((status, _)) = lines.next_if(|(line, _)| !is_sweep(line)) {
        // grep prints the name of the sysfs file before its contents.
        let status = status.rsplit_once("spectre_v2:").map_or(status, |(_, contents)| contents);
        machine.spectre_v2 = status.trim().to_owned();
    }

    let mut sweeps = Vec::new();
    for (line, line_number) in lines {
        sweeps.push(parse_sweep(line).with_context(|| format!("line {line_number}"))?);
    }
    ensure!(sweeps.iter().any(|sweep| !sweep.is_empty()), "it has no means after the `uname -a` line");
    Ok(PlaybookFile { machine, sweeps })
}

/// Takes the release and the architecture, and leaves the host's name out.
fn parse_uname(line: &str) -> Environment {
    let words: Vec<&str> = line.split_whitespace().collect();
    let arch = words[RELEASE_WORD + 1..].iter().map(|word| Arch::named(word)).rfind(|arch| *arch != Arch::Other);
    Environment {
        kernel: words[RELEASE_WORD].to_owned(),
        arch: arch.map(|arch| arch.to_string()).unwrap_or_default(),
        ..Environment::default()
    }
}

fn parse_sweep(line: &str) -> Result<Sweep> {
    let (_, list) = line.split_once('[').context("expected a number and a list of means, such as 48213 [ 21, 34, ]")?;
    let list = list.strip_suffix(']').context("the list is cut off")?;
    let cells: Vec<&str> = list.trim().trim_end_matches(',').split(',').map(str::trim).collect();

    let mut sweep = Sweep::new();
    for (hops, cell) in Hops::all().zip(&cells) {
        // An empty place is a missing mean, and the later ones keep their lengths.
        if cell.is_empty() {
            continue;
        }
        let mean = cell.parse().ok().filter(|ns| PLAUSIBLE_NS.contains(ns));
        sweep.insert(hops, mean.with_context(|| format!("{cell:?} is not a number of ns"))?);
    }
    let lengths = Hops::all().count();
    ensure!(cells.len() <= lengths, "it has {} means, and there are only {lengths} lengths", cells.len());
    Ok(sweep)
}
