//! Where a tracing program is attached, as its section or `--attach-to` says.

use std::fmt;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use libbpf_sys as bpf;

use crate::bpf::prog_type::BpfProgType;
use crate::kernel::perf::Probe;
use crate::object::placement::Placement;
use crate::object::section_name;

/// A profiler's program runs this often in each second of the command's CPU time. A prime falls in step with nothing.
const DEFAULT_HERTZ: u64 = 997;
const MOST_HERTZ: u64 = 20_000;

/// The hooks that a program is bound to as it is loaded, by the first word of their sections.
const BY_BTF: [&str; 5] = ["fentry", "fexit", "fmod_ret", "tp_btf", "lsm"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AttachPoint {
    /// It holds `GROUP/NAME`.
    Tracepoint(String),
    RawTracepoint(String),
    Kprobe {
        function: String,
        probe: Probe,
    },
    /// A kprobe on the function that this machine's kernel has for a system call.
    Syscall {
        name: String,
        probe: Probe,
    },
    Uprobe {
        file: PathBuf,
        function: String,
        probe: Probe,
    },
    /// One of [`BY_BTF`], with the name of the kernel's function, tracepoint or LSM hook.
    ByBtf {
        kind: &'static str,
        attach_type: u32,
        name: String,
    },
    /// A timer on each CPU.
    PerfEvent {
        hertz: u64,
    },
    /// The root cgroup, at the hook that the section names.
    Cgroup,
}

/// Splits `kprobe.multi/name` into `kprobe` and `name`. `--attach-to` takes a colon too, as bpftrace writes it.
fn split(text: &str) -> (&str, &str) {
    let (kind, target) = text.split_once(['/', ':']).unwrap_or((text, ""));
    (kind.trim_start_matches('?').split('.').next().unwrap_or(kind), target)
}

impl AttachPoint {
    /// The program type that `--attach-to` starts with, if it does.
    pub fn type_named_by(text: &str) -> Option<BpfProgType> {
        // The tracepoints of the group `xdp` would pass for a type otherwise.
        section_name::prog_type(split(text).0).filter(|prog_type| prog_type.is_attached())
    }

    /// `given` is a whole hook, such as `kprobe/do_unlinkat`, or only what follows the kind that the section has.
    pub fn of(prog_type: BpfProgType, section: &str, given: Option<&str>) -> Result<AttachPoint> {
        if prog_type.is_cgroup_hook() {
            ensure!(given.is_none(), "a {prog_type} program is attached to the root cgroup; leave --attach-to out");
            return Ok(AttachPoint::Cgroup);
        }
        let type_name = prog_type.to_string();
        let has_own_type = section_name::prog_type(section) == Some(prog_type);
        let (own_kind, own_target) = if has_own_type { split(section) } else { (type_name.as_str(), "") };
        let (kind, target) = match given.map(|given| (given, AttachPoint::type_named_by(given))) {
            None => (own_kind, own_target),
            Some((given, None)) => (own_kind, given),
            Some((given, Some(named))) => {
                ensure!(
                    named == prog_type,
                    "{given} is a hook for {named} programs, and these are of type {prog_type}"
                );
                split(given)
            }
        };
        AttachPoint::new(kind, target)
    }

    fn new(kind: &str, target: &str) -> Result<AttachPoint> {
        let usage = |example: &str| format!("say where to attach it with --attach-to, as in {kind}/{example}");
        let name = |example: &str| {
            let is_name = !target.is_empty() && target.chars().all(|c| c.is_ascii_alphanumeric() || "_.".contains(c));
            is_name.then(|| target.to_owned()).with_context(|| usage(example))
        };
        let probe = if kind.contains("ret") { Probe::Return } else { Probe::Entry };
        if let Some(kind) = BY_BTF.into_iter().find(|known| *known == kind)
            && let Some(Placement { attach_type, .. }) = Placement::of(kind)
        {
            let example = if attach_type == bpf::BPF_TRACE_RAW_TP { "sys_enter" } else { "FUNCTION" };
            return Ok(AttachPoint::ByBtf { kind, attach_type, name: name(example)? });
        }
        Ok(match kind {
            "tracepoint" | "tp" => {
                let (group, name) =
                    target.split_once(['/', ':']).with_context(|| usage("syscalls/sys_enter_openat"))?;
                AttachPoint::Tracepoint(format!("{group}/{name}"))
            }
            "raw_tracepoint" | "raw_tp" => AttachPoint::RawTracepoint(name("sys_enter")?),
            "kprobe" | "kretprobe" => AttachPoint::Kprobe { function: name("FUNCTION")?, probe },
            "ksyscall" | "kretsyscall" => AttachPoint::Syscall { name: name("openat")?, probe },
            "uprobe" | "uretprobe" => {
                let (file, function) = target.rsplit_once(':').with_context(|| usage("/path/to/file:FUNCTION"))?;
                AttachPoint::Uprobe { file: file.into(), function: function.to_owned(), probe }
            }
            "perf_event" => {
                // A section often has the program's name there.
                let hertz = target.parse().unwrap_or(DEFAULT_HERTZ);
                ensure!((1..=MOST_HERTZ).contains(&hertz), "perf_event/HZ takes a rate from 1 to {MOST_HERTZ}");
                AttachPoint::PerfEvent { hertz }
            }
            _ => bail!(
                "tailcost cannot attach {kind} programs; load it with its own loader, then use `tailcost profile --name`"
            ),
        })
    }

    /// Whether a program there has a say in what the kernel does.
    pub fn decides(&self) -> bool {
        match self {
            AttachPoint::ByBtf { attach_type, .. } => [bpf::BPF_MODIFY_RETURN, bpf::BPF_LSM_MAC].contains(attach_type),
            other => *other == AttachPoint::Cgroup,
        }
    }
}

/// This text goes into the result file, so it has no folder.
impl fmt::Display for AttachPoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ret = |probe: &Probe| if *probe == Probe::Return { "ret" } else { "" };
        match self {
            AttachPoint::Tracepoint(name) => write!(f, "tracepoint/{name}"),
            AttachPoint::RawTracepoint(name) => write!(f, "raw_tracepoint/{name}"),
            AttachPoint::Kprobe { function, probe } => write!(f, "k{}probe/{function}", ret(probe)),
            AttachPoint::Syscall { name, probe } => write!(f, "k{}syscall/{name}", ret(probe)),
            AttachPoint::Uprobe { file, function, probe } => {
                write!(f, "u{}probe/{}:{function}", ret(probe), crate::util::files::name_of(file))
            }
            AttachPoint::ByBtf { kind, name, .. } => write!(f, "{kind}/{name}"),
            AttachPoint::PerfEvent { hertz } => write!(f, "perf_event/{hertz}"),
            AttachPoint::Cgroup => write!(f, "cgroup"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn point(section: &str, given: Option<&str>) -> String {
        let prog_type = section_name::prog_type(section).unwrap();
        AttachPoint::of(prog_type, section, given).map_or_else(|error| error.to_string(), |point| point.to_string())
    }

    #[test]
    fn a_section_names_its_hook_and_attach_to_names_another() {
        for (section, given, hook) in [
            ("tp/sched/sched_switch", None, "tracepoint/sched/sched_switch"),
            ("tp", Some("xdp/xdp_exception"), "tracepoint/xdp/xdp_exception"),
            ("tp", Some("tracepoint:syscalls:sys_enter_read"), "tracepoint/syscalls/sys_enter_read"),
            ("?raw_tp/sys_enter", Some("sys_exit"), "raw_tracepoint/sys_exit"),
            ("kprobe.multi/generic", Some("kretprobe/vfs_read"), "kretprobe/vfs_read"),
            ("kretsyscall/close", None, "kretsyscall/close"),
            ("uprobe", Some("/lib/libc.so.6:malloc"), "uprobe/libc.so.6:malloc"),
            ("uretprobe//bin/sh:main", None, "uretprobe/sh:main"),
            ("fentry.s/vfs_read", None, "fentry/vfs_read"),
            ("perf_event/on_sample", None, "perf_event/997"),
            ("cgroup/connect4", None, "cgroup"),
        ] {
            assert_eq!(point(section, given), hook);
        }
        assert!(point("kprobe", None).contains("--attach-to"));
        assert!(point("kprobe/a", Some("fentry/a")).contains("these are of type kprobe"));
        assert!(point("iter/task", None).contains("cannot attach iter"));
    }
}
