//! Loading a user's object with libbpf, on fresh maps.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::io;
use std::io::Write;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::ptr::{NonNull, null_mut};
use std::sync::Mutex;

use anyhow::{Context, Error, Result, anyhow, ensure};
use libbpf_sys as bpf;

use super::btf::FunctionTypes;
use super::map::Map;
use super::program::Program;
use super::sys::{self, c_string, check, options};
use crate::bpf::asm::MapIndex;
use crate::bpf::insn::Insn;
use crate::object::{FunctionIndex, MapDefinitionIndex, Variable, repair};
use crate::target::logging;
use crate::target::setup::Setup;
use crate::util::text::last_lines;
use crate::workload::spec::ProgramSpec;

/// libbpf has one printer for the whole process.
static MESSAGES: Mutex<String> = Mutex::new(String::new());

/// Turns libbpf's messages about a failure into an error that shows the decisive lines and keeps the rest.
fn refusal(error: io::Error) -> Error {
    let messages = MESSAGES.lock().map(|messages| messages.clone()).unwrap_or_default();
    let Some((before, log)) = messages.split_once("-- BEGIN PROG LOAD LOG --") else {
        return anyhow!("libbpf refused the object ({}):\n{}", sys::reason(&error), last_lines(&messages, 4));
    };
    let program = before.rsplit("prog ").next().unwrap_or_default().trim_end_matches([':', ' ']);
    let log = log.split("-- END PROG LOAD LOG --").next().unwrap_or_default();
    let save = || -> Result<String> {
        let (mut file, path) =
            tempfile::Builder::new().prefix("tailcost-verifier-").suffix(".log").tempfile()?.keep()?;
        file.write_all(log.as_bytes())?;
        Ok(format!("The whole log is in {}", path.display()))
    };
    let decisive = last_lines(log.rsplit_once("processed ").map_or(log, |(before, _)| before), 6);
    anyhow!(
        "the verifier refused {program}:\n{decisive}\n{}",
        save().unwrap_or_else(|error| format!("The whole log could not be saved: {error}"))
    )
}

/// # Safety
///
/// `fd` must be open.
unsafe fn duplicate(fd: RawFd) -> io::Result<OwnedFd> {
    // SAFETY: the caller vouches for the descriptor.
    unsafe { BorrowedFd::borrow_raw(check(fd)?) }.try_clone_to_owned()
}

/// An object in libbpf's hands.
struct Opened<'a> {
    raw: NonNull<bpf::bpf_object>,
    recipe: &'a Setup,
    programs: BTreeMap<FunctionIndex, *mut bpf::bpf_program>,
    maps: BTreeMap<MapDefinitionIndex, Map>,
    /// libbpf reads from this until it has loaded.
    _file: Vec<u8>,
}

impl Drop for Opened<'_> {
    fn drop(&mut self) {
        // SAFETY: libbpf made the object for us, and it is closed only here.
        unsafe { bpf::bpf_object__close(self.raw.as_ptr()) }
    }
}

impl<'a> Opened<'a> {
    fn new(recipe: &'a Setup) -> Result<Opened<'a>> {
        let (object, used) = (recipe.object(), recipe.maps());
        let mut maps = BTreeMap::new();
        for (index, map) in used.iter().map(|index| (*index, &object.maps[index.0])).filter(|(_, map)| map.old_style) {
            maps.insert(
                index,
                Map::create(&map.name, recipe.shape(index))
                    .with_context(|| format!("the kernel refused the map {}", map.name))?,
            );
        }
        let file = repair::for_libbpf(
            &recipe.file,
            &maps.iter().map(|(index, map)| (*index, map.as_fd().as_raw_fd())).collect(),
        )?;
        MESSAGES.lock().iter_mut().for_each(|messages| messages.clear());
        libbpf_rs::set_print(Some((libbpf_rs::PrintLevel::Warn, |_, text| {
            MESSAGES.lock().iter_mut().for_each(|messages| messages.push_str(&text))
        })));
        // Relaxed, libbpf passes over the fields of other loaders, and the `pinning` that repair has renamed.
        let options = options!(bpf_object_open_opts { object_name: c"tcost".as_ptr(), relaxed_maps: true });
        // SAFETY: the file is kept for as long as the object, and the options outlive the call.
        let raw = NonNull::new(unsafe { bpf::bpf_object__open_mem(file.as_ptr().cast(), file.len() as _, &options) });
        let mut opened = Opened {
            raw: raw.ok_or_else(|| refusal(io::Error::last_os_error()))?,
            recipe,
            programs: BTreeMap::new(),
            maps,
            _file: file,
        };
        opened.choose_programs()?;
        for (index, definition) in object.maps.iter().enumerate().filter(|(_, map)| !map.old_style) {
            let (map, index) = (opened.map(&definition.name)?, MapDefinitionIndex(index));
            // SAFETY: the map belongs to the live object.
            unsafe {
                check(bpf::bpf_map__set_autocreate(map, used.contains(&index)))?;
                if definition.shape.max_entries == 0 {
                    check(bpf::bpf_map__set_max_entries(map, recipe.shape(index).max_entries))?;
                }
            }
        }
        recipe.globals.iter().try_for_each(|(variable, value)| opened.set_global(variable, value))?;
        Ok(opened)
    }

    fn choose_programs(&mut self) -> Result<()> {
        let mut program = null_mut();
        // SAFETY: each pointer is one that libbpf just gave for the live object.
        unsafe {
            while let Some(next) = NonNull::new(bpf::bpf_object__next_program(self.raw.as_ptr(), program)) {
                program = next.as_ptr();
                let name = CStr::from_ptr(bpf::bpf_program__name(program)).to_string_lossy();
                let wanted = self.recipe.programs.iter().find(|index| self.recipe.name(**index) == name);
                check(bpf::bpf_program__set_autoload(program, wanted.is_some()))?;
                if let Some(index) = wanted {
                    // All programs in an array must agree in both, whatever their sections suggest.
                    check(bpf::bpf_program__set_type(program, self.recipe.prog_type.0))?;
                    check(bpf::bpf_program__set_expected_attach_type(program, 0))?;
                    self.programs.insert(*index, program);
                }
            }
        }
        let missing = self.recipe.programs.iter().find(|index| !self.programs.contains_key(index));
        missing.map_or(Ok(()), |index| {
            Err(anyhow!(
                "libbpf does not see {} as a program; give it a symbol and a section with SEC()",
                self.recipe.name(*index)
            ))
        })
    }

    fn map(&self, name: &str) -> Result<*mut bpf::bpf_map> {
        // SAFETY: the object is live, and the name outlives the call.
        let map = unsafe { bpf::bpf_object__find_map_by_name(self.raw.as_ptr(), c_string(name)?.as_ptr()) };
        ensure!(!map.is_null(), "libbpf made no map for {name}");
        Ok(map)
    }

    fn set_global(&self, variable: &Variable, value: &[u8]) -> Result<()> {
        let (map, mut size) = (self.map(&variable.section)?, 0);
        // SAFETY: libbpf gives `size` writable bytes that belong to the live object.
        let data = unsafe {
            NonNull::new(bpf::bpf_map__initial_value(map, &mut size))
                .map(|data| std::slice::from_raw_parts_mut(data.as_ptr().cast(), size as usize))
        };
        let place = data.and_then(|data| data.get_mut(variable.offset..variable.offset + value.len()));
        place.with_context(|| format!("{} lies outside its section", variable.name))?.copy_from_slice(value);
        Ok(())
    }

    /// Takes over the maps, and fills their slots and entries.
    fn finish(mut self, programs: BTreeMap<FunctionIndex, Program>) -> Result<LoadedObject> {
        let (recipe, mut maps) = (self.recipe, std::mem::take(&mut self.maps));
        for index in recipe.maps() {
            let definition = &recipe.object().maps[index.0];
            if !definition.old_style {
                // SAFETY: the object is live and has made this map, so its descriptor is open.
                maps.insert(index, Map::adopt(unsafe { duplicate(bpf::bpf_map__fd(self.map(&definition.name)?)) }?)?);
            }
            for (slot, program) in
                definition.slots.iter().filter_map(|(slot, content)| Some((slot, programs.get(&content.program)?)))
            {
                maps[&index].set_slot(*slot, program).with_context(|| {
                    format!("the kernel refused to fill {}[{slot}]; is the array that large?", definition.name)
                })?;
            }
        }
        for (index, key, value) in &recipe.entries {
            maps[index].update(key, value).with_context(|| {
                format!("the kernel refused the --map entry for {}", recipe.object().maps[index.0].name)
            })?;
        }
        Ok(LoadedObject { programs, entry: recipe.entry, _maps: maps })
    }

    /// Loads a logging copy of a program that libbpf has linked, and notes the map at each of its sites.
    fn load_logging(
        &self,
        index: FunctionIndex,
        log: &Map,
        arrays: &mut BTreeMap<(FunctionIndex, usize), MapDefinitionIndex>,
    ) -> Result<Program> {
        let raw = self.programs[&index];
        // SAFETY: libbpf gives that many instructions and records, which belong to the live object.
        let (insns, records) = unsafe {
            let records = NonNull::new(bpf::bpf_program__func_info(raw))
                .map(|first| std::slice::from_raw_parts(first.as_ptr(), bpf::bpf_program__func_info_cnt(raw) as usize));
            (
                std::slice::from_raw_parts(bpf::bpf_program__insns(raw), bpf::bpf_program__insn_cnt(raw) as usize),
                records.unwrap_or_default(),
            )
        };
        let (mut insns, mut fds): (Vec<Insn>, _) = (insns.iter().copied().map(Insn::from).collect(), vec![log.as_fd()]);
        for (at, insn) in insns.iter_mut().enumerate() {
            if insn.is_tail_call() {
                let start =
                    records.iter().map(|record| record.insn_off as usize).rfind(|start| *start <= at).unwrap_or(0);
                arrays.extend(self.recipe.array_at(index, start > 0, at - start).map(|array| ((index, at), array)));
            } else if insn.names_map() {
                // SAFETY: it is the descriptor of a map that the live object, or `self.maps`, holds.
                fds.push(unsafe { BorrowedFd::borrow_raw(check(insn.imm)?) });
                insn.imm = fds.len() as i32 - 1;
            }
        }
        let (insns, starts) = logging::instrument(&insns, index.0, MapIndex(0))?;
        let moved = |record: &bpf::bpf_func_info| bpf::bpf_func_info {
            insn_off: if record.insn_off == 0 { 0 } else { starts[record.insn_off as usize] as u32 },
            ..*record
        };
        // SAFETY: the live object holds its BTF open, if it has any.
        let btf = unsafe { duplicate(bpf::bpf_object__btf_fd(self.raw.as_ptr())) }.ok().filter(|_| !records.is_empty());
        let types = btf.map(|fd| FunctionTypes { fd, records: records.iter().map(moved).collect() });
        let spec = ProgramSpec { name: "tcost_logging".to_owned(), insns, functions: Vec::new(), replaces: None };
        Ok(Program::load_typed(&spec, self.recipe.prog_type, &fds, None, types)?)
    }
}

/// One fresh copy of a user's chain.
pub struct LoadedObject {
    pub programs: BTreeMap<FunctionIndex, Program>,
    entry: FunctionIndex,
    _maps: BTreeMap<MapDefinitionIndex, Map>,
}

/// A copy whose programs log their way.
pub struct LoggingObject {
    pub chain: LoadedObject,
    pub log: Map,
    /// The array at each site, by program and instruction.
    pub arrays: BTreeMap<(FunctionIndex, usize), MapDefinitionIndex>,
}

impl LoadedObject {
    pub fn new(recipe: &Setup) -> Result<LoadedObject> {
        let opened = Opened::new(recipe)?;
        // SAFETY: the object is live.
        check(unsafe { bpf::bpf_object__load(opened.raw.as_ptr()) }).map_err(refusal)?;
        let own = |(index, raw): (&FunctionIndex, &*mut bpf::bpf_program)| {
            // SAFETY: the live object has loaded the program, so its descriptor is open.
            Ok((*index, unsafe { duplicate(bpf::bpf_program__fd(*raw)) }?.into()))
        };
        let programs = opened.programs.iter().map(own).collect::<io::Result<_>>()?;
        opened.finish(programs)
    }

    pub fn entry(&self) -> &Program {
        &self.programs[&self.entry]
    }
}

impl LoggingObject {
    pub fn new(recipe: &Setup) -> Result<LoggingObject> {
        let opened = Opened::new(recipe)?;
        // SAFETY: the object is live. This makes the maps and links the code, and loads no program.
        check(unsafe { bpf::bpf_object__prepare(opened.raw.as_ptr()) }).map_err(refusal)?;
        let (log, mut arrays, mut programs) = (Map::from_spec(&logging::LOG)?, BTreeMap::new(), BTreeMap::new());
        for index in &recipe.programs {
            programs.insert(
                *index,
                opened
                    .load_logging(*index, &log, &mut arrays)
                    .with_context(|| format!("cannot load a logging copy of {}", recipe.name(*index)))?,
            );
        }
        Ok(LoggingObject { chain: opened.finish(programs)?, log, arrays })
    }
}
