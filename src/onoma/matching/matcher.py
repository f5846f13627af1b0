"""`Matcher`, which links and deduplicates tables of records."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import combinations, zip_longest

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from onoma import defaults
from onoma.errors import InputError, require_choice, require_fraction, require_positive
from onoma.io.dataframes import TableSource, TableSources
from onoma.io.streams import Location
from onoma.matching.assignment import DUPLICATE_MODES
from onoma.matching.clustering import cluster_records
from onoma.matching.encoding import EncodedRecords
from onoma.matching.labels import PairLabels, read_labels
from onoma.matching.methods.distances import WEIGHTING_SCHEMES, DocumentOptions, create_distances
from onoma.matching.methods.review_matching import run_distance_method
from onoma.matching.model import MatchModel
from onoma.matching.pipeline import MatchProblem, MatchSolution, run_default_method
from onoma.matching.queries import build_query_table
from onoma.matching.records import RecordTable, read_records
from onoma.matching.results import assign_row_entities, build_cluster_table, build_pair_table
from onoma.matching.reviews import ReviewProfiles, Reviews
from onoma.parallel import Pool, open_pool
from onoma.progress import log_message

METHODS = ("default", "wmd", "euclidean", "jaccard")
_MAX_TOP_WORDS = 1000


@dataclass(frozen=True)
class Matches:
    """The result of `Matcher.match`. With more than two tables, the last three attributes describe the first two.

    Attributes:
        pairs: An Arrow table of the matched pairs: `left_id`, `right_id`, `score` and the evidence columns.
        fields: The names of the compared fields.
        duplicates: Which table contains duplicates: 'none', 'left', 'right' or 'both'.
        model: The weights that were used, for the `model` parameter of `Matcher`.
    """

    pairs: pa.Table
    fields: tuple[str, ...]
    duplicates: str
    model: MatchModel
    _tables: Sequence[RecordTable] = field(repr=False)
    _row_entity: np.ndarray = field(repr=False)

    @cached_property
    def clusters(self) -> pa.Table:
        """An Arrow table with the `table`, `id` and `entity` of every input row."""
        return build_cluster_table(self._tables, self._row_entity)


class Matcher:
    """Finds the rows of one or more tables that refer to the same entity. It requires no labels or configuration.

    Args:
        method: 'default', or the paper's 'wmd', 'euclidean' or 'jaccard', which require reviews.
        duplicates: Which of two tables may contain duplicates: 'none', 'left', 'right' or 'both'. 'auto' estimates it.
        threshold: The minimum score of a pair, from 0 to 1. The default is 0.5; the paper's methods learn theirs.
        model: A model from `train_match`, or its directory.
        weights: The term weighting of 'wmd' and 'euclidean': 'nt', 'lt', 'nd' or 'binary'.
        top_words: The number of words per record that 'wmd' keeps, from 1 to 1000.
        min_count: The paper's methods drop review words that occur less often.
        vectors: The word vectors of 'wmd': a word2vec or GloVe file, or a model2vec directory or hub name.
            'train' trains them on the reviews.
        workers: The number of worker threads. It does not affect the result.
        cluster: The address of a Dask scheduler to run on.
        encoding: The encoding of input files. The default is to detect it.
        id_column: The column that holds the record id, in tables and reviews.
        text_column: The column that holds the text of a review.

    Raises:
        InputError: A parameter is invalid.
        StoreError: The model cannot be loaded.

    Examples:
        >>> matches = onoma.Matcher().match("examples/cafes.csv", "examples/listings.csv")
        >>> matches.fields
        ('name/Business', 'address/Street', 'phone/Tel', 'opened/Since')
        >>> matches.pairs["right_id"].to_pylist()
        ['d', 'b', 'a', 'e', 'f']
    """

    def __init__(
        self,
        *,
        method: str = defaults.METHOD,
        duplicates: str = defaults.MATCH_DUPLICATES,
        threshold: float | None = None,
        model: MatchModel | Location | None = None,
        weights: str = defaults.MATCH_WEIGHTS,
        top_words: int = defaults.MATCH_TOP_WORDS,
        min_count: int = defaults.MATCH_MIN_COUNT,
        vectors: Location = defaults.VECTORS,
        workers: int = defaults.WORKERS,
        cluster: str | None = None,
        encoding: str | None = None,
        id_column: str = defaults.ID_COLUMN,
        text_column: str = defaults.TEXT_COLUMN,
    ) -> None:
        require_choice("method", method, METHODS)
        require_choice("duplicates", duplicates, DUPLICATE_MODES)
        require_choice("weights", weights, WEIGHTING_SCHEMES)
        require_fraction("threshold", threshold)
        if not 1 <= top_words <= _MAX_TOP_WORDS:
            raise InputError(f"`top_words` is {top_words}. It must be from 1 to {_MAX_TOP_WORDS}.")
        self.method = method
        self.duplicates = duplicates
        self.threshold = threshold
        self.model = model if isinstance(model, MatchModel | None) else MatchModel.load(model)
        self.document_options = DocumentOptions(weights, top_words, min_count, str(vectors))
        self.workers = workers
        self.cluster = cluster
        self.encoding = encoding
        self.id_column = id_column
        self.text_column = text_column

    def match(
        self, *tables: TableSource, reviews: Sequence[TableSource | None] = (), labels: TableSources | None = None
    ) -> Matches:
        """Deduplicate one table, or link several.

        Args:
            *tables: Paths, or pandas, Polars or Arrow tables.
            reviews: A table of reviews, or None, for each of `tables`.
            labels: A table with the columns `left_id`, `right_id` and `match`, for one or two `tables`.

        Returns:
            The pairs and clusters, with the compared fields and the model.

        Raises:
            InputError: A table is invalid, or does not fit the method or the model.
        """
        if len(tables) > 2 and (labels is not None or self.duplicates in ("left", "right")):
            raise InputError("`labels`, `duplicates='left'` and `duplicates='right'` support at most two tables.")
        with open_pool(self.workers, self.cluster, threads=True) as pool:
            record_tables = self._read_tables(tables, reviews, pool)
            if len(record_tables) <= 2:
                return self._match_tables(record_tables, labels, pool)
            pairwise_matches = {
                (i, j): self._match_tables([record_tables[i], record_tables[j]], None, pool)
                for i, j in combinations(range(len(record_tables)), 2)
            }
            return _combine_matches(record_tables, pairwise_matches)

    def ask(
        self,
        *tables: TableSource,
        count: int,
        reviews: Sequence[TableSource | None] = (),
        labels: TableSources | None = None,
    ) -> pa.Table:
        """Select the most informative pairs to label.

        Args:
            *tables: One or two paths, or pandas, Polars or Arrow tables.
            count: The maximum number of pairs.
            reviews: A table of reviews, or None, for each of `tables`.
            labels: Existing labels, whose pairs are not selected again.

        Returns:
            An Arrow table of pairs with an empty `match` column. Filled in with yes or no, it is valid as `labels`.

        Raises:
            InputError: A table or `count` is invalid, or there are more than two tables.
        """
        require_positive("ask", count)
        if len(tables) > 2:
            raise InputError("`ask` supports at most two tables.")
        with open_pool(self.workers, self.cluster, threads=True) as pool:
            problem, solution = self._run_method(self._read_tables(tables, reviews, pool), labels, pool)
            return build_query_table(problem, solution, count)

    def _read_tables(
        self, tables: Sequence[TableSource], reviews: Sequence[TableSource | None], pool: Pool
    ) -> list[RecordTable]:
        if not tables or any(source is not None for source in reviews[len(tables) :]):
            raise InputError("Pass at least one table, and reviews only for the tables that you pass.")
        read = partial(read_records, id_column=self.id_column, text_column=self.text_column, encoding=self.encoding)
        sources = zip_longest(tables, reviews[: len(tables)])
        return list(pool.restrict_to_process().map(lambda arguments: read(*arguments), sources))

    def _run_method(
        self, tables: Sequence[RecordTable], labels: TableSources | None, pool: Pool
    ) -> tuple[MatchProblem, MatchSolution]:
        """Return the encoded problem of one or two `tables`, and its solution by the selected method."""
        row_labels = PairLabels.create_empty() if labels is None else read_labels(labels, tables, self.encoding)
        right_offset = (len(tables) - 1) * len(tables[0])
        labelled_rows = np.concatenate([row_labels.left, row_labels.right + right_offset])
        records = EncodedRecords.from_tables(tables, labelled_rows, pool.restrict_to_process())
        record_labels = PairLabels(
            records.row_records[0][row_labels.left], records.row_records[-1][row_labels.right], row_labels.is_match
        )
        reviews = Reviews.from_records(records, stems=self.method == "default")
        if reviews is None and self.method != "default":
            raise InputError(f"`method={self.method!r}` requires reviews for every table. Pass them, or omit `method`.")
        if reviews is None and not records.shared_field_count:
            log_message("The tables have no similar columns. Give corresponding columns the same name.")
        elif reviews is None and any(len(table.reviews) for table in tables):
            log_message("Ignoring the reviews, because only one table has any.")
        profiles = ReviewProfiles.from_reviews(reviews, records) if reviews else None
        problem = MatchProblem(records, profiles, record_labels, self.duplicates, self.threshold, self.model, pool)
        if reviews is None or self.method == "default":
            return problem, run_default_method(problem)
        distances = create_distances(self.method, records, reviews, self.document_options)
        return problem, run_distance_method(problem, distances, self.method)

    def _match_tables(self, tables: Sequence[RecordTable], labels: TableSources | None, pool: Pool) -> Matches:
        problem, solution = self._run_method(tables, labels, pool)
        row_entity, self_log_odds = assign_row_entities(problem, solution)
        pairs = build_pair_table(problem, solution, row_entity, self_log_odds)
        fields = tuple(problem.records.shared_field_names)
        return Matches(pairs, fields, solution.duplicates, solution.model, tables, row_entity)


def _combine_matches(tables: Sequence[RecordTable], pairwise_matches: dict[tuple[int, int], Matches]) -> Matches:
    """Return the union of the matches of each two `tables`, keyed by their indices, with all rows clustered."""
    row_offsets = np.cumsum([0, *map(len, tables)])
    pair_tables, endpoints = [], []
    for table_indices, matches in pairwise_matches.items():
        pairs, rows = matches.pairs, []
        for side, (prefix, index) in enumerate(zip(("left", "right"), table_indices, strict=True)):
            pairs = pairs.add_column(2 * side, f"{prefix}_table", pa.repeat(str(index + 1), len(pairs)))
            rows.append(row_offsets[index] + pc.index_in(pairs[f"{prefix}_id"], tables[index].ids).to_numpy())
        pair_tables.append(pairs)
        endpoints.append(rows)
    all_pairs = pa.concat_tables(pair_tables, promote_options="default")
    left, right = np.concatenate(endpoints, axis=1).astype(np.int32)
    row_entity = cluster_records(left, right, all_pairs["score"].to_numpy(), int(row_offsets[-1]))
    return replace(pairwise_matches[0, 1], pairs=all_pairs, _tables=tables, _row_entity=row_entity)
