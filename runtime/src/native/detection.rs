//! DetectionPostProcess: boxes from their encodings, then non-maximum suppression.

use layer_graph::{DetectionPostProcess, Reason};
use tensor::Tensor;

use super::Workload;
use crate::plan::NodeId;

/// The least y and x, then the greatest.
type Corners = [f32; 4];

#[derive(Clone, Copy)]
struct Candidate {
    index: usize,
    class: usize,
    score: f32,
}

impl Workload<'_> {
    pub fn detection(&mut self, detection: DetectionPostProcess) -> Result<Vec<NodeId>, Reason> {
        let inputs = [self.real(0)?, self.real(1)?, self.real(2)?];
        Ok(self.function(&inputs, move |inputs| {
            let rows = |input: usize| {
                Some(inputs[input].as_slice::<f32>()?.chunks_exact(*inputs[input].shape().last()?).collect::<Vec<_>>())
            };
            let (encodings, scores, anchors) = (rows(0)?, rows(1)?, rows(2)?);
            let scores: Vec<&[f32]> = scores.into_iter().map(|row| &row[row.len() - detection.classes..]).collect();
            Some(detect(&detection, &scores, |index| decode(encodings[index], anchors[index], detection.box_scales)))
        }))
    }
}

fn decode(encoding: &[f32], anchor: &[f32], scales: [f32; 4]) -> Corners {
    let (code, anchor) =
        (|at: usize| f64::from(encoding[at]) / f64::from(scales[at]), |at: usize| f64::from(anchor[at]));
    let centre = [0, 1].map(|axis| (code(axis) * anchor(axis + 2) + anchor(axis)) as f32);
    let half = [2, 3].map(|at| (0.5 * libm::exp(code(at)) * anchor(at)) as f32);
    [centre[0] - half[0], centre[1] - half[1], centre[0] + half[0], centre[1] + half[1]]
}

/// The area of the intersection over that of the union.
fn overlap(a: Corners, b: Corners) -> f32 {
    let area = |[top, left, bottom, right]: Corners| (bottom - top).max(0.0) * (right - left).max(0.0);
    let shared = area([a[0].max(b[0]), a[1].max(b[1]), a[2].min(b[2]), a[3].min(b[3])]);
    shared / (area(a) + area(b) - shared)
}

/// Best first. Equal scores keep their order.
fn ranked(candidates: impl Iterator<Item = Candidate>) -> Vec<Candidate> {
    let mut candidates: Vec<_> = candidates.collect();
    candidates.sort_by(|a, b| (b.score + 0.0).total_cmp(&(a.score + 0.0)));
    candidates
}

fn detect(detection: &DetectionPostProcess, scores: &[&[f32]], corners: impl Fn(usize) -> Corners) -> Vec<Tensor> {
    let candidate = |index: usize, class: usize| Candidate { index, class, score: scores[index][class] };
    let suppress = |candidates: &mut dyn Iterator<Item = Candidate>, limit: usize| {
        let mut kept: Vec<(Candidate, Corners)> = Vec::new();
        for next in ranked(candidates.filter(|candidate| candidate.score >= detection.score_threshold)) {
            let own = corners(next.index);
            kept.extend(
                (!kept.iter().any(|&(_, other)| overlap(other, own) > detection.iou_threshold)).then_some((next, own)),
            );
            if kept.len() == limit {
                break;
            }
        }
        kept.into_iter().map(|(candidate, _)| candidate)
    };
    let (classes, per_box) = (0..detection.classes, detection.max_classes_per_detection);
    let found: Vec<Vec<Candidate>> = if detection.regular_nms {
        let limit = detection.detections_per_class.min(detection.max_detections);
        let survivors =
            classes.flat_map(|class| suppress(&mut (0..scores.len()).map(|index| candidate(index, class)), limit));
        ranked(survivors).into_iter().take(detection.max_detections).map(|candidate| vec![candidate]).collect()
    } else {
        let best =
            |index: usize| Candidate { index, class: 0, score: scores[index].iter().copied().fold(f32::NAN, f32::max) };
        let labels = |kept: Candidate| {
            ranked(classes.clone().map(|class| candidate(kept.index, class))).into_iter().take(per_box).collect()
        };
        suppress(&mut (0..scores.len()).map(best), detection.max_detections).map(labels).collect()
    };

    let count = detection.max_detections * per_box;
    let (mut boxes, mut labels, mut best) = (vec![[0.0; 4]; count], vec![0.0; count], vec![0.0; count]);
    for (first, candidates) in (0..).step_by(if detection.regular_nms { 1 } else { per_box }).zip(&found) {
        for (at, candidate) in (first..).zip(candidates) {
            (boxes[at], labels[at], best[at]) = (corners(candidate.index), candidate.class as f32, candidate.score);
        }
    }
    vec![
        Tensor::new([1, count, 4], boxes.as_flattened()),
        Tensor::new([1, count], &labels),
        Tensor::new([1, count], &best),
        Tensor::new([1], &[found.len() as f32]),
    ]
}
