//! Where the packets go in a user's chain: the proof behind its figures.

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::logging::{self, Event};
use super::user_chain::UserChain;
use crate::bpf::verdict::verdict_name;
use crate::cli::console;
use crate::kernel::libbpf::{LoadedObject, LoggingObject};
use crate::kernel::privilege;
use crate::kernel::program::{Program, TestInput};
use crate::measure::stopwatch::idle_program;
use crate::model::{Hops, WarningCode};
use crate::object::FunctionIndex;
use crate::results::{PathTaken, Proof, ResultFile};
use crate::util::digest::digest;

/// Beyond this many different packets, a sample of them is timed, drawn path by path.
const MOST_TIMED: usize = 48;
/// Runs of a packet that are logged, when there is time for as many.
const LOGGED_RUNS: usize = 256;
const REPEATS_LOGGED: u32 = 16;
const AT_THE_LIMIT: &str = ", at the limit of 33 hops";

/// One way through the chain.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Path {
    pub programs: Vec<FunctionIndex>,
    pub fell_through: Vec<String>,
    pub returned: u32,
}

/// A packet to time, standing for a share of all packets.
pub struct Case {
    pub input: TestInput,
    pub weight: f64,
    /// The path that it takes most, by its place in [`Exploration::paths`].
    pub path: usize,
}

pub struct Exploration {
    /// With the share of runs that take each, the commonest first.
    pub paths: Vec<(Path, f64)>,
    pub cases: Vec<Case>,
    pub changes_packet: bool,
    /// Whether repeats over one copy of a packet go where single runs do not.
    pub strays: bool,
    /// Whether one packet takes several paths, by chance or by the state of maps.
    pub varies: bool,
    /// The return value and the packet that came out, for each different packet.
    pub outcomes: Vec<(u32, String)>,
    /// The load of the unchanged programs that was used. Its maps are no longer fresh.
    pub witness: LoadedObject,
}

fn run_once(program: &Program, input: &TestInput) -> Result<(u32, Vec<u8>)> {
    let mut output = vec![0; input.packet.len() + 8192];
    let outcome = program.test_run_into(input, 1, &mut output).map_err(|error| {
        let hint = if input.context.is_empty() {
            "it may be longer than a page, or shorter than its headers say"
        } else {
            "it may not take this --ctx: an interface must exist, and a queue needs its ingress_ifindex"
        };
        anyhow!("the kernel refused to run a packet of {} bytes ({error}); {hint}", input.packet.len())
    })?;
    Ok((outcome.returned, output))
}

impl UserChain {
    /// The paths of `repeat` runs over one copy of the input. Only the last one's return value is known.
    fn follow(&self, logging: &LoggingObject, input: &TestInput, repeat: u32) -> Result<Vec<Path>> {
        logging.log.reset()?;
        let returned = logging.chain.entry().test_run(input, repeat)?.returned;
        let events = logging::events(&logging.log.lookup(0)?).context("a run reaches more sites than its log holds")?;
        let mut paths: Vec<Path> = Vec::new();
        let mut current = self.recipe.entry;
        for (nth, event) in events.iter().enumerate() {
            // A site that is followed by the entry may have jumped to it, or have fallen through at the end of a run.
            let jumped = |site: usize, path: &Path| match (events[site], events.get(site + 1)) {
                (Event::Reached { insn, index }, Some(Event::Entered(next))) => {
                    let array = logging.arrays.get(&(current, insn));
                    let holds = array.is_none_or(|array| {
                        self.recipe.object().maps[array.0]
                            .slots
                            .iter()
                            .any(|(slot, content)| slot.0 == index && content.program.0 == *next)
                    });
                    repeat == 1
                        || *next != self.recipe.entry.0
                        || (holds && path.programs.len() <= Hops::MAX.get() as usize)
                }
                _ => false,
            };
            match (*event, paths.last_mut()) {
                (Event::Entered(program), Some(path)) if jumped(nth - 1, path) => {
                    path.programs.push(FunctionIndex(program))
                }
                (Event::Entered(program), _) => {
                    paths.push(Path { programs: vec![FunctionIndex(program)], fell_through: Vec::new(), returned })
                }
                (Event::Reached { insn, index }, Some(path)) if !jumped(nth, path) => {
                    let array = logging
                        .arrays
                        .get(&(current, insn))
                        .map_or("?", |array| &self.recipe.object().maps[array.0].name);
                    let limit = if path.programs.len() > Hops::MAX.get() as usize { AT_THE_LIMIT } else { "" };
                    path.fell_through.push(format!("{array}[{index}] in {}{limit}", self.recipe.name(current)));
                }
                _ => {}
            }
            if let Event::Entered(program) = event {
                current = FunctionIndex(*program);
            }
        }
        Ok(paths)
    }

    /// Runs every packet through the unchanged programs, and through a copy that logs its way.
    pub fn explore(&self) -> Result<Exploration> {
        privilege::prepare(self.prog_type())?;
        let witness = LoadedObject::new(&self.recipe)?;
        let logging = LoggingObject::new(&self.recipe).context("the path cannot be proven, so there is no figure")?;
        let idle = idle_program(self.prog_type(), 0, 0)?;
        let total = self.packets.distinct.iter().map(|packet| packet.count).sum::<usize>() as f64;
        let runs = (LOGGED_RUNS / self.packets.distinct.len()).max(1);
        let mut found = Exploration {
            paths: Vec::new(),
            cases: Vec::new(),
            changes_packet: false,
            strays: false,
            varies: false,
            outcomes: Vec::new(),
            witness,
        };
        let mut cases: Vec<(Case, Path)> = Vec::new();
        for packet in &self.packets.distinct {
            ensure!(!console::interrupted(), "interrupted");
            let (input, weight) = (self.input(&packet.bytes)?, packet.count as f64 / total);
            // The first run may make the state that all later ones find. Timing sees the later ones.
            run_once(found.witness.entry(), &input)?;
            self.follow(&logging, &input, 1)?;
            let (returned, output) = run_once(found.witness.entry(), &input)?;
            // The kernel itself rewrites some headers, so the packet is held against an idle program's.
            found.changes_packet |= output != run_once(&idle, &input)?.1;
            found.outcomes.push((returned, digest([&output])));
            let taken = (0..runs).map(|_| self.follow(&logging, &input, 1)).collect::<Result<Vec<_>>>()?.concat();
            let usual = taken
                .iter()
                .max_by_key(|path| taken.iter().filter(|other| other == path).count())
                .context("the entry never ran")?;
            found.varies |= taken.iter().any(|path| path != usual);
            for path in &taken {
                match found.paths.iter_mut().find(|(known, _)| known == path) {
                    Some((_, share)) => *share += weight / runs as f64,
                    None => found.paths.push((path.clone(), weight / runs as f64)),
                }
            }
            cases.push((Case { input, weight, path: 0 }, usual.clone()));
        }
        found.paths.sort_by(|a, b| b.1.total_cmp(&a.1));
        let place = |(case, usual): (Case, Path)| Case {
            path: found.paths.iter().position(|(path, _)| *path == usual).unwrap_or(0),
            ..case
        };
        found.cases = thinned(cases.into_iter().map(place).collect());
        found.strays = self.strays(&logging, &found)?;
        self.check_return(&found)?;
        Ok(found)
    }

    /// A path that only repeats take may be a rare one by chance. It is their doing only if they take it every time.
    fn strays(&self, logging: &LoggingObject, found: &Exploration) -> Result<bool> {
        // Each repeated XDP run waits for the dispatcher, so few are tried.
        for case in found.cases.iter().take(8) {
            let alike = |a: &Path, b: &Path| a.programs == b.programs && a.fell_through == b.fell_through;
            let known = |path: &Path| {
                if found.varies {
                    found.paths.iter().any(|(other, _)| alike(path, other))
                } else {
                    alike(path, &found.paths[case.path].0)
                }
            };
            let strayed = || -> Result<bool> {
                let paths = self.follow(logging, &case.input, REPEATS_LOGGED)?;
                Ok(!paths.iter().all(known)
                    || !found
                        .paths
                        .iter()
                        .any(|(path, _)| paths.last().is_some_and(|last| last.returned == path.returned)))
            };
            if strayed()? && strayed()? && strayed()? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn check_return(&self, found: &Exploration) -> Result<()> {
        let returns = found
            .outcomes
            .iter()
            .map(|(returned, _)| *returned)
            .chain(found.paths.iter().map(|(path, _)| path.returned));
        let Some((expected, other)) = self
            .expected_return
            .and_then(|expected| Some((expected, returns.into_iter().find(|other| *other != expected)?)))
        else {
            return Ok(());
        };
        let path = found
            .paths
            .iter()
            .find(|(path, _)| path.returned == other)
            .map(|(path, _)| self.names(path).join(" → "))
            .unwrap_or_default();
        let [expected, other] = [expected, other].map(|value| verdict_name(self.prog_type(), value));
        bail!(
            "the chain returned {other}, not {expected}, by the path {path}; empty maps often lead there, so set them up with --map, --set or --ctx"
        )
    }

    /// Refuses a timed run that ended as no traced one did. Where paths vary, a rare one may have been missed.
    pub fn check_still_on_path(&self, found: &Exploration, returned: u32) -> Result<()> {
        let known = found.varies || found.paths.iter().any(|(path, _)| path.returned == returned);
        let verdict = verdict_name(self.prog_type(), returned);
        ensure!(
            known,
            "no figure: after many runs the chain returned {verdict}, which no traced run did; its own state, or chance, changes its path"
        );
        Ok(())
    }

    fn names(&self, path: &Path) -> Vec<String> {
        path.programs.iter().map(|program| self.recipe.name(*program).to_owned()).collect()
    }

    /// Adds the paths, the proof, and the doubts about them.
    pub fn record(&self, found: &Exploration, result: &mut ResultFile) {
        for (path, weight) in &found.paths {
            let (programs, verdict) = (self.names(path), verdict_name(self.prog_type(), path.returned));
            result.paths.push(PathTaken {
                programs,
                fell_through: path.fell_through.clone(),
                returned: path.returned,
                verdict,
                weight: *weight,
                per_run: None,
            });
        }
        let checks = [
            "a copy that logs each program and site gave the paths".to_owned(),
            format!("the object's digest is {}", &digest([&self.recipe.file])[..12]),
        ];
        result.proofs.push(Proof { kind: "object".to_owned(), checks: checks.to_vec(), ..Proof::default() });
        if let Some(site) = found.paths.iter().find_map(|(path, _)| path.fell_through.first()) {
            let remedy = if site.ends_with(AT_THE_LIMIT) {
                "bound the chain"
            } else {
                "if that slot should be filled, use --slot"
            };
            result.warn(WarningCode::FellThrough, format!("a tail call fell through: {site}; {remedy}"));
        }
        if found.varies {
            result.warn(WarningCode::PathVaries, "one packet takes different paths from run to run, so the figures are a mix; `tailcost spread` shows them apart");
        }
        if found.cases.len() < self.packets.distinct.len() {
            let (timed, all) = (found.cases.len(), self.packets.distinct.len());
            result.warn(WarningCode::PacketsSampled, format!("{timed} of {all} different packets were timed, each weighted for those like it; the paths cover all"));
        }
        if self.packets.padded > 0 {
            result.warn(
                WarningCode::PacketsPadded,
                format!(
                    "what the capture had cut off {} was padded with zeros; capture with -s 0",
                    crate::util::text::counted(self.packets.padded, "packet")
                ),
            );
        }
    }
}

impl Exploration {
    /// A wrapper's own tail call is one of the 33.
    pub fn check_room_for_wrapper(&self) -> Result<()> {
        let full = self.paths.iter().any(|(path, _)| path.programs.len() > Hops::MAX.get() as usize);
        ensure!(
            !full,
            "this chain takes all 33 hops, and the wrapper that measures it needs one, which would cut it short; `tailcost profile` needs none"
        );
        Ok(())
    }
}

/// At most about [`MOST_TIMED`] cases: each path keeps its weight, split evenly among packets of all its sizes.
fn thinned(mut cases: Vec<Case>) -> Vec<Case> {
    if cases.len() <= MOST_TIMED {
        return cases;
    }
    cases.sort_by_key(|case| (case.path, case.input.packet.len()));
    let mut kept = Vec::new();
    for group in cases.chunk_by(|a, b| a.path == b.path) {
        let weight: f64 = group.iter().map(|case| case.weight).sum();
        let count = (weight * MOST_TIMED as f64).ceil().min(group.len() as f64);
        for nth in 0..count as usize {
            let mut left = (nth as f64 + 0.5) * weight / count;
            let middle = group.iter().find(|case| {
                left -= case.weight;
                left <= 0.0
            });
            kept.extend(middle.map(|case| Case { input: case.input.clone(), weight: weight / count, path: case.path }));
        }
    }
    kept
}
