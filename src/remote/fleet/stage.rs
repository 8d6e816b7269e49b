//! A temporary folder with the playbook, and with all that is copied to hosts.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use tempfile::TempDir;

use crate::model::Arch;
use crate::remote::bundle::{Binary, Bundle};
use crate::remote::job::Job;
use crate::util::digest::digest;
use crate::util::files;

macro_rules! embed {
    ($($path:literal),* $(,)?) => {
        [$(($path, include_str!(concat!("../../../ansible/", $path)))),*]
    };
}

const ANSIBLE_FILES: [(&str, &str); 11] = embed![
    "playbook.yml",
    "roles/tailcost/defaults/main.yml",
    "roles/tailcost/files/boot-entry.sh",
    "roles/tailcost/tasks/boot.yml",
    "roles/tailcost/tasks/identify.yml",
    "roles/tailcost/tasks/install.yml",
    "roles/tailcost/tasks/main.yml",
    "roles/tailcost/tasks/measure.yml",
    "roles/tailcost/tasks/note.yml",
    "roles/tailcost/tasks/other_kernel.yml",
    "roles/tailcost/tasks/restore.yml",
];

pub struct Stage {
    folder: TempDir,
    /// The folder with tailcost for each architecture.
    pub programs: BTreeMap<String, PathBuf>,
    /// The folder with the job's files; empty if it has none.
    pub inputs: PathBuf,
    /// Of the programs and the job.
    pub digest: String,
}

impl Stage {
    pub fn new(job: &Job, binaries: &[Binary]) -> Result<Stage> {
        let mut stage = Stage {
            folder: files::scratch_folder("fleet")?,
            programs: BTreeMap::new(),
            inputs: PathBuf::new(),
            digest: String::new(),
        };
        ANSIBLE_FILES.iter().try_for_each(|(path, text)| stage.file(path, text.as_bytes()).map(drop))?;
        let mut digests = vec![job.digest()];
        for arch in &Arch::KNOWN {
            let required = *arch == Arch::host() || binaries.iter().any(|binary| binary.arch == *arch);
            let bundle = match Bundle::tailcost(*arch, binaries) {
                Ok(bundle) => bundle,
                Err(error) if required => return Err(error),
                Err(_) => continue,
            };
            stage.programs.insert(arch.to_string(), stage.folder.path().join(arch.to_string()));
            stage.program(*arch, "tailcost", &bundle)?;
            digests.push(bundle.digest());
        }
        // A helper that this machine lacks, or has for another architecture, must be the host's own.
        for (name, path) in job.helpers.iter().filter_map(|helper| Some((helper.name, helper.find().ok()?))) {
            let bundle = Bundle::of(&path, Arch::host())?;
            stage.program(Arch::host(), name, &bundle)?;
            digests.push(bundle.digest());
        }
        for (path, bytes) in &job.files {
            stage.file(&format!("inputs/{path}"), bytes)?;
            stage.inputs = stage.folder.path().join("inputs");
        }
        Ok(Stage { digest: digest(digests), ..stage })
    }

    /// A dynamic program is started by a script, through its own loader, so that the host's libc does not matter.
    fn program(&self, arch: Arch, name: &str, bundle: &Bundle) -> Result<()> {
        let add = |path: &str, bytes: &[u8]| self.file(&format!("{arch}/{path}"), bytes).map(drop);
        let Some((_, loader)) = &bundle.loader else { return add(name, &bundle.program) };
        let script = r#"lib=${0%/*}/lib; exec "$lib/loader" --library-path "$lib" "$lib/${0##*/}" "$@""#;
        add(name, format!("#!/bin/sh\n{script}\n").as_bytes())?;
        add("lib/loader", loader)?;
        add(&format!("lib/{name}"), &bundle.program)?;
        bundle.libraries.iter().try_for_each(|(name, bytes)| add(&format!("lib/{name}"), bytes))
    }

    pub fn file(&self, path: &str, bytes: &[u8]) -> Result<PathBuf> {
        let path = self.folder.path().join(path);
        path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
        std::fs::write(&path, bytes)?;
        Ok(path)
    }

    pub fn playbook(&self) -> PathBuf {
        self.folder.path().join(ANSIBLE_FILES[0].0)
    }

    pub fn results(&self) -> PathBuf {
        self.folder.path().join("results")
    }
}
