//! Reads single sections of an ELF file. An MPI library can be 40 MB, so none is read whole.

use std::cell::OnceCell;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use goblin::container::Ctx;
use goblin::elf::dynamic::{self, Dynamic};
use goblin::elf::program_header::{PT_DYNAMIC, PT_INTERP, PT_LOAD};
use goblin::elf::reloc::RelocSection;
use goblin::elf::{ProgramHeader, SectionHeader, Sym, Symtab, section_header};

use crate::probe::files;

const MOST_BYTES: u64 = 64 << 20;

/// An open ELF file.
pub(in crate::probe) struct Elf {
    file: File,
    context: Ctx,
    /// The processor that it is for.
    pub(super) machine: u16,
    segments: Vec<ProgramHeader>,
    sections: Vec<SectionHeader>,
    section_names: Vec<u8>,
    constants: OnceCell<Vec<u8>>,
    symbols: OnceCell<Symbols>,
}

/// A table of symbols.
#[derive(Default)]
pub(super) struct Symbols {
    entries: Vec<Sym>,
    names: Vec<u8>,
}

/// The string that starts at `offset`.
fn string_at(bytes: &[u8], offset: usize) -> &str {
    let rest = bytes.get(offset..).unwrap_or_default();
    let end = memchr::memchr(0, rest).unwrap_or(rest.len());
    std::str::from_utf8(&rest[..end]).unwrap_or_default()
}

fn read_at(file: &File, offset: u64, length: u64) -> Option<Vec<u8>> {
    let length = length
        .min(file.metadata().ok()?.len().checked_sub(offset)?)
        .min(MOST_BYTES);
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(length as usize).ok()?;
    bytes.resize(length as usize, 0);
    file.read_exact_at(&mut bytes, offset).ok()?;
    Some(bytes)
}

fn contents(file: &File, section: Option<&SectionHeader>) -> Vec<u8> {
    let bytes = section.and_then(|it| read_at(file, it.sh_offset, it.sh_size));
    bytes.unwrap_or_default()
}

impl Elf {
    pub(in crate::probe) fn open(path: impl AsRef<Path>) -> Option<Self> {
        let file = files::open(path.as_ref()).ok()?;
        let header = goblin::elf::Elf::parse_header(&read_at(&file, 0, 64)?).ok()?;
        let context = Ctx::new(header.container().ok()?, header.endianness().ok()?);
        let count = usize::from(header.e_phnum);
        let length = (count * ProgramHeader::size(context)) as u64;
        let table = read_at(&file, header.e_phoff, length)?;
        let segments = ProgramHeader::parse(&table, 0, count, context).ok()?;
        // goblin takes offset 0 to mean that there is no table, so one byte before it is read too.
        let count = usize::from(header.e_shnum);
        let length = (count * SectionHeader::size(context)) as u64;
        let read_sections = || {
            let table = read_at(&file, header.e_shoff.checked_sub(1)?, length + 1)?;
            SectionHeader::parse(&table, 1, count, context).ok()
        };
        let sections = read_sections().unwrap_or_default();
        let section_names = contents(&file, sections.get(usize::from(header.e_shstrndx)));
        let (constants, symbols) = Default::default();
        Some(Self {
            file,
            context,
            machine: header.e_machine,
            segments,
            sections,
            section_names,
            constants,
            symbols,
        })
    }

    fn section(&self, name: &str) -> Vec<u8> {
        let is_it = |it: &&SectionHeader| string_at(&self.section_names, it.sh_name) == name;
        contents(&self.file, self.sections.iter().find(is_it))
    }

    fn segment(&self, kind: u32) -> Option<Vec<u8>> {
        let segment = self.segments.iter().find(|it| it.p_type == kind)?;
        read_at(&self.file, segment.p_offset, segment.p_filesz)
    }

    /// The dynamic loader that starts it.
    pub(super) fn interpreter(&self) -> Option<String> {
        Some(string_at(&self.segment(PT_INTERP)?, 0).into())
    }

    /// The read-only data, which holds its strings.
    pub(in crate::probe) fn constants(&self) -> &[u8] {
        self.constants.get_or_init(|| self.section(".rodata"))
    }

    /// The runs of text among its constants.
    pub(in crate::probe) fn strings(&self) -> impl Iterator<Item = &str> {
        super::strings::all(self.constants()).map(|(_, text)| text)
    }

    /// Whether its strings hold this text.
    pub(in crate::probe) fn mentions(&self, text: &str) -> bool {
        memchr::memmem::find(self.constants(), text.as_bytes()).is_some()
    }

    /// The notes that compilers leave.
    pub(super) fn comments(&self) -> Vec<String> {
        let section = self.section(".comment");
        section
            .split(|&byte| byte == 0)
            .map(|note| String::from_utf8_lossy(note).trim().into())
            .collect()
    }

    /// Whether it asks the loader to run an audit library.
    pub(super) fn names_auditor(&self) -> bool {
        let tags = [dynamic::DT_AUDIT, dynamic::DT_DEPAUDIT];
        !self.dynamic_strings(&tags).is_empty()
    }

    fn dynamic_strings(&self, tags: &[u64]) -> Vec<String> {
        let bytes = self.segment(PT_DYNAMIC).unwrap_or_default();
        let whole = ProgramHeader {
            p_type: PT_DYNAMIC,
            p_filesz: bytes.len() as u64,
            ..ProgramHeader::new()
        };
        let Ok(Some(table)) = Dynamic::parse(&bytes, &[whole], self.context) else {
            return Vec::new();
        };
        let names = self.section(".dynstr");
        let entries = table.dyns.iter().filter(|it| tags.contains(&it.d_tag));
        entries
            .map(|entry| string_at(&names, entry.d_val as usize).into())
            .collect()
    }

    /// Whether it runs code when it is loaded. The compiler gives every file one constructor.
    pub(super) fn has_constructors(&self) -> bool {
        self.section(".init_array").len() > self.context.size()
    }

    /// The libraries that it asks for.
    pub(super) fn needed(&self) -> Vec<String> {
        self.dynamic_strings(&[dynamic::DT_NEEDED])
    }

    pub(super) fn soname(&self) -> Option<String> {
        self.dynamic_strings(&[dynamic::DT_SONAME]).pop()
    }

    /// The folders that it names to the loader: those searched before `LD_LIBRARY_PATH`, and after.
    pub(super) fn search_paths(&self) -> (String, String) {
        let after = self.dynamic_strings(&[dynamic::DT_RUNPATH]).join(":");
        match after.is_empty() {
            true => (self.dynamic_strings(&[dynamic::DT_RPATH]).join(":"), after),
            false => (String::new(), after),
        }
    }

    fn table(&self, kind: u32) -> Symbols {
        let section = self.sections.iter().find(|section| section.sh_type == kind);
        let names = section.and_then(|section| self.sections.get(section.sh_link as usize));
        let (bytes, names) = (contents(&self.file, section), contents(&self.file, names));
        let count = bytes.len() / Sym::size(self.context.container);
        let entries = Symtab::parse(&bytes, 0, count, self.context);
        let entries = entries.map(|table| table.to_vec()).unwrap_or_default();
        Symbols { entries, names }
    }

    /// The symbols that the loader sees.
    pub(super) fn symbols(&self) -> &Symbols {
        self.symbols
            .get_or_init(|| self.table(section_header::SHT_DYNSYM))
    }

    /// The symbols that a debugger sees, unless the file is stripped.
    pub(super) fn all_symbols(&self) -> Symbols {
        self.table(section_header::SHT_SYMTAB)
    }

    fn memory(&self, address: u64, length: u64) -> Option<Vec<u8>> {
        let mut loaded = self.segments.iter().filter(|it| it.p_type == PT_LOAD);
        loaded.find_map(|segment| {
            let within = address.checked_sub(segment.p_vaddr)?;
            let offset = segment.p_offset.checked_add(within);
            read_at(
                &self.file,
                offset.filter(|_| within < segment.p_filesz)?,
                length,
            )
        })
    }

    fn string(&self, address: u64) -> Option<String> {
        Some(string_at(&self.memory(address, 16 << 10)?, 0).trim().into())
    }

    /// The text of an exported array of characters.
    pub(super) fn text_of(&self, symbol: &str) -> Option<String> {
        self.string(self.symbols().definition(symbol)?.st_value)
            .filter(|text| !text.is_empty())
    }

    /// The strings that the last `count` words of an exported structure point to. 64-bit files only.
    pub(super) fn trailing_strings(&self, symbol: &str, count: u64) -> Option<Vec<String>> {
        let symbol = self.symbols().definition(symbol)?;
        let before = symbol.st_size.checked_sub(count * 8)?;
        let start = symbol.st_value.checked_add(before)?;
        let stored = self
            .memory(start, count * 8)
            .filter(|_| self.context.is_big())?;
        let words = stored.as_chunks().0.iter().copied();
        let mut pointers: Vec<_> = words.map(u64::from_ne_bytes).collect();
        let bytes = self.section(".rela.dyn");
        for relocation in &RelocSection::parse(&bytes, 0, bytes.len(), true, self.context).ok()? {
            if let Some(at) = relocation.r_offset.checked_sub(start)
                && let Some((slot, addend)) =
                    pointers.get_mut(at as usize / 8).zip(relocation.r_addend)
            {
                *slot = addend.cast_unsigned();
            }
        }
        pointers.into_iter().map(|it| self.string(it)).collect()
    }
}

impl Symbols {
    fn find(&self, name: &str, defined: bool) -> Option<&Sym> {
        // Looking for the text first spares a pass over the table for each absent name.
        let text = [name.as_bytes(), &[0]].concat();
        let mut places = memchr::memmem::find_iter(&self.names, &text);
        places.find_map(|place| self.entries(defined).find(|entry| entry.st_name == place))
    }

    /// What is defined, or else what is imported.
    fn entries(&self, defined: bool) -> impl Iterator<Item = &Sym> {
        self.entries
            .iter()
            .filter(move |it| (it.st_shndx != 0) == defined)
    }

    fn definition(&self, name: &str) -> Option<&Sym> {
        self.find(name, true)
    }

    pub(super) fn defines(&self, name: &str) -> bool {
        self.definition(name).is_some()
    }

    pub(super) fn imports(&self, name: &str) -> bool {
        self.find(name, false).is_some()
    }

    /// The names of what is defined, or else of what is imported.
    pub(super) fn names(&self, defined: bool) -> impl Iterator<Item = &str> {
        self.entries(defined)
            .map(|entry| string_at(&self.names, entry.st_name))
    }
}

#[cfg(test)]
mod tests {
    use proptest::sample::select;

    use super::*;

    #[test]
    fn a_damaged_file_never_panics() {
        let sound = std::fs::read("/bin/true").unwrap();
        let needed = Elf::open("/bin/true").unwrap().needed();
        assert!(needed.iter().any(|name| name.starts_with("libc.")));
        let file = tempfile::NamedTempFile::new().unwrap();
        let damage =
            proptest::collection::vec((-2048..2048_isize, select(vec![0, 1, 0x7f, 0xff])), 30);
        crate::property::check(400, damage, |damage| {
            let mut bytes = sound.clone();
            for (at, byte) in damage {
                // The headers are at both ends.
                bytes[at.rem_euclid(sound.len().cast_signed()).cast_unsigned()] = byte;
            }
            std::fs::write(&file, &bytes).unwrap();
            let Some(elf) = Elf::open(file.path()) else {
                return;
            };
            let _ = (elf.interpreter(), elf.needed(), elf.search_paths());
            let _ = (elf.comments(), elf.mentions("x"), elf.text_of("stdout"));
            elf.trailing_strings("stdout", 1);
            let _ = elf.symbols().names(false).count();
        });
    }
}
