import json

import pandas as pd
import pytest
import requests
from playwright.sync_api import expect

import onoma
from onoma.server.annotation import AnnotationSession

HOSTILE_TEXT = "😀😀 <script>alert(1)</script><img src=x onerror=alert(2)> Barack Obama visited Paris"


def test_the_page_highlights_as_you_type(page, service):
    page.goto(service)
    page.fill("#text", HOSTILE_TEXT)
    page.locator("mark", has_text="Barack Obama").click()
    assert page.locator("#result").text_content() == HOSTILE_TEXT
    expect(page.locator("#details h2 a")).to_have_attribute("href", "https://en.wikipedia.org/wiki/Barack_Obama")
    for threshold in (0.05, 0.6, 1):
        page.fill("#threshold", str(threshold))
        expect(page.locator("mark")).to_have_text(
            [link.mention for link in onoma.link(HOSTILE_TEXT, threshold=threshold).links]
        )


def test_reports_and_notebooks_keep_text_as_text(page, run_command, tmp_path):
    run_command("link", "--text", HOSTILE_TEXT, "-o", "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    assert page.locator("mark", has_text="Barack Obama").count() == 1 and not page.locator("script, img").count()
    html = onoma.link([HOSTILE_TEXT] * 51)._repr_html_()
    assert html.count(onoma.link(HOSTILE_TEXT)._repr_html_()[-60:]) == 50 and "1 more" in html and "<script" not in html
    assert "cannot write .html" in run_command("categorize", "sales.csv", "-o", "rows.html", status=1).stderr


def press_keys(page, keys, status):
    for key in keys:
        page.keyboard.press(key)
    expect(page.locator("#status")).to_contain_text(status)


def test_reviewing_mentions_with_undo(page, start_server, write_jsonl):
    queries = [
        {"start": start, "end": start + 5, "alternatives": [{"entity": "<b>", "score": 0.5}]} for start in (57, 78)
    ]
    path = write_jsonl(
        "questions.jsonl", [{"id": "d", "room": 1, "text": HOSTILE_TEXT + " and so on", "links": queries}]
    )
    before = path.read_text()
    page.goto(start_server("review", path))
    expect(page.locator("mark")).to_have_text(HOSTILE_TEXT[57:62])
    press_keys(page, "1n", "2 of 2")
    assert [link["entity"] for link in json.loads(path.read_text())["links"]] == ["<b>", None]
    press_keys(page, "uu", "0 of 2")
    assert json.loads(path.read_text()) == json.loads(before)
    press_keys(page, [*"tmine", "Enter"], "1 of 2")
    assert json.loads(path.read_text())["links"][0]["entity"] == "mine"


def test_reviewed_pairs_and_products_serve_as_labels(page, start_server, run_command, examples, tmp_path):
    tables = examples / "cafes.csv", examples / "listings.csv"
    run_command("match", *tables, "--ask", 3, "-o", "pairs.csv")
    page.goto(start_server("review", tmp_path / "pairs.csv"))
    expect(page.locator("#prompt")).to_contain_text("the same")
    press_keys(page, "yn", "2 of 3")
    yes, no, _ = pd.read_csv(tmp_path / "pairs.csv", dtype=str)[["left_id", "right_id"]].itertuples(index=False)
    pairs = {
        (row["left_id"], row["right_id"]) for row in onoma.match(*tables, labels=tmp_path / "pairs.csv").to_pylist()
    }
    assert tuple(yes) in pairs and tuple(no) not in pairs

    sales = examples / "sales.csv", "--thesaurus", examples / "thesaurus.csv"
    run_command("categorize", *sales, "--ask", 2, "-o", "products.xlsx")
    assert "Pass --output" in run_command("review", "products.xlsx", status=1).stderr
    page.goto(start_server("review", tmp_path / "products.xlsx", "-o", tmp_path / "products.csv"))
    expect(page.locator("#prompt")).to_contain_text("category")
    press_keys(page, [*"t=gifts", "Enter"], "1 of 2")
    press_keys(page, "2", "2 of 2")
    assert run_command("categorize", *sales, "--labels", "products.csv").stdout.count('"\'=gifts",1,"label"') >= 2


@pytest.fixture
def stores(tmp_path):
    (tmp_path / "stores.csv").write_text("store,activity,products\n007,,Rose\n")
    return tmp_path / "stores.csv"


def test_review_rejects_cross_site_writes_and_concurrent_edits(start_server, stores):
    address = start_server("review", stores) + "/labels/0"
    assert requests.put(address, json={"label": "x"}, headers={"Origin": "http://localhost:1"}).status_code == 403
    assert requests.put(address, json={"label": "florist"}).ok and '"007","florist"' in stores.read_text()
    stores.write_text("edited by hand")
    assert requests.delete(address).status_code == 409 and stores.read_text() == "edited by hand"


def test_files_that_cannot_be_reviewed(run_command, stores, examples):
    assert "Create a file to label with --ask" in run_command("review", examples / "cafes.csv", status=1).stderr
    assert "exists" in run_command("review", stores, "-o", stores, status=1).stderr
    assert "missing.jsonl" in run_command("review", "missing.jsonl", status=1).stderr


def test_queries_saved_by_a_spreadsheet(tmp_path):
    (tmp_path / "pairs.csv").write_text("To check\nLeft ID;Right ID;Match\n1;a;\n")
    with pytest.raises(onoma.OutputError, match="above its header"):
        AnnotationSession(tmp_path / "pairs.csv", None, None, None)
    session = AnnotationSession(tmp_path / "pairs.csv", tmp_path / "answers.csv", None, None)
    assert session.queries.describe(0)["rows"] == [["ID", "1", "a"]]
