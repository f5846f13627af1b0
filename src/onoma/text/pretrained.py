"""Sources of pretrained word vectors: the default table, word2vec and GloVe files, model2vec directories."""

import hashlib
import importlib.util
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from onoma import defaults
from onoma.errors import InputError, StoreError, import_extra
from onoma.io.streams import Location, get_extension, is_url, open_bytes
from onoma.text.characters import fold_text


class Embedder(Protocol):
    def embed(self, words: Sequence[str]) -> np.ndarray:
        """Return a float32 row for each folded word, with zeros for a word that has no vector."""


@dataclass(frozen=True)
class SubwordVectors:
    """Subword embeddings. A word's vector is the sum of its subwords', so every word has one."""

    tokenizer: Any
    table: np.ndarray

    @classmethod
    def from_files(cls, tokenizer: Path, weights: Path) -> "SubwordVectors":
        from safetensors.numpy import load_file
        from tokenizers import Tokenizer

        tensors = load_file(weights)
        table = max(tensors.values(), key=lambda tensor: (tensor.ndim, tensor.size)).astype(np.float32)
        # model2vec may map several subwords to one row, each with its own weight.
        table = table[tensors["mapping"]] if "mapping" in tensors else table
        table = table * tensors["weights"][:, None].astype(np.float32) if "weights" in tensors else table
        return cls(Tokenizer.from_file(str(tokenizer)).compile(), table)

    def embed(self, words: Sequence[str]) -> np.ndarray:
        from scipy.sparse import csr_array

        encoded = self.tokenizer.encode_batch(list(words), add_special_tokens=False, padding=None)
        subword_ids = [encoding.ids for encoding in encoded]
        columns = np.fromiter((subword_id for word in subword_ids for subword_id in word), np.int64)
        offsets = np.cumsum([0, *map(len, subword_ids)])
        return (
            csr_array((np.ones(len(columns), np.float32), columns, offsets), (len(words), len(self.table))) @ self.table
        )

    def compute_checksum(self) -> str:
        return hashlib.sha256(self.table.tobytes()).hexdigest()[:12]


@dataclass(frozen=True)
class VectorFile:
    """A word2vec (text or .bin), fastText .vec or GloVe file. If words fold to the same form, the first is used."""

    location: str

    def embed(self, words: Sequence[str]) -> np.ndarray:
        rows = {word: row for row, word in enumerate(words)}
        vectors, entry = None, 0
        try:
            with open_bytes(self.location) as stream:
                is_binary = get_extension(self.location) == ".bin"
                for word, values in (_read_binary_entries if is_binary else _read_text_entries)(stream):
                    entry += 1
                    row = rows.pop(fold_text(word.decode(errors="replace")), None)
                    if row is not None:
                        vector = np.frombuffer(values, "<f4") if is_binary else np.array(values.split(), np.float32)
                        vectors = np.zeros((len(words), len(vector)), np.float32) if vectors is None else vectors
                        vectors[row] = vector.reshape(vectors.shape[1])
        except ValueError as error:
            raise InputError(
                f"{self.location}, entry {entry}: expected a word and its vector. Pass a word2vec or GloVe file."
            ) from error
        if vectors is None or not np.nan_to_num(vectors, copy=False).any():
            raise InputError(f"{self.location} has a vector for none of the words. Pass a word2vec or GloVe file.")
        return vectors


def _read_text_entries(stream: io.BufferedReader) -> Iterator[tuple[bytes, bytes]]:
    for line_index, line in enumerate(stream):
        word, _, values = line.removeprefix(b"\xef\xbb\xbf").strip().partition(b" ")
        is_header = line_index == 0 and word.isdigit() and values.isdigit()
        if values and not is_header:
            yield word, values


def _read_binary_entries(stream: io.BufferedReader) -> Iterator[tuple[bytes, bytes]]:
    count, dimensions = map(int, stream.readline(100).split())
    for _ in range(count):
        word = b"".join(iter(lambda: stream.read(1) or b" ", b" "))
        values = stream.read(4 * dimensions)
        if len(values) < 4 * dimensions:
            raise EOFError("it ends before its last vector")
        yield word.strip(), values


@cache
def load_default_vectors() -> SubwordVectors:
    """Load the table from the wordllama wheel. The package is never imported, since its loader may download."""
    spec = importlib.util.find_spec("wordllama")
    package = Path(spec.origin).parent if spec and spec.origin else Path("wordllama")
    files = package / "tokenizers/l2_supercat_tokenizer_config.json", package / "weights/l2_supercat_256.safetensors"
    if not all(path.is_file() for path in files):
        raise StoreError("The default word vectors are missing. Restore them: pip install --force-reinstall wordllama")
    return SubwordVectors.from_files(*files)


def load_vectors(source: str) -> Embedder:
    """Load `source`: 'default', a vector file, a model2vec directory, or such a model's name on huggingface.co."""
    if source == defaults.VECTORS:
        return load_default_vectors()
    directory = Path(source)
    if is_url(source) or directory.is_file():
        return VectorFile(source)
    required_files = ["tokenizer.json", "model.safetensors"]
    if not directory.is_dir():
        # A mistyped path must not turn into a request to the hub.
        if len(directory.parts) != 2 or directory.parent.exists() or get_extension(source) in (".txt", ".vec", ".bin"):
            raise InputError(
                f"The word vectors {source} do not exist. Pass a file, a model2vec directory or a hub name."
            )
        hub = import_extra("huggingface_hub", "hub")
        try:
            directory = Path(hub.snapshot_download(source, allow_patterns=required_files))
        except Exception as error:  # The client passes on whatever its HTTP library raises.
            raise InputError(f"Cannot download the model {source} from the hub ({error}). Check its name.") from error
    if not all((directory / name).is_file() for name in required_files):
        raise InputError(f"{source} is not a model2vec model. That is a directory with {' and '.join(required_files)}.")
    return SubwordVectors.from_files(*(directory / name for name in required_files))


def compute_vectors_fingerprint(source: Location) -> dict[str, Any]:
    """Return what a model stores to identify its word vectors: their location and a few of their values."""
    resolved = str(Path(source).resolve() if Path(source).exists() and source != defaults.VECTORS else source)
    return {"source": resolved, "probe": load_vectors(resolved).embed(["the", "a", "water"])[:, :4].round(3).tolist()}


def resolve_vectors_fingerprint(fingerprint: dict[str, Any]) -> str:
    """Return the location of the vectors in `fingerprint`. Raise StoreError if they are missing or have changed."""
    try:
        if compute_vectors_fingerprint(fingerprint["source"]) == fingerprint:
            return fingerprint["source"]
    except InputError as error:
        raise StoreError(f"The model needs the word vectors that it was trained with. {error}") from error
    raise StoreError(
        f"The word vectors {fingerprint['source']} have changed since the model was trained. Train it again."
    )
