//! Running apt with lists and downloads of its own, in tailcost's cache.

use std::fs;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::kernel::external::{ExternalProgram, output_of};
use crate::remote::kernels::package;
use crate::util::digest::digest;
use crate::util::files;
use crate::util::monitor::Monitor;

pub const APT_GET: ExternalProgram = ExternalProgram { name: "apt-get", package: "apt", purpose: "debian: kernels" };
const APT_CACHE: ExternalProgram = ExternalProgram { name: "apt-cache", ..APT_GET };

/// The package lists are read again after a day, since Debian replaces its kernels every few weeks.
const LIST_LIFETIME: Duration = Duration::from_hours(24);
/// A folder is named by this many digits of its sources' digest, which keeps a user's few mirrors apart.
const FOLDER_DIGITS: usize = 8;

/// This machine's settings for proxies and the like hold, but its hooks would act on its own lists.
const CONFIG: &str = "\
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
";

/// These options take apt away from the machine's own files, to these paths in our folder. `nothing` stays empty.
const PATH_OPTIONS: [(&str, &str); 8] = [
    ("Dir::Etc::SourceList", "sources.list"),
    ("Dir::Etc::SourceParts", "nothing"),
    ("Dir::Etc::Preferences", "nothing/preferences"),
    ("Dir::Etc::PreferencesParts", "nothing"),
    ("Dir::State", ""),
    ("Dir::State::Lists", "lists"),
    ("Dir::Cache", ""),
    ("Dir::Cache::pkgcache", "pkgcache.bin"),
];

/// The state of apt for one list of sources and one architecture. It is locked against other runs.
pub struct Apt {
    folder: PathBuf,
    pub debian_arch: &'static str,
    _lock: File,
}

fn age(path: &Path) -> Option<Duration> {
    path.metadata().ok()?.modified().ok()?.elapsed().ok()
}

impl Apt {
    /// `sources` is the text of a `sources.list`.
    pub fn open(sources: &str, debian_arch: &'static str) -> Result<Apt> {
        let name = format!("debian-{debian_arch}-{}", &digest([sources])[..FOLDER_DIGITS]);
        let folder = files::cache_folder()?.join(name);
        for part in ["lists/partial", "archives/partial", "nothing", "kernels"] {
            files::make_folder(&folder.join(part))?;
        }
        let lock = File::create(folder.join("lock"))?;
        lock.lock().context("cannot lock the kernel cache")?;
        if !folder.join("apt.conf").exists() {
            files::write(&folder.join("sources.list"), sources.as_bytes())?;
            files::write(&folder.join("apt.conf"), CONFIG.as_bytes())?;
        }
        Ok(Apt { folder, debian_arch, _lock: lock })
    }

    fn command(&self, program: ExternalProgram) -> Result<Command> {
        let mut command = program.command()?;
        command.arg("-c").arg(self.folder.join("apt.conf"));
        for (option, path) in PATH_OPTIONS {
            command.arg("-o").arg(format!("{option}={}", self.folder.join(path).display()));
        }
        command.arg("-o").arg("Dir::State::status=/dev/null");
        command.arg("-o").arg(format!("APT::Architecture={}", self.debian_arch));
        command.arg("-o").arg(format!("APT::Architectures={}", self.debian_arch));
        Ok(command)
    }

    fn cached_names(&self) -> PathBuf {
        self.folder.join("kernels.txt")
    }

    /// The names of all `linux-*` packages, one to a line.
    pub fn package_names(&self, monitor: &dyn Monitor) -> Result<String> {
        if age(&self.cached_names()).is_some_and(|age| age <= LIST_LIFETIME) {
            return files::read_text(&self.cached_names());
        }
        monitor.note(&format!("reading Debian's list of {} packages", self.debian_arch));
        // A suite that the mirror lacks fails the update, and leaves the others usable.
        let updated = output_of(self.command(APT_GET)?.args(["update", "-qq"]));
        let names = output_of(self.command(APT_CACHE)?.args(["pkgnames", "linux-"]))?;
        match updated {
            Ok(_) => {
                ensure!(!names.is_empty(), "the mirror cannot be reached, or lists no kernel; check --mirror");
                files::write(&self.cached_names(), names.as_bytes())?;
            }
            Err(error) if names.is_empty() => {
                return Err(error.context("cannot read Debian's package lists; check --mirror"));
            }
            Err(error) => {
                monitor.warning(&format!("some of Debian's lists are missing or old; --suite chooses them. {error:#}"));
            }
        }
        Ok(names)
    }

    /// The folder with the kernel's parts from a package. It appears whole or not at all.
    pub fn unpacked(&self, package: &str, monitor: &dyn Monitor) -> Result<PathBuf> {
        let folder = self.folder.join("kernels").join(package);
        if folder.exists() {
            return Ok(folder);
        }
        monitor.note(&format!("downloading {package}"));
        let draft = self.folder.join("download");
        if draft.exists() {
            fs::remove_dir_all(&draft)?;
        }
        fs::create_dir(&draft)?;
        if let Err(error) = output_of(self.command(APT_GET)?.args(["download", "-qq", package]).current_dir(&draft)) {
            // The package may have been replaced since the list was read, so the next run reads the list again.
            let _ = fs::remove_file(self.cached_names());
            return Err(error);
        }
        let deb = draft.read_dir()?.next().context("apt-get downloaded nothing")??.path();
        for part in package::extract(&deb)? {
            files::write(&draft.join(part.name), &part.bytes)?;
        }
        fs::remove_file(deb)?;
        fs::rename(draft, &folder)?;
        Ok(folder)
    }
}
