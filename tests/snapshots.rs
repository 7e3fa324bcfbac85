//! `snapshot` and `diff`.

mod support;

use support::folder::{EXAMPLE, Folder, json};
use tosakit::tosa::{Graph, ValueId, text};
use tosakit::{Change, Model, diff};

impl Folder {
    fn edit(&self, name: &str, edit: impl Fn(String) -> String) {
        self.write(name, edit(String::from_utf8(self.read(name)).unwrap()));
    }
}

#[test]
fn the_example_lowers_to_the_same_text_everywhere() {
    insta::assert_snapshot!(Model::open(EXAMPLE, &Default::default()).unwrap().snapshot().unwrap());
}

#[test]
fn a_change_fails_until_it_is_accepted() {
    let folder = Folder::new();
    folder.succeeds("show model.tflite -o edited.txt");
    for (name, contents) in [("labels.txt", "region\ncat"), ("labels.json", "[\"cat\"]"), ("._model.tflite", "")] {
        folder.write(name, contents);
    }
    folder.fails("snapshot .", 1, &["model.tflite: has no snapshot", "2 models: 2 new; --update"]);
    assert!(!folder.path("model.tflite.snapshot").exists());
    folder.succeeds("snapshot . --update");
    folder.edit("model.tflite.snapshot", |text| format!("\u{feff}{}\r\n", text.replace('\n', " \r\n")));
    assert_eq!(folder.succeeds("snapshot ."), "2 models: 2 unchanged\n");

    let stored = folder.read("edited.txt.snapshot");
    folder.edit("edited.txt", |text| text.replace("add(%0, %1)", "sub(%0, %1)"));
    let change = ", at \"residual\"\n- %2: i32[1x8x8x8] = add(%0, %1)\n+ %2: i32[1x8x8x8] = sub(%0, %1)\n";
    folder.fails("snapshot .", 1, &["edited.txt: changed\n@ line ", change, "1 unchanged, 1 changed"]);
    assert_eq!(json(&folder.tosakit("snapshot . --json").stdout)["models"][0]["state"], "changed");
    assert_eq!(folder.read("edited.txt.snapshot"), stored);
    assert!(folder.succeeds("snapshot . --update").contains(change));
    folder.succeeds("snapshot .");

    // Other weights in the first line of data.
    folder.edit("edited.txt", |text| text.replacen("= [\n", &format!("= [{}//", "0, ".repeat(16)), 1));
    folder.fails("snapshot .", 1, &["at \"stem\"\n- %0: i32[1x8x8x8] = conv2d(%image, #"]);
}

#[test]
fn each_target_has_its_own_snapshots() {
    let folder = Folder::new();
    for flags in ["", " --target ethos-u55"] {
        folder.fails(&format!("snapshot .{flags}"), 1, &["1 model: 1 new"]);
        folder.succeeds(&format!("snapshot . --update{flags}"));
    }
    assert_eq!(folder.succeeds("snapshot ."), "1 model: 1 unchanged\n");
    let stored = folder.read("model.tflite.snapshot-ethos-u55");
    assert_ne!(stored, folder.read("model.tflite.snapshot"));
    assert!(folder.succeeds("show model.tflite --target ethos-u55").as_bytes().starts_with(&stored));
}

#[test]
fn an_update_loses_nothing() {
    let folder = Folder::new();
    folder.write("gone.tflite.snapshot", "tosa_text 1");
    folder.fails("snapshot . --update", 1, &["gone.tflite: is missing", "1 updated, 1 missing"]);
    folder.write("broken.json", "{\"version\": 1, \"layers\": [");
    folder.write("model.tflite.snapshot", "tosa_text 2");
    folder.fails("snapshot . --update", 2, &["broken.json: invalid layer graph", "has version 2", "2 failed"]);
    assert_eq!(
        [folder.read("gone.tflite.snapshot"), folder.read("model.tflite.snapshot")],
        [b"tosa_text 1", b"tosa_text 2"]
    );

    std::fs::create_dir(folder.path("empty")).unwrap();
    folder.fails("snapshot empty", 2, &["holds no"]);
}

#[test]
fn diff_says_which_element_moved() {
    let folder = Folder::new();
    folder.succeeds("show model.tflite -o model.txt");
    assert_eq!(json(&folder.succeeds("diff model.tflite model.txt --json"))["same"], true);
    folder.edit("model.txt", |text| text.replace("-1829", "-1800"));
    let note = "  operand 2 differs in 1 of 8 elements; element 1 was -1829 and is -1800\n1 difference\n";
    folder.fails("diff model.tflite model.txt", 1, &["@ at \"stem\"\n- ", note]);
    folder.fails("diff model.tflite image.npy", 2, &["image.npy: not a"]);
}

#[test]
fn names_and_order_make_no_difference() {
    let graph = Model::open(EXAMPLE, &Default::default()).unwrap().lower().unwrap();
    for seed in 0..10 {
        let mut shuffled = (*graph).clone();
        let main = &mut shuffled.regions[0];
        fastrand::Rng::with_seed(seed).shuffle(&mut main.operators);
        main.operators.iter_mut().for_each(|operator| operator.location = None);
        main.values.iter_mut().zip(0..).for_each(|(value, number)| value.name = format!("v{number}"));
        assert_eq!(diff(&graph, &shuffled), []);
    }
}

/// Whichever operand is connected to whichever other value of its type.
#[test]
fn every_rewiring_is_a_difference() {
    let graph = Model::open(EXAMPLE, &Default::default()).unwrap().lower().unwrap();
    let (main, mut rng, mut tried) = (graph.main(), fastrand::Rng::with_seed(1), 0);
    for (at, operator) in main.operators.iter().enumerate() {
        for (operand, &old) in operator.inputs.iter().enumerate() {
            let alike: Vec<ValueId> =
                main.value_ids().filter(|&new| new != old && main[new].ty == main[old].ty).collect();
            let mut rewired = (*graph).clone();
            rewired.regions[0].operators[at].inputs[operand] = rng.choice(alike).unwrap_or(old);
            if rewired != *graph && rewired.verify().is_ok() {
                assert_ne!(diff(&graph, &rewired), [], "{}, operand {operand}", main.describe(operator));
                tried += 1;
            }
        }
    }
    assert!(tried > 50);
}

/// The changes from a graph with these statements to one with the others.
fn changes(statements: [&str; 2]) -> String {
    let graph = |statements| -> Graph {
        let text = format!(
            "tosa_text 1
             region main(%x: f32[2], %c: bool[]) {{ variable %v: f32[2] {statements} }}
             region load() {{ variable %v: f32[2] return %v }}
             region one() {{ return 1:f32[2] }}
             region two() {{ return 2:f32[2] }}"
        );
        text::read(text.as_bytes()).unwrap()
    };
    let [before, after] = statements.map(graph);
    diff(&before, &after).iter().map(Change::to_string).collect()
}

#[test]
fn each_change_is_reported_once() {
    let chain = "%a: f32[2] = exp(%x) %b: f32[2] = abs(%a) %y: f32[2] = sub(%a, %b) return %y";
    let to = |old, new| changes([chain, &chain.replace(old, new)]);
    assert_eq!(to("%b: f32[2] = abs(%a)", "%n: f32[2] = log(%a) %b: f32[2] = abs(%n)"), "+ %n: f32[2] = log(%a)\n");
    assert_eq!(to("exp", "log"), "- %a: f32[2] = exp(%x)\n+ %a: f32[2] = log(%x)\n");
    assert!(
        to("sub(%a, %b)", "sub(%b, %a)")
            .ends_with("  operand 0 comes from elsewhere\n  operand 1 comes from elsewhere\n")
    );
    assert_eq!(to("return %y", "return %y, %a"), "- outputs \"y\": f32[2]\n+ outputs \"y\": f32[2], \"a\": f32[2]\n");
    assert_eq!(to("return", "%unused: f32[2] = cos(%x) return"), "");
    assert_eq!(to("%a: f32", "= 1 %a: f32"), "- variable \"v\": f32[2]\n+ variable \"v\": f32[2] = 1.0\n");
}

#[test]
fn order_counts_where_it_has_an_effect() {
    let write = "%v: f32[2] = exp(%x)";
    for read in ["%y: f32[2] = abs(%v)", "%y: f32[2] = cond_if(%c) then=@load else=@one"] {
        assert_ne!(changes([&format!("{write} {read} return %y"), &format!("{read} {write} return %y")]), "");
    }
    assert_eq!(changes([&format!("{write} return %x"), "return %x"]), format!("- {write}\n"));

    let choice = |otherwise| format!("%y: f32[2] = cond_if(%c) then=@load else=@{otherwise} return %y");
    assert!(changes([&choice("one"), &choice("two")]).contains("output 0 differs in 2 of 2 elements"));
}
