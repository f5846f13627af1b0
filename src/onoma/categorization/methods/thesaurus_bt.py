"""ThesaurusBT (Perrot et al., section 4): a product gets the keyword that its families have in the most stores."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from onoma.categorization.sales import Sales
from onoma.categorization.thesaurus import Thesaurus, hash_bags, normalize_settle_values
from onoma.text.bag_of_words import BagOfWords, build_count_matrix
from onoma.text.hashing import factorize_rows
from onoma.text.language_statistics import ZIPF_STEPS, detect_languages, list_languages, load_lexicon
from onoma.text.phrases import hash_texts
from onoma.text.spans import expand_ranges
from onoma.text.tfidf import count_document_frequency
from onoma.text.tokenizer import is_unspaced, tokenize

_STOP_WORD_FREQUENCY = 6.4 * ZIPF_STEPS  # A word at least this frequent in its language is a stop word.
_STOP_WORD_CANDIDATE_COUNT = 400  # Only this many of the table's most frequent words are tested.
# GS1 reserves the prefixes 2, 02 and 04 for use within a store.
_GLOBAL_BARCODE = r"^(?:\d{8}|[0135-9]\d{11}|(?:0[0135-9]|[13-9]\d)\d{11}|\d{14})$"


class Votes(NamedTuple):
    """The result of the vote. A product here is one identity across all stores."""

    product: np.ndarray  # [row]
    fixed_category: np.ndarray  # [row]: the category of its fixed family, or -1
    entry: np.ndarray  # [product]: the winning thesaurus entry, or -1
    agreement: np.ndarray  # [product]: the fraction of its votes for the winner's category
    store_count: np.ndarray  # [product]: the winner's votes
    unresolved_keyword: np.ndarray  # [product]: an ambiguous keyword that `settle_by` did not resolve, or -1

    def get_row_categories(self, thesaurus: Thesaurus) -> np.ndarray:
        """Return the category of the winning entry of each row's product, or -1."""
        return np.append(thesaurus.entry_category, -1).astype(np.int16)[self.entry][self.product]


def count_votes(
    sales: Sales, thesaurus: Thesaurus, stop_words: Collection[str] = (), family_hits: csr_array | None = None
) -> Votes:
    """Run the vote. Pass `family_hits` from `Thesaurus.find_keywords` if they are already computed."""
    if family_hits is None:
        family_hits = thesaurus.find_keywords(sales.bags).families
    row_product = _identify_products(sales, hash_cleaned_names(sales, thesaurus, stop_words)[0])
    product_count = int(row_product.max()) + 1
    fixed_category = thesaurus.find_fixed_categories(sales)
    family_counts = _count_stores_by_family(sales, row_product, fixed_category, np.diff(family_hits.indptr) > 0)
    keyword_counts = (family_counts @ family_hits).tocoo()

    # Expand each (product, keyword) pair to the keyword's senses. A pair votes if exactly one sense is compatible.
    senses = thesaurus.senses
    pair, position = expand_ranges(senses.indptr[keyword_counts.col], senses.indptr[keyword_counts.col + 1])
    entry, product, votes = senses.indices[position], keyword_counts.row[pair], keyword_counts.data[pair]
    is_compatible = _check_settle_values(sales, thesaurus, row_product, product, entry, np.bincount(pair)[pair] > 1)
    is_resolved = np.bincount(pair, is_compatible, keyword_counts.nnz) == 1
    unresolved_keyword = np.full(product_count, -1, np.int32)
    unresolved_keyword[keyword_counts.row[~is_resolved]] = keyword_counts.col[~is_resolved]
    is_counted = is_compatible & is_resolved[pair]
    entry, product, votes = entry[is_counted], product[is_counted], votes[is_counted]

    # Among keywords with equal votes, the earliest in the thesaurus wins.
    order = np.lexsort((entry, -votes, product))
    best = order[np.diff(product[order], prepend=-1) > 0]
    winning_entry, winning_votes = np.full(product_count, -1, np.int32), np.zeros(product_count, np.int32)
    winning_entry[product[best]], winning_votes[product[best]] = entry[best], votes[best]
    is_agreeing = thesaurus.entry_category[entry] == thesaurus.entry_category[winning_entry[product]]
    total_votes = np.bincount(product, votes, product_count).clip(1)
    agreement = np.bincount(product, votes * is_agreeing, product_count) / total_votes
    return Votes(row_product, fixed_category, winning_entry, agreement, winning_votes, unresolved_keyword)


def hash_cleaned_names(
    sales: Sales, thesaurus: Thesaurus, stop_words: Collection[str]
) -> tuple[np.ndarray, np.ndarray]:
    """Return a key for each distinct product and for each distinct family (the paper's first step).

    The keys ignore case, accents, plurals, stop words and word order.
    """
    bags = sales.bags
    document_frequency = count_document_frequency(bags.product_matrix)
    top_words = (-document_frequency).argsort(kind="stable")[:_STOP_WORD_CANDIDATE_COUNT]
    top_texts = [bags.words[word] for word in top_words]
    tokens = tokenize(top_texts)
    language = list_languages()[detect_languages(tokenize([" ".join(top_texts)]))[0]]
    is_stop_word = np.isin(bags.keys, BagOfWords.from_texts(pa.array(list(stop_words), pa.string()), stems=True).keys)
    if not is_unspaced(tokens).all():
        is_frequent = load_lexicon(language).get_frequencies(hash_texts(tokens)) >= _STOP_WORD_FREQUENCY
        for word in top_words[is_frequent]:
            is_stop_word[word] |= bags.words[word].isascii() or len(bags.words[word]) > 1
    # A keyword is never a stop word: in French, "the" is tea.
    content_keys = bags.keys * ~(is_stop_word & ~np.isin(bags.keys, thesaurus.single_word_keys))

    def hash_names(matrix: csr_array) -> np.ndarray:
        """Hash each row's content words, or all of its words if it has only stop words."""
        keys = hash_bags(matrix, content_keys)
        return np.where(keys, keys, hash_bags(matrix, bags.keys))

    return hash_names(bags.product_matrix), hash_names(bags.family_matrix)


def _identify_products(sales: Sales, name_keys: np.ndarray) -> np.ndarray:
    """Return a product id for each row (the paper's third step).

    A global barcode identifies the product; otherwise its key in `name_keys` does, and without a name its family does.
    """
    product = factorize_rows(name_keys)[0][sales.product.codes]
    is_nameless = (name_keys == 0)[sales.product.codes]
    product[is_nameless] = len(name_keys) + sales.family.codes[is_nameless]
    if sales.table.has_columns("barcode"):
        codes, barcodes = sales.table.factorize("barcode")
        is_global_barcode = pc.match_substring_regex(barcodes, _GLOBAL_BARCODE).to_numpy(zero_copy_only=False)
        is_global = np.append(is_global_barcode, False)[codes]
        # A barcode that repeats the row's family id does not identify a product.
        family_ids = sales.table.factorize("family_id")
        equal_family_id = pc.index_in(barcodes, family_ids.values).fill_null(-1).to_numpy()
        is_global &= np.append(equal_family_id, -1).astype(np.int32)[codes] != family_ids.codes
        # A UPC is an EAN without its leading zero.
        barcode_ids = pc.dictionary_encode(pc.utf8_ltrim(barcodes, "0")).indices.to_numpy()
        product[is_global] = len(name_keys) + len(sales.family.values) + 1 + barcode_ids[codes[is_global]]
    return product


def _count_stores_by_family(
    sales: Sales, row_product: np.ndarray, fixed_category: np.ndarray, has_keyword: np.ndarray
) -> csr_array:
    """Return [product, family]: the number of stores that list the product in the family."""
    is_voting = (fixed_category < 0) & has_keyword[sales.family.codes]
    store_count, family_count = sales.store_count + 1, len(has_keyword)
    triples = (
        row_product[is_voting].astype(np.int64) * family_count + sales.family.codes[is_voting]
    ) * store_count + sales.store.codes[is_voting]
    triples.sort()
    pairs = triples[np.diff(triples, prepend=-1) > 0] // store_count
    starts = np.flatnonzero(np.diff(pairs, prepend=-1))
    shape = int(row_product.max()) + 1, family_count
    return build_count_matrix(
        pairs[starts] // family_count, pairs[starts] % family_count, shape, np.diff(starts, append=len(pairs))
    )


def _check_settle_values(
    sales: Sales,
    thesaurus: Thesaurus,
    row_product: np.ndarray,
    product: np.ndarray,
    entry: np.ndarray,
    has_several_senses: np.ndarray,
) -> np.ndarray:
    """Return whether each `entry` is unambiguous or allows the most frequent `settle_by` value of its `product`."""
    is_ambiguous = has_several_senses | np.array([item.is_ambiguous for item in thesaurus.entries], bool)[entry]
    if not (is_ambiguous.any() and sales.table.has_columns(thesaurus.settle_by)):
        return np.ones(len(entry), bool)
    codes, raw_values = sales.table.factorize(thesaurus.settle_by)
    normalized_values = np.array(normalize_settle_values(raw_values.to_pylist()), str)
    values, value_index = np.unique(normalized_values, return_inverse=True)
    needs_value = np.zeros(row_product.max() + 1, bool)
    needs_value[product[is_ambiguous]] = True
    is_counted = needs_value[row_product] & (codes < len(raw_values))
    shape = len(needs_value), len(values) + 1
    counts = build_count_matrix(row_product[is_counted], value_index[codes[is_counted]], shape).tocoo()
    modal_value = np.full(len(needs_value), len(values))  # This extra index stands for no value.
    order = np.lexsort((-counts.col, counts.data))
    modal_value[counts.row[order]] = counts.col[order]
    is_allowed = np.array(
        [[*(np.isin(values, item.allowed_values) | (not item.allowed_values)), True] for item in thesaurus.entries]
    )
    return ~is_ambiguous | is_allowed[entry, modal_value[product]]
