//! A program with all that it needs to run on a machine that has nothing installed.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Error, Result, ensure};
use object::read::elf::{ElfFile64, FileHeader, ProgramHeader};

use crate::kernel::{child, external};
use crate::model::Arch;
use crate::util::digest::digest;
use crate::util::files;

/// `--binary ARCH=PATH`
#[derive(Clone, Debug)]
pub struct Binary {
    pub arch: Arch,
    pub path: PathBuf,
}

impl FromStr for Binary {
    type Err = Error;

    fn from_str(text: &str) -> Result<Binary> {
        let (arch, path) = text.split_once('=').context("expected ARCH=PATH, such as arm64=dist/tailcost-arm64")?;
        ensure!(Arch::named(arch) != Arch::Other, "unknown architecture {arch:?}; write x86_64 or arm64, for example");
        Ok(Binary { arch: Arch::named(arch), path: path.into() })
    }
}

pub struct Bundle {
    pub program: Vec<u8>,
    /// The dynamic loader, with the path that the program looks for it at.
    pub loader: Option<(String, Vec<u8>)>,
    /// Shared libraries, by the names that the loader looks for.
    pub libraries: Vec<(String, Vec<u8>)>,
}

impl Bundle {
    pub fn of(path: &Path, arch: Arch) -> Result<Bundle> {
        let program = files::read(path)?;
        let elf = ElfFile64::<object::Endianness>::parse(program.as_slice())
            .with_context(|| format!("{} is not a 64-bit executable", path.display()))?;
        let built_for = Arch::of_machine(elf.elf_header().e_machine(elf.endian()).0);
        ensure!(built_for == arch, "{} is built for {built_for}, and it is to run on {arch}", path.display());
        let loader = elf
            .elf_program_headers()
            .iter()
            .find_map(|header| header.interpreter(elf.endian(), program.as_slice()).ok()?);
        let Some(loader) = loader.map(|name| String::from_utf8_lossy(name).into_owned()) else {
            return Ok(Bundle { program, loader: None, libraries: Vec::new() });
        };
        ensure!(
            arch == Arch::host(),
            "{} needs shared libraries for {arch}; build a static one with `make dist ARCH={}`",
            path.display(),
            arch.short_name()
        );
        let listing = external::output_of(child::command(&loader).arg("--list").arg(path))?;
        let mut libraries = Vec::new();
        for (name, place) in listing.lines().filter_map(|line| line.trim().split_once(" => ")) {
            let place = place.rsplit_once(" (").map_or(place, |(place, _)| place);
            libraries.push((files::name_of(name.as_ref()), files::read(place.as_ref())?));
        }
        let bytes = files::read(loader.as_ref())?;
        Ok(Bundle { program, loader: Some((loader, bytes)), libraries })
    }

    /// tailcost for `arch`: the one given, this very one, or `tailcost-ARCH` beside it.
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
        digest(self.loader.iter().chain(&self.libraries).map(|(_, bytes)| bytes).chain([&self.program]))
    }
}
