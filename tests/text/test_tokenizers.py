import io
import pickle

import h5py
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqlm import ArgumentError, IncompatibleStateError, InputError, Vocabulary
from seqlm.text import Corpus, LinearBatchIterator
from seqlm.text.tokenizers import Characters, SentencePiece, Words
from tests.models import SENTENCES, word_counts


@pytest.fixture(scope="module")
def subwords():
    pytest.importorskip("sentencepiece")
    return SentencePiece.train(word_counts(), 26)


def trained_elsewhere(path, **options):
    sentencepiece = pytest.importorskip("sentencepiece")
    with path.open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(SENTENCES), model_writer=file, minloglevel=2, **options
        )
    return sentencepiece.SentencePieceProcessor(str(path))


@given(st.text(st.characters(categories=["L", "Z", "P", "Cc"])))
def test_characters_are_kept_as_typed(text):
    tokens = Characters().encode(text)
    assert len(tokens) == len(text) and Characters().decode(tokens) == text


def test_a_blank_line_of_characters_still_has_its_end():
    assert Characters().sentence("") == ["<s>", "</s>"] and Words().sentence(" ") == []


@given(st.lists(st.sampled_from(["the", "cats", "rained", "<unk>", "é", "a"]), min_size=1))
def test_subwords_give_their_words_back(subwords, words):
    tokens = subwords.sentence("\xa0".join(words))
    assert subwords.decode(tokens).split(" ") == ["<s>", *words, "</s>"]
    assert sum(token.startswith("▁") for token in tokens) == len(words)


@pytest.mark.parametrize(
    "options",
    [
        {"vocab_size": 24},
        {"vocab_size": 40, "model_type": "bpe"},
        {"vocab_size": 290, "model_type": "bpe", "byte_fallback": True},
    ],
)
def test_a_model_from_a_file_cuts_lines_as_sentencepiece_does(options, tmp_path):
    theirs = trained_elsewhere(tmp_path / "x.model", **options)
    ours, line = SentencePiece.from_file(tmp_path / "x.model"), "the cats saw é dog"
    assert ours.encode(line) == theirs.encode(line, out_type=str)
    assert ours.decode(ours.encode(line)) == line
    assert len(ours.pieces) == options["vocab_size"]


def test_what_cannot_be_a_tokenizer_is_refused(tmp_path):
    trained_elsewhere(tmp_path / "x.model", vocab_size=22, add_dummy_prefix=False)
    with pytest.raises(InputError, match="where each word starts"):
        SentencePiece.from_file(tmp_path / "x.model")
    for content in (b"", b"<unk>\t0\n"):
        (tmp_path / "x.vocab").write_bytes(content)
        with pytest.raises(InputError, match="expected a SentencePiece .model"):
            SentencePiece.from_file(tmp_path / "x.vocab")
    with pytest.raises(ArgumentError, match="need 19"):
        SentencePiece.train(word_counts(), 18)
    assert len(SentencePiece.train(word_counts(), 19).pieces) == 19


def test_the_tokenizer_is_stored_and_pickled_with_the_vocabulary(subwords):
    state = h5py.File(io.BytesIO(), "w")
    for tokenizer in (subwords, Characters(), Words()):
        vocabulary = Vocabulary(["a"], tokenizer=tokenizer)
        vocabulary.get_state(state)
        assert Vocabulary.from_state(state).tokenizer == tokenizer
        assert state.attrs["seqlm_format_version"] == 2
        assert pickle.loads(pickle.dumps(vocabulary)).tokenizer == tokenizer
    with pytest.raises(IncompatibleStateError, match="tokenizer"):
        Vocabulary(["a"], tokenizer=Characters()).check_state(state)


def test_a_corpus_is_cut_anew_without_its_files(subwords):
    def files():
        return [io.StringIO("the cat <unk>\n\n<s> </s>\n"), io.StringIO("it rained")]

    direct = Corpus(files(), tokenizer=subwords)
    assert Corpus(files()).tokenized(subwords).fingerprint == direct.fingerprint
    vocabulary = Vocabulary(subwords.pieces, tokenizer=subwords)
    first = next(LinearBatchIterator(files(), vocabulary)).word_ids[:, 0]
    assert subwords.decode(vocabulary.id_to_word[first]) == "<s> the cat <unk> </s>"
    with pytest.raises(ArgumentError, match="tokenizer="):
        LinearBatchIterator(Corpus(files()), vocabulary)
