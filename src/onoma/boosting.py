"""Gradient-boosted trees over byte-valued features: trained with XGBoost, evaluated by a kernel without it."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from onoma.jit import kernel, kernel_helper

ALWAYS_LEFT = 255  # A split threshold that no byte exceeds.
_BIN_EDGE_COUNT = 63
_LEAF_COUNTS = (2, 4, 8, 16, 32, 64, 128)  # Depth 1 to 7, so that a leaf index fits in a byte.
_MAX_LOG_ODDS = 30  # Clipping to this avoids overflow and subnormal numbers in exp.
_DEFAULT_MAX_BIN = 256  # XGBoost's default.
_BLOCK_ROWS = 128  # The rows that pass through a tree together.
_ONE = np.uint64(1)

# Field paths and the array keys under which models store them. The keys are part of the file format.
FOREST_STORED_KEYS = {"split_feature": "column", "split_threshold": "limit", "leaf_value": "leaf"}
BOOSTER_STORED_KEYS = {
    **{f"forest.{field}": f"forest.{key}" for field, key in FOREST_STORED_KEYS.items()},
    "feature_names": "names",
    "bin_edges": "cuts",
}


class Forest(NamedTuple):
    """Complete binary trees of equal depth, at most 7. The root is node 1, and node n has children 2n and 2n + 1."""

    split_feature: np.ndarray  # uint8 [tree, node]
    split_threshold: np.ndarray  # uint8 [tree, node]: rows with a greater value go right
    leaf_value: np.ndarray  # float32 [tree, leaf]

    @classmethod
    def constant(cls, log_odds: float = 0) -> "Forest":
        """Return a forest that predicts `log_odds` for every row, in place of an untrained one."""
        return cls(np.zeros((1, 2), np.uint8), np.full((1, 2), ALWAYS_LEFT, np.uint8), np.full((1, 2), log_odds, "f4"))

    def validate(self, feature_count: int) -> None:
        """Raise ValueError unless the kernel can evaluate these trees on rows of `feature_count` bytes."""
        shape = self.leaf_value.shape
        if [array.dtype for array in self] != [np.uint8, np.uint8, np.float32]:
            raise ValueError("the tree arrays have the wrong data types")
        if len(shape) != 2 or any(array.shape != shape for array in self) or shape[1] not in _LEAF_COUNTS:
            raise ValueError("the tree arrays do not form complete binary trees")
        if self.split_feature.max(initial=0) >= feature_count:
            raise ValueError(f"a tree splits on a feature beyond the {feature_count} that exist")

    def predict(self, rows: np.ndarray) -> np.ndarray:
        """Return each row's sum of leaf values: log-odds for a classifier, a relative score for a ranker.

        `rows` is copied unless its width is a multiple of 8.
        """
        scores = np.zeros(len(rows), np.float32)
        rows = np.pad(rows, ((0, 0), (0, -rows.shape[1] % 8))) if rows.shape[1] % 8 else np.ascontiguousarray(rows)
        scratch = np.empty((2 * self.leaf_value.shape[1] + rows.shape[1], _BLOCK_ROWS), np.uint8)
        _sum_leaf_values(self, rows.view(np.uint64), np.empty(_BLOCK_ROWS, np.uint64), scratch, scores)
        return scores

    def rescale(self, slope: float, offset: float) -> "Forest":
        """Return the forest that predicts `slope * score + offset`."""
        leaf_value = self.leaf_value * np.float32(slope)
        leaf_value[0] += np.float32(offset)
        return self._replace(leaf_value=leaf_value)

    def concatenate(self, other: "Forest") -> "Forest":
        """Return the forest that predicts the sum of both forests' scores."""
        leaf_count = max(self.leaf_value.shape[1], other.leaf_value.shape[1])
        pairs = zip(self._pad_depth(leaf_count), other._pad_depth(leaf_count), strict=True)
        return Forest(*map(np.concatenate, pairs))

    def _pad_depth(self, leaf_count: int) -> "Forest":
        padding = ((0, 0), (0, leaf_count - self.leaf_value.shape[1]))
        return Forest(
            np.pad(self.split_feature, padding),
            np.pad(self.split_threshold, padding, constant_values=ALWAYS_LEFT),
            self.leaf_value.repeat(leaf_count // self.leaf_value.shape[1], axis=1),
        )


class Booster(NamedTuple):
    """A forest over named numeric features. Each feature is binned into a byte by quantiles of its training values."""

    forest: Forest
    feature_names: np.ndarray  # Stored with the model, so that later versions can add and reorder features.
    bin_edges: np.ndarray  # float32 [feature, edge]

    @classmethod
    def fit(
        cls,
        features: Mapping[str, np.ndarray],
        labels: np.ndarray,
        settings: Mapping[str, Any],
        base_margin: np.ndarray,
    ) -> "Booster":
        """Train trees that correct the log-odds in `base_margin`."""
        bin_edges = np.full((len(features), _BIN_EDGE_COUNT), np.inf, np.float32)
        untrained = cls(Forest.constant(), np.array(list(features)), bin_edges)
        if not len(labels):
            return untrained
        for edges, values in zip(bin_edges, features.values(), strict=True):
            distinct = np.unique(values.astype(np.float32))
            if len(distinct) > _BIN_EDGE_COUNT:
                distinct = np.unique(np.quantile(values.astype(np.float32), np.linspace(0, 1, _BIN_EDGE_COUNT)))
            edges[: len(distinct) - 1] = (distinct[1:] + distinct[:-1]) / 2
        forest = train_forest(untrained._bin_features(features), labels, settings, base_margin=base_margin)
        return untrained._replace(forest=forest)

    def validate(self) -> None:
        """Raise ValueError unless the arrays are consistent with each other."""
        if self.bin_edges.dtype != np.float32 or self.bin_edges.shape != (len(self.feature_names), _BIN_EDGE_COUNT):
            raise ValueError("the bin edges do not match the feature names")
        self.forest.validate(len(self.feature_names))

    def predict(self, features: Mapping[str, np.ndarray]) -> np.ndarray:
        """Return each row's correction to its log-odds."""
        return self.forest.predict(self._bin_features(features))

    def _bin_features(self, features: Mapping[str, np.ndarray]) -> np.ndarray:
        rows = np.empty((len(features[self.feature_names[0]]), len(self.feature_names)), np.uint8)
        for column, name in enumerate(self.feature_names.tolist()):
            _assign_bins(self.bin_edges[column], features[name].astype(np.float32), column, rows)
        return rows


def sigmoid(log_odds: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-np.clip(log_odds, -_MAX_LOG_ODDS, _MAX_LOG_ODDS)))


def softmax_rows(logits: np.ndarray) -> np.ndarray:
    weights = np.exp((logits - logits.max(axis=1, keepdims=True)).clip(-_MAX_LOG_ODDS))
    return weights / weights.sum(axis=1, keepdims=True)


def train_booster(
    rows: np.ndarray,
    labels: np.ndarray,
    settings: Mapping[str, Any],
    *,
    weights: np.ndarray | None = None,
    groups: np.ndarray | None = None,
    base_margin: np.ndarray | None = None,
) -> Any:
    """Train an XGBoost classifier or, if `groups` gives each row's group in ascending order, a pairwise ranker.

    `settings` are XGBoost's parameters plus the number of `rounds`. A ranker takes one weight per group. The trees
    correct the scores in `base_margin`.
    """
    import xgboost

    margin = np.zeros(len(rows), np.float32) if base_margin is None else base_margin
    max_bin = settings.get("max_bin", _DEFAULT_MAX_BIN)
    data = xgboost.QuantileDMatrix(rows, labels, weight=weights, qid=groups, base_margin=margin, max_bin=max_bin)
    objective: dict[str, Any] = {"objective": "binary:logistic"}
    if groups is not None:
        objective = {"objective": "rank:pairwise", "lambdarank_score_normalization": False}
    parameters = {key: value for key, value in settings.items() if key != "rounds"}
    # The margins override the base score, but XGBoost would estimate an invalid one if all labels are equal.
    return xgboost.train({**objective, "base_score": 0.5, "seed": 0, **parameters}, data, settings["rounds"])


def convert_to_forest(booster: Any, depth: int) -> Forest:
    """Convert an XGBoost model whose trees have at most `depth` levels."""
    trees = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"]
    shape = (len(trees), 2**depth)
    forest = Forest(np.zeros(shape, np.uint8), np.full(shape, ALWAYS_LEFT, np.uint8), np.zeros(shape, np.float32))
    for index, tree in enumerate(trees):
        stack = [(0, 1)]
        while stack:
            source, node = stack.pop()
            value = tree["split_conditions"][source]
            if tree["left_children"][source] < 0:
                forest.leaf_value[index, (node << (depth + 1 - node.bit_length())) - 2**depth] = value
                continue
            forest.split_feature[index, node] = tree["split_indices"][source]
            forest.split_threshold[index, node] = np.clip(np.ceil(value) - 1, 0, ALWAYS_LEFT)
            stack += [(tree["left_children"][source], 2 * node), (tree["right_children"][source], 2 * node + 1)]
    return forest


def train_forest(rows: np.ndarray, labels: np.ndarray, settings: Mapping[str, Any], **row_data: Any) -> Forest:
    """Train with `train_booster`, which also receives `row_data`, and convert the result."""
    return convert_to_forest(train_booster(rows, labels, settings, **row_data), settings["max_depth"])


@kernel
def _assign_bins(edges: np.ndarray, values: np.ndarray, column: int, rows: np.ndarray) -> None:
    for row, value in enumerate(values):
        bin_index = np.int32(0)
        for edge in edges:
            bin_index += np.int32(value > edge)
        rows[row, column] = bin_index


@kernel_helper
def _evaluate_two_levels(forest: Forest, tree: int, node: Any, columns: np.ndarray, leaves: np.ndarray) -> None:
    """Set `leaves[node]`, the leaf that each row reaches from `node`, from its grandchildren's. This is vectorized."""
    feature, threshold = forest.split_feature[tree], forest.split_threshold[tree]
    left, right = node + node, node + node + _ONE
    values, left_values, right_values = columns[feature[node]], columns[feature[left]], columns[feature[right]]
    node_threshold, left_threshold, right_threshold = threshold[node], threshold[left], threshold[right]
    node_leaves, grandchildren = leaves[node], leaves[left + left :]
    for row in range(_BLOCK_ROWS):
        left_left, left_right = grandchildren[0, row], grandchildren[1, row]
        right_left, right_right = grandchildren[2, row], grandchildren[3, row]
        left_leaf = left_right if left_values[row] > left_threshold else left_left
        right_leaf = right_right if right_values[row] > right_threshold else right_left
        node_leaves[row] = right_leaf if values[row] > node_threshold else left_leaf


@kernel_helper
def _evaluate_tree(forest: Forest, tree: int, columns: np.ndarray, leaves: np.ndarray) -> None:
    """Evaluate all nodes bottom-up on a block of rows, which is faster than following each row's path."""
    level_width = forest.leaf_value.shape[1]
    while level_width >= 4:
        level_width //= 4
        for node in range(level_width, 2 * level_width):
            _evaluate_two_levels(forest, tree, np.uint64(node), columns, leaves)
    values, threshold = columns[forest.split_feature[tree, 1]], forest.split_threshold[tree, 1]
    for row in range(_BLOCK_ROWS if level_width == 2 else 0):
        left_leaf, right_leaf = leaves[2, row], leaves[3, row]
        leaves[1, row] = right_leaf if values[row] > threshold else left_leaf


@kernel_helper
def _transpose_block(block: np.ndarray, words: np.ndarray, columns: np.ndarray) -> None:
    """Copy a block of rows into `columns`, eight features (one 64-bit word) at a time."""
    for group in range(block.shape[1]):
        for row in range(len(block)):
            words[row] = block[row, group]
        for byte in range(8):
            values = columns[8 * group + byte]
            for row in range(_BLOCK_ROWS):
                values[row] = np.uint8(words[row] >> np.uint64(8 * byte))


@kernel
def _sum_leaf_values(
    forest: Forest, rows: np.ndarray, words: np.ndarray, scratch: np.ndarray, scores: np.ndarray
) -> None:
    leaf_count = forest.leaf_value.shape[1]
    leaves, columns = scratch[: 2 * leaf_count], scratch[2 * leaf_count :]
    for leaf in range(leaf_count):
        leaves[leaf_count + leaf] = leaf
    for start in range(0, len(rows), _BLOCK_ROWS):
        block_scores = scores[start : start + _BLOCK_ROWS]
        _transpose_block(rows[start : start + _BLOCK_ROWS], words, columns)
        for tree in range(len(forest.leaf_value)):
            _evaluate_tree(forest, tree, columns, leaves)
            for row in range(len(block_scores)):
                block_scores[row] += forest.leaf_value[tree, leaves[1, row]]
