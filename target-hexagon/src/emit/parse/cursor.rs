//! Reads the words, strings and expressions of one statement.

use hexweave_mir::machine::{PhysReg, Relocation};

use crate::emit::relocation::SUFFIXES;
use crate::isa::reg;

const MAX_NESTING: u32 = 64;

/// A symbol as it is written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Term {
    Name(String),
    /// `.`
    Here,
    /// `1b`
    Backward(i64),
    /// `1f`
    Forward(i64),
}

/// `plus - minus + number`
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Value {
    pub plus: Option<Term>,
    pub minus: Option<Term>,
    pub number: i64,
    pub relocation: Relocation,
}

impl Value {
    pub fn number(number: i64) -> Self {
        Self { plus: None, minus: None, number, relocation: Relocation::Absolute }
    }

    fn term(term: Term) -> Self {
        Self { plus: Some(term), ..Self::number(0) }
    }

    pub fn as_number(&self) -> Option<i64> {
        (self.plus.is_none() && self.minus.is_none()).then_some(self.number)
    }

    fn negated(self) -> Self {
        Self { plus: self.minus, minus: self.plus, number: self.number.wrapping_neg(), ..self }
    }

    fn added(self, other: Self) -> Option<Self> {
        let only = |a: Option<Term>, b: Option<Term>| (a.is_none() || b.is_none()).then(|| a.or(b));
        let relocation = if self.relocation == Relocation::Absolute { other.relocation } else { self.relocation };
        let number = self.number.wrapping_add(other.number);
        Some(Self { plus: only(self.plus, other.plus)?, minus: only(self.minus, other.minus)?, number, relocation })
    }

    fn combined(self, operator: &str, other: Self) -> Option<Self> {
        match operator {
            "+" => return self.added(other),
            "-" => return self.added(other.negated()),
            _ => {}
        }
        let (a, b) = (self.as_number()?, other.as_number()?);
        let number = match operator {
            "*" => a.wrapping_mul(b),
            "/" => a.checked_div(b)?,
            "%" => a.checked_rem(b)?,
            "<<" => a.checked_shl(b.try_into().ok()?)?,
            ">>" => a.checked_shr(b.try_into().ok()?)?,
            "&" => a & b,
            "|" => a | b,
            _ => a ^ b,
        };
        Some(Self::number(number))
    }
}

/// The operators of the GNU assembler, the loosest first.
const OPERATORS: [&[&str]; 3] = [&["+", "-"], &["|", "&", "^"], &["*", "/", "%", "<<", ">>"]];

/// Gives the number that `.set` has bound to a name.
pub type Constants<'a> = &'a dyn Fn(&str) -> Option<i64>;

#[derive(Clone, Copy)]
pub struct Cursor<'a>(pub &'a str);

impl<'a> Cursor<'a> {
    pub fn rest(&self) -> &'a str {
        self.0.trim_start()
    }

    pub fn is_done(&self) -> bool {
        self.rest().is_empty()
    }

    /// Skips `text`, in either case, if it comes next.
    pub fn eat(&mut self, text: &str) -> bool {
        let split = self.rest().split_at_checked(text.len()).filter(|(head, _)| head.eq_ignore_ascii_case(text));
        split.map(|(_, tail)| self.0 = tail).is_some()
    }

    pub fn expect(&mut self, text: &str) -> Option<()> {
        self.eat(text).then_some(())
    }

    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let rest = self.rest();
        let (head, tail) = rest.split_at(rest.find(|next| !wanted(next)).unwrap_or(rest.len()));
        self.0 = tail;
        head
    }

    pub fn word(&mut self) -> &'a str {
        self.take_while(|next| next.is_alphanumeric() || "_.$".contains(next))
    }

    /// A word or a string.
    pub fn name(&mut self) -> Option<String> {
        match self.rest().starts_with('"') {
            true => String::from_utf8(self.string()?).ok(),
            false => Some(self.word().to_string()).filter(|word| !word.is_empty()),
        }
    }

    /// Section names may hold more than words do.
    pub fn section_name(&mut self) -> Option<String> {
        match self.rest().starts_with('"') {
            true => self.name(),
            false => Some(self.take_while(|next| next != ',' && !next.is_whitespace()).to_string()),
        }
    }

    pub fn register(&mut self) -> Option<PhysReg> {
        let rest = self.rest();
        let end_of_word = |from: usize| from + rest[from..].bytes().take_while(u8::is_ascii_alphanumeric).count();
        let single = end_of_word(0);
        let pair = rest[single..].starts_with(':').then(|| end_of_word(single + 1));
        pair.into_iter().chain([single]).find_map(|end| {
            let found = reg::parse(&rest[..end])?;
            self.0 = &rest[end..];
            Some(found)
        })
    }

    pub fn string(&mut self) -> Option<Vec<u8>> {
        self.expect("\"")?;
        let mut bytes = Vec::new();
        while let Some(next) = self.0.chars().next() {
            self.0 = &self.0[next.len_utf8()..];
            match next {
                '"' => return Some(bytes),
                '\\' => bytes.push(self.escape()?),
                _ => bytes.extend(next.encode_utf8(&mut [0; 4]).bytes()),
            }
        }
        None
    }

    /// What follows a backslash.
    fn escape(&mut self) -> Option<u8> {
        let (radix, digits, most) = self.0.strip_prefix('x').map_or((8, self.0, 3), |digits| (16, digits, 2));
        let count = digits.chars().take(most).take_while(|digit| digit.is_digit(radix)).count();
        if count > 0 {
            self.0 = &digits[count..];
            return u8::from_str_radix(&digits[..count], radix).ok();
        }
        let (letter, rest) = self.0.split_at_checked(1)?;
        self.0 = rest;
        "nrtbf\\\"'".find(letter).map(|index| b"\n\r\t\x08\x0c\\\"'"[index])
    }

    pub fn expression(&mut self, constants: Constants) -> Option<Value> {
        self.binary(0, 0, constants)
    }

    fn binary(&mut self, level: usize, nesting: u32, constants: Constants) -> Option<Value> {
        let Some(operators) = OPERATORS.get(level) else { return self.unary(nesting, constants) };
        let mut value = self.binary(level + 1, nesting, constants)?;
        loop {
            let mut ahead = *self;
            // In `r0<<#2+##table`, the `+` belongs to the instruction.
            let found = operators.iter().find(|operator| ahead.eat(operator));
            let Some(operator) = found.filter(|_| !ahead.rest().starts_with('#')) else { return Some(value) };
            *self = ahead;
            value = value.combined(operator, self.binary(level + 1, nesting, constants)?)?;
        }
    }

    fn unary(&mut self, nesting: u32, constants: Constants) -> Option<Value> {
        let nesting = Some(nesting + 1).filter(|&nesting| nesting <= MAX_NESTING)?;
        if self.eat("-") {
            return Some(self.unary(nesting, constants)?.negated());
        }
        if self.eat("+") {
            return self.unary(nesting, constants);
        }
        if self.eat("~") {
            return Some(Value::number(!self.unary(nesting, constants)?.as_number()?));
        }
        if self.eat("(") {
            return self.binary(0, nesting, constants).filter(|_| self.eat(")"));
        }
        if let [b'\'', character, b'\'', ..] = self.rest().as_bytes() {
            self.0 = &self.rest()[3..];
            return Some(Value::number((*character).into()));
        }
        if self.rest().starts_with(|first: char| first.is_ascii_digit()) {
            return numeral(self.take_while(|next| next.is_ascii_alphanumeric()));
        }
        let name = self.name()?;
        if let Some(number) = constants(&name) {
            return Some(Value::number(number));
        }
        let mut value = Value::term(if name == "." { Term::Here } else { Term::Name(name) });
        if self.eat("@") {
            let suffix = self.word();
            let spelled = |text: &str| text.strip_prefix('@').is_some_and(|text| text.eq_ignore_ascii_case(suffix));
            value.relocation = SUFFIXES.iter().find(|entry| spelled(entry.1))?.0;
        }
        Some(value)
    }
}

fn numeral(text: &str) -> Option<Value> {
    let label = |suffix| text.strip_suffix(suffix)?.parse().ok();
    if let Some(term) = label('b').map(Term::Backward).or_else(|| label('f').map(Term::Forward)) {
        return Some(Value::term(term));
    }
    let (radix, digits) = match text.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &text[2..]),
        [b'0', b'b' | b'B', ..] => (2, &text[2..]),
        [b'0', ..] => (8, text),
        _ => (10, text),
    };
    let digits = digits.trim_end_matches(['u', 'U', 'l', 'L']);
    u64::from_str_radix(digits, radix).ok().map(|number| Value::number(number.cast_signed()))
}
