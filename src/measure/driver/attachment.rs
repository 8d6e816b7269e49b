//! Attaching a program at any of the hooks that tracing chains are for.

use std::ffi::CString;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};

use crate::kernel::attach_type::AttachType;
use crate::kernel::host;
use crate::kernel::link::Link;
use crate::kernel::perf::{Hook, Tracepoint};
use crate::kernel::program::Program;
use crate::model::Arch;
use crate::target::attach_point::AttachPoint;
use crate::util::files;
use crate::util::text::nearest;

/// The program is attached until this is dropped.
pub enum Attachment {
    Events { _hooks: Vec<Hook> },
    Link { _link: Link },
}

/// Where a function starts in an executable or a library, in bytes.
fn offset_of(function: &str, path: &Path) -> Result<u64> {
    let bytes = files::read(path)?;
    let elf = object::File::parse(bytes.as_slice())
        .with_context(|| format!("{} is no executable or library", path.display()))?;
    let functions = || {
        elf.symbols()
            .chain(elf.dynamic_symbols())
            .filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.is_definition())
    };
    let Some(symbol) = functions().find(|symbol| symbol.name() == Ok(function)) else {
        let nearest = nearest(function, functions().filter_map(|symbol| symbol.name().ok()));
        let hint = nearest.map_or("it is stripped".to_owned(), |nearest| format!("did you mean {nearest}?"));
        return Err(anyhow!("{} has no function {function}; {hint}", path.display()));
    };
    let section = elf.section_by_index(symbol.section_index().context("its symbol has no section")?)?;
    Ok(symbol.address() - section.address() + section.file_range().context("its section is not in the file")?.0)
}

fn syscall_function(name: &str) -> String {
    let prefix = if Arch::host() == Arch::X86_64 { "x64" } else { Arch::host().short_name() };
    format!("__{prefix}_sys_{name}")
}

fn attach(point: &AttachPoint, attach_type: AttachType, program: &Program) -> Result<Attachment> {
    let event = |hook| Attachment::Events { _hooks: vec![hook] };
    let link = |link| Attachment::Link { _link: link };
    Ok(match point {
        AttachPoint::Tracepoint(name) => event(Hook::tracepoint(Tracepoint::find(name)?, Some(program))?),
        AttachPoint::RawTracepoint(name) => link(Link::tracing(program, Some(&CString::new(name.as_str())?))?),
        AttachPoint::Kprobe { function, probe } => {
            event(Hook::kprobe(&CString::new(function.as_str())?, *probe, program)?)
        }
        AttachPoint::Syscall { name, probe } => {
            event(Hook::kprobe(&CString::new(syscall_function(name))?, *probe, program)?)
        }
        AttachPoint::Uprobe { file, function, probe } => {
            let in_path = file.to_str().filter(|name| !name.contains('/')).and_then(host::find_program);
            let path: PathBuf = in_path.unwrap_or_else(|| file.clone());
            event(Hook::uprobe(&path, offset_of(function, &path)?, *probe, program)?)
        }
        AttachPoint::ByBtf { .. } => link(Link::tracing(program, None)?),
        AttachPoint::PerfEvent { hertz } => {
            let timers = host::online_cpus()?.into_iter().map(|cpu| Hook::timer(cpu, *hertz, program));
            Attachment::Events { _hooks: timers.collect::<Result<_, _>>()? }
        }
        AttachPoint::Cgroup => link(Link::root_cgroup(program, attach_type)?),
    })
}

impl Attachment {
    pub fn new(point: &AttachPoint, attach_type: AttachType, program: &Program) -> Result<Attachment> {
        attach(point, attach_type, program).map_err(|error| {
            match error.downcast_ref::<std::io::Error>().map(|error| error.kind()) {
                Some(ErrorKind::NotFound) if !matches!(point, AttachPoint::Uprobe { .. }) => {
                    anyhow!("this kernel has no {point}; name another hook with --attach-to")
                }
                Some(ErrorKind::Unsupported) => {
                    anyhow!("this kernel has no hooks like {point}; run it in a guest, with `tailcost matrix`")
                }
                _ => error.context(format!("cannot attach to {point}")),
            }
        })
    }
}
