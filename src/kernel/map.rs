//! BPF maps.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::Path;

use libbpf_sys as bpf;
use nix::sys::statfs::{BPF_FS_MAGIC, statfs};

use super::btf;
use super::program::Program;
use super::sys::{self, c_string, check, options, owned};
use crate::bpf::map::MapShape;
use crate::model::{MapId, ProgramId, Slot};
use crate::workload::spec::MapSpec;

/// `BPF_MAP_TYPE_INSN_ARRAY`, the jump table of a `gotox` (Linux 6.19, b4ce5923e780).
const INSN_ARRAY: u32 = 34;
/// The kernel's `struct bpf_insn_array_value` has four words.
type InsnArrayValue = [u32; 4];
/// An array's key and a prog array's value are both a `u32`.
const WORD_BYTES: u32 = 4;
/// The events of any more tasks than this at once are not seen.
const MOST_TASKS: u32 = 1 << 16;
/// `BPF_OBJ_NAME_LEN`, less the zero at the end.
pub const LONGEST_NAME: usize = 15;

impl MapShape {
    fn array(map_type: u32, value_size: u32, max_entries: u32) -> MapShape {
        MapShape { map_type, key_size: WORD_BYTES, value_size, max_entries, flags: 0 }
    }
}

pub struct Map {
    fd: OwnedFd,
    pub id: MapId,
    pub name: String,
    pub shape: MapShape,
}

impl AsFd for Map {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

fn info_of(fd: &OwnedFd) -> io::Result<bpf::bpf_map_info> {
    let mut info = bpf::bpf_map_info::default();
    let mut length = size_of_val(&info) as u32;
    // SAFETY: the kernel writes at most `length` bytes, and `info` holds no pointer.
    check(unsafe { bpf::bpf_map_get_info_by_fd(fd.as_raw_fd(), &mut info, &mut length) })?;
    Ok(info)
}

/// Whether a path leads into a BPF file system, or to where one is usually mounted.
pub fn is_pin(path: &Path) -> bool {
    let nearest = path.ancestors().find_map(|folder| statfs(folder).ok());
    path.starts_with("/sys/fs/bpf") || nearest.is_some_and(|found| found.filesystem_type() == BPF_FS_MAGIC)
}

impl Map {
    pub fn create(name: &str, shape: MapShape) -> io::Result<Map> {
        Map::create_for_inner(name, shape, None)
    }

    /// A map of maps needs a `template`, which its inner maps must be like.
    pub fn create_for_inner(name: &str, shape: MapShape, template: Option<&Map>) -> io::Result<Map> {
        let legal = |c: &char| c.is_ascii_alphanumeric() || *c == '_';
        let name = c_string(name.chars().filter(legal).take(LONGEST_NAME).collect::<String>())?;
        let inner_map_fd = template.map_or(0, |template| template.fd.as_raw_fd() as u32);
        let options = options!(bpf_map_create_opts { map_flags: shape.flags, inner_map_fd });
        let MapShape { map_type, key_size, value_size, max_entries, .. } = shape;
        // SAFETY: the name and the options outlive the call, which opens a descriptor.
        Map::adopt(unsafe {
            owned(bpf::bpf_map_create(map_type, name.as_ptr(), key_size, value_size, max_entries, &options))
        }?)
    }

    pub fn from_spec(spec: &MapSpec) -> io::Result<Map> {
        let array = |name, map_type, bytes, entries| Map::create(name, MapShape::array(map_type, bytes, entries));
        match spec {
            MapSpec::Programs { slots } => array("tcost_jumps", bpf::BPF_MAP_TYPE_PROG_ARRAY, WORD_BYTES, *slots),
            MapSpec::Value { bytes } => array("tcost_state", bpf::BPF_MAP_TYPE_ARRAY, *bytes, 1),
            MapSpec::PerCpuValue { bytes } => array("tcost_counts", bpf::BPF_MAP_TYPE_PERCPU_ARRAY, *bytes, 1),
            MapSpec::Shared(id) => Map::by_id(*id),
            MapSpec::Tasks => {
                let (map_type, bytes) = (bpf::BPF_MAP_TYPE_HASH, size_of::<u64>() as u32);
                Map::create(
                    "tcost_tasks",
                    MapShape { map_type, key_size: bytes, value_size: bytes, max_entries: MOST_TASKS, flags: 0 },
                )
            }
            MapSpec::JumpTable { targets } => {
                let map = array("tcost_table", INSN_ARRAY, size_of::<InsnArrayValue>() as u32, targets.len() as u32)?;
                for (key, target) in (0u32..).zip(targets) {
                    // The kernel fills in the other three words as it translates the program.
                    let value: InsnArrayValue = [*target, 0, 0, 0];
                    map.update(&key.to_ne_bytes(), value.map(u32::to_ne_bytes).as_flattened())?;
                }
                // SAFETY: takes no pointer.
                check(unsafe { bpf::bpf_map_freeze(map.fd.as_raw_fd()) })?;
                Ok(map)
            }
        }
    }

    pub fn by_id(id: MapId) -> io::Result<Map> {
        // SAFETY: takes no pointer, and opens a descriptor.
        Map::adopt(unsafe { owned(bpf::bpf_map_get_fd_by_id(id.0)) }?)
    }

    /// Opens someone else's map. The kernel refuses any change through this descriptor.
    pub fn to_read(id: MapId) -> io::Result<Map> {
        let options = options!(bpf_get_fd_by_id_opts { open_flags: bpf::BPF_F_RDONLY });
        // SAFETY: the options outlive the call, which opens a descriptor.
        Map::adopt(unsafe { owned(bpf::bpf_map_get_fd_by_id_opts(id.0, &options)) }?)
    }

    /// The same for a pinned map. It fails with `InvalidData` if what is pinned there is not a map.
    pub fn pinned_to_read(path: &Path) -> io::Result<Map> {
        Map::adopt(sys::open_pin(path, "bpf-map", bpf::BPF_F_RDONLY)?)
    }

    /// The BTF that describes its values, and their type there.
    pub fn value_type(&self) -> io::Result<Option<(Vec<u8>, u32)>> {
        match info_of(&self.fd)? {
            bpf::bpf_map_info { btf_id: 0, .. } => Ok(None),
            info => Ok(Some((btf::raw_by_id(info.btf_id)?, info.btf_value_type_id))),
        }
    }

    /// Takes over the descriptor of a map, and asks the kernel what it is.
    pub fn adopt(fd: OwnedFd) -> io::Result<Map> {
        let info = info_of(&fd)?;
        let bpf::bpf_map_info { type_: map_type, key_size, value_size, max_entries, map_flags: flags, .. } = info;
        let shape = MapShape { map_type, key_size, value_size, max_entries, flags };
        Ok(Map { fd, id: MapId(info.id), name: sys::name(&info.name), shape })
    }

    pub(super) fn check_size(given: &[u8], wanted: u32) -> io::Result<()> {
        if given.len() == wanted as usize { Ok(()) } else { Err(io::ErrorKind::InvalidInput.into()) }
    }

    /// Sets an entry. In a per-CPU map it sets every CPU's copy.
    pub fn update(&self, key: &[u8], value: &[u8]) -> io::Result<()> {
        Map::check_size(key, self.shape.key_size)?;
        Map::check_size(value, self.shape.value_size)?;
        let mut padded = value.to_vec();
        padded.resize(self.shape.stride(), 0);
        let values = padded.repeat(self.shape.copies());
        // SAFETY: both buffers have the sizes that this map reads.
        check(unsafe { bpf::bpf_map_update_elem(self.fd.as_raw_fd(), key.as_ptr().cast(), values.as_ptr().cast(), 0) })
            .map(drop)
    }

    /// The value at an array's index. In a per-CPU map it is all CPUs' values, each padded to eight bytes.
    pub fn lookup(&self, index: u32) -> io::Result<Vec<u8>> {
        let key = index.to_ne_bytes();
        Map::check_size(&key, self.shape.key_size)?;
        let mut values = vec![0u8; self.shape.stride() * self.shape.copies()];
        // SAFETY: both buffers have the sizes that this map reads and writes.
        check(unsafe {
            bpf::bpf_map_lookup_elem(self.fd.as_raw_fd(), key.as_ptr().cast(), values.as_mut_ptr().cast())
        })?;
        Ok(values)
    }

    /// Each CPU's copy of the first value, as 64-bit counters.
    pub fn counters_by_cpu(&self) -> io::Result<Vec<Vec<u64>>> {
        let counters = |copy: &[u8]| copy.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word)).collect();
        Ok(self.lookup(0)?.chunks(self.shape.stride()).map(counters).collect())
    }

    /// The first value as 64-bit counters, each summed over the CPUs.
    pub fn counters(&self) -> io::Result<Vec<u64>> {
        let mut sums = vec![0u64; self.shape.stride() / size_of::<u64>()];
        let count = sums.len();
        for (nth, word) in self.lookup(0)?.as_chunks().0.iter().enumerate() {
            sums[nth % count] = sums[nth % count].wrapping_add(u64::from_ne_bytes(*word));
        }
        Ok(sums)
    }

    /// Sets the first value to zeros.
    pub fn reset(&self) -> io::Result<()> {
        self.update(&0u32.to_ne_bytes(), &vec![0; self.shape.value_size as usize])
    }

    /// Fills a slot of a prog array. Slots are never cleared, which would wait for an RCU grace period for each
    /// direct site (Linux 6.12 and 7.3); the kernel empties the array in the background once it is closed.
    pub fn set_slot(&self, slot: Slot, program: &Program) -> io::Result<()> {
        self.update(&slot.0.to_ne_bytes(), &program.as_fd().as_raw_fd().to_ne_bytes())
    }

    pub fn slot(&self, slot: Slot) -> io::Result<Option<ProgramId>> {
        match self.lookup(slot.0) {
            Ok(value) => Ok(value.first_chunk().map(|id| ProgramId(u32::from_ne_bytes(*id)))),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }
}
