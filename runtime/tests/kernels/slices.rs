//! A kernel that is given too short a slice panics, and does not reach past it.

use std::panic::{AssertUnwindSafe, catch_unwind};

use kernels::{Convolution, Epilogue, Isa, Kernel, MatMul, Mixing, Rearrange, Task, View};
use tensor::{Buffer, DType, Tensor, TensorType, Window};

/// Runs a kernel with each of its slices cut down in turn. A kernel may need less scratch memory than it asks for, and may
/// stop at the end of its output. The guard pages see any other way to go on.
fn refuses_short_slices(kernel: &dyn Kernel, input_bytes: &[usize], output_bytes: usize) {
    let footprint = kernel.footprint();
    let whole = [&[output_bytes, footprint.scratch_bytes], input_bytes].concat();
    let finishes = |lengths: &[usize]| {
        let mut buffers: Vec<Buffer> = lengths.iter().map(|&length| Buffer::zeroed(length)).collect();
        let [output, scratch, inputs @ ..] = &mut buffers[..] else { unreachable!() };
        let inputs: Vec<&[u8]> = inputs.iter().map(|input| &input[..]).collect();
        let task = Task { inputs: &inputs, rows: 0..output_bytes.div_ceil(footprint.row_bytes), output, scratch };
        catch_unwind(AssertUnwindSafe(|| kernel.run(task))).is_ok()
    };
    assert!(finishes(&whole), "{}", footprint.name);
    for (index, &length) in whole.iter().enumerate() {
        for shorter in [0, length / 2, length.saturating_sub(1)] {
            let mut lengths = whole.clone();
            lengths[index] = shorter / Buffer::ALIGNMENT * Buffer::ALIGNMENT;
            let has_finished = finishes(&lengths);
            assert!(!(has_finished && index >= 2 && shorter == 0), "{} ran without input", footprint.name);
        }
    }
}

#[test]
fn convolutions_check_their_slices() {
    let padded = Window { before: 1, after: 1, ..Window::dense(3) };
    for (isa, (dtype, sums)) in Isa::available()
        .into_iter()
        .flat_map(|isa| [(DType::I8, DType::I32), (DType::F32, DType::F32)].map(|types| (isa, types)))
    {
        let zeros = |dtype, count: usize| Tensor::zeros(TensorType::new(dtype, [count]));
        for (mixing, window, channels) in [
            (Mixing::Dense, padded, 64),
            (Mixing::Dense, padded, 4),
            (Mixing::Dense, Window::POINT, 32),
            (Mixing::Depthwise, padded, 32),
            (Mixing::Depthwise, Window { stride: 2, ..Window::dense(2) }, 8),
        ] {
            let depth = window.size * window.size * if mixing == Mixing::Dense { channels } else { 1 };
            let constants = [zeros(dtype, depth * channels), zeros(sums, channels)];
            let convolution = Convolution::new(mixing, [1, 16, 16, channels], [window; 2], constants, [0; 2]);
            let output_bytes = TensorType::new(sums, convolution.output()).bytes();
            refuses_short_slices(&*convolution.compile(isa), &[16 * 16 * channels * dtype.size()], output_bytes);
        }
        let matmul = MatMul {
            dtype,
            batches: 2,
            rows: 9,
            depth: 32,
            columns: 48,
            zero_points: [0; 2],
            epilogue: Epilogue::None,
        };
        refuses_short_slices(&*matmul.compile(isa), &[9, 48].map(|side| 2 * 32 * side * dtype.size()), 2 * 9 * 48 * 4);
    }
}

#[test]
fn a_view_checks_its_slices() {
    for (isa, element_bytes) in Isa::available().into_iter().flat_map(|isa| [(isa, 1), (isa, 4)]) {
        for view in [View::transposed(&[40, 48].into(), &[1, 0]), View::transposed(&[8, 12, 20].into(), &[1, 0, 2])] {
            let bytes = 1920 * element_bytes;
            refuses_short_slices(&*Rearrange { view, element_bytes }.compile(isa), &[bytes], bytes);
        }
    }
}
