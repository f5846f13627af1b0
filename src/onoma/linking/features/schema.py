"""The feature row that all of the linker's forests read.

Every feature is one byte (see `kb/quantization.py`). A span's row is copied to each of its candidates, and each stage
of the cascade fills in more of it. Section numbers refer to Pangloss. A new or renamed feature needs an entry in
`linking/stored_names.py`.
"""

from collections.abc import Iterator
from fnmatch import fnmatch

import numpy as np

from onoma.jit import kernel
from onoma.kb.index import ENTITY_STATS, NAME_STATS, SENSE_STATS, WORD_STATS
from onoma.kb.quantization import make_byte_fields

# A margin compares a candidate's feature with the best of the span's other candidates. These map each field of the
# `margin` group to its source feature, by the first stage that reads it.
_PRUNER_MARGINS = {
    "weight": "sense.weight",
    "in_links": "entity.in_links",
    "views": "entity.views",
    "mention": "similarity.mention",
    "near_window": "similarity.near_window",
    "wide_window": "similarity.wide_window",
    "document": "similarity.document",
}
_RANKER_MARGINS = {
    "max_topic": "similarity.max_topic",
    "cooccurrence": "coherence.cooccurrence",
    "max_document_vote": "coherence.max_document_vote",
    "entity_similarity": "coherence.entity_similarity",
    "neighbour_similarity": "coherence.neighbour_similarity",
    "support": "coherence.support",
}
_ZERO_MARGIN = 128  # The byte that encodes a margin of 0.

_FORM_FIELDS = make_byte_fields(
    "word_count character_count upper_case_count mean_word_length max_word_length min_word_frequency first_shape "
    "last_shape capitalised_percent gap_before gap_after max_inner_gap unexpected_gap capital_before capital_after "
    "typo_count"
)
_USAGE_FIELDS = make_byte_fields(
    "line_capitalised_fraction text_capitalised_fraction occurrence_count lower_case_percent capitalised_percent "
    "in_longer_name_percent antecedent_score is_boosted_capitalised"
)
_SIMILARITY_FIELDS = make_byte_fields(
    "mention near_window wide_window document wide_distance wide_word_count document_norm topic_count max_topic "
    "min_topic mean_topic"
)
_COHERENCE_FIELDS = make_byte_fields(
    "keyword_count keyword_match_level support cooccurrence max_document_vote context_weight entity_similarity "
    "neighbour_similarity agreement"
)
_STAGE_FIELDS = make_byte_fields(
    "mention_probability pruner_probability candidate_count ranker_probability runner_up_probability "
    "max_overlap_probability is_sparsely_labelled"
)
FEATURE_ROW = np.dtype(
    [
        ("name", NAME_STATS),
        ("first_word", WORD_STATS),
        ("last_word", WORD_STATS),
        ("word_before", WORD_STATS),
        ("word_after", WORD_STATS),
        ("form", _FORM_FIELDS),  # 3.7.4
        ("segment", make_byte_fields("is_selected enclosing_score nested_score crossing_score")),  # 3.4
        ("usage", _USAGE_FIELDS),
        ("sense", SENSE_STATS),  # 3.7.2
        ("entity", ENTITY_STATS),  # 3.7.3
        ("source", make_byte_fields("rank case_prior joint_prior antecedent_level coverage_percent is_unknown_person")),
        ("similarity", _SIMILARITY_FIELDS),  # 3.7.1
        ("coherence", _COHERENCE_FIELDS),
        ("margin", make_byte_fields(" ".join([*_PRUNER_MARGINS, *_RANKER_MARGINS]))),
        ("stage", _STAGE_FIELDS),
        ("padding", make_byte_fields("unused")),  # `Forest.predict` reads eight bytes at a time.
    ]
)
FEATURE_NAMES = [f"{group}.{field}" for group in FEATURE_ROW.names or () for field in FEATURE_ROW[group].names or ()]

MENTION_PROBABILITY_COLUMN = FEATURE_NAMES.index("stage.mention_probability")
CLOSING_MARK_COLUMN = FEATURE_NAMES.index("name.closing_mark")
LINK_PROBABILITY_COLUMN = FEATURE_NAMES.index("name.link_probability")
UNKNOWN_PERSON_COLUMN = FEATURE_NAMES.index("source.is_unknown_person")
BOOSTED_NAME_COLUMN = FEATURE_NAMES.index("usage.is_boosted_capitalised")

# Groups of features for ablation studies, as patterns for `find_columns`.
FEATURE_FAMILIES = {
    "semantic similarity": (
        "similarity.*",
        "margin.mention",
        "margin.*_window",
        "margin.document",
        "margin.max_topic",
    ),
    "topics alone": ("*topic*",),
    "anchor text": (
        "name.*link*",
        "name.entropy",
        "name.senses",
        "sense.*prior",
        "sense.count",
        "sense.weight",
        "margin.weight",
        "source.rank",
        "source.*_prior",
        "segment.*_score",
    ),
    "popularity": ("*.in_links", "*.views", "entity.out_links", "entity.length", "entity.listed", "*.weight", "*.rank"),
    "morphology and strings": ("form.*", "sense.jaro_winkler", "sense.*_similarity", "sense.origin", "entity.title_*"),
    "segmentation": ("segment.*", "name.quality", "name.gain", "name.rectified"),
    "word statistics": ("first_word.*", "last_word.*", "word_before.*", "word_after.*"),
    "coherence": (
        "coherence.*",
        *(f"margin.{field}" for field, source in _RANKER_MARGINS.items() if source.startswith("coherence.")),
        "source.antecedent_level",
        "usage.antecedent_score",
    ),
}


def find_columns(*patterns: str) -> Iterator[int]:
    """Yield the column of each feature whose name matches one of the glob `patterns`."""
    return (column for column, name in enumerate(FEATURE_NAMES) if any(fnmatch(name, pattern) for pattern in patterns))


def view_as_matrix(rows: np.ndarray) -> np.ndarray:
    """Return a uint8 [row, feature] view of FEATURE_ROW `rows`."""
    return np.ndarray((len(rows), len(FEATURE_NAMES)), np.uint8, rows)


def view_as_rows(matrix: np.ndarray) -> np.ndarray:
    """Return a FEATURE_ROW view of a uint8 [row, feature] `matrix`."""
    return np.ndarray(len(matrix), FEATURE_ROW, matrix)


def take_rows(rows: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Return `rows[indices]`, without NumPy's slow field-by-field copy."""
    return view_as_rows(view_as_matrix(rows).take(indices, axis=0))


def _get_margin_columns(margins: dict[str, str]) -> np.ndarray:
    return np.array(
        [(FEATURE_NAMES.index(source), FEATURE_NAMES.index(f"margin.{field}")) for field, source in margins.items()]
    )


PRUNER_MARGIN_COLUMNS = _get_margin_columns(_PRUNER_MARGINS)
RANKER_MARGIN_COLUMNS = _get_margin_columns(_RANKER_MARGINS)


@kernel
def add_margin_features(matrix: np.ndarray, offsets: np.ndarray, columns: np.ndarray) -> None:
    """For each (source, target) pair in `columns`, write each candidate's margin within its span to `target`.

    The candidates of a span are the rows `offsets[span]:offsets[span + 1]`. A sole candidate has no margin.
    """
    for span in range(len(offsets) - 1):
        if offsets[span + 1] - offsets[span] < 2:
            continue
        for pair in range(len(columns)):
            source, target = columns[pair, 0], columns[pair, 1]
            best = second_best = 0
            for row in range(offsets[span], offsets[span + 1]):
                value = matrix[row, source]
                best, second_best = max(best, value), max(second_best, min(best, value))
            for row in range(offsets[span], offsets[span + 1]):
                value = matrix[row, source]
                best_other = second_best if value == best else best
                matrix[row, target] = min(255, max(1, _ZERO_MARGIN + value - best_other))
