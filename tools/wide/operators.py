"""TOSA text for the operators and element types that LiteRT lacks."""

from collections.abc import Iterator
from math import prod

SIZES = {"bool": 1, "i8": 1, "f8e4m3": 1, "f8e5m2": 1, "i16": 2, "f16": 2, "bf16": 2, "i32": 4, "f32": 4}
Typed = tuple[str, list[int]]


def graph(inputs: list[Typed], outputs: list[Typed], call: str) -> tuple[str, int]:
    """The text, and half the bytes that it reads and writes. `call` names the inputs %a, %b and %c."""

    def declare(names: str, tensors: list[Typed]) -> str:
        return ", ".join(
            f"%{name}: {dtype}[{'x'.join(map(str, shape))}]" for name, (dtype, shape) in zip(names, tensors)
        )

    results = ", ".join(f"%{name}" for name in "xy"[: len(outputs)])
    text = f"tosa_text 1 region main({declare('abc', inputs)}) {{ {declare('xy', outputs)} = {call} return {results} }}"
    return text, sum(SIZES[dtype] * prod(shape) for dtype, shape in inputs + outputs) // 2


def cases(shape: list[int]) -> Iterator[tuple[str, str, tuple[str, int]]]:
    batch, height, width, depth = shape
    for t in ("f16", "bf16"):
        image, accumulator, zero = (t, shape), "acc=f32", f"0:{t}"
        for name in ("abs", "ceil", "erf", "exp", "floor", "log", "reciprocal", "rsqrt", "sigmoid", "sin", "tanh"):
            yield name, t, graph([image], [image], f"{name}(%a)")
        for name in ("add", "maximum", "sub"):
            yield name, t, graph([image] * 2, [image], f"{name}(%a, %b)")
        yield "mul", t, graph([image] * 2, [image], "mul(%a, %b, 0:i8)")
        yield "negate", t, graph([image], [image], f"negate(%a, {zero}, {zero})")
        yield "clamp", t, graph([image], [image], "clamp(%a) min=0 max=6")
        yield "greater", t, graph([image] * 2, [("bool", shape)], "greater(%a, %b)")
        yield "select", t, graph([("bool", shape), image, image], [image], "select(%a, %b, %c)")
        yield "argmax", t, graph([image], [("i32", shape[:3])], "argmax(%a) axis=3")
        for name in ("reduce_max", "reduce_sum"):
            yield name, t, graph([image], [(t, [*shape[:3], 1])], f"{name}(%a) axis=3")
        window = "pad=[1,1,1,1] stride=[1,1]"
        yield "max_pool2d", t, graph([image], [image], f"max_pool2d(%a) kernel=[3,3] {window}")
        yield (
            "avg_pool2d",
            t,
            graph([image], [image], f"avg_pool2d(%a, {zero}, {zero}) kernel=[3,3] {window} {accumulator}"),
        )
        for name, weights in (("conv2d", f"{depth}x3x3x{depth}"), ("depthwise_conv2d", f"3x3x{depth}x1")):
            call = f"{name}(%a, 0.25:{t}[{weights}], {zero}, {zero}, {zero}) {window} {accumulator}"
            yield name, t, graph([image], [image], call)
        square = [batch, height, height]
        yield "matmul", t, graph([(t, square)] * 2, [("f32", square)], f"matmul(%a, %b, {zero}, {zero})")
        doubled = (t, [batch, 2 * height, 2 * width, depth])
        yield "resize", t, graph([image], [doubled], "resize(%a, [2, 1, 2, 1], [0, 0], [1, 1]) mode=bilinear")
    for t in ("f16", "bf16", "f8e4m3", "f8e5m2"):
        yield "cast from f32", t, graph([("f32", shape)], [(t, shape)], "cast(%a)")
        yield "cast to f32", t, graph([(t, shape)], [("f32", shape)], "cast(%a)")
    for name in ("bitwise_and", "bitwise_xor", "logical_left_shift", "logical_right_shift", "arithmetic_right_shift"):
        for t in ("i8", "i32"):
            yield name, t, graph([(t, shape)], [(t, shape)], f"{name}(%a, 3:{t})")
    for name, call in (("clz", "clz(%a)"), ("bitwise_not", "bitwise_not(%a)"), ("intdiv", "intdiv(%a, 7:i32)")):
        yield name, "i32", graph([("i32", shape)], [("i32", shape)], call)
    yield "table", "i16", graph([("i16", shape)], [("i32", shape)], "table(%a, 5:i16[513])")
    side = 1 << (height - 1).bit_length()
    planes = ("f32", [batch, side, side])
    yield "fft2d", "f32", graph([planes] * 2, [planes] * 2, "fft2d(%a, %b)")
    yield "rfft2d", "f32", graph([planes], [("f32", [batch, side, side // 2 + 1])] * 2, "rfft2d(%a)")
    values, indices = ("f32", [1, height * width, depth]), f"{list(range(height))}:i32[1x{height}]"
    yield "scatter", "f32", graph([values, ("f32", [1, height, depth])], [values], f"scatter(%a, {indices}, %b)")
