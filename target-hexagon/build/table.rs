//! Reads the rows of `table/*.txt`. The format is described in `docs/instructions.md`.

pub struct Operand {
    /// `def`, `use`, `new`, `=x` for a use tied to operand x, or empty for an immediate.
    pub role: String,
    /// A register class, or `s`, `u` or `pc` for an immediate.
    pub class: String,
    pub stage: u8,
    pub bypass: u8,
    pub bits: u8,
    pub scale: u8,
    /// `extends`, `always` or empty.
    pub extension: String,
    /// The bits of the word that hold the operand.
    pub mask: u32,
}

pub struct Row {
    pub name: String,
    pub syntax: String,
    pub bits: u32,
    pub fixed_mask: u32,
    pub operands: Vec<Operand>,
    pub kind: String,
    properties: Vec<String>,
}

/// The columns of each line that is not a comment.
pub fn lines(text: &str) -> impl Iterator<Item = Vec<&str>> {
    text.lines().filter(|line| !line.starts_with('#')).map(|line| line.split(" | ").map(str::trim).collect())
}

/// The index of the operand that is written `$letter`.
pub fn operand_index(letter: char) -> usize {
    letter as usize - 'a' as usize
}

fn mask_of(encoding: &str, wanted: impl Fn(char) -> bool) -> u32 {
    encoding.chars().fold(0, |mask, symbol| mask << 1 | u32::from(wanted(symbol)))
}

fn number(text: &str) -> u8 {
    text.parse().unwrap_or_else(|_| panic!("`{text}` in the instruction table is not a small number"))
}

impl Operand {
    fn parse(text: &str, mask: u32) -> Operand {
        let (role, class, extension) = (String::new(), String::new(), String::new());
        let mut operand = Operand { role, class, stage: 0, bypass: 0, bits: 0, scale: 1, extension, mask };
        if let Some((register, timing)) = text.split_once('@') {
            let (role, class) = register.split_once(':').expect("a register operand is ROLE:CLASS@STAGE.BYPASS");
            let (stage, bypass) = timing.split_once('.').expect("timing is STAGE.BYPASS");
            (operand.role, operand.class) = (role.into(), class.into());
            (operand.stage, operand.bypass) = (number(stage), number(bypass));
        } else {
            let (range, extension) = text.split_once(':').unwrap_or((text, ""));
            let (width, scale) = range.split_once('*').unwrap_or((range, "1"));
            let (class, bits) = width.split_at(width.find(|c: char| c.is_ascii_digit()).expect("a width in bits"));
            (operand.class, operand.extension) = (class.into(), extension.into());
            (operand.bits, operand.scale) = (number(bits), number(scale));
            assert_eq!(mask.count_ones(), u32::from(operand.bits), "`{text}` does not match its encoding");
        }
        operand
    }

    pub fn is_register(&self) -> bool {
        !self.role.is_empty()
    }

    pub fn tied_to(&self) -> Option<usize> {
        self.role.strip_prefix('=').and_then(|letter| letter.chars().next()).map(operand_index)
    }
}

impl Row {
    pub fn parse(columns: &[&str]) -> Row {
        let &[name, syntax, encoding, operands, properties] = columns else {
            panic!("the row of {} does not have five columns", columns[0]);
        };
        let operands = operands.split_whitespace().zip('a'..);
        let mut properties = properties.split_whitespace().map(String::from);
        Row {
            name: name.into(),
            syntax: syntax.into(),
            bits: mask_of(encoding, |symbol| symbol == '1'),
            fixed_mask: mask_of(encoding, |symbol| symbol.is_ascii_digit()),
            operands: operands.map(|(text, letter)| Operand::parse(text, mask_of(encoding, |s| s == letter))).collect(),
            kind: properties.next().expect("the properties start with the kind"),
            properties: properties.collect(),
        }
    }

    /// The properties that have no value.
    pub fn flags(&self) -> impl Iterator<Item = &str> {
        self.properties.iter().map(String::as_str).filter(|property| !property.contains('='))
    }

    pub fn has(&self, flag: &str) -> bool {
        self.flags().any(|property| property == flag)
    }

    pub fn value(&self, key: &str) -> Option<&str> {
        self.properties.iter().find_map(|property| property.strip_prefix(key)?.strip_prefix('='))
    }

    /// The registers listed under `reads` or `writes`.
    pub fn implicit(&self, key: &str) -> Vec<&str> {
        self.value(key).map_or(Vec::new(), |list| list.split(',').collect())
    }

    /// The syntax with each register operand replaced by its class and each immediate by nothing.
    pub fn shape(&self) -> String {
        let mut pieces = self.syntax.split('$');
        let mut shape = String::from(pieces.next().unwrap_or_default());
        for piece in pieces {
            let operand = &self.operands[operand_index(piece.chars().next().expect("a letter follows `$`"))];
            shape += if operand.is_register() { &operand.class } else { "" };
            shape += &piece[1..];
        }
        shape
    }
}
