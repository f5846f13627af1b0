"""Rules for English conventions that the model cannot learn from wiki text.

US states: a state after a town, as in "Paris, Texas", "Topeka, Kan." and "Portland, ME", disambiguates the town.

Abbreviations: "Dec 12", "Sen. Dole" and "call us" contain homographs of names. Encyclopedias spell these out, so their
statistics do not show that "Dec" seldom refers to the computer maker.

Unknown persons: after "Andy Trapani", whom the knowledge base lacks, a bare "Trapani" is not the town in Sicily. A wiki
has no labels for this, since it does not identify its unlinked names.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from onoma.jit import append_row, kernel, kernel_helper
from onoma.kb.index import Index, find_name
from onoma.linking.text_batch import TextBatch, get_word_role
from onoma.text.function_words import LOCATIVE
from onoma.text.hashing import KeyTable, extend_phrase_hash, find_row
from onoma.text.phrases import PhraseMatches, hash_texts
from onoma.text.tokenizer import COMMA, MIXED, SPACE, STOP, TITLE, UPPER, Tokens, tokenize

# US states

# Forms in upper case are ambiguous, as "Miss." and "MD" are, so they match only after a town of that state.
_STATE_ABBREVIATIONS = (
    "alabama: AL Ala, alaska: AK, arizona: AZ Ariz, arkansas: AR Ark, california: CA Calif, colorado: CO Colo, "
    "connecticut: CT Conn, delaware: DE DEL, florida: FL Fla, georgia: GA, hawaii: HI, idaho: ID, illinois: IL Ill, "
    "indiana: IN Ind, iowa: IA, kansas: KS Kan Kans, kentucky: Ky, louisiana: LA, maine: ME, maryland: Md, "
    "massachusetts: MA Mass, michigan: MI Mich, minnesota: MN Minn, mississippi: MS MISS, missouri: MO, "
    "montana: MT Mont, nebraska: NE Neb, nevada: NV Nev, new hampshire: NH, new jersey: NJ, new mexico: NM, "
    "new york: NY, north carolina: NC, north dakota: ND, ohio: OH, oklahoma: OK Okla, oregon: OR Ore, "
    "pennsylvania: PA, rhode island: RI, south carolina: SC, south dakota: SD, tennessee: TN Tenn, texas: TX Tex, "
    "utah: UT, vermont: Vt, virginia: Va, washington: WA WASH, west virginia: WV, wisconsin: WI Wis, wyoming: WY Wyo"
)
_FULL_NAME, _AMBIGUOUS_ABBREVIATION, _UNAMBIGUOUS_ABBREVIATION = range(3)
_MAX_TOWN_TOKENS = 3
_PERIOD_CODE, _COMMA_CODE, _HYPHEN_CODE = map(ord, ".,-")


class StateTable(NamedTuple):
    """One row for each single-token spelling of a US state."""

    table: KeyTable
    spelling_type: np.ndarray  # uint8 [row]
    full_names: Tokens  # one text per row


@cache
def load_state_table() -> StateTable:
    """Return the table of US states, which is built on first use."""
    rows = []
    for entry in _STATE_ABBREVIATIONS.split(", "):
        name, abbreviations = entry.split(": ")
        for spelling in abbreviations.split():
            rows.append((spelling, _AMBIGUOUS_ABBREVIATION if spelling.isupper() else _UNAMBIGUOUS_ABBREVIATION, name))
        if " " not in name:
            rows.append((name, _FULL_NAME, name))
    spellings, spelling_types, names = zip(*rows, strict=True)
    table = KeyTable.from_keys(hash_texts(tokenize(spellings)))
    return StateTable(table, np.array(spelling_types, np.uint8), tokenize(names))


@kernel_helper
def _extend_hash(key: Any, word_keys: np.ndarray) -> Any:
    """Return the hash of the phrase `key` followed by `word_keys`."""
    for word_key in word_keys:
        key = extend_phrase_hash(key, word_key)
    return key


@kernel_helper
def _find_town(index: Index, tokens: Tokens, end: int, state_keys: np.ndarray) -> tuple[int, int]:
    """Return the start token and the "town, state" name row of the longest town that ends at `end`, or (end, -1)."""
    longest = (end, -1)
    start = end - 1
    while True:
        town_key = _extend_hash(tokens.key[start], tokens.key[start + 1 : end])
        name = find_name(index.names, _extend_hash(town_key, state_keys))
        if name >= 0 and index.names.stats[name].inner_gap >= COMMA:
            longest = start, name
        if end - start == _MAX_TOWN_TOKENS or not (tokens.gap[start] <= SPACE or tokens.gap[start] == STOP):
            return longest
        start -= 1


@kernel_helper
def _may_be_unrelated(states: StateTable, tokens: Tokens, town_token: int, state_token: int) -> bool:
    """Return whether an apparent "town, state" may be two separate mentions.

    Examples are "Indiana, Pennsylvania and Ohio", "Paris, Rome, Georgia" and "in Athens, Georgia Tech won".
    """
    is_in_list = tokens.gap[town_token] == COMMA and tokens.shape[town_token - 1] >= MIXED
    name_continues = tokens.gap[state_token + 1] == SPACE and tokens.shape[state_token + 1] == TITLE
    is_single_token = town_token == state_token - 1
    return is_in_list or name_continues or (is_single_token and find_row(states.table, tokens.key[town_token]) >= 0)


@kernel
def match_us_states(
    states: StateTable, index: Index, tokens: Tokens, word_row: np.ndarray, output: PhraseMatches
) -> int:
    """Match towns and state abbreviations to their full names in `index`, and return the count written to `output`.

    A matched abbreviation takes the key and `word_row` of the last word of the state's name.
    """
    count = 0
    for token in range(1, len(word_row)):
        separator = tokens.codes[tokens.end[token - 1]]
        # A party affiliation, as in "R-Kan."
        follows_party = separator == _HYPHEN_CODE and tokens.end[token - 1] - tokens.start[token - 1] == 1
        may_be_state = tokens.gap[token] <= COMMA and (separator == _COMMA_CODE or follows_party)
        row = find_row(states.table, tokens.key[token]) if may_be_state else -1
        if row < 0:
            continue
        spelling_type = states.spelling_type[row]
        is_abbreviation = spelling_type != _FULL_NAME
        offsets = states.full_names.token_offsets
        state_keys = states.full_names.key[offsets[row] : offsets[row + 1]]
        has_period = tokens.shape[token] == TITLE and tokens.codes[tokens.end[token]] == _PERIOD_CODE
        if is_abbreviation and not has_period and tokens.shape[token] != UPPER:
            continue
        town_token, town_name = _find_town(index, tokens, token, state_keys)
        if town_name >= 0 and (is_abbreviation or not _may_be_unrelated(states, tokens, town_token, token)):
            count = append_row(output, count, (town_token, token, town_name))
        is_state = town_name >= 0 or (
            spelling_type == _UNAMBIGUOUS_ABBREVIATION and has_period and tokens.shape[token - 1] >= MIXED
        )
        if not (is_state and is_abbreviation):
            continue
        state_name = find_name(index.names, _extend_hash(state_keys[0], state_keys[1:]))
        if state_name >= 0:
            tokens.key[token] = state_keys[-1]
            word_row[token] = find_row(index.words.table, state_keys[-1])
            count = append_row(output, count, (token, token + 1, state_name))
    return count


# Abbreviations

_SHORT_DATE, _LONG_DATE, _BEFORE_DATE, _BETWEEN_DATES, _HONORIFIC, _US, _THE = range(1, 8)
_WORDS_BY_CLASS = {
    _SHORT_DATE: "jan feb mar apr jun jul aug sep sept oct nov dec mon tue tues wed thu thur thurs fri sat sun",
    _LONG_DATE: "january february march april may june july august september october november december "
    "monday tuesday wednesday thursday friday saturday sunday",
    _BEFORE_DATE: "on in by until till since next last this every before after due early late mid",
    _BETWEEN_DATES: "and or to through",
    _HONORIFIC: "mr mrs ms dr prof rev sen rep gov pres gen adm col maj capt cmdr lt sgt cpl pvt det supt",
    _US: "us",
    _THE: "the",
}
_ZERO_CODE, _NINE_CODE = map(ord, "09")


class WordClassTable(NamedTuple):
    """The class of each word that the abbreviation rules test for."""

    table: KeyTable
    word_class: np.ndarray  # uint8 [row + 1]: the last entry, 0, is for words that are not in `table`


@cache
def load_word_class_table() -> WordClassTable:
    """Return the table of word classes, which is built on first use."""
    classes = [word_class for word_class, words in _WORDS_BY_CLASS.items() for _ in words.split()]
    table = KeyTable.from_keys(tokenize(list(_WORDS_BY_CLASS.values())).key)
    return WordClassTable(table, np.array([*classes, 0], np.uint8))


@kernel_helper
def _get_word_class(classes: WordClassTable, tokens: Tokens, token: int) -> int:
    return classes.word_class[find_row(classes.table, tokens.key[token])]


@kernel_helper
def _is_date_word(classes: WordClassTable, tokens: Tokens, token: int) -> bool:
    return _SHORT_DATE <= _get_word_class(classes, tokens, token) <= _LONG_DATE


@kernel_helper
def _starts_with_digit(tokens: Tokens, token: int) -> bool:
    return _ZERO_CODE <= tokens.codes[tokens.start[token]] <= _NINE_CODE


@kernel_helper
def is_name_homograph(classes: WordClassTable, tokens: Tokens, token: int) -> bool:
    """Return whether `token` is used as an abbreviated date, an honorific or the pronoun "us", and not as a name."""
    word_class = _get_word_class(classes, tokens, token)
    has_previous = tokens.gap[token] <= COMMA
    has_next = tokens.gap[token + 1] <= STOP
    if word_class == _HONORIFIC:
        return has_next and tokens.shape[token] == tokens.shape[token + 1] == TITLE
    if word_class == _US:  # The pronoun follows a verb or a preposition; "in the us" is the country.
        is_pronoun_form = tokens.shape[token] != UPPER and tokens.end[token] - tokens.start[token] == 2
        return is_pronoun_form and tokens.gap[token] == SPACE and _get_word_class(classes, tokens, token - 1) != _THE
    if word_class != _SHORT_DATE:
        return False
    follows_number = has_previous and _starts_with_digit(tokens, token - 1)
    precedes_number = has_next and _starts_with_digit(tokens, token + 1)
    if tokens.shape[token] == UPPER:  # "12-DEC-2024", but not "SAT 1400".
        return follows_number and precedes_number
    if follows_number or precedes_number or (has_next and _is_date_word(classes, tokens, token + 1)):
        return True
    previous_class = _get_word_class(classes, tokens, token - 1) if has_previous else 0
    if previous_class == _BETWEEN_DATES:
        return tokens.gap[token - 1] <= STOP and _is_date_word(classes, tokens, token - 2)
    follows_date = _SHORT_DATE <= previous_class <= _LONG_DATE
    return follows_date or (previous_class == _BEFORE_DATE and tokens.gap[token] <= SPACE)


# Unknown persons

# A word is a first name if enough of its occurrences start a linked name, and few follow an article.
_MIN_OPENS_NAME_PERCENT = 40
_MAX_AFTER_ARTICLE_PERCENT = 12


@kernel_helper
def _is_first_name(index: Index, batch: TextBatch, token: int) -> bool:
    if batch.tokens.shape[token] != TITLE or not 0 <= batch.word_row[token] < len(index.words.stats):
        return False
    stats = index.words.stats[batch.word_row[token]]
    return stats.opens_name >= _MIN_OPENS_NAME_PERCENT and stats.after_article <= _MAX_AFTER_ARTICLE_PERCENT


@kernel_helper
def find_unknown_persons(index: Index, batch: TextBatch, first_name_token: np.ndarray) -> None:
    """Fill `first_name_token` by local word id: the first name's token for a surname in no known name, else -1."""
    tokens, matches = batch.tokens, batch.matches
    first_name_token[:] = -1
    for token in range(1, len(batch.word_row)):
        if MIXED <= tokens.shape[token] <= TITLE:
            has_initial = tokens.end[token - 1] - tokens.start[token - 1] == 1 and tokens.gap[token] == STOP
            previous = token - 1 - has_initial
            if tokens.gap[previous + 1] == SPACE and _is_first_name(index, batch, previous):
                first_name_token[batch.local_word_id[token]] = previous
    for match in range(len(matches.start)):
        for token in range(matches.start[match] + 1, matches.end[match]):
            if tokens.shape[token - 1] >= MIXED and index.names.stats[matches.phrase[match]].senses:
                first_name_token[batch.local_word_id[token]] = -1


@kernel_helper
def is_unknown_person(index: Index, batch: TextBatch, first_name_token: np.ndarray, token: int, entity: int) -> bool:
    """Return whether `token` refers to a person from `find_unknown_persons`, and not to `entity`."""
    tokens, ids = batch.tokens, index.entities.ids
    first_name = first_name_token[batch.local_word_id[token]]
    if first_name < 0 or (tokens.gap[token] == SPACE and get_word_role(index, batch.word_row[token - 1]) == LOCATIVE):
        return False
    title = ids.utf8[ids.offsets[entity] : ids.offsets[entity + 1]]
    letters = tokens.codes[tokens.start[first_name] :]
    # Only two letters are compared, since "Timothy Kaine" may be Tim Kaine.
    return len(title) < 2 or title[0] != letters[0] or title[1] != letters[1]
