//! One Hexagon processor with its features, its system and its relocation model.

use hexweave_mir::diagnostic::Diagnostic;
use hexweave_mir::ir::{Builder, Value};
use std::str::FromStr;
use target_lexicon::{Architecture, Triple};

const VERSIONS: [u8; 11] = [60, 62, 65, 66, 67, 68, 69, 71, 73, 75, 79];

/// The system that the code runs on. The two pass unnamed arguments differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Environment {
    Musl,
    BareMetal,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hexagon {
    /// The architecture version: 67 for `hexagonv67`.
    pub version: u8,
    /// The version of the 128-byte vector unit, if the code may use it.
    pub hvx: Option<u8>,
    /// The audio extension, with its 32x32 complex multiplies.
    pub audio: bool,
    pub pic: bool,
    pub environment: Environment,
}

impl Default for Hexagon {
    fn default() -> Self {
        Self { version: 67, hvx: None, audio: false, pic: false, environment: Environment::Musl }
    }
}

impl Hexagon {
    /// Takes LLVM's spellings. An empty triple or processor means the default; a later feature overrides an earlier.
    pub fn new(triple: &str, cpu: &str, features: &str, pic: bool) -> Result<Self, Diagnostic> {
        let version = match cpu {
            "" | "generic" => Self::default().version,
            _ => known_version(cpu.trim_start_matches("hexagon"))
                .ok_or_else(|| Diagnostic::new(format!("unknown processor `{cpu}`: use hexagonv60 to hexagonv79")))?,
        };
        let mut target = Self { version, pic, environment: environment(triple)?, ..Self::default() };
        let mut short_vectors = false;
        for feature in features.split(',').filter(|feature| !feature.is_empty()) {
            let (enabled, name) = (!feature.starts_with('-'), feature.trim_start_matches(['+', '-']));
            match name {
                "audio" => target.audio = enabled,
                "hvx" => target.hvx = enabled.then_some(target.hvx.unwrap_or(version)),
                "hvx-length64b" => short_vectors = enabled,
                "hvx-length128b" if enabled => {
                    short_vectors = false;
                    target.hvx = target.hvx.or(Some(version));
                }
                "hvx-qfloat" | "hvx-ieee-fp" if enabled => {
                    return Err(Diagnostic::new(format!("HVX floating point (`{name}`) is not supported")));
                }
                _ if enabled && name.starts_with("reserved-") => {
                    return Err(Diagnostic::new(format!("reserving a register (`{name}`) is not supported")));
                }
                _ => {
                    if let Some(hvx) = name.strip_prefix("hvx").and_then(known_version) {
                        target.hvx = enabled.then_some(hvx);
                    }
                }
            }
        }
        if short_vectors && target.hvx.is_some() {
            return Err(Diagnostic::new("64-byte HVX (`hvx-length64b`) is not supported: use -mhvx-length=128b"));
        }
        Ok(target)
    }
}

/// Reads `v67` or `v67t`.
fn known_version(text: &str) -> Option<u8> {
    let version = text.strip_prefix('v')?.trim_end_matches('t').parse().ok()?;
    VERSIONS.contains(&version).then_some(version)
}

fn environment(triple: &str) -> Result<Environment, Diagnostic> {
    if triple.is_empty() {
        return Ok(Hexagon::default().environment);
    }
    // `target-lexicon` knows neither QuRT nor every spelling of bare metal, so a triple that it rejects is judged
    // by its architecture alone.
    let architecture = triple.split('-').next().and_then(|name| Architecture::from_str(name).ok());
    if architecture != Some(Architecture::Hexagon) {
        return Err(Diagnostic::new(format!("the target `{triple}` is not Hexagon")));
    }
    let is_musl = Triple::from_str(triple).is_ok_and(|parsed| parsed.environment == target_lexicon::Environment::Musl);
    Ok(if is_musl { Environment::Musl } else { Environment::BareMetal })
}

impl hexweave_mir::target::Target for Hexagon {
    fn exchange_blocks(&self, builder: &mut Builder, vectors: [Value; 2], bytes: u32) -> [Value; 2] {
        crate::select::exchange_blocks(builder, vectors, bytes)
    }

    fn vector_bytes(&self) -> Option<u32> {
        self.hvx.map(|_| crate::abi::VECTOR_BYTES)
    }

    fn info(&self) -> &'static hexweave_mir::machine::TargetInfo {
        &crate::isa::INFO
    }
}
