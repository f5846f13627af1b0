import gzip
import json
import shutil
import zlib
from email.message import EmailMessage

import docx
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls

from onoma import InputError
from onoma.io import document_input, streams
from onoma.io.document_input import ReadOptions, read_documents

PAGE = """<html><head><title>News</title><style>body{font-family:Arial,Helvetica}</style><script>var Java</script>
</head>
<body><p>AT&amp;T opened an <b>office</b>
in New&nbsp;York.</p><pre>one\ntwo</pre></body></html>"""
MAIL = b"""From: a@example.org
Subject: =?utf-8?q?Caf=C3=A9?=
Message-ID: <1@example.org>
MIME-Version: 1.0
Content-Type: text/plain; charset=UTF-8
Content-Transfer-Encoding: quoted-printable

We meet Micro=
soft in S=C3=A3o Paulo.
"""
MAIL_TEXT = "Café\n\nWe meet Microsoft in São Paulo."


def read_texts(*paths, **options):
    return {document.id: document.text for document in read_documents(paths, ReadOptions(**options))}


def read_single_text(path, content, **options):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    (text,) = read_texts(path, **options).values()
    return text


def build_pdf(content, trailer=""):
    """Return a PDF of one page with the `content` stream. PDFium rebuilds the missing cross-reference table."""
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        "<</Type/Pages/Kids[3 0 R]/Count 1>>",
        "<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]/Contents 4 0 R/Resources<</Font<</F 5 0 R>>>>>>",
        f"<</Length {len(content)}>>stream\n{content}\nendstream",
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
    ]
    body = "".join(f"{number} 0 obj\n{text}\nendobj\n" for number, text in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer\n<</Root 1 0 R{trailer}>>\n%%EOF\n".encode("latin-1")


def write_docx(path, body):
    document = docx.Document()
    document.element.body[:] = parse_xml(f"<w:body {nsdecls('w')}>{body}</w:body>")
    document.save(path)
    return path


def write_slack_export(directory):
    days = {
        "2026-03-02": [
            {"ts": "1.1", "user": "U1", "text": "<@U2> see <https://example.com|the plan> in <#C1|trips> &amp; reply"},
            {"ts": "2.1", "user": "U2", "text": "", "attachments": [{"title": "Build failed"}]},
        ],
        "2026-03-03": [{"ts": "3.1", "thread_ts": "1.1", "files": [{"name": "plan.png"}]}],
    }
    (directory / "general").mkdir(parents=True)
    (directory / "users.json").write_text('[{"id": "U1", "name": "ann"}]')
    for day, messages in days.items():
        records = [{"type": "message", **message} for message in messages]
        (directory / f"general/{day}.json").write_text(json.dumps(records, indent=1))
    return directory


@pytest.mark.parametrize("name", ["page.html", "page"])
def test_html_gives_its_visible_text(tmp_path, name):
    assert read_single_text(tmp_path / name, PAGE) == "News\nAT&T opened an office in New York.\none\ntwo"


def test_html_follows_its_declared_encoding_and_any_depth(tmp_path):
    page = f'<meta charset="windows-1251">{"<div>" * 3000}Москва'
    assert read_single_text(tmp_path / "a.html", page.encode("cp1251")) == "Москва"


@pytest.mark.parametrize("name", ["mail.eml", "mail"])
def test_mail_gives_its_subject_and_decoded_body(tmp_path, name):
    assert read_single_text(tmp_path / name, MAIL) == MAIL_TEXT


def test_mail_prefers_plain_text_unwraps_it_and_lists_attachments(tmp_path):
    message = EmailMessage()
    message.set_content("Next week the whole team is flying to the office in New\nYork.\nAnn\n")
    message.add_alternative("<p>Other text</p>", subtype="html")
    message.add_attachment("Attached text", filename="notes.txt")
    (tmp_path / "a.eml").write_bytes(bytes(message))
    (document,) = read_documents([tmp_path / "a.eml"])
    assert document.text == "Next week the whole team is flying to the office in New York.\nAnn"
    assert document.fields["attachments"] == ["notes.txt"]


def test_mail_with_html_only_and_a_wrong_charset(tmp_path):
    mail = "Content-Type: text/html; charset=us-ascii\n\n<p>São Paulo &amp; Zürich</p>"
    assert read_single_text(tmp_path / "a.eml", mail) == "São Paulo & Zürich"


def test_an_mbox_gives_a_document_per_message(tmp_path):
    separator = b"From a@example.org Mon Mar  2 09:00:00 2026\n"
    reply = b"In-Reply-To: <1@example.org>\n\n>From here on, Tokyo.\n"
    (tmp_path / "a.mbox.gz").write_bytes(gzip.compress(separator + MAIL + b"\n" + separator + reply))
    documents = [(d.id, d.text, d.fields["thread"]) for d in read_documents([tmp_path / "a.mbox.gz"])]
    assert documents == [("1", MAIL_TEXT, "1@example.org"), ("2", "From here on, Tokyo.", "1@example.org")]


def test_docx_gives_paragraphs_and_tables_with_tracked_changes_applied(tmp_path):
    changes = "<w:del><w:r><w:delText>Paris</w:delText></w:r></w:del><w:ins><w:r><w:t>Ber</w:t></w:r></w:ins>"
    table = "<w:tbl><w:tr><w:tc><w:p><w:r><w:t>AT&amp;T</w:t></w:r></w:p></w:tc></w:tr></w:tbl>"
    path = write_docx(tmp_path / "a.docx", f"<w:p>{changes}<w:r><w:t>lin</w:t></w:r></w:p>{table}")
    assert list(read_texts(path).values()) == ["Berlin\nAT&T"]


def test_pdf_gives_its_text_layer_with_wrapped_lines_joined(tmp_path):
    content = "BT /F 12 Tf 14 TL 50 700 Td (Next week the whole team is flying to New) Tj (York.) ' (Ann) ' ET"
    text = read_single_text(tmp_path / "a.pdf", build_pdf(content))
    assert text == "Next week the whole team is flying to New York.\nAnn"


ENCRYPTION = f"/ID[<00><00>]/Encrypt<</Filter/Standard/V 1/R 2/P -4/O<{'11' * 32}>/U<{'22' * 32}>>>"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.pdf", build_pdf("BI /W 1 /H 1 /BPC 8 /CS /G ID x EI"), "probably scanned"),
        ("a.pdf", build_pdf("", ENCRYPTION), "is encrypted"),
        ("a.pdf", b"%PDF-1.4 cut", "not a readable PDF"),
        ("a.docx", b"\xd0\xcf\x11\xe0", "is encrypted"),
        ("a.docx", b"PK\x03\x04 cut", "damaged"),
        ("a.mbox", b"Subject: no separator\n", "line 1: an mbox file begins"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unreadable_document_names_the_cause(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        read_single_text(tmp_path / name, content)


@pytest.mark.parametrize("is_zipped", [False, True])
def test_a_slack_export_gives_plain_messages_by_thread(tmp_path, is_zipped):
    export = write_slack_export(tmp_path / "export")
    documents = read_documents([shutil.make_archive(export, "zip", export) if is_zipped else export])
    assert [(document.id, document.text, document.fields["thread"]) for document in documents] == [
        ("general/1.1", "@U2 see the plan in #trips & reply", "general/1.1"),
        ("general/3.1", "", "general/1.1"),
        ("general/2.1", "Build failed", "general/2.1"),
    ]


def test_a_directory_is_read_for_every_format_and_reports_the_rest(tmp_path, capsys, monkeypatch):
    monkeypatch.delenv("ONOMA_QUIET", raising=False)
    files = {
        "a.txt": b"Berlin",
        "mail.eml": MAIL,
        "rows.csv": b"text\nTokyo\n",
        "out.jsonl": b'{"text": "an earlier result"}',
        "package.json": b'{\n "name": "app"\n}',
        "scan.pdf": build_pdf(""),
        "photo.png": b"",
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    texts = read_texts(tmp_path, output=tmp_path / "out.jsonl")
    assert texts == {"a.txt": "Berlin", "mail.eml": MAIL_TEXT, "rows.csv:1": "Tokyo"}
    assert "read 3 file(s), and skipped 3 (1 .png, 2 without text)" in capsys.readouterr().err


def test_generated_ids_name_their_source_if_there_are_several(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "jan.csv").write_text("text\nBerlin\n")
    (tmp_path / "feb.jsonl").write_text('{"text": "Tokyo"}\n{"id": "own", "text": "Oslo"}\n')
    assert read_texts("jan.csv") == {"1": "Berlin"}
    assert read_texts("jan.csv", "feb.jsonl") == {"jan.csv:1": "Berlin", "feb.jsonl:1": "Tokyo", "own": "Oslo"}


@pytest.mark.parametrize(
    ("content", "texts"),
    [
        ('[{"text": "a"}, {"text": "b"}]', ["a", "b"]),
        ('["a", "b"]', ["a", "b"]),
        ("id,text\n1,a\n2,b\n", ["a", "b"]),
        ("text\na\nb\n", ["a", "b"]),
        ("Hello, world\nGoodbye, moon\n", None),
        ("[1] A footnote\n[2] Another\n", None),
        ("{name} is a placeholder", None),
        ("From: the editors\nWe regret the error.\n", None),
    ],
)
def test_the_format_is_detected_without_an_extension(tmp_path, content, texts):
    (tmp_path / "input").write_text(content)
    assert list(read_texts(tmp_path / "input").values()) == (texts or [content])
    assert list(read_texts(tmp_path / "input", format="text").values()) == [content]


def test_a_table_without_an_extension_or_a_text_column_is_not_taken_for_prose(tmp_path):
    with pytest.raises(InputError, match=r"no column 'text'\. Its columns are: sender, type, body"):
        read_single_text(tmp_path / "input", "sender,type,body\nu1,text,Berlin\nu2,text,Tokyo\n")


@pytest.mark.parametrize("name", ["a.txt.gz", "a.html.gz", "a.jsonl.gz", "a.csv.gz"])
def test_a_compressed_file_is_refused_when_it_expands_beyond_the_limit(tmp_path, monkeypatch, name):
    for module in (streams, document_input):
        monkeypatch.setattr(module, "MAX_DOCUMENT_BYTES", 1_000_000)
    with pytest.raises(InputError, match="exceeds the limit of 1 MB"):
        read_single_text(tmp_path / name, gzip.compress(b"a" * 2_000_000))


def test_docx_markup_is_limited(tmp_path, monkeypatch):
    monkeypatch.setattr("onoma.io.readers.docx.MAX_MARKUP_BYTES", 1_000_000)
    with pytest.raises(InputError, match="exceeds the limit of 1 MB"):
        read_texts(write_docx(tmp_path / "a.docx", "<w:p/>" * 200_000))


def test_pdf_streams_are_limited(tmp_path, monkeypatch):
    monkeypatch.setattr("onoma.io.readers.pdf.MAX_STREAM_BYTES", 1_000_000)
    with pytest.raises(InputError, match="exceeds the limit of 1 MB"):
        read_single_text(tmp_path / "a.pdf", build_pdf(zlib.compress(bytes(2_000_000)).decode("latin-1")))
