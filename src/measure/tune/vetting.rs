//! Showing that a rewrite loads, makes direct jumps, and does what the original does.

use anyhow::Result;

use super::workload::Workload;
use crate::compare::gains::Outcome;
use crate::inspect::refusals::MOST_DIRECT_SITES;
use crate::jit;
use crate::kernel::libbpf::VerifierRefusal;
use crate::model::{Arch, Form};
use crate::target::conduct::{self, Conduct, Norm};
use crate::target::loader::LoadedObject;
use crate::target::rewrite::Rewrite;
use crate::util::text::listed;

/// A rewrite that differs is held against up to this many more runs of the original. What falls one of two ways in each
/// load, as the order of a hash map's keys may, is then missed once in 256 times.
const SECOND_LOOKS: usize = 6;

/// Why a rewrite is not timed.
#[derive(Clone, Debug)]
pub struct Objection {
    pub outcome: Outcome,
    pub reason: String,
}

impl Objection {
    pub fn skipped(reason: impl Into<String>) -> Objection {
        Objection { outcome: Outcome::Skipped, reason: reason.into() }
    }

    fn withheld(reason: String) -> Objection {
        Objection { outcome: Outcome::Withheld, reason }
    }
}

/// The direct sites in a load's JIT images. It cannot be told if the kernel hides those.
pub fn direct_sites(load: &LoadedObject) -> Result<Option<usize>> {
    let mut count = 0;
    for program in load.programs.values() {
        let Some(sites) = program.code()?.and_then(|code| jit::sites(Arch::host(), &code)) else { return Ok(None) };
        count += sites.iter().filter(|site| site.form == Form::Direct).count();
    }
    Ok(Some(count))
}

/// What the original was seen to be and to do.
#[derive(Default)]
pub struct Vetting {
    direct_sites: Option<usize>,
    norm: Option<Norm>,
}

impl Vetting {
    /// The sentences that hold for every rewrite that passed.
    pub fn checks<'a>(&self, workload: &impl Workload<'a>) -> Vec<String> {
        let Some(norm) = &self.norm else { return Vec::new() };
        let but = match norm.varying() {
            varying if varying.is_empty() => String::new(),
            varying => format!(", but for what differs between runs of the original in {}", listed(varying)),
        };
        let conduct = format!("each rewrite that was timed left {}{but}", workload.watched());
        let form = self.direct_sites.map(|_| "each has more direct sites in its JIT images".to_owned());
        [conduct].into_iter().chain(form).collect()
    }

    fn load_original<'a>(&mut self, workload: &impl Workload<'a>) -> Result<LoadedObject> {
        workload.venue().monitor.check_cancelled()?;
        let original = conduct::load_copy(workload.setup(), None)?;
        self.direct_sites = direct_sites(&original)?;
        Ok(original)
    }

    fn add_original(&mut self, conduct: Conduct) {
        match &mut self.norm {
            Some(norm) => norm.allow(&conduct),
            None => self.norm = Some(Norm::new(conduct)),
        }
    }

    fn watch_original<'a>(&mut self, workload: &mut impl Workload<'a>) -> Result<()> {
        let original = self.load_original(workload)?;
        workload.watch(&[original])?.into_iter().for_each(|conduct| self.add_original(conduct));
        Ok(())
    }

    fn load<'a>(&self, workload: &impl Workload<'a>, rewrite: &Rewrite) -> Result<Result<LoadedObject, Objection>> {
        workload.venue().monitor.check_cancelled()?;
        Ok(match conduct::load_copy(workload.setup(), Some(rewrite)) {
            Ok(copy) if self.direct_sites.is_some() && direct_sites(&copy)? <= self.direct_sites => {
                Err(Objection::skipped("the JIT makes no more direct jumps of it; the site may be direct already"))
            }
            Ok(copy) => Ok(copy),
            Err(error) if error.is::<VerifierRefusal>() => Err(Objection::skipped(format!("{error:#}"))),
            // The verifier gives no reason for this one.
            Err(_) if self.direct_sites >= Some(MOST_DIRECT_SITES.saturating_sub(rewrite.site_count())) => {
                Err(Objection::skipped(format!(
                    "the kernel refused it; a program may have up to {MOST_DIRECT_SITES} direct sites"
                )))
            }
            Err(error) => Err(Objection::skipped(format!("it cannot be loaded: {error:#}"))),
        })
    }

    fn breach(&self, conduct: &Conduct) -> Option<Objection> {
        self.norm.as_ref()?.breach(conduct).map(|sighting| Objection::withheld(sighting.to_string()))
    }

    /// A breach that further runs of the original do not excuse.
    fn lasting_breach<'a>(&mut self, workload: &mut impl Workload<'a>, conduct: &Conduct) -> Result<Option<Objection>> {
        for _ in 0..SECOND_LOOKS {
            if self.breach(conduct).is_none() {
                return Ok(None);
            }
            self.watch_original(workload)?;
        }
        Ok(self.breach(conduct))
    }

    /// Each copy has maps of its own, so they are loaded one at a time.
    fn vet_in_turn<'a>(
        &mut self,
        workload: &mut impl Workload<'a>,
        rewrites: &[Rewrite],
    ) -> Result<Vec<Option<Objection>>> {
        if self.norm.is_none() {
            self.watch_original(workload)?;
            self.watch_original(workload)?;
        }
        let mut objections = Vec::new();
        for rewrite in rewrites {
            objections.push(match self.load(workload, rewrite)? {
                Err(objection) => Some(objection),
                Ok(copy) => {
                    let conduct = workload.watch(&[copy])?.remove(0);
                    self.lasting_breach(workload, &conduct)?
                }
            });
        }
        Ok(objections)
    }

    /// One original comes before the rewrites and one after, so that whatever moves in between has moved for those too.
    fn vet_together<'a>(
        &mut self,
        workload: &mut impl Workload<'a>,
        rewrites: &[Rewrite],
    ) -> Result<Vec<Option<Objection>>> {
        let (mut copies, mut objections) = (vec![self.load_original(workload)?], Vec::new());
        for rewrite in rewrites {
            objections.push(self.load(workload, rewrite)?.map(|copy| copies.push(copy)).err());
        }
        copies.push(self.load_original(workload)?);
        let mut conducts = workload.watch(&copies)?;
        self.norm = None;
        conducts.pop().into_iter().chain([conducts.remove(0)]).for_each(|conduct| self.add_original(conduct));
        let loaded = objections.iter_mut().filter(|objection| objection.is_none());
        loaded.zip(&conducts).for_each(|(objection, conduct)| *objection = self.breach(conduct));
        Ok(objections)
    }

    /// Gives the objection to each rewrite, if there is one.
    pub fn vet<'a, W: Workload<'a>>(
        &mut self,
        workload: &mut W,
        rewrites: &[Rewrite],
    ) -> Result<Vec<Option<Objection>>> {
        let at_once = if W::WATCHES_TOGETHER { rewrites.len() + 2 } else { 1 };
        let needed = std::iter::repeat_n(workload.setup().map_memory(), at_once).sum();
        if rewrites.is_empty() || !workload.venue().budget.has_memory(needed) {
            let reason = format!("holding it against the original takes {needed} more for maps; raise --max-memory");
            return Ok(vec![Some(Objection::withheld(reason)); rewrites.len()]);
        }
        if W::WATCHES_TOGETHER { self.vet_together(workload, rewrites) } else { self.vet_in_turn(workload, rewrites) }
    }
}
