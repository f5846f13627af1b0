import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from onoma import InputError
from onoma.text import embeddings
from onoma.text.pretrained import load_default_vectors, load_vectors

pytestmark = pytest.mark.kernels


@given(st.integers(0, 1000))
def test_range_sums_match_numpy(seed):
    random = np.random.default_rng(seed)
    vectors = random.integers(-127, 128, (6, embeddings.DIMENSIONS)).astype(np.int8)
    rows = random.integers(-1, 8, 20).astype(np.int32)
    start, end = np.sort(random.integers(0, 21, (2, 5)), axis=0)
    padded = np.concatenate([vectors, np.zeros((3, embeddings.DIMENSIONS))])
    assert embeddings.sum_word_vectors(vectors, rows, start, end).tolist() == [
        padded[rows[a:b]].sum(axis=0).tolist() for a, b in zip(start, end, strict=True)
    ]


def test_two_bit_codes_preserve_direction():
    vectors = embeddings.normalize_rows(np.random.default_rng(0).normal(size=(50, embeddings.DIMENSIONS)))
    vectors[0] = 0
    codes = embeddings.encode_vectors(vectors)
    decoded, buffer = embeddings.decode_vectors(codes), np.empty(embeddings.DIMENSIONS, np.float32)
    assert not decoded[0].any()
    assert (embeddings.normalize_rows(decoded) * vectors).sum(axis=1)[1:].min() > 0.9
    for code, expected in zip(codes, decoded, strict=True):
        embeddings.decode_into(buffer, code)
        assert buffer.tolist() == expected.tolist()


def test_default_vectors_put_related_words_together():
    planet, orbit, soup = embeddings.normalize_rows(load_default_vectors().embed(["planet", "orbit", "soup"]))
    assert planet @ orbit > planet @ soup + 0.1


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("glove.txt", b"Cat 1 2\ndog 3 4\ncat 9 9\n"),
        ("word2vec.vec", b"2 2\ncat 1 2 \ndog 3 4 \n"),
        ("word2vec.bin", b"2 2\ncat " + np.float32([1, 2]).tobytes() + b"\ndog " + np.float32([3, 4]).tobytes()),
    ],
)
def test_vector_files(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert load_vectors(str(tmp_path / name)).embed(["dog", "eel", "cat"]).tolist() == [[3, 4], [0, 0], [1, 2]]


def test_model2vec_directory(tmp_path):
    import json

    from safetensors.numpy import save_file

    model = {"type": "WordPiece", "unk_token": "?", "continuing_subword_prefix": "##", "max_input_chars_per_word": 99}
    tokenizer = {"version": "1.0", "model": {**model, "vocab": {"?": 0, "cat": 1, "##s": 2}}}
    (tmp_path / "tokenizer.json").write_text(json.dumps(tokenizer))
    save_file({"embeddings": np.float32([[0, 0], [1, 2], [10, 0]])}, tmp_path / "model.safetensors")
    assert load_vectors(str(tmp_path)).embed(["cats"]).tolist() == [[11, 2]]


def test_a_mistyped_path_is_not_sent_to_the_hub():
    with pytest.raises(InputError, match="do not exist"):
        load_vectors("nowhere/glove.txt")
