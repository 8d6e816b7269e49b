//! A temporary folder with the playbook, and with all that is copied to hosts.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use tempfile::TempDir;

use crate::arch::Arch;
use crate::files;
use crate::remote::bundle::{Binary, Bundle};
use crate::remote::job::Job;

macro_rules! embed {
    ($($path:literal),* $(,)?) => {
        [$(($path, include_str!(concat!("../../ansible/", $path)))),*]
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
        for arch in <Arch as clap::ValueEnum>::value_variants() {
            let required = *arch == Arch::host() || binaries.iter().any(|binary| binary.arch == *arch);
            let bundle = match Bundle::tailcost(*arch, binaries) {
                Ok(bundle) => bundle,
                Err(error) if required => return Err(error),
                Err(_) => continue,
            };
            let program = stage.file(&format!("{arch}/tailcost"), &bundle.program)?;
            bundle
                .loader
                .iter()
                .try_for_each(|(_, bytes)| stage.file(&format!("{arch}/lib/loader"), bytes).map(drop))?;
            bundle
                .libraries
                .iter()
                .try_for_each(|(name, bytes)| stage.file(&format!("{arch}/lib/{name}"), bytes).map(drop))?;
            stage.programs.insert(arch.to_string(), program.with_file_name(""));
            digests.push(bundle.digest());
        }
        for (path, bytes) in &job.files {
            stage.file(&format!("inputs/{path}"), bytes)?;
            stage.inputs = stage.folder.path().join("inputs");
        }
        Ok(Stage { digest: files::digest(digests), ..stage })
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
