"""Time and memory of `kb build`."""

import bz2
import json
import re
import shutil
import sys
from pathlib import Path
from string import ascii_uppercase

from bundle_data import Corpora
from measuring import Usage, measure_command, measure_process, print_table

from onoma import KnowledgeBase
from onoma.io.streams import encode_json_line, open_bytes, read_bytes

_DUMP_BYTES = 200_000_000  # The minimum uncompressed size of the generated dump.
_CORPUS_COPIES = 10
_MEGABYTE = 1e6
# Matches article titles in <title> elements, redirects and piped links.
_TITLE = re.compile(r'(?<=<title>)[^<:]+(?=<)|(?<=<redirect title=")[^":]+(?=")|(?<=\[\[)[^\[\]|:#\n]+(?=\|)')


def _measure_build(source: Path, output_directory: Path) -> Usage:
    shutil.rmtree(output_directory, ignore_errors=True)
    return measure_command("kb", "build", source, "-o", output_directory, "--memory", "2GB")


def _report_corpus(label: str, source: Path, output_directory: Path) -> None:
    usage = _measure_build(source, output_directory)
    manifest = KnowledgeBase(output_directory).manifest
    counts = [f"{manifest[key]:,}" for key in ("documents", "entities")]
    row = [label, *counts, f"{usage.cpu_seconds:.0f}", f"{usage.megabytes:.0f}"]
    print_table(["corpus", "documents", "entities", "CPU-seconds", "peak MB"], [row])


def report_build(corpora: Corpora) -> None:
    """Build from the Wikipedia sample."""
    _report_corpus("enwiki", corpora.data / "enwiki", corpora.work / "scale")


def report_large_build(corpora: Corpora) -> None:
    """Build from ten copies of the sample. Each rotates the capital letters, so its ids and names are distinct."""
    corpus_directory = corpora.work / "tenfold"
    if not corpus_directory.exists():
        corpus_directory.mkdir()
        capitals = ascii_uppercase.encode()
        for copy_index in range(_CORPUS_COPIES):
            rotation = bytes.maketrans(capitals, capitals[copy_index:] + capitals[:copy_index])
            with (corpus_directory / f"part-{copy_index}.jsonl").open("wb") as file:
                for path in sorted(corpora.data.glob("enwiki/part-*")):
                    with open_bytes(path) as stream:
                        # Re-encoding removes the \u escapes, whose hexadecimal digits must not be rotated.
                        file.writelines(encode_json_line(json.loads(line)).translate(rotation) for line in stream)
    _report_corpus("ten times that", corpus_directory, corpora.work / "scale")


def report_dump(corpora: Corpora) -> None:
    """Compare with wikipedia2vec on a multistream dump that repeats the sample's pages under new titles."""
    sample = read_bytes(corpora.data / "raw/enwiki-sample.xml.bz2").decode()
    pages_start = sample.index("<page>")
    header, pages = sample[:pages_start], sample[pages_start : sample.rindex("</mediawiki>")]
    copy_count = _DUMP_BYTES // len(pages.encode()) + 1
    parts = [header, *(_TITLE.sub(rf"\g<0> {index}", pages) for index in range(copy_count)), "</mediawiki>\n"]
    dump_path = corpora.work / "dump.xml.bz2"
    if not dump_path.exists():
        dump_path.write_bytes(b"".join(bz2.compress(part.encode()) for part in parts))
    megabytes = sum(len(part.encode()) for part in parts) / _MEGABYTE

    onoma_seconds = _measure_build(dump_path, corpora.work / "scale").cpu_seconds
    dump_seconds, dictionary_seconds, mention_seconds = _measure_wikipedia2vec(dump_path, corpora.work)
    seconds_by_label = {
        "onoma, all passes and the index": onoma_seconds,
        "wikipedia2vec, dump and mention steps": dump_seconds + mention_seconds,
        "wikipedia2vec, with the dictionary step that they need": dump_seconds + dictionary_seconds + mention_seconds,
    }
    rows = [
        [label, f"{seconds:.0f}", f"{megabytes / seconds:.1f}", f"{seconds / onoma_seconds:.1f}"]
        for label, seconds in seconds_by_label.items()
    ]
    print_table([f"{megabytes:.0f} MB of XML", "CPU-seconds", "MB per CPU-second", "ratio"], rows)


def _measure_wikipedia2vec(dump_path: Path, work_directory: Path) -> list[float]:
    """Return the CPU-seconds of wikipedia2vec's dump, dictionary and mention steps."""
    executable = Path(sys.executable).with_name("wikipedia2vec")
    database, dictionary, mentions = (work_directory / f"peer.{extension}" for extension in ("db", "dic", "mentions"))
    for path in (database, dictionary, mentions):
        path.unlink(missing_ok=True)
    steps = [
        ("build-dump-db", dump_path, database),
        ("build-dictionary", database, dictionary),
        ("build-mention-db", database, dictionary, mentions),
    ]
    return [measure_process(executable, *step, "--pool-size", 1).cpu_seconds for step in steps]
