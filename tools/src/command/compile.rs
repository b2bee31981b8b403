//! `hexweave compile`.

use std::path::PathBuf;

use clap::ValueEnum;
use hexweave_hexagon::emit::{self, Format};

use super::error::{Error, Result};
use super::flags::{CodeFlags, DebugFlags};
use super::input::{FrontEnd, Input};
use super::output;
use crate::pipeline::{self, PASSES};
use crate::{Driver, Settings};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum FileType {
    Asm,
    Obj,
}

/// Compile LLVM IR or C to assembly or an ELF object
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hexweave compile fir.c
  hexweave compile fir.ll -o fir.o
  hexweave compile -O2 -mcpu=hexagonv66 -filetype=obj -relocation-model=pic fir.bc -o fir.obj")]
pub struct Arguments {
    /// LLVM IR text, machine IR, a .c file, a .bc file, or - for standard input
    #[arg(default_value = "-")]
    input: PathBuf,
    /// A name that ends in .o gets an object; any other gets assembly [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The kind of output, whatever its name
    #[arg(long, value_name = "KIND")]
    filetype: Option<FileType>,
    /// Give each function a section of its own
    #[arg(long)]
    function_sections: bool,
    /// Give each variable a section of its own
    #[arg(long)]
    data_sections: bool,
    #[command(flatten)]
    front_end: FrontEnd,
    #[command(flatten)]
    code: CodeFlags,
    #[command(flatten)]
    debug: DebugFlags,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let is_named_as_object = arguments.output.as_ref().is_some_and(|path| path.extension() == Some("o".as_ref()));
    let is_object = arguments.filetype.map_or(is_named_as_object, |filetype| filetype == FileType::Obj);
    let output = emit::Settings {
        format: if is_object { Format::Object } else { Format::Assembly },
        function_sections: arguments.function_sections,
        data_sections: arguments.data_sections,
    };
    let mut settings = Settings { output, debugging: arguments.debug.debugging(), ..arguments.code.settings() };
    // Assembly has a comment on each loop.
    settings.options.remarks = !is_object;
    let driver = Driver::new(&settings).map_err(Error::new)?;
    let stop_after = arguments.debug.stop_after.as_deref();
    let early_passes = stop_after.map(|place| pipeline::up_to(PASSES, place)).transpose().map_err(Error::new)?;

    let input = Input::load(&arguments.input, &arguments.front_end, &settings.target)?;
    let keep_names = !is_object || stop_after.is_some() || !settings.debugging.print_after.is_empty();
    let compiled = driver.read(&input.text, keep_names).and_then(|program| match early_passes {
        Some(passes) => Ok(driver.run_pipeline(program, passes)?.print().into_bytes()),
        None => driver.compile(program),
    });
    if let Some(report) = driver.time_report() {
        crate::note(&report);
    }
    output::write(arguments.output.as_deref(), &compiled.map_err(|diagnostic| input.error(&diagnostic))?)
}
