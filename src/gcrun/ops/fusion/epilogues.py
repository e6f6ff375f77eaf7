"""Choosing the elementwise work that a GEMM or a reduction does in its own shader, at its end."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from gcrun.ops.codegen.program import Node, NoFitError, Stored
from gcrun.ops.elementwise.epilogue import build_epilogue
from gcrun.ops.fusion.graph import Chain, chains_after
from gcrun.ops.fusion.placement import Placement
from gcrun.ops.matmul.floating import Gemm
from gcrun.ops.plan import Plan
from gcrun.ops.reduction.base import Reduction
from gcrun.ops.reduction.program import ReductionProgram
from gcrun.ops.view_copies import copied_operands
from gcrun.runtime.device import Device


def choose_epilogues(
    device: Device, places: Placement, computed: Sequence[Node]
) -> dict[Node, tuple[Chain, Plan | None]]:
    """The chains by their last nodes. A GEMM's has its plan; a reduction's is made in its turn."""
    fused: dict[Node, tuple[Chain, Plan | None]] = {}
    free = list(computed)
    for kind in (Gemm, Reduction):
        for head in computed:
            if not isinstance(head.operation, kind) or not head.info.size:
                continue
            for chain in chains_after(head, free, places.users, places.targets):
                plan = None
                if isinstance(head.operation, Gemm):
                    plan = _plan_product(device, places, head.operation, chain)
                if plan or (kind is Reduction and _follows_reduction(device, places, chain)):
                    fused[chain.last] = (chain, plan)
                    free = [node for node in free if node not in chain.nodes]
                    break
    return fused


def fits_reduction(
    device: Device, places: Placement, chain: Chain, stored: Mapping[Node, Stored]
) -> bool:
    """Whether one shader can compute the chain from what is `stored`, and still cut long lines."""
    target = Stored(-1, places.layout(chain.last))
    try:
        program = ReductionProgram(chain.head, chain.last, target, stored, device.info.limits)
    except NoFitError:
        return False
    return program.free_binding is not None


def _follows_reduction(device: Device, places: Placement, chain: Chain) -> bool:
    """Whether it fits at worst, which is when each of its inputs is stored apart."""
    stored = {node: Stored(at, places.layout(node)) for at, node in enumerate(chain.inputs)}
    return fits_reduction(device, places, chain, stored)


def _plan_product(device: Device, places: Placement, gemm: Gemm, chain: Chain) -> Plan | None:
    product, output = chain.head, places.layout(chain.last)
    if output.data_type is not product.info.data_type:
        return None
    if output.shape != product.info.shape:
        if not output.is_dense:
            return None
        output = product.info
    sides = {node: places.layout(node) for node in chain.side_inputs}
    try:
        epilogue = build_epilogue(product, gemm.activation, chain.nodes, sides)
    except NoFitError:
        return None
    layouts = [places.layout(operand) for operand in product.operands]
    if copied_operands(gemm, layouts, output):
        return None
    return gemm.plan_fused(device, layouts, output, epilogue)
