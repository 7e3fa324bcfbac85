//! For Graphviz, which does its own layout.

use crate::Diagram;
use crate::diagram::{NAME_COLUMNS, short};

const HEADER: &str = r##"digraph {
  graph [fontname="monospace", fontsize=10, labeljust=l, style=rounded, color="#cbd5e1"]
  node [fontname="monospace", fontsize=10, shape=box, style="rounded,filled"]
  edge [color="#8793a5", arrowsize=0.6]
"##;

impl Diagram {
    pub fn dot(&self) -> String {
        let mut text = HEADER.to_owned();
        for (index, part) in self.parts.iter().enumerate() {
            let cluster = |id: String, label: &str| {
                format!("subgraph cluster_{id} {{ label=\"{}\";", escaped(&short(label, NAME_COLUMNS)))
            };
            text += &format!("  {}\n", if index == 0 { "{".into() } else { cluster(index.to_string(), &part.title) });
            for (id, node) in part.nodes.iter().enumerate() {
                let lines: Vec<String> = node.lines().iter().map(|(_, line)| escaped(line)).collect();
                let (label, colour) = (lines.join("\\n"), node.family.colour());
                text +=
                    &format!("    n{index}_{id} [label=\"{label}\", color=\"{colour}\", fillcolor=\"{colour}20\"]\n");
            }
            for (id, frame) in part.frames.iter().enumerate() {
                let members: String = frame.nodes.clone().map(|node| format!(" n{index}_{node}")).collect();
                text += &format!("    {}{members} }}\n", cluster(format!("{index}_{id}"), &frame.label));
            }
            text.extend(part.edges.iter().map(|[from, to]| format!("    n{index}_{from} -> n{index}_{to}\n")));
            text += "  }\n";
        }
        text + "}\n"
    }
}

/// Graphviz reads entities as well as backslashes in a label.
fn escaped(text: &str) -> String {
    text.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;")
}
