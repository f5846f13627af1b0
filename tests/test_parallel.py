import os

import pytest

from onoma import OnomaError
from onoma.parallel import open_pool


@pytest.mark.parametrize("workers", [1, 2])
def test_results_come_in_order_and_shards_are_read_lazily(workers):
    shards = iter(range(-1000, 0))
    with open_pool(workers) as pool:
        results = pool.map(abs, shards)
        assert [next(results) for _ in range(20)] == list(range(1000, 980, -1))
    assert len(list(shards)) > 900


def test_a_dead_worker_is_reported():
    with open_pool(2) as pool, pytest.raises(OnomaError, match="worker died"):
        list(pool.map(os._exit, [1]))
