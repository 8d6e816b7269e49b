//! All that a guest finds in its initramfs: tailcost, helper programs, kernel modules and the jobs.

use std::io::Write;

use anyhow::{Context, Result};

use super::initramfs::Initramfs;
use super::options::Options;
use super::wire::{self, Orders};
use crate::model::{Arch, Clock};
use crate::remote::bundle::Bundle;
use crate::remote::job::Job;
use crate::remote::named_file::NamedFile;
use crate::util::compression::decompress;
use crate::util::digest::digest;
use crate::util::files;
use crate::util::text::distinct;

struct Helper {
    name: String,
    bundle: Bundle,
}

pub struct Payload<'a> {
    tailcost: Bundle,
    clock: Clock,
    helpers: Vec<Helper>,
    /// The modules are uncompressed, and in the order to load them.
    modules: Vec<NamedFile>,
    jobs: &'a [Job],
}

/// The helpers that the user gave, and then this machine's own copy of each other one that a job needs.
fn helpers(jobs: &[Job], arch: Arch, options: &Options) -> Result<Vec<Helper>> {
    let mut paths = distinct(options.helpers.iter().chain(jobs.iter().flat_map(|job| &job.programs)).cloned());
    for needed in jobs.iter().flat_map(|job| &job.helpers) {
        if !paths.iter().any(|path| files::name_of(path) == needed.name) {
            paths.push(needed.find()?);
        }
    }
    let mut helpers = Vec::new();
    for path in paths {
        let bundle = Bundle::of(&path, arch)
            .context("a helper cannot travel; give a static one for the guest with --helper PATH")?;
        helpers.push(Helper { name: files::name_of(&path), bundle });
    }
    Ok(helpers)
}

impl<'a> Payload<'a> {
    /// `modules` are those that came with the kernel.
    pub fn gather(
        jobs: &'a [Job],
        mut modules: Vec<NamedFile>,
        arch: Arch,
        clock: Clock,
        options: &Options,
    ) -> Result<Payload<'a>> {
        let tailcost = Bundle::tailcost(arch, &options.binaries)?;
        let helpers = helpers(jobs, arch, options)?;
        for path in &options.modules {
            modules.push(NamedFile { name: files::name_of(path), bytes: decompress(files::read(path)?)? });
        }
        Ok(Payload { tailcost, clock, helpers, modules, jobs })
    }

    /// A digest of each part that can change a result.
    pub fn digests(&self) -> Vec<String> {
        let mut digests = vec![self.tailcost.digest(), self.clock.to_string()];
        for helper in &self.helpers {
            digests.push(helper.bundle.digest());
        }
        for module in &self.modules {
            digests.push(digest([&module.bytes]));
        }
        for job in self.jobs {
            digests.push(job.digest());
        }
        digests
    }

    pub fn write_initramfs(&self, output: impl Write) -> Result<()> {
        let mut initramfs = Initramfs::new(output)?;
        let mut orders = Orders { clock: self.clock, modules: Vec::new(), commands: Vec::new() };
        initramfs.add_program(wire::INIT_PATH, &self.tailcost)?;
        for helper in &self.helpers {
            initramfs.add_program(&format!("{}/{}", wire::HELPER_FOLDER, helper.name), &helper.bundle)?;
        }
        for module in &self.modules {
            let path = format!("/modules/{}", module.name);
            initramfs.add_file(&path, &module.bytes)?;
            orders.modules.push(path);
        }
        for job in self.jobs {
            for file in &job.files {
                initramfs.add_file(&format!("{}/{}", wire::WORK_FOLDER, file.name), &file.bytes)?;
            }
            orders.commands.push(job.arguments.clone());
        }
        initramfs.add_file(wire::ORDERS_PATH, &serde_json::to_vec(&orders)?)?;
        Ok(initramfs.finish()?)
    }
}
