//! Seeded affine loop nests, as LLVM IR and as the accesses that running them makes.

use std::fmt::Write;

use fastrand::Rng;

pub const ARRAYS: [&str; 2] = ["a", "b"];

/// Coefficients of 1, `n`, `m`, and each loop's counter.
#[derive(Clone, Debug)]
struct Linear(Vec<i64>);

#[derive(Clone, Debug)]
struct Access {
    array: usize,
    row: Option<Linear>,
    column: Linear,
    skew: i64,
    bytes: i64,
    is_store: bool,
}

#[derive(Clone, Debug)]
enum Item {
    /// From `first` by `step` while short of `end`.
    Loop {
        name: usize,
        first: Linear,
        end: Linear,
        step: i64,
        top_tested: bool,
        body: Vec<Item>,
    },
    /// `value >= 0`, or else `value != 0`.
    If {
        name: usize,
        value: Linear,
        is_order: bool,
        body: Vec<Item>,
    },
    Statement {
        name: usize,
        accesses: Vec<Access>,
    },
}

/// One access of one run.
#[derive(Clone, Debug)]
pub struct Event {
    /// Its block is `s` and this number.
    pub statement: usize,
    pub access: usize,
    /// For each loop around it: the number after `loop` in its header's label, and its trip.
    pub trips: Vec<(usize, i64)>,
    pub array: usize,
    pub offset: i64,
    pub bytes: i64,
    pub is_store: bool,
}

/// The function `@nest(ptr %a, ptr %b, i32 %n, i32 %m, i32 %w)`.
pub struct Nest {
    root: Item,
}

struct Generator<'r> {
    rng: &'r mut Rng,
    names: usize,
    has_rows: bool,
    is_uniform: bool,
    allows_top_tests: bool,
}

impl Generator<'_> {
    fn pick(&mut self, choices: &[i64]) -> i64 {
        choices[self.rng.usize(..choices.len())]
    }

    fn linear(&mut self, depth: usize, constants: &[i64], parameters: &[i64], counters: &[i64]) -> Linear {
        let choices = [constants, parameters, parameters].into_iter().chain(std::iter::repeat_n(counters, depth));
        Linear(choices.map(|each| self.pick(each)).collect())
    }

    fn access(&mut self, depth: usize) -> Access {
        let mut row = self.linear(depth, &[0, 0, 0, 1], &[0], &[0, 1]);
        let mut column = match self.has_rows {
            true => self.linear(depth, &[0, 0, 1, 2], &[0], &[0, 1]),
            false => self.linear(depth, &[0, 0, 1, -1, 3], &[0, 0, 0, 0, 1], &[0, 1, 1, 2, -1, 5]),
        };
        for level in (0..depth).filter(|_| self.is_uniform) {
            (row.0[3 + level], column.0[3 + level]) = (i64::from(level == 0), [i64::from(!self.has_rows), 1, 2][level]);
        }
        let (bytes, skew) = [(4, 0), (4, 0), (4, 0), (4, 0), (4, 0), (1, 3), (2, 2), (8, 0)][self.rng.usize(..8)];
        let (array, is_store) = (self.rng.usize(..2), self.rng.u8(..5) < 2);
        Access { array, row: self.has_rows.then_some(row), column, skew, bytes, is_store }
    }

    fn body(&mut self, depth: usize) -> Vec<Item> {
        (0..self.pick(&[1, 1, 2])).map(|_| self.item(depth)).collect()
    }

    fn item(&mut self, depth: usize) -> Item {
        self.names += 1;
        let name = self.names;
        match self.rng.usize(..8) {
            choice if depth == 0 || depth < 3 && choice + depth < 5 => {
                let low = self.linear(depth, &[0, 0, 1], &[0], &[0, 0, 0, 1]);
                let mut high = self.linear(depth, &[0, 1, 2], &[0], &[0, 0, 0, 1]);
                high.0[self.rng.usize(..3)] += 1;
                high.0[0] += if high.0[1] + high.0[2] == 0 { 2 } else { 0 };
                let step = self.pick(&[1, 1, 1, 1, 2, -1]);
                let (first, end) = if step > 0 { (low, high) } else { (high, low) };
                let top_tested = self.allows_top_tests && self.rng.bool();
                Item::Loop { name, first, end, step, top_tested, body: self.body(depth + 1) }
            }
            7 if self.names < 8 => {
                let value = self.linear(depth, &[-2, -1, 0, 1], &[0, 0, 1, -1], &[0, 1, -1, 2]);
                Item::If { name, value, is_order: self.rng.u8(..3) > 0, body: self.body(depth) }
            }
            _ => Item::Statement { name, accesses: (0..self.rng.usize(1..4)).map(|_| self.access(depth)).collect() },
        }
    }
}

struct Writer {
    text: String,
    values: usize,
    block: String,
    counters: Vec<String>,
    pointer_bits: u32,
}

impl Writer {
    fn line(&mut self, line: &str) {
        let _ = writeln!(self.text, "  {line}");
    }

    fn value(&mut self, computation: &str) -> String {
        self.values += 1;
        self.line(&format!("%v{} = {computation}", self.values));
        format!("%v{}", self.values)
    }

    /// Ends the block with `terminator`, and starts the next.
    fn then(&mut self, terminator: &str, label: &str) {
        self.line(terminator);
        let _ = writeln!(self.text, "{label}:");
        label.clone_into(&mut self.block);
    }

    fn linear(&mut self, linear: &Linear) -> String {
        let names: Vec<String> = ["%n".to_owned(), "%m".to_owned()].into_iter().chain(self.counters.clone()).collect();
        names.iter().zip(&linear.0[1..]).filter(|term| *term.1 != 0).fold(linear.0[0].to_string(), |sum, (name, by)| {
            let term = self.value(&format!("mul nsw i32 {name}, {by}"));
            self.value(&format!("add nsw i32 {term}, {sum}"))
        })
    }

    fn access(&mut self, access: &Access) {
        let mut index = self.linear(&access.column);
        if let Some(row) = &access.row {
            let row = self.linear(row);
            let start = self.value(&format!("mul nsw i32 {row}, %w"));
            index = self.value(&format!("add nsw i32 {start}, {index}"));
        }
        if self.pointer_bits == 64 {
            index = self.value(&format!("sext i32 {index} to i64"));
        }
        let (array, bits) = (ARRAYS[access.array], 8 * access.bytes);
        let element = self.value(&format!("getelementptr inbounds i32, ptr %{array}, i{} {index}", self.pointer_bits));
        let address = self.value(&format!("getelementptr inbounds i8, ptr {element}, i32 {}", access.skew));
        match access.is_store {
            true => self.line(&format!("store i{bits} 1, ptr {address}, align 1")),
            false => drop(self.value(&format!("load i{bits}, ptr {address}, align 1"))),
        }
    }

    fn item(&mut self, item: &Item) {
        match item {
            Item::Statement { name, accesses } => {
                self.then(&format!("br label %s{name}"), &format!("s{name}"));
                accesses.iter().for_each(|access| self.access(access));
            }
            Item::If { name, value, is_order, body } => {
                let value = self.linear(value);
                let test = self.value(&format!("icmp {} i32 {value}, 0", if *is_order { "sge" } else { "ne" }));
                self.then(&format!("br i1 {test}, label %then{name}, label %end{name}"), &format!("then{name}"));
                body.iter().for_each(|item| self.item(item));
                self.then(&format!("br label %end{name}"), &format!("end{name}"));
            }
            Item::Loop { name, first, end, step, top_tested, body } => {
                let (first, end) = (self.linear(first), self.linear(end));
                let predicate = if *step > 0 { "slt" } else { "sgt" };
                let branch = |writer: &mut Self, counter: &str, target: &str, is_tested: bool| {
                    if !is_tested {
                        return format!("br label %{target}{name}");
                    }
                    let test = writer.value(&format!("icmp {predicate} i32 {counter}, {end}"));
                    format!("br i1 {test}, label %{target}{name}, label %end{name}")
                };
                let (before, enter) = (self.block.clone(), branch(self, &first, "loop", !top_tested));
                self.then(&enter, &format!("loop{name}"));
                self.line(&format!("%i{name} = phi i32 [ {first}, %{before} ], [ %next{name}, %latch{name} ]"));
                let start = branch(self, &format!("%i{name}"), "body", *top_tested);
                self.then(&start, &format!("body{name}"));
                self.counters.push(format!("%i{name}"));
                body.iter().for_each(|item| self.item(item));
                self.counters.pop();
                self.then(&format!("br label %latch{name}"), &format!("latch{name}"));
                self.line(&format!("%next{name} = add nsw i32 %i{name}, {step}"));
                let repeat = branch(self, &format!("%next{name}"), "loop", !top_tested);
                self.then(&repeat, &format!("end{name}"));
            }
        }
    }
}

impl Nest {
    pub fn random(rng: &mut Rng, allows_top_tests: bool) -> Self {
        let (has_rows, is_uniform) = (rng.bool(), rng.u8(..3) == 0);
        Self { root: Generator { rng, names: 0, has_rows, is_uniform, allows_top_tests }.item(0) }
    }

    pub fn ir(&self, pointer_bits: u32) -> String {
        let text = format!(
            "target datalayout = \"e-p:{pointer_bits}:{pointer_bits}\"\n\
             define void @nest(ptr %a, ptr %b, i32 %n, i32 %m, i32 %w) {{\nentry:\n"
        );
        let mut writer = Writer { text, values: 0, block: "entry".to_owned(), counters: Vec::new(), pointer_bits };
        writer.item(&self.root);
        writer.text + "  ret void\n}\n"
    }

    /// The accesses in order, for two bounds and a row length.
    pub fn run(&self, [n, m, w]: [i64; 3]) -> Vec<Event> {
        let mut events = Vec::new();
        run(&self.root, &mut vec![1, n, m], &mut Vec::new(), w, &mut events);
        events
    }
}

fn run(item: &Item, values: &mut Vec<i64>, trips: &mut Vec<(usize, i64)>, row_length: i64, events: &mut Vec<Event>) {
    let value = |linear: &Linear| linear.0.iter().zip(values.iter()).map(|(a, b)| a * b).sum::<i64>();
    match item {
        Item::Statement { name, accesses } => events.extend(accesses.iter().enumerate().map(|(access, each)| {
            let offset = 4 * (each.row.as_ref().map_or(0, value) * row_length + value(&each.column)) + each.skew;
            let &Access { array, bytes, is_store, .. } = each;
            Event { statement: *name, access, trips: trips.clone(), array, offset, bytes, is_store }
        })),
        Item::If { value: tested, is_order, body, .. } => {
            if if *is_order { value(tested) >= 0 } else { value(tested) != 0 } {
                body.iter().for_each(|item| run(item, values, trips, row_length, events));
            }
        }
        Item::Loop { name, first, end, step, body, .. } => {
            let (first, end) = (value(first), value(end));
            for trip in (0..).take_while(|trip| (end - first - trip * step) * step > 0) {
                values.push(first + trip * step);
                trips.push((*name, trip));
                body.iter().for_each(|item| run(item, values, trips, row_length, events));
                values.pop();
                trips.pop();
            }
        }
    }
}
