//! Damaged objects must give an error or a description, and never a panic or a hang.

use std::process::Command;
use std::time::{Duration, Instant};

use object::{Object as _, ObjectSection};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::inspect::advice::findings;
use crate::inspect::analysis::Analysis;
use crate::model::Arch;
use crate::object::{elf, repair};
use crate::output::inspect;

fn seeds() -> Vec<Vec<u8>> {
    let compile = |(source, flag): (&str, &str)| {
        let include = format!("-I/usr/include/{}-linux-gnu", std::env::consts::ARCH);
        let arguments = ["-O2", "-g", flag, "-target", "bpf", &include, "-c", source, "-o", "-"];
        let output = Command::new("clang")
            .args(arguments)
            .current_dir(env!("CARGO_MANIFEST_DIR"))
            .output()
            .expect("clang is installed");
        assert!(elf::parse(&output.stdout).is_ok(), "{source}");
        output.stdout
    };
    let sources = ["tests/bpf/forms.c", "tests/bpf/hazards.c", "tests/bpf/tagged.c", "examples/pipeline.c"];
    sources.map(|source| (source, "-g")).into_iter().chain([("tests/bpf/old_style.c", "-g0")]).map(compile).collect()
}

fn damage(bytes: &mut Vec<u8>, rng: &mut ChaCha8Rng) {
    // The code is at the start, and the symbols and section headers are at the end.
    let length = bytes.len();
    let at = [
        rng.random_range(0..length),
        rng.random_range(0..length.min(2000)),
        rng.random_range(length.saturating_sub(3000)..length),
    ][rng.random_range(0..3)];
    let edge = [0, 1, 8, u64::MAX, u64::MAX >> 1, 1 << 63, u32::MAX.into(), 1 << 31, rng.random::<u64>() % 64]
        [rng.random_range(0..9)];
    let new = match rng.random_range(0..20) {
        0 => return bytes.truncate(at + 1),
        1..8 => vec![rng.random()],
        8..14 => edge.to_le_bytes()[..1 << rng.random_range(1..4)].to_vec(),
        _ => bytes.iter().skip(rng.random_range(0..length.min(2000)) & !7).take(8).copied().collect(),
    };
    bytes.iter_mut().skip(at & !(new.len().next_power_of_two() - 1)).zip(new).for_each(|(old, new)| *old = new);
}

/// Gives how many damaged files were described, and how many refused.
fn fuzz(seed: u64, mut go_on: impl FnMut(usize) -> bool) -> (usize, usize) {
    let (seeds, mut rng, mut described, mut refused) = (seeds(), ChaCha8Rng::seed_from_u64(seed), 0, 0);
    while go_on(described + refused) {
        let mut bytes = seeds[rng.random_range(0..seeds.len())].clone();
        (0..rng.random_range(1..12)).for_each(|_| damage(&mut bytes, &mut rng));
        let Ok(object) = elf::parse(&bytes) else {
            refused += 1;
            continue;
        };
        let analysis = Analysis::of(object, Arch::X86_64);
        let description = analysis.describe(findings(&analysis, None));
        assert!(!(inspect::text(&description, true) + &inspect::dot(&description)).contains('\x1b'));
        assert!(repair::for_libbpf(&bytes, &Default::default()).map_or(true, |repaired| repaired.len() == bytes.len()));
        described += 1;
    }
    (described, refused)
}

#[test]
fn damaged_objects_are_described_or_refused() {
    let (described, refused) = fuzz(1, |done| done < 1500);
    assert!(described > 150 && refused > 150, "{described} and {refused}");
}

#[test]
fn a_damaged_dwarf_relocation_is_no_reason_to_refuse_an_object() {
    let mut bytes = seeds().remove(0);
    let file = object::File::parse(bytes.as_slice()).unwrap();
    let table = file.section_by_name(".rel.debug_info").unwrap().file_range().unwrap().0 as usize;
    bytes[table + 8..table + 16].fill(0xff);
    assert!(elf::parse(&bytes).is_ok() && repair::for_libbpf(&bytes, &Default::default()).is_ok());
}

/// `cargo test --lib fuzz -- --ignored --nocapture`
#[test]
#[ignore = "it takes ten minutes"]
fn for_ten_minutes() {
    let (seed, started) = (
        std::env::var("SEED").map_or_else(|_| crate::measure::sampling::fresh_seed(), |seed| seed.parse().unwrap()),
        Instant::now(),
    );
    println!("SEED={seed}");
    let (described, refused) = fuzz(seed, |_| started.elapsed() < Duration::from_secs(600));
    println!("{described} described, {refused} refused");
    assert!(described > 0 && refused > 0);
}
