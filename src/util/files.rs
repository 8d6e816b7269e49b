//! Reading files as people save them, and writing them whole or not at all.

use std::fs;
use std::fs::{File, Permissions};
use std::io::{Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use tempfile::NamedTempFile;

/// The largest input, in bytes.
pub const SIZE_LIMIT: u64 = 256_000_000;

pub fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or(path.as_os_str()).to_string_lossy().into_owned()
}

pub fn read(path: &Path) -> Result<Vec<u8>> {
    let read = || {
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        ensure!(!metadata.is_dir(), "it is a folder; name a file in it");
        let mut bytes = Vec::new();
        // A pipe has no length to go by, so the read is bounded too.
        let small =
            metadata.len() <= SIZE_LIMIT && file.take(SIZE_LIMIT + 1).read_to_end(&mut bytes)? as u64 <= SIZE_LIMIT;
        ensure!(small, "it is larger than the limit of 256 MB");
        Ok(bytes)
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

pub fn read_text(path: &Path) -> Result<String> {
    decode(&read(path)?).with_context(|| format!("cannot read {}", path.display()))
}

/// Text in UTF-8, UTF-16 or Windows-1252, with or without a byte-order mark, with any line ends.
pub fn decode(bytes: &[u8]) -> Result<String> {
    ensure!(!bytes.starts_with(&[0x1f, 0x8b]), "it is compressed with gzip; unpack it first");
    ensure!(!bytes.starts_with(b"PK\x03\x04"), "it is a zip file or a spreadsheet; save it as CSV");
    let (encoding, mark) = Encoding::for_bom(bytes).unwrap_or(match bytes {
        [1..=127, 0, _, 0, ..] => (UTF_16LE, 0),
        [0, 1..=127, 0, _, ..] => (UTF_16BE, 0),
        _ => (UTF_8, 0),
    });
    let body = &bytes[mark..];
    // A file cut off inside a character is still UTF-8; its reader will say that it is cut off.
    let other = std::str::from_utf8(body).is_err_and(|error| error.error_len().is_some());
    let encoding = if encoding == UTF_8 && other { WINDOWS_1252 } else { encoding };
    let text = encoding.decode_without_bom_handling(body).0;
    if text.contains('\0') {
        bail!("it is not text in UTF-8 or UTF-16; save it as UTF-8");
    }
    Ok(if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text.into_owned() })
}

/// A file that is known to be writable, and that appears only when it is complete.
pub struct Destination(PathBuf);

impl Destination {
    /// Fails now, before any work is done, if `path` cannot be written.
    pub fn open(path: &Path) -> Result<Destination> {
        // Writing through a link keeps the link.
        let destination = Destination(path.canonicalize().unwrap_or_else(|_| path.to_owned()));
        let check = || {
            let folder = path.is_dir() || path.as_os_str().as_encoded_bytes().ends_with(b"/");
            ensure!(!folder, "it is a folder; name a file in it");
            if !destination.is_stream() {
                destination.draft().context("its folder is missing or not writable")?;
            }
            Ok(())
        };
        check().with_context(|| format!("cannot write {}", path.display()))?;
        Ok(destination)
    }

    /// A device or a pipe is written to, never replaced.
    fn is_stream(&self) -> bool {
        self.0.metadata().is_ok_and(|metadata| !metadata.is_file())
    }

    fn folder(&self) -> &Path {
        self.0.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
    }

    fn draft(&self) -> std::io::Result<NamedTempFile> {
        let draft = tempfile::Builder::new()
            .prefix(".tailcost")
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(self.folder());
        draft.map_err(|error| error.kind().into())
    }

    pub fn write(&self, bytes: &[u8]) -> Result<()> {
        let write = || -> Result<()> {
            if self.is_stream() {
                return Ok(fs::write(&self.0, bytes)?);
            }
            let mut draft = self.draft()?;
            draft.write_all(bytes)?;
            if let Ok(old) = self.0.metadata() {
                draft.as_file().set_permissions(old.permissions())?;
            }
            self.hand_to_sudo_user(draft.as_file());
            draft.as_file().sync_data()?;
            draft.persist(&self.0)?;
            Ok(())
        };
        write().with_context(|| format!("cannot write {}", self.0.display()))
    }

    /// Under sudo, a file in the user's own folder is theirs, not root's.
    fn hand_to_sudo_user(&self, file: &File) {
        let user = std::env::var("SUDO_UID").ok().and_then(|uid| uid.parse().ok());
        if let Ok(folder) = self.folder().metadata()
            && user == Some(folder.uid())
        {
            // The file is complete either way.
            let _ = std::os::unix::fs::fchown(file, user, Some(folder.gid()));
        }
    }
}

pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    Destination::open(path)?.write(bytes)
}

/// Refuses an output that would replace one of the inputs, or a result in a folder that is one.
pub fn check_apart(output: &Path, inputs: &[PathBuf]) -> Result<()> {
    let Some(there) = output.canonicalize().ok().filter(|there| there.is_file()) else { return Ok(()) };
    let is_result = there.extension().is_some_and(|end| end.eq_ignore_ascii_case("json"));
    let mut inputs = inputs.iter().filter_map(|input| input.canonicalize().ok());
    let clashes = inputs.any(|input| input == there || (is_result && there.parent() == Some(&input)));
    ensure!(!clashes, "{} is an input of this command, and would be lost; give -o another name", output.display());
    Ok(())
}

/// Makes the folder if need be, and checks that it takes files.
pub fn make_folder(path: &Path) -> Result<()> {
    let made = fs::create_dir_all(path).and_then(|()| tempfile::tempfile_in(path));
    made.map(drop).with_context(|| format!("cannot write in the folder {}", path.display()))
}

/// tailcost's folder in the user's cache.
pub fn cache_folder() -> Result<PathBuf> {
    let xdg = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let base = xdg
        .or_else(|| Some(std::env::home_dir()?.join(".cache")))
        .context("there is no home folder; set XDG_CACHE_HOME")?;
    let folder = base.join("tailcost");
    make_folder(&folder).context("set XDG_CACHE_HOME to a writable folder")?;
    Ok(folder)
}

/// A private folder that is removed when dropped.
pub fn scratch_folder(purpose: &str) -> Result<tempfile::TempDir> {
    tempfile::Builder::new()
        .prefix(&format!("tailcost-{purpose}-"))
        .tempdir()
        .context("cannot make a temporary folder; check TMPDIR")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_encoding_gives_the_same_text() {
        let utf16 = |text: &str, order: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(order).collect::<Vec<u8>>();
        for bytes in [
            b"ab\xc2\xb5\n".to_vec(),
            b"\xef\xbb\xbfab\xc2\xb5\r\n".to_vec(),
            b"ab\xb5\r".to_vec(),
            utf16("\u{feff}abµ\r\n", u16::to_le_bytes),
            utf16("abµ\n", u16::to_be_bytes),
        ] {
            assert_eq!(decode(&bytes).unwrap(), "abµ\n", "{bytes:?}");
        }
    }

    #[test]
    fn an_oversized_file_is_refused_unread() {
        let file = NamedTempFile::new().unwrap();
        file.as_file().set_len(SIZE_LIMIT + 1).unwrap();
        assert!(format!("{:#}", read(file.path()).unwrap_err()).contains("256 MB"));
    }

    #[test]
    fn a_link_is_written_through() {
        let folder = tempfile::tempdir().unwrap();
        let (target, link) = (folder.path().join("target"), folder.path().join("link"));
        fs::write(&target, "old").unwrap();
        std::os::unix::fs::symlink(&target, &link).unwrap();
        write(&link, b"new").unwrap();
        assert!(link.is_symlink());
        assert_eq!(fs::read(&target).unwrap(), b"new");
    }
}
