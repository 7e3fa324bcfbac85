//! DetectionPostProcess. TOSA cannot sort, so each detection is one round: take the best candidate that is left, then
//! strike those that it overlaps.

use layer_graph::{DetectionPostProcess, Reason};
use tensor::{DType, Tensor};
use tosa_ir::{Binary, NanMode, Op, Reduction, Unary, ValueId};

use super::Mapping;
use crate::emit::{Emitter, Lowered};

/// The score of a candidate that is out.
const STRUCK: f32 = f32::NEG_INFINITY;

/// Boxes, one to a column.
#[derive(Clone, Copy)]
struct Boxes {
    /// The least y and x.
    low: ValueId,
    high: ValueId,
}

impl Mapping<'_> {
    pub(super) fn detection(&mut self, detection: &DetectionPostProcess) -> Result<Vec<ValueId>, Reason> {
        let (boxes, scores) = (self.decode(detection.box_scales)?, self.columns(1)?);
        let (e, classes) = (&mut *self.emit, detection.classes);
        let [rows, count] = e.shape(scores).dims();
        let scores = e.slice_along(scores, 0, rows - classes, classes)?;
        let corners = e.concat(&[boxes.low, boxes.high], 0).and_then(|corners| as_rows(e, corners))?;
        let candidates =
            if detection.regular_nms { scores } else { e.reduce(scores, Reduction::Max(NanMode::Ignore), 0)? };
        let [indices, best] = suppress(e, candidates, boxes, corners, detection)?;

        let is_found = e.greater(best, STRUCK)?;
        let found = e
            .cast(is_found, DType::I32)
            .and_then(|ones| e.reduce(ones, Reduction::Sum, 1))
            .and_then(|found| e.cast(found, DType::F32))?;
        let (picked_boxes, labels, picked_scores) = if detection.regular_nms {
            let (labels, indices) = divide(e, indices, count)?;
            (e.gather(corners, indices)?, e.reshape(labels, e.shape(best))?, best)
        } else {
            let picked = as_rows(e, scores).and_then(|rows| e.gather(rows, indices))?;
            let (labels, scores) = best_classes(e, picked, detection.max_classes_per_detection.min(classes))?;
            (e.gather(corners, indices).and_then(|picked| e.tile(picked, &[1, 1, e.shape(labels)[2]]))?, labels, scores)
        };
        let mut results = Vec::new();
        for (value, output) in
            [picked_boxes, e.cast(labels, DType::F32)?, picked_scores].into_iter().zip(self.layer.outputs)
        {
            // Without regular suppression, each detection has room for all its classes.
            let (value, count) = (e.select(is_found, value, 0.0)?, output.shape.count());
            let rows = if detection.regular_nms { 1 } else { detection.max_detections };
            let value = e.reshape(value, [rows, e.shape(value).count() / rows])?;
            let padded = e.pad_along(value, 1, [0, count / rows - e.shape(value)[1]], 0.0)?;
            results.push(e.reshape(padded, &output.shape)?);
        }
        Ok([results, vec![e.reshape(found, [1])?]].concat())
    }

    /// The real values of an input, with one box to a column.
    fn columns(&mut self, input: usize) -> Lowered {
        let (real, shape) = (self.real(input)?, &self.layer.input(input).shape);
        let rows = self.emit.reshape(real, &shape[shape.rank() - 2..])?;
        self.emit.transpose(rows, &[1, 0])
    }

    /// An encoding moves its anchor's centre, and holds the logarithm of the ratio of their sizes.
    fn decode(&mut self, scales: [f32; 4]) -> Result<Boxes, Reason> {
        let (encodings, anchors, e) = (self.columns(0)?, self.columns(2)?, &mut *self.emit);
        let factors = e.constant(Tensor::new([4, 1], &scales.map(f32::recip)));
        let encodings = e.slice_along(encodings, 0, 0, 4).and_then(|encodings| e.mul(encodings, factors))?;
        let [moves, growths, centres, sizes] = [(encodings, 0), (encodings, 2), (anchors, 0), (anchors, 2)]
            .map(|(x, start)| e.slice_along(x, 0, start, 2));
        let (sizes, centres) = (sizes?, centres?);
        let centres = e.mul(moves?, sizes).and_then(|moves| e.add(moves, centres))?;
        let halves = e
            .unary(Unary::Exp, growths?)
            .and_then(|ratios| e.mul(ratios, sizes))
            .and_then(|sizes| e.mul(sizes, 0.5))?;
        Ok(Boxes { low: e.sub(centres, halves)?, high: e.add(centres, halves)? })
    }
}

/// The positions `[1, detections]` among `candidates[classes, boxes]`, and their scores `[1, detections, 1]`.
fn suppress(
    e: &mut Emitter,
    candidates: ValueId,
    boxes: Boxes,
    corners: ValueId,
    detection: &DetectionPostProcess,
) -> Result<[ValueId; 2], Reason> {
    let [classes, count] = e.shape(candidates).dims();
    let (areas, class_numbers, box_numbers) = (boxes.area(e)?, e.positions(classes, 0, 2), e.positions(count, 1, 2));
    let mut left = e
        .binary(Binary::GreaterEqual, candidates, detection.score_threshold)
        .and_then(|passes| e.select(passes, candidates, STRUCK))?;
    let mut taken = e.constant(Tensor::new([classes, 1], &vec![0; classes]));
    let (mut picks, mut scores) = (Vec::new(), Vec::new());
    for _ in 0..detection.max_detections {
        let flat = e.reshape(left, [1, 1, classes * count])?;
        let pick = e.push(Op::ArgMax { axis: 2, nan_mode: NanMode::Ignore }, &[flat])?;
        scores.push(e.reshape(flat, [1, classes * count, 1]).and_then(|flat| e.gather(flat, pick))?);
        picks.push(pick);

        let (class, index) = if classes > 1 { divide(e, pick, count)? } else { (e.scalar(DType::I32, 0), pick) };
        let own = e.gather(corners, index).and_then(|own| e.reshape(own, [4, 1]))?;
        let own = Boxes { low: e.slice_along(own, 0, 0, 2)?, high: e.slice_along(own, 0, 2, 2)? };
        let (shared, own_area) = (boxes.intersection(e, own)?.area(e)?, own.area(e)?);
        let union = e.add(areas, own_area).and_then(|sum| e.sub(sum, shared))?;
        let overlaps = e.mul(union, detection.iou_threshold).and_then(|limit| e.greater(shared, limit))?;
        let mut strikes =
            e.equal(box_numbers, index).and_then(|is_own| e.binary(Binary::LogicalOr, is_own, overlaps))?;
        if detection.regular_nms {
            let is_class = e.equal(class_numbers, class)?;
            taken = e.cast(is_class, DType::I32).and_then(|one| e.add(taken, one))?;
            let is_full = e.binary(
                Binary::GreaterEqual,
                taken,
                detection.detections_per_class.min(detection.max_detections) as i32,
            )?;
            strikes = e
                .binary(Binary::LogicalOr, strikes, is_full)
                .and_then(|strikes| e.binary(Binary::LogicalAnd, strikes, is_class))?;
        }
        left = e.select(strikes, STRUCK, left)?;
    }
    Ok([e.concat(&picks, 1)?, e.concat(&scores, 1)?])
}

/// The `count` best labels of each row of `scores[1, rows, classes]`, and their scores.
fn best_classes(e: &mut Emitter, mut scores: ValueId, count: usize) -> Result<(ValueId, ValueId), Reason> {
    let shape = e.shape(scores);
    let (numbers, mut labels, mut best) = (e.positions(shape[2], 2, 3), Vec::new(), Vec::new());
    for _ in 0..count {
        let label = e
            .push(Op::ArgMax { axis: 2, nan_mode: NanMode::Ignore }, &[scores])
            .and_then(|label| e.reshape(label, shape.with(2, 1)))?;
        labels.push(label);
        best.push(e.reduce(scores, Reduction::Max(NanMode::Ignore), 2)?);
        scores = e.equal(numbers, label).and_then(|is_taken| e.select(is_taken, STRUCK, scores))?;
    }
    Ok((e.concat(&labels, 2)?, e.concat(&best, 2)?))
}

/// Columns as the rows that GATHER picks from.
fn as_rows(e: &mut Emitter, columns: ValueId) -> Lowered {
    let rows = e.transpose(columns, &[1, 0])?;
    e.reshape(rows, e.shape(rows).raised_to(3))
}

/// The quotient and the remainder.
fn divide(e: &mut Emitter, x: ValueId, divisor: usize) -> Result<(ValueId, ValueId), Reason> {
    let quotient = e.binary(Binary::IntDiv, x, divisor as i32)?;
    Ok((quotient, e.mul(quotient, divisor as i32).and_then(|multiple| e.sub(x, multiple))?))
}

impl Boxes {
    fn intersection(self, e: &mut Emitter, other: Self) -> Result<Self, Reason> {
        Ok(Self { low: e.max(self.low, other.low)?, high: e.min(self.high, other.high)? })
    }

    fn area(self, e: &mut Emitter) -> Lowered {
        let sides = e.sub(self.high, self.low).and_then(|sides| e.max(sides, 0.0))?;
        e.reduce(sides, Reduction::Product, 0)
    }
}
