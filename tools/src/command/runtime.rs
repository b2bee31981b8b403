//! The small C library that ships inside the command.

use std::fs;
use std::path::{Path, PathBuf};

use hexweave_hexagon::emit::{self, Format};
use object::Object;
use tempfile::TempDir;

use super::error::{Error, Result};
use super::input::{FrontEnd, Input};
use crate::{Settings, TargetChoice};

macro_rules! embedded {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!(concat!("../../runtime/", $name)))),*] };
}

const FILES: &[(&str, &str)] = embedded![
    "include/alloca.h",
    "include/assert.h",
    "include/ctype.h",
    "include/errno.h",
    "include/inttypes.h",
    "include/math.h",
    "include/stdio.h",
    "include/stdlib.h",
    "include/string.h",
    "arithmetic.c",
    "files.c",
    "format.c",
    "heap.c",
    "math.c",
    "runtime.c",
    "scan.c",
    "string.c",
    "system.c",
];

/// Refuses a static executable whose calls only a dynamic loader could bind. lld makes one from position-independent
/// code that uses thread-local variables.
pub fn check_startable(executable: &Path) -> Result<()> {
    let bytes = fs::read(executable).map_err(|cause| Error::about(executable, cause))?;
    let has = |section| object::File::parse(&*bytes).is_ok_and(|file| file.section_by_name(section).is_some());
    if has(".rela.plt") && !has(".dynamic") {
        let cause = "thread-local variables in -fPIC code need a dynamic loader, which a static executable lacks";
        return Err(Error::new(format!("{cause}: compile without -fPIC")));
    }
    Ok(())
}

/// A temporary folder with the runtime's sources and headers, and room for other files.
pub struct Runtime(TempDir);

impl Runtime {
    pub fn unpack() -> Result<Self> {
        let unpacked = tempfile::Builder::new().prefix("hexweave").tempdir().and_then(|folder| {
            fs::create_dir(folder.path().join("include"))?;
            FILES.iter().try_for_each(|(name, text)| fs::write(folder.path().join(name), text))?;
            Ok(Self(folder))
        });
        unpacked.map_err(|cause| Error::new(format!("cannot write to the temporary folder: {cause}")))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: &[u8]) -> Result<PathBuf> {
        let path = self.path(name);
        fs::write(&path, bytes).map_err(|cause| Error::about(&path, cause))?;
        Ok(path)
    }

    /// The runtime as an object for the scalar core of the target.
    pub fn object(&self, target: &TargetChoice) -> Result<PathBuf> {
        if self.path("runtime.o").exists() {
            return Ok(self.path("runtime.o"));
        }
        let target = TargetChoice { triple: target.triple.clone(), cpu: target.cpu.clone(), ..TargetChoice::default() };
        let input =
            Input::load_with(&self.path("runtime.c"), &FrontEnd::default(), &target, &["-O1", "-ffreestanding"])?;
        let output = emit::Settings { format: Format::Object, function_sections: true, data_sections: true };
        let object = crate::compile(&input.text, &Settings { output, ..Settings::default() });
        self.write("runtime.o", &object.map_err(|diagnostic| input.error(&diagnostic))?)
    }

    /// The clang flags that put the runtime's headers in the place of the host's.
    pub fn header_flags(&self) -> [PathBuf; 3] {
        ["-nostdlibinc".into(), "-idirafter".into(), self.path("include")]
    }
}
