import re
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from onoma.text import tokenizer
from onoma.text.characters import fold_text

pytestmark = pytest.mark.kernels


def split_words(text):
    tokens = tokenizer.tokenize([text])
    return [text[start:end] for start, end in zip(tokens.start, tokens.end, strict=True)]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("C++, C# and .NET at AT&T", ["C++", "C#", "and", ".NET", "at", "AT&T"]),
        ("Obama's dog isn't O'Brien’s", ["Obama", "'s", "dog", "isn't", "O'Brien", "’s"]),
        ("#MachineLearning #NBAFinals2020", ["Machine", "Learning", "NBA", "Finals", "2020"]),
        ("İstanbul\r\nStraße 😀 cafe\u0301", ["İstanbul", "Straße", "cafe\u0301"]),
        ("東京へ", ["東", "京", "へ"]),
        ("so .The end", ["so", "The", "end"]),
        ("shop at Amazon.com now", ["shop", "at", "Amazon.com", "now"]),
    ],
)
def test_words_keep_their_offsets(text, words):
    assert split_words(text) == words


@pytest.mark.parametrize(
    "address",
    [
        "https://example.com/wiki/Paris?q=London#Rome",
        "http://10.0.0.1:80/Paris",
        "www.paris.example/london",
        "github.com/python/cpython",
        "paris.hilton+x@london.example.org",
        "docs.python.org",
        "<ftp://example.org/Zürich>",
        "paris@163.com",
        "--https://example.com/Paris",
    ],
)
def test_addresses_have_no_words(address):
    assert split_words(f"see {address} now") == ["see", "now"]


def test_case_accents_and_composition_do_not_change_a_key():
    forms = ["Zürich", "ZURICH", unicodedata.normalize("NFD", "zürich"), "Ｚｕｒｉｃｈ", "Zu\xadrich"]
    assert len(set(tokenizer.tokenize(forms).key.tolist())) == 1
    assert fold_text("Straße İ") == "strasse i"
    assert len(set(tokenizer.tokenize(["&", "and"]).key.tolist())) == 1


@given(st.text(st.sampled_from("abXY09 ,;!\n\té東")))
def test_plain_text_splits_like_a_regular_expression(text):
    assert split_words(text) == re.findall(r"東|[^\W東]+", text)


@given(st.lists(st.text(st.characters() | st.sampled_from(" .'#&+@s"), max_size=30), max_size=4))
def test_batch_equals_single_texts(texts):
    batch = tokenizer.tokenize(texts)
    assert (batch.start < batch.end).all()
    assert (batch.end[:-1] <= batch.start[1:]).all()
    for index, text in enumerate(texts):
        token_range, single = slice(*batch.token_offsets[index : index + 2]), tokenizer.tokenize([text])
        assert (batch.start[token_range] - batch.text_offsets[index]).tolist() == single.start.tolist()
        assert (single.end <= len(text)).all()
        for column in ("key", "shape"):
            assert getattr(batch, column)[token_range].tolist() == getattr(single, column).tolist()
        assert batch.gap[token_range].tolist() == single.gap[:-1].tolist()


@given(st.lists(st.lists(st.text("ab .é", max_size=6), min_size=1, max_size=3), min_size=1, max_size=3))
def test_tokenising_in_parts_gives_the_same_arrays(parts):
    whole = tokenizer.tokenize([text for part in parts for text in part])
    assert [array.tolist() for array in tokenizer.concatenate_tokens(list(map(tokenizer.tokenize, parts)))] == [
        array.tolist() for array in whole
    ]
