"""Peer dictionary matchers. Each builder takes (id, name) rows and returns a function from text to (start, end, id)s.

As a program, `extract_peers.py PEER DICTIONARY.csv DOCS.jsonl` is the equivalent of `onoma extract`.
"""

import csv
import json
import re
import sys
from functools import cache
from tempfile import TemporaryDirectory

WORD = re.compile(r"[^\W_]+")
NON_ALPHANUMERIC = re.compile(r"[\W_]")
STOP_WORDS = frozenset("a an and are as at be by for from in is it of on or that the this to was were with".split())
# QuickUMLS's defaults for SimString.
NGRAM_LENGTH = 3
MIN_JACCARD = 0.7
MAX_WINDOW_WORDS = 5


def index_names(rows, normalize):
    """Map each normalized name to the id of its first row."""
    return {key: entity for entity, name in reversed(rows) if (key := normalize(name))}


def remove_overlaps(matches):
    """Keep each match whose first and last characters are not covered by an earlier one."""
    covered_offsets, kept = set(), []
    for match in matches:
        if match[0] not in covered_offsets and match[1] - 1 not in covered_offsets:
            covered_offsets.update(range(match[0], match[1]))
            kept.append(match)
    return kept


def build_flashtext_matcher(rows):
    from flashtext import KeywordProcessor

    processor = KeywordProcessor()
    for name, entity in index_names(rows, str.lower).items():
        processor.add_keyword(name, entity)
    return lambda text: [(start, end, entity) for entity, start, end in processor.extract_keywords(text, True)]


def build_ahocorasick_matcher(rows):
    from ahocorasick_rs import AhoCorasick

    def normalize(text):
        return NON_ALPHANUMERIC.sub(" ", text.replace("İ", "i").lower())

    ids = index_names(rows, lambda name: normalize(name).strip())
    automaton, entities = AhoCorasick([f" {name} " for name in ids]), list(ids.values())

    def find_matches(text):
        raw_matches = automaton.find_matches_as_indexes(f" {normalize(text)} ", overlapping=True)
        matches = ((start, end - 2, entities[pattern]) for pattern, start, end in raw_matches)
        return remove_overlaps(sorted(matches, key=lambda match: (match[0], -match[1])))

    return find_matches


def build_spacy_matcher(rows):
    import spacy

    language = spacy.blank("en")
    matcher = spacy.matcher.PhraseMatcher(language.vocab, attr="LOWER")
    for name, entity in index_names(rows, str.lower).items():
        matcher.add(entity, [language.make_doc(name)])

    def find_matches(text):
        spans = spacy.util.filter_spans(matcher(language.make_doc(text), as_spans=True))
        return [(span.start_char, span.end_char, span.label_) for span in spans]

    return find_matches


def build_simstring_matcher(rows):
    from pysimstring import simstring

    ids, directory = index_names(rows, lambda name: " ".join(WORD.findall(name.lower()))), TemporaryDirectory()
    writer = simstring.writer(f"{directory.name}/names", NGRAM_LENGTH, False, True)
    for name in ids:
        writer.insert(name)
    writer.close()
    reader = simstring.reader(f"{directory.name}/names")
    reader.measure, reader.threshold = simstring.jaccard, MIN_JACCARD

    def compute_jaccard(*texts):
        left, right = (
            {text[i : i + NGRAM_LENGTH] for i in range(max(1, len(text) - NGRAM_LENGTH + 1))} for text in texts
        )
        return len(left & right) / len(left | right)

    @cache
    def find_best_name(window, _directory=directory):  # The default argument keeps the directory from being deleted.
        return max(((compute_jaccard(window, name), name) for name in reader.retrieve(window)), default=None)

    def find_matches(text):
        tokens = list(WORD.finditer(text))
        words, matches = [token[0].lower() for token in tokens], []
        for start in (index for index, word in enumerate(words) if word not in STOP_WORDS):
            for last in range(start, min(start + MAX_WINDOW_WORDS, len(words))):
                window = " ".join(words[start : last + 1])
                if words[last] not in STOP_WORDS and len(window) >= NGRAM_LENGTH and (best := find_best_name(window)):
                    similarity, name = best
                    matches.append((-similarity, start - last, tokens[start].start(), tokens[last].end(), ids[name]))
        return remove_overlaps(match[2:] for match in sorted(matches))

    return find_matches


PEERS = {
    "flashtext": build_flashtext_matcher,
    "ahocorasick_rs": build_ahocorasick_matcher,
    "spacy": build_spacy_matcher,
    "simstring": build_simstring_matcher,
}


def read_rows(path):
    with open(path, encoding="utf-8", newline="") as file:  # noqa: PTH123
        return list(map(tuple, csv.reader(file)))[1:]


if __name__ == "__main__":
    find_matches = PEERS[sys.argv[1]](read_rows(sys.argv[2]))
    with open(sys.argv[3], encoding="utf-8") as lines:  # noqa: PTH123
        for document in map(json.loads, lines):
            text = document["text"]
            links = [
                {"start": start, "end": end, "mention": text[start:end], "entity": entity}
                for start, end, entity in find_matches(text)
            ]
            print(json.dumps({**document, "links": links}, ensure_ascii=False))
