//! Random machine functions under high register pressure. The allocator's verifier, the machine IR's verifier and
//! the packet checker judge the results.

use hexweave_tests::{Scratch, hexweave, run};
use std::fmt::Write;

const BACK_END: &str = "clean-machine,allocate,frames,branches,layout,schedule";
const CLASSES: [&str; 6] = ["general", "pair", "predicate", "vector", "vector_pair", "vector_predicate"];
const GENERAL: usize = 0;
const PAIR: usize = 1;
const PREDICATE: usize = 2;
const VECTOR: usize = 3;
const VECTOR_PAIR: usize = 4;
const VECTOR_PREDICATE: usize = 5;

/// The class of the result, then the text: a digit after `?` is an operand of that class.
const OPERATIONS: [(usize, &str); 21] = [
    (GENERAL, "A2_add ?0, ?0"),
    (GENERAL, "A2_tfrsi #77"),
    (GENERAL, "M2_maci ?0, ?0, ?0"),
    (GENERAL, "C2_mux ?2, ?0, ?0"),
    (GENERAL, "A2_paddt ?2, ?0, ?0, tied(0) ?0"),
    (GENERAL, "COPY ?0"),
    (GENERAL, "V6_extractw ?3, ?0"),
    (PAIR, "PAIR ?0, ?0"),
    (PAIR, "A2_addp ?1, ?1"),
    (PAIR, "M2_vrmac_s0 ?1, ?1, ?1"),
    (PAIR, "UNDEF"),
    (PREDICATE, "C2_cmpgt ?0, ?0"),
    (PREDICATE, "C2_and ?2, ?2"),
    (VECTOR, "V6_vaddw ?3, ?3"),
    (VECTOR, "V6_valignb ?3, ?3, ?0"),
    (VECTOR, "V6_vmux ?5, ?3, ?3"),
    (VECTOR, "V6_vL32b_ai ?0, #0"),
    (VECTOR_PAIR, "PAIR ?3, ?3"),
    (VECTOR_PAIR, "V6_vmpyhv_acc ?4, ?3, ?3"),
    (VECTOR_PAIR, "V6_vshuffvdd ?3, ?3, ?0"),
    (VECTOR_PREDICATE, "V6_vgtw ?3, ?3"),
];

/// The live value of each variable, by class.
type Variables = Vec<Vec<String>>;

struct Generator {
    random: fastrand::Rng,
    text: String,
    variables: Variables,
    registers: u32,
    blocks: u32,
    block: u32,
}

impl Generator {
    fn line(&mut self, line: &str) {
        writeln!(self.text, "  {line}").unwrap();
    }

    fn fresh(&mut self) -> String {
        self.registers += 1;
        format!("%{}", self.registers)
    }

    fn new_block(&mut self) -> u32 {
        self.blocks += 1;
        self.blocks
    }

    fn open(&mut self, block: u32) {
        self.block = block;
        writeln!(self.text, "block{block}:").unwrap();
    }

    fn operand(&mut self, class: usize) -> String {
        let is_half = matches!(class, GENERAL | VECTOR) && self.random.u8(..4) == 0;
        let choices = &self.variables[class + usize::from(is_half)];
        let suffix = if is_half { [".lo", ".hi"][self.random.usize(..2)] } else { "" };
        format!("{}{suffix}", choices[self.random.usize(..choices.len())])
    }

    fn assign(&mut self, class: usize, template: &str) {
        let mut pieces = template.split('?');
        let mut text = pieces.next().unwrap().to_owned();
        for piece in pieces {
            text += &(self.operand(piece[..1].parse().unwrap()) + &piece[1..]);
        }
        let (result, variable) = (self.fresh(), self.random.usize(..self.variables[class].len()));
        self.line(&format!("{result}:{} = {text}", CLASSES[class]));
        self.variables[class][variable] = result;
    }

    fn each_variable(&self) -> Vec<(usize, usize)> {
        (0..CLASSES.len()).flat_map(|class| (0..self.variables[class].len()).map(move |index| (class, index))).collect()
    }

    fn statements(&mut self, depth: u32) {
        for _ in 0..self.random.u32(1..12) {
            match self.random.u32(..if depth == 0 { 30 } else { 36 }) {
                0 => {
                    let (result, arguments) = (self.fresh(), [GENERAL, GENERAL, PAIR].map(|class| self.operand(class)));
                    let [first, second, third] = arguments;
                    self.line(&format!(
                        "J2_call runtime @callee, {first}(r0), {second}(r1), {third}(r3:2), def {result}:pair(r1:0)"
                    ));
                    self.variables[PAIR][0] = result;
                }
                1..30 => {
                    let (class, template) = OPERATIONS[self.random.usize(..OPERATIONS.len())];
                    self.assign(class, template);
                }
                30..33 => self.conditional(depth - 1),
                _ => self.repeat(depth - 1),
            }
        }
    }

    fn conditional(&mut self, depth: u32) {
        let (head, side, join, before) = (self.block, self.new_block(), self.new_block(), self.variables.clone());
        let condition = self.operand(PREDICATE);
        self.line(&format!("branch {condition}, block{side}, block{join}"));
        self.open(side);
        self.statements(depth);
        let last = self.block;
        self.line(&format!("jump block{join}"));
        self.open(join);
        for (class, index) in self.each_variable() {
            let (old, new, phi) = (&before[class][index], self.variables[class][index].clone(), self.fresh());
            if *old != new {
                self.line(&format!("{phi}:{} = phi [{old}, block{head}], [{new}, block{last}]", CLASSES[class]));
                self.variables[class][index] = phi;
            }
        }
    }

    fn repeat(&mut self, depth: u32) {
        let (entry, header, exit, before) = (self.block, self.new_block(), self.new_block(), self.variables.clone());
        let is_counted = depth == 0;
        if is_counted {
            self.line(&format!("J2_loop0i block{header}, #5"));
        }
        self.line(&format!("jump block{header}"));
        self.open(header);
        let start = self.text.len();
        self.each_variable().into_iter().for_each(|(class, index)| self.variables[class][index] = self.fresh());
        let phis = self.variables.clone();
        self.statements(depth);
        // A rotation makes cycles of moves.
        let rotated = self.random.usize(..2 * CLASSES.len());
        self.variables.get_mut(rotated).into_iter().for_each(|values| values.rotate_left(1));
        let phi = |(class, index): (usize, usize)| {
            let [dest, first, next] = [&phis, &before, &self.variables].map(|values| &values[class][index]);
            format!("  {dest}:{} = phi [{first}, block{entry}], [{next}, block{}]\n", CLASSES[class], self.block)
        };
        let phis: String = self.each_variable().into_iter().map(phi).collect();
        self.text.insert_str(start, &phis);
        let test = if is_counted { "endloop 0".to_owned() } else { format!("branch {}", self.operand(PREDICATE)) };
        self.line(&format!("{test}, block{header}, block{exit}"));
        self.open(exit);
    }
}

fn function(seed: u64) -> String {
    let random = fastrand::Rng::with_seed(seed);
    let text = format!(
        "machine @f{seed} ssa {{\n  features \"+hvxv67,+hvx-length128b\"\nblock0:\n  %0:general(r0) = ARGUMENTS\n"
    );
    let mut generator = Generator { random, text, variables: Vec::new(), registers: 0, blocks: 0, block: 0 };
    let starts = ["L2_loadri_io %0, #0", "L2_loadrd_io %0, #0", "C2_tfrrp %0", "V6_vL32b_ai %0, #0"];
    let crowding = generator.random.usize(1..5);
    for (class, most) in [7, 3, 2, 6, 3, 2].into_iter().enumerate() {
        let values: Vec<String> = (0..generator.random.usize(1..=most * crowding)).map(|_| generator.fresh()).collect();
        for value in &values {
            let start = match class {
                VECTOR_PAIR => format!("V6_vzb {}", generator.variables[VECTOR][0]),
                VECTOR_PREDICATE => "V6_pred_scalar2 %0".to_owned(),
                _ => starts[class].to_owned(),
            };
            generator.line(&format!("{value}:{} = {start}", CLASSES[class]));
        }
        generator.variables.push(values);
    }
    generator.statements(2);
    for (class, index) in generator.each_variable() {
        let value = &generator.variables[class][index];
        let vector = &generator.variables[VECTOR][0];
        generator.line(&match class {
            GENERAL => format!("S2_storeri_io %0, #0, {value}"),
            PAIR => format!("S2_storerd_io %0, #0, {value}"),
            PREDICATE => format!("S2_pstorerit_io {value}, %0, #0, %0"),
            VECTOR => format!("V6_vS32b_ai %0, #0, {value}"),
            VECTOR_PAIR => format!("V6_vS32b_ai %0, #0, {value}.lo\n  V6_vS32b_ai %0, #1, {value}.hi"),
            _ => format!("V6_vS32b_qpred_ai {value}, %0, #0, {vector}"),
        });
    }
    generator.text + "  J2_jumpr r31\n}\n"
}

#[test]
fn random_functions_pass_every_verifier() {
    let scratch = Scratch::new();
    for level in ["-O0", "-O3"] {
        let input = scratch.write("random.mir", (0..60).map(function).collect::<String>());
        let packets = run(hexweave().args(["opt", level, "--verify-each", "--passes", BACK_END]).arg(&input));
        assert!(packets.contains("V6_vS32b_ai r29") && packets.contains("S2_storeri_io r29"), "nothing was spilled");
        run(hexweave().arg("compile").arg(scratch.write("packets.mir", packets)).arg("-o").arg(scratch.path("out.o")));
    }
}
