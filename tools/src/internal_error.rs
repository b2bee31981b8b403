//! Turns a panic into an error that says what the compiler was doing.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};

use hexweave_mir::diagnostic::Diagnostic;

thread_local! {
    static IS_CAUGHT: Cell<bool> = const { Cell::new(false) };
    static PLACE: Cell<String> = const { Cell::new(String::new()) };
}

/// Keeps the panics that [`catch`] reports from being printed twice, unless a backtrace is asked for.
pub(crate) fn quieten_panics() {
    let default_hook = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        PLACE.set(panic.location().map(|place| format!(" ({place})")).unwrap_or_default());
        if !IS_CAUGHT.get() || std::env::var_os("RUST_BACKTRACE").is_some() {
            default_hook(panic);
        }
    }));
}

pub(crate) fn describe(stage: &str, function: Option<&str>, cause: &str) -> Diagnostic {
    let function = function.map(|name| format!(" on function `{name}`")).unwrap_or_default();
    Diagnostic::new(format!("internal error in pass {stage}{function}: {cause}"))
}

pub(crate) fn catch<T>(
    stage: &str,
    function: Option<&str>,
    work: impl FnOnce() -> Result<T, Diagnostic>,
) -> Result<T, Diagnostic> {
    let was_caught = IS_CAUGHT.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    IS_CAUGHT.set(was_caught);
    outcome.unwrap_or_else(|payload| {
        let message = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
        Err(describe(stage, function, &format!("{}{}", message.unwrap_or("panic"), PLACE.take())))
    })
}
