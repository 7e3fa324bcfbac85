"""Small graphs, as the contents of files."""

import json


def text(regions):
    return f"tosa_text 1\n{regions}".encode()


def unary(ty, operation="identity(%x)", result=None):
    return text(f"region main(%x: {ty}) {{ %y: {result or ty} = {operation} return %y }}")


def layers(inputs, *layers):
    outputs = [layers[-1]["name"]]
    return json.dumps({"version": 1, "inputs": inputs, "layers": layers, "outputs": outputs}).encode()


DOUBLE = unary("i32[2]", "add(%x, %x)")
INVALID = unary("i32[2]", "add(%x, %x)", "i32[3]")
BEYOND_8K = unary("i8[1x1x1x1]", "max_pool2d(%x) kernel=[1,1] stride=[9000,1] pad=[0,0,0,0]")
RANK_7 = unary("i32[1x1x1x1x1x1x2]", "abs(%x)")
FLOOR = layers([{"name": "x", "dtype": "f32", "shape": [2]}], {"name": "floor", "inputs": ["x"], "layer": "Floor"})
DIFFERENCE = text('region main(%a: i32[2], %"b:0": i32[2]) { %y: i32[2] = sub(%a, %"b:0") return %y, %a }')

TOTAL = text("""
region main(%x: f32[2]) {
  variable %total: f32[2] "total" = 5
  %sum: f32[2] = add(%total, %x)
  %total: f32[2] = identity(%sum)
  return %sum
}""")

# Counts up to its input, so it runs for as long as a test likes.
COUNT = text("""
region main(%n: i32[]) {
  %count: i32[], %end: i32[] = while_loop(0:i32[], %n) condition=@below body=@step
  return %count
}
region below(%i: i32[], %n: i32[]) { %more: bool[] = greater(%n, %i) return %more }
region step(%i: i32[], %n: i32[]) { %next: i32[] = add(%i, 1:i32) return %next, %n }
""")

# Large enough for its rows to be shared among threads.
CONVOLUTION = unary(
    "i8[1x64x64x32]",
    "conv2d(%x, 1:i8[32x3x3x32], 0:i32, 0:i8, 0:i8) pad=[1,1,1,1] stride=[1,1] acc=i32",
    "i32[1x64x64x32]",
)
