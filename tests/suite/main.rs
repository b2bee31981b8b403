//! The integration tests. Each other file in this folder is a module; `build.rs` lists them.

hexweave_tests::declare_suite_modules!();
