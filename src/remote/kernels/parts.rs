//! The files of a kernel that a guest can need: its image and a few modules.

use std::path::Path;

use anyhow::Result;

use crate::remote::named_file::NamedFile;
use crate::util::files;

/// The image is kept under this name, and each module under its own.
pub const IMAGE: &str = "vmlinuz";
/// The modules that a benchmark may need, by their paths in the kernel's source. None needs another.
const MODULES: [&str; 3] = ["drivers/net/veth", "net/sched/sch_ingress", "net/sched/cls_bpf"];
const MODULE_EXTENSIONS: [&str; 4] = ["ko", "ko.xz", "ko.zst", "ko.gz"];

/// The name to keep a package's file under, if it is the image or one of the modules.
pub fn name_in_package(path: &str) -> Option<String> {
    if let Some((stem, _)) = path.rsplit_once(".ko") {
        for module in MODULES {
            if stem.ends_with(&format!("/kernel/{module}")) {
                return Some(files::name_of(Path::new(module)));
            }
        }
    }
    let name = path.rsplit('/').next()?;
    let is_named_as_image = name.starts_with("vmlinuz") && !name.ends_with(".sig");
    let is_placed_as_image = path.contains("boot/") || path.contains("modules/");
    if is_named_as_image && is_placed_as_image { Some(IMAGE.to_owned()) } else { None }
}

/// The modules that are in a folder which is laid out like the kernel's source.
pub fn modules_under(folder: &Path) -> Result<Vec<NamedFile>> {
    let mut modules = Vec::new();
    for module in MODULES {
        for extension in MODULE_EXTENSIONS {
            let path = folder.join(format!("{module}.{extension}"));
            if path.is_file() {
                modules.push(NamedFile::read(files::name_of(Path::new(module)), &path)?);
                break;
            }
        }
    }
    Ok(modules)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_image_and_the_needed_modules_are_taken_from_a_package() {
        for (path, expected) in [
            ("./boot/vmlinuz-6.1.0-50-cloud-amd64", Some(IMAGE)),
            ("./usr/lib/modules/7.3.4/vmlinuz.unsigned", Some(IMAGE)),
            ("./usr/lib/modules/7.3.4/vmlinuz.sig", None),
            ("./lib/modules/6.12.9/kernel/drivers/net/veth.ko.xz", Some("veth")),
            ("./lib/modules/6.12.9/kernel/drivers/net/tun.ko.xz", None),
        ] {
            assert_eq!(name_in_package(path).as_deref(), expected, "{path}");
        }
    }
}
