//! What `tune` found: each site with its indexes and its rewrites, and what to do.

use super::number::{self, figure_with_unit};
use super::prose::{WIDTH, join_blocks, paragraph, paragraphs, shortened};
use super::table::{Cell, Table};
use super::{breakdown, profile};
use crate::compare::gains::{self, Outcome};
use crate::model::{Clock, Metric, Percent, RewriteKind, WarningCode};
use crate::results::{IndexShare, ResultFile, TriedRewrite, TunedSite, Tuning};
use crate::util::text::{counted, listed, printable, some_names};

/// `--json` has more.
const MOST_PATHS: usize = 3;
const MOST_INDEXES: usize = 16;
/// Where the hops are less of a run than this, the time to look for is elsewhere.
const SMALL_HOP_SHARE: Percent = Percent(10.0);

/// What a report shows of one site that runs reached.
pub struct Section<'a> {
    pub heading: String,
    /// How often it is reached, and why it is not direct.
    pub facts: String,
    /// The best together have none.
    pub site: Option<&'a TunedSite>,
    pub rewrites: Table,
    /// Why a rewrite has no figure.
    pub notes: Vec<String>,
    /// The best rewrite's lines of C, and the sentence that says where they go.
    pub code: Option<(String, Vec<String>)>,
}

/// A rewrite in a few words, without its site.
pub fn label(rewrite: &TriedRewrite) -> String {
    let indexes: Vec<String> = rewrite.indexes.iter().map(u32::to_string).collect();
    match rewrite.change.parse() {
        Ok(RewriteKind::Together) => "the best together".to_owned(),
        Ok(RewriteKind::Split) | Err(_) => rewrite.change.clone(),
        Ok(_) => format!("guard {}", indexes.join(", ")),
    }
}

pub fn label_with_site(rewrite: &TriedRewrite) -> String {
    if rewrite.is_together() { label(rewrite) } else { format!("{} at {}", label(rewrite), rewrite.site) }
}

fn outcome(rewrite: &TriedRewrite, clock: Clock) -> String {
    let words = match (rewrite.outcome.parse(), clock == Clock::Instructions) {
        (Ok(Outcome::Gains | Outcome::GainsLittle), true) => "fewer instructions",
        (Ok(Outcome::NoGain), true) => "no sure difference",
        (Ok(Outcome::Costs), true) => "more instructions",
        (Ok(Outcome::Gains), _) if rewrite.recommended => "gains, confirmed: recommended",
        (Ok(Outcome::Gains), _) if rewrite.finalist => "gains, confirmed",
        (Ok(Outcome::Gains), _) => "gains, timed once",
        (Ok(Outcome::GainsLittle), _) => "gains little",
        (Ok(Outcome::NoGain), _) => "gains nothing sure",
        (Ok(Outcome::Costs), _) => "costs",
        (Ok(Outcome::Withheld | Outcome::Skipped) | Err(_), _) => &rewrite.outcome,
    };
    words.to_owned()
}

fn rewrites_table(rewrites: &[&TriedRewrite], label: fn(&TriedRewrite) -> String, result: &ResultFile) -> Table {
    let clock = result.environment.clock;
    let mut table = Table::new(["rewrite", &format!("saves, {}", clock.unit()), "of a run, %", ""]);
    for rewrite in rewrites {
        let [saving, share] =
            [Metric::Saving, Metric::SavingShare].map(|metric| number::cell(result.figure_of(rewrite, metric)));
        table.row([label(rewrite).into(), saving, share, outcome(rewrite, clock).into()]);
    }
    table
}

/// The hottest indexes of a site, and then the rest as one: each with its target, and its share in percent.
pub fn index_shares(site: &TunedSite) -> Vec<(Option<u32>, String, f64)> {
    let shown = &site.indexes[..site.indexes.len().min(MOST_INDEXES)];
    let no_target = if site.arrays.len() == 1 { "(falls through)" } else { "?" };
    let target = |share: &IndexShare| share.target.as_deref().unwrap_or(no_target).to_owned();
    let mut shares: Vec<_> =
        shown.iter().map(|share| (Some(share.index), target(share), 100.0 * share.weight)).collect();
    if site.index_count > shown.len() {
        let rest = 1.0 - shown.iter().map(|share| share.weight).sum::<f64>();
        shares.push((None, format!("{} more", site.index_count - shown.len()), 100.0 * rest.max(0.0)));
    }
    shares
}

fn indexes_table(site: &TunedSite) -> Table {
    let mut table = Table::new(["index", "target", "share, %", ""]);
    for (index, target, percent) in index_shares(site) {
        let index = index.map_or("...".to_owned(), |index| index.to_string());
        let share = if percent < 0.05 { "<0.1".to_owned() } else { format!("{percent:.1}") };
        table.row([Cell::figure(index), target.into(), Cell::figure(share), profile::bar(percent).into()]);
    }
    table
}

fn place(site: &TunedSite) -> String {
    let near = if site.near { "near " } else { "" };
    format!("{near}{}, in {}", site.name, some_names(site.programs.iter().map(String::as_str)))
}

/// A reason may quote the verifier, in several lines.
fn reasons(rewrites: &[&TriedRewrite]) -> Vec<String> {
    let reason = |rewrite: &&TriedRewrite| {
        Some(format!("Why {} is {}: {}", label(rewrite), rewrite.outcome, rewrite.reason.as_ref()?))
    };
    rewrites.iter().filter_map(reason).flat_map(|text| Vec::from_iter(text.lines().map(str::to_owned))).collect()
}

/// A rewrite with its site, or all that it joins with theirs.
fn in_full(rewrite: &TriedRewrite, tuning: &Tuning) -> String {
    let parts = tuning.rewrites.iter().filter(|part| part.finalist && rewrite.joins.contains(&part.site));
    let placed = |part: &TriedRewrite| {
        let is_near = tuning.sites.iter().any(|site| site.name == part.site && site.near);
        format!("{} {} {}", label(part), if is_near { "near" } else { "at" }, part.site)
    };
    if rewrite.is_together() { listed(parts.map(placed)) } else { placed(rewrite) }
}

fn section<'a>(site: &'a TunedSite, tuning: &Tuning, result: &ResultFile) -> Section<'a> {
    let is_own = |rewrite: &&TriedRewrite| rewrite.site == site.name;
    let rewrites: Vec<&TriedRewrite> = tuning.rewrites.iter().filter(is_own).collect();
    let mut timed = rewrites.iter().filter(|rewrite| rewrite.reason.is_none());
    let best = timed.clone().find(|rewrite| rewrite.finalist).or(timed.next());
    let through =
        if site.arrays.is_empty() { String::new() } else { format!(" through {}", listed(site.arrays.clone())) };
    let run = if result.is_of_events() { "event" } else { "run" };
    let reached = match site.per_run {
        1.0 => format!("once per {run}"),
        rare if rare < 0.01 => format!("once in {:.0} {run}s", 1.0 / rare),
        often => format!("{often:.2} times per {run}"),
    };
    let mut notes = reasons(&rewrites);
    if rewrites.is_empty() && tuning.no_direct_form.is_none() {
        notes.push("Every index was past the end of the array, where no site is direct.".to_owned());
    }
    Section {
        heading: format!("Site {}", place(site)),
        facts: format!("a tail call{through}, reached {reached}; {}", site.reason),
        site: Some(site),
        rewrites: rewrites_table(&rewrites, label, result),
        notes,
        code: best.map(|best| (format!("The {} in C, {}:", label(best), best.advice), best.code.clone())),
    }
}

/// One for each site that was reached, and one for the best together.
pub fn sections(result: &ResultFile) -> Vec<Section<'_>> {
    let Some(tuning) = &result.tuning else { return Vec::new() };
    let reached = tuning.sites.iter().filter(|site| site.per_run > 0.0);
    let together = tuning.rewrites.iter().filter(|rewrite| rewrite.is_together()).map(|together| Section {
        heading: format!("Together: {}", in_full(together, tuning)),
        facts: String::new(),
        site: None,
        rewrites: rewrites_table(&[together], label, result),
        notes: reasons(&[together]),
        code: None,
    });
    reached.map(|site| section(site, tuning, result)).chain(together).collect()
}

/// The hops' share of a run: from chains that are shaped like its paths, or else from samples. Both are estimates, and it
/// cannot be less than what a rewrite of them surely saved.
fn hop_share(result: &ResultFile) -> Option<Percent> {
    let value = |metric| Some(result.figures(metric).next()?.value);
    let modelled = value(Metric::TailCallTime).zip(value(Metric::PerRun).filter(|cost| *cost > 0.0));
    let share =
        modelled.map(|(in_hops, per_run)| Percent::of(in_hops, per_run)).or(value(Metric::HopShare).map(Percent))?;
    let sure = result.figures(Metric::SavingShare).filter(|saved| !saved.estimate().spans_zero());
    Some(sure.map(|saved| Percent(saved.value)).fold(share, Percent::max))
}

fn why_nothing(tuning: &Tuning, result: &ResultFile) -> String {
    let unreached = tuning.sites.iter().all(|site| site.per_run == 0.0);
    match (&tuning.no_direct_form, gains::threshold(result)) {
        (Some(cause), _) => format!("No guard or split can help here: {cause}."),
        _ if tuning.sites.is_empty() => "There is nothing to rewrite: the chain has no indirect site.".to_owned(),
        _ if unreached => "There is nothing to rewrite: no run reached an indirect site.".to_owned(),
        _ if result.figures(Metric::Saving).next().is_none() => {
            "No rewrite was timed, so none is recommended.".to_owned()
        }
        _ if result.partial => "The run was interrupted, so no rewrite is confirmed.".to_owned(),
        _ if result.environment.clock == Clock::Instructions => {
            "Counts miss a retpoline's stall, which is most of what a direct hop saves, so they recommend nothing; run \
             `tailcost tune` on the real machine."
                .to_owned()
        }
        (None, threshold) => {
            let threshold = threshold.map(|threshold| threshold.to_string()).unwrap_or_default();
            match gains::in_doubt(result) {
                Some(rewrite) => format!(
                    "Nothing is recommended: the timing cannot tell whether {} saves {threshold} of a run (--threshold).",
                    in_full(rewrite, tuning)
                ),
                None => format!("Nothing is worth a patch: no rewrite saves {threshold} of a run (--threshold)."),
            }
        }
    }
}

/// The answer, in a sentence or two. There is none if the result is not of `tune`.
pub fn conclusion(result: &ResultFile) -> Option<String> {
    let tuning = result.tuning.as_ref()?;
    let figures = |rewrite: &TriedRewrite| {
        result.figure_of(rewrite, Metric::Saving).zip(result.figure_of(rewrite, Metric::SavingShare))
    };
    if let Some(rewrite) = tuning.rewrites.iter().find(|rewrite| rewrite.recommended)
        && let Some((saving, share)) = figures(rewrite)
    {
        let (what, saving, share) = (in_full(rewrite, tuning), figure_with_unit(saving), number::figure(share));
        return Some(format!("Recommended: {what}. On fresh loads it saved {saving}, or {share}% of a run."));
    }
    let hops = match hop_share(result) {
        Some(Percent(..1.0)) => " Your hops are under 1% of this run.".to_owned(),
        Some(Percent(share)) => format!(" Your hops are {share:.0}% of this run."),
        None => String::new(),
    };
    Some(why_nothing(tuning, result) + &hops)
}

fn section_text(section: &Section) -> String {
    let indented = |lines: &[String]| lines.iter().map(|line| format!("    {}\n", printable(line))).collect::<String>();
    let source =
        Vec::from_iter(section.site.and_then(|site| site.text.as_ref()).map(|text| shortened(text, WIDTH - 4)));
    let table = |table: &Table| if table.is_empty() { String::new() } else { table.text() };
    let heading = if section.site.is_some() {
        format!("{}: {}", section.heading, section.facts)
    } else {
        section.heading.clone()
    };
    let code = section.code.as_ref().map(|(advice, lines)| paragraph(advice, WIDTH) + &indented(lines));
    join_blocks(vec![
        paragraph(&heading, WIDTH) + &indented(&source),
        section.site.map(|site| table(&indexes_table(site))).unwrap_or_default(),
        table(&section.rewrites) + &paragraphs(&section.notes),
        code.unwrap_or_default(),
    ])
}

/// The sites that no run reached, if there are any.
pub fn unreached(result: &ResultFile) -> Option<String> {
    let names: Vec<&str> =
        result.tuning.as_ref()?.sites.iter().filter(|site| site.per_run == 0.0).map(|site| &*site.name).collect();
    let (count, names) = (names.len(), some_names(names.into_iter()));
    (count > 0).then(|| format!("No run reached {} that may be indirect: {names}.", counted(count, "site")))
}

/// Each site with its rewrites. It is empty if the result is not of `tune`.
pub fn sites_text(result: &ResultFile) -> String {
    let sections = sections(result);
    join_blocks(sections.iter().map(section_text).chain([paragraphs(&Vec::from_iter(unreached(result)))]).collect())
}

/// `result` must have a measurement.
pub fn summary(result: &ResultFile) -> String {
    join_blocks(vec![profile::overview(result, MOST_PATHS), sites_text(result)])
}

/// The savings and the conclusion alone, for one of several machines.
pub fn brief(result: &ResultFile) -> String {
    let (Some(tuning), Some(conclusion)) = (&result.tuning, conclusion(result)) else { return String::new() };
    let rewrites = Vec::from_iter(&tuning.rewrites);
    let table =
        if rewrites.is_empty() { String::new() } else { rewrites_table(&rewrites, label_with_site, result).text() };
    table + &paragraphs(&reasons(&rewrites)) + &paragraph(&conclusion, WIDTH)
}

/// Whether the hops are so little of a run that its time is to be looked for elsewhere.
fn is_time_elsewhere(result: &ResultFile) -> bool {
    let is_set_up = !result.warnings.iter().any(|warning| warning.is(WarningCode::NotSetUp));
    let is_settled =
        !result.partial && result.environment.clock != Clock::Instructions && gains::in_doubt(result).is_none();
    is_set_up && is_settled && !is_recommended(result) && hop_share(result).is_none_or(|share| share < SMALL_HOP_SHARE)
}

fn is_recommended(result: &ResultFile) -> bool {
    result.tuning.iter().flat_map(|tuning| &tuning.rewrites).any(|rewrite| rewrite.recommended)
}

/// The conclusion, with the dearest lines if those are where the time is.
pub fn conclusion_text(result: &ResultFile) -> String {
    let Some(conclusion) = conclusion(result) else { return String::new() };
    let stacks = result.stacks.as_ref().filter(|_| is_time_elsewhere(result));
    match stacks.map(breakdown::dearest_lines).filter(|lines| !lines.is_empty()) {
        Some(lines) => {
            join_blocks(vec![paragraph(&format!("{conclusion} Look at these lines instead:"), WIDTH), lines])
        }
        None => paragraph(&conclusion, WIDTH),
    }
}

pub fn next_step(result: &ResultFile) -> Option<String> {
    let step = if is_recommended(result) {
        "write it, and `tailcost profile OLD.o --vs NEW.o`, with the same set-up, measures the real thing."
    } else if result.environment.clock == Clock::Instructions {
        return None;
    } else if is_time_elsewhere(result) {
        "`tailcost profile --by function,map` shows where the rest of the time goes."
    } else if gains::in_doubt(result).is_none() {
        "`tailcost inspect --all`, with the same objects, shows any hops that could be calls."
    } else if result.is_of_events() {
        "a longer command may settle it."
    } else {
        "more time, with --max-time, may settle it."
    };
    Some(step.to_owned())
}
