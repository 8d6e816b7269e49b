//! The archive that is a guest's whole file system.

use std::collections::BTreeSet;
use std::io;
use std::io::Write;

use cpio::NewcBuilder;

use super::wire;
use crate::remote::bundle::Bundle;

/// The kernel's command line puts this folder on the dynamic loader's path.
pub const LIBRARY_FOLDER: &str = "/lib";

enum Node<'a> {
    Folder,
    File(&'a [u8]),
    CharacterDevice { major: u32, minor: u32 },
}

/// The archive is not compressed, since an emulated CPU would take longer to unpack it than to copy it.
pub struct Initramfs<W: Write> {
    output: W,
    written: BTreeSet<String>,
}

impl<W: Write> Initramfs<W> {
    pub fn new(output: W) -> io::Result<Self> {
        let mut archive = Initramfs { output, written: BTreeSet::new() };
        for folder in ["/proc", "/sys", "/tmp", wire::WORK_FOLDER] {
            archive.add(folder, Node::Folder)?;
        }
        // The numbers are fixed by the kernel's Documentation/admin-guide/devices.txt.
        archive.add("/dev/console", Node::CharacterDevice { major: 5, minor: 1 })?;
        archive.add("/dev/null", Node::CharacterDevice { major: 1, minor: 3 })?;
        archive.add("/dev/urandom", Node::CharacterDevice { major: 1, minor: 9 })?;
        Ok(archive)
    }

    /// Adds a node after the folders that lead to it, unless its path is there already.
    fn add(&mut self, path: &str, node: Node) -> io::Result<()> {
        let path = path.trim_start_matches('/');
        if self.written.contains(path) {
            return Ok(());
        }
        if let Some((parent, _)) = path.rsplit_once('/') {
            self.add(parent, Node::Folder)?;
        }
        self.written.insert(path.to_owned());
        let header = NewcBuilder::new(path).ino(self.written.len() as u32);
        let header = match node {
            Node::Folder => header.mode(libc::S_IFDIR | 0o755),
            Node::File(_) => header.mode(libc::S_IFREG | 0o755),
            Node::CharacterDevice { major, minor } => {
                header.mode(libc::S_IFCHR | 0o666).rdev_major(major).rdev_minor(minor)
            }
        };
        let bytes = if let Node::File(bytes) = node { bytes } else { &[] };
        let mut writer = header.write(&mut self.output, bytes.len() as u32);
        writer.write_all(bytes)?;
        writer.finish()?;
        Ok(())
    }

    pub fn add_file(&mut self, path: &str, bytes: &[u8]) -> io::Result<()> {
        self.add(path, Node::File(bytes))
    }

    pub fn add_program(&mut self, path: &str, bundle: &Bundle) -> io::Result<()> {
        self.add_file(path, &bundle.program)?;
        if let Some(loader) = &bundle.loader {
            self.add_file(&loader.name, &loader.bytes)?;
        }
        for library in &bundle.libraries {
            self.add_file(&format!("{LIBRARY_FOLDER}/{}", library.name), &library.bytes)?;
        }
        Ok(())
    }

    pub fn finish(self) -> io::Result<()> {
        cpio::newc::trailer(self.output)?.flush()
    }
}
