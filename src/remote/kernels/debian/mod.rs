//! Debian's kernels, fetched by apt with state of our own. apt checks the signatures, and nothing is installed.

mod apt;
mod offers;
mod sources;

use std::collections::BTreeMap;

use anyhow::{Result, bail};

use self::apt::Apt;
use self::offers::offers;
pub use self::offers::{KERNEL_PREFIX, Offer};
pub use self::sources::SUITES;
use crate::model::Arch;
use crate::remote::named_file::NamedFile;
use crate::remote::settings;
use crate::util::files;
use crate::util::monitor::Monitor;

/// This stands for the newest series.
const LATEST: &str = "latest";

#[derive(Clone, Debug)]
pub struct Archive {
    /// The mirror's URL. The default is the one in this machine's apt sources.
    pub mirror: Option<String>,
    pub suites: Vec<String>,
}

impl Archive {
    fn apt(&self, arch: Arch) -> Result<Apt> {
        let debian_arch = settings::of(arch)?.debian_arch;
        Apt::open(&sources::list(self.mirror.as_deref(), &self.suites, debian_arch)?, debian_arch)
    }

    /// The newest kernel of each series, oldest series first.
    pub fn list(&self, arch: Arch, monitor: &dyn Monitor) -> Result<Vec<Offer>> {
        let apt = self.apt(arch)?;
        Ok(offers(&apt.package_names(monitor)?, apt.debian_arch))
    }

    /// Fetches the image of the newest kernel in a series, and its modules if they are asked for.
    pub(super) fn fetch(
        &self,
        series: &str,
        arch: Arch,
        with_modules: bool,
        monitor: &dyn Monitor,
    ) -> Result<Vec<NamedFile>> {
        let apt = self.apt(arch)?;
        let offers = offers(&apt.package_names(monitor)?, apt.debian_arch);
        let Some(offer) = offers.iter().rfind(|offer| offer.series == series || series == LATEST) else {
            let served: Vec<&str> = offers.iter().map(|offer| offer.series.as_str()).collect();
            bail!("Debian serves no kernel of series {series:?}; it has {}", served.join(", "));
        };
        let mut packages = Vec::new();
        if with_modules && let Some(package) = &offer.modules_package {
            packages.push(package);
        }
        packages.push(&offer.image_package);

        // The two packages may be one and the same, so each name is taken once.
        let mut paths = BTreeMap::new();
        for package in packages {
            for entry in apt.unpacked(package, monitor)?.read_dir()? {
                let path = entry?.path();
                paths.insert(files::name_of(&path), path);
            }
        }
        paths.into_iter().map(|(name, path)| NamedFile::read(name, &path)).collect()
    }
}
