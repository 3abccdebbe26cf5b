"""Machine code from Python, through LLVM, which maps 64-bit lanes onto whatever vectors the processor has."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from inspect import signature
from typing import Any

from llvmlite import binding, ir

MOST_LANES = 8
_WORD = ir.IntType(64)


class Value:
    """An unsigned 64-bit word, or a vector of them. Arithmetic wraps around."""

    def __init__(self, code: Code, value: Any) -> None:
        self.code, self.value = code, value

    def _with(self, operation: str, other: Value | int) -> Value:
        if isinstance(other, int):
            is_vector = self.value.type == self.code.vector
            other = Value(self.code, ir.Constant(self.value.type, [other] * self.code.lanes if is_vector else other))
        return Value(self.code, getattr(self.code.builder, operation)(self.value, other.value))

    def __add__(self, other: Value | int) -> Value:
        return self._with("add", other)

    def __sub__(self, other: Value | int) -> Value:
        return self._with("sub", other)

    def __mul__(self, other: Value | int) -> Value:
        return self._with("mul", other)

    def __and__(self, other: Value | int) -> Value:
        return self._with("and_", other)

    def __lshift__(self, other: Value | int) -> Value:
        return self._with("shl", other)

    def __rshift__(self, other: Value | int) -> Value:
        return self._with("lshr", other)

    def least(self, other: Value) -> Value:
        builder = self.code.builder
        return Value(
            self.code, builder.select(builder.icmp_unsigned("<", self.value, other.value), self.value, other.value)
        )

    def unless_negative(self, other: Value) -> Value:
        """This value, or the other where this one's top bit is set."""
        builder = self.code.builder
        is_negative = builder.icmp_signed("<", self.value, ir.Constant(self.value.type, None))
        return Value(self.code, builder.select(is_negative, other.value, self.value))

    def spread(self) -> Value:
        """A word, in every lane."""
        first = self.code.builder.insert_element(self.code.zeros.value, self.value, _WORD(0))
        return Value(self.code, first).picked([0] * self.code.lanes)

    def picked(self, lanes: Sequence[int], following: Value | None = None) -> Value:
        """A vector of the chosen lanes. Lanes past this vector's last are those of `following`."""
        order = ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), list(lanes))
        return Value(self.code, self.code.builder.shuffle_vector(self.value, (following or self).value, order))

    # A word as the address of an array of words.

    def at(self, index: Value | int) -> Value:
        return self + index * 8

    def _pointer(self, index: Value | int, kind: Any) -> Any:
        return self.code.builder.inttoptr(self.at(index).value, kind.as_pointer())

    def word(self, index: Value | int) -> Value:
        return Value(self.code, self.code.builder.load(self._pointer(index, _WORD), align=8))

    def prefetch(self, index: Value | int) -> None:
        """Asks for a word's cache line, which will be read soon. An address past the array is harmless."""
        builder, number, pointer = self.code.builder, ir.IntType(32), self._pointer(index, _WORD)
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, number, number, number])
        to_read, nearest_cache, as_data = number(0), number(3), number(1)
        intrinsic = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
        builder.call(intrinsic, [pointer, to_read, nearest_cache, as_data])

    def __getitem__(self, index: Value | int) -> Value:
        return Value(self.code, self.code.builder.load(self._pointer(index, self.code.vector), align=8))

    def __setitem__(self, index: Value | int, vector: Value) -> None:
        self.code.builder.store(vector.value, self._pointer(index, self.code.vector), align=8)


class Loop:
    """A loop in the generated code.

    `index` counts its turns. The body replaces `carried`, which afterwards holds the last turn's values.
    """

    def __init__(self, index: Value, carried: list[Value]) -> None:
        self.index, self.carried = index, carried


class Code:
    """One function as it is being written."""

    def __init__(self, function: Any, lanes: int) -> None:
        self.lanes, self.vector = lanes, ir.VectorType(_WORD, lanes)
        self.builder = ir.IRBuilder(function.append_basic_block())

    def word(self, number: int) -> Value:
        return Value(self, _WORD(number))

    @property
    def zeros(self) -> Value:
        return Value(self, ir.Constant(self.vector, None))

    @contextmanager
    def loop(
        self, start: Value | int, stop: Value | int, step: Value | int = 1, carried: Sequence[Value] = ()
    ) -> Iterator[Loop]:
        """Writes a loop, which runs at least once."""
        builder, zero = self.builder, self.word(0)
        firsts, end, before, body = [zero + start, *carried], zero + stop, builder.block, builder.append_basic_block()
        builder.branch(body)
        builder.position_at_end(body)
        index, *values = nodes = [Value(self, builder.phi(first.value.type)) for first in firsts]
        loop = Loop(index, values)
        yield loop
        following, after = index + step, builder.append_basic_block()
        for node, first, later in zip(nodes, firsts, [following, *loop.carried], strict=True):
            node.value.add_incoming(first.value, before)
            node.value.add_incoming(later.value, builder.block)
        builder.cbranch(builder.icmp_unsigned("<", following.value, end.value), body, after)
        builder.position_at_end(after)


def _lanes(features: Sequence[str]) -> int:
    """The number of lanes in a vector.

    With eight lanes, a sum of products would not fit in AVX2's sixteen registers.
    """
    return 4 if "+avx2" in features and "+avx512f" not in features else MOST_LANES


def _target() -> tuple[str, str]:
    """The processor to compile for, and its features. FAIRFHE_VECTORS=avx2 leaves its wider vectors unused."""
    features = binding.get_host_cpu_features()
    if os.environ.get("FAIRFHE_VECTORS") == "avx2" and features.get("avx2"):
        return "", "+avx2"
    return binding.get_host_cpu_name(), features.flatten()


class Compiled:
    """Each writer takes a Code and then words. What it writes becomes a function of those words."""

    def __init__(self, writers: Mapping[str, Callable[..., None]], features: str | None = None) -> None:
        """`features` stands in for the processor's own, so that tests can try narrower vectors."""
        processor, features = _target() if features is None else ("", features)
        self.lanes = _lanes(features.split(","))
        module = ir.Module()
        counts = {name: len(signature(writer).parameters) - 1 for name, writer in writers.items()}
        for name, writer in writers.items():
            function = ir.Function(module, ir.FunctionType(ir.VoidType(), [_WORD] * counts[name]), name)
            code = Code(function, self.lanes)
            writer(code, *(Value(code, argument) for argument in function.args))
            code.builder.ret_void()
        binding.initialize_native_target()
        binding.initialize_native_asmprinter()
        machine = binding.Target.from_default_triple().create_target_machine(processor, features, opt=2, jit=True)
        self._engine = binding.create_mcjit_compiler(binding.parse_assembly(str(module)), machine)
        self._engine.finalize_object()
        self.functions = {
            name: ctypes.CFUNCTYPE(None, *[ctypes.c_uint64] * count)(self._engine.get_function_address(name))
            for name, count in counts.items()
        }
