//! A copy of a user's chain that logs every step, and the reading of its log.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use super::pass::{Action, CAPACITY, Detail, LOG_BYTES, Point, TracingPass, WORD};
use super::steps::{Event, FoundMap, Lookup, Outcome, Step, Trace};
use crate::bpf::map::is_zero;
use crate::kernel::map::Map;
use crate::model::{InterfaceIndex, Slot};
use crate::target::fill::inner_name;
use crate::target::loader::{self, LoadedObject};
use crate::target::setup::Setup;
use crate::target::too_new;
use crate::workload::spec::MapSpec;

pub struct TracingCopy<'a> {
    setup: &'a Setup,
    /// It has fresh maps of its own.
    pub chain: LoadedObject,
    detail: Detail,
    log: Map,
    points: Vec<Point>,
}

struct Record<'a> {
    point: &'a Point,
    value: u32,
    words: &'a [u8],
}

impl Record<'_> {
    fn word(&self, nth: usize) -> u64 {
        u64::from_ne_bytes(*self.words[nth * WORD..].first_chunk().expect("a record has all its words"))
    }
}

impl<'a> TracingCopy<'a> {
    /// Loads it with the most detail that the verifier takes.
    pub fn load(setup: &'a Setup) -> Result<TracingCopy<'a>> {
        // The unchanged programs are tried first, so that a refusal of theirs is told in their own terms.
        drop(loader::load(setup, None, &mut []).map_err(|error| too_new::explain(error, setup))?);
        TracingCopy::with_detail(setup, Detail::Lines).or_else(|_| TracingCopy::without_lines(setup))
    }

    pub fn without_lines(setup: &'a Setup) -> Result<TracingCopy<'a>> {
        let attempt = |detail| TracingCopy::with_detail(setup, detail);
        attempt(Detail::Keys).or_else(|_| attempt(Detail::Lookups)).context("cannot load a copy that logs its steps")
    }

    fn with_detail(setup: &'a Setup, detail: Detail) -> Result<TracingCopy<'a>> {
        let log = Map::from_spec(&MapSpec::Value { bytes: LOG_BYTES as u32 })?;
        let mut pass = TracingPass::new(setup, &log, detail);
        let chain = loader::load(setup, None, &mut [&mut pass])?;
        let points = pass.points;
        Ok(TracingCopy { setup, chain, detail, log, points })
    }

    /// The same again, on fresh maps.
    pub fn afresh(self) -> Result<TracingCopy<'a>> {
        let TracingCopy { setup, detail, .. } = self;
        drop(self);
        TracingCopy::with_detail(setup, detail)
    }

    /// What it does not log, if anything.
    pub fn caveat(&self) -> Option<&'static str> {
        match self.detail {
            Detail::Lines => None,
            Detail::Keys => {
                Some("the chain is too large for a copy that logs its lines, so the trace lacks the last that ran")
            }
            Detail::Lookups => Some("the verifier refused a copy that logs keys, so the trace has only their maps"),
        }
    }

    pub fn clear(&self) -> Result<()> {
        Ok(self.log.reset()?)
    }

    /// The runs since the log was cleared. There are none if they took more steps than it holds.
    pub fn runs(&self) -> Result<Option<Vec<Trace>>> {
        let log = self.log.lookup(0)?;
        let half_word = |at: usize| u32::from_ne_bytes(*log[at..].first_chunk().expect("the log has whole words"));
        let end = WORD + half_word(0) as usize;
        if end > WORD + CAPACITY {
            return Ok(None);
        }
        let (mut records, mut at) = (Vec::new(), WORD);
        while at < end {
            let point = self.points.get(half_word(at) as usize).context("the log of steps is damaged")?;
            let words = &log[at + WORD..][..point.action.words() * WORD];
            records.push(Record { point, value: half_word(at + WORD / 2), words });
            at += WORD + words.len();
        }
        let is_same_run = |before: &Record, next: &Record| {
            matches!(before.point.action, Action::TailCalls) || !matches!(next.point.action, Action::Enters(_))
        };
        Ok(Some(records.chunk_by(is_same_run).map(|run| self.trace_of(run)).collect()))
    }

    fn trace_of(&self, records: &[Record]) -> Trace {
        let mut maps: BTreeMap<u64, FoundMap> = BTreeMap::new();
        let mut steps = Vec::new();
        for (at, record) in records.iter().enumerate() {
            let next = records.get(at + 1);
            let event = match &record.point.action {
                Action::Enters(defined) => {
                    let found = defined.iter().map(|map| FoundMap { map: *map, outer_key: None });
                    maps.extend(found.enumerate().map(|(nth, map)| (record.word(nth), map)));
                    continue;
                }
                Action::TailCalls => {
                    let entered = next.filter(|next| matches!(next.point.action, Action::Enters(_)));
                    let array = maps.get(&record.word(0)).map(|found| found.map);
                    Event::TailCall { array, slot: Slot(record.value), to: entered.map(|next| next.point.program) }
                }
                Action::LooksUp(key_size) => {
                    let (Some(map), Some(result)) = (maps.get(&record.word(0)).cloned(), next) else { continue };
                    let is_whole =
                        map.definition(self.setup).is_some_and(|map| map.shape.key_size as usize == *key_size);
                    let key = is_whole.then(|| record.words[WORD..][..*key_size].to_vec());
                    let address = if matches!(result.point.action, Action::Finds) { result.word(0) } else { continue };
                    if address != 0 && map.outer_key.is_none() && self.setup.map(map.map).shape.is_map_of_maps() {
                        maps.entry(address)
                            .or_insert(FoundMap { map: map.map, outer_key: Some(key.clone().unwrap_or_default()) });
                    }
                    Event::Lookup(Lookup { outcome: self.outcome(&map, key.as_deref(), address != 0), map, key })
                }
                Action::Finds => continue,
                Action::RunsLine => Event::Line,
                Action::ReadsConstant(variable) => Event::Constant(*variable),
                Action::Sends => Event::Sent(InterfaceIndex(record.value)),
                Action::Returns => Event::Returned(record.value),
            };
            steps.push(Step { program: record.point.program, line: record.point.line.clone(), event });
        }
        Trace { steps }
    }

    /// What the map holds now tells an entry that the chain keeps for itself from one that it waits to be given.
    fn outcome(&self, map: &FoundMap, key: Option<&[u8]>, was_found: bool) -> Outcome {
        let outer = &self.setup.map(map.map).name;
        let name = map.outer_key.as_ref().map_or_else(|| outer.clone(), |key| inner_name(outer, key));
        let in_kernel = self.chain.shared_maps.get(&name);
        let value = in_kernel.zip(key).and_then(|(map, key)| map.value_of(key).ok()?);
        let was_set =
            |key: &[u8]| self.setup.fills().iter().any(|fill| fill.map == map.map && fill.keys().any(|set| set == key));
        let is_array = in_kernel.is_some_and(|map| map.shape.is_array());
        match (was_found, value) {
            (false, None) => Outcome::Missed,
            (false, Some(_)) => Outcome::Added,
            (true, Some(value)) if is_array && is_zero(&value) && !key.is_some_and(was_set) => Outcome::Zeros,
            (true, _) => Outcome::Found,
        }
    }
}
