//! The code, symbols and line table of a static Hexagon executable.

use std::fmt;

use gimli::{Dwarf, EndianSlice, LittleEndian};
use object::{Architecture, Object, ObjectKind, ObjectSection, ObjectSymbol, SectionKind, SymbolKind};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SourceLine {
    /// Without its folder.
    pub file: String,
    pub line: u32,
}

impl SourceLine {
    pub(super) fn new(path: &str, line: u32) -> Self {
        Self { file: path.rsplit('/').next().unwrap_or(path).to_owned(), line }
    }
}

impl fmt::Display for SourceLine {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}:{}", self.file, self.line)
    }
}

pub struct Executable {
    /// Each section of code with its address.
    pub(super) code: Vec<(u32, Vec<u8>)>,
    /// By address.
    functions: Vec<(u32, String)>,
    /// By address. A row holds up to the next.
    lines: Vec<(u32, Option<SourceLine>)>,
}

impl Executable {
    pub fn is_one(bytes: &[u8]) -> bool {
        object::File::parse(bytes).is_ok_and(|file| file.kind() != ObjectKind::Relocatable)
    }

    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        let file = object::File::parse(bytes).map_err(|error| error.to_string())?;
        if file.architecture() != Architecture::Hexagon || file.kind() != ObjectKind::Executable {
            return Err("not a static Hexagon executable".into());
        }
        let text = file.sections().filter(|section| section.kind() == SectionKind::Text);
        let code = text.map(|section| Ok((section.address() as u32, section.data()?.to_vec())));
        let code = code.collect::<object::Result<_>>().map_err(|error| error.to_string())?;
        let symbols = file.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.is_definition());
        let mut functions: Vec<_> = symbols
            .map(|symbol| {
                (symbol.address() as u32, String::from_utf8_lossy(symbol.name_bytes().unwrap_or(b"?")).into())
            })
            .collect();
        functions.sort();
        functions.dedup_by_key(|(address, _)| *address);
        let lines = read_lines(&file).map_err(|error| format!("bad debug information: {error}"))?;
        Ok(Self { code, functions, lines })
    }

    /// The start and name of the function around an address.
    pub(super) fn function_at(&self, address: u32) -> (u32, &str) {
        let before = &self.functions[..self.functions.partition_point(|&(start, _)| start <= address)];
        before.last().map_or((0, "(no symbol)"), |(start, name)| (*start, name))
    }

    /// The source lines of the `bytes` of code at an address.
    pub(super) fn lines_at(&self, address: u32, bytes: u32) -> impl Iterator<Item = &SourceLine> {
        let first = self.lines.partition_point(|&(start, _)| start <= address).saturating_sub(1);
        let rows = self.lines[first..].iter().take_while(move |&&(start, _)| start < address.saturating_add(bytes));
        rows.filter_map(|(_, line)| line.as_ref())
    }
}

fn read_lines(file: &object::File) -> gimli::Result<Vec<(u32, Option<SourceLine>)>> {
    let dwarf = Dwarf::load(|id| {
        let bytes = file.section_by_name(id.name()).and_then(|section| section.data().ok());
        gimli::Result::Ok(EndianSlice::new(bytes.unwrap_or_default(), LittleEndian))
    })?;
    let (mut lines, mut headers) = (Vec::new(), dwarf.units());
    while let Some(header) = headers.next()? {
        let unit = dwarf.unit(header)?;
        let Some(mut rows) = unit.line_program.clone().map(|program| program.rows()) else { continue };
        while let Some((header, row)) = rows.next_row()? {
            let source = match (row.file(header), row.line()) {
                (Some(entry), Some(line)) if !row.end_sequence() => {
                    let path = dwarf.attr_string(&unit, entry.path_name())?;
                    Some(SourceLine::new(&path.to_string_lossy(), line.get() as u32))
                }
                _ => None,
            };
            lines.push((row.address() as u32, source));
        }
    }
    // One sequence may end where the next starts.
    lines.sort_by_key(|(address, source)| (*address, source.is_some()));
    Ok(lines)
}
