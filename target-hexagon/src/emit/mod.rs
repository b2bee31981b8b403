//! From packets to assembly text or an ELF object.
//!
//! A function, and the module's data, first become a listing: labels, packets, data and facts about symbols.
//! Inline assembly is parsed into the same. A listing is relaxed once, and then either printed or assembled, so
//! the two outputs cannot drift apart. Functions do this independently, and [`module`] joins them.

mod align;
mod assemble;
mod dwarf;
mod elf;
mod function;
mod globals;
mod inline;
mod listing;
mod parse;
mod relax;
mod relocation;
mod text;
mod unwind;

use hexweave_mir::cfg::Block;
use hexweave_mir::diagnostic::Diagnostic;
use hexweave_mir::ir::{Global, Loc, Module};
use hexweave_mir::machine::MachineFunction;

use crate::Hexagon;
use assemble::Assembled;
use listing::{Listing, Section};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    #[default]
    Assembly,
    Object,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Settings {
    pub format: Format,
    /// Give each function a section of its own.
    pub function_sections: bool,
    pub data_sections: bool,
}

enum Output {
    Text(String),
    Binary(Assembled),
}

/// One function, ready to be joined with the others.
pub struct Fragment {
    global: Global,
    /// The blocks that have a label for other listings to refer to.
    labelled_blocks: Vec<Block>,
    output: Output,
}

fn finish(mut listing: Listing, module: &Module, format: Format) -> Result<Output, Diagnostic> {
    relax::run(&mut listing)?;
    Ok(match format {
        Format::Assembly => Output::Text(text::print(&listing, module)?),
        Format::Object => Output::Binary(assemble::run(listing)?),
    })
}

/// Checks the packets of a function, and prints or encodes it.
pub fn function(
    function: &MachineFunction,
    module: &Module,
    target: &Hexagon,
    settings: &Settings,
) -> Result<Fragment, Diagnostic> {
    let listing = function::list(function, module, target, settings)?;
    let labelled_blocks =
        function.layout.iter().copied().filter(|&block| function.blocks[block].address_taken).collect();
    Ok(Fragment { global: function.global, labelled_blocks, output: finish(listing, module, settings.format)? })
}

fn module_assembly(module: &Module, target: &Hexagon) -> Result<Listing, Diagnostic> {
    let (mut listing, mut scope) = (Listing::new("asm"), parse::Scope::default());
    let text = listing.switch_to(Section::named(".text"));
    parse::append(&mut listing, &mut scope, text, &module.assembly, Loc::default(), target)?;
    scope.close().map_err(Diagnostic::new)?;
    Ok(listing)
}

/// The output file: the functions in the order given, and the module's data.
pub fn module(
    module: &Module,
    functions: Vec<Fragment>,
    target: &Hexagon,
    settings: &Settings,
) -> Result<Vec<u8>, Diagnostic> {
    // Module-level assembly has no position in the input.
    let head = module_assembly(module, target).and_then(|listing| finish(listing, module, settings.format));
    let head = head.map_err(|error| Diagnostic::new(error.message))?;
    let debug = finish(dwarf::list(module, &functions)?, module, settings.format)?;
    let data = finish(globals::list(module, &functions, target, settings)?, module, settings.format)?;
    let outputs = [head].into_iter().chain(functions.into_iter().map(|function| function.output)).chain([data, debug]);
    let (mut source, mut binaries) = (String::new(), Vec::new());
    if settings.format == Format::Assembly {
        source = text::preamble(module, target);
    }
    for output in outputs {
        match (output, settings.format) {
            (Output::Text(text), Format::Assembly) => source += &text,
            (Output::Binary(binary), Format::Object) => binaries.push(binary),
            _ => return Err(Diagnostic::new("a function was emitted in another format than its module")),
        }
    }
    match settings.format {
        Format::Assembly => Ok(source.into_bytes()),
        Format::Object => elf::write(binaries, module, target),
    }
}
