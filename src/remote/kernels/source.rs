//! From what `--kernel` names to an image and its modules.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::build::{Builder, Recipe};
use super::debian::{self, Archive};
use super::image::Image;
use super::not_fetched::NotFetched;
use super::parts::{IMAGE, modules_under};
use super::{commits, installable, package};
use crate::kernel::host;
use crate::model::Arch;
use crate::remote::cmdline::Jumps;
use crate::remote::named_file::NamedFile;
use crate::remote::settings;
use crate::util::compression::decompress;
use crate::util::monitor::Monitor;

/// What `--kernel` takes in every command.
pub const KINDS: &str = "an image, a build tree, a .deb, debian:SERIES, apt:PACKAGE, git:PATH@REV";

/// Where kernels come from that are no files.
#[derive(Clone, Debug)]
pub struct Sources {
    pub debian: Archive,
    pub recipe: Recipe,
}

/// What follows `prefix` in a kernel's name. A file of that very name comes first.
fn after<'a>(prefix: &str, name: &'a str) -> Option<&'a str> {
    name.strip_prefix(prefix).filter(|_| !Path::new(name).exists())
}

pub fn is_built_here(name: &str) -> bool {
    after(commits::KERNEL_PREFIX, name).is_some()
}

/// The error for a name that is no kind of kernel, and no file.
#[derive(Debug)]
pub struct NoSuchKernel;

impl std::fmt::Display for NoSuchKernel {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "there is no such file; give {KINDS} or `host`")
    }
}

pub struct Kernel {
    pub image: Image,
    /// The modules are uncompressed.
    pub modules: Vec<NamedFile>,
}

fn running_kernel() -> Result<Vec<NamedFile>> {
    let release = host::release();
    let usual_path = format!("/boot/vmlinuz-{release}");
    let paths = [usual_path.clone(), format!("/lib/modules/{release}/vmlinuz"), format!("/boot/Image-{release}")];
    let Some(path) = paths.iter().map(Path::new).find(|path| path.exists()) else {
        bail!("the running kernel's image is not at {usual_path}; give its path");
    };
    let image = NamedFile::read(IMAGE, path)
        .context("some distributions let only root read it; copy it with sudo and give the copy's path")?;
    let mut parts = vec![image];
    parts.extend(modules_under(Path::new(&format!("/lib/modules/{release}/kernel")))?);
    Ok(parts)
}

fn build_tree(tree: &Path, arch: Option<Arch>) -> Result<Vec<NamedFile>> {
    let mut images = Vec::new();
    for settings in &settings::ALL {
        let path = tree.join(settings.image);
        if arch.is_none_or(|arch| arch == settings.arch) && path.is_file() {
            images.push(path);
        }
    }
    ensure!(images.len() <= 1, "the folder has images for several architectures; choose one with --arch");
    let Some(image) = images.first() else {
        let expected = settings::of(arch.unwrap_or(Arch::host()))?.image;
        bail!("the folder has no {expected}; build the kernel there first");
    };
    let mut parts = vec![NamedFile::read(IMAGE, image)?];
    parts.extend(modules_under(tree)?);
    Ok(parts)
}

impl Kernel {
    /// Finds the kernel that `name` means. Of its modules, only the wanted ones are fetched and kept. One that is
    /// built here is built so that it can make the `jumps`.
    pub fn find(
        name: &str,
        arch: Option<Arch>,
        jumps: Option<Jumps>,
        sources: &Sources,
        wanted_modules: &[&str],
        monitor: &dyn Monitor,
    ) -> Result<Kernel> {
        let path = Path::new(name);
        let (arch_or_host, with_modules) = (arch.unwrap_or(Arch::host()), !wanted_modules.is_empty());
        let parts = if let Some(series) = name.strip_prefix(debian::KERNEL_PREFIX) {
            sources.debian.fetch(series, arch_or_host, with_modules, monitor).context(NotFetched)?
        } else if let Some(package) = after(installable::KERNEL_PREFIX, name) {
            installable::fetch(package, arch_or_host, with_modules, monitor).context(NotFetched)?
        } else if let Some(revision) = after(commits::KERNEL_PREFIX, name) {
            let image = commits::image(revision, Builder::new(arch_or_host, &sources.recipe)?, jumps, monitor)?;
            vec![NamedFile::read(IMAGE, &image)?]
        } else if name == "host" {
            running_kernel()?
        } else if path.is_dir() {
            build_tree(path, arch)?
        } else if package::is_package(path) {
            package::extract(path)?
        } else if path.exists() {
            vec![NamedFile::read(IMAGE, path)?]
        } else {
            bail!(NoSuchKernel)
        };

        let mut image = None;
        let mut modules = Vec::new();
        for NamedFile { name, bytes } in parts {
            if name == IMAGE {
                image = Some(bytes);
            } else if wanted_modules.contains(&name.as_str()) {
                modules.push(NamedFile { name, bytes: decompress(bytes)? });
            }
        }
        // The order of a folder's files is not fixed, and a fingerprint must be.
        modules.sort_by(|a, b| a.name.cmp(&b.name));
        let image =
            image.context("the package holds no kernel image; since Linux 6.19 Debian has it in linux-binary-*")?;
        let image = Image::parse(image)?;
        ensure!(
            arch.is_none_or(|arch| arch == image.arch),
            "it is a kernel for {}, which is not the architecture that was asked for",
            image.arch
        );
        Ok(Kernel { image, modules })
    }
}
