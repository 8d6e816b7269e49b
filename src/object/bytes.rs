//! Numbers and strings at offsets that a damaged file may put anywhere.

/// No name or path is this long. The limit bounds the work on a table of strings that has no zeros.
const LONGEST_TEXT: usize = 1024;

#[derive(Clone, Copy)]
pub struct Bytes<'a> {
    pub data: &'a [u8],
    pub big_endian: bool,
}

impl<'a> Bytes<'a> {
    /// Other data in the same byte order.
    pub fn with(self, data: &'a [u8]) -> Bytes<'a> {
        Bytes { data, ..self }
    }

    pub fn slice(self, at: usize, length: usize) -> Option<Bytes<'a>> {
        Some(self.with(self.data.get(at..at.checked_add(length)?)?))
    }

    /// An unsigned number of up to eight bytes.
    pub fn number(self, at: usize, length: usize) -> Option<u64> {
        let bytes = self.slice(at, length)?.data.iter();
        let append = |number: u64, byte: &u8| number << 8 | u64::from(*byte);
        Some(if self.big_endian { bytes.fold(0, append) } else { bytes.rev().fold(0, append) })
    }

    pub fn u32(self, at: usize) -> Option<u32> {
        self.number(at, 4).map(|number| number as u32)
    }

    pub fn u64(self, at: usize) -> Option<u64> {
        self.number(at, 8)
    }

    /// A 32-bit size or offset.
    pub fn size(self, at: usize) -> Option<usize> {
        self.number(at, 4).map(|number| number as usize)
    }

    /// The text up to a zero byte.
    pub fn text(self, at: usize) -> String {
        let rest = self.data.get(at..).unwrap_or_default();
        let length = rest.iter().take(LONGEST_TEXT).take_while(|byte| **byte != 0).count();
        String::from_utf8_lossy(&rest[..length]).into_owned()
    }
}
