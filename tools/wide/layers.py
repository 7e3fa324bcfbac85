"""A model for each family of layers, with the element types that it is timed in."""

from collections.abc import Callable
from math import prod
from typing import Any

from tflite import Model

Build = Callable[[Model], object]
STRIDES = {"strideW": 1, "strideH": 1}


def plain(name: str, arity: int = 1, result: str = "", constants: tuple[Any, ...] = (), **options: Any) -> Build:
    def build(m: Model) -> int:
        inputs = [m.input() for _ in range(arity)] + [m.constant(values) for values in constants]
        return m.add(name, inputs, [m.tensor([], result)], **options)

    return build


def broadcast(name: str, axes: tuple[int, ...]) -> Build:
    return lambda m: m.add(name, [m.input(), m.input([1 if k in axes else n for k, n in enumerate(m.shape)])])


def spanning(name: str, affines: dict[str, tuple[float, int]], **options: Any) -> Build:
    """An operator whose output has a fixed scale."""
    return lambda m: m.add(name, [m.input()], [m.tensor([], "", affines.get(m.dtype))], **options)


def convolution(size: int, outputs: int, depth: int = 0, stride: int = 1, dilation: int = 1) -> Build:
    def build(m: Model) -> int:
        shape = [*m.shape[:3], depth or m.shape[3]]
        options = {"strideW": stride, "strideH": stride, "dilationWFactor": dilation, "dilationHFactor": dilation}
        return m.add(
            "CONV_2D", [m.input(shape), m.weights([outputs, size, size, shape[3]]), m.bias(outputs)], Conv2D=options
        )

    return build


def depthwise(size: int, stride: int = 1, multiplier: int = 1, dilation: int = 1) -> Build:
    def build(m: Model) -> int:
        outputs = multiplier * m.shape[3]
        options = {"strideW": stride, "strideH": stride, "depthMultiplier": multiplier, "dilationWFactor": dilation}
        inputs = [m.input(), m.weights([1, size, size, outputs]), m.bias(outputs)]
        return m.add("DEPTHWISE_CONV_2D", inputs, DepthwiseConv2D=options)

    return build


def transposed(size: int) -> Build:
    def build(m: Model) -> int:
        batch, height, width, depth = m.shape
        inputs = [
            m.constant([batch, 2 * height, 2 * width, 24]),
            m.weights([24, size, size, depth]),
            m.input(),
            m.bias(24),
        ]
        return m.add("TRANSPOSE_CONV", inputs, TransposeConv={"strideW": 2, "strideH": 2})

    return build


def convolution_3d(m: Model) -> int:
    inputs = [
        m.input([m.shape[0], 4, m.shape[1] // 2, m.shape[2] // 2, m.shape[3]]),
        m.weights([3, 3, 3, m.shape[3], 24]),
    ]
    return m.add("CONV_3D", [*inputs, m.bias(24)], Conv3D={**STRIDES, "strideD": 1})


def fully_connected(rows: int) -> Build:
    def build(m: Model) -> int:
        side = 16 * m.shape[1] + 3
        return m.add(
            "FULLY_CONNECTED", [m.input([rows, side]), m.weights([side, side]), m.bias(side)], FullyConnected={}
        )

    return build


def matmul(transposed: bool) -> Build:
    def build(m: Model) -> int:
        shape = [3, 2 * m.shape[1], 2 * m.shape[1]]
        result = m.tensor([], "", (2.0 if m.dtype == "i8" else 0.02, 0))
        return m.add("BATCH_MATMUL", [m.input(shape), m.input(shape)], [result], BatchMatMul={"adjY": transposed})

    return build


def pool(name: str, size: int, stride: int) -> Build:
    return plain(name, Pool2D={"strideW": stride, "strideH": stride, "filterWidth": size, "filterHeight": size})


def resize(name: str, table: str) -> Build:
    options = {table: {"halfPixelCenters": True}}
    return lambda m: m.add(name, [m.input(), m.constant([2 * m.shape[1], 2 * m.shape[2]])], **options)


def lstm(m: Model) -> int:
    steps, units, is_float = m.shape[1], 2 * m.shape[1], m.dtype == "f32"
    inputs = [m.input([1, steps, units]), *(m.weights([units, units]) for _ in range(8)), -1, -1, -1]
    cell = m.tensor([1, units], "f32" if is_float else "i16", (2**-11, 0), variable=True)
    inputs += [*(m.bias(units) for _ in range(4)), -1, -1, m.tensor([1, units], variable=True), cell, -1, -1, -1, -1]
    output = m.add("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, UnidirectionalSequenceLSTM={"fusedActivationFunction": 4})
    m.graph.operators[0].intermediates = None if is_float else [m.tensor([0]) for _ in range(5)]
    return output


def loop(m: Model) -> int:
    """Twenty steps of a recurrent layer."""
    shape = [1, 2 * m.shape[1]]
    condition, body = Model(m.dtype, shape, m), Model(m.dtype, shape, m)
    count, _ = condition.input([], "i32"), condition.input()
    condition.add("LESS", [count, condition.constant(20)], [condition.tensor([], "bool")])
    count, state = body.input([], "i32"), body.input()
    weighted = [state, body.weights([shape[1]] * 2), body.bias(shape[1])]
    state = body.add(
        "TANH", [body.add("FULLY_CONNECTED", weighted, [body.tensor(shape)], FullyConnected={})], [body.tensor(shape)]
    )
    body.graph.outputs = [body.add("ADD", [count, body.constant(1)], [body.tensor([], "i32")]), state]
    options = {"condSubgraphIndex": condition.index, "bodySubgraphIndex": body.index}
    return m.add(
        "WHILE", [m.input([], "i32", 1), m.input(shape)], [m.tensor([], "i32"), m.tensor(shape)], While=options
    )


def scatter(m: Model) -> int:
    rows = prod(m.shape[:3])
    indices = m.input([m.shape[1], 1], "i32", rows)
    return m.add("SCATTER_ND", [indices, m.input([m.shape[1], m.shape[3]]), m.constant([rows, m.shape[3]])])


UNIT = {"i8": (1 / 256, -128), "u8": (1 / 256, 0), "i16": (1 / 32768, 0)}
SIGNED_UNIT = {"i8": (1 / 128, 0), "i16": (1 / 32768, 0)}
PADDING = ([[0, 0], [1, 2], [2, 1], [0, 0]],)
USUAL = "f32 i8 i16"

CASES: list[tuple[str, str, Build]] = [
    ("conv 3x3", "f32 i8 u8 i16", convolution(3, 51)),
    ("conv 1x1", "f32 i8 u8 i16", convolution(1, 100)),
    ("conv 5x5 stride 2 of 3 channels", USUAL, convolution(5, 20, 3, 2)),
    ("conv 3x3 dilated", USUAL, convolution(3, 24, dilation=2)),
    ("conv 3x3 to 3 channels", USUAL, convolution(3, 3)),
    ("depthwise 3x3", "f32 i8 u8 i16", depthwise(3)),
    ("depthwise 5x5 stride 2", USUAL, depthwise(5, 2)),
    ("depthwise 7x7", USUAL, depthwise(7)),
    ("depthwise doubling, dilated", USUAL, depthwise(3, 1, 2, 2)),
    ("transposed conv 2x2", USUAL, transposed(2)),
    ("transposed conv 3x3", USUAL, transposed(3)),
    ("transposed conv 4x4", USUAL, transposed(4)),
    ("conv 3-D", "f32", convolution_3d),
    ("fully connected, 1 row", "f32 i8 u8 i16", fully_connected(1)),
    ("fully connected, 20 rows", USUAL, fully_connected(20)),
    ("matmul", USUAL, matmul(False)),
    ("matmul transposed", USUAL, matmul(True)),
    ("lstm", "f32 i8", lstm),
    ("loop", "f32", loop),
    ("max pool 2x2", USUAL, pool("MAX_POOL_2D", 2, 2)),
    ("max pool 3x3", USUAL, pool("MAX_POOL_2D", 3, 1)),
    ("average pool 3x3", "f32 i8 u8 i16", pool("AVERAGE_POOL_2D", 3, 1)),
    ("l2 pool", "f32", pool("L2_POOL_2D", 3, 2)),
    ("resize bilinear", "f32 i8 u8 i16", resize("RESIZE_BILINEAR", "ResizeBilinear")),
    ("resize nearest", USUAL, resize("RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor")),
    *((name.lower(), USUAL, plain(name, 2)) for name in ("ADD", "SUB", "MUL", "MAXIMUM")),
    *((f"{name.lower()} by channel", USUAL, broadcast(name, (0, 1, 2))) for name in ("ADD", "MUL")),
    ("sub by pixel", USUAL, broadcast("SUB", (3,))),
    ("prelu", "f32 i8", lambda m: m.add("PRELU", [m.input(), m.weights([1, 1, m.shape[3]])])),
    ("squared difference", "f32 i8", plain("SQUARED_DIFFERENCE", 2)),
    ("div", "f32 i32 u8", plain("DIV", 2)),
    *((name.lower(), "f32 i32", plain(name, 2)) for name in ("FLOOR_DIV", "FLOOR_MOD")),
    ("pow", "f32", plain("POW", 2)),
    ("less", "f32 i8 i32", plain("LESS", 2, "bool")),
    ("logical and", "bool", plain("LOGICAL_AND", 2)),
    ("select", "f32 i8", lambda m: m.add("SELECT", [m.input(None, "bool"), m.input(), m.input()])),
    *((name.lower(), USUAL, plain(name)) for name in ("RELU6", "ABS", "EXP", "RSQRT")),
    *((name.lower(), "f32 i8", plain(name)) for name in ("HARD_SWISH", "ELU")),
    *((name.lower(), "f32", plain(name)) for name in ("LOG", "SIN", "COS", "SQRT", "NEG", "FLOOR", "ROUND", "SIGN")),
    ("leaky relu", USUAL, plain("LEAKY_RELU", LeakyRelu={"alpha": 0.1})),
    ("gelu", "f32 i8", plain("GELU", Gelu={})),
    ("logistic", USUAL, spanning("LOGISTIC", UNIT)),
    ("tanh", USUAL, spanning("TANH", SIGNED_UNIT)),
    ("softmax", USUAL, spanning("SOFTMAX", UNIT, Softmax={"beta": 1.0})),
    ("log softmax", "f32 i8", spanning("LOG_SOFTMAX", {"i8": (1 / 16, 127)})),
    ("l2 normalization", "f32 i8", spanning("L2_NORMALIZATION", SIGNED_UNIT, L2Norm={})),
    (
        "local response",
        "f32",
        plain(
            "LOCAL_RESPONSE_NORMALIZATION",
            LocalResponseNormalization={"radius": 2, "bias": 1.0, "alpha": 0.1, "beta": 0.75},
        ),
    ),
    ("quantize to i8", "f32 u8 i16", plain("QUANTIZE", 1, "i8")),
    ("quantize to i16", "f32 i8", plain("QUANTIZE", 1, "i16")),
    ("dequantize", "i8 i16", plain("DEQUANTIZE", 1, "f32")),
    ("cast to i32", "f32 bool", plain("CAST", 1, "i32")),
    *(
        (f"{name.lower()} of pixels", USUAL, plain(name, constants=([1, 2],), Reducer={}))
        for name in ("MEAN", "SUM", "REDUCE_MAX")
    ),
    *(
        (f"{name.lower()} of channels", USUAL, plain(name, constants=([3],), Reducer={}))
        for name in ("MEAN", "REDUCE_MAX")
    ),
    ("arg max", "f32 i8", plain("ARG_MAX", 1, "i32", (3,), ArgMax={"outputType": 2})),
    ("cumsum", "f32", plain("CUMSUM", constants=(1,), Cumsum={})),
    ("concatenation", "f32 i8", plain("CONCATENATION", 2, Concatenation={"axis": 3})),
    ("pack", "f32 i8", plain("PACK", 2, Pack={"valuesCount": 2, "axis": 4})),
    (
        "split",
        "f32 i8",
        lambda m: m.add("SPLIT", [m.constant(2), m.input()], [m.tensor([]), m.tensor([])], Split={"numSplits": 2}),
    ),
    ("pad", "f32 i8", plain("PAD", constants=PADDING)),
    ("mirror pad", "f32 i8", plain("MIRROR_PAD", constants=PADDING, MirrorPad={})),
    ("slice", "f32 i8", plain("SLICE", constants=([0, 1, 1, 2], [-1] * 4))),
    ("strided slice", "f32 i8", plain("STRIDED_SLICE", constants=([0] * 4, [999] * 4, [1, 2, 2, 1]), StridedSlice={})),
    ("to NCHW", "f32 i8", plain("TRANSPOSE", constants=([0, 3, 1, 2],))),
    ("reversed axes", "f32 i8", plain("TRANSPOSE", constants=([3, 2, 1, 0],))),
    ("reverse", "f32 i8", plain("REVERSE_V2", constants=([3],))),
    ("tile", "f32 i8", plain("TILE", constants=([1, 2, 1, 2],))),
    ("space to depth", "f32 i8", plain("SPACE_TO_DEPTH", SpaceToDepth={"blockSize": 2})),
    ("space to batch", "f32 i8", plain("SPACE_TO_BATCH_ND", constants=([2, 2], [[1, 1], [1, 1]]))),
    ("gather", "f32 i8", lambda m: m.add("GATHER", [m.input(), m.input([9], "i32", m.shape[2])], Gather={"axis": 2})),
    ("scatter", "f32", scatter),
]
