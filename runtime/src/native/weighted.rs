//! Convolutions and matrix products.

use kernels::{Convolution, Epilogue, LaneOp, MatMul, Mixing, View};
use layer_graph::{
    BatchMatMul, Convolution2d, Convolution3d, FullyConnected, MatrixForm, Reason, TransposeConvolution2d, ensure,
    refuse,
};
use tensor::fixed_point::{Rounding, Scale};
use tensor::{DType, Shape, Tensor, TensorType, Window};

use super::{Built, Workload, multiplier};
use crate::plan::NodeId;

impl Workload<'_> {
    pub fn convolution(&mut self, descriptor: &Convolution2d) -> Built {
        let (weights, input) = (self.constant(1), self.layer.input(0).shape.clone());
        let ([outputs, _, _, depth], windows) = (weights.shape().dims(), descriptor.windows(weights.shape()));
        let (groups, size) = (input[3] / depth, input.with(3, depth));
        let whole = self.describe(Mixing::Dense, self.inputs[0], windows, weights, self.bias(outputs)?, 0)?;
        let part = |all: &Tensor, group: usize| {
            let ty = TensorType::new(all.dtype(), all.shape().with(0, outputs / groups));
            let bytes = &all.bytes()[group * ty.bytes()..][..ty.bytes()];
            if groups == 1 { all.clone() } else { Tensor::from_bytes(ty, bytes).expect("a part has its type's size") }
        };
        let mut sums = Vec::new();
        for group in 0..groups {
            let x = self.draft.slice(self.inputs[0], &[0, 0, 0, group * depth], &size);
            let (weights, bias) = (part(&whole.weights, group), part(&whole.bias, group));
            let own = Convolution { input: size.dims(), weights, bias, ..whole.clone() };
            sums.push(self.draft.checked_convolution(x, own).ok_or_else(too_large)?);
        }
        let sums = self.draft.concat(&sums, 3);
        self.scale_sums(sums, 0)
    }

    pub fn depthwise_convolution(&mut self, descriptor: &Convolution2d) -> Built {
        let weights = self.constant(1);
        let (windows, bias) = (descriptor.windows(weights.shape()), self.bias(weights.shape()[3])?);
        let sums = self.sums(Mixing::Depthwise, self.inputs[0], windows, weights, bias, 3)?;
        self.scale_sums(sums, 3)
    }

    pub fn convolution_3d(&mut self, descriptor: &Convolution3d) -> Built {
        let weights = self.constant(1);
        let ([frames, rows, columns], bias) = (descriptor.windows(weights.shape()), self.bias(weights.shape()[4])?);
        let planar = self.describe(
            Mixing::Dense,
            self.inputs[0],
            [rows, columns],
            weights.transposed(&[4, 0, 1, 2, 3]),
            bias,
            4,
        )?;
        let sums = self.draft.convolution_3d(self.inputs[0], frames, planar).ok_or_else(too_large)?;
        self.scale_sums(sums, 4)
    }

    /// The sums of `rows[count, depth]` times constant `weights[outputs, depth]`.
    pub fn dense(&mut self, rows: NodeId, weights: &Tensor, bias: Option<&Tensor>, zero_points: [i32; 2]) -> Built {
        let ([count, depth], outputs) = (self.draft.shape(rows).dims(), weights.shape()[0]);
        let zeros = TensorType::new(if weights.dtype() == DType::F32 { DType::F32 } else { DType::I32 }, [outputs]);
        let constants = [weights.clone(), bias.map_or_else(|| Tensor::zeros(zeros), Tensor::clone)];
        let product = Convolution::new(Mixing::Dense, [1, count, 1, depth], [Window::POINT; 2], constants, zero_points);
        let sums = self.draft.checked_convolution(rows, product);
        Ok(self.draft.reshape(sums.ok_or_else(too_large)?, [count, outputs]))
    }

    pub fn fully_connected(&mut self, descriptor: &FullyConnected) -> Built {
        let (weights, channel_axis) = (self.constant(1), usize::from(!descriptor.transposed_weights));
        let weights = if descriptor.transposed_weights { weights } else { weights.transposed(&[1, 0]) };
        let [outputs, depth] = weights.shape().dims();
        let rows = self.draft.reshape(self.inputs[0], [1, self.layer.input(0).shape.count() / depth, 1, depth]);
        let sums = self.sums(Mixing::Dense, rows, [Window::POINT; 2], weights, self.bias(outputs)?, channel_axis)?;
        if self.dtype() == DType::F32 {
            return Ok(sums);
        }
        // Unlike a convolution, LiteRT scales these sums in f64.
        if self.dtype() == DType::I16 {
            let scaled = self.draft.scale_wide(sums, &self.factors(channel_axis)?);
            return self.encode(scaled);
        }
        let bits: Vec<u64> = self.factors(channel_axis)?.into_iter().map(f64::to_bits).collect();
        let upper = self.draft.per_channel(bits.iter().map(|bits| (bits >> 32) as i32));
        let lower = self.draft.per_channel(bits.iter().map(|&bits| bits as i32));
        let scaled = self.draft.ints(LaneOp::RescaleByF64, &[sums, upper, lower]);
        let bounded = self.draft.saturate(scaled, DType::I16);
        self.encode(bounded)
    }

    pub fn transposed_convolution(&mut self, descriptor: &TransposeConvolution2d) -> Built {
        let weights = self.constant(1);
        let (windows, bias) = (descriptor.convolution.windows(weights.shape()), self.bias(weights.shape()[0])?);
        let convolution = self.describe(Mixing::Dense, self.inputs[0], windows, weights, bias, 0)?;
        let origins = windows.map(|window| -(window.before as i64));
        let Some(sums) = self.draft.transposed_convolution(self.inputs[0], convolution, origins, descriptor.size)
        else {
            refuse!("its sums can overflow 32 bits, or the product of its strides is over 256")
        };
        self.scale_sums(sums, 0)
    }

    pub fn batch_matmul(&mut self, descriptor: &BatchMatMul) -> Built {
        let (output, dtype) = (&self.layer.output().shape, self.dtype());
        let (batch, &[rows, columns]) = output.split_last_chunk().expect("inferred to be matrices");
        let [a, b] = [0, 1].map(|input| {
            let shape = &self.layer.input(input).shape;
            let (batches, &[height, width]) =
                (batch.iter().product(), shape.last_chunk().expect("inferred to be matrices"));
            let whole = Shape::from([batch, &[height, width]].concat());
            let matrices =
                self.draft.rearrange(self.inputs[input], View::broadcast(shape, &whole), [batches, height, width]);
            match descriptor.forms[input] {
                MatrixForm::Transposed => self.draft.transpose(matrices, &[0, 2, 1]),
                MatrixForm::Adjoint if self.draft.dtype(matrices) == DType::F32 => {
                    let rows = self.draft.reshape(matrices, [batches, height * width]);
                    let adjoints = self.draft.map_rows(rows, height * width, adjoint);
                    self.draft.reshape(adjoints, [batches, height, width])
                }
                _ => matrices,
            }
        });
        let affines = match (dtype, self.draft.dtype(b)) {
            (DType::F32, DType::F32) => None,
            _ if descriptor.forms.contains(&MatrixForm::Adjoint) => return self.unsupported(),
            (DType::I8, DType::I8) | (DType::I16, DType::I8 | DType::I16) => {
                Some([self.layer.input(0).working_affine()?, self.layer.input(1).working_affine()?])
            }
            _ => return self.unsupported(),
        };
        let ([batches, _, depth], zero_points) =
            (self.draft.shape(a).dims(), affines.map_or([0, 0], |both| both.map(|affine| affine.zero_point)));
        let matmul = MatMul { dtype, batches, rows, depth, columns, zero_points, epilogue: Epilogue::None };
        ensure!(dtype != DType::I16 || zero_points == [0, 0], "int16 operands must be symmetric");
        let Some(sums) = self.draft.checked_matmul(a, b, matmul) else { refuse!("its sums can overflow 32 bits") };
        let Some([a, b]) = affines else { return Ok(sums) };
        self.scale_by(sums, vec![f64::from(a.scale) * f64::from(b.scale) / self.output_scale()?])
    }

    fn bias(&self, channels: usize) -> Result<Tensor, Reason> {
        let ty = TensorType::new(if self.dtype() == DType::F32 { DType::F32 } else { DType::I32 }, [channels]);
        Ok(if self.inputs.len() > 2 { self.constant(2).reshaped(ty.shape) } else { Tensor::zeros(ty) })
    }

    /// `channel_axis` is where the layer's weights have their output channels.
    fn sums(
        &mut self,
        mixing: Mixing,
        x: NodeId,
        windows: [Window; 2],
        weights: Tensor,
        bias: Tensor,
        channel_axis: usize,
    ) -> Built {
        let convolution = self.describe(mixing, x, windows, weights, bias, channel_axis)?;
        self.draft.checked_convolution(x, convolution).ok_or_else(too_large)
    }

    fn describe(
        &self,
        mixing: Mixing,
        x: NodeId,
        windows: [Window; 2],
        weights: Tensor,
        bias: Tensor,
        channel_axis: usize,
    ) -> Result<Convolution, Reason> {
        let zero_points = match [self.dtype(), weights.dtype(), bias.dtype(), self.layer.output().working_dtype()] {
            [DType::F32, DType::F32, DType::F32, DType::F32] => [0, 0],
            [DType::I16, ..] if self.layer.input(0).zero() != 0 => refuse!("an int16 input must be symmetric"),
            [DType::I8, DType::I8, DType::I32, DType::I8]
            | [DType::I16, DType::I8, DType::I32 | DType::I48, DType::I16] => {
                let channels = self.layer.input(1).working_affines(channel_axis)?;
                let zero_point = channels[0].zero_point;
                ensure!(
                    channels.iter().all(|channel| channel.zero_point == zero_point),
                    "the weights' zero points differ"
                );
                [self.layer.input(0).working_affine()?.zero_point, zero_point]
            }
            _ => return Err(self.layer.unsupported_types()),
        };
        let input = *self.draft.shape(x).last_chunk().expect("inferred to be images");
        Ok(Convolution::new(mixing, input, windows, [weights, bias], zero_points))
    }

    /// What one unit of a sum is in units of the output, for each channel or for all.
    fn factors(&self, channel_axis: usize) -> Result<Vec<f64>, Reason> {
        let (input, output) = (f64::from(self.layer.input(0).working_affine()?.scale), self.output_scale()?);
        let channels = self.layer.input(1).working_affines(channel_axis)?;
        Ok(channels.iter().map(|channel| input * f64::from(channel.scale) / output).collect())
    }

    fn scale_sums(&mut self, sums: NodeId, channel_axis: usize) -> Built {
        if self.dtype() == DType::F32 {
            return Ok(sums);
        }
        // With an int32 bias, LiteRT sums 16-bit inputs in 32 bits too.
        let is_narrowed =
            self.dtype() == DType::I16 && self.inputs.len() > 2 && self.layer.input(2).dtype == DType::I32;
        let sums = if is_narrowed { self.draft.scale_wide(sums, &[Scale::ONE.shortened()]) } else { sums };
        self.scale_by(sums, self.factors(channel_axis)?)
    }

    fn scale_by(&mut self, sums: NodeId, factors: Vec<f64>) -> Built {
        let scales = factors.into_iter().map(multiplier).collect::<Result<Vec<_>, _>>()?;
        if self.draft.dtype(sums) == DType::I32 {
            let scaled = self.draft.rescale(sums, &scales, Rounding::Double);
            return self.encode(scaled);
        }
        let scales: Vec<Scale> = scales.into_iter().map(Scale::shortened).collect();
        ensure!(scales.iter().all(|scale| scale.is_valid()), "its scales need a factor of 2^13 or more");
        let scaled = self.draft.scale_wide(sums, &scales);
        self.encode(scaled)
    }
}

fn too_large() -> Reason {
    Reason("its sums can overflow 32 bits, or one padded row of windows takes over 256 MiB".into())
}

/// The transposed cofactors of a square matrix.
fn adjoint(matrix: &[f32], result: &mut [f32]) -> Option<()> {
    let order = matrix.len().isqrt();
    for (at, cofactor) in result.iter_mut().enumerate() {
        let (column, row) = (at / order, at % order);
        let others = |skipped: usize| (0..order).filter(move |&index| index != skipped);
        let minor = others(row).map(|y| others(column).map(|x| f64::from(matrix[y * order + x])).collect()).collect();
        *cofactor = (determinant(minor) * if (row + column) % 2 == 0 { 1.0 } else { -1.0 }) as f32;
    }
    Some(())
}

/// By Gaussian elimination.
fn determinant(mut rows: Vec<Vec<f64>>) -> f64 {
    let mut product = 1.0;
    while let Some(column) = rows.len().checked_sub(1) {
        let best =
            (0..=column).max_by(|&a, &b| rows[a][column].abs().total_cmp(&rows[b][column].abs())).unwrap_or(column);
        let pivot = rows.swap_remove(best);
        product *= if best == column { pivot[column] } else { -pivot[column] };
        for row in rows.iter_mut().filter(|_| pivot[column] != 0.0) {
            let ratio = row[column] / pivot[column];
            row.iter_mut().zip(&pivot).for_each(|(entry, pivot)| *entry -= ratio * pivot);
        }
    }
    product
}
