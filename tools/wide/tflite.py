"""Builds small .tflite models in memory."""

from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from numpy.typing import ArrayLike, NDArray

Shape = list[int]
Affine = tuple[float, int]

TYPES = {"f32": "float32", "i8": "int8", "u8": "uint8", "i16": "int16", "i32": "int32", "i64": "int64", "bool": "bool"}
AFFINES: dict[str, Affine] = {"i8": (0.021, -3), "u8": (0.021, 125), "i16": (0.00011, 0)}


class Model:
    """One subgraph. Its tensors have the type `dtype` unless another is named."""

    def __init__(self, dtype: str, shape: Shape, parent: "Model | None" = None) -> None:
        self.dtype, self.shape, self.rng = dtype, shape, np.random.default_rng(1)
        self.file: Any = parent.file if parent else schema.ModelT()
        if not parent:
            self.file.version, self.file.buffers = 3, [schema.BufferT()]
            self.file.operatorCodes, self.file.subgraphs = [], []
        self.graph = schema.SubGraphT()
        self.graph.tensors, self.graph.operators, self.graph.inputs = [], [], []
        self.index = len(self.file.subgraphs)
        self.file.subgraphs.append(self.graph)
        self.inputs: list[NDArray[Any]] = []

    def tensor(self, shape: Shape, dtype: str = "", affine: Affine | None = None, variable: bool = False) -> int:
        tensor, dtype = schema.TensorT(), dtype or self.dtype
        tensor.name, tensor.shape, tensor.isVariable = f"t{len(self.graph.tensors)}", shape, variable
        tensor.type = getattr(schema.TensorType, TYPES[dtype].upper())
        if affine := dtype != "f32" and affine or AFFINES.get(dtype):
            tensor.quantization = schema.QuantizationParametersT()
            tensor.quantization.scale, tensor.quantization.zeroPoint = [affine[0]], [affine[1]]
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def constant(self, values: ArrayLike, dtype: str = "i32", affine: Affine | None = None) -> int:
        array, buffer = np.asarray(values, TYPES[dtype]), schema.BufferT()
        index = self.tensor(list(array.shape), dtype, affine)
        buffer.data, self.graph.tensors[index].buffer = np.frombuffer(array.tobytes(), np.uint8), len(self.file.buffers)
        self.file.buffers.append(buffer)
        return index

    def input(self, shape: Shape | None = None, dtype: str = "", below: int = 0) -> int:
        """Positive numbers, which every operator takes. Integers stay `below` a bound, if one is given."""
        shape, dtype = self.shape if shape is None else shape, dtype or self.dtype
        low, high = {"f32": (0.1, 2), "u8": (126, 255), "i16": (1, 20000), "bool": (0, 2)}.get(dtype, (1, 127))
        values = self.rng.uniform(0, below, shape) if below else self.rng.uniform(low, high, shape)
        self.inputs.append((values if dtype == "f32" else np.floor(values)).astype(TYPES[dtype]))
        self.graph.inputs.append(self.tensor(shape, dtype))
        return len(self.graph.tensors) - 1

    def weights(self, shape: Shape) -> int:
        values, scale = np.clip(self.rng.normal(0, 35, shape), -127, 127), 0.0007
        if self.dtype == "f32":
            return self.constant(values * scale, "f32")
        if self.dtype == "u8":
            return self.constant(np.clip(values + 120, 0, 255), "u8", (scale, 120))
        return self.constant(values, "i8", (scale, 0))

    def bias(self, count: int) -> int:
        dtype = {"f32": "f32", "i16": "i64"}.get(self.dtype, "i32")
        return self.constant(self.rng.uniform(-9, 9, count), dtype, (AFFINES.get(self.dtype, (1, 0))[0] * 0.0007, 0))

    def add(self, name: str, inputs: list[int], outputs: list[int] | None = None, /, **options: Any) -> int:
        """Each keyword names a table of options, and gives its fields. The last operator's results are the outputs."""
        code, operator = schema.OperatorCodeT(), schema.OperatorT()
        code.builtinCode, code.version = getattr(schema.BuiltinOperator, name), 1
        code.deprecatedBuiltinCode = min(127, code.builtinCode)
        self.graph.outputs = outputs or [self.tensor([])]
        operator.opcodeIndex, operator.inputs, operator.outputs = (
            len(self.file.operatorCodes),
            inputs,
            self.graph.outputs,
        )
        for table, fields in options.items():
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, f"{table}Options")
            operator.builtinOptions = getattr(schema, f"{table}OptionsT")()
            vars(operator.builtinOptions).update(fields)
        self.file.operatorCodes.append(code)
        self.graph.operators.append(operator)
        return int(self.graph.outputs[0])

    def pack(self) -> bytes:
        builder = flatbuffers.Builder(0)
        builder.Finish(self.file.Pack(builder), b"TFL3")
        return bytes(builder.Output())

    def finish(self, litert: Interpreter) -> bytes:
        """The file, with the shapes that LiteRT found for the outputs."""
        for output in litert.get_output_details():
            self.graph.tensors[output["index"]].shape = output["shape"].tolist()
        return self.pack()
