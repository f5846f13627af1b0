"""A real Dask scheduler with two worker processes, all on loopback."""

import json
import os
import signal
import threading
import time

import pytest
from distributed import Client, LocalCluster

import onoma


@pytest.fixture(scope="module")
def cluster():
    settings = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with LocalCluster(n_workers=2, threads_per_worker=1, **settings) as local_cluster:
        yield local_cluster


def run_with_worker_failure(cluster, function):
    """Return the result of `function`, killing one busy worker while it runs."""
    with Client(cluster, set_as_default=False) as client:
        client.wait_for_workers(2)
        processes, killed, done = client.run(os.getpid), [], threading.Event()

        def kill_busy_worker():
            while not killed and not done.is_set():
                for address in [address for address, tasks in client.processing().items() if tasks][:1]:
                    killed.append(address)
                    os.kill(processes[address], signal.SIGKILL)
                time.sleep(0.005)

        killer = threading.Thread(target=kill_busy_worker)
        killer.start()
        try:
            result = function()
        finally:
            done.set()
            killer.join()
    assert killed
    return result


def test_linking_gives_the_same_output(cluster, examples):
    messages = list(map(json.loads, (examples / "chat.jsonl").read_text("utf-8").splitlines())) * 1500
    expected = onoma.link(messages)
    assert run_with_worker_failure(cluster, lambda: onoma.link(messages, cluster=cluster.scheduler_address)) == expected


def test_building_gives_the_same_tables(cluster, tmp_path, write_jsonl, wiki_documents):
    sources = [write_jsonl(f"part-{index}.jsonl", wiki_documents * 50) for index in range(4)]
    expected = onoma.build_kb(sources, tmp_path / "local").manifest
    built = run_with_worker_failure(
        cluster, lambda: onoma.build_kb(sources, tmp_path / "kb", cluster=cluster.scheduler_address)
    )
    assert built.manifest == expected


def test_extracting_and_matching_give_the_same_output(cluster, examples):
    for task, inputs in (
        (onoma.extract, (examples / "reviews.jsonl", examples / "films.csv")),
        (onoma.match, (examples / "cafes.csv", examples / "listings.csv")),
    ):
        assert task(*inputs, cluster=cluster.scheduler_address) == task(*inputs)
