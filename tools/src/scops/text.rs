//! The report as text, made from the JSON so that the two cannot differ.

use hexweave_passes::analysis::scev::Printer;
use hexweave_passes::analysis::scop::model::Rejection;
use serde_json::Value as Json;

/// A string without quotes, but with its control characters escaped; null is `*`.
fn plain(value: &Json) -> String {
    match value {
        Json::String(text) => text.escape_debug().to_string(),
        Json::Array(items) => items.iter().map(plain).collect::<Vec<_>>().join(", "),
        Json::Null => "*".to_owned(),
        other => other.to_string(),
    }
}

fn items(list: &Json) -> &[Json] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// Puts an object's fields in place of their `<names>`. A part in `«»` is kept only if its first field is true, or
/// holds something; a field that is true prints nothing.
fn fill(template: &str, object: &Json) -> String {
    let mut text = String::new();
    for (at, part) in template.split(['«', '»']).enumerate() {
        let pieces: Vec<&str> = part.split(['<', '>']).collect();
        let is_absent = |name: &&str| match &object[name] {
            Json::Array(items) => items.is_empty(),
            other => other.is_null() || other == false || other == 0,
        };
        if at % 2 == 0 || !pieces.get(1).is_some_and(is_absent) {
            let field = |name: &str| if object[name] == true { String::new() } else { plain(&object[name]) };
            text.extend(
                pieces
                    .iter()
                    .enumerate()
                    .map(|(at, piece)| if at % 2 == 0 { (*piece).to_owned() } else { field(piece) }),
            );
        }
    }
    text
}

pub(super) fn add_scop(text: &mut String, scop: &Json) {
    *text += &fill("<function>: SCoP from %<entry> to %<exit>\n", scop);
    let sections = [
        ("loops", "  loop %<header>«<boxed>, boxed»\n"),
        ("parameters", "  parameter <name> = <value>\n"),
        ("arrays", "  array <tuple>[<sizes>] of <element_size>-byte elements at <name>« + <origin>»\n"),
        (
            "invariant_loads",
            "  invariant load <name> = <value>«, after <depends_on>»\n    read       <relation>\n    context    <context>\n",
        ),
        (
            "statements",
            "  statement <name> in <blocks>«<boxed>, boxed»\n    domain     <domain>\n    schedule   <schedule>\n",
        ),
        ("reductions", "  reduction <value> by <operator> in loop %<loop>«<reorderable>, in any order»\n"),
        ("assumptions", "  assume <kind>« of <about>»«, which fails for <violated_when>»\n"),
        (
            "dependences",
            "  <kind> dependence on <array>«, direction (<direction>), distance (<distance>)»«<reduction>, of a reduction»\n    <relation>\n",
        ),
    ];
    for (key, template) in sections {
        for item in items(&scop[key]) {
            *text += &fill(template, item);
            if item["decided"] == false {
                *text += "    (assumed: the solver's budget ran out)\n";
            }
            for access in items(&item["accesses"]) {
                *text += &format!(
                    "    {:10} {}\n",
                    plain(&access["kind"]),
                    fill("<relation>«, reduction by <reduction>»", access)
                );
            }
        }
    }
    text.push('\n');
}

pub(super) fn add_rejection(text: &mut String, printer: Printer, rejection: &Rejection) {
    let facts = serde_json::json!({
        "function": printer.module.globals[printer.function.global].name,
        "header": printer.block(rejection.header),
        "reason": rejection.cause.reason,
        "block": printer.block(rejection.cause.block),
    });
    *text += &fill("<function>: loop %<header> is in no SCoP: <reason> (at %<block>)\n\n", &facts);
}
