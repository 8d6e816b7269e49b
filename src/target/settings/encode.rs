//! Making the bytes of a key, a value or a global from what a user wrote.

use std::net::{IpAddr, Ipv4Addr};
use std::ops::{Range, RangeInclusive};

use anyhow::{Context, Result, bail, ensure};

use super::enumerators::Enumerators;
use super::value::{Value, Written};
use crate::object::layout::{Contents, Integer, Layout};
use crate::target::packets::hex_bytes;
use crate::util::text::{self, counted, no_such};

/// The largest global, key or value that can be set, in bytes. A damaged file could otherwise ask for any amount.
const LARGEST_VALUE: usize = 1 << 20;
pub const MAC_BYTES: usize = 6;

/// Where a number goes, and in which byte order.
#[derive(Clone, Debug)]
pub struct NumberField {
    pub bits: Range<usize>,
    pub is_big_endian: bool,
}

impl NumberField {
    /// It is in the machine's order, unless `is_network_order`.
    pub fn new(bits: Range<usize>, is_network_order: bool) -> NumberField {
        NumberField { bits, is_big_endian: is_network_order || cfg!(target_endian = "big") }
    }

    pub fn is_bitfield(&self) -> bool {
        !self.bits.start.is_multiple_of(8) || !self.bits.end.is_multiple_of(8)
    }

    /// The byte that holds a bit of the number, and the mask of the bit there. Bit 0 is the least significant.
    pub fn place_of_bit(&self, bit: usize) -> (usize, u8) {
        // A bitfield is laid out in the machine's order, whatever its type.
        if self.is_big_endian && (!self.is_bitfield() || cfg!(target_endian = "big")) {
            let at = self.bits.end - 1 - bit;
            (at / 8, 0x80 >> (at % 8))
        } else {
            let at = self.bits.start + bit;
            (at / 8, 1 << (at % 8))
        }
    }

    /// A number may be signed or not.
    fn check_fits(&self, number: i128) -> Result<()> {
        let bits = self.bits.len();
        let size = if self.is_bitfield() { counted(bits, "bit") } else { counted(bits / 8, "byte") };
        ensure!(bits >= 127 || (-(1 << (bits - 1))..1 << bits).contains(&number), "{number} does not fit in {size}");
        Ok(())
    }

    pub fn put(&self, bytes: &mut [u8], number: i128) {
        if self.is_bitfield() {
            for bit in 0..self.bits.len() {
                let (at, mask) = self.place_of_bit(bit);
                bytes[at] = if number >> bit & 1 == 1 { bytes[at] | mask } else { bytes[at] & !mask };
            }
            return;
        }
        let field = &mut bytes[self.bits.start / 8..self.bits.end / 8];
        field.copy_from_slice(&number.to_le_bytes()[..field.len()]);
        if self.is_big_endian {
            field.reverse();
        }
    }
}

/// A field of a key that takes each of a range of numbers.
pub struct RangeField {
    pub field: NumberField,
    pub numbers: RangeInclusive<i128>,
}

/// The part of the bytes that one value is for.
struct Target<'a> {
    layout: &'a Layout,
    bits: Range<usize>,
    /// The way to it, such as `key.addr`.
    name: &'a str,
}

pub struct Encoder<'a> {
    enumerators: &'a Enumerators<'a>,
    bytes: Vec<u8>,
    /// There are none where no range is allowed.
    ranges: Option<Vec<RangeField>>,
}

pub fn check_size(name: &str, layout: &Layout) -> Result<()> {
    ensure!(layout.bytes <= LARGEST_VALUE, "{name} has {} bytes, which is over the limit of 1 MB", layout.bytes);
    Ok(())
}

/// Gives `initial` with `value` written into it. `name` says what it is, for an error.
pub fn encode(value: &Value, layout: &Layout, name: &str, initial: &[u8], names: &Enumerators) -> Result<Vec<u8>> {
    Ok(Encoder::run(value, layout, name, initial, names, None)?.bytes)
}

/// Encodes a key whose fields may be ranges. Those are left as zeros.
pub fn encode_keys(value: &Value, layout: &Layout, names: &Enumerators) -> Result<(Vec<u8>, Vec<RangeField>)> {
    let encoder = Encoder::run(value, layout, "keys", &[], names, Some(Vec::new()))?;
    Ok((encoder.bytes, encoder.ranges.unwrap_or_default()))
}

fn mac_address(text: &str) -> Option<Vec<u8>> {
    let byte = |digits: &str| if digits.len() == 2 { u8::from_str_radix(digits, 16).ok() } else { None };
    text.split(':').map(byte).collect::<Option<Vec<u8>>>().filter(|bytes| bytes.len() == MAC_BYTES)
}

fn ip_address(text: &str) -> Option<Vec<u8>> {
    Some(match text.parse().ok()? {
        IpAddr::V4(address) => address.octets().to_vec(),
        IpAddr::V6(address) => address.octets().to_vec(),
    })
}

/// The key of an LPM trie: the length of the prefix, and then the address.
fn prefix(text: &str) -> Option<Vec<u8>> {
    let (address, length) = text.split_once('/')?;
    let address = ip_address(address)?;
    let length = length.parse::<u32>().ok().filter(|length| *length as usize <= 8 * address.len())?;
    Some([&length.to_ne_bytes()[..], &address].concat())
}

/// Whether `text` is a string for this array. An array of unsigned bytes may be an address too, and a mistyped
/// address must not pass for a string.
fn is_string_for(text: &str, layout: &Layout) -> bool {
    let Contents::Array(element) = &layout.contents else { return false };
    let is_word = text.starts_with(|c: char| c.is_alphabetic() || "/_".contains(c)) && !text.contains(':');
    element.contents == Contents::Integer(Integer::Char) || (element.bytes == 1 && (is_word || text.is_empty()))
}

impl<'a> Encoder<'a> {
    fn run(
        value: &Value,
        layout: &Layout,
        name: &str,
        initial: &[u8],
        enumerators: &'a Enumerators<'a>,
        ranges: Option<Vec<RangeField>>,
    ) -> Result<Encoder<'a>> {
        value.place.blame(check_size(name, layout))?;
        let mut bytes = initial.to_vec();
        bytes.resize(layout.bytes, 0);
        let mut encoder = Encoder { enumerators, bytes, ranges };
        encoder.write(value, &Target { layout, bits: 0..8 * layout.bytes, name })?;
        Ok(encoder)
    }

    fn write(&mut self, value: &Value, target: &Target) -> Result<()> {
        let Target { layout, bits, name } = target;
        let failure = |message: String| value.place.error(format!("{name}: {message}"));
        match (&value.item, &layout.contents) {
            (Written::Fields(fields), Contents::Members(members)) => {
                let mut written = Vec::new();
                for (field, value) in fields {
                    let names = members.iter().map(|member| member.name.as_str());
                    let member = members.iter().find(|member| member.name == *field);
                    let member = member
                        .ok_or_else(|| value.place.error(format!("{name}: {}", no_such("field", field, names))))?;
                    if let Some(other) = written.iter().find(|other| member.overlaps(other)) {
                        return Err(failure(format!("{} and {field} are in one union; give one of them", other.name)));
                    }
                    written.push(member.clone());
                    let bits = bits.start + member.bits.start..bits.start + member.bits.end;
                    self.write(value, &Target { layout: &member.layout, bits, name: &format!("{name}.{field}") })?;
                }
                Ok(())
            }
            (Written::List(values), Contents::Array(element)) => {
                let room = layout.bytes / element.bytes;
                if values.len() > room {
                    return Err(failure(format!(
                        "it has {}, and {} are given",
                        counted(room, "element"),
                        values.len()
                    )));
                }
                for (nth, value) in values.iter().enumerate() {
                    let start = bits.start + 8 * nth * element.bytes;
                    let bits = start..start + 8 * element.bytes;
                    self.write(value, &Target { layout: element, bits, name: &format!("{name}[{nth}]") })?;
                }
                Ok(())
            }
            (Written::Fields(fields), _) if fields.is_empty() => Ok(()),
            (Written::Fields(_) | Written::List(_), Contents::Unknown) => {
                Err(failure("the object has no BTF for it, so it has no parts; write a number or hex:BYTES".to_owned()))
            }
            (Written::Fields(_), _) => Err(failure("it is no struct, so it has no fields".to_owned())),
            (Written::List(_), _) if *name == "keys" => {
                Err(failure("it takes one range, or fields that are ranges; give other keys an entry each".to_owned()))
            }
            (Written::List(_), _) => Err(failure("it is no array, so it takes no list".to_owned())),
            // A struct of one member is that member, and so has its byte order.
            (_, Contents::Members(members)) if matches!(&members[..], [only] if only.bits.len() == bits.len()) => {
                self.write(value, &Target { layout: &members[0].layout, bits: bits.clone(), name })
            }
            (Written::Number(number), _) => self
                .write_number(*number, target, is_network_order(value, layout))
                .map_err(|error| failure(error.to_string())),
            (Written::Text(text), _) => {
                self.write_text(text, value, target).map_err(|error| failure(format!("{error:#}")))
            }
        }
    }

    /// A number fills an integer. Zero fills anything.
    fn write_number(&mut self, number: i128, target: &Target, is_network_order: bool) -> Result<()> {
        let field = NumberField::new(target.bits.clone(), is_network_order);
        if number == 0 && !field.is_bitfield() {
            return self.write_bytes("0", &vec![0; target.bits.len() / 8], target);
        }
        check_takes_number(target)?;
        field.check_fits(number)?;
        field.put(&mut self.bytes, number);
        Ok(())
    }

    fn write_bytes(&mut self, text: &str, bytes: &[u8], Target { bits, .. }: &Target) -> Result<()> {
        ensure!(bits.start % 8 == 0 && bits.end % 8 == 0, "it is a bitfield, and takes only a number");
        ensure!(8 * bytes.len() == bits.len(), "{text} is {} bytes, and {} are needed", bytes.len(), bits.len() / 8);
        self.bytes[bits.start / 8..bits.end / 8].copy_from_slice(bytes);
        Ok(())
    }

    fn write_text(&mut self, text: &str, value: &Value, target: &Target) -> Result<()> {
        let layout = target.layout;
        if let Some(hex) = text.strip_prefix("hex:") {
            return self.write_bytes(text, &hex_bytes(hex)?, target);
        }
        // Some programs keep a MAC address at the start of a 64-bit word.
        let mac = || {
            mac_address(text).map(|mac| if layout.bytes == size_of::<u64>() { [mac, vec![0; 2]].concat() } else { mac })
        };
        let address = ip_address(text).or_else(mac).or_else(|| prefix(text));
        let number = text::integer(text).or(text.parse::<bool>().ok().map(i128::from));
        let fits_as_address = address.as_ref().is_some_and(|bytes| bytes.len() == layout.bytes);
        // A flag has no quotes to tell a string from a number.
        let is_flags_number = !value.place.is_in_file() && number.is_some();
        if is_string_for(text, layout) && !fits_as_address && !is_flags_number && !text.starts_with("be:") {
            ensure!(
                text.len() <= layout.bytes,
                "{text:?} has {} bytes, and there is room for {}",
                text.len(),
                layout.bytes
            );
            let mut bytes = text.as_bytes().to_vec();
            bytes.resize(layout.bytes, 0);
            return self.write_bytes(text, &bytes, target);
        }
        if let Some(bytes) = address {
            return self.write_bytes(text, &bytes, target);
        }
        if let Some(address) = text.split_once('/').and_then(|(address, _)| ip_address(address)) {
            bail!("the prefix of {text} must have a length from 0 to {}", 8 * address.len());
        }
        let (digits, is_network_order) = match text.strip_prefix("be:") {
            Some(digits) => (digits, true),
            None => (text, is_network_order(value, layout)),
        };
        if let Some((first, last)) = digits.split_once("..=").or(digits.split_once("..")) {
            return self.add_range(first, last.trim_start_matches("be:"), target, is_network_order);
        }
        let number = match number.or(text::integer(digits)) {
            Some(number) => number,
            None => self.enumerator(digits, layout)?,
        };
        self.write_number(number, target, is_network_order)
    }

    fn enumerator(&self, name: &str, layout: &Layout) -> Result<i128> {
        let Contents::Enum(own) = &layout.contents else {
            return self.enumerators.value(name, "a number, an IP or MAC address, be:N, hex:BYTES");
        };
        let found = own.iter().find(|(known, _)| known == name).map(|(_, value)| *value);
        found.ok_or_else(|| no_such("enumerator", name, own.iter().map(|(known, _)| known.as_str())))
    }

    fn add_range(&mut self, first: &str, last: &str, target: &Target, is_network_order: bool) -> Result<()> {
        let ranges = self.ranges.as_mut().context("only `keys` takes a range")?;
        check_takes_number(target)?;
        let address = |text: &str| Some(i128::from(text.trim().parse::<Ipv4Addr>().ok()?.to_bits()));
        let (numbers, is_network_order) =
            match (address(first), address(last), text::integer(first), text::integer(last)) {
                (Some(first), Some(last), ..) if target.bits.len() == u32::BITS as usize => (first..=last, true),
                (.., Some(first), Some(last)) => (first..=last, is_network_order),
                _ => bail!("a range is two numbers, or two IPv4 addresses for a field of 4 bytes, such as 0..255"),
            };
        ensure!(!numbers.is_empty(), "the range {first}..{last} is reversed; write {last}..{first}");
        let field = NumberField::new(target.bits.clone(), is_network_order);
        field.check_fits(*numbers.start())?;
        field.check_fits(*numbers.end())?;
        ranges.push(RangeField { field, numbers });
        Ok(())
    }
}

/// A bare number in a flag is in the machine's order, whatever its type.
fn is_network_order(value: &Value, layout: &Layout) -> bool {
    value.place.is_in_file() && layout.contents == Contents::Integer(Integer::NetworkOrder)
}

fn check_takes_number(Target { layout, .. }: &Target) -> Result<()> {
    let is_wide_integer = layout.bytes == size_of::<i128>() && matches!(layout.contents, Contents::Integer(_));
    let remedy = match layout.contents {
        Contents::Members(_) => "give its fields by name in a set-up file, or write hex:BYTES",
        _ => "write hex:BYTES",
    };
    ensure!(
        [1, 2, 4, 8].contains(&layout.bytes) || is_wide_integer,
        "a number cannot fill {} bytes; {remedy}",
        layout.bytes
    );
    Ok(())
}
