//! A profile as text and as JSON.

use std::fmt::{self, Display, Write};

use serde_json::{Value, json};

use super::{Cost, LoopProfile, Profile, SourceLine};

/// The text leaves out code without source lines that takes a smaller percentage of the cycles.
const LEAST_SHOWN: u64 = 2;

impl Cost {
    fn slots_filled(&self) -> f64 {
        self.instructions as f64 / self.packets.max(1) as f64
    }

    fn json(&self, mut object: Value) -> Value {
        object["cycles"] = self.cycles.into();
        object["packets"] = self.packets.into();
        object["stalls"] = self.stalls.into();
        object["slots_filled"] = self.slots_filled().into();
        object
    }

    fn row(&self, entries: u64) -> String {
        format!("{:12} {:12} {:10} {:5.1} {entries:9}", self.cycles, self.packets, self.stalls, self.slots_filled())
    }
}

fn place(source: Option<&SourceLine>, address: u32) -> String {
    source.map_or_else(|| format!("{address:#x}"), SourceLine::to_string)
}

fn located(source: Option<&SourceLine>, address: u32, mut object: Value) -> Value {
    object["address"] = address.into();
    object["file"] = source.map(|source| source.file.as_str()).into();
    object["line"] = source.map(|source| source.line).into();
    object
}

impl Display for LoopProfile {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (indent, kind) = (2 * self.depth as usize, if self.is_hardware { "hardware loop" } else { "loop" });
        let (place, trips) =
            (place(self.source.as_ref(), self.address), self.trips as f64 / self.entries.max(1) as f64);
        write!(out, "{}  {:indent$}{kind} at {place}: {trips:.1} trips", self.cost.row(self.entries), "")?;
        self.predicted_trips.iter().try_for_each(|predicted| write!(out, " (source loop: {predicted})"))
    }
}

impl Display for Profile {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Cost { cycles, packets, .. } = self.total;
        writeln!(out, "{cycles} cycles in {packets} packets (cycles are modelled, not measured on silicon)")?;
        writeln!(out, "{:>12} {:>12} {:>10} slots   entries  function or loop", "cycles", "packets", "stalls")?;
        for function in self.functions.iter().filter(|function| self.shows(function.cost, function.source.as_ref())) {
            let source = function.source.as_ref().map(|source| format!(" at {source}")).unwrap_or_default();
            writeln!(out, "{}  {}{source}", function.cost.row(function.entries), function.name)?;
            let mut shown = function.loops.iter().filter(|inner| self.shows(inner.cost, inner.source.as_ref()));
            shown.try_for_each(|inner| writeln!(out, "{inner}"))?;
        }
        for fault in &self.faults {
            let (place, function) = (place(fault.source.as_ref(), fault.address), &fault.function);
            let times = if fault.count == 1 { String::new() } else { format!(", {} times", fault.count) };
            writeln!(out, "{place}: silicon would fault in {function}: {}{times}", fault.description)?;
        }
        Ok(())
    }
}

impl Profile {
    /// Whether the text lists a function: all of the user's own, and those of the runtime that matter.
    fn shows(&self, cost: Cost, source: Option<&SourceLine>) -> bool {
        source.is_some() || 100 * cost.cycles >= LEAST_SHOWN * self.total.cycles
    }

    pub fn json(&self) -> Value {
        let functions = self.functions.iter().map(|function| {
            let loops = function.loops.iter().map(|inner| {
                let LoopProfile { depth, is_hardware, entries, trips, predicted_trips, .. } = inner;
                let counts = json!({
                    "depth": depth, "hardware": is_hardware, "entries": entries, "trips": trips,
                    "predicted_trips": predicted_trips,
                });
                inner.cost.json(located(inner.source.as_ref(), inner.address, counts))
            });
            let named = json!({ "name": function.name, "entries": function.entries });
            let mut object = function.cost.json(located(function.source.as_ref(), function.address, named));
            object["loops"] = loops.collect();
            object
        });
        let faults = self.faults.iter().map(|fault| {
            let described =
                json!({ "description": fault.description, "function": fault.function, "count": fault.count });
            located(fault.source.as_ref(), fault.address, described)
        });
        let mut object = self.total.json(json!({ "modelled": true }));
        object["functions"] = functions.collect();
        object["faults"] = faults.collect();
        object
    }

    /// The cycles of each function beside those under clang.
    pub fn beside(&self, clang: &Self) -> String {
        let mut table = format!("{:>12} {:>12} {:>8}  function\n", "hexweave", "clang -O3", "speed-up");
        let shown = self.functions.iter().filter(|function| self.shows(function.cost, function.source.as_ref()));
        let rows = shown.map(|ours| {
            let theirs = clang.functions.iter().find(|theirs| theirs.name == ours.name);
            (ours.cost.cycles, theirs.map(|theirs| theirs.cost.cycles), ours.name.as_str())
        });
        for (ours, theirs, name) in rows.chain([(self.total.cycles, Some(clang.total.cycles), "(the whole program)")]) {
            let _ = match theirs {
                Some(theirs) => writeln!(table, "{ours:12} {theirs:12} {:7.2}x  {name}", theirs as f64 / ours as f64),
                None => writeln!(table, "{ours:12} {:>12} {:8}  {name}", "inlined", ""),
            };
        }
        table
    }
}
