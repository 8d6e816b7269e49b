//! A program with all that it needs to run on a machine that has nothing installed.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Error, Result, ensure};
use object::read::elf::{ElfFile64, FileHeader, ProgramHeader};

use super::named_file::NamedFile;
use crate::kernel::{child, external};
use crate::model::Arch;
use crate::util::digest::digest;
use crate::util::files;
use crate::util::text::did_you_mean;

/// The tailcost to use for one architecture, as `--binary ARCH=PATH` gives it.
#[derive(Clone, Debug)]
pub struct Binary {
    pub arch: Arch,
    pub path: PathBuf,
}

impl FromStr for Binary {
    type Err = Error;

    fn from_str(text: &str) -> Result<Binary> {
        let (arch, path) = text.split_once('=').context("expected ARCH=PATH, such as arm64=dist/tailcost-arm64")?;
        let hint = did_you_mean(arch, Arch::KNOWN.map(Arch::short_name));
        ensure!(
            Arch::named(arch) != Arch::Other,
            "unknown architecture {arch:?}{hint}; write x86_64 or arm64, for example"
        );
        Ok(Binary { arch: Arch::named(arch), path: path.into() })
    }
}

pub struct Bundle {
    pub program: Vec<u8>,
    /// The dynamic loader, under the path that the program looks for it at. A static program has none.
    pub loader: Option<NamedFile>,
    /// The shared libraries, under the names that the loader looks for.
    pub libraries: Vec<NamedFile>,
}

/// The path of the dynamic loader that a program asks for.
fn interpreter(elf: &ElfFile64<object::Endianness>) -> Option<String> {
    for header in elf.elf_program_headers() {
        if let Ok(Some(path)) = header.interpreter(elf.endian(), elf.data()) {
            return Some(String::from_utf8_lossy(path).into_owned());
        }
    }
    None
}

/// The libraries that a loader finds for a program. It lists each as `NAME => PATH (ADDRESS)`.
fn shared_libraries(loader: &str, program: &Path) -> Result<Vec<NamedFile>> {
    let listing = external::output_of(child::command(loader).arg("--list").arg(program))?;
    let mut libraries = Vec::new();
    for line in listing.lines() {
        let Some((name, rest)) = line.trim().split_once(" => ") else { continue };
        let path = rest.rsplit_once(" (").map_or(rest, |(path, _address)| path);
        libraries.push(NamedFile::read(files::name_of(Path::new(name)), Path::new(path))?);
    }
    Ok(libraries)
}

impl Bundle {
    pub fn of(path: &Path, arch: Arch) -> Result<Bundle> {
        let program = files::read(path)?;
        let elf = ElfFile64::<object::Endianness>::parse(program.as_slice())
            .with_context(|| format!("{} is not a 64-bit executable", path.display()))?;
        let built_for = Arch::of_machine(elf.elf_header().e_machine(elf.endian()).0);
        ensure!(built_for == arch, "{} is built for {built_for}, and it is to run on {arch}", path.display());
        let Some(loader) = interpreter(&elf) else {
            return Ok(Bundle { program, loader: None, libraries: Vec::new() });
        };
        ensure!(
            arch == Arch::host(),
            "{} needs shared libraries for {arch}; build a static one with `make dist ARCH={}`",
            path.display(),
            arch.short_name()
        );
        let libraries = shared_libraries(&loader, path)?;
        Ok(Bundle { program, loader: Some(NamedFile::read(&loader, Path::new(&loader))?), libraries })
    }

    /// Finds tailcost for `arch`: the one given, this very one, or `tailcost-ARCH` beside it.
    pub fn tailcost(arch: Arch, given: &[Binary]) -> Result<Bundle> {
        if let Some(binary) = given.iter().rfind(|binary| binary.arch == arch) {
            return Bundle::of(&binary.path, arch);
        }
        let own = std::env::current_exe().context("cannot find this program's own file")?;
        let name = arch.short_name();
        let path = if arch == Arch::host() { own } else { own.with_file_name(format!("tailcost-{name}")) };
        ensure!(
            path.exists(),
            "there is no tailcost built for {name}. Run `make dist ARCH={name}` in its source, then pass \
             --binary {name}=dist/tailcost-{name} or put that file beside this program"
        );
        Bundle::of(&path, arch)
    }

    pub fn digest(&self) -> String {
        let mut parts = Vec::new();
        if let Some(loader) = &self.loader {
            parts.push(&loader.bytes);
        }
        for library in &self.libraries {
            parts.push(&library.bytes);
        }
        parts.push(&self.program);
        digest(parts)
    }
}
