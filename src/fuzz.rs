//! Damaged objects, known findings and flags must give an error or a description, and never a panic or a hang.
//!
//! By default the fuzzer takes a fixed set of cases. `FUZZ_SECONDS` makes it take fresh ones for that long, and
//! `FUZZ_SEED` repeats such a run. `FUZZ_CORPUS` names a folder of other objects to start from:
//!
//! ```sh
//! FUZZ_SECONDS=600 cargo test --lib fuzz -- --nocapture
//! ```

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use object::elf::Rel64;
use object::{Endianness, Object as _, ObjectSection};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::bpf::insn::Insn;
use crate::inspect::analysis::Analysis;
use crate::inspect::denial::Denial;
use crate::inspect::inspection::Inspection;
use crate::inspect::known::KnownFindings;
use crate::model::{Arch, Series};
use crate::object::{elf, repair};
use crate::output::inspect::{self, Locator};
use crate::results::file::to_json;
use crate::util::checkout::Checkout;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/objects");
/// Every run takes at least this many cases, which last a few seconds.
const LEAST_CASES: usize = 1500;
const DEFAULT_SEED: u64 = 1;
/// More mutations than this leave hardly any file readable.
const MOST_MUTATIONS: usize = 11;
/// A fixture has its code in about this many bytes at its start.
const CODE_BYTES: usize = 2000;
/// It has its symbols and section headers in about this many at its end.
const TABLE_BYTES: usize = 3000;
/// These are the numbers at which arithmetic on sizes and offsets tends to go wrong.
const EDGE_VALUES: [u64; 8] = [0, 1, 8, 1 << 31, u32::MAX as u64, i64::MAX as u64, 1 << 63, u64::MAX];
/// A number below this is likely to be the index of another section, symbol or type.
const SMALL_INDEXES: u64 = 64;

#[derive(Clone, Copy)]
enum Mutation {
    Truncate,
    RandomByte,
    EdgeValue,
    SmallIndex,
    CopiedInstruction,
}

impl Mutation {
    const ALL: [Mutation; 5] = [
        Mutation::Truncate,
        Mutation::RandomByte,
        Mutation::EdgeValue,
        Mutation::SmallIndex,
        Mutation::CopiedInstruction,
    ];

    /// How often it is chosen. A file that is cut off is nearly always refused at once, so that is rare.
    fn weight(&self) -> u32 {
        match self {
            Mutation::Truncate | Mutation::SmallIndex => 1,
            Mutation::EdgeValue => 5,
            Mutation::CopiedInstruction => 6,
            Mutation::RandomByte => 7,
        }
    }
}

/// The fixtures' contents, in the order of their names.
fn corpus() -> Vec<Vec<u8>> {
    let folder = std::env::var_os("FUZZ_CORPUS").unwrap_or(FIXTURES.into());
    let mut paths: Vec<PathBuf> = Path::new(&folder).read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    let mut corpus = Vec::new();
    for path in paths {
        let (_, bytes) = elf::read(&path).unwrap();
        corpus.push(bytes);
    }
    corpus
}

/// Picks a place in the code, in the tables, or anywhere.
fn random_place(length: usize, rng: &mut ChaCha8Rng) -> usize {
    let regions = [0..length.min(CODE_BYTES), length.saturating_sub(TABLE_BYTES)..length, 0..length];
    let region = regions.choose(rng).unwrap().clone();
    rng.random_range(region)
}

/// The low two, four or eight bytes of `number`.
fn field(number: u64, rng: &mut ChaCha8Rng) -> Vec<u8> {
    let width = *[2, 4, 8].choose(rng).unwrap();
    number.to_le_bytes()[..width].to_vec()
}

fn mutate(bytes: &mut Vec<u8>, rng: &mut ChaCha8Rng) {
    let at = random_place(bytes.len(), rng);
    let new = match Mutation::ALL.choose_weighted(rng, Mutation::weight).unwrap() {
        Mutation::Truncate => {
            bytes.truncate(at + 1);
            return;
        }
        Mutation::RandomByte => vec![rng.random()],
        Mutation::EdgeValue => field(*EDGE_VALUES.choose(rng).unwrap(), rng),
        Mutation::SmallIndex => field(rng.random_range(0..SMALL_INDEXES), rng),
        Mutation::CopiedInstruction => {
            let slots: Vec<&[u8]> = bytes[..bytes.len().min(CODE_BYTES)].chunks(Insn::SIZE).collect();
            slots.choose(rng).unwrap().to_vec()
        }
    };
    // Fields are aligned to their size.
    let start = at - at % new.len();
    for (old, new) in bytes[start..].iter_mut().zip(new) {
        *old = new;
    }
}

/// Takes a file through the analysis, every renderer and the repair. Gives false if the file is refused.
fn describe(bytes: &[u8]) -> bool {
    let Ok(object) = elf::parse(bytes) else { return false };
    let analysis = Analysis::of(object, Arch::X86_64, None);
    let description = Inspection::default().describe(&analysis).unwrap();
    let locator = Locator { checkout: Checkout::around_here().unwrap(), object: None };
    let annotations = inspect::github(&description, true, &locator);
    assert!(
        annotations.lines().all(|line| line.starts_with("::") && line.contains("title=tailcost ")),
        "{annotations}"
    );
    let texts = [true, false].map(|all| inspect::text(&description, all));
    for text in
        texts.into_iter().chain([inspect::dot(&description), inspect::sarif(&description, true, &locator), annotations])
    {
        assert!(!text.contains('\x1b'), "an escape code got through: {text:?}");
    }
    if let Ok(repaired) = repair::for_libbpf(bytes, &BTreeMap::new()) {
        // Regrouping copies the code, the symbols and the BTF at most twice each.
        assert!((bytes.len()..=4 * bytes.len()).contains(&repaired.len()));
    }
    true
}

fn number_in_environment(name: &str) -> Option<u64> {
    let text = std::env::var(name).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{name}={text} is not a whole number")))
}

/// Gives damaged copies of the corpus to `takes`, which says whether it could read one. It must read over one in `one_in`.
fn fuzz(corpus: &[Vec<u8>], one_in: usize, takes: impl Fn(&[u8]) -> bool) {
    let duration = Duration::from_secs(number_in_environment("FUZZ_SECONDS").unwrap_or(0));
    let seed = match number_in_environment("FUZZ_SEED") {
        Some(seed) => seed,
        None if duration.is_zero() => DEFAULT_SEED,
        None => crate::measure::sampling::fresh_seed(),
    };
    println!("FUZZ_SEED={seed}");

    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let started = Instant::now();
    let mut cases = 0;
    let mut described = 0;
    while cases < LEAST_CASES || started.elapsed() < duration {
        let mut bytes = corpus.choose(&mut rng).unwrap().clone();
        for _ in 0..rng.random_range(1..=MOST_MUTATIONS) {
            mutate(&mut bytes, &mut rng);
        }
        if takes(&bytes) {
            described += 1;
        }
        cases += 1;
    }
    let refused = cases - described;
    println!("{described} described, {refused} refused");
    // If either is rare, the damage is too light or too heavy to test much.
    assert!(described > cases / one_in && refused > cases / 10);
}

#[test]
fn damaged_objects_are_described_or_refused() {
    fuzz(&corpus(), 10, describe);
}

#[test]
fn damaged_known_findings_and_flags_are_taken_or_refused() {
    let (object, _) = elf::read(&Path::new(FIXTURES).join("hazards.o")).unwrap();
    let analysis = Analysis::of(object, Arch::X86_64, None);
    let earlier = to_json(&Inspection::default().describe(&analysis).unwrap());
    let corpus =
        [earlier.as_str(), "stack-rule:hop", "warning", "5.10.0-32-amd64"].map(|text| text.as_bytes().to_vec());
    fuzz(&corpus, 20, |bytes| {
        let text = String::from_utf8_lossy(bytes);
        let (known, denial) = (KnownFindings::parse(&text).ok(), text.parse::<Denial>().ok());
        let is_taken = known.is_some() || denial.is_some() || text.parse::<Series>().is_ok();
        let inspection =
            Inspection { known: known.unwrap_or_default(), denials: Vec::from_iter(denial), ..Default::default() };
        is_taken && inspection.describe(&analysis).is_ok()
    });
}

#[test]
fn a_damaged_dwarf_relocation_is_no_reason_to_refuse_an_object() {
    let mut bytes = std::fs::read(Path::new(FIXTURES).join("forms.o")).unwrap();
    let file = object::File::parse(bytes.as_slice()).unwrap();
    let (table, _) = file.section_by_name(".rel.debug_info").unwrap().file_range().unwrap();
    // The first relocation now names a symbol that does not exist.
    let info_at = table as usize + std::mem::offset_of!(Rel64<Endianness>, r_info);
    bytes[info_at..][..size_of::<u64>()].fill(0xff);
    elf::parse(&bytes).unwrap();
    repair::for_libbpf(&bytes, &BTreeMap::new()).unwrap();
}
