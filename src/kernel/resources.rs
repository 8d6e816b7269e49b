//! The memory and the descriptors that this process may still take.

use std::os::fd::{AsFd, AsRawFd};
use std::path::Path;

use nix::sys::resource::{Resource, getrlimit};

use super::host;
use crate::model::Memory;

/// The number after `name` at the start of a line.
fn field(text: &str, name: &str) -> Option<u64> {
    let rest = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix([':', ' ']))?;
    rest.split_whitespace().next()?.parse().ok()
}

/// Where a version of cgroups is mounted, and its names for the limit, for all memory in use (the kernel's too), and
/// for the part of that which is only cached files.
struct CgroupFiles {
    mount: &'static str,
    limit: &'static str,
    used: &'static str,
    cached: [&'static str; 2],
}

const VERSION_1: CgroupFiles = CgroupFiles {
    mount: "sys/fs/cgroup/memory",
    limit: "memory.limit_in_bytes",
    used: "memory.usage_in_bytes",
    cached: ["total_inactive_file", "total_active_file"],
};
const VERSION_2: CgroupFiles = CgroupFiles {
    mount: "sys/fs/cgroup",
    limit: "memory.max",
    used: "memory.current",
    cached: ["inactive_file", "active_file"],
};

impl CgroupFiles {
    fn room_in(&self, folder: &Path) -> Option<u64> {
        let read = |name| std::fs::read_to_string(folder.join(name)).ok();
        let number = |name| read(name)?.trim().parse::<u64>().ok();
        let statistics = read("memory.stat").unwrap_or_default();
        let cached: u64 = self.cached.iter().filter_map(|name| field(&statistics, name)).sum();
        Some(number(self.limit)?.saturating_sub(number(self.used)?.saturating_sub(cached)))
    }
}

fn available_under(root: &Path) -> Option<Memory> {
    let read = |path| std::fs::read_to_string(root.join(path)).unwrap_or_default();
    let mut rooms = Vec::from_iter(field(&read("proc/meminfo"), "MemAvailable").map(|kilobytes| kilobytes << 10));
    for line in read("proc/self/cgroup").lines() {
        let (files, group) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", group] => (VERSION_2, group),
            [_, controllers, group] if controllers.split(',').any(|name| name == "memory") => (VERSION_1, group),
            _ => continue,
        };
        // The limit of any group above holds too.
        for group in Path::new(group.trim_start_matches('/')).ancestors() {
            rooms.extend(files.room_in(&root.join(files.mount).join(group)));
        }
    }
    rooms.into_iter().min().map(Memory)
}

/// What the machine and this process's cgroups have left.
pub fn available_memory() -> Option<Memory> {
    available_under(Path::new("/"))
}

/// The memory that the kernel says a map or a program holds.
pub fn memory_of(object: &impl AsFd) -> Memory {
    let text = host::read(format!("/proc/self/fdinfo/{}", object.as_fd().as_raw_fd())).unwrap_or_default();
    Memory(field(&text, "memlock").unwrap_or(0))
}

pub fn open_descriptors() -> u64 {
    std::fs::read_dir("/proc/self/fd").map_or(0, |entries| entries.count() as u64)
}

pub fn descriptor_limit() -> u64 {
    getrlimit(Resource::RLIMIT_NOFILE).map_or(u64::MAX, |(soft, _)| soft)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_of_the_machine_and_all_groups_above_is_what_is_available() {
        let root = tempfile::tempdir().unwrap();
        let write = |path: &str, text: &str| {
            let path = root.path().join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
            available_under(root.path())
        };
        assert_eq!(write("proc/meminfo", "MemTotal: 9 kB\nMemAvailable:   4 kB\n"), Some(Memory(4096)));
        write("proc/self/cgroup", "4:cpu,memory:/old\n0::/a/b\n");
        write("sys/fs/cgroup/a/b/memory.max", "max\n");
        write("sys/fs/cgroup/a/memory.max", "3000\n");
        assert_eq!(write("sys/fs/cgroup/a/memory.current", "2000\n"), Some(Memory(1000)));
        assert_eq!(write("sys/fs/cgroup/a/memory.stat", "anon 1\ninactive_file 500\n"), Some(Memory(1500)));
        write("sys/fs/cgroup/memory/old/memory.limit_in_bytes", "900\n");
        assert_eq!(write("sys/fs/cgroup/memory/old/memory.usage_in_bytes", "100\n"), Some(Memory(800)));
    }
}
