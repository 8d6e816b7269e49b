//! What decides whether a saved result is reused.

use crate::results::ResultFile;
use crate::util::digest::digest;

/// A digest of all that went into a run on another machine: tailcost itself, the job with its files, the kernel, its
/// command line and the number of boots. A saved result is reused while its fingerprint is unchanged.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fingerprint(String);

impl Fingerprint {
    pub fn of<T: AsRef<[u8]>>(parts: impl IntoIterator<Item = T>) -> Fingerprint {
        Fingerprint(digest(parts))
    }

    /// Adds a host's identity, which is the digest that the Ansible role makes of its kernel, command line and boots.
    /// The two are joined and not hashed together, so that [`Fingerprint::host_identity`] can part them again.
    pub fn on_host(&self, identity: &str) -> Fingerprint {
        Fingerprint(format!("{}{identity}", self.0))
    }

    /// The identity that was added to `sent`. It is none if this fingerprint is of other programs or another job.
    pub fn host_identity(&self, sent: &Fingerprint) -> Option<&str> {
        self.0.strip_prefix(&sent.0)
    }

    pub(super) fn stored_in(result: &ResultFile) -> Option<Fingerprint> {
        result.fingerprint.clone().map(Fingerprint)
    }

    pub(super) fn store_in(&self, result: &mut ResultFile) {
        result.fingerprint = Some(self.0.clone());
    }
}

impl AsRef<[u8]> for Fingerprint {
    fn as_ref(&self) -> &[u8] {
        self.0.as_bytes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hosts_identity_counts_only_for_the_same_job() {
        let job = Fingerprint::of(["chain"]);
        let saved = job.on_host("abc");
        assert_eq!(saved.host_identity(&job), Some("abc"));
        assert_eq!(saved.host_identity(&Fingerprint::of(["spread"])), None);
    }
}
