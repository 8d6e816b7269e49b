//! Numbers and strings at offsets that a damaged file may put anywhere.

#[derive(Clone, Copy)]
pub struct Bytes<'a> {
    pub data: &'a [u8],
    pub big_endian: bool,
}

impl<'a> Bytes<'a> {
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

    pub fn size(self, at: usize) -> Option<usize> {
        self.number(at, 4).map(|number| number as usize)
    }

    /// Text up to a zero byte, cut at a length that no name or path reaches.
    pub fn text(self, at: usize) -> String {
        let rest = self.data.get(at..).unwrap_or_default();
        let length = rest.iter().take(1024).take_while(|byte| **byte != 0).count();
        String::from_utf8_lossy(&rest[..length]).into_owned()
    }
}
