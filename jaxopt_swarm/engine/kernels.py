"""One kernel for a whole loop, on the CPU before JAX 0.12. There a small step is otherwise mostly kernel launches.

XLA fuses only loops of under a kilobyte there, a limit that cannot be raised for one program. So the lowered module
gets the marked calls that its pass `small-while-loop-hoisting` would make.
"""

import math
import re
from collections.abc import Iterator
from typing import Any

import jax
from jax.extend.mlir import ir
from jaxlib.mlir.dialects import func as _func
from jaxlib.mlir.dialects import mhlo, stablehlo

func: Any = _func  # its type stubs lack the constructors used here

# What XLA's pass leaves out, since it needs a library or the host, and what is expanded into such operations.
_OUTSIDE = re.compile(
    r"hlo\.(custom_call|composite|sort|top_?k|scatter|select_and_scatter|fft|dot|ragged_dot|convolution|dynamic_conv"
    r"|cholesky|triangular_solve|rng|infeed|outfeed|send|recv|partition_id|replica_id|all_|collective_|reduce_scatter)"
)
_SHAPE = re.compile(r"tensor<((?:\d+x)+)")
_FLOAT_REDUCTION = re.compile(r"hlo\.reduce\(.* : \(tensor<((?:\d+x)+)b?f")
_KERNEL, _DONE = "fused.loop.", "fused"
_LIBRARY_ENTRIES = 4096  # by default XLA hands a reduction of so many to a library, which no kernel can call
_MOST_ENTRIES = 2**14  # of an array. Kernels of larger ones spread over the cores, which one kernel cannot.
_MOST_OPERATIONS = 3000  # one kernel also compiles on one core


class Module:
    """A function of a lowered program and those that it calls, which `fuse` changes in place."""

    def __init__(self, module: Any, root: str = "main") -> None:
        """Any other root than "main" is part of a caller's program, which is compiled without our options."""
        self._module, self._ours = module, root == "main"
        self._functions = {_name(op): op.operation for op in module.body if op.operation.name == "func.func"}
        self._root = self._functions[root]
        self._texts: dict[str, str] = {}

    def _text(self, operation: Any) -> str:
        """With that of the functions it calls."""
        text = operation.get_asm(use_local_scope=True, large_elements_limit=0, assume_verified=True)
        for call in _outermost(operation, "func.call"):
            name = call.attributes["callee"].value
            if name not in self._texts:
                self._texts[name] = self._text(self._functions[name])
            text += self._texts[name]
        return text

    def fits_a_kernel(self, operation: Any = None) -> bool:
        """By default, the whole program."""
        if jax.config.values["jax_use_simplified_jaxpr_constants"]:
            return False  # a loop then reads values from around it, and cannot move into a function
        text = self._text(self._root if operation is None else operation)
        small = _most_entries(_SHAPE, text) <= _MOST_ENTRIES and text.count("hlo.") <= _MOST_OPERATIONS
        reduced = _SHAPE if "hlo.reduce_window" in text else _FLOAT_REDUCTION  # a window may become a reduction
        library_sums = not self._ours and _most_entries(reduced, text) >= _LIBRARY_ENTRIES
        return small and not library_sums and not _OUTSIDE.search(text)

    def fuse(self) -> None:
        """The outermost loops that fit, except our own over the runs: their start and end compile beside the steps."""
        seen = set[str]()
        if _DONE in self._root.attributes:
            return
        with self._module.context, ir.Location.unknown():
            self._root.attributes[_DONE] = ir.UnitAttr.get()
            pending = list(self._loops(self._root, seen)) if self._ours else [self._root]
            while pending:
                for loop in list(self._loops(pending.pop(), seen)):
                    if self.fits_a_kernel(loop):
                        self._fuse(loop)
                    else:
                        pending.append(loop)
            for function in self._reached(self._root, {}).values():
                function.walk(_replace_barrier)

    def _reached(self, function: Any, found: dict[str, Any]) -> dict[str, Any]:
        """A function and all that it calls, by name."""
        found[_name(function)] = function
        for call in _outermost(function, "func.call"):
            if (name := call.attributes["callee"].value) not in found:
                self._reached(self._functions[name], found)
        return found

    def _loops(self, operation: Any, seen: set[str]) -> Iterator[Any]:
        """The outermost loops inside an operation, and inside the functions it calls that were not `seen` before."""
        for child in _outermost(operation, "stablehlo.while", "func.call"):
            if child.name == "stablehlo.while":
                yield child
            elif (name := child.attributes["callee"].value) not in seen and not name.startswith(_KERNEL):
                seen.add(name)
                yield from self._loops(self._functions[name], seen)

    def _fuse(self, loop: Any) -> None:
        """XLA aborts on a kernel with a parameter that nothing reads.

        Its passes stop reading dead, constant and empty ones. So the kernel hands all on to a second call, constants
        are disguised, and empty arrays are made inside.
        """
        passed = [value for value in loop.operands if 0 not in value.type.shape]
        kernel, inner = self._function(passed, loop.results), self._function(passed, loop.results)
        with ir.InsertionPoint(loop):
            results = _call(kernel, [stablehlo.tuple(list(map(_opaque, passed)))], xla_cpu_small_call="true")
        for old, new in zip(loop.results, results, strict=True):
            old.replace_all_uses_with(new)
        with ir.InsertionPoint(kernel.entry_block):
            func.ReturnOp(_call(inner, kernel.arguments))
        with ir.InsertionPoint(inner.entry_block):
            received = (stablehlo.get_tuple_element(inner.arguments[0], place) for place in range(len(passed)))
            for place, kind in enumerate(loop.results.types):
                loop.operands[place] = _empty(kind) if 0 in kind.shape else next(received)
            inner.entry_block.append(loop)
            func.ReturnOp(loop.results)

    def _function(self, arguments: Any, results: Any) -> Any:
        name = f"{_KERNEL}{sum(name.startswith(_KERNEL) for name in self._functions)}"
        signature = [ir.TupleType.get_tuple([value.type for value in arguments])], results.types
        function = func.FuncOp(name, signature, visibility="private", ip=ir.InsertionPoint(self._module.body))
        function.add_entry_block()
        self._functions[name] = function.operation
        return function


def _name(function: Any) -> str:
    return function.attributes["sym_name"].value


def _most_entries(shapes: re.Pattern[str], text: str) -> int:
    return max((math.prod(map(int, shape.split("x")[:-1])) for shape in set(shapes.findall(text))), default=1)


def _outermost(operation: Any, *names: str) -> Iterator[Any]:
    for child in (op.operation for region in operation.regions for block in region for op in block):
        if child.name in names:
            yield child
        elif child.regions:
            yield from _outermost(child, *names)


def _call(function: Any, arguments: Any, **marks: str) -> Any:
    call = func.CallOp(function, list(arguments))
    attributes: Any = {key: ir.StringAttr.get(value) for key, value in (marks | {"inlineable": "false"}).items()}
    call.attributes["mhlo.frontend_attributes"] = ir.DictAttr.get(attributes)
    return call.results


def _empty(kind: Any) -> Any:
    return stablehlo.constant(ir.DenseElementsAttr(ir.Attribute.parse(f"dense<> : {kind}")))


def _opaque(value: Any) -> Any:
    """The same value, behind a dependency on nothing. XLA neither fuses nor folds across it."""
    return mhlo.add_dependency(value, stablehlo.create_token())


def _replace_barrier(operation: Any) -> Any:
    """A kernel cannot hold one, and a caller's `jit` would drop it. What stands in for it works everywhere."""
    if operation.name == "stablehlo.optimization_barrier":
        with ir.InsertionPoint(operation):
            for operand, result in zip(operation.operands, operation.results, strict=True):
                result.replace_all_uses_with(_opaque(operand))
        operation.erase()
    return ir.WalkResult.ADVANCE
