//! Reading files of a bounded size, and writing them whole or not at all.

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tempfile::{NamedTempFile, TempDir};

use super::encoding;
use super::error::InvalidInput;
use super::monitor::Monitor;

/// The largest input, in bytes.
pub const SIZE_LIMIT: u64 = 256_000_000;
/// The mode that any new file gets before the umask applies. A temporary file would be private otherwise.
const NEW_FILE_MODE: u32 = 0o666;

/// The last component of `path`, or all of it if it has none.
pub fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or(path.as_os_str()).to_string_lossy().into_owned()
}

/// Whether the name ends in `.json`, in any case.
/// The shortest ends of two paths that differ, if any do.
pub fn names_apart(paths: [&Path; 2]) -> Option<[String; 2]> {
    let [a, b] = paths.map(|path| path.components().rev());
    let length = 1 + a.zip(b).take_while(|(a, b)| a == b).count();
    let end =
        |path: &Path| PathBuf::from_iter(path.components().skip(path.components().count().saturating_sub(length)));
    Some(paths.map(|path| end(path).display().to_string())).filter(|[a, b]| a != b)
}

pub fn is_json(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"))
}

pub fn unreadable(path: &Path) -> InvalidInput {
    InvalidInput(format!("cannot read {}", path.display()))
}

pub fn read(path: &Path) -> Result<Vec<u8>> {
    read_within_limit(path).with_context(|| unreadable(path))
}

fn read_within_limit(path: &Path) -> Result<Vec<u8>> {
    const TOO_LARGE: &str = "it is larger than the limit of 256 MB";
    let file = File::open(path)?;
    let metadata = file.metadata()?;
    ensure!(!metadata.is_dir(), "it is a folder; name a file in it");
    ensure!(metadata.len() <= SIZE_LIMIT, TOO_LARGE);
    // A pipe has no length to go by, so the read is bounded too.
    let mut bytes = Vec::new();
    file.take(SIZE_LIMIT + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= SIZE_LIMIT, TOO_LARGE);
    Ok(bytes)
}

/// Reads a decompressor to its end, unless that would take more memory than any input file may.
pub fn read_unpacked(reader: impl Read) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(SIZE_LIMIT + 1).read_to_end(&mut bytes).context("it is cut off or damaged")?;
    ensure!(bytes.len() as u64 <= SIZE_LIMIT, "unpacked, it is larger than the limit of 256 MB");
    Ok(bytes)
}

/// Compresses quickly. gzip has a checksum, so later damage shows too.
pub fn gzipped(bytes: &[u8]) -> Vec<u8> {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(bytes).and_then(|()| gzip.finish()).expect("it writes to memory")
}

/// Reads a text file in any encoding that [`encoding::decode`] takes.
pub fn read_text(path: &Path) -> Result<String> {
    encoding::decode(&read(path)?).with_context(|| unreadable(path))
}

/// A file that is known to be writable, and that appears only when it is complete.
pub struct Destination {
    path: PathBuf,
}

impl Destination {
    /// Fails at once, before any work is done, if `path` cannot be written.
    pub fn open(path: &Path) -> Result<Destination> {
        // A symbolic link is resolved, so that its target is replaced and the link stays.
        let destination = Destination { path: path.canonicalize().unwrap_or_else(|_| path.to_owned()) };
        destination.check_writable(path).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(destination)
    }

    fn check_writable(&self, as_typed: &Path) -> Result<()> {
        let names_folder = as_typed.is_dir() || as_typed.as_os_str().as_encoded_bytes().ends_with(b"/");
        ensure!(!names_folder, "it is a folder; name a file in it");
        if !self.is_stream() {
            self.temporary_file().context("its folder is missing or not writable")?;
        }
        Ok(())
    }

    /// Whether it is a device or a pipe, which is written to and never replaced.
    fn is_stream(&self) -> bool {
        self.path.metadata().is_ok_and(|metadata| !metadata.is_file())
    }

    fn folder(&self) -> &Path {
        match self.path.parent() {
            Some(parent) if !parent.as_os_str().is_empty() => parent,
            _ => Path::new("."),
        }
    }

    /// Makes a file in the destination's folder, from where a rename is atomic.
    fn temporary_file(&self) -> io::Result<NamedTempFile> {
        let file = tempfile::Builder::new()
            .prefix(".tailcost")
            .permissions(Permissions::from_mode(NEW_FILE_MODE))
            .tempfile_in(self.folder());
        // The full error names the temporary file, which means nothing to the user.
        file.map_err(|error| error.kind().into())
    }

    pub fn write(&self, bytes: &[u8]) -> Result<()> {
        let written =
            if self.is_stream() { fs::write(&self.path, bytes).map_err(Into::into) } else { self.replace(bytes) };
        written.with_context(|| format!("cannot write {}", self.path.display()))
    }

    /// Writes a temporary file, and renames it to the destination.
    fn replace(&self, bytes: &[u8]) -> Result<()> {
        let mut temporary = self.temporary_file()?;
        temporary.write_all(bytes)?;
        if let Ok(old) = self.path.metadata() {
            temporary.as_file().set_permissions(old.permissions())?;
            // Only root may give a file away, and the file is complete either way.
            let _ = std::os::unix::fs::fchown(temporary.as_file(), Some(old.uid()), Some(old.gid()));
        }
        self.hand_to_sudo_user(temporary.as_file());
        temporary.as_file().sync_data()?;
        temporary.persist(&self.path)?;
        Ok(())
    }

    /// Under sudo, a file in the user's own folder is theirs, not root's.
    fn hand_to_sudo_user(&self, file: &File) {
        let sudo_user = std::env::var("SUDO_UID").ok().and_then(|uid| uid.parse().ok());
        if let Ok(folder) = self.folder().metadata()
            && sudo_user == Some(folder.uid())
        {
            // A failure is ignored, since the file is complete either way.
            let _ = std::os::unix::fs::fchown(file, sudo_user, Some(folder.gid()));
        }
    }
}

/// Writes a file whole or not at all.
pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    Destination::open(path)?.write(bytes)
}

/// Refuses an output that would replace one of the inputs, or a result file in a folder that is an input.
pub fn check_apart(output: &Path, inputs: &[PathBuf]) -> Result<()> {
    let Ok(existing) = output.canonicalize() else { return Ok(()) };
    if !existing.is_file() {
        return Ok(());
    }
    for input in inputs {
        let Ok(input) = input.canonicalize() else { continue };
        let is_read = existing == input || (is_json(&existing) && existing.parent() == Some(&input));
        ensure!(!is_read, "{} is an input of this command, and would be lost; give -o another name", output.display());
    }
    Ok(())
}

/// Makes the folder if need be, and checks that it takes files.
pub fn make_folder(path: &Path) -> Result<()> {
    let failure = || format!("cannot write in the folder {}", path.display());
    fs::create_dir_all(path).with_context(failure)?;
    tempfile::tempfile_in(path).with_context(failure)?;
    Ok(())
}

/// Where the XDG base directory specification puts tailcost's cache.
fn cache_path() -> Result<PathBuf> {
    let base = match std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from) {
        Some(path) if path.is_absolute() => path,
        _ => std::env::home_dir().context("there is no home folder; set XDG_CACHE_HOME")?.join(".cache"),
    };
    Ok(base.join("tailcost"))
}

/// tailcost's folder in the user's cache.
pub fn cache_folder() -> Result<PathBuf> {
    let folder = cache_path()?;
    make_folder(&folder).context("set XDG_CACHE_HOME to a writable folder")?;
    Ok(folder)
}

/// The cache folder, unless it would be in another user's home. Under `sudo -E` it would, and a folder that root made
/// there would lock that user out of their own cache.
pub fn own_cache_folder() -> Option<PathBuf> {
    let nearest = cache_path().ok()?.ancestors().find_map(|folder| folder.metadata().ok())?;
    if nearest.uid() == nix::unistd::geteuid().as_raw() { cache_folder().ok() } else { None }
}

/// Takes a file's lock once its holder lets go. A plain wait would outlast an interrupt.
pub fn wait_for_lock(file: &File, monitor: &dyn Monitor) -> Result<()> {
    const RETRY_INTERVAL: Duration = Duration::from_millis(50);
    loop {
        match file.try_lock() {
            Err(fs::TryLockError::WouldBlock) => monitor.check_cancelled()?,
            other => return other.context("cannot lock the cache"),
        }
        std::thread::sleep(RETRY_INTERVAL);
    }
}

/// A private folder that is removed when dropped.
pub fn scratch_folder(purpose: &str) -> Result<TempDir> {
    tempfile::Builder::new()
        .prefix(&format!("tailcost-{purpose}-"))
        .tempdir()
        .context("cannot make a temporary folder; check TMPDIR")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_oversized_file_is_refused_unread() {
        let file = NamedTempFile::new().unwrap();
        file.as_file().set_len(SIZE_LIMIT + 1).unwrap();
        assert!(format!("{:#}", read(file.path()).unwrap_err()).contains("256 MB"));
    }

    #[test]
    fn a_link_is_written_through() {
        let folder = tempfile::tempdir().unwrap();
        let target = folder.path().join("target");
        let link = folder.path().join("link");
        fs::write(&target, "old").unwrap();
        std::os::unix::fs::symlink(&target, &link).unwrap();
        write(&link, b"new").unwrap();
        assert!(link.is_symlink());
        assert_eq!(fs::read(&target).unwrap(), b"new");
    }
}
