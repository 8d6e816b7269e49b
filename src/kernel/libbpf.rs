//! An object file in libbpf's hands: opened, then linked, then loaded.
//!
//! libbpf-rs does nearly all of this. It has no call for the middle step.

use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd, RawFd};
use std::ptr::NonNull;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Error, Result, anyhow};
use libbpf_rs::{AsRawLibbpf, ObjectBuilder, OpenMapMut, OpenProgram, OpenProgramMut, PrintLevel};
use libbpf_sys as bpf;

use super::attach_type::AttachType;
use super::host;
use super::map::Map;
use super::program::Program;
use super::sys::{self, c_string, check};
use crate::bpf::insn::Insn;
use crate::bpf::patch::Patched;
use crate::object::placement;
use crate::util::text::last_lines;

/// libbpf puts this in front of `.data`, `.rodata` and `.bss` to name their maps.
const OBJECT_NAME: &str = "tcost";
/// The end of libbpf's messages, or of a verifier's log, says why; these many lines of each fit an error.
const MESSAGE_LINES: usize = 4;
const VERIFIER_LINES: usize = 6;
/// An emulated serial line is too slow for a whole log, which can have millions of lines.
const CONSOLE_LINES: usize = 1000;

/// What libbpf has said since the last object was opened. It has one printer for the whole process.
static MESSAGES: Mutex<String> = Mutex::new(String::new());

fn messages() -> MutexGuard<'static, String> {
    MESSAGES.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Keeps the log where the user can read it, and says where. A guest's files end with it.
fn save_verifier_log(log: &str) -> Result<String> {
    if host::is_own_guest() {
        std::fs::write("/dev/console", last_lines(log, CONSOLE_LINES) + "\n")?;
        return Ok(format!("Up to {CONSOLE_LINES} lines of the log went to the guest's console"));
    }
    let mut file = tempfile::Builder::new().prefix("tailcost-verifier-").suffix(".log").tempfile()?;
    file.as_file_mut().write_all(log.as_bytes())?;
    Ok(format!("The whole log is in {}", file.into_temp_path().keep()?.display()))
}

/// An error that quotes the verifier.
#[derive(Debug)]
pub struct VerifierRefusal(String);

impl std::fmt::Display for VerifierRefusal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

/// The error for the libbpf call that has just failed: the decisive lines of its messages, and where the rest are.
/// It reads `errno`, since the errors of libbpf-rs do not give their number.
fn last_error() -> Error {
    let reason = sys::reason(&io::Error::last_os_error());
    let messages = messages().clone();
    let Some((before, log)) = messages.split_once("-- BEGIN PROG LOAD LOG --") else {
        let remedy = if messages.contains("not found in kernel or module BTFs") {
            "\nIf a module has it, load that first: with modprobe, or in a guest with `tailcost matrix --module`"
        } else {
            ""
        };
        return anyhow!("libbpf refused the object ({reason}):\n{}{remedy}", last_lines(&messages, MESSAGE_LINES));
    };
    let program = before.rsplit("prog ").next().unwrap_or_default().trim_end_matches([':', ' ']);
    let log = log.split("-- END PROG LOAD LOG --").next().unwrap_or_default();
    let without_statistics = log.rsplit_once("processed ").map_or(log, |(before, _)| before);
    let whole_log = save_verifier_log(log).unwrap_or_else(|error| format!("The whole log could not be saved: {error}"));
    let lines = last_lines(without_statistics, VERIFIER_LINES);
    Error::msg(VerifierRefusal(format!("the verifier refused {program}:\n{lines}\n{whole_log}")))
}

/// The attach type that a program's section gives it.
pub fn attach_type(program: &OpenProgram) -> AttachType {
    // SAFETY: the program belongs to a live object.
    AttachType(unsafe { bpf::bpf_program__expected_attach_type(program.as_libbpf_object().as_ptr()) })
}

/// Whether a program's section says that it takes packets in several fragments.
/// libbpf adds the flag only as it loads, so until then the section tells.
pub fn takes_fragments(program: &OpenProgram) -> bool {
    placement::takes_fragments(&program.section().to_string_lossy())
}

/// Has an XDP program take packets in several fragments, whatever its section says.
pub fn give_fragments(program: &mut OpenProgramMut) {
    program.set_flags(bpf::BPF_F_XDP_HAS_FRAGS);
}

/// The section that one of libbpf's own maps holds.
pub fn section_of_data_map(name: &str) -> &str {
    name.strip_prefix(OBJECT_NAME).unwrap_or(name)
}

/// The id of a function, a tracepoint or an LSM hook in the kernel's own BTF.
pub fn kernel_btf_id(name: &str, attach_type: AttachType) -> io::Result<u32> {
    // SAFETY: the name outlives the call.
    check(unsafe { bpf::libbpf_find_vmlinux_btf_id(c_string(name)?.as_ptr(), attach_type.0) }).map(|id| id as u32)
}

/// An object that libbpf has read. Nothing of it is in the kernel yet.
pub struct OpenObject {
    object: libbpf_rs::OpenObject,
    /// libbpf reads from this until it has loaded.
    _file: Vec<u8>,
}

impl OpenObject {
    pub fn new(file: Vec<u8>) -> Result<OpenObject> {
        messages().clear();
        libbpf_rs::set_print(Some((PrintLevel::Warn, |_, text| messages().push_str(&text))));
        let mut builder = ObjectBuilder::default();
        // Relaxed, libbpf passes over the fields of other loaders, and the `pinning` that the repair has renamed.
        builder.name(OBJECT_NAME)?.relaxed_maps(true);
        let object = builder.open_memory(&file).map_err(|_| last_error())?;
        Ok(OpenObject { object, _file: file })
    }

    pub fn programs(&mut self) -> impl Iterator<Item = OpenProgramMut<'_>> {
        self.object.progs_mut()
    }

    /// A map by its name, or the map that holds a data section by the section's name. libbpf shortens and changes the
    /// names of the latter, so only its own search finds them all.
    pub fn map(&mut self, name: &str) -> Result<OpenMapMut<'_>> {
        let object = self.object.as_libbpf_object().as_ptr();
        // SAFETY: the object is live, and the name outlives the call.
        let wanted = unsafe { bpf::bpf_object__find_map_by_name(object, c_string(name)?.as_ptr()) };
        let found = self.object.maps_mut().find(|map| map.as_libbpf_object().as_ptr() == wanted);
        found.with_context(|| format!("libbpf made no map for {name}"))
    }

    pub fn maps(&mut self) -> impl Iterator<Item = OpenMapMut<'_>> {
        self.object.maps_mut()
    }

    /// Makes the maps, and links the programs that are to be loaded: it appends the functions that each calls, applies
    /// CO-RE, and puts descriptors in place of maps.
    pub fn link(self) -> Result<LinkedObject> {
        // SAFETY: the object is live.
        check(unsafe { bpf::bpf_object__prepare(self.object.as_libbpf_object().as_ptr()) })
            .map_err(|_| last_error())?;
        Ok(LinkedObject(self))
    }
}

/// An object whose maps are in the kernel, and whose programs can still be changed.
pub struct LinkedObject(OpenObject);

/// A program of a [`LinkedObject`], with the functions that it calls.
pub struct LinkedProgram<'a>(OpenProgramMut<'a>);

impl LinkedObject {
    pub fn program(&mut self, name: &str) -> Result<LinkedProgram<'_>> {
        let found = self.0.programs().find(|program| program.name() == name);
        found.map(LinkedProgram).with_context(|| format!("libbpf has no program {name}"))
    }

    /// The descriptor that stands for each of [`OpenObject::maps`] in the linked code.
    pub fn descriptors(&mut self) -> Vec<RawFd> {
        // SAFETY: the map belongs to a live object.
        self.0.maps().map(|map| unsafe { bpf::bpf_map__fd(map.as_libbpf_object().as_ptr()) }).collect()
    }

    pub fn load(self) -> Result<LoadedObject> {
        self.0.object.load().map(LoadedObject).map_err(|_| last_error())
    }
}

/// # Safety
///
/// `first` must be null, or lead to `count` records that nothing else refers to for as long as `'a`.
unsafe fn records<'a, T>(first: *mut T, count: u32) -> &'a mut [T] {
    match NonNull::new(first) {
        // SAFETY: the caller vouches for the records.
        Some(first) => unsafe { std::slice::from_raw_parts_mut(first.as_ptr(), count as usize) },
        None => &mut [],
    }
}

impl LinkedProgram<'_> {
    pub fn insns(&self) -> Vec<Insn> {
        self.0.insns().iter().copied().map(Insn::from).collect()
    }

    fn func_info(&mut self) -> &mut [bpf::bpf_func_info] {
        let program = self.0.as_libbpf_object().as_ptr();
        // SAFETY: linking gave the program that many records of its own, and they keep `self` borrowed.
        unsafe { records(bpf::bpf_program__func_info(program), bpf::bpf_program__func_info_cnt(program)) }
    }

    pub fn line_info(&mut self) -> &mut [bpf::bpf_line_info] {
        let program = self.0.as_libbpf_object().as_ptr();
        // SAFETY: as for `func_info`.
        unsafe { records(bpf::bpf_program__line_info(program), bpf::bpf_program__line_info_cnt(program)) }
    }

    /// Gives each line record another `line_col`, from its old one and its place among those of its function.
    pub fn renumber_lines(&mut self, renumber: impl Fn(u32, usize) -> u32) {
        let starts: Vec<u32> = self.func_info().iter().map(|function| function.insn_off).collect();
        for in_function in self.line_info().chunk_by_mut(|_, next| starts.binary_search(&next.insn_off).is_err()) {
            for (place, record) in in_function.iter_mut().enumerate() {
                record.line_col = renumber(record.line_col, place);
            }
        }
    }

    /// Replaces the instructions, and moves the records of functions and source lines with them.
    pub fn replace(&mut self, patched: &Patched) -> Result<()> {
        let moved = |old: u32| -> Result<u32> {
            let start = patched.starts.get(old as usize).context("a BTF record lies outside its program")?;
            // The kernel wants the first record of each kind at the very start, so a prologue comes under it.
            Ok(if old == 0 { 0 } else { *start as u32 })
        };
        for record in self.func_info() {
            record.insn_off = moved(record.insn_off)?;
        }
        for record in self.line_info() {
            record.insn_off = moved(record.insn_off)?;
        }
        let mut insns: Vec<bpf::bpf_insn> = patched.insns.iter().copied().map(bpf::bpf_insn::from).collect();
        let program = self.0.as_libbpf_object().as_ptr();
        // SAFETY: libbpf copies that many instructions, and no slice of the old ones is still borrowed.
        check(unsafe { bpf::bpf_program__set_insns(program, insns.as_mut_ptr(), insns.len() as _) })?;
        Ok(())
    }
}

/// An object in the kernel. The handles that it gives out have descriptors of their own, and outlive it.
pub struct LoadedObject(libbpf_rs::Object);

impl LoadedObject {
    pub fn program(&self, name: &str) -> Result<Program> {
        let found = self.0.progs().find(|program| program.autoload() && program.name() == name);
        let program = found.with_context(|| format!("libbpf loaded no program {name}"))?;
        Ok(program.as_fd().try_clone_to_owned()?.into())
    }

    /// A map by its place among [`OpenObject::maps`], unless it was not to be made.
    pub fn map(&self, place: usize) -> Result<Option<Map>> {
        let object = self.0.as_libbpf_object().as_ptr();
        // SAFETY: the object is live, and each step starts from null or from one of its maps.
        let map = (0..=place).fold(std::ptr::null_mut(), |map, _| unsafe { bpf::bpf_object__next_map(object, map) });
        // SAFETY: a map that was made has its descriptor open for as long as the object lives.
        let fd = unsafe {
            (!map.is_null() && bpf::bpf_map__autocreate(map)).then(|| BorrowedFd::borrow_raw(bpf::bpf_map__fd(map)))
        };
        Ok(fd.map(|fd| Map::adopt(fd.try_clone_to_owned()?)).transpose()?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::object::placement::Placement;

    #[test]
    fn a_section_has_the_types_that_libbpf_gives_it() {
        let others =
            ["lsm.s/file_open", "uprobe.multi.s", "tc/entry", "xdp_pass", "socket/1", "cgroup/connect", "tp_b"];
        for section in placement::known_sections().into_iter().chain(others.map(str::to_owned)) {
            let (name, mut prog_type, mut attach_type) = (c_string(section.as_str()).unwrap(), 0, 0);
            // SAFETY: the name and both numbers outlive the call.
            let status = unsafe { bpf::libbpf_prog_type_by_name(name.as_ptr(), &mut prog_type, &mut attach_type) };
            let ours = Placement::of(&section).map(|placement| (placement.prog_type.0, placement.attach_type));
            assert_eq!(ours, (status == 0).then_some((prog_type, attach_type)), "{section}");
        }
    }
}
