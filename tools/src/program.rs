//! A module with the bodies of its functions, in either IR.

use hexweave_hexagon::isa::INFO;
use hexweave_mir::diagnostic::Diagnostic;
use hexweave_mir::ir::{self, Function, FunctionAttributes, Global, Module, ReadOptions};
use hexweave_mir::machine::{MachineFunction, text};

/// A function before or after instruction selection.
#[derive(Clone, Debug)]
pub enum Body {
    Ssa(Box<Function>),
    Machine(Box<MachineFunction>),
}

impl Body {
    pub fn global(&self) -> Global {
        match self {
            Self::Ssa(function) => function.global,
            Self::Machine(function) => function.global,
        }
    }

    pub fn attributes(&self) -> &FunctionAttributes {
        match self {
            Self::Ssa(function) => &function.attributes,
            Self::Machine(function) => &function.attributes,
        }
    }

    /// Roughly how many instructions it has.
    pub(crate) fn size(&self) -> usize {
        match self {
            Self::Ssa(function) => function.dfg.values.len(),
            Self::Machine(function) => function.classes.len(),
        }
    }

    pub fn print(&self, module: &Module) -> String {
        match self {
            Self::Ssa(function) => ir::print_function(module, function, Some(&INFO)),
            Self::Machine(function) => text::print_function(function, module, &INFO),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Program {
    pub module: Module,
    pub bodies: Vec<Body>,
}

impl Program {
    /// Reads LLVM IR or machine IR. `keep_names` keeps the names of values and blocks, for reports and printing.
    pub fn read(source: &str, keep_names: bool) -> Result<Self, Diagnostic> {
        if text::is_machine_ir(source) {
            let (module, functions) = text::parse(source, &INFO)?;
            return Ok(Self { module, bodies: functions.into_iter().map(Box::new).map(Body::Machine).collect() });
        }
        let (module, functions) = ir::read_with(source, ReadOptions { target: Some(&INFO), names: keep_names })?;
        Ok(Self::new(module, functions))
    }

    pub fn new(module: Module, functions: Vec<Function>) -> Self {
        Self { module, bodies: functions.into_iter().map(Box::new).map(Body::Ssa).collect() }
    }

    /// The text that [`Program::read`] reads.
    pub fn print(self) -> String {
        let (mut functions, mut machine_texts) = (Vec::new(), Vec::new());
        for body in self.bodies {
            match body {
                Body::Ssa(function) => functions.push(*function),
                Body::Machine(_) => machine_texts.push(body.print(&self.module)),
            }
        }
        if machine_texts.is_empty() {
            ir::print_module(&self.module, &functions, Some(&INFO))
        } else {
            machine_texts.join("\n")
        }
    }
}
