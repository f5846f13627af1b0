import math

import numpy as np
import pytest

from onoma import InputError
from onoma.kb.english_statistics import load_english_statistics
from onoma.text.language_statistics import detect_languages, list_languages
from onoma.text.ngrams import read_ngrams
from onoma.text.tokenizer import tokenize

pytestmark = pytest.mark.kernels

ARPA = """\\data\\
ngram 1=3
ngram 2=1

\\1-grams:
-1.0\tcode\t-0.3
-0.5\tof\t-0.2
-99\t<s>\t-0.1

\\2-grams:
-0.1\tcode of

\\end\\
"""


def score_last_word(model, text):
    words = tokenize([text]).key
    return float(model.compute_log_probability(words, np.array([0]), np.array([len(words) - 1]))[0])


def test_counts_use_stupid_back_off(tmp_path):
    (tmp_path / "counts.csv").write_text("ngram,count\ncode,10\nof,80\nhonour,10\nCode of,5\ncode of honour,2\n")
    model = read_ngrams(tmp_path / "counts.csv")
    assert score_last_word(model, "code of honour") == pytest.approx(math.log10(2 / 5))
    assert score_last_word(model, "code of") == pytest.approx(math.log10(5 / 10))
    assert score_last_word(model, "honour of code") == pytest.approx(math.log10(0.4 * 0.4 * 10 / 100))


def test_an_arpa_file_keeps_its_own_back_off(tmp_path):
    (tmp_path / "model.arpa").write_text(ARPA)
    model = read_ngrams(tmp_path / "model.arpa")
    assert [score_last_word(model, text) for text in ("code of", "of code")] == pytest.approx([-0.1, -1.2])


@pytest.mark.parametrize("content", ["code 3\nof\n", ARPA.replace("-0.5", "x"), ""])
def test_a_broken_file_is_refused(tmp_path, content):
    (tmp_path / "model").write_text(content)
    with pytest.raises(InputError, match=r"line \d|no n-grams"):
        read_ngrams(tmp_path / "model", "utf-8")


def test_bundled_model_prefers_common_bigrams():
    assert (
        score_last_word(load_english_statistics().ngrams, "according to")
        > -1
        > -4
        > score_last_word(load_english_statistics().ngrams, "according banana")
    )


def test_language_detection_defaults_to_english():
    texts = [
        "de niro in la la land",
        "Wir sind mit dem Zug nach Köln gefahren",
        "我们昨天在北京看了他的电影",
        "",
        "Мы не были в Москве",
    ]
    assert [list_languages()[index] for index in detect_languages(tokenize(texts))] == ["en", "de", "zh", "en", "ru"]
