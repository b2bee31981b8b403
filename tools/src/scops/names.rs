//! Makes distinct isl identifiers of the names in the input.

/// isl reads these words, in any case, as its own.
const KEYWORDS: [&str; 19] = [
    "and", "ceil", "ceild", "exists", "false", "floor", "floord", "implies", "infinity", "infty", "map", "max", "min",
    "mod", "nan", "not", "or", "rat", "true",
];

#[derive(Default)]
pub(super) struct Identifiers {
    taken: Vec<String>,
}

impl Identifiers {
    /// `prefix` goes before a name that could not stand alone.
    pub fn make(&mut self, name: &str, prefix: &str) -> String {
        let mut identifier: String =
            name.chars().map(|each| if each.is_ascii_alphanumeric() { each } else { '_' }).collect();
        let numbered = identifier.strip_prefix(['i', 'o', 'e', 'S', 'L']);
        let is_ours = numbered.is_some_and(|number| number.parse::<u32>().is_ok());
        let is_keyword = KEYWORDS.iter().any(|keyword| keyword.eq_ignore_ascii_case(&identifier));
        if is_ours || is_keyword || !identifier.starts_with(|first: char| first.is_ascii_alphabetic()) {
            identifier = format!("{prefix}_{identifier}");
        }
        let stem = identifier.clone();
        for number in 2.. {
            if !self.taken.contains(&identifier) {
                break;
            }
            identifier = format!("{stem}_{number}");
        }
        self.taken.push(identifier.clone());
        identifier
    }
}
