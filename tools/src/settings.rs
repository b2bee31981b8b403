//! What a caller can choose.

use hexweave_hexagon::{Hexagon, emit};
use hexweave_mir::context::Options;
use hexweave_mir::diagnostic::Diagnostic;
use hexweave_mir::ir::{FunctionAttributes, Module};

/// The default compiles for speed to assembly text, for the processor that the input names.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub options: Options,
    pub target: TargetChoice,
    pub output: emit::Settings,
    pub debugging: Debugging,
    /// How many functions compile at once; 0 for one on each core. The output does not depend on it.
    pub threads: usize,
}

/// Overrides of what the input says about its target, in LLVM's spellings.
#[derive(Clone, Debug, Default)]
pub struct TargetChoice {
    pub triple: Option<String>,
    pub cpu: Option<String>,
    /// Applied after each function's own features.
    pub features: Vec<String>,
    pub position_independent: Option<bool>,
}

impl TargetChoice {
    pub fn resolve(&self, module: &Module, attributes: &FunctionAttributes) -> Result<Hexagon, Diagnostic> {
        let triple = self.triple.as_deref().unwrap_or(&module.triple);
        let cpu = self.cpu.as_deref().or(attributes.cpu.as_deref()).unwrap_or_default();
        let features: Vec<&str> = attributes.features.iter().chain(&self.features).map(String::as_str).collect();
        let pic = self.position_independent.unwrap_or(module.position_independent);
        let target = Hexagon::new(triple, cpu, &features.join(","), pic)?;
        if has_foreign_layout(module) {
            let layout = &module.data_layout;
            let cause = "Hexagon is little-endian with 32-bit pointers";
            return Err(Diagnostic::new(format!("the data layout `{layout}` is another processor's: {cause}")));
        }
        Ok(target)
    }
}

/// Whether the IR was made for another processor.
pub(crate) fn is_foreign(module: &Module) -> bool {
    !module.triple.is_empty() && !module.triple.starts_with("hexagon") || has_foreign_layout(module)
}

fn has_foreign_layout(module: &Module) -> bool {
    module.layout.pointer_bits != 32 || module.layout.big_endian
}

/// Ways to look into the pipeline. What they print goes to standard error.
#[derive(Clone, Debug, Default)]
pub struct Debugging {
    /// Names of passes, or `all`.
    pub print_after: Vec<String>,
    /// Names of optional passes to leave out.
    pub skip: Vec<String>,
    pub verify_each: bool,
    pub time_passes: bool,
}
