//! Where programs are attached. The kernel has no one list of that, so each kind of hook is asked in its own way.

use std::collections::BTreeMap;
use std::ffi::{CStr, OsString};
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use libbpf_rs::query::{LinkInfo, LinkTypeInfo, PerfEventType};
use libbpf_sys as bpf;
use netlink_packet_route::RouteNetlinkMessage as Message;
use netlink_packet_route::link::{LinkAttribute, LinkMessage, LinkXdp};
use netlink_packet_route::tc::{TcAttribute, TcFilterBpfOption, TcHandle, TcMessage, TcOption};

use super::netlink;
use super::netns::NetNamespace;
use super::sys::{self, check, owned};
use crate::model::ProgramId;

/// No hook takes more programs.
const MOST_PER_HOOK: usize = 64;
/// A walk of the cgroups ends after this many.
const MOST_CGROUPS: usize = 5000;
const CGROUPS: &str = "/sys/fs/cgroup";
const INTERFACE_HOOKS: [(u32, &str); 4] = [
    (bpf::BPF_TCX_INGRESS, "tcx ingress"),
    (bpf::BPF_TCX_EGRESS, "tcx egress"),
    (bpf::BPF_NETKIT_PRIMARY, "netkit"),
    (bpf::BPF_NETKIT_PEER, "netkit peer"),
];

/// A program, and the words for its hook.
pub type Attachment = (ProgramId, String);

/// Every link that can be read. One may go at any moment.
pub fn links() -> Vec<LinkInfo> {
    let read = |id| {
        // SAFETY: takes no pointer, and opens a descriptor.
        LinkInfo::from_fd(unsafe { owned(bpf::bpf_link_get_fd_by_id(id)) }.ok()?.as_fd()).ok()
    };
    sys::ids(bpf::bpf_link_get_next_id).unwrap_or_default().into_iter().filter_map(read).collect()
}

fn attach_type_name(attach_type: u32) -> Option<String> {
    // SAFETY: libbpf gives null, or a string that is never freed.
    let name = unsafe { bpf::libbpf_bpf_attach_type_str(attach_type).as_ref().map(|name| CStr::from_ptr(name)) };
    Some(name?.to_string_lossy().into_owned())
}

/// The hook of a link. Those of interfaces and cgroups say too little, since they name neither.
pub fn hook_of(link: &LinkInfo, kernel_function: impl Fn(u32) -> Option<String>) -> String {
    let text = |name: &Option<OsString>| name.as_deref().unwrap_or_default().to_string_lossy().into_owned();
    let words = match &link.info {
        LinkTypeInfo::RawTracepoint(tracepoint) => format!("raw_tp {}", tracepoint.name),
        LinkTypeInfo::Tracing(tracing) => {
            let kind = attach_type_name(tracing.attach_type.clone() as u32).unwrap_or_default();
            // The kernel's own BTF has the first id.
            let function = kernel_function(tracing.target_btf_id).filter(|_| tracing.target_obj_id == 1);
            format!("{} {}", kind.trim_start_matches("trace_"), function.unwrap_or_default())
        }
        LinkTypeInfo::PerfEvent(event) => match &event.event_type {
            PerfEventType::Tracepoint { name, .. } => format!("tracepoint {}", text(name)),
            PerfEventType::Kprobe { func_name, .. } => format!("kprobe {}", text(func_name)),
            PerfEventType::Uprobe { file_name, .. } => format!("uprobe {}", text(file_name)),
            _ => "perf event".to_owned(),
        },
        LinkTypeInfo::KprobeMulti(probes) => format!("{} kprobes", probes.count),
        LinkTypeInfo::UprobeMulti(probes) => format!("{} uprobes", probes.count),
        LinkTypeInfo::Netfilter(hook) => format!("netfilter hook {}", hook.hooknum),
        _ => format!("link {}", link.id),
    };
    words.trim_end().to_owned()
}

/// `target` is an interface's index, or a cgroup's descriptor. It has no program at a hook that it cannot have.
fn query(target: i32, attach_type: u32) -> Vec<ProgramId> {
    let mut ids = [0u32; MOST_PER_HOOK];
    let (mut count, mut flags) = (ids.len() as u32, 0);
    // SAFETY: the buffer is as long as its count.
    let answer =
        check(unsafe { bpf::bpf_prog_query(target, attach_type, 0, &mut flags, ids.as_mut_ptr(), &mut count) });
    ids.into_iter().take(answer.map_or(0, |_| count as usize)).map(ProgramId).collect()
}

fn tc_filters(interface: u32, minor: u16) -> Vec<ProgramId> {
    let mut request = TcMessage::with_index(interface as i32);
    request.header.parent = TcHandle { major: TcHandle::CLSACT.major, minor };
    let mut ids = Vec::new();
    for message in netlink::dump(Message::GetTrafficFilter(request)).unwrap_or_default() {
        let Message::NewTrafficFilter(filter) = message else { continue };
        for attribute in filter.attributes {
            let TcAttribute::Options(options) = attribute else { continue };
            for option in options {
                if let TcOption::Bpf(TcFilterBpfOption::ProgId(id)) = option {
                    ids.push(ProgramId(id));
                }
            }
        }
    }
    ids
}

/// The programs on the interfaces of the calling thread's namespace.
fn on_own_interfaces() -> io::Result<Vec<Attachment>> {
    let mut found = Vec::new();
    for message in netlink::dump(Message::GetLink(LinkMessage::default()))? {
        let Message::NewLink(link) = message else { continue };
        let index = link.header.index;
        let (mut name, mut hooks) = (String::new(), Vec::new());
        for attribute in link.attributes {
            match attribute {
                LinkAttribute::IfName(own) => name = own,
                LinkAttribute::Xdp(facts) => hooks.extend(facts.into_iter().filter_map(|fact| match fact {
                    LinkXdp::DrvProgId(id) | LinkXdp::HwProgId(id) => Some((ProgramId(id), "xdp")),
                    LinkXdp::SkbProgId(id) => Some((ProgramId(id), "xdpgeneric")),
                    _ => None,
                })),
                _ => {}
            }
        }
        for (attach_type, hook) in INTERFACE_HOOKS {
            hooks.extend(query(index as i32, attach_type).into_iter().map(|id| (id, hook)));
        }
        for (minor, hook) in [(TcHandle::MIN_INGRESS, "tc ingress"), (TcHandle::MIN_EGRESS, "tc egress")] {
            hooks.extend(tc_filters(index, minor).into_iter().map(|id| (id, hook)));
        }
        found.extend(hooks.into_iter().map(|(id, hook)| (id, format!("{name} {hook}"))));
    }
    Ok(found)
}

fn entries(folder: impl AsRef<Path>) -> impl Iterator<Item = fs::DirEntry> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

fn number_in(entry: &fs::DirEntry) -> Option<i32> {
    entry.file_name().to_str()?.parse().ok()
}

fn processes() -> impl Iterator<Item = (i32, PathBuf)> {
    entries("/proc").filter_map(|entry| Some((number_in(&entry)?, entry.path())))
}

/// The programs on the interfaces of every network namespace that has a name or a process.
pub fn on_interfaces() -> Vec<Attachment> {
    let inode = |path: &Path| fs::metadata(path).ok().map(|file| file.ino());
    let named = entries("/run/netns").map(|entry| (entry.path(), format!("netns {}", entry.file_name().display())));
    let of_processes = processes().map(|(pid, folder)| (folder.join("ns/net"), format!("the netns of pid {pid}")));
    let mut others = BTreeMap::new();
    for (path, name) in named.chain(of_processes) {
        others.entry(inode(&path)).or_insert((path, name));
    }
    others.remove(&inode(Path::new("/proc/thread-self/ns/net")));
    let mut found = on_own_interfaces().unwrap_or_default();
    for (path, name) in others.into_values() {
        let within = NetNamespace::open(&path).and_then(|namespace| namespace.within(on_own_interfaces));
        found.extend(within.into_iter().flatten().map(|(id, hook)| (id, format!("{hook} in {name}"))));
    }
    found
}

pub fn on_cgroups() -> Vec<Attachment> {
    let is_of_cgroups = |name: &String| name.contains("cgroup");
    let hooks: Vec<(u32, String)> = (0..bpf::__MAX_BPF_ATTACH_TYPE)
        .filter_map(|hook| Some((hook, attach_type_name(hook).filter(is_of_cgroups)?)))
        .collect();
    let mut found = Vec::new();
    let mut pending = vec![PathBuf::from(CGROUPS)];
    for _ in 0..MOST_CGROUPS {
        let Some(path) = pending.pop() else { break };
        pending.extend(
            entries(&path).filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path()),
        );
        let Ok(cgroup) = File::open(&path) else { continue };
        let shown = Path::new("/").join(path.strip_prefix(CGROUPS).unwrap_or(&path));
        for (hook, name) in &hooks {
            found.extend(
                query(cgroup.as_raw_fd(), *hook).into_iter().map(|id| (id, format!("{name} {}", shown.display()))),
            );
        }
    }
    found
}

/// The tracepoint or the probe that a process's descriptor has a program on, if it has.
fn on_descriptor(pid: i32, fd: i32) -> Option<Attachment> {
    let mut name = [0; libc::PATH_MAX as usize];
    let (mut length, mut id, mut kind, mut offset, mut address) = (name.len() as u32, 0, 0, 0, 0);
    // SAFETY: the buffer is as long as its count, and the rest are single integers.
    check(unsafe {
        bpf::bpf_task_fd_query(
            pid,
            fd,
            0,
            name.as_mut_ptr(),
            &mut length,
            &mut id,
            &mut kind,
            &mut offset,
            &mut address,
        )
    })
    .ok()?;
    let kind = match kind {
        bpf::BPF_FD_TYPE_RAW_TRACEPOINT => "raw_tp",
        bpf::BPF_FD_TYPE_TRACEPOINT => "tracepoint",
        bpf::BPF_FD_TYPE_KPROBE | bpf::BPF_FD_TYPE_KRETPROBE => "kprobe",
        _ => "uprobe",
    };
    Some((ProgramId(id), format!("{kind} {}", sys::name(&name))))
}

/// The programs that processes have attached through perf events.
pub fn on_perf_events() -> Vec<Attachment> {
    let of_process = |(pid, folder): (i32, PathBuf)| {
        entries(folder.join("fd")).filter_map(move |entry| on_descriptor(pid, number_in(&entry)?))
    };
    processes().flat_map(of_process).collect()
}
