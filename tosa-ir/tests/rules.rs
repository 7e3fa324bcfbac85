//! The smallest graph that breaks each rule, and what valid graphs require.

use tensor::DType::{self, BF16, Bool, F32, I8, I16, I32, I48};
use tensor::{Tensor, TensorType};
use tosa_ir::verify::{Level, Requirements};
use tosa_ir::*;

#[derive(Clone)]
enum Operand {
    Input(TensorType),
    Constant(Tensor),
}

fn ty(dtype: DType, shape: &[usize]) -> TensorType {
    TensorType::new(dtype, shape)
}

fn input(dtype: DType, shape: &[usize]) -> Operand {
    Operand::Input(ty(dtype, shape))
}

fn constant(dtype: DType, values: &[i64]) -> Operand {
    Operand::Constant(Tensor::from_ints(ty(dtype, &[values.len()]), values.iter().copied()))
}

fn extents(values: &[i64]) -> Operand {
    constant(DType::Shape, values)
}

/// A region of one operator, made without the builder's checks.
fn region(op: Op, operands: &[Operand], results: &[TensorType]) -> Region {
    let mut region = Region { name: "main".into(), ..Region::default() };
    let declare = |region: &mut Region, ty: &TensorType| {
        region.values.push(Value { name: format!("v{}", region.values.len()), ty: ty.clone(), variable: None });
        ValueId::new(region.values.len() - 1)
    };
    let mut inputs = Vec::new();
    for operand in operands {
        let value = declare(
            &mut region,
            match operand {
                Operand::Input(ty) => ty,
                Operand::Constant(tensor) => tensor.ty(),
            },
        );
        match operand.clone() {
            Operand::Input(_) => region.inputs.push(value),
            Operand::Constant(t) => region.operators.push(Operator {
                op: Op::Const(t),
                inputs: vec![],
                outputs: vec![value],
                location: None,
            }),
        }
        inputs.push(value);
    }
    region.outputs = results.iter().map(|ty| declare(&mut region, ty)).collect();
    region.operators.push(Operator { op, inputs, outputs: region.outputs.clone(), location: None });
    region
}

fn graph(op: Op, operands: &[Operand], result: TensorType) -> Graph {
    Graph::new(region(op, operands, &[result]))
}

fn broken(graph: &Graph) -> Vec<Rule> {
    [graph.verify(), Level::EightK.check(graph)]
        .into_iter()
        .filter_map(Result::err)
        .flat_map(|faults| faults.0)
        .map(|fault| fault.rule)
        .collect()
}

#[track_caller]
fn assert_breaks(rule: Rule, graph: Graph) {
    assert_eq!(broken(&graph), [rule], "{:?}", graph.verify());
}

/// An operator on one tensor, and any further operands, with a result of the tensor's type.
fn on(shape: &[usize], op: Op, rest: &[Operand], result: &[usize]) -> Graph {
    graph(op, &[&[input(F32, shape)], rest].concat(), ty(F32, result))
}

fn floor() -> Graph {
    on(&[1], Op::Unary(Unary::Floor), &[], &[1])
}

fn edited(mut graph: Graph, edit: impl FnOnce(&mut Region)) -> Graph {
    edit(&mut graph.regions[0]);
    graph
}

#[test]
fn structure() {
    assert_eq!(broken(&floor()), []);
    assert_breaks(Rule::UnknownName, edited(floor(), |main| main.outputs[0] = ValueId::new(9)));
    assert_breaks(Rule::UnknownName, Graph { regions: vec![] });
    assert_breaks(Rule::DuplicateName, edited(floor(), |main| main.values[1].name = "v0".into()));
    assert_breaks(Rule::DuplicateName, Graph { regions: [floor().regions, floor().regions].concat() });
    assert_breaks(Rule::Undefined, edited(floor(), |main| main.inputs.clear()));
    assert_breaks(Rule::Redefined, edited(floor(), |main| main.operators.push(main.operators[0].clone())));
    assert_breaks(Rule::Cycle, edited(floor(), |main| main.operators[0].inputs[0] = ValueId::new(1)));
    assert_breaks(Rule::Extent, edited(floor(), |main| main.values[0].ty.shape[0] = 0));
}

#[test]
fn operators_may_be_listed_before_their_producers() {
    let reversed = edited(on(&[2], Op::Tile, &[extents(&[2])], &[4]), |main| main.operators.reverse());
    assert_eq!((broken(&reversed), reversed.main().schedule()), (vec![], Ok(vec![1, 0])));
}

#[test]
fn variables() {
    let variable = |dtype, initial| {
        let write = graph(Op::VariableWrite, &[input(dtype, &[1])], ty(dtype, &[1]));
        edited(write, |main| main.values[1].variable = Some(Variable { name: "state".into(), initial }))
    };
    assert_eq!(broken(&variable(I8, None)), []);
    assert_breaks(Rule::Variable, variable(I16, None));
    assert_breaks(Rule::Variable, on(&[1], Op::VariableRead, &[], &[1]));
    assert_breaks(Rule::Data, variable(I8, Some(Tensor::new([2], &[0i8; 2]))));
}

#[test]
fn signatures() {
    let add = || Op::Binary(Binary::Add);
    assert_breaks(Rule::Arity, on(&[1], add(), &[], &[1]));
    assert_breaks(Rule::Types, graph(add(), &[input(I8, &[1]), input(I8, &[1])], ty(I8, &[1])));
    assert_breaks(Rule::Types, on(&[1], Op::Cast, &[], &[1]));
    assert_breaks(Rule::Rank, on(&[1, 1], Op::Gather, &[input(I32, &[1, 1])], &[1, 1, 1]));
    assert_breaks(Rule::OperandShape, graph(Op::Table, &[input(I8, &[1]), input(I8, &[255])], ty(I8, &[1])));
    assert_breaks(Rule::ResultShape, on(&[1], Op::Unary(Unary::Floor), &[], &[2]));
    assert_breaks(Rule::Broadcast, on(&[2], add(), &[input(F32, &[3])], &[3]));
    assert_breaks(Rule::Broadcast, on(&[2], add(), &[input(F32, &[1, 2])], &[1, 2]));
}

#[test]
fn attributes_and_layout() {
    let clamp = |min, max| on(&[1], Op::Clamp { min, max, nan_mode: NanMode::Propagate }, &[], &[1]);
    assert_breaks(Rule::ClampBounds, clamp(1.0, 0.0));
    assert_breaks(Rule::ClampBounds, clamp(f64::NAN, 0.0));
    assert_breaks(Rule::Axis, on(&[1], Op::Reverse { axis: 1 }, &[], &[1]));
    assert_breaks(Rule::Axis, on(&[1], Op::Concat { axis: -1 }, &[], &[1]));
    assert_breaks(Rule::ElementCount, on(&[2], Op::Reshape, &[extents(&[3])], &[3]));
    assert_breaks(Rule::NegativePadding, on(&[2], Op::Pad, &[extents(&[-1, 0]), constant(F32, &[0])], &[1]));
    for (start, size) in [(-1, 1), (0, 0), (1, 2)] {
        assert_breaks(Rule::SliceBounds, on(&[2], Op::Slice, &[extents(&[start]), extents(&[size])], &[1]));
    }
    for perms in [vec![0, 0], vec![0, 2], vec![0]] {
        assert_breaks(Rule::Permutation, on(&[1, 1], Op::Transpose { perms }, &[], &[1, 1]));
    }
    let spectrum = ty(F32, &[1, 3, 1]);
    let fourier = region(Op::Rfft2d { local_bound: false }, &[input(F32, &[1, 3, 1])], &[spectrum.clone(), spectrum]);
    assert_breaks(Rule::PowerOfTwo, Graph::new(fourier));
}

/// One row of `width` pixels, under a 1x1 kernel.
fn convolution(
    op: fn(Convolution) -> Op,
    width: usize,
    edit: impl FnOnce(&mut Convolution, &mut [Operand; 4]),
) -> Graph {
    let mut attributes =
        Convolution { pad: vec![0; 4], stride: vec![1; 2], dilation: vec![1; 2], acc_type: F32, local_bound: false };
    let mut rest = [input(F32, &[1; 4]), input(F32, &[1]), constant(F32, &[0]), constant(F32, &[0])];
    edit(&mut attributes, &mut rest);
    on(&[1, 1, width, 1], op(attributes), &rest, &[1; 4])
}

#[test]
fn windows() {
    assert_eq!(broken(&convolution(Op::Conv2d, 1, |_, _| ())), []);
    assert_breaks(Rule::Attribute, convolution(Op::Conv2d, 1, |c, _| c.pad.push(0)));
    assert_breaks(Rule::Stride, convolution(Op::Conv2d, 1, |c, _| c.stride[0] = 0));
    assert_breaks(Rule::Dilation, convolution(Op::DepthwiseConv2d, 1, |c, _| c.dilation[1] = 0));
    assert_breaks(Rule::NegativePadding, convolution(Op::Conv2d, 1, |c, _| c.pad[2] = -1));
    assert_breaks(Rule::ExactDivision, convolution(Op::Conv2d, 2, |c, _| c.stride[1] = 2));
    assert_breaks(Rule::BiasLength, convolution(Op::Conv2d, 1, |_, rest| rest[1] = input(F32, &[2])));
    assert_breaks(Rule::ZeroPoint, convolution(Op::Conv2d, 1, |_, rest| rest[3] = constant(F32, &[1])));
    assert_breaks(Rule::PaddingSize, convolution(Op::TransposeConv2d, 2, |c, _| c.pad[3] = -1));

    let pool = |kernel: i32, pad: i32, width: usize| {
        let pool = Pool { kernel: vec![1, kernel], stride: vec![1; 2], pad: vec![0, 0, pad, 0] };
        on(&[1; 4], Op::MaxPool2d { pool, nan_mode: NanMode::Ignore }, &[], &[1, 1, width, 1])
    };
    assert_breaks(Rule::Kernel, pool(0, 0, 1));
    assert_breaks(Rule::PaddingSize, pool(1, 1, 2));
}

fn resize(width: usize, [numerator, denominator, offset, border]: [i64; 4], result: usize) -> Graph {
    let operands = [extents(&[1, 1, numerator, denominator]), extents(&[0, offset]), extents(&[0, border])];
    on(&[1, 1, width, 1], Op::Resize(ResizeMode::Nearest), &operands, &[1, 1, result, 1])
}

#[test]
fn resizing() {
    assert_breaks(Rule::ResizeExtent, resize(16384, [1, 1, 0, 0], 16384));
    for [numerator, denominator] in [[0, 1], [1, 0], [2049, 2049], [1, 16]] {
        assert_breaks(Rule::ResizeScale, resize(1, [numerator, denominator, 0, 0], 1));
    }
    for (offset, border) in [(-2, -17), (16, 1)] {
        assert_breaks(Rule::ResizeOffset, resize(1, [1, 1, offset, 0], 1));
        assert_breaks(Rule::ResizeBorder, resize(1, [1, 1, 0, border], 1));
    }
}

fn rescale(from: DType, to: DType, zero_point: i64, edit: impl FnOnce(&mut Rescale)) -> Graph {
    let mut attributes = Rescale {
        scale32: true,
        rounding_mode: RoundingMode::Single,
        per_channel: false,
        input_unsigned: false,
        output_unsigned: false,
    };
    edit(&mut attributes);
    let multiplier = constant(if attributes.scale32 { I32 } else { I16 }, &[1]);
    let operands =
        [input(from, &[]), multiplier, constant(I8, &[2]), constant(from, &[zero_point]), constant(to, &[0])];
    graph(Op::Rescale(attributes), &operands, ty(to, &[]))
}

#[test]
fn rescaling() {
    assert_eq!(broken(&rescale(I16, I8, 32768, |r| r.input_unsigned = true)), []);
    assert_breaks(Rule::ZeroPoint, rescale(I16, I8, 1, |r| r.input_unsigned = true));
    assert_breaks(Rule::ZeroPoint, rescale(I16, I8, 32768, |_| ()));
    assert_breaks(Rule::RescaleWidth, rescale(I48, I8, 0, |_| ()));
    assert_breaks(
        Rule::RescaleWidth,
        rescale(I8, I8, 0, |r| (r.scale32, r.rounding_mode) = (false, RoundingMode::Double)),
    );
    assert_breaks(Rule::RescaleUnsigned, rescale(I8, I8, 0, |r| (r.input_unsigned, r.output_unsigned) = (true, true)));
    assert_breaks(Rule::RescaleUnsigned, rescale(I8, I32, 0, |r| r.input_unsigned = true));
    assert_breaks(Rule::RescaleUnsigned, rescale(I32, I8, 0, |r| r.output_unsigned = true));
    assert_breaks(Rule::Rank, rescale(I8, I8, 0, |r| r.per_channel = true));
}

/// `depth` regions that each call the next on a condition of shape `condition`, and a last that passes a bool on.
fn branches(depth: usize, condition: &[usize]) -> Graph {
    let (flag, result) = (input(Bool, &[]), [ty(Bool, &[])]);
    let caller = |index: usize| {
        let next = RegionId::new(index + 1);
        let mut caller = region(
            Op::CondIf { then_region: next, else_region: next },
            &[input(Bool, condition), flag.clone()],
            &result,
        );
        if index > 0 {
            caller.operators[0].inputs[0] = caller.inputs[1];
            caller.inputs.remove(0);
        }
        caller
    };
    let regions = (0..depth).map(caller).chain([region(Op::Identity, std::slice::from_ref(&flag), &result)]);
    Graph {
        regions: regions.enumerate().map(|(index, region)| Region { name: format!("r{index}"), ..region }).collect(),
    }
}

#[test]
fn control_flow() {
    assert_eq!(broken(&branches(6, &[1])), []);
    assert_breaks(Rule::Condition, branches(1, &[2]));
    assert_eq!(broken(&edited(branches(1, &[]), |main| main.values[2].ty.dtype = I8)), [Rule::RegionSignature; 2]);
    let calls_itself = Op::CondIf { then_region: RegionId::MAIN, else_region: RegionId::MAIN };
    assert_breaks(Rule::Cycle, edited(branches(1, &[]), |main| main.operators[0].op = calls_itself));

    let mut looping = branches(1, &[]);
    let callee = RegionId::new(1);
    looping.regions[0] =
        region(Op::WhileLoop { condition: callee, body: callee }, &[input(Bool, &[])], &[ty(Bool, &[])]);
    assert_eq!(broken(&looping), []);
    assert_breaks(Rule::RegionSignature, edited(looping, |main| main.values[1].ty.dtype = I8));
}

#[test]
fn levels() {
    let unary = |shape: &[usize]| graph(Op::Cast, &[input(I8, shape)], ty(F32, shape));
    assert_eq!(broken(&unary(&[1; 7])), [Rule::LevelRank; 2]);
    assert_breaks(Rule::LevelSize, unary(&[1 << 29]));
    assert_breaks(Rule::LevelKernel, convolution(Op::Conv2d, 1, |c, _| c.dilation[0] = 8193));
    assert_breaks(Rule::LevelStride, convolution(Op::Conv2d, 1, |c, _| c.stride[0] = 8193));
    assert_breaks(Rule::LevelScale, resize(1, [257, 1, 0, 0], 1));
    assert_breaks(Rule::LevelListLength, graph(Op::Concat { axis: 0 }, &vec![input(I8, &[1]); 65], ty(I8, &[65])));
    assert_breaks(Rule::LevelNesting, branches(7, &[]));
    assert_eq!(Level::None.check(&branches(7, &[])), Ok(()));
}

#[test]
fn all_faults_are_listed_with_their_operator_and_numbers() {
    let graph = convolution(Op::Conv2d, 1, |c, rest| (c.stride[0], c.pad[1], rest[1]) = (0, -2, input(F32, &[3])));
    let expected = "CONV2D \"v5\": 3 biases for 1 channels [BiasLength]\n\
                    CONV2D \"v5\": pad [0, -2, 0, 0] is negative [NegativePadding]\n\
                    CONV2D \"v5\": stride [0, 1] is below 1 [Stride]";
    assert_eq!(graph.verify().unwrap_err().to_string(), expected);
}

#[test]
fn the_builder_applies_the_same_rules() {
    let mut builder = Builder::new("main");
    let [a, b] = [2, 3].map(|extent| builder.input("", ty(F32, &[extent])));
    assert_eq!(
        builder.push(Op::Binary(Binary::Add), &[a, b]).unwrap_err().to_string(),
        "ADD: [2] and [3] do not broadcast [Broadcast]"
    );
}

#[test]
fn requirements() {
    let needs = |graph: Graph| {
        let Requirements { profiles, extensions, level } = Requirements::of(&graph);
        let names = profiles.iter().map(ToString::to_string).chain(extensions.iter().map(ToString::to_string));
        names.chain([level.to_string()]).collect::<Vec<_>>().join(" ")
    };
    let binary = |op, dtype| graph(Op::Binary(op), &[input(dtype, &[1]), input(dtype, &[1])], ty(dtype, &[1]));
    assert_eq!(needs(binary(Binary::Add, I32)), "8K");
    assert_eq!(needs(binary(Binary::BitwiseOr, I16)), "PRO-INT 8K");
    assert_eq!(needs(binary(Binary::Add, BF16)), "PRO-FP EXT-BF16 8K");
    assert_eq!(needs(rescale(I8, I8, 0, |r| r.rounding_mode = RoundingMode::Double)), "PRO-INT EXT-DOUBLEROUND 8K");
    assert_eq!(needs(rescale(I48, I8, 0, |r| r.scale32 = false)), "PRO-INT EXT-INT16 8K");
    assert_eq!(needs(convolution(Op::Conv2d, 1, |_, rest| rest[2] = input(F32, &[1]))), "PRO-FP EXT-DYNAMIC 8K");
    assert_eq!(needs(branches(7, &[])), "EXT-CONTROLFLOW none");
}
