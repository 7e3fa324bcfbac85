"""Calls into LiteRT and Arm's TOSA tools, for the scripts that compare tosakit with them."""

from importlib import resources
from pathlib import Path

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from programs import Failure, timed_call

ARM = Path(str(resources.files("tosa_tools") / "bin"))
Tensors = list[np.ndarray]


def read_model(path: Path) -> schema.ModelT:
    return schema.ModelT.InitFromPackedBuf(path.read_bytes(), 0)


def write_model(model: schema.ModelT, path: Path) -> None:
    builder = flatbuffers.Builder(0)
    builder.Finish(model.Pack(builder), b"TFL3")
    path.write_bytes(builder.Output())


def weighted_operators(model: schema.ModelT) -> list[schema.OperatorT]:
    op = schema.BuiltinOperator
    codes = [max(code.builtinCode, code.deprecatedBuiltinCode) for code in model.operatorCodes]
    weighted = (op.CONV_2D, op.DEPTHWISE_CONV_2D, op.FULLY_CONNECTED)
    return [operator for operator in model.subgraphs[0].operators if codes[operator.opcodeIndex] in weighted]


def litert(path: Path, resolver: OpResolverType = OpResolverType.BUILTIN_REF, threads: int = 1) -> Interpreter:
    interpreter = Interpreter(str(path), experimental_op_resolver_type=resolver, num_threads=threads)
    interpreter.allocate_tensors()
    return interpreter


def invoke(interpreter: Interpreter, inputs: Tensors) -> Tensors:
    for detail, value in zip(interpreter.get_input_details(), inputs):
        interpreter.set_tensor(detail["index"], value)
    interpreter.invoke()
    return [interpreter.get_tensor(detail["index"]) for detail in interpreter.get_output_details()]


def stored(path: Path, prefix: str) -> Tensors:
    """The arrays `prefix`0, `prefix`1, ... of the .npz beside the model."""
    arrays = np.load(path.with_suffix(".npz"))
    return [arrays[f"{prefix}{k}"] for k in range(sum(name.startswith(prefix) for name in arrays))]


def inputs_for(path: Path, seed: int) -> Tensors:
    """The inputs stored beside the model, or else seeded random ones."""
    if path.with_suffix(".npz").exists():
        return stored(path, "in")
    rng = np.random.default_rng(seed)
    inputs = []
    for detail in litert(path).get_input_details():
        dtype, shape = detail["dtype"], detail["shape"]
        if np.issubdtype(dtype, np.integer):
            inputs.append(rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True))
        else:
            inputs.append(rng.uniform(-1, 1, shape).astype(dtype))
    return inputs


def tosakit_run(tosakit: str, graph: Path, inputs: Tensors, folder: Path, *flags: object) -> tuple[Tensors, float]:
    folder.mkdir(exist_ok=True)
    words: list[object] = []
    for k, value in enumerate(inputs):
        np.save(folder / f"input_{k}.npy", value)
        words += ["--input", folder / f"input_{k}.npy"]
    _, seconds = timed_call(tosakit, "run", graph, *words, "--output-dir", folder, *flags)
    count = len(list(folder.glob("output_*.npy")))
    return [np.load(folder / f"output_{k}.npy") for k in range(count)], seconds


def signless(value: np.ndarray) -> np.ndarray:
    """TOSA integers carry no sign and stop at 32 bits: uint8 travels as its bits, int64 narrowed."""
    if value.dtype.kind == "u":
        return value.view(f"i{value.itemsize}")
    return value.astype(np.int32) if value.dtype == np.int64 else value


def boundary(graph: Path) -> tuple[list[str], list[str]]:
    """Input and output names of region `main`, read by field position in Arm's schema."""
    data = graph.read_bytes()

    def slots(table: flatbuffers.Table, field: int) -> range:
        offset = table.Offset(4 + 2 * field)
        return (
            range(table.Vector(offset), table.Vector(offset) + 4 * table.VectorLen(offset), 4) if offset else range(0)
        )

    def children(table: flatbuffers.Table, field: int) -> list[flatbuffers.Table]:
        return [flatbuffers.Table(data, table.Indirect(at)) for at in slots(table, field)]

    for region in children(flatbuffers.Table(data, int.from_bytes(data[:4], "little")), 1):
        if region.String(region.Pos + region.Offset(4)) == b"main":
            block = children(region, 1)[0]
            inputs, outputs = ([block.String(at).decode() for at in slots(block, field)] for field in (3, 4))
            return inputs, outputs
    raise Failure("no region named main")


def arm_run(graph: Path, inputs: Tensors, folder: Path) -> tuple[Tensors, float]:
    folder.mkdir(exist_ok=True)
    input_names, output_names = boundary(graph)
    for k, value in enumerate(inputs):
        np.save(folder / f"i{k}.npy", signless(value))
    _, seconds = timed_call(
        ARM / "tosa_reference_model",
        "--tosa_file",
        graph,
        "--flatbuffer_dir",
        folder,
        "--output_dir",
        folder,
        "--ifm_name",
        ",".join(input_names),
        "--ifm_file",
        ",".join(f"i{k}.npy" for k in range(len(input_names))),
        "--ofm_name",
        ",".join(output_names),
        "--ofm_file",
        ",".join(f"o{k}.npy" for k in range(len(output_names))),
        # It attaches gdb on a fatal error when PATH has one.
        env={"PATH": ""},
    )
    return [np.load(folder / f"o{k}.npy") for k in range(len(output_names))], seconds
