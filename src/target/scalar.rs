//! The values that users type for globals, map entries and the context.

use std::net::IpAddr;

use anyhow::{Context, Result, ensure};

use super::packets::hex_bytes;
use crate::util::text;

/// Makes exactly `size` bytes of a number, which is stored as the machine stores it; of an IP address, in network
/// order; or of `hex:` and the bytes as they stand.
pub fn encode(text: &str, size: usize) -> Result<Vec<u8>> {
    let bytes = if let Some(hex) = text.strip_prefix("hex:") {
        hex_bytes(hex)?
    } else if let Ok(address) = text.parse() {
        match address {
            IpAddr::V4(address) => address.octets().to_vec(),
            IpAddr::V6(address) => address.octets().to_vec(),
        }
    } else {
        let number = match text {
            "false" => 0,
            "true" => 1,
            _ => {
                text::integer(text).with_context(|| format!("{text:?} is not a number, an IP address, or hex:BYTES"))?
            }
        };
        encode_number(number, size)?
    };
    ensure!(bytes.len() == size, "{text} is {} bytes, and {size} are needed", bytes.len());
    Ok(bytes)
}

/// A number fills an integer, signed or not. Zero fills anything.
fn encode_number(number: i128, size: usize) -> Result<Vec<u8>> {
    if number == 0 {
        return Ok(vec![0; size]);
    }
    ensure!([1, 2, 4, 8].contains(&size), "a number cannot fill {size} bytes; write hex:BYTES");
    let bits = 8 * size;
    let least_signed = -(1 << (bits - 1));
    let most_unsigned = (1 << bits) - 1;
    ensure!((least_signed..=most_unsigned).contains(&number), "{number} does not fit in {size} bytes");
    let mut bytes = number.to_le_bytes()[..size].to_vec();
    if cfg!(target_endian = "big") {
        bytes.reverse();
    }
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::encode;

    #[test]
    fn values_fill_their_place_exactly_or_are_refused() {
        assert_eq!(encode("0x102", 4).unwrap(), 0x102u32.to_ne_bytes());
        assert_eq!(encode("-1", 2).unwrap(), [255, 255]);
        assert_eq!(encode("10.0.0.1", 4).unwrap(), [10, 0, 0, 1]);
        assert_eq!(encode("hex:01 02 03", 3).unwrap(), [1, 2, 3]);
        assert!(
            [("256", 1), ("1", 12), ("hex:01", 2), ("::1", 4), ("x", 4)]
                .iter()
                .all(|(text, size)| encode(text, *size).is_err())
        );
    }
}
