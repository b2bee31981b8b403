//! The integration tests. Each other file in this folder is a module; `build.rs` lists them.

include!(concat!(env!("OUT_DIR"), "/modules.rs"));
