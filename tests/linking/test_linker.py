"""Linking through the public API, with the bundled knowledge base and model."""

import pickle
import re
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import onoma
from onoma.linking.chunking import PASSAGE_CHARACTERS

FRAGMENTS = [
    "Paris",
    "paris hilton",
    "Bernie Sanders",
    "Sanders",
    "the",
    "İ",
    "😀",
    "java",
    "U.S.",
    "\r\n",
    "'s",
    "#",
    " ",
]
TRAINING_MESSAGES_PATH = Path(__file__).resolve().parents[2] / "scripts/messages.txt"
TEXTS = st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=4), max_size=14).map(" ".join)


def make_span_document(text, *mentions):
    """Return a document with an unlabelled link at the first occurrence of each of `mentions`."""
    links = [{"start": text.index(mention), "end": text.index(mention) + len(mention)} for mention in mentions]
    return {"text": text, "links": links}


@pytest.mark.parametrize(
    ("text", "word"),
    [
        ("Obama spoke on Dec. 3 to Microsoft staff.", "Dec"),
        ("can we ship the windows build by dec?", "dec"),
        ("Microsoft invoice, 12-DEC-2024, unpaid", "DEC"),
        ("See you at Microsoft on Thu or Sat", "Sat"),
        ("Microsoft was down Sun, December 12", "Sun"),
        ("The law passed, said Sen. Bob Dole.", "Sen"),
    ],
)
def test_abbreviated_dates_and_honorifics_are_not_linked(link_entities, text, word):
    entities = link_entities(text)
    assert entities
    assert not {word, f"{word}."} & entities.keys()


def test_homographs_of_abbreviated_dates_are_linked(link_entities):
    assert link_entities("The VAX was built by DEC in 1977.")["DEC"] == "Digital Equipment Corporation"
    assert link_entities("Light from the Sun reaches Earth.")["Sun"] == "Sun"


def test_state_abbreviation_is_linked_only_after_town_or_party(link_entities):
    entities = link_entities("Bob Dole, R-Kan., flew from Orlando, Fla., to Chicago.", kind="names")
    assert (entities["Kan."], entities["Orlando"], entities["Fla."]) == ("Kansas", "Orlando, Florida", "Florida")
    assert "Illinois" not in link_entities("She came home tired, ill. Then she slept.").values()


@pytest.mark.parametrize(
    ("text", "expected_towns"),
    [
        ("We flew from Paris, Texas to Dallas.", {"Paris, Texas"}),
        ("Police in Kansas City, Kan., arrested a man.", {"Kansas City, Kansas"}),
        ("Ship it to 44 Elm Ave, Portland, ME 04101", {"Portland, Maine"}),
        ("The mill in Concord, NH is closing.", {"Concord, New Hampshire"}),
        ("He won Indiana, Pennsylvania and Virginia.", set()),
        ("We toured London, Paris, Rome, Georgia and Armenia.", set()),
    ],
)
def test_state_disambiguates_town(link_entities, text, expected_towns):
    assert {entity for entity in link_entities(text, kind="names").values() if ", " in entity} == expected_towns


def test_surname_of_unknown_person_is_not_linked(linker, link_entities):
    text = "Deputy Andy Trapani led the search. Trapani said that the dog was found."
    assert "Trapani" not in link_entities(text)
    assert link_entities("The ferry sails from Trapani to Sicily's islands.")["Trapani"] == "Trapani"
    assert link_entities("Sen. Timothy Kaine of Virginia spoke. Kaine backs the plan.")["Kaine"] == "Tim Kaine"
    document = {"text": text, "links": [{"start": 36, "end": 43}]}
    assert linker.link(document, spans=True).links[0].entity is None


def collect_ngrams(text, size):
    words = re.findall(r"\w+", text.lower())
    return {tuple(words[start : start + size]) for start in range(len(words) - size + 1)}


@pytest.fixture(scope="module")
def assert_held_out():
    """Return a function that asserts that neither `term` nor any trigram of `text` is in the training messages."""
    markup = TRAINING_MESSAGES_PATH.read_text("utf-8").replace(r"\n", " ")
    training_words = collect_ngrams(markup, 1)
    training_trigrams = collect_ngrams(re.sub(r"\|[^{}]*\}", "", markup), 3)

    def assert_unseen(text, term):
        assert term in text
        assert not collect_ngrams(term, 1) & training_words
        assert not collect_ngrams(text, 3) & training_trigrams

    return assert_unseen


@pytest.mark.parametrize("kind", ["names", "all"])
@pytest.mark.parametrize(
    ("text", "product"),
    [
        ("AFAICT the MariaDB replica lags whenever nightly exports overlap.", "MariaDB"),
        ("Nobody renewed our AutoCAD seats, kindly chase procurement by EOQ.", "AutoCAD"),
        ("Wontfix: LibreOffice renders those legacy macros differently, IMHO acceptable.", "LibreOffice"),
        ("Our Toshiba copier jams on duplex jobs, otherwise BAU.", "Toshiba"),
        ("Sev2 declared: Nagios paged thrice, RTO already breached.", "Nagios"),
        ("MATLAB licences expire soon; renewals require a CAB vote.", "MATLAB"),
        ("FYA: several Fujitsu desktops are missing from our CMDB.", "Fujitsu"),
    ],
)
def test_product_is_the_only_name_in_held_out_ticket(link_entities, assert_held_out, text, product, kind):
    assert_held_out(text, product)
    entities = link_entities(text, kind=kind)
    if kind == "all":  # Common nouns may be linked as concepts.
        entities = {mention: entity for mention, entity in entities.items() if not mention.islower()}
    assert entities == {product: product}


@pytest.mark.parametrize(
    ("text", "abbreviation", "is_known_failure"),
    [
        ("Our Toshiba copier jams on duplex jobs, otherwise BAU.", "BAU", False),
        ("MATLAB licences expire soon; renewals require a CAB vote.", "CAB", False),
        ("Replacement Nokia handsets never enrolled in MDM.", "MDM", False),
        ("Checkout latency on Heroku breached its SLO twice.", "SLO", False),
        ("Nothing further WRT yesterday's Tableau outage.", "WRT", False),
        ("Wireshark captures uploaded as requested. NRN.", "NRN", True),
        ("Drupal upgrade slipped, awaiting signoff from its DRI.", "DRI", True),
        ("Joomla login loop patched on staging, HTH.", "HTH", True),
        ("Thunderbird filters vanished after patching, LMK whether backups exist.", "LMK", True),
        ("Our Solaris boxes reach EOL shortly, migration plan pending.", "EOL", True),
        ("Looping in an SME about those Blender render timeouts.", "SME", True),
    ],
)
def test_held_out_ticket_abbreviation_is_not_linked(
    linker, link_entities, assert_held_out, text, abbreviation, is_known_failure
):
    assert_held_out(text, abbreviation)
    assert linker.kb.senses(abbreviation)  # Without a candidate, the model would not be tested.
    is_linked = abbreviation in link_entities(text) | link_entities(text, kind="names")
    if is_linked and is_known_failure:
        pytest.xfail("The bundled model links this abbreviation to an unrelated entity.")
    assert not is_linked


def test_abbreviations_from_training_messages_are_not_linked(link_entities):
    text = "Fwd: my PR fails in CI, and my iPhone won't sync. Please tell us, I'm on PTO from Friday."
    assert link_entities(text, kind="names") == {"iPhone": "IPhone"}
    assert not {"Fwd", "PR", "CI", "us", "PTO"} & set(link_entities(text))


def test_example_from_paper(link_entities):
    text = "i'll be visiting manhattan next week, moma is amazing. i can introduce you to a great machine learning team"
    expected = {"manhattan": "Manhattan", "moma": "Museum of Modern Art", "machine learning": "Machine learning"}
    assert expected.items() <= link_entities(text).items()
    assert link_entities(text, kind="names") == {"manhattan": "Manhattan", "moma": "Museum of Modern Art"}


@pytest.mark.parametrize(
    ("text", "mention", "entity"),
    [
        ("apple just released a new iphone", "apple", "Apple Inc."),
        ("i baked a pie with apple and cinnamon", "apple", "Apple"),
        ("we rewrote the backend in java and python", "java", "Java (programming language)"),
        ("we went to java and bali on our trip to indonesia", "java", "Java"),
        ("mercury is the closest planet to the sun", "mercury", "Mercury (planet)"),
        ("the fish had high levels of mercury and lead", "mercury", "Mercury (element)"),
        ("Bernie Sanders spoke on Monday. Later Sanders left.", "Sanders", "Bernie Sanders"),
        ("we flew to los angelse and chicgo", "chicgo", "Chicago"),
        ("new video is up #YouTube", "YouTube", "YouTube"),
        ("reading about #MachineLearning", "MachineLearning", "Machine learning"),
        ("I write C++ at AT&T", "C++", "C++"),
        ("She moved to the U.S. in May", "U.S.", "United States"),
        ("It was Barack H. Obama's idea", "Barack H. Obama", "Barack Obama"),
        ("i grow tomatoes in my garden", "tomatoes", "Tomato"),
    ],
)
def test_ambiguous_and_noisy_mentions_are_linked(link_entities, text, mention, entity):
    assert link_entities(text).get(mention) == entity


@pytest.mark.parametrize(
    "text",
    ["thanks, sounds great", "ok cool, see you tomorrow!", "Thanks Sarah, will do", "", " \n", "https://x.org/Paris"],
)
def test_small_talk_and_urls_get_no_links(link_entities, text):
    assert link_entities(text) == {}


@given(st.lists(TEXTS, max_size=5))
def test_links_are_exact_disjoint_and_independent_of_batch(linker, texts):
    for text, document in zip(texts, linker.link_many(texts), strict=True):
        assert document == linker.link(text)
        previous_end = 0
        for link in document.links:
            assert previous_end <= link.start < link.end
            assert text[link.start : link.end] == link.mention
            assert linker.threshold <= link.score <= 1
            assert all(alternative.score <= link.score for alternative in link.alternatives)
            previous_end = link.end


def test_input_spans_keep_order_and_get_best_candidate_or_none():
    document = make_span_document("the Beatles met Qzxjkvw ... in Paris", "Paris", "Qzxjkvw", "...", "the Beatles")
    document["links"][0] |= {"group": "g", "entity": "Wrong", "qid": "Q1"}
    links = onoma.link(document, spans=True, threshold=0).links
    assert [link.entity for link in links] == ["Paris", None, None, "The Beatles"]
    assert links[0].fields == {"group": "g"}
    below_threshold = onoma.link(document, spans=True, threshold=1).links[0]
    assert (below_threshold.entity, below_threshold.alternatives[0].entity) == (None, "Paris")


def test_messages_in_thread_share_context(linker):
    contexts = {"code": "the compiler and the python api are broken", "trip": "flying to bali and sumatra in indonesia"}
    messages = [{"text": text, "room": chat_room} for chat_room, text in contexts.items()]
    messages += [{"text": "what about java", "room": chat_room} for chat_room in contexts]
    expected = ["Java (programming language)", "Java"]
    assert [document.links[0].entity for document in onoma.link(messages, thread="room")[2:]] == expected
    separate_links = [linker.link("what about java", context=[text]).links for text in contexts.values()]
    assert [(link.start, link.entity) for (link,) in separate_links] == [(11, entity) for entity in expected]
    with pytest.raises(onoma.InputError, match="No document has the field 'channel'"):
        onoma.link(messages, thread="channel")


def test_full_name_is_antecedent_across_passages(linker):
    text = "Deion Sanders arrived.\n" + "and so it went on.\n" * (PASSAGE_CHARACTERS // 8) + "Then Sanders left."
    last_link = linker.link(text).links[-1]
    assert (text[last_link.start : last_link.end], last_link.entity) == ("Sanders", "Deion Sanders")
    links = linker.link(make_span_document(text, "Sanders left", "Deion Sanders"), spans=True).links
    assert [link.mention for link in links] == ["Sanders left", "Deion Sanders"]


@pytest.mark.parametrize("table_type", [pd.DataFrame, pl.DataFrame, pa.table])
def test_table_input_returns_same_table_type(table_type):
    table = table_type({"id": ["007", "b"], "Text": ["flying to Paris", None]})
    links = onoma.link(table, kind="names")
    assert type(links) is type(table)
    assert pa.table(links).select(["id", "entity"]).to_pylist() == [{"id": "007", "entity": "Paris"}]


def test_linker_pickles_without_its_data(linker):
    pickled = pickle.dumps(linker)
    assert len(pickled) < 1000
    assert pickle.loads(pickled).link("flying to Paris") == linker.link("flying to Paris")


def test_pronoun_us_is_not_linked_to_dollar(linker, link_entities):
    assert "United States dollar" not in link_entities("All of us have times when we need help, said the US.").values()
    assert linker.kb.senses("US")[0].entity == "United States"


def test_abbreviation_includes_its_period(link_entities):
    assert link_entities("A judge in Detroit, Mich., ruled on Monday.", kind="names").get("Mich.") == "Michigan"
