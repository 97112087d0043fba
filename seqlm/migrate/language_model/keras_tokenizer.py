"""The `Tokenizer` of Keras, as JSON or as a pickle."""

import json
from collections.abc import Mapping
from typing import Any

from seqlm.core.errors import InputError
from seqlm.core.state import as_text
from seqlm.migrate.checkpoint import Checkpoint
from seqlm.migrate.language_model.draft import Tokens
from seqlm.migrate.readers.word_lists import word_list
from seqlm.text.tokenizers import Characters, Cleaning, Words

FILTERS = '!"#$%&()*+,-./:;<=>?@[\\]^_`{|}~\t\n'


def from_json(value: Any) -> Tokens | None:
    config = value.get("config") if isinstance(value, dict) else None
    if not isinstance(config, dict) or "word_index" not in config:
        return None
    index = config["word_index"]
    index = json.loads(index) if isinstance(index, str) else index
    by_id = word_list(index.items()) if isinstance(index, dict) else None
    return keras_tokens(by_id, config) if by_id else None


def from_pickle(checkpoint: Checkpoint) -> Tokens | None:
    for path, by_id in checkpoint.word_lists.items():
        prefix = path.removesuffix("word_index")
        if prefix != path and f"{prefix}lower" in checkpoint.loose_values:
            values = checkpoint.loose_values.items()
            return keras_tokens(by_id, {key.removeprefix(prefix): value for key, value in values})
    return None


def keras_tokens(by_id: dict[int, str], config: Mapping[str, Any]) -> Tokens:
    """Its ids start at 1, and those from `num_words` on are never given."""
    limit = config.get("num_words") or config.get("nb_words")
    separator, lower = as_text(config.get("split", " ")), bool(config.get("lower", True))
    if len(separator) != 1 or not isinstance(limit, int | None):
        raise InputError(f"seqlm has no tokenizer with split={separator!r} and num_words={limit}")
    filters = as_text(config.get("filters", FILTERS) or "") + separator.strip()
    unknown = config.get("oov_token")
    marks = {"unk": "" if unknown is None else as_text(unknown)}
    kept = None if marks["unk"] else frozenset[str]()
    is_spelled = config.get("char_level")
    tokenizer = (
        Characters(Cleaning(lower, "", kept))
        if is_spelled
        else Words(Cleaning(lower, filters, kept))
    )
    sizes = (limit, limit + 1, max(by_id) + 1) if limit else ()
    given = {
        n: token for n, token in by_id.items() if not limit or n < limit or token == marks["unk"]
    }
    return Tokens(given, tokenizer, marks, sizes)
