//! Laying chains and their data out in memory, as a kernel would, and differently each time.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::capture::{ArrayLayout, Packing};
use super::chain::Chain;
use super::function::{Function, Referent};
use super::lift::PAGE_BYTES;
use super::thunks::{TRAP, Thunk};
use crate::bpf::prog_type::BpfProgType;
use crate::workload::spec::{MapSpec, ProgramIndex};

const LINE_BYTES: u64 = 64;
const POINTER_BYTES: u64 = 8;
/// The kernel starts a function at a random multiple of this, in a hole between a header and the code.
const CODE_ALIGNMENT: u64 = 4;
const HEADER_BYTES: u64 = 8;
/// The least room that it leaves for that hole, among chunks and among pages.
const HOLE_IN_CHUNKS: u64 = 16;
const HOLE_IN_PAGES: u64 = 128;
/// This holds 34 programs with two full frames each.
const STACK_BYTES: u64 = 64 * 1024;
const STACK_ALIGNMENT: u64 = 16;
/// This is more than a `struct sk_buff`, a `struct xdp_buff` or anything that they point to.
const CONTEXT_BYTES: u64 = 512;

/// The kernel's records of programs lie scattered among this many times as many pages.
const PAGES_PER_RECORD: u64 = 4;

/// Addresses that are handed out from the lowest up.
pub struct Region(Range<u64>);

impl Region {
    fn take(&mut self, bytes: u64, alignment: u64) -> Result<u64> {
        let start = self.0.start.next_multiple_of(alignment);
        ensure!(
            start + bytes <= self.0.end,
            "the code is too large to replay; ask for fewer kinds, or smaller programs"
        );
        self.0.start = start + bytes;
        Ok(start)
    }

    fn left(&self) -> u64 {
        self.0.end - self.0.start
    }
}

/// Where one chain lies.
pub struct PlacedChain {
    /// The address of each function of each program.
    functions: Vec<Vec<u64>>,
    pub context: u64,
}

impl PlacedChain {
    pub fn entry_of(&self, program: ProgramIndex) -> u64 {
        self.functions[program.0][0]
    }

    /// The function of `chain` that holds an address, and the offset in it.
    pub fn locate<'c>(&self, chain: &'c Chain, address: u64) -> Option<(&'c Function, usize)> {
        let mut functions = self.functions.iter().flatten().zip(chain.code.programs.iter().flatten());
        functions.find_map(|(start, function)| {
            let offset = address.checked_sub(*start)? as usize;
            (offset < function.bytes.len()).then_some((function, offset))
        })
    }

    /// The address of a function. A user's code, or a damaged capture, may name one that is not there.
    fn function(&self, program: ProgramIndex, nth: usize) -> Result<u64> {
        self.functions.get(program.0).and_then(|functions| functions.get(nth)).copied().context("it names no function")
    }
}

/// One fresh copy of some chains.
pub struct Placement {
    /// They are in the order in which they were given.
    pub chains: Vec<PlacedChain>,
    pub stack_top: u64,
}

/// Bytes that belong at an address. All other memory must be zero.
pub type Write = (u64, Vec<u8>);

pub struct Placer {
    code: Region,
    data: Region,
    rng: ChaCha8Rng,
    writes: Vec<Write>,
    /// The most bytes that one placement has taken of either region.
    largest: u64,
}

impl Placer {
    /// Code and data must be within 2 GB of one another.
    pub fn new(code: Range<u64>, data: Range<u64>, seed: u64) -> Placer {
        let rng = ChaCha8Rng::seed_from_u64(seed);
        Placer { code: Region(code), data: Region(data), rng, writes: Vec::new(), largest: 0 }
    }

    pub fn has_room(&self) -> bool {
        self.code.left().min(self.data.left()) > 2 * self.largest
    }

    fn random_below(&mut self, limit: u64, step: u64) -> u64 {
        self.rng.random_range(0..limit) / step * step
    }

    fn write_pointers(&mut self, address: u64, pointers: impl Iterator<Item = u64>) {
        self.writes.push((address, pointers.flat_map(u64::to_le_bytes).collect()));
    }

    /// Takes room for a function, fills it with traps, and gives the function's address.
    fn room_for(&mut self, function: &Function, packing: Packing) -> Result<u64> {
        // Pages are followed by one that is not mapped.
        let (unit, least_hole, guard) = match packing {
            Packing::Chunks => (LINE_BYTES, HOLE_IN_CHUNKS, 0),
            Packing::Pages => (PAGE_BYTES, HOLE_IN_PAGES, PAGE_BYTES),
        };
        let used = HEADER_BYTES + function.bytes.len() as u64;
        let alignment = function.alignment.max(CODE_ALIGNMENT);
        let size = (used + least_hole + alignment - CODE_ALIGNMENT).next_multiple_of(unit);
        let start = self.code.take(size + guard, unit)?;
        self.writes.push((start, vec![TRAP; size as usize]));
        let hole = (size - used - (alignment - CODE_ALIGNMENT)).min(unit - HEADER_BYTES);
        Ok((start + HEADER_BYTES + self.random_below(hole, CODE_ALIGNMENT)).next_multiple_of(alignment))
    }

    fn place_thunk(&mut self, name: &str, chain: &Chain) -> Result<u64> {
        let thunk = Thunk::named(name).with_context(|| format!("tailcost has no equivalent of {name}"))?;
        let address = self.code.take(LINE_BYTES, LINE_BYTES)? + thunk.offset_in_line() as u64;
        self.writes.push((address, thunk.equivalent(chain.code.thunks.returns)));
        Ok(address)
    }

    /// Only fields that are zero are read. XDP reaches its own through a pointer, so there every word is one.
    fn place_context(&mut self, prog_type: BpfProgType) -> Result<u64> {
        let context = self.data.take(2 * CONTEXT_BYTES, LINE_BYTES)?;
        if prog_type == BpfProgType::XDP {
            self.write_pointers(context, (0..CONTEXT_BYTES / POINTER_BYTES).map(|_| context + CONTEXT_BYTES));
        }
        Ok(context)
    }

    /// `records` gives the address of the word that is to point to a program's code.
    fn place_array(
        &mut self,
        chain: &Chain,
        slots: u32,
        placed: &PlacedChain,
        records: impl Fn(ProgramIndex) -> u64,
    ) -> Result<u64> {
        let Some(ArrayLayout { max_entries, slots: first_slot, code_address }) = chain.code.layout else {
            return self.data.take(LINE_BYTES, LINE_BYTES);
        };
        let size = u64::from(first_slot.max(max_entries)) + POINTER_BYTES * u64::from(slots);
        let array = self.data.take(size, LINE_BYTES)?;
        self.writes.push((array + u64::from(max_entries), slots.to_le_bytes().to_vec()));
        for (slot, &program) in &chain.spec.slots {
            let slot = array + u64::from(first_slot) + POINTER_BYTES * u64::from(slot.0);
            self.write_pointers(slot, [records(program) - u64::from(code_address)].into_iter());
            self.write_pointers(records(program), [placed.entry_of(program)].into_iter());
        }
        Ok(array)
    }

    fn place_maps(
        &mut self,
        chain: &Chain,
        placed: &PlacedChain,
        records: impl Fn(ProgramIndex) -> u64,
    ) -> Result<Vec<u64>> {
        let mut jump_tables = chain.code.jump_tables.iter();
        let mut addresses = Vec::new();
        for map in &chain.spec.maps {
            addresses.push(match map {
                MapSpec::Programs { slots } => self.place_array(chain, *slots, placed, &records)?,
                MapSpec::Value { bytes } => self.data.take(u64::from(*bytes), LINE_BYTES)?,
                MapSpec::JumpTable { .. } => {
                    let (program, offsets) = jump_tables.next().context("a jump table was not captured")?;
                    let table = self.data.take(POINTER_BYTES * offsets.len() as u64, LINE_BYTES)?;
                    let start = placed.function(*program, 0)?;
                    self.write_pointers(table, offsets.iter().map(|offset| start.wrapping_add(*offset as u64)));
                    table
                }
                MapSpec::PerCpuValue { .. } | MapSpec::Shared(_) | MapSpec::Tasks => {
                    bail!("only the kernel has such a map")
                }
            });
        }
        Ok(addresses)
    }

    fn place_chain(&mut self, chain: &Chain, records: impl Fn(ProgramIndex) -> u64) -> Result<PlacedChain> {
        // In a kernel, other programs leave gaps. With none, all copies would lie a fixed stride apart.
        let gap = self.random_below(PAGE_BYTES, LINE_BYTES);
        self.code.take(gap, LINE_BYTES)?;
        let mut placed = PlacedChain { functions: Vec::new(), context: self.place_context(chain.spec.prog_type)? };
        for program in &chain.code.programs {
            let addresses = program.iter().map(|function| self.room_for(function, chain.code.packing));
            placed.functions.push(addresses.collect::<Result<_>>()?);
        }
        let maps = self.place_maps(chain, &placed, records)?;
        let mut thunks = BTreeMap::new();
        for name in chain.code.thunk_names() {
            thunks.insert(name, self.place_thunk(name, chain)?);
        }
        for (function, &address) in chain.code.programs.iter().flatten().zip(placed.functions.iter().flatten()) {
            let linked = function.linked(address, |referent| match referent {
                Referent::Function(program, nth) => placed.function(*program, *nth),
                Referent::Map(map) => maps.get(map.0).copied().context("it names no map"),
                Referent::Thunk(name) => Ok(thunks[name.as_str()]),
            })?;
            self.writes.push((address, linked));
        }
        Ok(placed)
    }

    /// Makes one more copy of the chains. The writes must be made in their order.
    pub fn place(&mut self, chains: &[Chain]) -> Result<(Placement, Vec<Write>)> {
        let left_before = (self.code.left(), self.data.left());
        let stack_top =
            self.data.take(STACK_BYTES, PAGE_BYTES)? + STACK_BYTES - self.random_below(PAGE_BYTES, STACK_ALIGNMENT);

        // Each `struct bpf_prog` has a page to itself, wherever vmalloc had room. So the words that indirect hops read
        // all fall in one set of the cache, and some meet in the TLB. Chains run one at a time, so they share these
        // pages, with a word for each.
        let most_programs = chains.iter().map(|chain| chain.spec.slots.len()).max().unwrap_or(0) as u64;
        let first_page = self.data.take(PAGES_PER_RECORD * most_programs * PAGE_BYTES, PAGE_BYTES)?;
        let mut pages: Vec<u64> =
            (0..PAGES_PER_RECORD * most_programs).map(|nth| first_page + nth * PAGE_BYTES).collect();
        pages.shuffle(&mut self.rng);
        let mut words: Vec<u64> = (0..PAGE_BYTES).step_by(POINTER_BYTES as usize).collect();
        ensure!(chains.len() <= words.len(), "there are too many chains; ask for fewer kernels");
        words.shuffle(&mut self.rng);

        let mut order: Vec<usize> = (0..chains.len()).collect();
        order.shuffle(&mut self.rng);
        let mut placed = BTreeMap::new();
        for nth in order {
            placed.insert(nth, self.place_chain(&chains[nth], |program| pages[program.0] + words[nth])?);
        }
        self.largest = self.largest.max(left_before.0 - self.code.left()).max(left_before.1 - self.data.left());
        Ok((Placement { chains: placed.into_values().collect(), stack_top }, std::mem::take(&mut self.writes)))
    }
}
