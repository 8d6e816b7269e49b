//! What the name of an ELF section says, in the spelling of any loader.

use libbpf_sys as bpf;

use super::placement::Placement;
use crate::bpf::prog_type::BpfProgType;

/// This section holds the functions that programs call.
pub const TEXT: &str = ".text";
/// This section holds the maps that BTF describes.
pub const BTF_MAPS: &str = ".maps";
/// BTF lists the externs that the loader takes from the kernel's configuration under this name.
pub const KCONFIG: &str = ".kconfig";
pub const BTF: &str = ".BTF";
pub const BTF_EXT: &str = ".BTF.ext";
pub const SYMBOL_TABLE: &str = ".symtab";

/// Whether it holds maps that are defined by a plain struct, which libbpf reads no longer since 1.0.
pub fn is_old_maps(section: &str) -> bool {
    section == "maps" || section.starts_with("maps/")
}

/// Whether it holds functions. `-ffunction-sections` and the `cold` attribute put some in sections of their own.
pub fn is_text(section: &str) -> bool {
    section.strip_prefix(TEXT).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

pub fn is_dwarf(section: &str) -> bool {
    section.starts_with(".debug_")
}

pub fn is_read_only_data(section: &str) -> bool {
    section.starts_with(".rodata")
}

/// Whether it holds global variables.
pub fn is_data(section: &str) -> bool {
    is_read_only_data(section) || section.starts_with(".data") || section.starts_with(".bss")
}

/// The program type that the name starts with. A `?` in front only tells libbpf not to load the program unasked.
pub fn prog_type(section: &str) -> Option<BpfProgType> {
    if let Some(placement) = Placement::of(section) {
        return Some(placement.prog_type);
    }
    let word = section.trim_start_matches('?').split(['/', '.', '-']).next()?;
    Some(match word {
        "cls" | "tcx" | "netkit" => BpfProgType::TC,
        "cgroup" => cgroup_type(section.split_once('/')?.1),
        _ if word.starts_with("xdp") => BpfProgType::XDP,
        _ if word.starts_with("socket") => BpfProgType::SOCKET,
        _ if word.starts_with("tc_") => BpfProgType::TC,
        _ => Placement::of(word).map(|placement| placement.prog_type).or(BpfProgType::named(word))?,
    })
}

/// The type of the programs for a hook, such as `connect4` in `cgroup/connect4`.
fn cgroup_type(hook: &str) -> BpfProgType {
    BpfProgType(match hook {
        _ if hook.starts_with("skb") => bpf::BPF_PROG_TYPE_CGROUP_SKB,
        _ if hook.starts_with("sock") || hook.starts_with("post_bind") => bpf::BPF_PROG_TYPE_CGROUP_SOCK,
        "dev" => bpf::BPF_PROG_TYPE_CGROUP_DEVICE,
        "sysctl" => bpf::BPF_PROG_TYPE_CGROUP_SYSCTL,
        "getsockopt" | "setsockopt" => bpf::BPF_PROG_TYPE_CGROUP_SOCKOPT,
        _ => bpf::BPF_PROG_TYPE_CGROUP_SOCK_ADDR,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_loaders_spelling_gives_its_program_type() {
        for (section, name) in [
            ("classifier/3", "tc"),
            ("tc_ingress", "tc"),
            ("?xdp.frags", "xdp"),
            ("xdp_pass", "xdp"),
            ("socket1", "socket"),
            ("cgroup/skb", "cgroup_skb"),
            ("uprobe/malloc", "kprobe"),
            ("lwt_in", "lwt_in"),
            ("sockops/extra", "sock_ops"),
            ("kretprobe-exit", "kprobe"),
        ] {
            assert_eq!(prog_type(section).unwrap().to_string(), name, "{section}");
        }
        assert_eq!(prog_type("2/7"), None);
    }
}
