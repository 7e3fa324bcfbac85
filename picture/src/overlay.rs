//! Measurements to colour a page by.

use serde::Serialize;

/// One number and one colour for each layer that was measured. The numbers are plotted along the network's depth.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Overlay {
    /// The finding, in a sentence.
    pub summary: String,
    /// What the numbers are.
    pub quantity: String,
    pub legend: Vec<(Tone, String)>,
    #[serde(skip)]
    pub marks: Vec<Mark>,
    /// The layer that is selected when the page opens.
    #[serde(skip)]
    pub focus: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Mark {
    /// A layer's name, or else an operator's location, or else its description.
    pub layer: String,
    /// At least 0.
    pub value: f64,
    /// The value with its unit.
    pub label: String,
    pub tone: Tone,
    /// Shown when the layer is selected.
    pub facts: Vec<(String, String)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Tone {
    Neutral,
    Good,
    Cool,
    Mild,
    Warm,
    Hot,
}
