"""Finds the loops of a function that accumulate products, and their accesses to the stack."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from disassembly import ADD, FUSED, MULTIPLY, STACK_POINTER, Instruction

Graph = dict[int, list[int]]  # the successors of each instruction, by index
Locations = frozenset[str]  # registers, and what stack_slot returns

PADDING = ("nop", "xchg")
POINTER_ARITHMETIC = ("mov", "lea", "add", "sub", "and", "or", "orr", "inc", "dec", "cmov", "csel")


@dataclass(frozen=True)
class InnerLoop:
    body: list[Instruction]
    multiply_accumulates: int
    stack_loads: list[Instruction]
    stack_stores: list[Instruction]


def control_flow_graph(code: list[Instruction]) -> Graph:
    """An indirect jump has no successors, but the loops within its cases are still found."""
    index = {instruction.address: i for i, instruction in enumerate(code)}
    targets = {instruction.target for instruction in code}
    graph: Graph = {i: [] for i in range(len(code))}
    falls_through = True
    for i, instruction in enumerate(code):
        # Padding after a jump never runs, and must not look like an entry into a loop.
        is_reached = falls_through or instruction.address in targets
        is_dead = not is_reached and instruction.mnemonic.startswith(PADDING)
        falls_through = instruction.falls_through and not is_dead
        if falls_through and i + 1 < len(code):
            graph[i].append(i + 1)
        if instruction.target is not None and instruction.target in index:
            graph[i].append(index[instruction.target])
    return graph


def subgraph(graph: Graph, nodes: set[int]) -> Graph:
    return {node: [to for to in graph[node] if to in nodes] for node in sorted(nodes)}


def postorder(graph: Graph, root: int, seen: set[int]) -> Iterator[int]:
    """Of the nodes that are not yet in `seen`, to which it adds them."""
    path = [] if root in seen else [root]
    seen.add(root)
    while path:
        unseen = next((to for to in graph[path[-1]] if to not in seen), None)
        if unseen is None:
            yield path.pop()
        else:
            seen.add(unseen)
            path.append(unseen)


def outermost_loops(graph: Graph) -> list[set[int]]:
    """The strongly connected components that have a cycle, by Kosaraju's algorithm."""
    reverse: Graph = {node: [] for node in graph}
    for node, successors in graph.items():
        for to in successors:
            reverse[to].append(node)
    seen: set[int] = set()
    order = [node for root in graph for node in postorder(graph, root, seen)]
    seen = set()
    components = [set(postorder(reverse, root, seen)) for root in reversed(order)]
    return [component for component in components if len(component) > 1]


def nested_loops(graph: Graph, loop: set[int]) -> list[set[int]]:
    """The loops that remain without the header. Of several entries, some may belong to a nested
    loop, so the header is the one that leaves the most."""
    entries = {to for node in graph.keys() - loop for to in graph[node] if to in loop}
    choices = [outermost_loops(subgraph(graph, loop - {e})) for e in sorted(entries or {min(loop)})]
    return max(choices, key=lambda loops: sum(map(len, loops)))


def propagate(
    graph: Graph, start: dict[int, Locations], transfer: Callable[[int, Locations], Locations]
) -> dict[int, Locations]:
    """Forward data flow: the locations that may be marked on entry to each instruction."""
    marked = {node: start.get(node, frozenset()) for node in graph}
    pending = list(start)
    while pending:
        node = pending.pop()
        after = transfer(node, marked[node])
        for to in graph[node]:
            if not after <= marked[to]:
                marked[to] |= after
                pending.append(to)
    return marked


def stack_accesses(code: list[Instruction], graph: Graph) -> set[int]:
    """Those through the stack pointer or a register derived from it, such as a frame pointer."""

    def transfer(node: int, pointers: Locations) -> Locations:
        instruction = code[node]
        if instruction.reads & pointers and instruction.mnemonic.startswith(POINTER_ARITHMETIC):
            return pointers | instruction.writes
        return (pointers - instruction.writes) | {STACK_POINTER}

    start = dict.fromkeys(graph, frozenset([STACK_POINTER]))
    pointers = propagate(graph, start, transfer)
    # The cases of a jump table inherit the pointers at the indirect jump.
    reached = set(postorder(graph, 0, set()))
    jumps = [n for n in graph if code[n].mnemonic in ("jmp", "br") and code[n].target is None]
    for node in graph:
        if node not in reached:
            start[node] = start[node].union(*(pointers[jump] for jump in jumps))
            reached.update(postorder(graph, node, set()))
    pointers = propagate(graph, start, transfer)
    return {node for node in graph if code[node].addressing & pointers[node]}


def stack_slot(instruction: Instruction) -> str:
    """Slots are told apart only by their kind of register, so an accumulator is followed through
    any spill, whatever the addressing."""
    is_vector = any(name.startswith("v") for name in instruction.reads | instruction.writes)
    return "stack of vectors" if is_vector else "stack of integers"


def dependents(code: list[Instruction], loop: Graph, stack: set[int], source: int) -> set[int]:
    """The instructions of the loop whose inputs depend on the result of `source`."""

    def depends(node: int, marked: Locations) -> bool:
        reloads = code[node].loads and node in stack and stack_slot(code[node]) in marked
        return reloads or bool(code[node].reads & marked)

    def results(node: int) -> Locations:
        spills = code[node].stores and node in stack
        return code[node].writes | ({stack_slot(code[node])} if spills else set())

    def transfer(node: int, marked: Locations) -> Locations:
        return marked | results(node) if depends(node, marked) else marked - code[node].writes

    marked = propagate(loop, dict.fromkeys(loop[source], results(source)), transfer)
    return {node for node in loop if depends(node, marked[node])}


def carried(code: list[Instruction], loop: Graph, stack: set[int], nodes: list[int]) -> set[int]:
    """Those whose result is their own input in a later iteration. That tells an accumulator from
    the arithmetic of an epilogue or of addresses."""
    return {node for node in nodes if node in dependents(code, loop, stack, node)}


def count_accumulations(code: list[Instruction], loop: Graph, stack: set[int]) -> int:
    """In an innermost loop: fused ones, and multiplications whose product is added to a sum."""
    fused, products, additions = (
        [node for node in loop if pattern.fullmatch(code[node].mnemonic)]
        for pattern in (FUSED, MULTIPLY, ADD)
    )
    fused_sums = carried(code, loop, stack, fused)
    sums = fused_sums | carried(code, loop, stack, additions if products else [])
    return len(fused_sums) + sum(bool(sums & dependents(code, loop, stack, p)) for p in products)


def count_outer_accumulations(code: list[Instruction], loop: Graph, own: set[int]) -> int:
    """In a loop around others, which is mostly a loop over tiles: only fused ones whose sums stay
    in vector or tile registers."""
    fused = [
        node
        for node in own
        if FUSED.fullmatch(code[node].mnemonic)
        and any(register.startswith(("v", "tmm")) for register in code[node].writes)
    ]
    return len(carried(code, loop, set(), fused))


def find_inner_loops(code: list[Instruction]) -> list[InnerLoop]:
    """The innermost loops that accumulate products. One may enclose loops that do not, as AMX's
    encloses an epilogue; those are not part of its body."""
    graph = control_flow_graph(code)
    stack = stack_accesses(code, graph)

    def search(loop: set[int]) -> list[InnerLoop]:
        nested = nested_loops(graph, loop)
        if deeper := [found for inner in nested for found in search(inner)]:
            return deeper
        own = loop.difference(*nested)
        if nested:
            count = count_outer_accumulations(code, subgraph(graph, loop), own)
        else:
            count = count_accumulations(code, subgraph(graph, loop), stack)
        accesses = [code[node] for node in sorted(own & stack)]
        found = InnerLoop(
            body=[code[node] for node in sorted(own)],
            multiply_accumulates=count,
            stack_loads=[access for access in accesses if access.loads],
            stack_stores=[access for access in accesses if access.stores],
        )
        return [found] if count else []

    loops = [found for loop in outermost_loops(graph) for found in search(loop)]
    return sorted(loops, key=lambda loop: loop.body[0].address)
