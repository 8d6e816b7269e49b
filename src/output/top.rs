//! The screens of `top`, as lines that fit a width.

use super::breakdown;
use super::prose::{paragraph, shortened};
use super::table::{Cell, Table};
use crate::measure::top::{ChainUse, Overview, ProgramUse};
use crate::model::Dimension;
use crate::results::{Breakdown, Interval, Stacks};
use crate::target::live::SiteCounts;
use crate::util::text::counted;

const HEADINGS: [&str; 7] = ["id", "chain", "attached to", "programs", "indirect", "empty", "% CPU"];
/// The columns that all but the two names take, with the gaps.
const FIXED_COLUMNS: usize = 48;
const SHARED: &str = "* has time in programs that other chains reach too. Each of those has all of it.";

/// The table of chains.
pub struct Listing {
    pub heading: String,
    /// The lines of each chain.
    pub chains: Vec<Vec<String>>,
}

fn cpu_cell(cpu: Option<Interval>, is_shared: bool) -> Cell {
    let mark = if is_shared { "*" } else { "" };
    cpu.map_or(Cell::missing(), |cpu| Cell::figure(format!("{mark}{:.1}", cpu.value)))
}

fn site_cells(sites: Option<SiteCounts>) -> [Cell; 2] {
    sites.map_or([Cell::figure("?"), Cell::figure("?")], |sites| [sites.indirect, sites.empty].map(Cell::figure))
}

fn hooks(chain: &ChainUse) -> String {
    match &chain.attached[..] {
        [] => format!("({}, none seen)", chain.prog_type),
        [only] => only.clone(),
        [first, others @ ..] => format!("{first} +{}", others.len()),
    }
}

/// Under each chain are up to this many of its programs that took time.
pub fn listing(overview: &Overview, most_programs: usize, width: usize) -> Listing {
    let names = width.saturating_sub(FIXED_COLUMNS).max(20);
    let longest_hook = overview.chains.iter().map(|chain| hooks(chain).chars().count()).max().unwrap_or(0);
    let hook_width = longest_hook.clamp(HEADINGS[2].len(), (names / 2).max(HEADINGS[2].len()));
    let name = |text: &str| Cell::from(shortened(text, names - hook_width));
    let mut table = Table::new(HEADINGS);
    let mut lengths = Vec::new();
    for chain in &overview.chains {
        let [indirect, empty] = site_cells(chain.sites);
        let (programs, cpu) = (Cell::figure(chain.programs.len()), cpu_cell(chain.cpu, chain.has_shared_time()));
        table.row([
            Cell::figure(chain.id),
            name(&chain.entry),
            shortened(&hooks(chain), hook_width).into(),
            programs,
            indirect,
            empty,
            cpu,
        ]);
        let busy: Vec<&ProgramUse> =
            chain.programs.iter().filter(|program| program.samples > 0).take(most_programs).collect();
        for program in &busy {
            let [indirect, empty] = site_cells(program.sites);
            let cpu = cpu_cell(program.cpu, program.shared);
            table.row([
                Cell::figure(""),
                name(&format!("  {}", program.name)),
                "".into(),
                Cell::figure(""),
                indirect,
                empty,
                cpu,
            ]);
        }
        lengths.push(1 + busy.len());
    }
    let text = table.text();
    let mut lines = text.lines().map(str::to_owned);
    let heading = lines.next().unwrap_or_default();
    Listing { heading, chains: lengths.into_iter().map(|length| lines.by_ref().take(length).collect()).collect() }
}

/// What is listed, and what listing it costs.
pub fn summary(overview: &Overview) -> [String; 2] {
    let Overview { seconds, event, hertz, overhead, lost_samples, .. } = overview;
    let (chains, programs) = (counted(overview.chains.len(), "chain"), counted(overview.loaded_programs, "program"));
    if *seconds == 0.0 {
        return [format!("{chains} among {programs}."), "Sampling...".to_owned()];
    }
    let lost = if *lost_samples > 0 { format!(", {lost_samples} lost") } else { String::new() };
    [
        format!("{chains} among {programs}. {seconds:.2} s of {event} samples at {hertz} Hz{lost}."),
        format!(
            "Overhead: a busy CPU is {:.2}% slower, and reading took {:.1}% of one.",
            overhead.sampling, overhead.reading
        ),
    ]
}

pub fn footnote(overview: &Overview) -> Option<&'static str> {
    overview.chains.iter().any(ChainUse::has_shared_time).then_some(SHARED)
}

/// All of it, for `--once`.
pub fn text(overview: &Overview, width: usize) -> String {
    let mut lines = summary(overview).to_vec();
    if !overview.chains.is_empty() {
        let Listing { heading, chains } = listing(overview, usize::MAX, width);
        lines.extend([String::new(), heading].into_iter().chain(chains.concat()));
        lines.extend(footnote(overview).map(str::to_owned));
    }
    lines.join("\n") + "\n"
}

fn programs(chain: &ChainUse, width: usize) -> Table {
    let mut table = Table::new(["id", "program", "sites", "indirect", "empty", "% CPU"]);
    for program in &chain.programs {
        let [indirect, empty] = site_cells(program.sites);
        let sites = program.sites.map_or(Cell::figure("?"), |sites| Cell::figure(sites.all));
        let name = shortened(&program.name, width.saturating_sub(FIXED_COLUMNS).max(10));
        table.row([
            Cell::figure(program.id),
            name.into(),
            sites,
            indirect,
            empty,
            cpu_cell(program.cpu, program.shared),
        ]);
    }
    table
}

/// One chain, split one way.
pub fn opened(chain: &ChainUse, stacks: Option<&Stacks>, by: Dimension, width: usize) -> Vec<String> {
    let attached = if chain.attached.is_empty() { hooks(chain) } else { chain.attached.join(", ") };
    let mut text = paragraph(&format!("{} (id {}): {attached}", chain.entry, chain.id), width);
    match stacks {
        _ if by == Dimension::Program => text += &format!("\n{}", programs(chain, width).text()),
        None => text += "\nNo sample has fallen in this chain lately.\n",
        Some(stacks) => {
            let hops = stacks.hop_share().estimate.value;
            let samples = counted(stacks.count(), "sample");
            text += &format!(
                "{samples} in {}; {hops:.1}% of them in hops and their thunks.\n\n",
                counted(stacks.replicates(), "interval")
            );
            text += &breakdown::section(&Breakdown::of(stacks, by), by, stacks, usize::MAX, width);
        }
    }
    text.lines().map(str::to_owned).collect()
}
