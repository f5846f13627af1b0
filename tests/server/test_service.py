import shutil
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

import onoma

TEXTS = [
    "😀 visiting manhattan next week, moma is amazing",
    "apple just released a new iphone",
    "",
    "half \ud83d Paris",
]


def post_json(address, **body):
    response = requests.post(address, json=body)
    assert response.ok, response.text
    return response.json()


def test_responses_equal_python_results_however_they_are_batched(service, linker):
    texts = [*TEXTS, "The planet Mercury orbits the Sun. " * 100] * 4
    expected = [document.to_json() for document in linker.link_many(texts)]
    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(lambda text: post_json(f"{service}/link", text=text), texts)) == expected
    assert post_json(f"{service}/link/batch", documents=texts)["documents"] == expected


def test_options_reach_the_linker(service):
    options = {"kind": "names", "threshold": 0.01, "context": "the planets orbit the sun"}
    assert post_json(f"{service}/link", text="mercury", id="1", **options) == onoma.link("mercury", **options).to_json()
    document = {"id": 7, "room": "a", "text": "we flew to Paris", "links": [{"start": 11, "end": 16}]}
    (result,) = post_json(f"{service}/link/batch", documents=[document], spans=True, thread="room")["documents"]
    assert (result["id"], result["room"], [link["entity"] for link in result["links"]]) == (7, "a", ["Paris"])


def test_extract(service, examples):
    text = "we saw The Wizzard of Oz twice"
    expected = onoma.Extractor(examples / "films.csv").extract(text).to_json()
    assert expected["links"] and post_json(f"{service}/extract", text=text) == expected
    assert post_json(f"{service}/extract/batch", documents=[text])["documents"] == [expected]
    assert not post_json(f"{service}/extract", text=text, threshold=1)["links"]


def test_lookups(service):
    paris = requests.get(f"{service}/entity", {"id": "Paris"}).json()
    assert paris["url"] == "https://en.wikipedia.org/wiki/Paris"
    assert post_json(f"{service}/entity/batch", ids=["no such thing", "Paris"]) == [None, paris]
    assert requests.get(f"{service}/entity", {"id": "no such thing"}).status_code == 404
    senses = requests.get(f"{service}/senses", {"name": "mercury"}).json()
    assert "Mercury (planet)" in [sense["entity"] for sense in senses]
    assert post_json(f"{service}/senses/batch", names=["mercury"]) == [senses]


@pytest.mark.parametrize(
    ("path", "body", "cause"),
    [
        ("link", {}, "text"),
        ("link", {"text": "a", "threshold": 2}, "threshold"),
        ("link", {"text": "a", "kb": "directory"}, "kb"),
        ("link", {"text": "a", "links": [{"start": 0, "end": 9}]}, "out of range"),
        ("link/batch", {"documents": ["a", {"text": "a", "links": [{"start": 1, "end": 1}]}]}, "documents.1"),
        ("link", {"text": "a" * 999, "links": [{"start": 0, "end": 999}] * 99}, "more than 10 times"),
        ("link/batch", {"documents": ["a"], "thread": "room"}, "'room'"),
        ("extract", {"text": "a", "dictionary": "films.csv"}, "dictionary"),
    ],
)
def test_bad_input_names_its_cause(service, path, body, cause):
    response = requests.post(f"{service}/{path}", json=body)
    assert response.status_code in (400, 422) and cause in response.json()["detail"]


def test_a_path_is_only_text(service, examples):
    path = str(examples / "chat.jsonl")
    assert [document["text"] for document in post_json(f"{service}/link/batch", documents=[path])["documents"]] == [
        path
    ]


def test_an_oversized_body_is_refused_before_it_is_sent(service):
    with socket.create_connection(("127.0.0.1", int(service.rpartition(":")[2])), 10) as connection:
        connection.sendall(b"POST /link HTTP/1.1\r\nHost: localhost\r\nContent-Length: 999999999\r\n\r\n")
        assert b" 413 " in connection.recv(100)


def test_short_texts_overtake_a_huge_one(service):
    with ThreadPoolExecutor(1) as thread:
        huge, response_count = thread.submit(post_json, f"{service}/link", text="Mercury orbits the Sun. " * 60_000), 0
        while not huge.done():
            response_count += bool(post_json(f"{service}/link", text=TEXTS[1])["links"])
    assert response_count > 20 and len(huge.result()["links"]) >= 60_000


def test_other_origins_and_hosts_are_rejected(service):
    def request_from(origin):
        response = requests.post(f"{service}/rest/annotate", {"text": "Paris"}, headers={"Origin": origin})
        return response.status_code, response.headers.get("Access-Control-Allow-Origin")

    for origin in ("https://other.example", "null", "http://localhost.other.example"):
        assert request_from(origin) == (403, None)
    for origin in ("http://127.0.0.1:3333", "https://tools.example.com"):
        assert request_from(origin) == (200, origin)
    hosts = {"other.example": 400, "localhost:1": 200, "[::1]:1": 200, "tools.example.com": 200}
    assert {host: requests.get(f"{service}/health", headers={"Host": host}).status_code for host in hosts} == hosts


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not (is_met := condition()) and time.monotonic() < deadline:
        time.sleep(0.2)
    return is_met


def test_workers_reload_edits_and_survive_a_missing_directory(start_server, glossary, tmp_path):
    kb = shutil.copytree(glossary.path, tmp_path / "kb")
    address = start_server("serve", "--kb", kb, "--workers", 2)

    def list_entities(task):
        return [
            link["entity"] for link in post_json(f"{address}/{task}", text="ask about Zephyrine", threshold=0)["links"]
        ]

    assert list_entities("link") == list_entities("extract") == []
    (tmp_path / "new.csv").write_text("id,name\nz,Zephyrine\n")
    onoma.add_to_kb(kb, tmp_path / "new.csv")
    assert wait_until(lambda: all(list_entities("link") == list_entities("extract") == ["z"] for _ in range(20)))
    assert requests.get(f"{address}/reconcile/suggest", {"prefix": "zeph"}).json()["result"] == [
        {"id": "z", "name": "Zephyrine"}
    ]
    kb.rename(tmp_path / "moved")
    assert wait_until(
        lambda: requests.get(f"{address}/health").json()["status"] == "stale" and list_entities("link") == ["z"]
    )


def test_startup_errors(service, run_command):
    assert "Choose another --port" in run_command("serve", "--port", service.rpartition(":")[2], status=1).stderr
    assert "nowhere" in run_command("serve", "--port", 0, "--kb", "nowhere", status=1).stderr
    assert "not an origin" in run_command("serve", "--port", 0, "--allow", "*", status=1).stderr


def test_the_service_keeps_to_its_openapi_document(service, tmp_path):
    # Offsets and the JSON inside a form field have rules that a schema cannot state, so valid data may be refused.
    options = "--max-examples 20 --seed 1 --phases coverage,fuzzing --exclude-checks positive_data_acceptance"
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{service}/openapi.json", *options.split()]
    process = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert process.returncode == 0 and "passed" in process.stdout, process.stdout + process.stderr
