//! What `inspect` says that a kernel will refuse, held against what kernels do when plain libbpf loads it.

use std::path::PathBuf;
use std::sync::OnceLock;

use serde_json::Value;

use crate::support::*;

/// The kernels that a finding speaks of.
const TRIED: [Series; 4] = [(5, 10), (6, 1), (6, 12), (7, 3)];
const ANY: Series = (6, 1);
const SOUND: &str = "";

type Series = (u32, u32);

/// The flags for `refusals.c`, the subject of the one finding, the first kernel that has all else that it uses, and a
/// part of what the verifier of Linux 6.12 says.
const SITES: &[(&str, &str, Series, &str)] = &[
    ("-DPLAIN", SOUND, ANY, ""),
    ("-DPLAIN_ARRAY", "map", ANY, "misconfigured verifier"),
    ("-DNO_SECTION", "map", ANY, "expected=map_ptr"),
    ("-DNULL_MAP", "map", ANY, "expected=map_ptr"),
    ("-DLOOKED_UP_MAP", "map", ANY, "expected=map_ptr"),
    ("-DNULL_MAP_ON_ONE_PATH", "map", ANY, "expected=map_ptr"),
    ("-DNULL_MAP_TESTED", SOUND, ANY, ""),
    ("-DSWITCHED_OFF", SOUND, ANY, ""),
    ("-DWIDE_KEY", "array", ANY, ""),
    ("-DWIDE_VALUE", "array", ANY, ""),
    ("-DREAD_ONLY_ARRAY", "array", ANY, ""),
    ("-DRESULT_TESTED", "result", ANY, "R0 !read_ok"),
    ("-DRESULT_RETURNED", "result", ANY, "R0 !read_ok"),
    ("-DRESULT_OF_FUNCTION", "result", ANY, "R0 !read_ok"),
    ("-DIN_FUNCTION", SOUND, ANY, ""),
    ("-DIN_FUNCTION -DWITHOUT_BTF_EXT", "no BTF", ANY, "subprogs without BTF"),
    ("-DVOID_FUNCTION", "return type", ANY, "return 'int'"),
    ("-DPOINTER_FUNCTION", "return type", ANY, "return 'int'"),
    ("-DDEEP=224", SOUND, ANY, ""),
    ("-DDEEP=240", "stack", ANY, ""),
    ("-DDEEP=256", "stack", ANY, "previous frames"),
    ("-DIN_CALLBACK", "callback", ANY, ""),
    ("-DBELOW_CALLBACK", "callback", ANY, ""),
    ("-DBESIDE_CALLBACK", SOUND, ANY, ""),
    ("-DIN_TIMER", "callback", ANY, "expected=ctx"),
    ("-DRECORD_UNTESTED", "record", ANY, "reference leak"),
    ("-DRECORD_ON_ONE_PATH", "record", ANY, "reference leak"),
    ("-DRECORD_SUBMITTED", SOUND, ANY, ""),
    ("-DRECORD_FROM_FUNCTION", "record", ANY, "reference leak"),
    ("-DRECORD_IN_CALLER", "record", ANY, ""),
    ("-DRECORD_IN_FUNCTION", "record", ANY, ""),
    ("-DDYNPTR_HELD", "record", ANY, "reference leak"),
    ("-DSOCKET_HELD", "socket", ANY, "reference leak"),
    ("-DSOCKET_TESTED_TWICE", SOUND, ANY, ""),
    ("-DSOCKET_RELEASED_BY_FUNCTION", SOUND, ANY, ""),
    ("-DTASK_HELD", "object", (6, 12), "reference leak"),
    ("-DTASK_RELEASED", SOUND, (6, 12), ""),
    ("-DITERATOR_OPEN", "iterator", (6, 12), "reference leak"),
    ("-DLOCK_HELD", "spin lock", ANY, "holding a lock"),
    ("-DLOCK_IN_CALLER", "spin lock", ANY, "holding a lock"),
    ("-DLOCK_RELEASED", SOUND, ANY, ""),
    ("-DRCU_HELD", "RCU", (6, 12), "bpf_rcu_read_lock"),
    ("-DPREEMPTION_OFF", "preemption", (6, 12), "bpf_preempt_disable"),
    ("-DINTERRUPTS_OFF", "interrupts", (7, 3), ""),
    ("-DSLEEPABLE", "sleepable", ANY, "Sleepable programs"),
    ("-DSITES=1025", "sites", ANY, "poke descriptor"),
];

/// For `mixes.c`: the caller's section, the role and the section of a second program, other flags, and what differs.
const MIXES: &[(&str, &str, &str, &str, &str)] = &[
    ("xdp", "ENTRY", "tc", "", "program type"),
    ("tc", "OTHER", "action", "", "program type"),
    ("tc", "OTHER", "?xdp", "", SOUND),
    ("tc", "ENTRY", "classifier", "", SOUND),
    ("xdp.frags", "ENTRY", "xdp", "", "support for XDP fragments"),
    ("xdp", "ENTRY", "xdp/devmap", "", "expected attach type"),
    ("cgroup/bind4", "OTHER", "cgroup/connect4", "", "expected attach type"),
    ("cgroup/skb", "OTHER", "cgroup_skb/ingress", "", SOUND),
    ("kprobe.multi", "ENTRY", "kprobe", "", "expected attach type"),
    ("kprobe", "ENTRY", "uretprobe", "", SOUND),
    ("uprobe", "ENTRY", "uprobe.s", "", "whether they may sleep"),
    ("cgroup/skb", "ENTRY", "cgroup/skb", "-DCALLER_STORAGE=ours -DENTRY_STORAGE=theirs", "their cgroup storage maps"),
    ("cgroup/skb", "ENTRY", "cgroup/skb", "-DENTRY_STORAGE=ours", "their cgroup storage maps"),
    ("cgroup/skb", "OTHER", "cgroup/skb", "-DCALLER_STORAGE=ours", "their cgroup storage maps"),
    ("cgroup/skb", "ENTRY", "cgroup/skb", "-DCALLER_STORAGE=ours", SOUND),
    ("tp_btf/sys_enter", "ENTRY", "tp_btf/sys_exit", "", "hook"),
    ("tp_btf/sched_wakeup", "ENTRY", "tp_btf/sched_waking", "", SOUND),
    ("fentry/vfs_read", "ENTRY", "fentry/vfs_write", "", "hook"),
    ("fentry/tcp_v4_rcv", "ENTRY", "fentry/udp_rcv", "", SOUND),
    ("lsm/file_open", "ENTRY", "lsm/file_receive", "", "hook"),
];

struct Case {
    source: &'static str,
    flags: String,
    subject: &'static str,
    since: Series,
    objection: &'static str,
    /// Whether it is attached by BTF, which a machine may forbid.
    is_for_guests: bool,
}

fn cases() -> Vec<Case> {
    let site = |&(flags, subject, since, objection): &(&str, _, _, _)| Case {
        source: "refusals",
        flags: flags.to_owned(),
        subject,
        since,
        objection,
        is_for_guests: false,
    };
    let mix = |&(caller, role, section, flags, subject): &(&str, &str, &str, &str, _)| Case {
        source: "mixes",
        flags: format!(r#"'-DCALLER="{caller}"' '-D{role}="{section}"' {flags}"#),
        subject,
        since: ANY,
        objection: "",
        is_for_guests: ["tp_btf", "fentry", "lsm"].iter().any(|word| caller.starts_with(word)),
    };
    SITES.iter().map(site).chain(MIXES.iter().map(mix)).collect()
}

/// The objects, which are named by their places among the cases, and a program that loads them.
struct Built {
    folder: PathBuf,
    /// The finding of each that names kernels.
    findings: Vec<Option<Value>>,
}

fn built() -> &'static Built {
    static BUILT: OnceLock<Built> = OnceLock::new();
    BUILT.get_or_init(|| {
        let sandbox = Sandbox::new();
        let (mut table, mut contents, mut findings) = (String::new(), String::new(), Vec::new());
        for (nth, case) in cases().iter().enumerate() {
            sandbox.compile_as(case.source, &case.flags, &format!("{nth}.o"));
            if case.flags.contains("WITHOUT_BTF_EXT") {
                sandbox.run(&format!("sed -i s/BTF.ext/BTF.off/g {nth}.o")).exits(0);
            }
            let description = sandbox.result(&format!("inspect {nth}.o --arch x86_64 --target-kernel 5.10"));
            let mut refusals = list(&description["findings"]).iter().filter(|finding| !finding["refused_by"].is_null());
            findings.push(refusals.next().cloned());
            assert_eq!(refusals.next(), None, "{}", case.flags);
            table += &format!(".quad start{nth}, end{nth}, {}\n", u8::from(case.is_for_guests));
            contents += &format!(".balign 8\nstart{nth}: .incbin \"{nth}.o\"\nend{nth}:\n");
        }
        sandbox.write("objects.s", format!(".data\n.globl objects\nobjects:\n{table}.quad 0, 0, 0\n{contents}"));
        let folder = PathBuf::from(env!("CARGO_TARGET_TMPDIR"));
        let link = format!("cc -O2 -Wa,--noexecstack '{ROOT}/tests/programs/load.c' objects.s -lbpf");
        sandbox.run(&format!("{link} -o '{}/load'", folder.display())).exits(0);
        Built { folder, findings }
    })
}

pub fn loader() -> PathBuf {
    built().folder.join("load")
}

/// Checks what the loader printed on a kernel. `is_guest` says whether it was to load every case.
pub fn assert_kernel_agrees(release: &str, printed: &str, is_guest: bool) {
    let mut numbers = release.split(['.', '-', '+']).map(|number| number.parse().unwrap());
    let series: Series = (numbers.next().unwrap(), numbers.next().unwrap());
    let mut lines = printed.lines().filter_map(|line| line.strip_prefix("loaded\t")?.split_once('\t'));
    for (case, finding) in cases().iter().zip(&built().findings).filter(|(case, _)| is_guest || !case.is_for_guests) {
        let (error, objection) = lines.next().unwrap_or_else(|| panic!("{} was not loaded: {printed}", case.flags));
        let refusers = finding.as_ref().map(|finding| list(&finding["refused_by"])).unwrap_or_default();
        let is_foretold = TRIED.contains(&series) || [0, TRIED.len()].contains(&refusers.len());
        // Builds of 7.3 differ in this.
        if series < case.since || !is_foretold || (case.flags == "-DVOID_FUNCTION" && series >= (7, 3)) {
            continue;
        }
        let is_refused =
            refusers.len() == TRIED.len() || refusers.contains(&format!("{}.{}", series.0, series.1).into());
        let context = format!("{} on {release}: error {error}, {objection:?}, {finding:?}", case.flags);
        assert_eq!(error != "0", is_refused, "{context}");
        assert!(case.source != "mixes" || !is_refused || error == libc::EINVAL.to_string(), "{context}");
        assert!(series != (6, 12) || objection.contains(case.objection), "{context}");
    }
}

#[test]
fn each_fault_has_its_one_finding_and_what_only_looks_like_it_has_none() {
    let has_btf = std::path::Path::new("/sys/kernel/btf/vmlinux").exists();
    for (case, finding) in cases().iter().zip(&built().findings).filter(|(case, _)| has_btf || !case.is_for_guests) {
        let subject = finding.as_ref().map_or(SOUND, |finding| finding["subject"].as_str().unwrap());
        assert_eq!(subject.trim_start_matches("jumps: "), case.subject, "{}", case.flags);
        if let Some(finding) = finding {
            let code = match (case.source, subject) {
                ("mixes", _) => "incompatible-programs",
                (_, "stack") => "stack-rule",
                _ => "refused-site",
            };
            assert_eq!([&finding["code"], &finding["severity"]], [code, "error"], "{}", case.flags);
        }
    }
}

#[test]
#[ignore = "needs root"]
fn this_kernel_refuses_what_inspect_says_that_it_will() {
    need_root();
    let printed = Sandbox::new().run(&format!("'{}'", loader().display())).exits(0).stdout.clone();
    assert_kernel_agrees(nix::sys::utsname::uname().unwrap().release().to_str().unwrap(), &printed, false);
}

#[test]
fn the_target_kernel_decides_which_rules_count() {
    let sandbox = Sandbox::new();
    for (flags, target, status) in [
        ("-DRECORD_IN_CALLER", "", 0),
        ("-DRECORD_IN_CALLER", "--target-kernel 5.15", 1),
        ("-DSLEEPABLE", "--target-kernel 6.18.3-generic", 1),
        ("-DSLEEPABLE", "--target-kernel 7.0", 0),
        ("-DIN_FUNCTION", "--target-kernel 5.4", 1),
        ("-DIN_FUNCTION", "--target-kernel 5.10 --arch x86_64", 0),
        ("-DIN_FUNCTION", "--target-kernel 5.10 --arch arm64", 1),
        ("-DIN_CALLBACK", "--target-kernel 6.1", 1),
    ] {
        sandbox
            .compile_as("refusals", flags, "a.o")
            .run(&format!("tailcost inspect a.o --deny error {target}"))
            .exits(status);
    }
    let old = "tailcost inspect a.o --arch x86_64 --target-kernel 5.4";
    sandbox.run(old).says("Linux 5.4 has no direct form");
    sandbox.run(&format!("{old} --deny indirect-site")).refuses("give a later --target-kernel");
    sandbox.run("tailcost inspect a.o --target-kernel 5").refuses("such as 5.10");
}

#[test]
fn what_the_verifier_may_rule_out_is_no_error() {
    let sandbox = Sandbox::new();
    let run = sandbox.compile_as("refusals", "-DONLY_ON_OLD_KERNELS", "a.o").run("tailcost inspect a.o --deny error");
    run.exits(0).says("warning: refused-site (3)").says("warning: stack-rule").says("unless the loader switches");
    sandbox
        .compile_as("refusals", "-DLOCK_UNDER_ONE_FLAG", "a.o")
        .run("tailcost inspect a.o --deny refused-site")
        .exits(0);
}

#[test]
fn a_program_that_no_array_takes_is_a_finding_and_what_the_loader_decides_is_none() {
    let sandbox = Sandbox::new();
    for (flags, words) in [
        (r#"'-DCALLER="kprobe"' '-DENTRY="kprobe"' -DENTRY_OVERRIDES"#, "entry calls bpf_override_return()"),
        (r#"'-DCALLER="xdp"' '-DENTRY="freplace/slot"'"#, "entry is an extension"),
    ] {
        sandbox
            .compile_as("mixes", flags, "a.o")
            .run("tailcost inspect a.o --deny incompatible-programs")
            .exits(1)
            .says(words);
    }
    sandbox.compile_as("mixes", r#"'-DCALLER="fentry/stand_in"' '-DENTRY="fentry/stand_in_too"'"#, "a.o");
    let has_btf = std::path::Path::new("/sys/kernel/btf/vmlinux").exists();
    sandbox.run("tailcost inspect a.o --deny incompatible-programs").exits(i32::from(!has_btf));
    sandbox.compile_as("extension", "-DEXTENSION", "a.o").run("tailcost inspect a.o --deny error").exits(0);
}

#[test]
#[ignore = "needs root"]
fn profile_refuses_incompatible_programs_in_the_same_words_unless_it_is_given_their_type() {
    need_root();
    let sandbox = Sandbox::new();
    for (caller, entry) in [("xdp", "tc"), ("xdp.frags", "xdp"), ("xdp", "xdp/devmap")] {
        sandbox.compile_as("mixes", &format!(r#"'-DCALLER="{caller}"' '-DENTRY="{entry}"'"#), "a.o");
        let finding = &sandbox.result("inspect a.o")["findings"][0];
        let [message, remedy] = ["message", "remedy"].map(|field| finding[field].as_str().unwrap());
        sandbox.run("tailcost profile a.o").says(remedy).refuses(message);
        sandbox.run("tailcost inspect a.o --prog-type xdp --deny error").exits(0);
        let result = sandbox.result(&format!("profile a.o --prog-type xdp {QUICK}"));
        assert_eq!(value(&result, "hops_per_run", "object"), 1.0);
    }
}
