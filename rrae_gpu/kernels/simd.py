"""Packs as LLVM vectors, so that CPU kernels are vectorised by construction.

LLVM's own vectoriser gives up on stencils that share one workspace, because it cannot rule out aliasing.
Only fused multiply-adds are allowed as a change of arithmetic: the kernels rely on exact differences.
"""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from rrae_gpu.kernels.crew import BOARD, MEMBERS


def _has_avx512() -> bool:
    features = config.CPU_FEATURES  # type: ignore[attr-defined]
    return "+avx512f" in (binding.get_host_cpu_features().flatten() if features is None else features)


WIDTH = 16 if _has_avx512() else 8
INT32 = ir.IntType(32)
PATIENCE = 5000  # spins
YIELD = "SwitchToThread" if sys.platform == "win32" else "sched_yield"


class PackType(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"pack{WIDTH}x{dtype}")


@register_model(PackType)
class PackModel(models.PrimitiveModel):
    def __init__(self, manager: Any, pack: PackType) -> None:
        super().__init__(manager, pack, ir.VectorType(manager.lookup(pack.dtype).get_value_type(), WIDTH))


def _shuffle(builder: Any, left: Any, right: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(left, right, ir.Constant(ir.VectorType(INT32, len(order)), order))


def _splat(builder: Any, value: Any) -> Any:
    empty = ir.Constant(ir.VectorType(value.type, WIDTH), None)
    return _shuffle(builder, builder.insert_element(empty, value, INT32(0)), empty, [0] * WIDTH)


def _llvm(builder: Any, name: str, *arguments: Any) -> Any:
    vector = arguments[0].type
    suffix = f"v{vector.count}{vector.element.intrinsic_name}"
    signature = ir.FunctionType(vector, [vector] * len(arguments))
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{suffix}"), arguments)


def _larger(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


def _elementwise(function: Any, emit: Callable[..., Any]) -> Any:
    """Define a binary `function` on packs. A number takes the type of the pack beside it."""

    @type_callable(function)
    def declare(context: Any) -> Any:
        def typer(left: Any, right: Any) -> Any:
            packs = {operand for operand in (left, right) if isinstance(operand, PackType)}
            return packs.pop() if len(packs) == 1 else None

        return typer

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pack = signature.return_type
        operands = [
            value if kind == pack else _splat(builder, context.cast(builder, value, kind, pack.dtype))
            for value, kind in zip(values, signature.args, strict=True)
        ]
        return emit(builder, *operands)

    for kinds in ((PackType, PackType), (PackType, types.Number), (types.Number, PackType)):
        lower_builtin(function, *kinds)(lower)
    return function


def _arithmetic(instruction: str, *operators: Any) -> None:
    for function in operators:
        _elementwise(function, lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"]))


_arithmetic("fadd", operator.add, operator.iadd)
_arithmetic("fsub", operator.sub, operator.isub)
_arithmetic("fmul", operator.mul, operator.imul)
_arithmetic("fdiv", operator.truediv)


@type_callable(operator.neg)
def _declare_negation(context: Any) -> Any:
    return lambda pack: pack if isinstance(pack, PackType) else None


@lower_builtin(operator.neg, PackType)
def _negate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.fneg(values[0], flags=["contract"])


class _Word:
    """A name that Numba can type and lower, and that Python never calls."""

    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __call__(self, *arguments: Any) -> None:
        raise TypeError(f"{self.__name__} exists only inside kernels")


def _where_positive(builder: Any, test: Any, value: Any) -> Any:
    zero = ir.Constant(value.type, None)
    return builder.select(builder.fcmp_ordered(">", test, zero), value, zero)


WORDS: dict[str, Any] = {"WIDTH": WIDTH} | {
    name: _elementwise(_Word(name), emit)
    for name, emit in {
        "maximum": _larger,
        "minimum": lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b),
        "power": lambda builder, a, b: _llvm(builder, "pow", a, b),
        "where_positive": _where_positive,
    }.items()
}


def _word(function: Any) -> None:
    WORDS[function.__name__] = intrinsic(function)


def _address(context: Any, builder: Any, signature: Any, array: Any, at: Any) -> Any:
    return builder.gep(context.make_array(signature.args[0])(context, builder, array).data, [at], inbounds=True)


def _vector_address(context: Any, builder: Any, signature: Any, array: Any, at: Any) -> Any:
    vector = context.get_value_type(PackType(signature.args[0].dtype))
    return builder.bitcast(_address(context, builder, signature, array, at), vector.as_pointer())


def _load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.load(_vector_address(context, builder, signature, *values), align=4)


def _reduction(combine: Callable[..., Any]) -> Callable[..., Any]:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector, count = values[0], WIDTH
        while count > 1:
            count //= 2
            halves = [_shuffle(builder, vector, vector, list(range(start, start + count))) for start in (0, count)]
            vector = combine(builder, *halves)
        return context.cast(builder, builder.extract_element(vector, INT32(0)), signature.args[0].dtype, types.float64)

    return lower


def _conversion(instruction: str) -> Callable[..., Any]:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return getattr(builder, instruction)(values[0], context.get_value_type(signature.return_type))

    return lower


@_word
def team_sum(typing: Any, pack: Any) -> Any:
    return types.float64(pack), _reduction(lambda builder, a, b: builder.fadd(a, b))


@_word
def team_max(typing: Any, pack: Any) -> Any:
    return types.float64(pack), _reduction(_larger)


@_word
def spread(typing: Any, value: Any) -> Any:
    return PackType(value)(value), lambda context, builder, signature, values: _splat(builder, values[0])


@_word
def sqrt(typing: Any, pack: Any) -> Any:
    return pack(pack), lambda context, builder, signature, values: _llvm(builder, "sqrt", *values)


@_word
def widen(typing: Any, pack: Any) -> Any:
    return PackType(types.float64)(pack), _conversion("fpext")


@_word
def narrow(typing: Any, pack: Any) -> Any:
    return PackType(types.float32)(pack), _conversion("fptrunc")


@_word
def item(typing: Any, array: Any, at: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, *values))

    return array.dtype(array, types.intp), lower


@_word
def load(typing: Any, array: Any, at: Any) -> Any:
    return PackType(array.dtype)(array, types.intp), _load


@_word
def prefetch(typing: Any, array: Any, at: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, signature, *values)
        kind = ir.FunctionType(ir.VoidType(), [address.type, INT32, INT32, INT32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, INT32(0), INT32(3), INT32(1)])  # to read, into every cache, as data

    return types.void(array, types.intp), lower


@_word
def load_alternate(typing: Any, array: Any, at: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data, start = values
        halves = [_load(context, builder, signature, (data, builder.add(start, start.type(k)))) for k in (0, WIDTH)]
        return _shuffle(builder, halves[0], halves[1], list(range(0, 2 * WIDTH, 2)))

    return PackType(array.dtype)(array, types.intp), lower


@_word
def load_doubled(typing: Any, array: Any, row: Any, column: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data, start, fine = values
        coarse = _load(context, builder, signature, (data, builder.add(start, builder.ashr(fine, fine.type(1)))))
        return builder.fadd(
            *[_shuffle(builder, coarse, coarse, [(k + up) // 2 for k in range(WIDTH)]) for up in (0, 1)]
        )

    return PackType(array.dtype)(array, types.intp, types.intp), lower


@_word
def store(typing: Any, array: Any, at: Any, pack: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _vector_address(context, builder, signature, *values[:2]), align=4)

    return types.void(array, types.intp, PackType(array.dtype)), lower


@_word
def store_first(typing: Any, array: Any, at: Any, pack: Any, count: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        vector, address = values[2], _vector_address(context, builder, signature, *values[:2])
        positions = ir.Constant(ir.VectorType(INT32, WIDTH), list(range(WIDTH)))
        arguments = [vector, address, INT32(4), builder.icmp_signed("<", positions, _splat(builder, values[3]))]
        name = f"llvm.masked.store.v{WIDTH}{vector.type.element.intrinsic_name}.p0"
        kind = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)

    return types.void(array, types.intp, PackType(array.dtype), types.int32), lower


@_word
def barrier(typing: Any) -> Any:
    """One thread waits for nobody. But every pass has one, so it aligns the stack, where LLVM spills packs."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        slot = cgutils.alloca_once(builder, INT32)
        slot.align = 4 * WIDTH
        builder.asm(ir.FunctionType(ir.VoidType(), [slot.type]), "", "r", [slot], side_effect=True)

    return types.void(), lower


@_word
def meet(typing: Any, level: Any) -> Any:
    """Each member draws a ticket, and spins until the round's last is drawn. In a long wait it offers its core."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def field(number: int) -> Any:
            return builder.load(_address(context, builder, signature, values[0], INT32(number)))

        counter, members = _address(context, builder, signature, values[0], field(BOARD)), field(MEMBERS)
        ticket = builder.atomic_rmw("add", counter, INT32(1), "acq_rel")
        goal = builder.add(builder.sub(ticket, builder.urem(ticket, members)), members)
        spins = cgutils.alloca_once_value(builder, INT32(0))
        look, wait, done = (builder.append_basic_block(name) for name in ("look", "wait", "done"))
        builder.branch(look)
        builder.position_at_end(look)
        builder.cbranch(builder.icmp_signed("<", builder.load_atomic(counter, "acquire", 4), goal), wait, done)
        builder.position_at_end(wait)
        builder.store(builder.add(builder.load(spins), INT32(1)), spins)
        with builder.if_then(builder.icmp_unsigned(">", builder.load(spins), INT32(PATIENCE))):
            builder.call(cgutils.get_or_insert_function(builder.module, ir.FunctionType(INT32, []), YIELD), [])
        builder.branch(look)
        builder.position_at_end(done)

    return types.void(level), lower
