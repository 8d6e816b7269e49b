//! Writing the bytes of a key, a value or a global as a set-up file would have them. The text encodes to the same bytes.

use std::cmp::Reverse;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::ops::Range;

use super::encode::{MAC_BYTES, NumberField};
use crate::bpf::map::is_zero;
use crate::object::layout::{Contents, Integer, Layout, Member};

const WELL_KNOWN_PORTS: i128 = 1024;
/// A template shows this many fields, however deeply they are nested, and zeros for the rest.
const MOST_TEMPLATE_FIELDS: usize = 48;

/// A TOML string.
pub fn quoted(text: &str) -> String {
    // JSON's escapes are TOML's too, but TOML also forbids a bare DEL.
    serde_json::Value::from(text).to_string().replace('\x7f', "\\u007f")
}

/// A TOML key.
pub fn key(name: &str) -> String {
    let is_bare = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    if is_bare { name.to_owned() } else { quoted(name) }
}

fn hex(bytes: &[u8]) -> String {
    quoted(&format!("hex:{}", hex::encode(bytes)))
}

fn number_in(bytes: &[u8], field: &NumberField) -> u128 {
    let is_set = |bit: &usize| {
        let (at, mask) = field.place_of_bit(*bit);
        bytes[at] & mask != 0
    };
    (0..field.bits.len().min(u128::BITS as usize)).filter(is_set).fold(0, |number, bit| number | 1 << bit)
}

/// TOML's own integers end at 63 bits.
fn number(value: i128) -> String {
    if i64::try_from(value).is_ok() { value.to_string() } else { quoted(&value.to_string()) }
}

/// Whether a name ends in one of these words, apart from any digits.
fn ends_in(name: &str, words: &[&str]) -> bool {
    let name = name.to_lowercase();
    name.split(|c: char| !c.is_ascii_alphabetic())
        .rfind(|word| !word.is_empty())
        .is_some_and(|word| words.contains(&word))
}

fn names_address(name: &str) -> bool {
    ends_in(name, &["ip", "ipv", "addr", "addrv", "saddr", "daddr", "address", "vip"])
}

/// `name` is that of the field or the map, which may show a plain integer to be an address or a port.
pub fn decode(bytes: &[u8], layout: &Layout, name: &str) -> String {
    match &layout.contents {
        _ if bytes.len() != layout.bytes => hex(bytes),
        Contents::Members(members) => fields(bytes, members).unwrap_or_else(|| hex(bytes)),
        _ if is_zero(bytes) && !matches!(layout.contents, Contents::Enum(_)) => "0".to_owned(),
        Contents::Array(element) => elements(bytes, element, name),
        _ if [1, 2, 4, 8].contains(&bytes.len()) => scalar(bytes, 0..8 * bytes.len(), layout, name),
        _ => hex(bytes),
    }
}

fn scalar(bytes: &[u8], bits: Range<usize>, layout: &Layout, name: &str) -> String {
    let width = bits.len();
    let native = number_in(bytes, &NumberField::new(bits.clone(), false)) as i128;
    let swapped = number_in(bytes, &NumberField::new(bits, true)) as i128;
    let signed = native << (128 - width) >> (128 - width);
    let is_whole = width == 8 * layout.bytes;
    let is_network_order = layout.contents == Contents::Integer(Integer::NetworkOrder);
    match &layout.contents {
        Contents::Enum(known) => match known.iter().find(|(_, value)| [native, signed].contains(value)) {
            Some((name, _)) => quoted(name),
            None => number(native),
        },
        _ if width == 32 && is_whole && (is_network_order || names_address(name)) => {
            quoted(&Ipv4Addr::from_bits(swapped as u32).to_string())
        }
        _ if is_network_order => number(swapped),
        // Many programs keep a port in network order under a plain type. Both spellings are right, and a well-known
        // port is the likelier.
        _ if width == 16 && is_whole && name.contains("port") && swapped < WELL_KNOWN_PORTS.min(native) => {
            quoted(&format!("be:{swapped}"))
        }
        Contents::Integer(Integer::Bool) if native == 1 => "true".to_owned(),
        Contents::Integer(Integer::Signed) => number(signed),
        _ => number(native),
    }
}

fn elements(bytes: &[u8], element: &Layout, name: &str) -> String {
    let used = bytes.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1);
    let text =
        std::str::from_utf8(&bytes[..used]).ok().filter(|text| !text.contains(|c: char| c.is_control() || c == ':'));
    let is_address = names_address(name) || element.contents == Contents::Integer(Integer::NetworkOrder);
    match (text, <[u8; 4]>::try_from(bytes), <[u8; 16]>::try_from(bytes)) {
        // A string that reads as an address would be encoded as one.
        (Some(text), ..)
            if element.contents == Contents::Integer(Integer::Char) && !text.starts_with(char::is_numeric) =>
        {
            quoted(text)
        }
        (_, Ok(address), _) if is_address && element.bytes == 1 => quoted(&Ipv4Addr::from(address).to_string()),
        (.., Ok(address)) if is_address => quoted(&Ipv6Addr::from(address).to_string()),
        _ if element.bytes == 1 && bytes.len() == MAC_BYTES => {
            quoted(&bytes.iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join(":"))
        }
        _ => {
            let used = bytes.chunks_exact(element.bytes).take(used.div_ceil(element.bytes));
            format!("[{}]", used.map(|bytes| decode(bytes, element, name)).collect::<Vec<_>>().join(", "))
        }
    }
}

/// The members that do not overlap one that comes before them, in the order of their places.
fn apart<'a>(candidates: impl Iterator<Item = &'a Member>) -> Vec<&'a Member> {
    let mut chosen: Vec<&Member> = Vec::new();
    for member in candidates {
        if !chosen.iter().any(|other| other.overlaps(member)) {
            chosen.push(member);
        }
    }
    chosen.sort_by_key(|member| member.bits.start);
    chosen
}

fn table(fields: impl Iterator<Item = (String, String)>) -> String {
    let fields: Vec<String> = fields.map(|(name, value)| format!("{} = {value}", key(&name))).collect();
    if fields.is_empty() { "{}".to_owned() } else { format!("{{ {} }}", fields.join(", ")) }
}

/// The members that are not zero. Of a union, the first that holds all that is set is named, or else the largest.
/// There is no text if some bit that is set belongs to no member.
fn fields(bytes: &[u8], members: &[Member]) -> Option<String> {
    let field_of = |member: &Member| NumberField::new(member.bits.clone(), false);
    let clear = |bytes: &mut [u8], member: &Member| match field_of(member) {
        field if field.is_bitfield() => field.put(bytes, 0),
        field => bytes[field.bits.start / 8..field.bits.end / 8].fill(0),
    };
    let is_set = |member: &&Member| match field_of(member) {
        field if field.is_bitfield() => number_in(bytes, &field) != 0,
        field => !is_zero(&bytes[field.bits.start / 8..field.bits.end / 8]),
    };
    let holds_all = |chosen: &Vec<&Member>| {
        let mut rest = bytes.to_vec();
        chosen.iter().for_each(|member| clear(&mut rest, member));
        is_zero(&rest)
    };
    let mut by_size: Vec<&Member> = members.iter().filter(is_set).collect();
    by_size.sort_by_key(|member| Reverse(member.bits.len()));
    let chosen = [apart(members.iter().filter(is_set)), apart(by_size.into_iter())].into_iter().find(holds_all)?;
    let text = |member: &Member| match member.bits.clone() {
        bits if bits.len() < 8 * member.layout.bytes || bits.start % 8 != 0 => {
            scalar(bytes, bits, &member.layout, &member.name)
        }
        bits => decode(&bytes[bits.start / 8..bits.end / 8], &member.layout, &member.name),
    };
    Some(table(chosen.into_iter().map(|member| (member.name.clone(), text(member)))))
}

/// A value of zeros that shows its fields, for a user to fill in.
pub fn template(layout: &Layout, name: &str) -> String {
    template_within(layout, name, &mut { MOST_TEMPLATE_FIELDS })
}

fn template_within(layout: &Layout, name: &str, fields_left: &mut usize) -> String {
    match &layout.contents {
        Contents::Members(members) => {
            let mut shown = apart(members.iter());
            shown.retain(|member| !ends_in(&member.name, &["pad", "padding", "reserved", "unused"]));
            shown.truncate(*fields_left);
            *fields_left -= shown.len();
            let field = |member: &Member| match member.bits.len() < 8 * member.layout.bytes {
                true => (member.name.clone(), "0".to_owned()),
                false => (member.name.clone(), template_within(&member.layout, &member.name, fields_left)),
            };
            table(shown.into_iter().map(field))
        }
        Contents::Integer(Integer::Bool) => "false".to_owned(),
        Contents::Integer(order) if layout.bytes == 4 && (*order == Integer::NetworkOrder || names_address(name)) => {
            quoted("0.0.0.0")
        }
        Contents::Array(element) if element.contents == Contents::Integer(Integer::Char) => quoted(""),
        Contents::Array(element) if element.bytes == 1 && layout.bytes == MAC_BYTES => quoted("00:00:00:00:00:00"),
        Contents::Enum(_) => decode(&vec![0; layout.bytes.min(size_of::<u64>())], layout, name),
        _ => "0".to_owned(),
    }
}
