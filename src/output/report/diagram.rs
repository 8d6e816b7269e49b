//! The way through a chain as a diagram: a box for each program with its time, and an arrow for each hop.

use std::collections::BTreeSet;

use super::chain::Chain;
use super::html;
use crate::model::{Form, Metric, Param, Unit};
use crate::output::breakdown::time_heading;
use crate::output::hop_costs::HopCost;
use crate::output::table::{Cell, Table};
use crate::output::{number, paths, profile};
use crate::results::{Measurement, ResultFile};
use crate::util::text::{counted, distinct};

/// The diagram has the commonest hops, up to this many.
const MOST_HOPS: usize = 48;

struct Diagram<'a> {
    chain: &'a Chain,
    hops: &'a [HopCost],
    drawn: BTreeSet<&'a str>,
    arrows: usize,
}

fn figure_of<'a>(result: &'a ResultFile, metric: Metric, program: &str) -> Option<&'a Measurement> {
    result.figures(metric).find(|figure| figure.params.get(Param::Program).as_deref() == Some(program))
}

/// A time that comes from few samples gets no more digits than they bear.
pub fn rough_time((least, most): (f64, f64), unit: &Unit) -> String {
    let rough = |time: f64| format!("{time:.*}", if time < 9.95 { 1 } else { 0 });
    match (rough(least), rough(most), time_heading(unit)) {
        (_, most, unit) if most == rough(0.0) => format!("under 0.1 {unit}"),
        (least, most, unit) if least == most => format!("about {most} {unit}"),
        (least, most, unit) => format!("{least} to {most} {unit}"),
    }
}

impl<'a> Diagram<'a> {
    fn program(&self, name: &str) -> String {
        let result = &self.chain.result;
        let time = figure_of(result, Metric::SelfTime, name).or(figure_of(result, Metric::CpuTime, name));
        let share = figure_of(result, Metric::Share, name).map(|share| share.value.clamp(0.0, 100.0));
        let mut facts =
            Vec::from_iter(time.map(|time| format!("{} {}", number::figure(time), time_heading(&time.unit))));
        facts.extend(share.map(|share| format!("{share:.0}%")));
        format!(
            "<div class=program style=\"--share:{:.1}%\"><b>{}</b><span class=figure>{}</span></div>\n",
            share.unwrap_or(0.0),
            html::escape(name),
            html::escape(&facts.join(" · "))
        )
    }

    fn arrow(&self, hop: &HopCost, is_drawn: bool) -> String {
        let (class, form) = match hop.forms[..] {
            _ if hop.has_gap => ("", "by one of several ways"),
            [Form::Direct] => (" direct", "direct hop"),
            [Form::Indirect] => (" indirect", "indirect hop"),
            [] => ("", "hop"),
            _ if hop.forms.contains(&Form::Unknown) => ("", "hop of unknown form"),
            _ => (" indirect", "direct and indirect hops"),
        };
        let target = if is_drawn { format!(" to {}, above", hop.to) } else { String::new() };
        let unit = self.chain.result.stacks.as_ref().map(|stacks| &stacks.unit);
        let mut facts = Vec::from_iter(hop.time.zip(unit).map(|(time, unit)| rough_time(time, unit)));
        let run = self.chain.run();
        facts.extend(match hop.per_run {
            Some(1.0001..) => {
                hop.per_run.map(|times| format!("{} times per {run}", number::value(times, &Unit::Count)))
            }
            Some(share @ ..0.9999) => Some(format!("in {} of {run}s", paths::share(share))),
            _ => None,
        });
        let facts: String = facts.iter().map(|fact| format!(" · {fact}")).collect();
        format!("<div class=\"hop{class}\"><b>{form}</b>{}</div>\n", html::escape(&(target + &facts)))
    }

    /// A program, and all that follows it. Where it has several hops, each starts a branch.
    fn from(&mut self, program: &'a str) -> String {
        self.drawn.insert(program);
        let mut branches = Vec::new();
        for hop in self.hops.iter().filter(|hop| hop.from == program) {
            self.arrows += 1;
            let is_drawn = self.drawn.contains(hop.to.as_str());
            branches.push(self.arrow(hop, is_drawn) + &if is_drawn { String::new() } else { self.from(&hop.to) });
        }
        if branches.len() > 1 {
            branches = branches.iter().map(|branch| format!("<div class=branch>{branch}</div>\n")).collect();
        }
        self.program(program) + &branches.concat()
    }
}

fn paths_table(chain: &Chain) -> String {
    let (all, unit) = (&chain.result.paths, chain.result.environment.clock.unit());
    let (share, cost) = (format!("share of {}s", chain.run()), format!("cost, {unit}"));
    let mut table = Table::new(["path", &share, &cost, "returns", "fell through"]);
    for path in all.iter().take(paths::MOST_PATHS) {
        let fell_through = distinct(path.fell_through.iter().cloned()).join("; ");
        table.row([
            path.route().into(),
            Cell::figure(paths::share(path.weight)),
            path.per_run.map_or(Cell::missing(), |cost| Cell::figure(number::value(cost, &unit))),
            Cell::from(&path.verdict),
            if fell_through.is_empty() { Cell::missing() } else { fell_through.into() },
        ]);
    }
    let rest = all.len().saturating_sub(paths::MOST_PATHS);
    let rest = (rest > 0).then(|| format!("The result file has {}.", counted(rest, "rarer path")));
    html::table(&table.without_empty(&cost).without_empty("fell through")) + &html::note(&rest.unwrap_or_default())
}

pub fn html(chain: &Chain, all_hops: &[HopCost]) -> String {
    if all_hops.is_empty() && chain.result.paths.is_empty() {
        return String::new();
    }
    let entry = chain.entry();
    let hops = &all_hops[..all_hops.len().min(MOST_HOPS)];
    let mut diagram = Diagram { chain, hops, drawn: BTreeSet::new(), arrows: 0 };
    let boxes = diagram.from(&entry);
    let mut notes = Vec::new();
    if diagram.arrows < all_hops.len() {
        notes.push(format!("It leaves out {}.", counted(all_hops.len() - diagram.arrows, "rarer hop")));
    }
    if let Some(rest) = profile::empty_run(&chain.result) {
        notes.push(format!(
            "A run has {rest} {} more, which an empty program takes too.",
            chain.result.environment.clock.unit()
        ));
    }
    if hops.iter().any(|hop| hop.time.is_some()) {
        notes.push(
            "A hop's time is counted in the two programs that it joins, and does not come on top of theirs.".to_owned(),
        );
    }
    if !hops.is_empty() && chain.result.hops.is_empty() {
        notes.push("This result does not record the forms of its hops; measure again to see them.".to_owned());
    }
    format!("<div class=path>\n{boxes}</div>\n{}{}", html::note(&notes.join(" ")), paths_table(chain))
}
