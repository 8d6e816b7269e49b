//! Finding out where the packets go in a user's chain, before anything is timed. This is the proof behind its figures.

use anyhow::{Context, Result, bail, ensure};

use super::idle::idle_program;
use super::loader::LoadedObject;
use super::logging::LoggingCopy;
use super::outputs::{self, run_once};
use super::path::{self, FallThrough, Path};
use super::user_chain::UserChain;
use crate::bpf::verdict::verdict_name;
use crate::kernel::privilege;
use crate::kernel::program::Program;
use crate::kernel::test_run::TestInput;
use crate::model::WarningCode;
use crate::results::{Output, PathTaken, Proof, ResultFile};
use crate::util::digest::short_digest;
use crate::util::monitor::Monitor;

/// Beyond this many different packets, a sample of them is timed, drawn path by path.
const MOST_TIMED: usize = 48;
/// The single runs that are logged, shared among the packets. Each packet gets at least one.
const LOGGED_RUNS: usize = 256;
/// The repeats in a logged run. The log has room for this many of the longest chain.
const LOGGED_REPEATS: u32 = 16;
/// Repeats are tried on only this many packets, since each repeated XDP run waits for the kernel's dispatcher.
const PACKETS_REPEATED: usize = 8;
/// A path that only repeats take may be a rare one by chance. It is their doing if it shows in so many tries in a row.
const REPEAT_TRIES: usize = 3;

/// A path, by its place in [`Exploration::paths`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PathIndex(pub usize);

pub struct WeightedPath {
    pub path: Path,
    /// The share of runs that take it, from 0 to 1.
    pub weight: f64,
}

/// A packet to time.
#[derive(Clone)]
pub struct WeightedInput {
    pub input: TestInput,
    /// The share of all packets that it stands for.
    pub weight: f64,
    /// The path that it takes most often.
    pub path: PathIndex,
}

pub struct Exploration<'a> {
    pub chain: &'a UserChain,
    /// The commonest path comes first.
    pub paths: Vec<WeightedPath>,
    pub inputs: Vec<WeightedInput>,
    /// What the unchanged programs returned for each different packet.
    returned: Vec<u32>,
    pub outputs: Vec<Output>,
    pub changes_packet: bool,
    /// Whether repeats over one copy of a packet go where single runs do not.
    pub repeats_change_path: bool,
    /// Whether one packet takes several paths, by chance or by the state of maps.
    pub path_varies: bool,
    /// The load of the unchanged programs that gave the outputs. Its maps are no longer fresh.
    pub unchanged: LoadedObject,
}

impl<'a> Exploration<'a> {
    /// Runs every packet through the unchanged programs, and through a copy that logs its way.
    pub fn of(chain: &'a UserChain, monitor: &dyn Monitor) -> Result<Exploration<'a>> {
        privilege::prepare(chain.prog_type())?;
        let mut exploration = Exploration {
            chain,
            paths: Vec::new(),
            inputs: Vec::new(),
            returned: Vec::new(),
            outputs: Vec::new(),
            changes_packet: false,
            repeats_change_path: false,
            path_varies: false,
            unchanged: chain.load()?,
        };
        let logging = LoggingCopy::load(&chain.setup).context("the path cannot be proven, so there is no figure")?;
        let idle = idle_program(chain.prog_type())?;
        let packet_count: usize = chain.packets.distinct.iter().map(|packet| packet.count).sum();

        let mut explored = Vec::new();
        for packet in &chain.packets.distinct {
            monitor.check_cancelled()?;
            let input = chain.input(packet.frame.bytes())?;
            let weight = packet.count as f64 / packet_count as f64;
            exploration.add_outcome(&input, &idle)?;
            let usual_path = exploration.add_paths(&logging, &input, weight)?;
            explored.push((input, weight, usual_path));
        }
        exploration.paths.sort_by(|a, b| b.weight.total_cmp(&a.weight));
        let mut inputs = Vec::new();
        for (input, weight, usual_path) in explored {
            let place = exploration.paths.iter().position(|known| known.path == usual_path);
            inputs.push(WeightedInput { input, weight, path: PathIndex(place.expect("every path was added")) });
        }
        exploration.inputs = if inputs.len() > MOST_TIMED { stratified_sample(inputs) } else { inputs };
        exploration.repeats_change_path = exploration.try_repeats(&logging)?;
        exploration.check_expected_return()?;
        exploration.outputs = outputs::record(chain, &exploration.unchanged, monitor)?;
        Ok(exploration)
    }

    /// Notes what the unchanged programs make of a packet.
    fn add_outcome(&mut self, input: &TestInput, idle: &Program) -> Result<()> {
        // The first run may make the state that all later ones find. Timing sees the later ones.
        run_once(self.unchanged.entry(), input)?;
        let outcome = run_once(self.unchanged.entry(), input)?;
        // The kernel itself rewrites some headers, so the packet is held against an idle program's.
        self.changes_packet |= outcome.packet != run_once(idle, input)?.packet;
        self.returned.push(outcome.returned);
        Ok(())
    }

    /// Notes the paths of single runs of a packet, and gives the commonest.
    fn add_paths(&mut self, logging: &LoggingCopy, input: &TestInput, weight: f64) -> Result<Path> {
        let setup = &self.chain.setup;
        // As above, the first run only makes the state.
        path::follow(setup, logging, input, 1)?;
        let runs = (LOGGED_RUNS / self.chain.packets.distinct.len()).max(1);
        let mut taken = Vec::new();
        for _ in 0..runs {
            taken.extend(path::follow(setup, logging, input, 1)?);
        }
        let times_taken = |path: &Path| taken.iter().filter(|other| *other == path).count();
        let usual = taken.iter().max_by_key(|path| times_taken(path)).context("the entry never ran")?.clone();
        let weight = weight / runs as f64;
        for path in taken {
            self.path_varies |= path != usual;
            match self.paths.iter_mut().find(|known| known.path == path) {
                Some(known) => known.weight += weight,
                None => self.paths.push(WeightedPath { path, weight }),
            }
        }
        Ok(usual)
    }

    /// Whether repeats over one copy of some packet leave its path every time.
    fn try_repeats(&self, logging: &LoggingCopy) -> Result<bool> {
        for input in self.inputs.iter().take(PACKETS_REPEATED) {
            let mut departures = 0;
            while departures < REPEAT_TRIES && !self.repeats_stay_on_path(logging, input)? {
                departures += 1;
            }
            if departures == REPEAT_TRIES {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn repeats_stay_on_path(&self, logging: &LoggingCopy, input: &WeightedInput) -> Result<bool> {
        let taken = path::follow(&self.chain.setup, logging, &input.input, LOGGED_REPEATS)?;
        let allowed = if self.path_varies { &self.paths[..] } else { std::slice::from_ref(&self.paths[input.path.0]) };
        let routes_are_known = taken.iter().all(|path| allowed.iter().any(|known| known.path.has_same_route(path)));
        Ok(routes_are_known && taken.last().is_some_and(|last| self.path_returning(last.returned).is_some()))
    }

    fn path_returning(&self, returned: u32) -> Option<&Path> {
        self.paths.iter().map(|known| &known.path).find(|path| path.returned == returned)
    }

    /// Enforces `--expect-return`.
    fn check_expected_return(&self) -> Result<()> {
        let Some(expected) = self.chain.expected_return else { return Ok(()) };
        let of_unchanged = self.returned.iter().copied();
        let of_logging_copy = self.paths.iter().map(|known| known.path.returned);
        let Some(other) = of_unchanged.chain(of_logging_copy).find(|returned| *returned != expected) else {
            return Ok(());
        };
        let route =
            self.path_returning(other).map(|path| path.names(&self.chain.setup).join(" → ")).unwrap_or_default();
        bail!(
            "the chain returned {}, not {}, by the path {route}; empty maps often lead there, so set them up \
             with --map, --set or --ctx",
            self.verdict_name(other),
            self.verdict_name(expected)
        )
    }

    pub fn verdict_name(&self, returned: u32) -> String {
        verdict_name(self.chain.prog_type(), returned)
    }

    /// Refuses a timed run that ended as no traced one did. Where paths vary, a rare one may have been missed.
    pub fn check_still_on_path(&self, returned: u32) -> Result<()> {
        ensure!(
            self.path_varies || self.path_returning(returned).is_some(),
            "no figure: after many runs the chain returned {}, which no traced run did; its own state, \
             or chance, changes its path",
            self.verdict_name(returned)
        );
        Ok(())
    }

    pub fn hops_per_run(&self) -> f64 {
        self.paths.iter().map(|known| known.weight * known.path.hops() as f64).sum()
    }

    /// The first site that fell through, on the commonest path that has one.
    pub fn first_fall_through(&self) -> Option<&FallThrough> {
        self.paths.iter().find_map(|known| known.path.fell_through.first())
    }

    /// The paths as a result file has them.
    pub fn paths_taken(&self) -> Vec<PathTaken> {
        let mut taken = Vec::new();
        for WeightedPath { path, weight } in &self.paths {
            taken.push(PathTaken {
                programs: path.names(&self.chain.setup),
                fell_through: path.fell_through.iter().map(FallThrough::to_string).collect(),
                returned: path.returned,
                verdict: self.verdict_name(path.returned),
                weight: *weight,
                per_run: None,
            });
        }
        taken
    }

    /// Adds the paths, the outputs, the proof, and their warnings.
    pub fn record(&self, result: &mut ResultFile) {
        result.paths = self.paths_taken();
        result.outputs = self.outputs.clone();
        result.proofs.push(Proof::of_object(vec![
            "a copy that logs each program and site gave the paths".to_owned(),
            ResultFile::object_digest_check(&short_digest([&self.chain.setup.file])),
        ]));

        if let Some(site) = self.first_fall_through() {
            let remedy =
                if site.at_hop_limit { "bound the chain" } else { "if that slot should be filled, use --slot" };
            result.warn(WarningCode::FellThrough, format!("a tail call fell through: {site}; {remedy}"));
        }
        if self.path_varies {
            result.warn(
                WarningCode::PathVaries,
                "one packet takes different paths from run to run, so the figures are a mix; `tailcost spread` shows \
                 them apart",
            );
        }
        let packets = &self.chain.packets;
        if self.inputs.len() < packets.distinct.len() {
            let message = format!(
                "{} of {} different packets were timed, each weighted for those like it; the paths cover all",
                self.inputs.len(),
                packets.distinct.len()
            );
            result.warn(WarningCode::PacketsSampled, message);
        }
        packets.warn(self.chain.removes_vlan_tags(), result);
    }
}

/// Picks about [`MOST_TIMED`] inputs. Each path keeps its weight, split evenly among packets of all its sizes.
fn stratified_sample(mut inputs: Vec<WeightedInput>) -> Vec<WeightedInput> {
    inputs.sort_by_key(|input| (input.path, input.input.packet.len()));
    let mut sample = Vec::new();
    for same_path in inputs.chunk_by(|a, b| a.path == b.path) {
        let path_weight: f64 = same_path.iter().map(|input| input.weight).sum();
        let strata = (path_weight * MOST_TIMED as f64).ceil().min(same_path.len() as f64);
        for stratum in 0..strata as usize {
            // The input that stands for a stratum is the one at the middle of its weight.
            let mut weight_to_pass = (stratum as f64 + 0.5) * path_weight / strata;
            for input in same_path {
                weight_to_pass -= input.weight;
                if weight_to_pass <= 0.0 {
                    sample.push(WeightedInput { weight: path_weight / strata, ..input.clone() });
                    break;
                }
            }
        }
    }
    sample
}
