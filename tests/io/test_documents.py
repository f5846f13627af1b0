import gzip

import pytest

from onoma import Document, InputError, OutputError
from onoma.io.atomic import open_output
from onoma.io.document_input import ReadOptions, read_documents
from onoma.io.document_output import write_documents


def test_ids_fields_and_odd_characters_survive(tmp_path, write_jsonl):
    link = {"start": 0, "end": 1, "mention": "a", "entity": None, "group": "g"}
    record = {"id": 2**70, "user": {"x": [1.5]}, "text": "a\u2028b\ud83d\r\n", "links": [link]}
    write_documents(read_documents([write_jsonl("in.jsonl", [record])]), tmp_path / "out.jsonl.xz")
    assert [document.to_json() for document in read_documents([tmp_path / "out.jsonl.xz"])] == [record]


def test_text_files_directories_and_tables_are_documents(tmp_path):
    (tmp_path / "notes/.hidden").mkdir(parents=True)
    (tmp_path / "notes/.hidden/a.txt").write_text("no")
    (tmp_path / "notes/b.md").write_bytes("one\r\ntwo".encode("utf-16"))
    (tmp_path / "t.csv").write_text("Ticket;Body;links\n007;hello;see the wiki\n")
    documents = read_documents(
        [tmp_path / "notes", tmp_path / "t.csv"], ReadOptions(text_column="body", id_column="ticket")
    )
    assert [(document.id, document.text) for document in documents] == [("b.md", "one\r\ntwo"), ("007", "hello")]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"text": "cut', "not JSON"),
        ("[1]", "JSON object"),
        ('{"body": "x"}', "`text_column`"),
        ('{"text": 5}', "must be a string"),
        ('{"text": "ab", "links": [{"start": 1, "end": 3}]}', "out of range"),
        ('{"text": "ab", "links": [{"start": 1}]}', "needs a 'start'"),
        ('{"text": "ab", "scored": [1]}', "ranges"),
        pytest.param("[" * 100_000, "not JSON", id="deep"),
    ],
)
def test_a_malformed_document_is_named(tmp_path, line, message):
    (tmp_path / "in.jsonl").write_text(f'{{"text": "fine"}}\n\n{line}\n')
    with pytest.raises(InputError, match=f"in.jsonl, line 3: .*{message}"):
        list(read_documents([tmp_path / "in.jsonl"]))


def test_truncated_archive_is_rejected(tmp_path):
    (tmp_path / "in.jsonl.gz").write_bytes(gzip.compress(b'{"text": "fine"}\n' * 99)[:-12])
    with pytest.raises(InputError, match="truncated"):
        list(read_documents([tmp_path / "in.jsonl.gz"]))


def test_failed_write_preserves_the_existing_file(tmp_path):
    def yield_then_fail():
        yield Document("new")
        raise OSError(28, "No space left on device")

    with open_output(tmp_path / "out.jsonl") as stream:
        stream.write(b"old")
    with pytest.raises(OutputError, match="No space left"):
        write_documents(yield_then_fail(), tmp_path / "out.jsonl")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out.jsonl", "old")]


@pytest.mark.parametrize("content", ['[{"text": "a"}, {"text": "b"}]', '[\n {"text": "a"},\n {\n"text": "b"}\n]\n'])
def test_a_json_array_is_like_its_lines(tmp_path, content):
    (tmp_path / "in.json").write_text(content)
    assert list(read_documents([tmp_path / "in.json"])) == [Document("a", id="1"), Document("b", id="2")]


def test_non_finite_numbers_beside_a_lone_surrogate_give_valid_json(tmp_path):
    write_documents(
        [Document("\ud83d", fields={"values": [float("nan"), {"x": float("inf")}]})], tmp_path / "out.jsonl"
    )
    assert '"values":[null,{"x":null}]' in (tmp_path / "out.jsonl").read_text()


def test_a_write_removes_abandoned_temporary_files_but_not_those_in_use(tmp_path):
    (tmp_path / ".out.jsonl.0123abcd.part").write_text("abandoned")
    with open_output(tmp_path / "out.jsonl") as first_writer:
        with open_output(tmp_path / "out.jsonl") as second_writer:
            second_writer.write(b"second")
        first_writer.write(b"first")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out.jsonl", "first")]
