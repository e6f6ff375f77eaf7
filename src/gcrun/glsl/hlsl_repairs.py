"""Correcting what glslang gets wrong in HLSL without a word."""

from __future__ import annotations

from collections.abc import Collection

from gcrun.core.errors import CompileError
from gcrun.spirv.builder import Builder
from gcrun.spirv.handles import handle_type
from gcrun.spirv.hlsl import RAW_BUFFER
from gcrun.spirv.instruction import Instruction, words_of
from gcrun.spirv.module import Module
from gcrun.spirv.opcodes import Decoration, GroupOperation, ImageFormat, Op
from gcrun.spirv.usage import ATOMICS

# glslang makes the same instruction of `mul(a, b)` and `a * b`. Two negations tell the first.
MARKED_MUL = "#define mul(a, b) (-(-mul(a, b)))\n"
_NEGATION = (Op.CompositeExtract, Op.FNegate, Op.CompositeConstruct)  # of a matrix
_PREFIXES = [Op[f"GroupNonUniform{each}"] for each in ("IAdd", "FAdd", "IMul", "FMul")]
_SHIFTS = (Op.ShiftLeftLogical, Op.ShiftRightLogical, Op.ShiftRightArithmetic)
_FLOAT_ONE = 0x3F800000


def has_matrix_products(module: Module) -> bool:
    return bool(module.all(Op.MatrixTimesMatrix))


def with_elementwise_products(module: Module) -> Module:
    """`a * b` of two matrices multiplies their elements. The module was made with MARKED_MUL."""
    made_by, marked = {each.result: each for each in module.code}, set()
    for value in module.all(Op.CompositeConstruct):
        for op in _NEGATION[::-1] * 2:
            if value.op != op:
                break
            value = made_by.get(value.inputs[0], value)
        else:
            marked.add(value.result)
    builder = Builder(module)
    for each in module.code:
        is_square = each.op == Op.MatrixTimesMatrix and all(
            module.value_types[id_] == each.result_type for id_ in each.inputs
        )
        if not is_square or each.result in marked:
            builder.code.append(each)
            continue
        matrix, columns = module.declared[each.result_type], []
        for at in range(matrix.column_count):
            pair = [
                builder.emit(Op.CompositeExtract, matrix.column_type, m, at) for m in each.inputs
            ]
            columns.append(builder.emit(Op.FMul, matrix.column_type, *pair))
        builder.do(Op.CompositeConstruct, each.result_type, each.result, *columns)
    return builder.build()


def with_arithmetic(module: Module) -> Module:
    """A remainder has its dividend's sign, a prefix leaves out its own lane, and shifts wrap."""
    builder = Builder(module)
    for each in module.code:
        if each.op in _SHIFTS:
            each = each.with_operand("shift", _wrapped_shift(builder, each))
        elif each.op in _PREFIXES and each.operation == GroupOperation.InclusiveScan:
            each = each.with_operand("operation", GroupOperation.ExclusiveScan)
        elif each.op == Op.FMod:
            each = Instruction(Op.FRem, each.args)
        elif each.op == Op.SMod:  # on Vulkan, OpSRem too is undefined for a negative operand
            kind, (dividend, divisor) = each.result_type, each.inputs
            whole = builder.emit(Op.IMul, kind, builder.emit(Op.SDiv, kind, *each.inputs), divisor)
            each = Instruction(Op.ISub, (kind, each.result, dividend, whole))
        builder.code.append(each)
    return builder.build()


def _wrapped_shift(builder: Builder, shift: Instruction) -> int:
    declared, type_id = builder.module.declared, builder.module.value_types[shift.shift]
    amount, shifted = (
        declared[getattr(declared[id_], "component_type", id_)]
        for id_ in (type_id, shift.result_type)
    )
    if amount.width != 32:
        return int(shift.shift)
    mask = builder.constant(shifted.width - 1, amount.result)
    if count := getattr(declared[type_id], "component_count", 0):
        mask = builder.global_value(Op.ConstantComposite, type_id, *[mask] * count)
    return builder.emit(Op.BitwiseAnd, type_id, shift.shift, mask)


def with_counter_parameters(module: Module) -> Module:
    """A function that takes a writable buffer takes its counter too, whether it counts or not.

    glslang passes a second variable of the counter's name, with no layout and no binding of its
    own. That one becomes the counter. In a call with one argument, glslang passes none.
    """
    builder, variables = Builder(module), module.variables
    counters = {id_: name for id_ in variables if "@count" in (name := module.names.get(id_, ""))}
    structs = {id_: module.pointee(variables[id_]) for id_ in counters}
    passed = {
        counters[id_]: id_ for id_ in counters if not module.member_decorations[structs[id_], 0]
    }
    for struct in {structs[id_] for id_ in passed.values()}:
        builder.decorate_member(struct, 0, Decoration.Offset, 0)
    kept = {id_: passed[name] for id_, name in counters.items() if name in passed}
    taken = (each.get(Decoration.Binding, (0,))[0] for each in module.decorations.values())
    for binding, id_ in enumerate(passed.values(), max(taken, default=0) + 1):
        builder.decorate(id_, Decoration.Binding, binding)
    types = {each.result: each.function_type for each in module.all(Op.Function)}
    for each in module.code:
        if each.op == Op.AccessChain:
            each = each.with_operand("base", kept.get(each.base, each.base))
        elif each.op == Op.FunctionCall:
            lacking = module.declared[types[each.function]].args[len(each.args) - 1 :]
            undefined = (builder.global_value(Op.Undef, id_) for id_ in lacking)
            each = Instruction(each.op, (*each.args, *undefined))
        builder.code.append(each)
    # Legalizing removes an unused variable that has no binding.
    return builder.build(
        each
        for each in module.instructions[: module.code_start]
        if each.op != Op.Decorate
        or each.target not in kept
        or (each.decoration != Decoration.Binding and kept[each.target] == each.target)
    )


def with_resources(module: Module, raw_names: Collection[str]) -> Module:
    """Tells ByteAddressBuffers apart as DXC does, and corrects their sizes, atomics and texels."""
    declared, builder = module.declared, Builder(module)
    raw = {
        id_: each for id_, each in module.variables.items() if module.names.get(id_) in raw_names
    }
    held = [declared[module.pointee(each)] for each in raw.values()]
    raw_types = {getattr(each, "element_type", each.result) for each in held}
    texels = module.all(Op.ImageTexelPointer)
    atomic_types = {declared[module.value_types[each.image]].type for each in texels}
    head = []
    for each in module.instructions[: module.code_start]:
        if each.op == Op.Name and each.target in raw_types:
            each = Instruction(Op.Name, (each.target, *words_of(RAW_BUFFER)))
        elif each.result in atomic_types:
            is_signed = handle_type(module, each.result).dtype.kind == "i"
            each = each.with_operand("image_format", ImageFormat["R32i" if is_signed else "R32ui"])
        head.append(each)
    for each in module.code:
        if each.op in ATOMICS:
            _emit_with_types_matched(builder, each)
        elif each.op == Op.ImageWrite:
            builder.code.append(each.with_operand("texel", _whole_texel(builder, each.texel)))
        elif each.op == Op.AccessChain and declared.get(each.base, each).op == Op.Undef:
            raise CompileError(
                f"{module.name}: glslang loses the counter of a buffer that is a function's only "
                "parameter; give the function another one"
            )
        elif each.op == Op.ArrayLength and each.structure in raw:  # its size is in bytes
            words = builder.emit(each.op, each.result_type, *each.args[2:])
            builder.do(Op.IMul, each.result_type, each.result, words, builder.constant(4))
        else:
            builder.code.append(each)
    return builder.build(head)


def _whole_texel(builder: Builder, texel: int) -> int:
    """Vulkan needs a value for each channel of the format, also in an RWTexture2D<float3>."""
    declared = builder.module.declared
    kind = declared[builder.module.value_types[texel]]
    count = getattr(kind, "component_count", 1)
    number = declared[getattr(kind, "component_type", kind.result)]
    if count == 4 or number.width != 32:
        return texel
    one = _FLOAT_ONE if number.op == Op.TypeFloat else 1
    rest = [builder.constant(bits, number.result) for bits in (0, 0, 0, one)[count:]]
    whole = builder.type(Op.TypeVector, number.result, 4)
    return builder.emit(Op.CompositeConstruct, whole, texel, *rest)


def _emit_with_types_matched(builder: Builder, atomic: Instruction) -> None:
    """glslang does not convert an int that is given to a ByteAddressBuffer's atomics."""
    module = builder.module
    kind = module.declared[module.value_types[atomic.pointer]].type
    for name in ("value", "comparator"):
        if (value := getattr(atomic, name, None)) and module.value_types[value] != kind:
            atomic = atomic.with_operand(name, builder.emit(Op.Bitcast, kind, value))
    if atomic.result_type == kind:
        builder.code.append(atomic)
    else:
        found = builder.emit(atomic.op, kind, *atomic.args[2:])
        builder.do(Op.Bitcast, atomic.result_type, atomic.result, found)
