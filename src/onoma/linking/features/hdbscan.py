"""HDBSCAN (Campello et al. 2013) for the few dozen points of one text, where a library call has too much overhead.

It equals scikit-learn's with `min_samples=1` and `allow_single_cluster=True`, except that a single cluster
keeps all points. The tree is condensed and its clusters are selected in one bottom-up pass.
"""

from typing import NamedTuple

import numpy as np

from onoma.jit import kernel_helper


class HdbscanWorkspace(NamedTuple):
    """The input, output and scratch arrays of `cluster_points`."""

    density: np.ndarray  # float64 [point, point]: the input, 1 / distance
    label: np.ndarray  # int64 [point]: the output, the index of one point of the cluster, or -1 for noise
    parent: np.ndarray  # int64 [point]: its neighbour in the spanning tree
    edge_density: np.ndarray  # float64 [point]: the density of the edge to `parent`
    component: np.ndarray  # int64 [point]
    size: np.ndarray  # int64 [component]
    exit_density_sum: np.ndarray  # float64 [component]: the sum of the densities at which its points leave it
    child_stability: np.ndarray  # float64 [component]: the stability of the clusters selected within it

    @classmethod
    def allocate(cls, capacity: int) -> "HdbscanWorkspace":
        """Return an uninitialized workspace for up to `capacity` points."""
        label, parent, component, size = np.empty((4, capacity), np.int64)
        edge_density, exit_density_sum, child_stability = np.empty((3, capacity))
        density = np.empty((capacity, capacity))
        return cls(density, label, parent, edge_density, component, size, exit_density_sum, child_stability)


@kernel_helper
def _build_spanning_tree(workspace: HdbscanWorkspace, point_count: int) -> None:
    """Fill `parent` and `edge_density` by Prim's algorithm."""
    is_visited, edge_density = workspace.size, workspace.edge_density  # `size` is not in use yet.
    is_visited[:point_count] = 0
    edge_density[:point_count] = -1.0
    current = 0
    for _ in range(point_count - 1):
        is_visited[current] = 1
        nearest = -1
        for point in range(point_count):
            if not is_visited[point]:
                if workspace.density[current, point] > edge_density[point]:
                    edge_density[point] = workspace.density[current, point]
                    workspace.parent[point] = current
                if nearest < 0 or edge_density[point] > edge_density[nearest]:
                    nearest = point
        current = nearest


@kernel_helper
def _select_cluster(workspace: HdbscanWorkspace, point_count: int, component: int, birth_density: float) -> float:
    """Label `component` as a cluster if it is as stable as its children together, and return the higher stability."""
    stability = workspace.exit_density_sum[component] - workspace.size[component] * birth_density
    if stability >= workspace.child_stability[component]:
        for point in range(point_count):
            if workspace.component[point] == component:
                workspace.label[point] = component
    return max(stability, workspace.child_stability[component])


@kernel_helper
def cluster_points(workspace: HdbscanWorkspace, point_count: int, min_cluster_size: int) -> None:
    """Fill `workspace.label` for the first `point_count` points."""
    _build_spanning_tree(workspace, point_count)
    component, size, edge_density = workspace.component, workspace.size, workspace.edge_density
    for point in range(point_count):
        component[point], size[point], workspace.label[point] = point, 1, -1
        workspace.exit_density_sum[point] = workspace.child_stability[point] = 0
    for _ in range(point_count - 1):
        edge = 0
        for point in range(1, point_count):
            edge = point if edge_density[point] > edge_density[edge] else edge
        density = edge_density[edge]
        edge_density[edge] = -1.0
        larger, smaller = component[edge], component[workspace.parent[edge]]
        if size[larger] < size[smaller]:
            larger, smaller = smaller, larger
        merged_size = size[larger] + size[smaller]
        if size[smaller] >= min_cluster_size:
            larger_stability = _select_cluster(workspace, point_count, larger, density)
            smaller_stability = _select_cluster(workspace, point_count, smaller, density)
            workspace.child_stability[larger] = larger_stability + smaller_stability
        if size[smaller] >= min_cluster_size or size[larger] < min_cluster_size:
            workspace.exit_density_sum[larger] = merged_size * density
        else:
            workspace.exit_density_sum[larger] += size[smaller] * density
        size[larger] = merged_size
        for point in range(point_count):
            component[point] = larger if component[point] == smaller else component[point]
    if point_count >= min_cluster_size:
        _select_cluster(workspace, point_count, component[0], 0.0)
