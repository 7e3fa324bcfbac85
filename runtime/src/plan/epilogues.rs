//! Moves the rescaling and clamping that follow a convolution, matrix product or resize into its kernel.

use kernels::{Epilogue, LaneOp, Requantize, Scales};
use tensor::DType;
use tensor::fixed_point::Scale;

use super::draft::{Operation, Readers};
use super::{Draft, NodeId};

pub(super) fn fuse(draft: &mut Draft, outputs: &[NodeId]) {
    let readers = draft.readers(outputs);
    for index in 0..draft.nodes.len() {
        match &draft.nodes[index].operation {
            Operation::Convolution(_) | Operation::MatMul(_) => {}
            Operation::Resize(resize) if resize.dtype == DType::I8 => {}
            _ => continue,
        }
        let mut chain = Chain { draft, readers: &readers, nodes: vec![NodeId(index)] };
        let found = if draft.nodes[index].ty.dtype == DType::F32 { chain.clamp_floats() } else { chain.requantize() };
        let (Some(epilogue), nodes) = (found, chain.nodes) else { continue };

        draft.credit(nodes[0], &nodes);
        // What was the chain now only passes the kernel's result on.
        let dtype = draft.dtype(nodes[nodes.len() - 1]);
        for (position, node) in nodes.into_iter().enumerate() {
            let node = &mut draft.nodes[node.0];
            let former = std::mem::replace(&mut node.ty.dtype, dtype);
            match &mut node.operation {
                Operation::Convolution(convolution) if position == 0 => convolution.epilogue = epilogue.clone(),
                Operation::MatMul(matmul) if position == 0 => matmul.epilogue = epilogue.clone(),
                Operation::Resize(resize) if position == 0 => resize.epilogue = epilogue.clone(),
                Operation::Part(start) => *start = *start / former.size() * dtype.size(),
                Operation::Rearrange(_) => {}
                operation => {
                    *operation = Operation::Alias;
                    node.inputs.truncate(1);
                }
            }
        }
    }
}

/// A kernel's node, and nodes that each are the only reader of the one before.
struct Chain<'a> {
    draft: &'a Draft,
    readers: &'a [Readers],
    nodes: Vec<NodeId>,
}

impl Chain<'_> {
    fn clamp_floats(&mut self) -> Option<Epilogue> {
        let bounds = self.take(|op, constants| (*op == LaneOp::FloatClamp).then(|| scalars(constants))?)?;
        Some(Epilogue::Clamp(bounds.map(|bound| bound as f32)))
    }

    fn requantize(&mut self) -> Option<Epilogue> {
        let producer = &self.draft.nodes[self.nodes[0].0];
        let channels = *producer.ty.shape.last()?;
        let scales = self.take(|op, constants| {
            let fits = |tensor: &&tensor::Tensor| match tensor.shape()[..] {
                [period] => channels.is_multiple_of(period),
                ref shape => shape.is_empty(),
            };
            (matches!(op, LaneOp::Rescale(_) | LaneOp::RescaleByF64) && constants.iter().all(fits)).then_some(())?;
            let [first, second] = [0, 1].map(|operand| constants[operand].ints().into_iter().cycle());
            let pairs = first.zip(second).take(channels);
            Some(match *op {
                LaneOp::Rescale(rounding) => Scales::Fixed(
                    pairs
                        .map(|(multiplier, shift)| Scale { multiplier: multiplier as i32, shift: shift as i32 })
                        .collect(),
                    rounding,
                ),
                _ => Scales::Real(
                    pairs
                        .map(|(upper, lower)| f64::from_bits((upper << 32) as u64 | u64::from(lower as u32)))
                        .collect(),
                ),
            })
        })?;
        // A clamp this wide only makes room for the zero point.
        let is_wide = |[min, max]: &[f64; 2]| *min < -256.0 && *max > 256.0;
        let has_room =
            self.take(|op, constants| (*op == LaneOp::Clamp).then(|| scalars(constants).filter(is_wide))?).is_some();
        let [zero_point] =
            self.take(|op, constants| (*op == LaneOp::WrappingAdd).then(|| scalars(constants))?).unwrap_or([0.0]);

        let mut limits = [f64::NEG_INFINITY, f64::INFINITY];
        while let Some([min, max]) = self.take(|op, constants| (*op == LaneOp::Clamp).then(|| scalars(constants))?) {
            limits = limits.map(|limit| limit.max(min).min(max));
        }
        let sum_ranges = match &producer.operation {
            Operation::Convolution(convolution) => convolution.sum_ranges(),
            Operation::MatMul(matmul) => vec![[-matmul.sum_bound(), matmul.sum_bound()]; channels],
            Operation::Resize(resize) if matches!(&scales, Scales::Fixed(all, _) if all.iter().all(|scale| *scale == all[0])) =>
            {
                vec![[-resize.sum_bound(), resize.sum_bound()]; channels]
            }
            _ => return None,
        };
        // The kernel checks nothing, so the rescale's preconditions must hold for every input.
        let is_in_domain = |(scale, range): (&Scale, &[i64; 2])| {
            scale.is_valid() && range.iter().all(|bound| scale.domain().contains(bound))
        };
        let is_safe = sum_ranges.as_flattened().iter().all(|&bound| i32::try_from(bound).is_ok())
            && match &scales {
                Scales::Fixed(scales, _) => scales.iter().zip(&sum_ranges).all(is_in_domain),
                Scales::Real(_) => has_room,
            };
        let zero_point = i8::try_from(zero_point as i64).ok()?;
        (is_safe && self.draft.dtype(*self.nodes.last()?) == DType::I8).then(|| {
            Epilogue::Requantize(Requantize {
                scales,
                sum_ranges: sum_ranges.into_iter().map(|range| range.map(|bound| bound as i32)).collect(),
                zero_point,
                limits: limits.map(|limit| limit as i8),
            })
        })
    }

    /// Extends the chain through any moves that keep each channel in its place to the next elementwise node, if its other operands are constants and
    /// `matcher` accepts it.
    fn take<T>(&mut self, matcher: impl Fn(&LaneOp, &[&tensor::Tensor]) -> Option<T>) -> Option<T> {
        let (mut passed, mut last) = (Vec::new(), *self.nodes.last()?);
        loop {
            let [Some(reader)] = self.readers[last.0][..] else { return None };
            let node = &self.draft.nodes[reader.0];
            passed.push(reader);
            match &node.operation {
                Operation::Alias | Operation::Part(_) | Operation::Rearrange(_) => last = reader,
                Operation::Map(Some(op))
                    if node.inputs[0] == last && node.ty.shape.count() == self.draft.shape(last).count() =>
                {
                    let constants: Vec<_> =
                        node.inputs[1..].iter().map(|&input| self.draft.contents(input)).collect::<Option<_>>()?;
                    let keeps_phase = |period: usize| {
                        passed.iter().all(|node| match &self.draft.nodes[node.0].operation {
                            Operation::Part(start) => (start / 4).is_multiple_of(period),
                            Operation::Rearrange(view) => view.keeps_phase(period),
                            _ => true,
                        })
                    };
                    let matched = matcher(op, &constants)
                        .filter(|_| constants.iter().all(|tensor| keeps_phase(tensor.shape().count())))?;
                    self.nodes.extend(passed);
                    return Some(matched);
                }
                _ => return None,
            }
        }
    }
}

fn scalars<const N: usize>(constants: &[&tensor::Tensor]) -> Option<[f64; N]> {
    let values = constants.iter().map(|tensor| (tensor.shape().count() == 1).then(|| tensor.floats()[0]));
    values.collect::<Option<Vec<_>>>()?.try_into().ok()
}
