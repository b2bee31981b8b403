//! The loop report as one self-contained page.

mod graph;
mod listing;
mod schedule;

use maud::{DOCTYPE, Markup, PreEscaped, html};

pub use listing::Source;

use crate::Program;
use crate::loops::{self, SourceLoop};

/// A loop with the number that the page gives it.
type Numbered<'a> = (usize, &'a SourceLoop);

pub fn page(title: &str, program: &Program, report: &[SourceLoop], source: Source) -> String {
    let numbered: Vec<Numbered> = (1..).zip(report).collect();
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "Loops of " (title) }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                h1 { "Loops of " (title) }
                @if report.is_empty() { p { "There are no loops." } }
                @for loops in numbered.chunk_by(|a, b| a.1.function == b.1.function) {
                    (function(program, loops, source))
                }
            }
        }
    };
    page.into_string()
}

fn function(program: &Program, loops: &[Numbered], source: Source) -> Markup {
    let (module, name) = (&program.module, &loops[0].1.function);
    let body = program.bodies.iter().find(|body| module.globals[body.global()].name == *name);
    html! {
        section.function {
            h2 { (name) }
            @if let Some(body) = body {
                div.overview {
                    div.listings { (listing::draw(body, module, loops, source)) }
                    (graph::draw(body, module, loops))
                }
            }
            @for &(number, each) in loops { (card(number, each)) }
        }
    }
}

fn badge(number: usize) -> Markup {
    html! { a.badge href={ "#loop" (number) } { "L" (number) } }
}

/// The reason for each optimisation that a loop missed.
fn missed(each: &SourceLoop) -> Vec<String> {
    let mut reasons: Vec<String> =
        each.remarks.iter().filter(|remark| !remark.applied).map(|remark| remark.text.clone()).collect();
    for report in each.compiled.iter().flatten().map(|copy| &copy.report) {
        let role = loops::role_name(report.facts.role);
        reasons.extend(report.hardware.as_ref().err().map(|why| format!("{role} loop: no hardware loop: {why}")));
        reasons.extend(
            report
                .pipeline
                .iter()
                .filter_map(|pipeline| pipeline.as_ref().err())
                .map(|why| format!("{role} loop: not pipelined: {why}")),
        );
    }
    reasons.dedup();
    reasons
}

fn card(number: usize, each: &SourceLoop) -> Markup {
    let missed = missed(each);
    html! {
        article.loop id={ "loop" (number) } {
            h3 {
                (badge(number)) " %" (each.header) ", depth " (each.summary.depth)
                @if let Some((file, line)) = &each.position { ", at " (file) ":" (line) }
            }
            table.facts {
                @for (label, value) in loops::rows(each) { tr { th { (label) } td { (value) } } }
            }
            @if !missed.is_empty() {
                div.missed { h4 { "Missed" } ul { @for reason in missed { li { (reason) } } } }
            }
            @for copy in each.compiled.iter().flatten() {
                @if let Some(Ok(pipeline)) = &copy.report.pipeline {
                    (schedule::draw(loops::role_name(copy.report.facts.role), pipeline))
                }
            }
        }
    }
}
