"""Removes the blocks that cannot run, so that no adjoint is built for them and none can fall through one."""

from collections import Counter

from .graph import Block, Graph


def prune(graph: Graph) -> None:
    every_line = _lines(graph.blocks)
    for block in graph.blocks:
        block.successors = [_past_empty_blocks(each) for each in block.successors]
    graph.blocks = _reachable(graph.blocks)
    graph.removed_lines = sorted(every_line - _lines(graph.blocks))
    _join_straight_runs(graph)


def _lines(blocks: list[Block]) -> set[int]:
    return {each.line for block in blocks for each in block.instructions}


def _past_empty_blocks(block: Block) -> Block:
    passed = set()  # `while True: pass` is a cycle of empty blocks
    while not block.instructions and len(block.successors) == 1 and block not in passed:
        passed.add(block)
        block = block.successors[0]
    return block


def _exits(block: Block) -> list[Block]:
    return [*block.successors, block.handler.block] if block.handler else block.successors


def _reachable(blocks: list[Block]) -> list[Block]:
    reached, pending = {blocks[0]}, [blocks[0]]
    while pending:
        new = set(_exits(pending.pop())) - reached
        reached |= new
        pending += new
    return [block for block in blocks if block in reached]


def _join_straight_runs(graph: Graph) -> None:
    entries = Counter([graph.blocks[0], *(each for block in graph.blocks for each in _exits(block))])
    joined = set()
    for block in graph.blocks:
        while block not in joined and len(block.successors) == 1:
            (after,) = block.successors
            if entries[after] > 1 or (after.handler, after.handling) != (block.handler, block.handling):
                break
            joined.add(after)
            block.instructions += after.instructions
            block.binds |= after.binds
            block.successors, block.test, block.line = after.successors, after.test, after.line
    graph.blocks = [block for block in graph.blocks if block not in joined]
