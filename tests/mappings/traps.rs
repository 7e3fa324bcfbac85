//! Where Arm NN's layers are not what their names suggest. The values are those of its CpuRef backend.

use super::*;

#[track_caller]
fn gives(kind: LayerKind, inputs: &[(&[usize], &[f32])], expected: &[f64]) {
    let mut network = Network::new(F32, 0);
    let slots: Vec<Slot> = inputs.iter().map(|&(shape, _)| network.input(shape)).collect();
    let output = network.add(kind, &slots);
    let inputs: Vec<Tensor> = inputs.iter().map(|&(shape, values)| Tensor::new(shape, values)).collect();
    for found in run(&network.finish(&[output]), &inputs).map(|result| result.floats()) {
        let is_close = found.iter().zip(expected).all(|(found, expected)| (found - expected).abs() < 1e-5);
        assert!(is_close && found.len() == expected.len(), "{found:?} is not {expected:?}");
    }
}

fn pooling_of_a_row(algorithm: PoolingAlgorithm, window: Window, rounds_up: bool, counts_padding: bool) -> LayerKind {
    LayerKind::Pooling2d(Pooling { rounds_up, counts_padding, ..Pooling::new(algorithm, [Window::dense(1), window]) })
}

#[test]
fn an_average_may_count_padding_but_never_the_overhang() {
    let window = Window { stride: 2, before: 1, after: 1, ..Window::dense(3) };
    for (rounds_up, counts_padding, expected) in [
        (false, true, &[3.0, 9.0][..]),
        (false, false, &[4.5, 9.0]),
        (true, true, &[3.0, 9.0, 6.0]),
        (true, false, &[4.5, 9.0, 12.0]),
    ] {
        let kind = pooling_of_a_row(PoolingAlgorithm::Average, window, rounds_up, counts_padding);
        gives(kind, &[(&[1, 1, 4, 1], &[3.0, 6.0, 9.0, 12.0])], expected);
    }
}

#[test]
fn a_maximum_ignores_padding_unless_it_sees_nothing_else() {
    let kind = pooling_of_a_row(PoolingAlgorithm::Max, Window { before: 2, ..Window::dense(2) }, false, true);
    gives(kind, &[(&[1, 1, 2, 1], &[-5.0, -3.0])], &[0.0, -5.0, -3.0]);
}

#[test]
fn a_last_window_that_starts_past_the_input_is_dropped() {
    for rounds_up in [false, true] {
        let kind = pooling_of_a_row(PoolingAlgorithm::Max, Window { after: 2, ..Window::dense(2) }, rounds_up, false);
        gives(kind, &[(&[1, 1, 2, 1], &[5.0, 3.0])], &[5.0, 3.0]);
    }
}

#[test]
fn the_first_extreme_wins_and_a_nan_only_at_the_start() {
    let rows = [f32::NAN, 1.0, 2.0, 1.0, f32::NAN, 2.0, 0.0, 2.0, 2.0];
    gives(LayerKind::ArgMinMax { function: Extremum::Max, axis: 1 }, &[(&[3, 3], &rows)], &[0.0, 2.0, 1.0]);
    gives(LayerKind::ArgMinMax { function: Extremum::Min, axis: 1 }, &[(&[3, 3], &rows)], &[0.0, 0.0, 0.0]);
}

#[test]
fn activations_scale_both_sides() {
    gives(LayerKind::Activation(Activation::Tanh { a: 2.0, b: 0.5 }), &[(&[1], &[2.0])], &[2.0 * 1f64.tanh()]);
    gives(LayerKind::Activation(Activation::Linear { a: 2.0, b: 0.5 }), &[(&[1], &[3.0])], &[6.5]);
}

#[test]
fn normalization_does_not_divide_alpha_by_the_size() {
    let layout = Layout::ChannelsLast;
    let normalization = Normalization { across_channels: true, size: 3, alpha: 1.0, beta: 1.0, k: 1.0, layout };
    gives(
        LayerKind::Normalization(normalization),
        &[(&[1, 1, 1, 3], &[1.0, 2.0, 3.0])],
        &[1.0 / 6.0, 2.0 / 15.0, 3.0 / 14.0],
    );
}

#[test]
fn the_adjoint_is_the_adjugate() {
    let kind = LayerKind::BatchMatMul(BatchMatMul { forms: [MatrixForm::Adjoint, MatrixForm::Plain] });
    gives(kind, &[(&[2, 2], &[1.0, 2.0, 3.0, 4.0]), (&[2, 2], &[1.0, 0.0, 0.0, 1.0])], &[4.0, -2.0, -3.0, 1.0]);
}

#[test]
fn fake_quantization_gives_codes() {
    gives(
        LayerKind::FakeQuantization { min: -0.55, max: 2.0 },
        &[(&[4], &[-9.0, 0.0, 1.0, 9.0])],
        &[0.0, 55.0, 155.0, 255.0],
    );
}

#[test]
fn a_quantized_tensor_is_padded_with_a_code() {
    let mut network = Network::new(U8, 0);
    let x = network.input_as(Encoding::quantized(U8, 0.5, 100), [1]);
    let y = network.add(LayerKind::Pad(Pad { sides: vec![[1, 0]], mode: PadMode::Constant(Number(7.0)) }), &[x]);
    assert_eq!(run(&network.finish(&[y]), &[Tensor::new([1], &[200u8])]).map(|codes| codes.ints()), [[7, 200]; 3]);
}

#[test]
fn batch_normalization_scales_before_it_takes_off_the_mean() {
    let mut network = Network::new(F32, 0);
    let x = network.input([1, 1, 2, 1]);
    let [mean, variance, beta, gamma] =
        [1.0, 1.0, 0.0, f32::INFINITY].map(|value| network.constant("statistic", Tensor::new([1], &[value])));
    let output = network.add(
        LayerKind::BatchNormalization { epsilon: 0.0, layout: Default::default() },
        &[x, mean, variance, beta, gamma],
    );
    for found in
        run(&network.finish(&[output]), &[Tensor::new([1, 1, 2, 1], &[3.0f32, -3.0])]).map(|result| result.floats())
    {
        assert!(found[0].is_nan() && found[1] == f64::NEG_INFINITY, "{found:?}");
    }
}
