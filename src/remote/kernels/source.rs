//! From what `--kernel` names to an image and its modules.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::archive;
use super::debian::Archive;
use super::image::Image;
use crate::kernel::host;
use crate::model::Arch;
use crate::remote::settings;
use crate::util::files;

/// The modules that a benchmark may need, by their paths in the kernel's source. None needs another.
const MODULES: [&str; 3] = ["drivers/net/veth", "net/sched/sch_ingress", "net/sched/cls_bpf"];
pub(super) const IMAGE: &str = "vmlinuz";

pub struct Kernel {
    pub image: Image,
    /// Uncompressed, by name.
    pub modules: Vec<(String, Vec<u8>)>,
}

/// The name to keep a package's file under, if it is the image or one of [`MODULES`].
pub(super) fn pick(path: &str) -> Option<String> {
    let name = path.rsplit('/').next()?;
    let stem = path.rsplit_once(".ko").map_or("", |(stem, _)| stem);
    match MODULES.iter().find(|module| stem.ends_with(&format!("/kernel/{module}"))) {
        Some(module) => Some(files::name_of(module.as_ref())),
        None => (name.starts_with("vmlinuz")
            && !name.ends_with(".sig")
            && (path.contains("boot/") || path.contains("modules/")))
        .then(|| IMAGE.to_owned()),
    }
}

fn modules_under(folder: &Path) -> Result<Vec<(String, Vec<u8>)>> {
    let find = |module: &&str| {
        ["ko", "ko.xz", "ko.zst", "ko.gz"]
            .iter()
            .map(|end| folder.join(format!("{module}.{end}")))
            .find(|path| path.is_file())
    };
    let found = MODULES.iter().filter_map(|module| Some((files::name_of(module.as_ref()), find(module)?)));
    found.map(|(name, path)| Ok((name, files::read(&path)?))).collect()
}

fn image_file(path: &Path) -> Result<(String, Vec<u8>)> {
    Ok((IMAGE.to_owned(), files::read(path)?))
}

fn running_kernel() -> Result<Vec<(String, Vec<u8>)>> {
    let release = host::release();
    let places = [
        format!("/boot/vmlinuz-{release}"),
        format!("/lib/modules/{release}/vmlinuz"),
        format!("/boot/Image-{release}"),
    ];
    let image = places.iter().map(Path::new).find(|path| path.exists());
    let image = image.with_context(|| format!("the running kernel's image is not at {}; give its path", places[0]))?;
    let image = image_file(image)
        .context("some distributions let only root read it; copy it with sudo and give the copy's path")?;
    Ok([vec![image], modules_under(format!("/lib/modules/{release}/kernel").as_ref())?].concat())
}

fn build_tree(tree: &Path, arch: Option<Arch>) -> Result<Vec<(String, Vec<u8>)>> {
    let candidates = settings::ALL.iter().filter(|settings| arch.is_none_or(|arch| arch == settings.arch));
    let built: Vec<PathBuf> =
        candidates.map(|settings| tree.join(settings.image)).filter(|path| path.is_file()).collect();
    match built.as_slice() {
        [image] => Ok([vec![image_file(image)?], modules_under(tree)?].concat()),
        [] => bail!(
            "the folder has no {}; build the kernel there first",
            settings::of(arch.unwrap_or(Arch::host()))?.image
        ),
        _ => bail!("the folder has images for several architectures; choose one with --arch"),
    }
}

fn is_package(path: &Path) -> bool {
    let mut magic = [0; 8];
    path.is_file()
        && std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok()
        && magic == archive::DEB_MAGIC
}

impl Kernel {
    /// Of its modules, only those in `wanted` are fetched and kept.
    pub fn find(name: &str, arch: Option<Arch>, debian: &Archive, wanted: &[&str]) -> Result<Kernel> {
        let path = Path::new(name);
        let parts = match name.strip_prefix("debian:") {
            Some(series) => debian.fetch(series, arch.unwrap_or(Arch::host()), !wanted.is_empty())?,
            None if name == "host" => running_kernel()?,
            None if path.is_dir() => build_tree(path, arch)?,
            None if is_package(path) => archive::extract(path, pick)?,
            None if !path.exists() => {
                bail!("there is no such file; give an image, a build tree, a .deb, `host` or debian:SERIES")
            }
            None => vec![image_file(path)?],
        };
        let (mut images, modules): (Vec<_>, Vec<_>) = parts.into_iter().partition(|(name, _)| name == IMAGE);
        let (_, image) = images
            .pop()
            .context("the package holds no kernel image; since Linux 6.19 Debian has it in linux-binary-*")?;
        let image = Image::parse(image)?;
        ensure!(
            arch.is_none_or(|arch| arch == image.arch),
            "it is a kernel for {}, which is not what --arch says",
            image.arch
        );
        let modules = modules.into_iter().filter(|(name, _)| wanted.contains(&name.as_str()));
        Ok(Kernel {
            image,
            modules: modules.map(|(name, bytes)| Ok((name, archive::decompress(bytes)?))).collect::<Result<_>>()?,
        })
    }
}
