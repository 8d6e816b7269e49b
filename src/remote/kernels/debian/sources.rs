//! The `sources.list` that names Debian's mirrors and suites to apt.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::apt::APT_GET;
use crate::kernel::external::output_of;

/// Kernels are looked for in these suites, unless the user names others.
pub const SUITES: &str = "bullseye,bookworm,bookworm-backports,trixie,trixie-backports";
/// A machine that runs one of these suites has a Debian mirror too.
const OTHER_SUITES: [&str; 4] = ["buster", "forky", "duke", "sid"];
/// The suites whose security updates are used. An older one's are still listed when their files have gone.
const MAINTAINED: [&str; 2] = ["bookworm", "trixie"];
const SECURITY_SUFFIX: &str = "-security";
const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

struct Mirrors {
    main: String,
    security: Option<String>,
}

/// Finds the mirror that serves one of Debian's suites with this suffix. `uris` is what `apt-get --print-uris` prints:
/// each line starts with a URI in single quotes.
fn mirror_among(uris: &str, suffix: &str) -> Option<String> {
    let mut mirrors = Vec::new();
    for line in uris.lines() {
        let Some(uri) = line.split('\'').nth(1) else { continue };
        for suite in SUITES.split(',').chain(OTHER_SUITES) {
            if let Some(mirror) = uri.strip_suffix(&format!("/dists/{suite}{suffix}/InRelease")) {
                mirrors.push(mirror);
            }
        }
    }
    // Other publishers name their suites after Debian's too.
    let debians_own = mirrors.iter().find(|mirror| mirror.trim_end_matches(SECURITY_SUFFIX).ends_with("/debian"));
    Some(debians_own.or(mirrors.first())?.to_string())
}

fn own_mirrors() -> Result<Mirrors> {
    let uris = output_of(APT_GET.command()?.args(["update", "--print-uris"]))?;
    let main = mirror_among(&uris, "")
        .context("this machine's apt sources name no Debian mirror; give one with --mirror URL or TAILCOST_MIRROR")?;
    Ok(Mirrors { main, security: mirror_among(&uris, SECURITY_SUFFIX) })
}

/// Whether apt reads the text as one word, and not as several, as options or as a comment.
fn is_one_word(text: &str) -> bool {
    !text.is_empty() && !text.contains(|c: char| c.is_whitespace() || c == '[' || c == '#')
}

/// The text of the list. With no `mirror`, it has the mirrors that this machine's own apt uses.
pub fn list(mirror: Option<&str>, suites: &[String], debian_arch: &str) -> Result<String> {
    let Mirrors { main, security } = match mirror {
        Some(mirror) => Mirrors { main: mirror.to_owned(), security: None },
        None => own_mirrors()?,
    };
    ensure!(is_one_word(&main) && main.contains(":/"), "the mirror {main:?} is not a URL");
    ensure!(
        suites.iter().all(|suite| is_one_word(suite)),
        "--suite takes names such as trixie-backports, with commas between them"
    );
    ensure!(
        Path::new(KEYRING).exists(),
        "Debian's keys are needed to check its kernels:\n    sudo apt install debian-archive-keyring"
    );

    let options = format!("[arch={debian_arch} target=Packages signed-by={KEYRING}]");
    let mut list = String::new();
    for suite in suites {
        list += &format!("deb {options} {main} {suite} main\n");
    }
    // A stable release gets its newest kernels from the security archive first.
    if let Some(security) = security {
        for suite in suites {
            if MAINTAINED.contains(&suite.as_str()) {
                list += &format!("deb {options} {security} {suite}{SECURITY_SUFFIX} main\n");
            }
        }
    }
    Ok(list)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn debians_own_mirror_is_preferred_to_another_publishers() {
        let uris = "'http://vendor.invalid/apt/dists/bookworm/InRelease' vendor 0\n\
                    'http://mirror.invalid/debian/dists/bookworm/InRelease' main 0\n";
        assert_eq!(mirror_among(uris, "").as_deref(), Some("http://mirror.invalid/debian"));
        assert_eq!(mirror_among(uris, SECURITY_SUFFIX), None);
    }
}
