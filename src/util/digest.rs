//! Digests, which tell inputs apart.

use sha2::{Digest, Sha256};

/// The SHA-256 digest of a list of parts, in hex. Each part's length is hashed too, so `["ab", "c"]` and `["a", "bc"]`
/// have different digests.
pub fn digest<T: AsRef<[u8]>>(parts: impl IntoIterator<Item = T>) -> String {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update((part.as_ref().len() as u64).to_le_bytes());
        hash.update(part);
    }
    hex::encode(hash.finalize())
}

/// The first 12 hex digits of a [`digest`]. Result files store these, so their number must not change.
pub fn short_digest<T: AsRef<[u8]>>(parts: impl IntoIterator<Item = T>) -> String {
    digest(parts)[..12].to_owned()
}
