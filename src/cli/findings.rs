//! A check's report, for people.

use crate::cli::terminal::{bad, count, good};
use crate::{CheckReport, Difference, Verdict};

/// How many layers or operators are listed in one place.
const LISTED: usize = 8;

/// `other` is what the native run was compared with.
pub fn text(report: &CheckReport, other: &str) -> String {
    let CheckReport { isa, layers, layers_compared, trials, by_layer, .. } = report;
    let is_whole = layers_compared == layers;
    let share = match (is_whole, layers) {
        (true, 1) => String::new(),
        (true, _) => "all ".into(),
        (false, _) => format!("{layers_compared} of "),
    };
    let scope = format!("{share}{}, on {} ({isa})", count(*layers, "layer"), count(*trials, "input"));
    let unused = list("files that fit no layer", quoted(&report.unused));
    let Some(difference) = &report.difference else {
        let unmatched = if is_whole { "" } else { "; the others have no tensor of their own" };
        return format!("{} {other} equals the native run in {scope}{unmatched}\n{unused}", good("ok:"));
    };

    let mut text = first_difference(report, difference, other);
    let with = |verdict| by_layer.iter().filter(move |layer| layer.verdict == verdict);
    for layer in with(Verdict::Wrong).filter(|layer| layer.layer != difference.layer).take(LISTED) {
        let (name, kind, error) = (&layer.layer, layer.kind.escape_debug(), layer.own_error as f32);
        text += &format!("{} {name:?} ({kind}), by up to {error}\n", bad("also wrong:"));
    }
    let [wrong, inheriting, equal] = [Verdict::Wrong, Verdict::Inherits, Verdict::Equal].map(|own| with(own).count());
    text + &format!("compared {scope}: {wrong} wrong, {inheriting} only inheriting, {equal} equal\n{unused}")
}

fn first_difference(report: &CheckReport, difference: &Difference, other: &str) -> String {
    let Difference { layer, kind, input, operators, unmatched, .. } = difference;
    let (own, input) = (report.by_layer.iter().find(|own| own.layer == *layer), input.escape_debug());
    let when = match own.map_or(1, |own| own.wrong_trials) {
        0 => format!("on {input}; no layer is wrong on its own, but errors within --tolerance add up"),
        _ if report.trials == 1 => "it differs even when both sides give it the same inputs".into(),
        wrong => format!("it is wrong on its own on {wrong} of {} inputs; shown is {input}", report.trials),
    };
    let tensor = own.and_then(|own| own.tensor.as_ref()).filter(|_| operators.is_empty());
    [
        format!("{} ({})\n", bad(format!("first difference in layer {layer:?}")), kind.escape_debug()),
        format!("  {}\n  {when}\n", difference.elements_against(other)),
        list("  operators", operators.clone()),
        list("  compared with", quoted(tensor)),
        list("  the cause may be in layers with no tensor of their own", quoted(unmatched)),
    ]
    .concat()
}

fn quoted<'a>(names: impl IntoIterator<Item = &'a String>) -> Vec<String> {
    names.into_iter().map(|name| format!("{name:?}")).collect()
}

/// A line with the first few items, unless there are none.
fn list(title: &str, mut items: Vec<String>) -> String {
    if items.len() > LISTED {
        items[LISTED] = format!("and {} more", items.len() - LISTED);
        items.truncate(LISTED + 1);
    }
    if items.is_empty() { String::new() } else { format!("{title}: {}\n", items.join(", ")) }
}
