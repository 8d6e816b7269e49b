//! From what the assembler made of a user's file to one program of a chain.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use object::read::elf::{ElfFile64, ElfSection64};
use object::{
    Object, ObjectSection, ObjectSymbol, Relocation, RelocationKind, RelocationTarget, SectionIndex, SectionKind,
};

use super::function::{Field, Function, LineNumber, Program, Reference, Referent};
use super::lift::PAGE_BYTES;
use super::source::{ARRAY, ENTRY, LANDING, NEXT, STATE};
use super::thunks::Thunk;
use crate::workload;
use crate::workload::spec::{JUMPS, ProgramIndex};

/// This is several times the longest built-in program.
const MOST_CODE_BYTES: u64 = 64 * 1024;
/// Each function takes a chunk or a page of its own, in every program of every placement.
const MOST_FUNCTIONS: usize = 8;

/// An assembled program, which is not yet tied to the next.
pub struct Assembled {
    pub program: Program,
    pub landing: usize,
}

struct Reader<'a> {
    file: &'a ElfFile64<'a>,
    /// The section of each function.
    sections: Vec<SectionIndex>,
    own: ProgramIndex,
}

/// Stands for the next program until its landing is known.
const NEXT_PROGRAM: Referent = Referent::Function(ProgramIndex(usize::MAX), 0);

impl Reader<'_> {
    /// The function that a relocation's symbol is in with its offset there, or else the symbol's name.
    fn target(&self, relocation: &Relocation) -> Result<Result<(usize, i64), &str>> {
        let RelocationTarget::Symbol(symbol) = relocation.target() else { bail!("it names a fixed address") };
        let symbol = self.file.symbol_by_index(symbol)?;
        Ok(match self.sections.iter().position(|section| Some(*section) == symbol.section_index()) {
            Some(nth) => Ok((nth, symbol.address() as i64)),
            None => Err(symbol.name()?),
        })
    }

    fn reference(&self, at: u64, relocation: &Relocation) -> Result<Reference> {
        let (to, offset) = match self.target(relocation)? {
            Ok((nth, offset)) => (Referent::Function(self.own, nth), offset),
            Err(NEXT) => (NEXT_PROGRAM, 0),
            Err(ARRAY) => (Referent::Map(JUMPS), 0),
            Err(STATE) => (Referent::Map(workload::chain::STATE), 0),
            Err(name) if Thunk::named(name).is_some() => (Referent::Thunk(name.to_owned()), 0),
            Err(name) => bail!(
                "`{name}` is not defined; besides its own labels, a file has {NEXT}, {ARRAY}, {STATE} and the kernel's thunks"
            ),
        };
        let (field, plus) = match (relocation.kind(), relocation.size()) {
            (RelocationKind::Absolute, 64) => (Field::Address, 0),
            // ELF takes a distance from the field's start.
            (RelocationKind::Relative | RelocationKind::PltRelative, 32) => {
                (Field::Distance, Field::Distance.size() as i64)
            }
            _ => bail!("an address does not fit there; load it with movabs, or reach it through rip"),
        };
        Ok(Reference { at: at as usize, field, to, plus: offset + relocation.addend() + plus })
    }

    /// The line at each offset of each function. In an object all sections start at 0, so each gets 4 GiB to itself.
    fn lines(&self) -> Result<Vec<BTreeMap<usize, LineNumber>>> {
        let mut lines = vec![BTreeMap::new(); self.sections.len()];
        let Some(section) = self.file.section_by_name(".debug_line") else { return Ok(lines) };
        let mut table = section.data()?.to_vec();
        for (at, relocation) in section.relocations() {
            if let Ok((nth, offset)) = self.target(&relocation)?
                && let Some(field) = table.get_mut(at as usize..).and_then(|rest| rest.first_chunk_mut())
            {
                *field = (((nth as i64) << u32::BITS) + offset + relocation.addend()).to_le_bytes();
            }
        }
        let address_size = size_of::<u64>() as u8;
        let table = gimli::DebugLine::new(&table, gimli::LittleEndian);
        let mut rows = table.program(gimli::DebugLineOffset(0), address_size, None, None)?.rows();
        while let Some((_, row)) = rows.next_row()? {
            if let Some(of_function) = lines.get_mut((row.address() >> u32::BITS) as usize) {
                of_function.extend(row.line().map(|line| (row.address() as u32 as usize, line)));
            }
        }
        Ok(lines)
    }

    fn function(&self, section: &ElfSection64, lines: BTreeMap<usize, LineNumber>) -> Result<Function> {
        ensure!(section.align() <= PAGE_BYTES, "it asks for an alignment of more than a page");
        let mut function =
            Function { lines, alignment: section.align(), ..Function::of_bytes(section.data()?.to_vec()) };
        for (at, relocation) in section.relocations() {
            let reference = self.reference(at, &relocation);
            function.references.push(match function.line_at(at as usize) {
                Some(line) => reference.with_context(|| format!("line {line}"))?,
                None => reference?,
            });
        }
        Ok(function)
    }

    /// The offset of a label in the main function.
    fn label(&self, name: &str) -> Option<usize> {
        let symbol = self.file.symbol_by_name(name)?;
        (symbol.section_index() == self.sections.first().copied()).then_some(symbol.address() as usize)
    }
}

impl Assembled {
    /// `own` is the program's place in its chain.
    pub fn read(object: &[u8], own: ProgramIndex) -> Result<Assembled> {
        let file = ElfFile64::parse(object).context("the assembler made no x86-64 object")?;
        let (code, others): (Vec<_>, Vec<_>) = file
            .sections()
            .filter(|section| section.size() > 0)
            .partition(|section| section.kind() == SectionKind::Text);
        let is_data =
            |kind| matches!(kind, SectionKind::Data | SectionKind::ReadOnlyData | SectionKind::UninitializedData);
        ensure!(
            !others.iter().any(|section| is_data(section.kind())),
            "it has a section of data; use `{STATE}`, or put constants among the code"
        );
        ensure!(!code.is_empty(), "it has no code; start from a file that --emit wrote");
        ensure!(code.len() <= MOST_FUNCTIONS, "it has more than the limit of {MOST_FUNCTIONS} sections of code");
        ensure!(
            code.iter().map(|section| section.size()).sum::<u64>() <= MOST_CODE_BYTES,
            "its code is larger than the limit of 64 KiB"
        );

        let reader = Reader { file: &file, sections: code.iter().map(|section| section.index()).collect(), own };
        ensure!(
            reader.label(ENTRY) == Some(0),
            "its code must start with the label `{ENTRY}:`, as that of --emit does"
        );
        let landing =
            reader.label(LANDING).with_context(|| format!("it needs the label `{LANDING}:` where a hop arrives"))?;
        let program = code.iter().zip(reader.lines()?).map(|(section, lines)| reader.function(section, lines));
        Ok(Assembled { program: program.collect::<Result<_>>()?, landing })
    }

    /// Points `next` at that offset in that program.
    pub fn leading_to(mut self, next: ProgramIndex, offset: i64) -> Program {
        let references = self.program.iter_mut().flat_map(|function| &mut function.references);
        for reference in references.filter(|reference| reference.to == NEXT_PROGRAM) {
            reference.to = Referent::Function(next, 0);
            reference.plus += offset;
        }
        self.program
    }
}
