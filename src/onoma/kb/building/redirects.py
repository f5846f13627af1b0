"""Resolves duplicate ids: follows the redirects of the sources or, if they have none, infers redirects.

Inference finds wiki ids that are titles of the same page, such as USA and United States. Candidate pairs have similar
spellings, or one id is an anchor text of the other. A heuristic scores each pair from its anchors and contexts. If a
source describes both ids, the equality of the descriptions decides and labels the pair. With enough labelled pairs,
boosted trees are trained to correct the heuristic.
"""

from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from rapidfuzz.distance import JaroWinkler, Prefix
from rapidfuzz.process import cpdist

from onoma.boosting import Forest, train_forest
from onoma.io.database import Database, column_to_numpy
from onoma.kb.building.entities import format_bare_title_sql
from onoma.kb.building.entity_embeddings import compute_entity_vectors
from onoma.kb.index import Words
from onoma.kb.quantization import MAX_BYTE, quantize_count, quantize_fraction, quantize_signed
from onoma.kb.records import NO_ENTITY
from onoma.kb.tables import PERCENT, get_float_column

_BATCH_SIZE = 20_000
_POINTER_JUMPING_ROUNDS = 6  # Chains of up to 2 ** 6 redirects are followed. Longer ones are treated as cycles.
_SIDES = ("source", "target")
_BOOSTING_OPTIONS = {"rounds": 120, "max_depth": 5, "eta": 0.1, "min_child_weight": 3, "nthread": 1}


@dataclass(frozen=True)
class RedirectParameters:
    """The thresholds and weights of redirect inference.

    A cross link is a link whose anchor text is one id of a pair and whose destination is the other. The anchor
    fraction is the fraction of the links with the source as anchor text that lead to the target.

    Attributes:
        min_description_length: Shorter descriptions are not compared.
        description_prefix_length: The number of characters of two descriptions that are compared.
        max_ids_per_description: A description of more ids than this is boilerplate, and produces no candidates.
        min_candidate_fraction: The anchor fraction from which a pair is a candidate.
        min_training_pairs: The minimum number of labelled pairs in each class for training the classifier.
        max_training_pairs: The maximum number of labelled pairs for training.
        similarity_weight: The weight of the cosine similarity of the contexts in the heuristic log-odds.
        form_bias: The bias for a spelling variant, plural or acronym.
        anchor_bias: The bias for another pair that anchors support.
        default_bias: The bias for the remaining pairs.
        min_support_fraction: The anchor fraction from which anchors support a pair.
        page_penalty: The penalty for a source that has a page.
        initialism_bonus: The bonus for an upper-case source that frequently links to the target.
        min_initialism_fraction: The minimum anchor fraction for that bonus.
        min_initialism_links: The minimum number of links for that bonus.
        min_jaro_winkler: Titles with a higher similarity are related in form.
        min_unrelated_fraction: The minimum anchor fraction for a viewed source that is not related in form.
        min_links_for_different_numbers: The cross links that are required if the titles contain different numbers.
        min_variant_correction: The lower bound on the classifier's correction for an unviewed spelling variant.
        min_log_odds: The log-odds from which a redirect is accepted.
    """

    min_description_length: int = 50
    description_prefix_length: int = 100
    max_ids_per_description: int = 8
    min_candidate_fraction: float = 0.03
    min_training_pairs: int = 200
    max_training_pairs: int = 100_000
    similarity_weight: int = 6
    form_bias: float = -1.3
    anchor_bias: float = -2.4
    default_bias: int = -6
    min_support_fraction: float = 0.25
    page_penalty: int = 3
    initialism_bonus: int = 4
    min_initialism_fraction: float = 0.4
    min_initialism_links: int = 10
    min_jaro_winkler: float = 0.9
    min_unrelated_fraction: float = 0.1
    min_links_for_different_numbers: int = 4
    min_variant_correction: float = 0.5
    min_log_odds: float = 0.4


_PARAMETERS = RedirectParameters()

# In `candidate_pairs`, x_to_y is the number of links with the bare title of x as anchor text that lead to y.
_CREATE_CANDIDATE_PAIRS = rf"""
CREATE TABLE descriptions AS
    SELECT id, corpus, left(min(description), {_PARAMETERS.description_prefix_length}) AS description FROM shard_facts
    WHERE length(description) >= {_PARAMETERS.min_description_length} AND in_partition(id) GROUP BY ALL;
CREATE TABLE titles AS
    WITH usage AS (
        SELECT id, sum(count * (name = lower(name))::INT) / sum(count) AS lower_case FROM id_names
        SEMI JOIN (FROM corpus_id_kinds WHERE has_title_ids) USING (corpus) WHERE in_partition(id) GROUP BY id)
    SELECT id, in_links, views, lower_case, length IS NOT NULL AS has_text,
           length IS NOT NULL AND (title IS NOT NULL OR (SELECT avg((length IS NOT NULL)::INT) > 0.5 FROM id_facts))
           AS is_canonical, lower(id) AS folded, lower({format_bare_title_sql("id")}) AS bare,
           regexp_replace(lower(strip_accents(id)), '^the |[\s.,''’\-–—]', '', 'g') AS compact,
           regexp_replace(regexp_replace(compact, 'ies$', 'y'), 's$', '') AS singular,
           -- The title with the higher precedence is kept: by views, then by use in its description, then by links.
           (views * (in_links > 0 OR description IS NOT NULL)::INT, coalesce(starts_with(description, id), false),
            strlen(id) != length(id), in_links, id) AS precedence
    FROM (FROM id_facts WHERE in_partition(id)) JOIN usage USING (id);
CREATE TABLE anchor_counts AS
    SELECT lower(name) AS anchor, id, sum(count)::BIGINT AS count FROM id_names
    WHERE in_partition(lower(name)) GROUP BY ALL;
CREATE TABLE anchor_totals AS
    SELECT anchor, sum(count)::BIGINT AS total, count(*) AS sense_count FROM anchor_counts
    WHERE in_partition(anchor) GROUP BY anchor;
CREATE TABLE similar_ids AS
    WITH shared_descriptions AS (
        FROM descriptions WHERE in_partition(description)
        QUALIFY count(*) OVER (PARTITION BY corpus, description) BETWEEN 2 AND {_PARAMETERS.max_ids_per_description}),
    partition_titles AS (SELECT id, compact FROM titles WHERE in_partition(compact) AND compact != '')
    SELECT a.id AS left_id, b.id AS right_id FROM (FROM titles WHERE in_partition(folded)) a
    JOIN (FROM anchor_counts WHERE in_partition(anchor)) b ON anchor = folded AND a.id != b.id
    JOIN (FROM anchor_totals WHERE in_partition(anchor)) USING (anchor)
    WHERE count >= {_PARAMETERS.min_candidate_fraction} * total
    UNION ALL SELECT a.id, b.id FROM partition_titles a JOIN partition_titles b USING (compact) WHERE a.id < b.id
    UNION ALL SELECT a.id, b.id FROM titles a JOIN partition_titles b ON a.singular = b.compact
    WHERE length(b.compact) > 2 AND a.id != b.id
    UNION ALL SELECT a.id, b.id FROM shared_descriptions a JOIN shared_descriptions b USING (corpus, description)
    WHERE a.id < b.id;
CREATE TABLE directed_pairs AS
    SELECT DISTINCT CASE WHEN a.precedence < b.precedence THEN left_id ELSE right_id END AS source,
                    CASE WHEN a.precedence < b.precedence THEN right_id ELSE left_id END AS target
    FROM (FROM similar_ids WHERE in_partition(least(left_id, right_id)))
    JOIN titles a ON a.id = left_id JOIN titles b ON b.id = right_id
    WHERE a.in_links + b.in_links > 0 AND NOT (a.is_canonical AND b.is_canonical);
CREATE OR REPLACE TABLE titles AS
    SELECT * REPLACE (row_number() OVER (ORDER BY precedence) AS precedence)
    FROM titles WHERE id IN (SELECT unnest([source, target]) FROM directed_pairs);
CREATE OR REPLACE TABLE anchor_counts AS FROM anchor_counts SEMI JOIN titles USING (id);
CREATE OR REPLACE TABLE anchor_totals AS FROM anchor_totals SEMI JOIN titles ON anchor = bare;
CREATE TABLE candidate_pairs AS
    WITH partition_pairs AS (FROM directed_pairs WHERE in_partition(source)),
    labels AS (
        SELECT source, target, bool_or(a.description = b.description) AS same_description
        FROM partition_pairs JOIN descriptions a ON a.id = source
        JOIN descriptions b ON b.id = target AND a.corpus = b.corpus
        GROUP BY ALL)
    SELECT source, target, same_description, b.precedence, a.compact = b.compact AS same_spelling,
           a.compact != b.compact AND (a.singular = b.compact OR b.singular = a.compact) AS is_plural,
           regexp_replace(target, '[^\p{{Lu}}]', '', 'g') = upper(replace(source, '.', '')) AS is_acronym,
           regexp_extract_all(source, '\d+') = regexp_extract_all(target, '\d+') AS same_numbers,
           starts_with(a.folded, b.folded || ', ') OR starts_with(b.folded, a.folded || ', ') AS adds_region,
           contains(a.folded, b.folded) AS source_contains_target,
           contains(b.folded, a.folded) AS target_contains_source,
           a.folded != a.bare AS source_qualified, b.folded != b.bare AS target_qualified,
           a.has_text AS source_has_text, b.has_text AS target_has_text,
           a.lower_case AS source_lower_case, b.lower_case AS target_lower_case,
           a.in_links AS source_links, b.in_links AS target_links, a.views AS source_views, b.views AS target_views,
           a_to_a.count AS source_to_source, a_to_b.count AS source_to_target, a_totals.total AS source_anchor_total,
           b_to_a.count AS target_to_source, b_to_b.count AS target_to_target, b_totals.total AS target_anchor_total,
           a_totals.sense_count AS source_sense_count, b_totals.sense_count AS target_sense_count
    FROM partition_pairs JOIN titles a ON a.id = source JOIN titles b ON b.id = target
    LEFT JOIN labels USING (source, target)
    LEFT JOIN anchor_counts a_to_a ON a_to_a.anchor = a.bare AND a_to_a.id = source
    LEFT JOIN anchor_counts a_to_b ON a_to_b.anchor = a.bare AND a_to_b.id = target
    LEFT JOIN anchor_counts b_to_a ON b_to_a.anchor = b.bare AND b_to_a.id = source
    LEFT JOIN anchor_counts b_to_b ON b_to_b.anchor = b.bare AND b_to_b.id = target
    LEFT JOIN anchor_totals a_totals ON a_totals.anchor = a.bare
    LEFT JOIN anchor_totals b_totals ON b_totals.anchor = b.bare;
DROP TABLE titles; DROP TABLE anchor_counts; DROP TABLE anchor_totals;
DROP TABLE descriptions; DROP TABLE similar_ids; DROP TABLE directed_pairs;
CREATE TABLE candidate_contexts AS
    FROM shard_contexts WHERE id IN (SELECT source FROM candidate_pairs UNION SELECT target FROM candidate_pairs);
CREATE TABLE accepted_pairs (source TEXT, target TEXT, precedence BIGINT, score DOUBLE);
"""
# The columns of `candidate_pairs` that are classifier features, with the factor that is applied before quantization.
_FEATURE_SCALES = {
    **dict.fromkeys(("same_spelling", "is_plural", "is_acronym", "same_numbers", "adds_region"), 1),
    **dict.fromkeys(("source_contains_target", "target_contains_source", "source_qualified", "target_qualified"), 1),
    **dict.fromkeys(("source_has_text", "target_has_text"), 1),
    **dict.fromkeys(("source_lower_case", "target_lower_case"), PERCENT),
    **dict.fromkeys(("source_links", "target_links", "source_views", "target_views"), 1),
    **dict.fromkeys(("source_to_source", "source_to_target", "source_anchor_total"), 1),
    **dict.fromkeys(("target_to_source", "target_to_target", "target_anchor_total"), 1),
    **dict.fromkeys(("source_sense_count", "target_sense_count"), 1),
}


class _ScoredPairs(NamedTuple):
    """The features and heuristic scores of a batch of candidate pairs."""

    features: np.ndarray  # uint8 [pair, feature]
    log_odds: np.ndarray  # float32 [pair]: that both ids are the same entity
    is_plausible: np.ndarray  # bool [pair]: false rejects the pair, whatever its score


def resolve_redirects(database: Database, words: Words, infer_redirects: bool) -> None:
    """Create the table `redirects` (source, target, inferred), in which no target is also a source.

    The ids in a cycle get the target NO_ENTITY.
    """
    database.execute("""
        CREATE TABLE redirects AS SELECT id AS source, arg_min(redirect, position) AS target, false AS inferred
        FROM shard_facts WHERE redirect != id GROUP BY id""")
    if infer_redirects and not database.query_value(f"SELECT count(*) FROM redirects WHERE target != '{NO_ENTITY}'"):
        _insert_inferred_redirects(database, words)
    for _ in range(_POINTER_JUMPING_ROUNDS):
        database.execute("""
            CREATE OR REPLACE TABLE redirects AS
            SELECT hop.source, coalesce(next_hop.target, hop.target) AS target, hop.inferred
            FROM redirects hop LEFT JOIN redirects next_hop ON hop.target = next_hop.source""")
    database.execute(f"UPDATE redirects SET target = '{NO_ENTITY}' WHERE target IN (SELECT source FROM redirects)")


def _insert_inferred_redirects(database: Database, words: Words) -> None:
    """Add the highest-scoring accepted target of each source id to the table `redirects`."""
    if not database.query_value("SELECT count(*) FROM shard_anchors"):
        return
    database.execute(_CREATE_CANDIDATE_PAIRS)
    classifier = _train_classifier(database, words)
    for pairs in database.query_batches("FROM candidate_pairs", _BATCH_SIZE):
        features, log_odds, is_plausible = _score_pairs(database, pairs, words)
        if classifier is not None:
            # Labelled pairs are described pages, so they are not representative of spelling variants without views.
            is_variant = column_to_numpy(pairs, "same_spelling") | column_to_numpy(pairs, "is_plural")
            is_unviewed_variant = is_variant & (column_to_numpy(pairs, "source_views") == 0)
            min_correction = np.where(is_unviewed_variant, _PARAMETERS.min_variant_correction, -np.inf)
            log_odds += np.maximum(classifier.predict(features), min_correction)
        labels = column_to_numpy(pairs, "same_description", np.float64)
        scores = np.where(np.isnan(labels), log_odds, np.where(labels == 1, np.inf, -np.inf))
        rows = pairs.select(["source", "target", "precedence"]).append_column("score", pa.array(scores))
        database.append("accepted_pairs", rows.filter(is_plausible & (scores >= _PARAMETERS.min_log_odds)))
    database.execute("""
        INSERT INTO redirects SELECT source, arg_max(target, (score, precedence)), true FROM accepted_pairs
        ANTI JOIN redirects USING (source) GROUP BY source;
        DROP TABLE candidate_pairs; DROP TABLE candidate_contexts""")


def _train_classifier(database: Database, words: Words) -> Forest | None:
    """Train trees that correct the heuristic log-odds. Return None if either class has too few labelled pairs."""
    # Pairs that are candidates only because of their descriptions are all positive, and would bias the classifier.
    pairs = database.query_table(f"""
        FROM candidate_pairs WHERE same_description IS NOT NULL
        AND (same_spelling OR is_plural OR source_to_target > 0 OR target_to_source > 0)
        ORDER BY md5(source || target) LIMIT {_PARAMETERS.max_training_pairs}""")
    labels = column_to_numpy(pairs, "same_description", bool)
    if min(labels.sum(), (~labels).sum()) < _PARAMETERS.min_training_pairs:
        return None
    features, log_odds, _ = _score_pairs(database, pairs, words)
    return train_forest(features, labels, _BOOSTING_OPTIONS, base_margin=log_odds)


def _score_pairs(database: Database, pairs: pa.Table, words: Words) -> _ScoredPairs:
    """Compute the features and heuristic scores for `pairs`, which are rows of `candidate_pairs`."""
    get_column = partial(get_float_column, pairs)
    similarity = np.einsum("ij,ij->i", *(_embed_contexts(database, pairs[side], words) for side in _SIDES))
    anchor_totals = {side: np.maximum(get_column(f"{side}_anchor_total"), 1) for side in _SIDES}
    fractions = {
        (anchor, destination): get_column(f"{anchor}_to_{destination}") / anchor_totals[anchor]
        for anchor, destination in product(_SIDES, _SIDES)
    }
    lower_titles = [[title.lower() for title in pairs[side].to_pylist()] for side in _SIDES]
    jaro_winkler_bytes = MAX_BYTE * cpdist(*lower_titles, scorer=JaroWinkler.normalized_similarity)
    features = [
        quantize_signed(similarity),
        jaro_winkler_bytes,
        MAX_BYTE * cpdist(*lower_titles, scorer=Prefix.normalized_similarity),
        *(quantize_fraction(fraction) for fraction in fractions.values()),
        *(quantize_fraction(fractions[side, "source"] + fractions[side, "target"]) for side in _SIDES),
        *(quantize_count(get_column(column) * scale) for column, scale in _FEATURE_SCALES.items()),
    ]
    anchor_fraction = fractions["source", "target"]
    is_form_variant = get_column("same_spelling") + get_column("is_plural") + get_column("is_acronym") > 0
    has_similar_form = is_form_variant | (jaro_winkler_bytes > _PARAMETERS.min_jaro_winkler * MAX_BYTE)
    return _ScoredPairs(
        np.column_stack(features).astype(np.uint8),
        _compute_heuristic_log_odds(pairs, similarity, anchor_fraction, is_form_variant),
        _compute_plausibility(pairs, anchor_fraction, has_similar_form),
    )


def _compute_heuristic_log_odds(
    pairs: pa.Table, similarity: np.ndarray, anchor_fraction: np.ndarray, is_form_variant: np.ndarray
) -> np.ndarray:
    """Return the log-odds that the ids of each pair are the same entity, as float32."""
    get_column = partial(get_float_column, pairs)
    # A link such as [[United States|USA]] is evidence that "USA" refers to the United States.
    has_anchor_support = (
        (anchor_fraction >= _PARAMETERS.min_support_fraction)
        & (get_column("source_to_target") > 1)
        & (get_column("source_views") == 0)
        & (get_column("target_qualified") + get_column("source_qualified") == 0)
        & (get_column("same_numbers") > 0)
    )
    bias = np.select(
        [is_form_variant, has_anchor_support],
        [_PARAMETERS.form_bias, _PARAMETERS.anchor_bias],
        _PARAMETERS.default_bias,
    )
    page_penalty = _PARAMETERS.page_penalty * get_column("source_has_text")
    log_odds = _PARAMETERS.similarity_weight * similarity + bias - page_penalty
    is_frequent_initialism = (
        np.array([title.replace(".", "").isupper() for title in pairs["source"].to_pylist()], bool)
        & (anchor_fraction >= _PARAMETERS.min_initialism_fraction)
        & (get_column("source_to_target") >= _PARAMETERS.min_initialism_links)
    )
    log_odds += _PARAMETERS.initialism_bonus * is_frequent_initialism
    return log_odds.astype(np.float32)


def _compute_plausibility(pairs: pa.Table, anchor_fraction: np.ndarray, has_similar_form: np.ndarray) -> np.ndarray:
    """Return whether each pair can be merged. A single erroneous link must not merge ids, especially viewed pages."""
    get_column = partial(get_float_column, pairs)
    cross_links = get_column("source_to_target") + get_column("target_to_source")
    has_same_description = get_column("same_description") == 1
    is_related = has_similar_form | (get_column("source_contains_target") + get_column("target_contains_source") > 0)
    is_unviewed_duplicate = (get_column("source_views") == 0) & ((cross_links > 1) | has_same_description)
    is_frequent_anchor = (cross_links > 1) & (anchor_fraction >= _PARAMETERS.min_unrelated_fraction)
    has_compatible_numbers = (
        (get_column("same_numbers") > 0)
        | (get_column("same_spelling") > 0)
        | has_same_description
        | (cross_links >= _PARAMETERS.min_links_for_different_numbers)
    )
    # A word that is mostly written in lower case is distinct from the acronym with the same letters.
    is_word_to_acronym = (
        np.array([title.isupper() for title in pairs["target"].to_pylist()], bool)
        & (get_column("source_lower_case") > 0.5)
        & (get_column("target_lower_case") < 0.5)
    )
    return (is_related | is_unviewed_duplicate | is_frequent_anchor) & has_compatible_numbers & ~is_word_to_acronym


def _embed_contexts(database: Database, ids: pa.ChunkedArray, words: Words) -> np.ndarray:
    """Return a vector for each of `ids` from its link contexts only.

    The titles of a candidate pair are similar by construction, and the descriptions provide the labels.
    """
    query = "SELECT batch_row, links, vector FROM candidate_contexts JOIN ids USING (id)"
    contexts = database.query_table(query, ids=pa.table({"id": ids, "batch_row": np.arange(len(ids))}))
    nulls = pa.nulls(len(ids), pa.string())
    return compute_entity_vectors(pa.table({"title": nulls, "description": nulls}), contexts, words)
