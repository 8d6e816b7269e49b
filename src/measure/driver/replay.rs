//! Timing a kernel's machine code in user space, in a confined child.

use std::collections::BTreeSet;
use std::fmt;

use anyhow::{Result, bail};

use crate::kernel::replay::{Arena, Child, Ending, Order, Report, TIME_LIMIT};
use crate::model::{Hops, LoadIndex};
use crate::replay::chain::Chain;
use crate::replay::function::LineNumber;
use crate::replay::placement::{Placement, Placer};
use crate::util::text::counted;

/// A chain has at most four ends, each as likely as the others. One that this many runs miss is never reached.
const MOST_SINGLE_RUNS: u32 = 200;

/// One of a [`Replayer`]'s chains.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ChainIndex(pub usize);

/// One chain at one length.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Replayed {
    pub chain: ChainIndex,
    pub hops: Hops,
}

/// Where in its chain replayed code was.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Place {
    Line(LineNumber),
    Offset(usize),
    Outside,
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Fault {
    Ended(Ending, Place),
    /// A site fell through after this many hops.
    StoppedShort(u32),
    Returned(u32),
}

/// The error of a run that did not get to the end of its chain.
#[derive(Debug)]
pub struct Failure {
    /// The user's file, or the kind.
    subject: String,
    hops: Hops,
    fault: Fault,
}

impl Failure {
    pub fn is_trap(&self) -> bool {
        matches!(self.fault, Fault::Ended(Ending::Trap, _))
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: ", self.subject)?;
        match self.fault {
            Fault::Ended(_, Place::Line(line)) => write!(f, "line {line}: ")?,
            Fault::Ended(_, Place::Offset(offset)) => write!(f, "byte {offset} of a function: ")?,
            _ => {}
        }
        write!(f, "a run of {} ", counted(self.hops.get(), "hop"))?;
        match self.fault {
            Fault::Ended(Ending::Hung, _) => write!(f, "did not end within {} s; look for a loop", TIME_LIMIT.as_secs()),
            Fault::Ended(_, Place::Outside) => f.write_str(
                "jumped or returned to where the chain has no code; check that pushes and pops pair up, that no code runs \
                 off its end, and that the last program does not hop",
            ),
            Fault::Ended(Ending::BadAccess, _) => f.write_str("used memory that is not there, or did what only a kernel may"),
            Fault::Ended(Ending::BadInstruction, _) => f.write_str("met an instruction that this CPU does not run"),
            Fault::Ended(Ending::BadDivision, _) => f.write_str("divided by zero, or overflowed a division"),
            Fault::Ended(Ending::Trap, _) => f.write_str("ran into a trap"),
            Fault::Ended(Ending::SystemCall, _) => f.write_str("made a system call, which replayed code may not"),
            Fault::Ended(Ending::Vanished, _) => f.write_str("ended the process that replays it, or that was killed"),
            Fault::StoppedShort(hops) => write!(f, "stopped short: a site fell through after {}", counted(hops, "hop")),
            Fault::Returned(value) => write!(f, "returned {value}, which is not what a complete run returns"),
        }
    }
}

impl std::error::Error for Failure {}

pub struct Replayer {
    pub chains: Vec<Chain>,
    arena: Arena,
    placer: Placer,
    placements: Vec<Placement>,
    /// It is started when it is needed, and anew after each change to the arena.
    child: Option<Child>,
}

impl Replayer {
    pub fn new(chains: Vec<Chain>, seed: u64) -> Result<Replayer> {
        let arena = Arena::new()?;
        let placer = Placer::new(arena.code(), arena.data(), seed);
        Ok(Replayer { chains, arena, placer, placements: Vec::new(), child: None })
    }

    /// A replayer with the first placement of a single chain, for trying it out.
    pub fn of_one(chain: &Chain) -> Result<Replayer> {
        let mut replayer = Replayer::new(vec![chain.clone()], 0)?;
        replayer.add_placement()?;
        Ok(replayer)
    }

    pub fn has_room(&self) -> bool {
        self.placer.has_room()
    }

    pub fn add_placement(&mut self) -> Result<()> {
        self.child = None;
        let (placement, writes) = self.placer.place(&self.chains)?;
        for (address, bytes) in writes {
            self.arena.write(address, &bytes);
        }
        self.placements.push(placement);
        Ok(())
    }

    pub fn child(&mut self) -> Result<&mut Child> {
        let child = self.child.take().map_or_else(|| Child::start(&self.arena), Ok)?;
        Ok(self.child.insert(child))
    }

    fn returns(&self, id: Replayed) -> &[u32] {
        &self.chains[id.chain.0].spec.entries[&id.hops].returns
    }

    fn place_of(&self, load: LoadIndex, index: ChainIndex, address: u64) -> Place {
        let Some((function, offset)) = self.placements[load.0].chains[index.0].locate(&self.chains[index.0], address)
        else {
            return Place::Outside;
        };
        function.line_at(offset).map_or(Place::Offset(offset), Place::Line)
    }

    fn wrong_return(&self, id: Replayed, returned: u32) -> Fault {
        // The markers of a chain's programs count up to the last one's.
        let hops_made = |last: &u32| id.hops.get().checked_sub(last.checked_sub(returned)?);
        let is_marker = self.chains[id.chain.0].kind.takes_tail_calls();
        self.returns(id)
            .iter()
            .find_map(hops_made)
            .filter(|_| is_marker)
            .map_or(Fault::Returned(returned), Fault::StoppedShort)
    }

    /// Gives the nanoseconds of a run in a batch, and what the last one returned. It fails unless that was complete.
    pub fn run(&mut self, load: LoadIndex, id: Replayed, warm_up_runs: u32, runs: u32) -> Result<(f64, u32)> {
        let placement = &self.placements[load.0];
        let placed = &placement.chains[id.chain.0];
        let entry = placed.entry_of(self.chains[id.chain.0].spec.entries[&id.hops].program);
        let order = Order { entry, context: placed.context, stack_top: placement.stack_top, warm_up_runs, runs };
        let fault = match self.child()?.run(order) {
            Report::Timed { elapsed, returned } if self.returns(id).contains(&returned) => {
                return Ok((elapsed.as_nanos() as f64 / f64::from(runs), returned));
            }
            Report::Timed { returned, .. } => self.wrong_return(id, returned),
            Report::Ended { ending, at } => {
                Fault::Ended(ending, at.map_or(Place::Unknown, |at| self.place_of(load, id.chain, at)))
            }
        };
        self.child = None;
        let chain = &self.chains[id.chain.0];
        let subject = chain.file.clone().unwrap_or_else(|| format!("the replayed {} chain", chain.kind));
        Err(Failure { subject, hops: id.hops, fault }.into())
    }

    /// A batch shows only what its last run returned, so single runs prove that every path gets to its end.
    pub fn check_every_path(&mut self, load: LoadIndex, id: Replayed) -> Result<()> {
        let mut reached = BTreeSet::new();
        for _ in 0..MOST_SINGLE_RUNS {
            // An odd number of runs in all keeps out of step with paths that alternate.
            reached.insert(self.run(load, id, 2, 1)?.1);
            if reached.len() == self.returns(id).len() {
                return Ok(());
            }
        }
        bail!("no figure for {}: one of its paths is never taken", self.chains[id.chain.0].kind)
    }
}
