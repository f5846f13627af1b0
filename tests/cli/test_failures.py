"""A full disk, a closed pipe and an interruption: no traceback, no partial output, and no loss of existing files."""

import shutil
import signal
import subprocess
import sys
import time

import psutil
import pytest

resource = pytest.importorskip("resource")


def start_command(command_line, directory, **options):
    command = [sys.executable, "-m", "onoma", *command_line.split()]
    return subprocess.Popen(command, cwd=directory, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options)


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.fixture
def directory(tmp_path, examples):
    return shutil.copytree(examples, tmp_path, dirs_exist_ok=True)


@pytest.mark.parametrize(
    "command_line",
    [
        "link chat.jsonl -o out.jsonl.gz",
        "link chat.jsonl -o out.xlsx",
        "match cafes.csv listings.csv -o out.parquet",
        "train categorize sales.csv --thesaurus thesaurus.csv -o model",
    ],
)
def test_a_full_disk(directory, run_command, command_line):
    run_command(*command_line.split())
    before = read_files(directory)
    process = start_command(
        command_line, directory, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (60, 60))
    )
    (message,) = process.communicate()[1].splitlines()
    assert b"Cannot write" in message and process.returncode == 1 and read_files(directory) == before


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interruption_midway(tmp_path, linker, signal_number):
    (tmp_path / "out.jsonl").write_text("old")
    with start_command("link - -o out.jsonl", tmp_path, stdin=subprocess.PIPE) as process:
        while not any(path.stat().st_size for path in tmp_path.glob(".*.part")):
            process.stdin.write(b'{"text": "Paris in the spring"}\n' * 10_000)
            time.sleep(0.01)
        process.send_signal(signal_number)
        assert b"Traceback" not in process.communicate()[1] and process.returncode
    assert (tmp_path / "out.jsonl").read_text() == "old"
    assert signal_number == signal.SIGKILL or len(read_files(tmp_path)) == 1


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGHUP])
def test_workers_exit_with_their_parent(tmp_path, linker, run_command, signal_number):
    with start_command("link - --workers 2 -o out.jsonl", tmp_path, stdin=subprocess.PIPE) as process:
        while not any(path.stat().st_size for path in tmp_path.glob(".*.part")):
            process.stdin.write(b'{"text": "Paris in the spring"}\n' * 10_000)
        workers = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(signal_number)
        # The workers inherit the pipes, which therefore reach their end only when all of them have exited.
        process.communicate(timeout=20)
    assert len(workers) >= 2

    run_command("link", "-", "-o", "out.jsonl", stdin="Paris")
    assert [path.name for path in tmp_path.iterdir()] == ["out.jsonl"]


@pytest.mark.parametrize("command_line", ["link chat.jsonl", "match cafes.csv listings.csv"])
def test_a_closed_pipe(directory, command_line):
    with start_command(command_line, directory) as process:
        process.stdout.close()
        assert b"Error" not in process.stderr.read() and process.wait() == 1


@pytest.mark.parametrize(
    "command_line",
    [
        "extract chat.jsonl --dictionary films.csv -o films.csv",
        "disambiguate apples.jsonl --name apple --labels apple-answers.jsonl -o apple-answers.jsonl",
        "discover tickets.jsonl -o tickets.jsonl",
        "match cafes.csv listings.csv --clusters listings.csv",
        "categorize sales.csv --thesaurus thesaurus.csv --suggest -o thesaurus.csv",
        "tag sales.csv --labels activities.csv -o activities.csv",
        "evaluate link answers.jsonl answers.jsonl -o answers.jsonl",
    ],
)
def test_an_output_is_never_an_input(directory, run_command, command_line):
    before = read_files(directory)
    assert "also an input" in run_command(*command_line.split(), status=1).stderr and read_files(directory) == before
