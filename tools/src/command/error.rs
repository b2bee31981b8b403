//! Errors as the user sees them.

use std::fmt::{self, Display};
use std::io::IsTerminal;
use std::path::Path;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use hexweave_mir::diagnostic::Diagnostic;

/// How much of a line is shown on each side of an error.
const SNIPPET_REACH: usize = 200;

/// A finished message.
#[derive(Debug)]
pub struct Error(String);

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub fn new(message: impl Display) -> Self {
        Self::render(Group::with_title(Level::ERROR.primary_title(message.to_string())))
    }

    pub fn about(path: &Path, cause: impl Display) -> Self {
        Self::new(format!("{}: {cause}", path.display()))
    }

    /// Shows the line of `text` at which a diagnostic points.
    pub fn in_text(name: &str, text: &str, diagnostic: &Diagnostic) -> Self {
        let Some(offset) = diagnostic.offset else { return Self::new(format!("{name}: {diagnostic}")) };
        let offset = text.floor_char_boundary(offset as usize);
        let line_start = text[..offset].rfind('\n').map_or(0, |newline| newline + 1);
        let line_end = text[offset..].find(['\r', '\n']).map_or(text.len(), |length| offset + length);
        let line = 1 + text[..line_start].bytes().filter(|&byte| byte == b'\n').count();
        let title = Level::ERROR.primary_title(&diagnostic.message);
        let column = offset - line_start;
        if column > SNIPPET_REACH {
            return Self::render(title.element(Origin::path(name).line(line).char_column(column + 1)));
        }
        let shown = &text[line_start..line_end.min(text.floor_char_boundary(offset + SNIPPET_REACH))];
        let word = shown[column..].find([' ', ',', '(', ')']).unwrap_or(shown.len() - column);
        let snippet = Snippet::source(shown).path(name).line_start(line);
        Self::render(title.element(snippet.annotation(AnnotationKind::Primary.span(column..column + word))))
    }

    fn render(group: Group) -> Self {
        let is_coloured = std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
        Self(if is_coloured { Renderer::styled() } else { Renderer::plain() }.render(&[group]))
    }
}

impl Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}
