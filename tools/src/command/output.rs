//! Writes an output file whole or not at all.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::error::{Error, Result};

/// Writes to standard output if there is no path, or it is `-`. A closed pipe is no error.
pub fn write(path: Option<&Path>, bytes: &[u8]) -> Result<()> {
    let path = path.filter(|path| *path != Path::new("-"));
    let written = match path {
        Some(path) => replace(path, bytes),
        None => io::stdout().write_all(bytes).and_then(|()| io::stdout().flush()),
    };
    match written {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(Error::about(path.unwrap_or(Path::new("standard output")), format!("cannot write: {error}")))
        }
        _ => Ok(()),
    }
}

fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let existing = fs::metadata(path).ok();
    // Devices and pipes, such as /dev/null, must stay what they are.
    if existing.as_ref().is_some_and(|metadata| !metadata.is_file()) {
        return fs::write(path, bytes);
    }
    let path = if existing.is_some() { fs::canonicalize(path)? } else { std::path::absolute(path)? };
    let permissions = existing.map_or(Permissions::from_mode(0o666), |metadata| metadata.permissions());
    let folder = path.parent().unwrap_or(&path);
    let mut file = tempfile::Builder::new().prefix(".hexweave").permissions(permissions).tempfile_in(folder)?;
    file.write_all(bytes)?;
    file.persist(&path)?;
    Ok(())
}
