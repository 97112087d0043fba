"""Text scores the same in every Unicode normal form, whichever the model was trained on."""

import io
from collections import Counter
from unicodedata import normalize

import pytest
from hypothesis import given
from hypothesis import strategies as st

import seqlm
from seqlm import Vocabulary
from seqlm.scoring.words import WordStepper
from seqlm.text import Corpus, LinearBatchIterator
from seqlm.text.normalization import Alphabet
from seqlm.text.tokenizers import Characters, SentencePiece, Words
from tests.models import build, save

LINE = "café yö 한국 tiếng café"
PAIRS = [("NFC", "NFD"), ("NFD", "NFC"), ("NFD", "NFKC")]


def vocabulary_of(line, kind):
    tokenizer = Characters() if kind == "characters" else Words()
    if kind == "subwords":
        pytest.importorskip("sentencepiece")
        tokenizer = SentencePiece.train(Counter(line.split()), 40)
    vocabulary = Vocabulary.from_word_counts(Counter(tokenizer.sentence(line)))
    vocabulary.tokenizer = tokenizer
    return vocabulary


@pytest.mark.parametrize("kind", ["words", "characters", "subwords"])
@pytest.mark.parametrize(("trained", "given"), PAIRS)
def test_every_way_of_scoring(kind, trained, given, tmp_path, command):
    own, other = normalize(trained, LINE), normalize(given, LINE)
    path = save(build(vocabulary=vocabulary_of(own, kind)), tmp_path / "model.h5")
    exact, model = seqlm.load(path, normalize_unicode=False), seqlm.load(path)
    assert model.score(other) == model.score(own) == exact.score(own) != exact.score(other)
    assert model.perplexity([other]) == exact.perplexity([own])
    assert (
        model.sample(2, prompt=other, seed=1)[0].split()[5:]
        == (exact.sample(2, prompt=own, seed=1)[0].split()[5:])
    )
    words = own.split()[0], other.split()[0]
    assert model.advance(model.start(), words[1])[1] == exact.advance(exact.start(), words[0])[1]
    assert WordStepper(model).knows(words[1]) and not WordStepper(exact).knows(words[1])
    batches = [next(LinearBatchIterator(io.StringIO(t), model.vocabulary)) for t in (own, other)]
    assert batches[0].word_ids.tolist() == batches[1].word_ids.tolist()

    (tmp_path / "text").write_text(other, "utf-8")
    arguments = "score", path, tmp_path / "text", "--output", "word-scores"
    assert ":OOV]" not in command(*arguments).out
    assert ":OOV" in command("--theanolm", *arguments).out


def test_a_word_as_it_is_written_comes_first():
    vocabulary = Vocabulary(["caf\xe9", "cafe\u0301", "x2", "x\xb2", "\ufb01n"])
    assert vocabulary.words_to_ids(["cafe\u0301", "x\xb2", "fin", "cafe"]).tolist() == [1, 3, 4, 7]
    assert "fin" in vocabulary and vocabulary.word_to_id["fin"] == 4 and 7 not in vocabulary


def test_training_text_counts_for_the_listed_word():
    corpus = Corpus(io.StringIO("cafe\u0301 caf\xe9 tea yo\u0308 y\xf6"))
    listed = Vocabulary.from_file(["caf\xe9 1", "tea 1"], "classes", corpus.words)
    listed.compute_probs(corpus.word_counts)
    assert listed.id_to_word[5:].tolist() == ["yo\u0308"]
    assert listed.membership_probs[:2] == pytest.approx([2 / 3, 1 / 3])
    assert listed.unigram_probs[5] == pytest.approx(2 / 7)
    sizes = [
        Vocabulary.from_word_counts(corpus.word_counts, normalize_unicode=on).num_words()
        for on in (True, False)
    ]
    assert sizes == [6, 8]


@given(st.text("aeé\u0301\u0323ệ한\u1112\u1161ক\u09cb\u212b "), st.sampled_from(["NFC", "NFD"]))
def test_an_alphabet_gives_its_own_text_back(text, form):
    own = normalize(form, text)
    assert {Alphabet(own).respell(normalize(f, text)) for f in ("NFC", "NFD")} == {own}


def test_a_letter_that_composition_takes_apart_is_put_together():
    assert Alphabet("\u0958a").respell("\u0915\u093ca\u0958") == "\u0958a\u0958"
