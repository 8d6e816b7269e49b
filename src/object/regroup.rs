//! Moving code, in memory, to the sections where libbpf looks for it.
//!
//! libbpf finds functions only in `.text`, and programs only outside it. So the sections named `.text.*` are added to
//! `.text`, and where that holds the programs, a copy of it gets another name. No instruction changes.

use std::collections::BTreeMap;
use std::mem::offset_of;

use anyhow::{Context, Result, ensure};
use libbpf_sys::btf_header;
use object::{Endianness, elf};

use super::btf_ext;
use super::elf_file::{ElfFile, Section};
use super::extents::Extents;
use super::section_name::{self, TEXT};

type FileHeader = elf::FileHeader64<Endianness>;
type SectionHeader = elf::SectionHeader64<Endianness>;
type SymbolRecord = elf::Sym64<Endianness>;
type RelocationRecord = elf::Rel64<Endianness>;

const DAMAGED: &str = "the file is damaged";

fn put(record: &mut [u8], at: usize, new: &[u8]) {
    record[at..at + new.len()].copy_from_slice(new);
}

/// A file that grows at its end: each changed section goes there, and last the section headers.
struct Editor {
    bytes: Vec<u8>,
    headers: Vec<Vec<u8>>,
}

impl Editor {
    fn new(elf: &ElfFile) -> Result<Editor> {
        let size = size_of::<SectionHeader>();
        let headers = elf.bytes.slice(elf.section_headers_at, elf.sections.len() * size).context(DAMAGED)?;
        Ok(Editor { bytes: elf.bytes.data.to_vec(), headers: headers.data.chunks(size).map(<[u8]>::to_vec).collect() })
    }

    fn append(&mut self, data: &[u8]) -> u64 {
        let start = self.bytes.len().next_multiple_of(size_of::<u64>());
        self.bytes.resize(start, 0);
        self.bytes.extend(data);
        start as u64
    }

    fn set_data(&mut self, section: usize, data: &[u8]) {
        let start = self.append(data);
        put(&mut self.headers[section], offset_of!(SectionHeader, sh_offset), &start.to_ne_bytes());
        put(&mut self.headers[section], offset_of!(SectionHeader, sh_size), &(data.len() as u64).to_ne_bytes());
    }

    fn set_word(&mut self, section: usize, field_offset: usize, word: usize) {
        put(&mut self.headers[section], field_offset, &(word as u32).to_ne_bytes());
    }

    /// Adds a section with the header of another.
    fn add_like(&mut self, section: usize, data: &[u8]) -> usize {
        self.headers.push(self.headers[section].clone());
        self.set_data(self.headers.len() - 1, data);
        self.headers.len() - 1
    }

    fn finish(mut self) -> Vec<u8> {
        let start = self.append(&self.headers.concat());
        put(&mut self.bytes, offset_of!(FileHeader, e_shoff), &start.to_ne_bytes());
        put(&mut self.bytes, offset_of!(FileHeader, e_shnum), &(self.headers.len() as u16).to_ne_bytes());
        self.bytes
    }
}

/// Adds `.text` to a table of strings, and gives its offset. One byte on, it reads `text`, which names the copy.
fn add_name(strings: &mut Vec<u8>) -> usize {
    let offset = strings.len();
    strings.extend(TEXT.as_bytes());
    strings.push(0);
    offset
}

struct Regrouping<'a> {
    elf: &'a ElfFile<'a>,
    editor: Editor,
    /// Where each of the sections starts in the new `.text`.
    starts: BTreeMap<usize, usize>,
    text: usize,
    copy: Option<usize>,
}

/// Gives the regrouped file, unless libbpf finds all the code as it is. The file has this machine's byte order.
pub fn for_libbpf(elf: &ElfFile) -> Result<Option<Vec<u8>>> {
    let extents = Extents::read(elf)?;
    let holds_programs = extents.are_all_in_text(elf);
    let mut code = Vec::new();
    let mut starts = BTreeMap::new();
    for (index, section) in elf.sections.iter().enumerate().filter(|(_, section)| section.is_text()) {
        starts.insert(index, code.len());
        code.extend(section.data);
    }
    let Some(&text) = starts.keys().next() else { return Ok(None) };
    if !holds_programs && starts.len() == 1 && elf.sections[text].name == TEXT {
        return Ok(None);
    }

    let mut editor = Editor::new(elf)?;
    let names_section = elf.bytes.number(offset_of!(FileHeader, e_shstrndx), size_of::<u16>()).context(DAMAGED)?;
    let mut names = elf.sections.get(names_section as usize).context(DAMAGED)?.data.to_vec();
    let name = add_name(&mut names);
    editor.set_data(names_section as usize, &names);
    for &section in starts.keys() {
        editor.set_data(section, if section == text { &code } else { &[] });
        editor.set_word(section, offset_of!(SectionHeader, sh_name), if section == text { name } else { 0 });
    }
    let copy = holds_programs.then(|| editor.add_like(text, &code));
    if let Some(copy) = copy {
        editor.set_word(copy, offset_of!(SectionHeader, sh_name), name + 1);
    }
    let mut regrouping = Regrouping { elf, editor, starts, text, copy };
    regrouping.move_symbols(&extents)?;
    regrouping.move_relocations()?;
    regrouping.move_debug_records()?;
    Ok(Some(regrouping.editor.finish()))
}

impl<'a> Regrouping<'a> {
    fn find(&self, name: &str) -> Option<(usize, &'a Section<'a>)> {
        self.elf.sections.iter().enumerate().find(|(_, section)| section.name == name)
    }

    /// Each program gets a second symbol, in the copy.
    fn move_symbols(&mut self, extents: &Extents) -> Result<()> {
        let (index, table) =
            self.find(section_name::SYMBOL_TABLE).context("it has no symbol table; do not strip it")?;
        let mut records: Vec<Vec<u8>> =
            table.data.chunks_exact(size_of::<SymbolRecord>()).map(<[u8]>::to_vec).collect();
        ensure!(records.len() == self.elf.symbols.len(), DAMAGED);
        let place = |record: &mut [u8], section: usize| {
            put(record, offset_of!(SymbolRecord, st_shndx), &(section as u16).to_ne_bytes());
        };
        for (symbol, record) in self.elf.symbols.iter().zip(&mut records) {
            let Some(start) = self.starts.get(&symbol.section) else { continue };
            place(record, self.text);
            put(record, offset_of!(SymbolRecord, st_value), &((start + symbol.value) as u64).to_ne_bytes());
        }
        if let Some(copy) = self.copy {
            for symbol in extents.iter().filter_map(|extent| extent.symbol) {
                if self.elf.symbols[symbol].global {
                    let mut record = records[symbol].clone();
                    place(&mut record, copy);
                    records.push(record);
                }
            }
        }
        self.editor.set_data(index, &records.concat());
        Ok(())
    }

    fn move_relocations(&mut self) -> Result<()> {
        let mut records = Vec::new();
        let mut first_table = None;
        for (&section, &start) in &self.starts {
            let section = &self.elf.sections[section];
            let Some(table) = section.relocation_table else { continue };
            ensure!(table.record_size == size_of::<RelocationRecord>(), "libbpf takes no relocations with addends");
            let originals = self.elf.sections[table.section].data.chunks_exact(table.record_size);
            for (relocation, original) in section.relocations.iter().zip(originals) {
                records.extend((start.wrapping_add(relocation.offset) as u64).to_ne_bytes());
                records.extend(&original[offset_of!(RelocationRecord, r_info)..]);
            }
            self.editor.set_data(table.section, &[]);
            first_table.get_or_insert(table.section);
        }
        let Some(table) = first_table else { return Ok(()) };
        self.editor.set_data(table, &records);
        self.editor.set_word(table, offset_of!(SectionHeader, sh_info), self.text);
        if let Some(copy) = self.copy {
            let table = self.editor.add_like(table, &records);
            self.editor.set_word(table, offset_of!(SectionHeader, sh_info), copy);
        }
        Ok(())
    }

    fn move_debug_records(&mut self) -> Result<()> {
        let (Some(btf), Some((btf_index, btf_section)), Some((ext_index, ext_section))) =
            (&self.elf.btf, self.find(section_name::BTF), self.find(section_name::BTF_EXT))
        else {
            return Ok(());
        };
        // The strings come last in BTF.
        let mut data = btf_section.data.to_vec();
        let strings_start = btf.strings_start();
        let name = add_name(&mut data) - strings_start;
        let strings_length = (data.len() - strings_start) as u32;
        put(&mut data, offset_of!(btf_header, str_len), &strings_length.to_ne_bytes());
        self.editor.set_data(btf_index, &data);

        let starts = self.starts.iter().map(|(section, start)| (self.elf.sections[*section].name, *start)).collect();
        let names = if self.copy.is_some() { vec![name, name + 1] } else { vec![name] };
        let moved = btf_ext::with_sections_joined(btf, ext_section.data, &starts, &names).context(DAMAGED)?;
        self.editor.set_data(ext_index, &moved);
        Ok(())
    }
}
