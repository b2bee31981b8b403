//! One SCoP as a JSON object.

use hexweave_mir::cfg::Block;
use hexweave_mir::ir::{BinaryOp, Value};
use hexweave_passes::analysis::integer_set::{Affine, Constraint, Set, Space, Tuple, Variable};
use hexweave_passes::analysis::scev::Printer;
use hexweave_passes::analysis::scop::model::{
    AccessKind, Assumption, Dependence, DependenceKind, Direction, Parameter, Scop, Statement,
};
use serde_json::{Value as Json, json};

use super::names::Identifiers;

struct Describer<'a> {
    printer: Printer<'a>,
    scop: &'a Scop,
    parameters: Vec<String>,
    tuples: Vec<String>,
}

pub(super) fn describe(printer: Printer, scop: &Scop) -> Json {
    let mut describer = Describer { printer, scop, parameters: Vec::new(), tuples: Vec::new() };
    let mut identifiers = Identifiers::default();
    let mut meanings = Vec::new();
    for (at, parameter) in scop.parameters.iter().enumerate() {
        let (name, meaning) = match parameter {
            Parameter::Value(value) => (describer.name(*value), printer.value(*value)),
            Parameter::Expression(text) => (format!("p{at}"), text.clone()),
            Parameter::Product(factors) => {
                let factors: Vec<&str> = factors.iter().map(|&at| describer.parameters[at as usize].as_str()).collect();
                (factors.join("_x_"), factors.join(" * "))
            }
        };
        describer.parameters.push(identifiers.make(&name, "p"));
        meanings.push(json!({ "name": describer.parameters[at], "value": meaning }));
    }
    describer.tuples = scop.arrays.iter().map(|array| identifiers.make(&describer.name(array.base), "a")).collect();
    let loops = scop.loops.iter().map(|each| json!({ "header": printer.block(each.header), "boxed": each.boxed }));
    let reductions = scop.reductions.iter().map(|reduction| {
        json!({
            "value": describer.name(reduction.phi),
            "loop": printer.block(reduction.header),
            "operator": operator(reduction.operator),
            "reorderable": reduction.reorderable,
        })
    });
    json!({
        "function": printer.module.globals[printer.function.global].name,
        "entry": describer.label(scop.entry),
        "exit": describer.label(scop.exit),
        "loops": Json::from_iter(loops),
        "parameters": meanings,
        "arrays": Json::from_iter((0..scop.arrays.len()).map(|at| describer.array(at))),
        "invariant_loads": Json::from_iter((0..scop.invariant_loads.len()).map(|at| describer.invariant_load(at))),
        "statements": Json::from_iter((0..scop.statements.len()).map(|at| describer.statement(at))),
        "reductions": Json::from_iter(reductions),
        "assumptions": Json::from_iter(scop.assumptions.iter().map(|each| describer.assumption(each))),
        "dependences": Json::from_iter(scop.dependences.iter().map(|each| describer.dependence(each))),
    })
}

fn operator(op: BinaryOp) -> String {
    format!("{op:?}").to_lowercase()
}

fn direction(direction: &Direction) -> &'static str {
    match (direction.forward, direction.same, direction.backward) {
        (true, false, false) => "<",
        (false, true, false) => "=",
        (false, false, true) => ">",
        (true, true, false) => "<=",
        (false, true, true) => ">=",
        (true, false, true) => "<>",
        _ => "*",
    }
}

impl Describer<'_> {
    /// A value's name in the input, without its sigil.
    fn name(&self, value: Value) -> String {
        let given = self.printer.function.names.get(&value).map(|name| name.to_string());
        given.unwrap_or_else(|| self.printer.name(value).trim_start_matches('%').to_owned())
    }

    /// A block's label, or that of the block that it leads to if canonical form added it.
    fn label(&self, block: Block) -> String {
        let function = self.printer.function;
        let onwards = std::iter::successors(Some(block), |&block| function.cfg.succs(block).first().copied());
        self.printer.block(onwards.take(4).find(|&block| function.dfg.blocks[block].name.is_some()).unwrap_or(block))
    }

    fn print(&self, set: &Set, input: Option<(&str, usize)>, output: Option<(&str, usize)>) -> String {
        let [input, output] = [input, output].map(|tuple| tuple.map(|(name, dimensions)| Tuple { name, dimensions }));
        Space { parameters: &self.parameters, input, output }.print(set)
    }

    fn elements(&self, array: usize) -> Option<(&str, usize)> {
        Some((&self.tuples[array], self.scop.arrays[array].sizes.len() + 1))
    }

    fn array(&self, at: usize) -> Json {
        let (array, space) = (&self.scop.arrays[at], Space { parameters: &self.parameters, input: None, output: None });
        let sizes = array.sizes.iter().map(|size| Json::from(space.expression(size)));
        json!({
            "name": self.name(array.base),
            "tuple": self.tuples[at],
            "origin": array.origin,
            "element_size": array.element_bytes,
            "sizes": Json::from_iter(std::iter::once(Json::Null).chain(sizes)),
        })
    }

    fn invariant_load(&self, at: usize) -> Json {
        let (class, name) = (&self.scop.invariant_loads[at], format!("L{at}"));
        json!({
            "name": name,
            "value": self.name(class.value),
            "loads": Json::from_iter(class.loads.iter().map(|&load| self.name(load))),
            "array": self.name(self.scop.arrays[class.array].base),
            "relation": self.print(&class.relation, Some((&name, 0)), self.elements(class.array)),
            "context": self.print(&class.context, None, None),
            "depends_on": Json::from_iter(class.depends_on.iter().map(|other| format!("L{other}"))),
        })
    }

    /// The times of a statement, padded so that those of all statements compare.
    fn schedule(&self, statement: &Statement) -> (Set, usize) {
        let length = self.scop.statements.iter().map(|each| 2 * each.loops.len() + 1).max().unwrap_or(1);
        let time = |at: usize| match statement.places.get(at / 2) {
            Some(&place) if at.is_multiple_of(2) => Affine::constant(place),
            _ if at / 2 < statement.loops.len() => Variable::Input(at as u32 / 2).into(),
            _ => Affine::default(),
        };
        let times = (0..length).filter_map(|at| Constraint::equal(&Variable::Output(at as u32).into(), &time(at)).ok());
        (times.fold(Set::universe(), |all, time| all.with(&time)), length)
    }

    fn statement(&self, at: usize) -> Json {
        let (statement, name) = (&self.scop.statements[at], format!("S{at}"));
        let instances = Some((name.as_str(), statement.loops.len()));
        let accesses = statement.accesses.iter().map(|access| {
            json!({
                "array": self.name(self.scop.arrays[access.array].base),
                "kind": match access.kind {
                    AccessKind::Read => "read",
                    AccessKind::MustWrite => "must_write",
                    AccessKind::MayWrite => "may_write",
                },
                "relation": self.print(&access.relation, instances, self.elements(access.array)),
                "exact": access.exact,
                "reduction": access.reduction.map(operator),
            })
        });
        let blocks =
            statement.blocks.iter().filter_map(|&block| self.printer.function.dfg.blocks[block].name.as_deref());
        let (schedule, length) = self.schedule(statement);
        json!({
            "name": name,
            "blocks": Json::from_iter(blocks),
            "boxed": statement.boxed,
            "loops": Json::from_iter(statement.loops.iter().map(|&header| self.printer.block(header))),
            "domain": self.print(&statement.domain, instances, None),
            "schedule": self.print(&schedule, instances, Some(("", length))),
            "accesses": Json::from_iter(accesses),
        })
    }

    fn assumption(&self, assumption: &Assumption) -> Json {
        let (kind, about, violated) = match assumption {
            Assumption::NoWrap(set) => ("no_wrap", Vec::new(), Some(set)),
            Assumption::InRange(array, set) => ("in_range", vec![self.tuples[*array].clone()], Some(set)),
            Assumption::NotOverwritten(class, set) => ("not_overwritten", vec![format!("L{class}")], Some(set)),
            Assumption::NoOverlap(a, b) => ("no_overlap", vec![self.tuples[*a].clone(), self.tuples[*b].clone()], None),
        };
        json!({ "kind": kind, "about": about, "violated_when": violated.map(|set| self.print(set, None, None)) })
    }

    fn dependence(&self, dependence: &Dependence) -> Json {
        let [source, sink] =
            [dependence.source.0, dependence.sink.0].map(|at| (format!("S{at}"), &self.scop.statements[at]));
        let array = source.1.accesses[dependence.source.1].array;
        let tuples = [&source, &sink].map(|(name, statement)| Some((name.as_str(), statement.loops.len())));
        json!({
            "kind": match dependence.kind {
                DependenceKind::Flow => "flow",
                DependenceKind::Anti => "anti",
                DependenceKind::Output => "output",
            },
            "array": self.name(self.scop.arrays[array].base),
            "source": source.0,
            "source_access": dependence.source.1,
            "sink": sink.0,
            "sink_access": dependence.sink.1,
            "relation": self.print(&dependence.relation, tuples[0], tuples[1]),
            "direction": Json::from_iter(dependence.directions.iter().map(direction)),
            "distance": Json::from_iter(dependence.directions.iter().map(|direction| direction.distance)),
            "reduction": dependence.reduction,
            "decided": dependence.decided,
        })
    }
}
