//! Which inlined functions a line record of a loaded program lies in.
//!
//! DWARF speaks of a file's instructions, and the kernel of what the verifier left of them. The line records are the
//! link. One line of an inlined function has a record at each of its calls, and the verifier removes some with dead code.
//! So the loader writes each record's number where its column was, which nothing else reads.

use std::collections::BTreeMap;

use super::btf::COLUMN_BITS;
use super::btf_ext::BtfExt;
pub use super::dwarf::InlinedCall;
use super::dwarf::InlinedCalls;
use super::elf_file::ElfFile;
use super::extents::Extents;
use super::section_name;

/// The `line_col` that the record at this place among its function's is loaded with.
pub fn numbered(line_col: u32, place: usize) -> u32 {
    let columns = (1 << COLUMN_BITS) - 1;
    line_col & !columns | place as u32 & columns
}

/// The line records of one function in a file.
struct Records {
    section: usize,
    /// The instruction of each, and its `line_col` as it is loaded.
    lines: Vec<(usize, u32)>,
}

impl Records {
    /// The instruction of each of the records that are left in the kernel. There are none if those are another
    /// function's.
    fn instructions_of(&self, loaded: &[u32]) -> Option<Vec<usize>> {
        let mut rest = self.lines.iter();
        loaded.iter().map(|wanted| rest.find(|(_, line_col)| line_col == wanted).map(|(insn, _)| *insn)).collect()
    }
}

/// What one file's DWARF says.
pub struct Inlining {
    calls: InlinedCalls,
    /// Linked objects can have several static functions of one name.
    functions: BTreeMap<String, Vec<Records>>,
}

/// The same of one loaded function.
pub struct InlinedIn<'a> {
    calls: &'a InlinedCalls,
    section: usize,
    instructions: Vec<usize>,
}

impl Inlining {
    /// There is none unless the file has both line records and DWARF that tells of inlined calls.
    pub fn of(file: &[u8]) -> Option<Inlining> {
        let elf = ElfFile::parse(file).ok()?;
        let btf_ext = BtfExt::parse(elf.btf.as_ref()?, elf.section(section_name::BTF_EXT)?.data)?;
        let mut functions = BTreeMap::<String, Vec<Records>>::new();
        for extent in Extents::read(&elf).ok()?.iter() {
            let section = elf.sections[extent.section].name;
            let Some(function) = btf_ext.function(section, extent.start) else { continue };
            let lines = btf_ext.lines(section, extent.start..extent.end).into_iter().enumerate();
            let lines = lines.map(|(place, (insn, line_col))| (insn, numbered(line_col, place))).collect();
            functions.entry(function.name).or_default().push(Records { section: extent.section, lines });
        }
        let calls = InlinedCalls::of(&elf, |_| true);
        (!calls.is_empty()).then_some(Inlining { calls, functions })
    }

    /// `loaded` has the `line_col` of each of the function's records in the kernel.
    pub fn in_function(&self, name: &str, loaded: &[u32]) -> Option<InlinedIn<'_>> {
        self.functions.get(name)?.iter().find_map(|records| {
            let instructions = records.instructions_of(loaded)?;
            Some(InlinedIn { calls: &self.calls, section: records.section, instructions })
        })
    }
}

impl InlinedIn<'_> {
    /// The calls round the record at this place in the kernel's list, from the outermost in.
    pub fn around(&self, record: usize) -> Vec<InlinedCall> {
        self.calls.around(self.section, self.instructions[record]).cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_that_was_inlined_twice_is_told_apart_after_its_first_copy_died() {
        let line = |number: u32, place| numbered(number << COLUMN_BITS | 5, place);
        let lines = [20, 7, 21, 7, 22].into_iter().enumerate().map(|(place, number)| (10 * place, line(number, place)));
        let records = Records { section: 1, lines: lines.collect() };
        assert_eq!(records.instructions_of(&[line(20, 0), line(7, 3), line(22, 4)]), Some(vec![0, 30, 40]));
        assert_eq!(records.instructions_of(&[line(20, 0), line(8, 3)]), None);
    }
}
