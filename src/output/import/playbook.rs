//! The files of the tail-call-bench playbook: `uname -a`, the Spectre v2 status, and a line for each sweep.

use anyhow::{Context, Result, ensure};

use super::Sweep;
use crate::model::Arch;
use crate::model::Hops;
use crate::results::Environment;

pub fn recognises(text: &str) -> bool {
    text.lines().any(|line| line.split_once('[').is_some_and(|(before, _)| before.trim().parse::<u64>().is_ok()))
}

fn sweep(line: &str) -> Result<Sweep> {
    let list = line.split_once('[').context("expected a number and a list of means, such as 48213 [ 21, 34, ]")?.1;
    let list = list.strip_suffix(']').context("the list is cut off")?;
    let mean = |cell: &str| {
        cell.parse()
            .ok()
            .filter(|ns| (0.0..1e12).contains(ns))
            .with_context(|| format!("{cell:?} is not a number of ns"))
    };
    let cells = list.trim().trim_end_matches(',').split(',').map(str::trim);
    // An empty place is a missing mean, and the later ones keep their lengths.
    let means =
        cells.map(|cell| (!cell.is_empty()).then(|| mean(cell)).transpose()).collect::<Result<Vec<Option<f64>>>>()?;
    ensure!(means.len() <= Hops::all().count(), "it has {} means, and there are only 34 lengths", means.len());
    Ok(Hops::all().zip(means).filter_map(|(hops, mean)| Some((hops, mean?))).collect())
}

pub fn parse(text: &str) -> Result<(Environment, Vec<Sweep>)> {
    let lines = text.lines().map(str::trim).zip(1..).filter(|(line, _)| !line.is_empty());
    let is_uname = |line: &str| {
        line.to_lowercase().starts_with("linux ")
            && line.split_whitespace().nth(2).is_some_and(|word| word.contains('.'))
    };
    let mut lines = lines.skip_while(|(line, _)| !is_uname(line)).peekable();
    let uname: Vec<&str> = lines
        .next()
        .context("a playbook file starts with the output of `uname -a`, and this has none")?
        .0
        .split_whitespace()
        .collect();
    let status = lines
        .next_if(|(line, _)| !recognises(line))
        .map_or("", |(line, _)| line.rsplit("spectre_v2:").next().unwrap_or(line));
    let arch = uname.iter().skip(3).map(|word| Arch::named(word)).rfind(|arch| *arch != Arch::Other);
    let machine = Environment {
        kernel: uname[2].to_owned(),
        arch: arch.map(|arch| arch.to_string()).unwrap_or_default(),
        spectre_v2: status.trim().to_owned(),
        ..Environment::default()
    };
    let sweeps = lines
        .map(|(line, number)| sweep(line).with_context(|| format!("line {number}")))
        .collect::<Result<Vec<Sweep>>>()?;
    ensure!(sweeps.iter().any(|sweep| !sweep.is_empty()), "it has no means after the `uname -a` line");
    Ok((machine, sweeps))
}
