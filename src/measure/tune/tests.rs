//! The passes and their vetting, on the real kernel. Most of the chains are random.

use std::path::Path;
use std::process::Command;

use anyhow::Result;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::packets::OnPackets;
use super::sites::source_sites;
use super::vetting::direct_sites;
use super::workload::{Stage, Workload};
use super::{Candidate, rewrites_of};
use crate::kernel::map_contents::Contents;
use crate::kernel::test_run::{Outcome, TestInput};
use crate::measure::sampling::{DEFAULT_PRECISION, Sampling};
use crate::model::{Metric, RewriteKind, Slot};
use crate::results::ResultFile;
use crate::target::budget::Budget;
use crate::target::conduct::{self, Conduct};
use crate::target::exploration::Venue;
use crate::target::index_counts::IndexCounts;
use crate::target::loader::{self, LoadedObject};
use crate::target::logging::LoggingCopy;
use crate::target::rewrite::Rewrite;
use crate::target::settings::request::Request;
use crate::target::settings::value::Place;
use crate::target::setup::Setup;
use crate::target::surroundings::Surroundings;
use crate::target::user_chain::UserChain;
use crate::util::monitor::Silent;
use crate::workload::packet;

const CHAINS: u64 = 16;
const PROGRAMS: usize = 4;
const PACKETS: usize = 48;
/// The arrays have fewer slots than this, so some indexes are past the end.
const INDEXES: u32 = 8;

const PREAMBLE: &str = r#"
#include "common.h"
#define OPAQUE(value) asm volatile("" : "+r"(value))
struct { __uint(type, BPF_MAP_TYPE_HASH); __uint(max_entries, 64); __type(key, __u32); __type(value, __u32); } seen SEC(".maps");
static __always_inline __u32 state(struct __sk_buff *skb) {
    __u32 word = 0;
    bpf_skb_load_bytes(skb, 44, &word, 4);
    return word;
}
// Every step leaves its mark on the packet, so that no other order of steps gives the same one.
static __always_inline __u32 step(struct __sk_buff *skb, __u32 mark) {
    __u32 word = state(skb) * 2654435761u + mark;
    bpf_skb_store_bytes(skb, 44, &word, 4, 0);
    return word >> 16;
}
static __always_inline void wide_call(void *skb, void *array, __u64 index) {
    asm volatile("r1 = %0; r2 = %1; r3 = %2; call 12" :: "r"(skb), "r"(array), "r"(index) : "r0", "r1", "r2", "r3", "r4", "r5");
}
"#;

fn statement(rng: &mut ChaCha8Rng, may_call: bool) -> String {
    let array = ["&a", "&b"][rng.random_range(0..2)];
    let [one, other] = [(); 2].map(|()| rng.random_range(0..INDEXES));
    let step = format!("step(skb, {})", rng.random::<u16>());
    match rng.random_range(0..if may_call { 10 } else { 9 }) {
        0 | 1 => format!("bpf_tail_call(skb, {array}, {step} % {INDEXES});"),
        2 => format!("{{ __u64 at = {step} & 1 ? {one} : {other}; OPAQUE(at); bpf_tail_call(skb, {array}, at); }}"),
        3 => format!("{{ void *in = {step} & 1 ? (void *)&a : &b; OPAQUE(in); bpf_tail_call(skb, in, {one}); }}"),
        4 => format!("wide_call(skb, {array}, (__u64)state(skb) << 32 | {step} % {INDEXES});"),
        5 => format!(
            "_Pragma(\"nounroll\") for (int n = 0; n < 2; n++) bpf_tail_call(skb, {array}, {step} % {INDEXES});"
        ),
        6 => format!("if ({step} & 1) bpf_tail_call_static(skb, {array}, {one}); else bpf_ktime_get_ns();"),
        7 => format!("{{ __u32 key = {step} % 64, word = state(skb); bpf_map_update_elem(&seen, &key, &word, 0); }}"),
        8 => format!("if ({step} % 3 == 0) return state(skb); else bpf_get_prandom_u32();"),
        _ => format!("step(skb, function(skb) + {step});"),
    }
}

/// Programs hop to one another at random, so some runs go round until the kernel's limit.
fn random_source(rng: &mut ChaCha8Rng) -> String {
    let mut source = PREAMBLE.to_owned();
    source.extend((0..PROGRAMS).map(|program| format!("int program_{program}(struct __sk_buff *);\n")));
    for (array, size) in [("a", 6), ("b", 4)] {
        let slots = (0..size).map(|slot| (slot, rng.random_range(0..2 * PROGRAMS))).filter(|(_, to)| *to < PROGRAMS);
        let slots: String = slots.map(|(slot, to)| format!("[{slot}] = (void *)program_{to}, ")).collect();
        source += &format!("PROGRAM_ARRAY({size}) {array} SEC(\".maps\") = {{.values = {{{slots}}}}};\n");
    }
    let mut body = |may_call| {
        let statements: Vec<String> = (0..rng.random_range(2..5)).map(|_| statement(rng, may_call)).collect();
        format!("(struct __sk_buff *skb) {{\n{}\nreturn step(skb, 1);\n}}\n", statements.join("\n"))
    };
    source += &format!("static __noinline int function{}", body(false));
    source.extend((0..PROGRAMS).map(|program| format!("SEC(\"tc\") int program_{program}{}", body(true))));
    source
}

fn compile(source: &str, entry: &str, folder: &Path) -> UserChain {
    let (text, object) = (folder.join("chain.c"), folder.join("chain.o"));
    std::fs::write(&text, source).unwrap();
    let mut clang = Command::new("clang");
    clang.args(["-O2", "-g", "-target", "bpf", "-c", concat!("-I", env!("CARGO_MANIFEST_DIR"), "/tests/bpf")]);
    clang.arg(format!("-I/usr/include/{}-linux-gnu", std::env::consts::ARCH)).arg(&text).arg("-o").arg(&object);
    assert!(clang.status().unwrap().success(), "{source}");
    let (objects, entry) = (Place::Argument.holds(vec![object]), Place::Argument.holds(entry.to_owned()));
    UserChain::read(&Request { objects: Some(objects), entry: Some(entry), ..Request::default() }, None).unwrap()
}

/// What became of each packet, and what the maps hold at the end.
fn results(load: &LoadedObject, inputs: &[TestInput]) -> (Vec<Outcome>, Vec<Contents>) {
    let outcomes = inputs.iter().map(|input| load.entry().outcome(input, 1, true).unwrap()).collect();
    (outcomes, load.shared_maps.values().map(|map| map.contents().unwrap()).collect())
}

fn index_counts(setup: &Setup, inputs: &[TestInput]) -> IndexCounts {
    let mut logging = LoggingCopy::load(setup, &loader::load(setup, None, &mut []).unwrap().shared_maps).unwrap();
    let mut counts = IndexCounts::default();
    for input in inputs {
        logging.chain.entry().test_run(input, 1).unwrap();
        counts.add(&logging.read().unwrap().events, &logging.sites, 1.0);
    }
    counts
}

#[test]
#[ignore = "needs root and clang"]
fn every_pass_leaves_a_random_chain_s_results_as_they_were() {
    let folder = tempfile::tempdir().unwrap();
    let mut kinds = Vec::new();
    for seed in 0..CHAINS {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let source = random_source(&mut rng);
        let setup = &compile(&source, "program_0", folder.path()).setup;
        let mut inputs = vec![TestInput { packet: packet::udp_frame(), context: Vec::new() }; PACKETS];
        inputs.iter_mut().for_each(|input| rng.fill(&mut input.packet[44..48]));
        let fresh = || loader::load(setup, None, &mut []).unwrap();
        let original = fresh();
        let expected = results(&original, &inputs);

        let logging = LoggingCopy::load(setup, &fresh().shared_maps).unwrap();
        assert!(results(&logging.chain, &inputs) == expected, "logging, seed {seed}:\n{source}");
        let repeatable = conduct::load_copy(setup, None).unwrap();
        assert!(results(&repeatable, &inputs) == expected, "repeatable, seed {seed}:\n{source}");

        let sites = source_sites(setup, &index_counts(setup, &inputs));
        let mut rewrites = rewrites_of(&sites.iter().flat_map(Candidate::all_at).collect::<Vec<_>>());
        if rewrites.is_empty() {
            continue;
        }
        rewrites.push(Candidate::together(&rewrites).rewrite);
        for rewrite in &rewrites {
            let load = loader::load(setup, None, &mut [&mut rewrite.pass(setup)]).unwrap();
            assert!(results(&load, &inputs) == expected, "{rewrite:?}, seed {seed}:\n{source}");
            let has_more = direct_sites(&load).unwrap() > direct_sites(&original).unwrap();
            assert!(has_more, "{rewrite:?}, seed {seed}:\n{source}");
            kinds.push(rewrite.kind);
        }
        // Guards for indexes that no run need have are as harmless.
        let mut arbitrary = rewrites.pop().unwrap();
        for cases in arbitrary.guards.values_mut() {
            cases.slots = (0..3).map(|_| Slot(rng.random_range(0..INDEXES))).collect();
        }
        let load = loader::load(setup, None, &mut [&mut arbitrary.pass(setup)]).unwrap();
        assert!(results(&load, &inputs) == expected, "{arbitrary:?}, seed {seed}:\n{source}");
    }
    for kind in [RewriteKind::Split, RewriteKind::Together].into_iter().chain(RewriteKind::GUARDS) {
        assert!(kinds.iter().filter(|tried| **tried == kind).count() >= 8, "too few of {kind} among {kinds:?}");
    }
}

/// No real rewrite goes wrong, so this adds an entry to a map of the third copy, which is the first rewrite's.
struct Tampering<'a> {
    real: OnPackets<'a>,
    copies: usize,
}

impl<'a> Workload<'a> for Tampering<'a> {
    const MOST_REWRITES: usize = OnPackets::MOST_REWRITES;
    const WATCHES_TOGETHER: bool = false;

    fn setup(&self) -> &'a Setup {
        self.real.setup()
    }

    fn venue(&self) -> Venue<'a> {
        self.real.venue()
    }

    fn count_indexes(&mut self) -> Result<IndexCounts> {
        self.real.count_indexes()
    }

    fn watch(&mut self, copies: &[LoadedObject]) -> Result<Vec<Conduct>> {
        self.copies += 1;
        if self.copies == 3 {
            copies[0].shared_maps["seen"].update(&[0xff; 4], &[1; 4])?;
        }
        self.real.watch(copies)
    }

    fn watched(&self) -> String {
        self.real.watched()
    }

    fn time(&mut self, rewrites: &[Rewrite], stage: Stage) -> Result<ResultFile> {
        self.real.time(rewrites, stage)
    }
}

#[test]
#[ignore = "needs root and clang"]
fn a_rewrite_that_leaves_other_maps_is_withheld_and_not_timed() {
    let source = format!(
        "{PREAMBLE} PROGRAM_ARRAY(1) a SEC(\".maps\");\nSEC(\"tc\") int entry(struct __sk_buff *skb) {{
        __u32 key = 0; bpf_map_update_elem(&seen, &key, &key, 0); bpf_tail_call(skb, &a, skb->mark); return 0; }}"
    );
    let folder = tempfile::tempdir().unwrap();
    let chain = compile(&source, "entry", folder.path());
    let (surroundings, budget) =
        (Surroundings::enter(&[], None).unwrap(), Budget::for_chains(&[&chain.setup], None).unwrap());
    let venue = Venue { surroundings: &surroundings, budget: &budget, monitor: &Silent };
    let max_time = Some(std::time::Duration::from_millis(10));
    let sampling = Sampling { cpu: None, seed: None, precision: DEFAULT_PRECISION, max_time };
    let result =
        super::run(Tampering { real: OnPackets::new(&chain, &sampling, venue).unwrap(), copies: 0 }, None).unwrap();
    let [rewrite] = &result.tuning.as_ref().unwrap().rewrites[..] else { panic!("{:?}", result.tuning) };
    assert_eq!(rewrite.outcome, "withheld");
    assert_eq!(
        rewrite.reason.as_deref(),
        Some("the map seen differs under the key hex:ffffffff in run 1, of packet 1")
    );
    assert_eq!(result.figures(Metric::Saving).count(), 0);
}
