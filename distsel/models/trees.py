"""What a forest predicts when columns are shuffled, without predicting again.

A row's leaf can change only where its path tests a shuffled column and the borrowed value goes the other way.
Only those detours are walked, and only from that node down.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..stats.jit import kernel, scalar

FEATURE, GROUP, MISSING_RIGHT, IS_SPLIT = range(2, 6)  # a node's fields, after its left and right child
NODE, ROW, DONOR, SHUFFLED, CELL, OLD_LEAF = range(6)  # a detour's fields
NO_GROUP = 2**32 - 1
QUEUE = 512


@scalar
def _goes_right(value: Any, threshold: Any, missing_right: Any) -> Any:
    return np.uint64((value > threshold) | ((value != value) & (missing_right != 0)))


@scalar
def _finish(nodes: Any, thresholds: Any, X: Any, detours: Any, count: Any, active: Any) -> None:
    """Walk detours to their leaves, one level at a time: no branch to mispredict, and no load waits for another."""
    for i in range(count):
        active[i] = i
    while count:
        kept = np.uint64(0)
        for i in range(count):
            at = active[i]
            node = detours[at, NODE]
            row = detours[at, np.uint64(ROW + (nodes[node, GROUP] == detours[at, SHUFFLED]))]
            child = nodes[node, _goes_right(X[row, nodes[node, FEATURE]], thresholds[node], nodes[node, MISSING_RIGHT])]
            detours[at, NODE], active[kept] = child, at
            kept += nodes[child, IS_SPLIT]
        count = kept


@kernel
def _add_tree(
    nodes: np.ndarray,
    thresholds: np.ndarray,
    values: np.ndarray,
    X: np.ndarray,
    donors: np.ndarray,
    totals: np.ndarray,
    changes: np.ndarray,
    detours: np.ndarray,
    active: np.ndarray,
    strayed: np.ndarray,
) -> None:
    """Add one tree's outputs to `totals`, and what each shuffle alters of them to `changes`."""
    repeats, count = np.uint64(donors.shape[2]), np.uint64(0)
    for row in range(np.uint64(len(X))):
        node, first = np.uint32(0), count
        while nodes[node, IS_SPLIT]:
            feature, group, missing_right = nodes[node, FEATURE], nodes[node, GROUP], nodes[node, MISSING_RIGHT]
            side = _goes_right(X[row, feature], thresholds[node], missing_right)
            if group != NO_GROUP:
                other = nodes[node, side ^ np.uint64(1)]
                for repeat in range(repeats):
                    donor, cell = donors[row, group, repeat], group * repeats + repeat
                    turns = _goes_right(X[donor, feature], thresholds[node], missing_right) != side
                    turns &= strayed[cell] != row
                    # Always written, and kept only if it turns.
                    detours[count, NODE], detours[count, ROW], detours[count, DONOR] = other, row, donor
                    detours[count, SHUFFLED], detours[count, CELL] = group, cell
                    strayed[cell] += np.uint64(turns) * (row - strayed[cell])
                    count += np.uint64(turns)
            node = nodes[node, side]
        for at in range(first, count):
            detours[at, OLD_LEAF] = node
        for output in range(values.shape[1]):
            totals[row, output] += values[node, output]
        if count >= QUEUE or row == len(X) - 1:
            _finish(nodes, thresholds, X, detours, count, active)
            for at in range(count):
                new, old, own, cell = detours[at, NODE], detours[at, OLD_LEAF], detours[at, ROW], detours[at, CELL]
                for output in range(np.uint64(values.shape[1])):
                    changes[own, cell, output] += values[new, output] - values[old, output]
            count = np.uint64(0)


def _nodes(tree: Any, group_of: np.ndarray) -> np.ndarray:
    """A tree's nodes as one compact table. A leaf leads to itself."""
    split, own = tree.children_left >= 0, np.arange(tree.node_count)
    feature = np.maximum(tree.feature, 0)
    children = [np.where(split, side, own) for side in (tree.children_left, tree.children_right)]
    fields = [*children, feature, group_of[feature], tree.missing_go_to_left == 0, split]
    return np.stack(fields, axis=1, dtype=np.uint32, casting="unsafe")


def on_grid(values: np.ndarray, largest_sum: float) -> np.ndarray:
    """Rounded in the last bits, so that sums are exact in any order. Rows that tie then still tie, as AUC needs."""
    step = 2.0 ** (np.frexp(largest_sum)[1] - 52)
    return np.rint(values / step) * step


def shuffled_sums(
    trees: Sequence[Any], X: np.ndarray, groups: Sequence[Sequence[int]], donors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The trees' summed outputs by row and output, and their changes by row, group, repeat and output.

    X is float32 in row order, groups do not overlap, and `donors[row, group, repeat]` is the row that lends its values.
    """
    group_of = np.full(X.shape[1], NO_GROUP, np.uint32)
    for number, columns in enumerate(groups):
        group_of[list(columns)] = number
    width, cells = trees[0].value.shape[2], donors.shape[1] * donors.shape[2]
    totals, changes = np.zeros((len(X), width)), np.zeros((len(X), cells, width))
    detours, active = np.empty((QUEUE + cells + 1, 6), np.uint32), np.empty(QUEUE + cells + 1, np.uint32)
    shared = X.view()
    shared.flags.writeable = False  # one signature, whether or not the caller's array is writable
    for tree in trees:
        values = on_grid(tree.value[:, 0], len(trees)) if width > 1 else tree.value[:, 0].copy()
        strayed = np.full(cells, len(X), np.uint64)  # the last row to have left its path, in each shuffle
        nodes, thresholds = _nodes(tree, group_of), tree.threshold.copy()
        _add_tree(nodes, thresholds, values, shared, donors, totals, changes, detours, active, strayed)
    return totals, changes.reshape(*donors.shape, width)
