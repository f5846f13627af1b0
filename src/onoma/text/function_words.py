"""English function words, grouped by their syntactic role. Words of other languages get NO_ROLE."""

from functools import cache

import numpy as np

from onoma.text.hashing import KeyTable
from onoma.text.tokenizer import tokenize

NO_ROLE, CONNECTIVE, SUBJECT, COPULA, DETERMINER, DEFINITE, PREPOSITION, LOCATIVE = range(8)

ROLE_WORDS = {
    CONNECTIVE: "and or but that which who when where while because if than as",
    SUBJECT: "i we you he she they to will would can could should may might must not did don't didn't",
    COPULA: "is are was were be been am very so too more really quite i'm it's that's",
    DETERMINER: "a an my your his her its our their this these those some any every no 's",
    DEFINITE: "the",
    PREPOSITION: "of for with by on about into after before against between over like",
    LOCATIVE: "in at from near",
}
FUNCTION_WORDS = frozenset(" ".join(ROLE_WORDS.values()).split())


@cache
def _build_role_table() -> tuple[KeyTable, np.ndarray]:
    pairs = [(word, role) for role, words in ROLE_WORDS.items() for word in words.split()]
    tokens = tokenize([f"it{word}" if word.startswith("'") else word for word, _ in pairs])
    return KeyTable.from_keys(tokens.key[tokens.token_offsets[1:] - 1]), np.array(
        [role for _, role in pairs] + [NO_ROLE], np.uint8
    )


def get_roles(word_keys: np.ndarray) -> np.ndarray:
    """Return the role of each word key."""
    table, roles = _build_role_table()
    return roles[table.find_rows(word_keys)]
