//! Takes the functions of a program through passes, in parallel where that pays.

use std::fmt::Write;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use hexweave_hexagon::isa::INFO;
use hexweave_hexagon::{Hexagon, emit};
use hexweave_mir::context::{Context, OptLevel, Options};
use hexweave_mir::diagnostic::Diagnostic;
use hexweave_mir::ir::{self, FunctionAttributes, Module};
use hexweave_mir::machine::{self, Stage};
use rayon::prelude::{IntoParallelIterator, ParallelIterator};

use crate::loops::LoopComments;
use crate::pipeline::{self, Need, PASSES, Pass, Step};
use crate::{Body, Program, Settings, internal_error};

/// Below this many instructions, starting threads costs more than it saves.
const LEAST_PARALLEL_SIZE: usize = 2000;
/// As much as a main thread has, so that no input compiles on one thread and fails on two.
const THREAD_STACK_BYTES: usize = 8 << 20;

/// Compiles LLVM IR or machine IR to assembly text or an ELF object.
pub fn compile(source: &str, settings: &Settings) -> Result<Vec<u8>, Diagnostic> {
    let driver = Driver::new(settings)?;
    driver.compile(driver.read(source, settings.options.remarks || !settings.debugging.print_after.is_empty())?)
}

pub struct Driver<'a> {
    settings: &'a Settings,
    times: Mutex<Vec<(&'static str, Duration)>>,
}

impl<'a> Driver<'a> {
    pub fn new(settings: &'a Settings) -> Result<Self, Diagnostic> {
        for name in settings.debugging.print_after.iter().filter(|name| *name != "all") {
            pipeline::find(name)?;
        }
        for name in &settings.debugging.skip {
            if pipeline::find(name)?.need == Need::Always {
                return Err(Diagnostic::new(format!("correct code needs the pass `{name}`, so it cannot be skipped")));
            }
        }
        Ok(Self { settings, times: Mutex::default() })
    }

    /// [`Program::read`], timed and guarded like a pass.
    pub fn read(&self, source: &str, keep_names: bool) -> Result<Program, Diagnostic> {
        self.stage("read", None, || Program::read(source, keep_names))
    }

    /// Runs those of `passes` that the optimisation level calls for. Machine IR joins them after selection.
    pub fn run_pipeline(&self, program: Program, passes: &[Pass]) -> Result<Program, Diagnostic> {
        self.transform(program, passes, true)
    }

    /// Runs exactly `passes`.
    pub fn run_passes(&self, program: Program, passes: &[Pass]) -> Result<Program, Diagnostic> {
        self.transform(program, passes, false)
    }

    /// Runs the whole pipeline and returns the output file.
    pub fn compile(&self, program: Program) -> Result<Vec<u8>, Diagnostic> {
        let Program { module, bodies } = program;
        let output = &self.settings.output;
        let compiled = self.for_each(bodies, |mut body| {
            let target = self.settings.target.resolve(&module, body.attributes())?;
            let describe = || Ok(self.settings.options.remarks.then(|| LoopComments::describe(&mut body, &module)));
            let comments = self.stage("describe-loops", None, describe)?;
            self.run_on(&mut body, &module, &target, PASSES, true)?;
            let Body::Machine(function) = &mut body else { unreachable!("the pipeline selects instructions") };
            comments.inspect(|comments| comments.attach(function));
            let name = &module.globals[function.global].name;
            Ok((target, self.stage("emit", Some(name), || emit::function(function, &module, &target, output))?))
        })?;
        let (targets, fragments): (Vec<_>, Vec<_>) = compiled.into_iter().unzip();
        // The file is marked with the newest processor that any of its functions needs.
        let newest = targets.into_iter().reduce(|a, b| Hexagon {
            version: a.version.max(b.version),
            hvx: a.hvx.max(b.hvx),
            audio: a.audio || b.audio,
            ..a
        });
        let target =
            newest.map_or_else(|| self.settings.target.resolve(&module, &FunctionAttributes::default()), Ok)?;
        self.stage("emit-module", None, || emit::module(&module, fragments, &target, output))
    }

    /// The time of each pass so far, summed over functions and threads, if the settings ask for it.
    pub fn time_report(&self) -> Option<String> {
        let mut times = self.times.lock().unwrap_or_else(PoisonError::into_inner).clone();
        times.sort_by_key(|&(_, time)| std::cmp::Reverse(time));
        let total: Duration = times.iter().map(|&(_, time)| time).sum();
        let mut report = String::new();
        for (name, time) in times.into_iter().chain([("total", total)]) {
            let (milliseconds, share) = (time.as_secs_f64() * 1e3, 100.0 * time.div_duration_f64(total));
            let _ = writeln!(report, "{milliseconds:10.3} ms {share:5.1}%  {name}");
        }
        self.settings.debugging.time_passes.then_some(report)
    }

    fn transform(&self, program: Program, passes: &[Pass], by_level: bool) -> Result<Program, Diagnostic> {
        let Program { module, bodies } = program;
        // Passes over the SSA IR also serve IR that was made for another processor.
        let selects = passes.iter().any(|pass| matches!(pass.step, Step::Select(_)));
        let is_foreign = !selects && crate::settings::is_foreign(&module);
        let bodies = self.for_each(bodies, |mut body| {
            let target = if is_foreign {
                Hexagon::default()
            } else {
                self.settings.target.resolve(&module, body.attributes())?
            };
            self.run_on(&mut body, &module, &target, passes, by_level)?;
            Ok(body)
        })?;
        Ok(Program { module, bodies })
    }

    /// The results in order, or the first error in order, whatever the number of threads.
    fn for_each<T: Send>(
        &self,
        bodies: Vec<Body>,
        work: impl Fn(Body) -> Result<T, Diagnostic> + Sync,
    ) -> Result<Vec<T>, Diagnostic> {
        let is_large = bodies.len() > 1 && bodies.iter().map(Body::size).sum::<usize>() >= LEAST_PARALLEL_SIZE;
        if is_large && self.settings.threads != 1 && self.settings.debugging.print_after.is_empty() {
            let builder = rayon::ThreadPoolBuilder::new().stack_size(THREAD_STACK_BYTES);
            if let Ok(pool) = builder.num_threads(self.settings.threads).build() {
                let results: Vec<_> = pool.install(|| bodies.into_par_iter().map(&work).collect());
                return results.into_iter().collect();
            }
        }
        bodies.into_iter().map(work).collect()
    }

    fn run_on(
        &self,
        body: &mut Body,
        module: &Module,
        target: &Hexagon,
        passes: &[Pass],
        by_level: bool,
    ) -> Result<(), Diagnostic> {
        let mut options: Options = self.settings.options.clone();
        options.verify_each |= self.settings.debugging.verify_each;
        if options.opt_level == OptLevel::Speed && body.attributes().optimize_for_size {
            options.opt_level = OptLevel::Size;
        }
        let context = Context { module, target, options: &options };
        let (name, debugging) = (module.globals[body.global()].name.as_str(), &self.settings.debugging);
        if let Body::Machine(function) = body {
            self.stage("verify", Some(name), || machine::verify(function, &INFO))?;
            if by_level && function.stage == Stage::Packets {
                return Ok(());
            }
        }
        for pass in passes {
            let is_past =
                matches!(body, Body::Machine(_)) && !matches!(pass.step, Step::Machine(_) | Step::TargetMachine(_));
            let is_skipped = debugging.skip.iter().any(|skipped| skipped == pass.name);
            if is_skipped || (by_level && (is_past || !pass.need.applies_at(options.opt_level))) {
                continue;
            }
            self.stage(pass.name, Some(name), || run_step(pass, body, target, &context))?;
            if debugging.print_after.iter().any(|printed| printed == pass.name || printed == "all") {
                let text = self.stage("print", Some(name), || Ok(body.print(module)))?;
                crate::note(&format!("; after {}\n{text}\n", pass.name));
            }
            if debugging.verify_each {
                let verified = self.stage("verify", Some(name), || match body {
                    Body::Ssa(function) => ir::verify(module, function),
                    Body::Machine(function) => machine::verify(function, &INFO),
                });
                verified.map_err(|error| internal_error::describe(pass.name, Some(name), &error.message))?;
            }
        }
        Ok(())
    }

    fn stage<T>(
        &self,
        name: &'static str,
        function: Option<&str>,
        work: impl FnOnce() -> Result<T, Diagnostic>,
    ) -> Result<T, Diagnostic> {
        let start = self.settings.debugging.time_passes.then(Instant::now);
        let outcome = internal_error::catch(name, function, work);
        if let Some(time) = start.map(|start| start.elapsed()) {
            let mut times = self.times.lock().unwrap_or_else(PoisonError::into_inner);
            match times.iter_mut().find(|(timed, _)| *timed == name) {
                Some((_, total)) => *total += time,
                None => times.push((name, time)),
            }
        }
        outcome.map_err(|error| match function {
            Some(function) if error.offset.is_none() && !error.message.contains(&format!("`{function}`")) => {
                Diagnostic::new(format!("{} (pass {name} on function `{function}`)", error.message))
            }
            _ => error,
        })
    }
}

fn run_step(pass: &Pass, body: &mut Body, target: &Hexagon, context: &Context) -> Result<(), Diagnostic> {
    match (pass.step, &mut *body) {
        (Step::Ssa(run), Body::Ssa(function)) => run(function, context),
        (Step::TargetSsa(run), Body::Ssa(function)) => run(target, function, context),
        (Step::Select(run), Body::Ssa(function)) => {
            run(target, function, context).map(|selected| *body = Body::Machine(Box::new(selected)))
        }
        (Step::Machine(run), Body::Machine(function)) => run(function, context),
        (Step::TargetMachine(run), Body::Machine(function)) => run(target, function, context),
        (_, Body::Ssa(_)) => Err(Diagnostic::new("this pass works on machine IR: run `select` before it")),
        (_, Body::Machine(_)) => Err(Diagnostic::new("this pass works on LLVM IR, not on machine IR")),
    }
}
