"""The device features that a module's capabilities call for."""

from __future__ import annotations

from collections.abc import Iterator

from gcrun.spirv.evaluate import Evaluator
from gcrun.spirv.interface import Interface
from gcrun.spirv.module import Module
from gcrun.spirv.notes import NOTE_EXTENSIONS
from gcrun.spirv.opcodes import PROVIDERS, ExecutionMode, Op, Scope, StorageClass
from gcrun.spirv.slots import SlotKind
from gcrun.spirv.types import ArrayOf, Matrix, Scalar, Struct, Type, Vector, alignment
from gcrun.spirv.usage import ATOMICS

_PLACES: dict[int, str] = {StorageClass.Workgroup: "Shared", StorageClass.Image: "Image"}
_SUBGROUP_OPERATIONS = [op for op in Op if op.name.startswith("GroupNonUniform")]
_PLAIN_IN_SUBGROUPS = {(Op.TypeInt, 32), (Op.TypeFloat, 32), (Op.TypeFloat, 64)}
_FLOAT_MODES = {
    mode: mode.name
    for mode in ExecutionMode
    if mode.name.startswith(("Denorm", "SignedZero", "RoundingModeRTE", "RoundingModeRTZ"))
}
_FLOAT_ATOMICS: dict[int, str] = {
    Op.AtomicFAddEXT: "AtomicAdd",
    Op.AtomicFMinEXT: "AtomicMinMax",
    Op.AtomicFMaxEXT: "AtomicMinMax",
}
# Extensions for pipelines or descriptors of other kinds than gcrun builds.
_FOREIGN = ("ray_tracing", "ray_query", "descriptor_heap", "ARM_tensors")


def required_features(interface: Interface) -> list[tuple[str, ...]]:
    """For each need of the shader, the names of which a device must have one."""
    capabilities = (each.capability for each in interface.module.all(Op.Capability))
    needs = {PROVIDERS[each] for each in capabilities if each in PROVIDERS}
    with interface.module.reading():
        needs.update(_needs_of_code(interface.module))
    uniform = {
        b.variable for slot in interface.slots if slot.kind is SlotKind.UNIFORM for b in slot.blocks
    }
    for block in interface.blocks:
        for distance, kind in _distances(block.type):
            if isinstance(kind, Vector):  # it may lie anywhere but across a line of 16 bytes
                if distance % 16 + min(kind.size, 16) > 16:
                    needs.add("scalarBlockLayout")
            elif distance % alignment(kind):
                needs.add("scalarBlockLayout")
            elif block.variable in uniform and distance % 16 and not isinstance(kind, Scalar):
                needs.add("uniformBufferStandardLayout scalarBlockLayout")
    choices = [tuple(names.split()) for names in needs]
    return sorted(each for each in choices if not any({*other} < {*each} for other in choices))


def required_extensions(module: Module) -> list[tuple[str, ...]]:
    """The same for the extensions of SPIR-V that the module declares or imports."""
    names = {each.name for each in module.all(Op.Extension, Op.ExtInstImport)}
    return [
        tuple(PROVIDERS[name].split())
        for name in sorted(names - {*NOTE_EXTENSIONS})
        if name in PROVIDERS
    ]


def _needs_of_code(module: Module) -> Iterator[str]:
    """Those that no capability tells of, or tells of only in part."""
    for each in module.variables.values():
        if each.storage_class == StorageClass.Workgroup and each.initializer:
            yield "shaderZeroInitializeWorkgroupMemory"
    for each in module.all(Op.ExecutionMode):
        if each.mode in _FLOAT_MODES:
            (width,) = each.parameters
            yield f"shader{_FLOAT_MODES[each.mode]}Float{width}"
    modes = module.all(Op.ExecutionModeId)
    if module.version < (1, 6) and any(each.mode == ExecutionMode.LocalSizeId for each in modes):
        yield "maintenance4"
    for each in module.all(Op.ReadClockKHR):
        is_device = Evaluator(module).value(each.scope) == Scope.Device
        yield "shaderDeviceClock" if is_device else "shaderSubgroupClock"
    for type_id in {each.result_type for each in module.all(*_SUBGROUP_OPERATIONS)}:
        kind = module.declared[type_id]
        kind = module.declared[kind.component_type] if kind.op == Op.TypeVector else kind
        if kind.op != Op.TypeBool and (kind.op, kind.width) not in _PLAIN_IN_SUBGROUPS:
            yield "shaderSubgroupExtendedTypes"
    for each in module.all(*ATOMICS):
        kind = module.declared[each.result_type]
        if kind.op == Op.TypeFloat or (kind.op == Op.TypeInt and kind.width == 64):
            storage = module.declared[module.value_types[each.pointer]].storage_class
            place = _PLACES.get(storage, "Buffer")
            number = f"{'Float' if kind.op == Op.TypeFloat else 'Int'}{kind.width}"
            yield f"shader{place}{number}{_FLOAT_ATOMICS.get(each.op, 'Atomics')}"


def _distances(kind: Type) -> Iterator[tuple[int, Type]]:
    """Each offset and stride within a type. No capability tells of tight layouts."""
    if isinstance(kind, Struct):
        for member in kind.members:
            yield member.offset, member.type
            yield from _distances(member.type)
    elif isinstance(kind, ArrayOf | Matrix):
        yield kind.stride, kind
        if isinstance(kind, ArrayOf):
            yield from _distances(kind.element)


def never_supported(module: Module) -> str | None:
    """What the module uses that gcrun offers on no device, if anything."""
    extensions = (each.name for each in module.all(Op.Extension))
    return next((name for name in extensions if any(part in name for part in _FOREIGN)), None)
