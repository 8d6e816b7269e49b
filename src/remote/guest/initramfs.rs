//! The guest's whole file system.

use std::collections::BTreeSet;
use std::io;
use std::io::Write;

use cpio::NewcBuilder;

use crate::remote::bundle::Bundle;

const FOLDER: u32 = 0o040_755;
const FILE: u32 = 0o100_755;
const DEVICE: u32 = 0o020_666;

/// An uncompressed archive: an emulated CPU would take longer to unpack it than to copy it.
pub struct Initramfs<W: Write> {
    output: W,
    written: BTreeSet<String>,
}

impl<W: Write> Initramfs<W> {
    pub fn new(output: W) -> io::Result<Self> {
        let mut archive = Initramfs { output, written: BTreeSet::new() };
        for folder in ["proc", "sys", "tmp", super::wire::WORK_FOLDER] {
            archive.entry(folder, FOLDER, (0, 0), &[])?;
        }
        for (device, number) in [("dev/console", (5, 1)), ("dev/null", (1, 3)), ("dev/urandom", (1, 9))] {
            archive.entry(device, DEVICE, number, &[])?;
        }
        Ok(archive)
    }

    fn entry(&mut self, path: &str, mode: u32, (major, minor): (u32, u32), bytes: &[u8]) -> io::Result<()> {
        if !self.written.insert(path.to_owned()) {
            return Ok(());
        }
        if let Some((parent, _)) = path.rsplit_once('/') {
            self.entry(parent, FOLDER, (0, 0), &[])?;
        }
        let header =
            NewcBuilder::new(path).ino(self.written.len() as u32).mode(mode).rdev_major(major).rdev_minor(minor);
        let mut writer = header.write(&mut self.output, bytes.len() as u32);
        writer.write_all(bytes)?;
        writer.finish().map(drop)
    }

    pub fn file(&mut self, path: &str, bytes: &[u8]) -> io::Result<()> {
        self.entry(path.trim_start_matches('/'), FILE, (0, 0), bytes)
    }

    /// The libraries go in `/lib`, which the kernel's command line puts on the loader's path.
    pub fn program(&mut self, path: &str, bundle: &Bundle) -> io::Result<()> {
        self.file(path, &bundle.program)?;
        bundle.loader.iter().try_for_each(|(path, bytes)| self.file(path, bytes))?;
        bundle.libraries.iter().try_for_each(|(name, bytes)| self.file(&format!("lib/{name}"), bytes))
    }

    pub fn finish(self) -> io::Result<()> {
        cpio::newc::trailer(self.output)?.flush()
    }
}
