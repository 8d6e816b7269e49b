//! Debian's kernels, fetched by apt with state of our own. apt checks the signatures; nothing is installed.

use std::collections::BTreeMap;
use std::fs;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::{archive, source};
use crate::cli::console;
use crate::kernel::external::{ExternalProgram, output_of};
use crate::model::Arch;
use crate::remote::settings;
use crate::util::digest::digest;
use crate::util::files;
use crate::util::text::natural;

pub const SUITES: &str = "bullseye,bookworm,bookworm-backports,trixie,trixie-backports";
/// The suites whose security updates are used. An older one's are still listed when their files have gone.
const MAINTAINED: [&str; 2] = ["bookworm", "trixie"];
const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";
const LIST_LIFETIME: Duration = Duration::from_secs(24 * 3600);
const APT_GET: ExternalProgram = ExternalProgram { name: "apt-get", package: "apt", purpose: "debian: kernels" };
const APT_CACHE: ExternalProgram = ExternalProgram { name: "apt-cache", ..APT_GET };

#[derive(Clone, Debug)]
pub struct Archive {
    pub mirror: Option<String>,
    pub suites: Vec<String>,
}

/// The newest cloud kernel of one series. The cloud flavour is the smallest, and the quickest to boot.
#[derive(Debug, PartialEq, Eq)]
pub struct Offer {
    pub series: String,
    pub release: String,
    image_package: String,
    modules_package: Option<String>,
}

/// The offers among package names, oldest first.
fn offers(names: &str, debian_arch: &str) -> Vec<Offer> {
    let flavour = format!("-cloud-{debian_arch}");
    let known = |name: &String| names.lines().any(|line| line == name);
    let mut newest = BTreeMap::<Vec<u32>, &str>::new();
    for name in names.lines() {
        let release = ["linux-image-", "linux-binary-unsigned-", "linux-binary-"]
            .iter()
            .find_map(|start| name.strip_prefix(start));
        let Some(release) = release.and_then(|rest| rest.trim_end_matches("-unsigned").strip_suffix(&flavour)) else {
            continue;
        };
        let Ok(series) = release.split(['.', '-', '+']).take(2).map(str::parse).collect() else { continue };
        let best = newest.entry(series).or_insert(release);
        *best = std::cmp::max_by(*best, release, |a, b| natural(a, b));
    }
    let offer = |(series, release): (Vec<u32>, &str)| {
        let first_known = |forms: &[(&str, &str)]| {
            forms.iter().map(|(start, end)| format!("linux-{start}-{release}{flavour}{end}")).find(known)
        };
        Some(Offer {
            series: series.iter().map(u32::to_string).collect::<Vec<_>>().join("."),
            release: release.to_owned(),
            image_package: first_known(&[
                ("binary", ""),
                ("binary-unsigned", ""),
                ("image", ""),
                ("image", "-unsigned"),
            ])?,
            modules_package: first_known(&[("modules", ""), ("image", ""), ("image", "-unsigned")]),
        })
    };
    newest.into_iter().filter_map(offer).collect()
}

/// Debian's main archive among the machine's apt sources, and its security archive if that is there too.
fn own_mirrors() -> Result<(String, Option<String>)> {
    let uris = output_of(APT_GET.command()?.args(["update", "--print-uris"]))?;
    let serving = |suffix: &str| {
        let debian = SUITES.split(',').chain(["buster", "forky", "duke", "sid"]);
        let ends: Vec<String> = debian.map(|suite| format!("/dists/{suite}{suffix}/InRelease")).collect();
        let bases = uris
            .lines()
            .filter_map(|line| line.split('\'').nth(1))
            .filter_map(|uri| ends.iter().find_map(|end| uri.strip_suffix(end)));
        // Other publishers name their suites after Debian's too.
        bases.min_by_key(|base| !base.trim_end_matches("-security").ends_with("/debian")).map(str::to_owned)
    };
    let main = serving("")
        .context("this machine's apt sources name no Debian mirror; give one with --mirror URL or TAILCOST_MIRROR")?;
    Ok((main, serving("-security")))
}

/// apt's lists for one mirror and architecture, locked against other runs.
struct State {
    folder: PathBuf,
    debian_arch: &'static str,
    _lock: File,
}

impl State {
    fn apt(&self, program: ExternalProgram) -> Result<Command> {
        // The machine's own settings for proxies and the like hold, but its hooks would act on its own lists.
        let mut command = program.command()?;
        command.arg("-c").arg(self.folder.join("apt.conf"));
        let at = |name: &str| self.folder.join(name).display().to_string();
        let arch = self.debian_arch.to_owned();
        for (name, value) in [
            ("Dir::Etc::SourceList", at("sources.list")),
            ("Dir::Etc::SourceParts", at("nothing")),
            ("Dir::Etc::Preferences", at("nothing/preferences")),
            ("Dir::Etc::PreferencesParts", at("nothing")),
            ("Dir::State", at("")),
            ("Dir::State::Lists", at("lists")),
            ("Dir::State::status", "/dev/null".to_owned()),
            ("Dir::Cache", at("")),
            ("Dir::Cache::pkgcache", at("pkgcache.bin")),
            ("APT::Architecture", arch.clone()),
            ("APT::Architectures", arch),
        ] {
            command.arg("-o").arg(format!("{name}={value}"));
        }
        Ok(command)
    }

    fn package_names(&self) -> Result<String> {
        let list = self.folder.join("kernels.txt");
        let age = list.metadata().and_then(|metadata| metadata.modified()).ok().and_then(|time| time.elapsed().ok());
        if age.is_none_or(|age| age > LIST_LIFETIME) {
            console::note(&format!("reading Debian's list of {} packages", self.debian_arch));
            // A suite that the mirror lacks fails the update, and leaves the others usable.
            let updated = output_of(self.apt(APT_GET)?.args(["update", "-qq"]));
            let names = output_of(self.apt(APT_CACHE)?.args(["pkgnames", "linux-"]))?;
            match updated {
                Err(error) if names.is_empty() => {
                    return Err(error.context("cannot read Debian's package lists; check --mirror"));
                }
                Err(error) => {
                    console::warning(&format!(
                        "some of Debian's lists are missing or old; --suite chooses them. {error:#}"
                    ));
                    return Ok(names);
                }
                Ok(_) => ensure!(!names.is_empty(), "the mirror cannot be reached, or lists no kernel; check --mirror"),
            }
            files::write(&list, names.as_bytes())?;
        }
        files::read_text(&list)
    }

    /// The folder with what we need of a package. It appears whole or not at all.
    fn unpacked(&self, package: &str) -> Result<PathBuf> {
        let folder = self.folder.join("kernels").join(package);
        if !folder.exists() {
            console::note(&format!("downloading {package}"));
            let draft = self.folder.join("download");
            if draft.exists() {
                fs::remove_dir_all(&draft)?;
            }
            fs::create_dir(&draft)?;
            output_of(self.apt(APT_GET)?.args(["download", "-qq", package]).current_dir(&draft)).inspect_err(|_| {
                // The package may have been replaced since the list was read.
                let _ = fs::remove_file(self.folder.join("kernels.txt"));
            })?;
            let deb = draft.read_dir()?.next().context("apt-get downloaded nothing")??.path();
            for (name, bytes) in archive::extract(&deb, source::pick)? {
                files::write(&draft.join(name), &bytes)?;
            }
            fs::remove_file(deb)?;
            fs::rename(draft, &folder)?;
        }
        Ok(folder)
    }
}

impl Archive {
    fn state(&self, arch: Arch) -> Result<State> {
        let debian_arch = settings::of(arch)?.debian_arch;
        let (mirror, security) = self.mirror.clone().map_or_else(own_mirrors, |given| Ok((given, None)))?;
        let one_word =
            |word: &String| !word.is_empty() && !word.contains(|c: char| c.is_whitespace() || c == '[' || c == '#');
        ensure!(one_word(&mirror) && mirror.contains(":/"), "the mirror {mirror:?} is not a URL");
        ensure!(
            self.suites.iter().all(one_word),
            "--suite takes names such as trixie-backports, with commas between them"
        );
        ensure!(
            Path::new(KEYRING).exists(),
            "Debian's keys are needed to check its kernels:\n    sudo apt install debian-archive-keyring"
        );
        let line = |base: &str, suite: &str| {
            format!("deb [arch={debian_arch} target=Packages signed-by={KEYRING}] {base} {suite} main\n")
        };
        let mut sources: String = self.suites.iter().map(|suite| line(&mirror, suite)).collect();
        // A stable release gets its newest kernels there first.
        for suite in self.suites.iter().filter(|suite| MAINTAINED.contains(&suite.as_str())) {
            sources.extend(security.as_ref().map(|base| line(base, &format!("{suite}-security"))));
        }
        let folder = files::cache_folder()?.join(format!("debian-{debian_arch}-{}", &digest([&sources])[..8]));
        for part in ["lists/partial", "archives/partial", "nothing", "kernels"] {
            files::make_folder(&folder.join(part))?;
        }
        let lock = File::create(folder.join("lock"))?;
        lock.lock().context("cannot lock the kernel cache")?;
        if !folder.join("apt.conf").exists() {
            files::write(&folder.join("sources.list"), sources.as_bytes())?;
            let hooks = ["Pre-Invoke", "Post-Invoke", "Post-Invoke-Success"]
                .map(|hook| format!("#clear APT::Update::{hook};\n"));
            files::write(&folder.join("apt.conf"), hooks.concat().as_bytes())?;
        }
        Ok(State { folder, debian_arch, _lock: lock })
    }

    pub fn list(&self, arch: Arch) -> Result<Vec<Offer>> {
        let state = self.state(arch)?;
        Ok(offers(&state.package_names()?, state.debian_arch))
    }

    /// The image, and the modules if asked, of the newest kernel in a series or, for `latest`, of all.
    pub(super) fn fetch(&self, series: &str, arch: Arch, with_modules: bool) -> Result<Vec<(String, Vec<u8>)>> {
        let state = self.state(arch)?;
        let offers = offers(&state.package_names()?, state.debian_arch);
        let offer = offers.iter().rfind(|offer| offer.series == series || series == "latest").with_context(|| {
            let served: Vec<&str> = offers.iter().map(|offer| offer.series.as_str()).collect();
            format!("Debian serves no kernel of series {series:?}; it has {}", served.join(", "))
        })?;
        let mut parts = BTreeMap::new();
        for package in offer.modules_package.iter().filter(|_| with_modules).chain([&offer.image_package]) {
            for entry in state.unpacked(package)?.read_dir()? {
                let path = entry?.path();
                parts.insert(files::name_of(&path), files::read(&path)?);
            }
        }
        Ok(parts.into_iter().collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_newest_of_each_series_is_offered_from_the_package_that_holds_its_image() {
        let names = "linux-image-6.1.0-9-cloud-amd64 linux-image-6.1.0-50-cloud-amd64 linux-image-6.1.0-51-amd64 \
                     linux-image-cloud-amd64 linux-image-6.1.0-52-cloud-amd64-dbg linux-image-5.10.0-32-cloud-amd64-unsigned \
                     linux-image-7.3.4+deb13-cloud-amd64 linux-binary-7.3.4+deb13-cloud-amd64 linux-modules-7.3.4+deb13-cloud-amd64";
        let offers = offers(&names.replace(' ', "\n"), "amd64");
        let summary: Vec<_> =
            offers.iter().map(|offer| (offer.series.as_str(), offer.image_package.as_str())).collect();
        let expected = [
            ("5.10", "linux-image-5.10.0-32-cloud-amd64-unsigned"),
            ("6.1", "linux-image-6.1.0-50-cloud-amd64"),
            ("7.3", "linux-binary-7.3.4+deb13-cloud-amd64"),
        ];
        assert_eq!(summary, expected);
        assert_eq!(offers[2].modules_package.as_deref(), Some("linux-modules-7.3.4+deb13-cloud-amd64"));
    }
}
