//! Random graphs give the same results on the reference, and on the interpreter and the native path with every
//! instruction set of this CPU.
//!
//! `TOSAKIT_SEEDS=0..50000 cargo test --test random -- --nocapture` chooses the seeds, and prints what was covered.

mod compare;
mod grow;

use std::ops::Range;

use compare::Tally;

#[test]
fn random_tosa_graphs_agree() {
    for_each_seed("TOSA graphs", |seed, tally| {
        let (graph, case) = grow::tosa::grow(seed);
        let _context = Context(|| graph.to_string());
        compare::tosa(&graph, &case, tally);
    });
}

#[test]
fn random_layer_graphs_agree() {
    for_each_seed("layer graphs", |seed, tally| {
        let (graph, case) = grow::layers::grow(seed);
        let _context = Context(|| tosakit::layers::json::write(&graph));
        compare::layers(&graph, &case, tally);
    });
}

fn for_each_seed(what: &str, test: impl Fn(u64, &mut Tally)) {
    let mut tally = Tally::default();
    for seed in seeds() {
        let _context = Context(|| format!("repeat this with TOSAKIT_SEEDS={seed}..{}", seed + 1));
        test(seed, &mut tally);
    }
    println!("{what}: {tally:#?}");
    let count = seeds().count();
    assert!(count < 50 || tally.agreed > count * 3 / 4, "few of the {what} had results to compare");
}

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("TOSAKIT_SEEDS") else {
        // An emulator is slow.
        return 0..if cfg!(target_arch = "x86_64") { 400 } else { 60 };
    };
    let parse = |(start, end): (&str, &str)| Some(start.parse().ok()?..end.parse().ok()?);
    text.split_once("..").and_then(parse).expect("TOSAKIT_SEEDS is a range, such as 0..1000")
}

/// Prints its text after any panic, the library's own too.
struct Context<F: Fn() -> String>(F);

impl<F: Fn() -> String> Drop for Context<F> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.0());
        }
    }
}
