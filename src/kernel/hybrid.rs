//! Telling the large cores of a hybrid CPU from the small ones.

use std::path::{Path, PathBuf};

use super::host;
use crate::model::{CoreType, CpuId};

/// A core with less than this share of the largest one's capacity is a small one. Like cores differ by a few percent.
const SMALL_CAPACITY: f64 = 0.8;

/// The CPUs as sysfs describes them.
pub struct Topology {
    devices: PathBuf,
}

impl Topology {
    pub fn here() -> Topology {
        Topology::under(Path::new("/sys/devices"))
    }

    fn under(devices: &Path) -> Topology {
        Topology { devices: devices.to_owned() }
    }

    fn list(&self, file: &str) -> Vec<CpuId> {
        host::read(self.devices.join(file)).and_then(|list| CpuId::list(&list).ok()).unwrap_or_default()
    }

    /// It is empty if all cores are alike.
    fn small_cores(&self) -> Vec<CpuId> {
        // Intel's types of core have a PMU each. Other makers' have a capacity, for the scheduler.
        let large = self.list("cpu_core/cpus");
        let online = self.list("system/cpu/online");
        if !large.is_empty() {
            return online.into_iter().filter(|cpu| !large.contains(cpu)).collect();
        }
        let capacity = |cpu: &CpuId| -> Option<f64> {
            host::read(self.devices.join(format!("system/cpu/cpu{cpu}/cpu_capacity")))?.parse().ok()
        };
        let largest = online.iter().filter_map(capacity).fold(0.0, f64::max);
        online.into_iter().filter(|cpu| capacity(cpu).is_some_and(|size| size < SMALL_CAPACITY * largest)).collect()
    }

    /// There is none unless the CPU is hybrid.
    pub fn core_type(&self, cpu: CpuId) -> Option<CoreType> {
        let small = self.small_cores();
        if small.is_empty() {
            return None;
        }
        Some(if small.contains(&cpu) { CoreType::Efficiency } else { CoreType::Performance })
    }

    /// Orders CPUs from the best to measure on: large cores first, and of those the last, since the first takes most
    /// interrupts.
    pub fn best_first(&self, mut cpus: Vec<CpuId>) -> Vec<CpuId> {
        let small = self.small_cores();
        cpus.sort_by_key(|cpu| (small.contains(cpu), std::cmp::Reverse(*cpu)));
        cpus
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The order of four CPUs, and the type of the last, in a sysfs that has these files.
    fn order_and_type(files: &[(&str, &str)]) -> (Vec<u32>, Option<CoreType>) {
        let devices = tempfile::tempdir().unwrap();
        for (name, text) in [&[("system/cpu/online", "0-3\n")], files].concat() {
            let path = devices.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        let topology = Topology::under(devices.path());
        let order = topology.best_first((0..4).map(CpuId).collect());
        (order.into_iter().map(|cpu| cpu.0).collect(), topology.core_type(CpuId(3)))
    }

    fn with_capacities(sizes: [&str; 4]) -> (Vec<u32>, Option<CoreType>) {
        let names = [0, 1, 2, 3].map(|cpu| format!("system/cpu/cpu{cpu}/cpu_capacity"));
        order_and_type(&names.iter().map(String::as_str).zip(sizes).collect::<Vec<_>>())
    }

    #[test]
    fn a_hybrid_cpu_offers_its_performance_cores_first() {
        let intel = [("cpu_core/cpus", "0-1\n"), ("cpu_atom/cpus", "2-3\n")];
        assert_eq!(order_and_type(&intel), (vec![1, 0, 3, 2], Some(CoreType::Efficiency)));
        assert_eq!(with_capacities(["1024", "414", "414", "1000"]), (vec![3, 0, 2, 1], Some(CoreType::Performance)));
    }

    #[test]
    fn like_cores_have_no_type() {
        assert_eq!(order_and_type(&[]), (vec![3, 2, 1, 0], None));
        assert_eq!(order_and_type(&[("cpu_core/cpus", "0-3\n")]), (vec![3, 2, 1, 0], None));
        assert_eq!(with_capacities(["1024", "1024", "980", "1024"]), (vec![3, 2, 1, 0], None));
    }
}
