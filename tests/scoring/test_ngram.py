"""The mix with an n-gram model, beside KenLM's own scores and the NumPy reference."""

import gzip
import math
import pickle
import unicodedata
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest

import seqlm
from seqlm import InputError
from seqlm.scoring import tune_on_text
from seqlm.text import utterance_from_line
from tests.models import SENTENCES, build, save
from tests.network.reference import word_logprobs

kenlm = pytest.importorskip("kenlm")


def bigram_model(lines):
    """Absolute discounting, in the ARPA format."""
    sentences = [utterance_from_line(line) for line in lines]
    words = Counter([*(word for sentence in sentences for word in sentence[1:]), "<unk>"])
    pairs = Counter(pair for sentence in sentences for pair in pairwise(sentence))
    alone = {word: count / words.total() for word, count in words.items()}
    unigrams, bigrams = [], []
    for first in ["<s>", *words]:
        after = {second: count for (one, second), count in pairs.items() if one == first}
        seen = {word: (count - 0.5) / sum(after.values()) for word, count in after.items()}
        backoff = (1 - sum(seen.values())) / (1 - sum(map(alone.get, seen)))
        unigrams.append(f"{math.log10(alone.get(first, 1e-99))}\t{first}\t{math.log10(backoff)}")
        bigrams += [f"{math.log10(p)}\t{first} {word}" for word, p in seen.items()]
    header = ["\\data\\", f"ngram 1={len(unigrams)}", f"ngram 2={len(bigrams)}"]
    sections = ["\n\\1-grams:", *unigrams, "\n\\2-grams:", *bigrams, "\n\\end\\\n"]
    return "\n".join(header + sections)


@pytest.fixture
def files(tmp_path):
    (arpa := tmp_path / "bigram.arpa").write_text(bigram_model([*SENTENCES[:4], "the emu ran"]))
    return save(build(), tmp_path / "model.h5"), arpa


def both_scores(arpa, line):
    network = build()
    ids = network.vocabulary.words_to_ids(utterance_from_line(line))
    by_ngram = [10**score for score, _, _ in kenlm.Model(str(arpa)).full_scores(line)]
    return np.exp(word_logprobs(network, ids)), np.array(by_ngram)


@pytest.mark.parametrize("weight", [0, 0.3, 1])
@pytest.mark.parametrize("line", ["the cat saw a log", "mat", "the yak sat"])
def test_each_word_gets_the_weighted_sum(files, weight, line):
    by_network, by_ngram = both_scores(files[1], line)
    found = seqlm.load(files[0], ngram=files[1], ngram_weight=weight).token_scores(line)
    expected = np.log((1 - weight) * by_network + weight * by_ngram)
    assert [score for _, score in found] == pytest.approx(expected, abs=1e-4)


def test_a_word_that_one_model_lacks_gets_nothing_from_it(files):
    by_network, by_ngram = both_scores(files[1], "emu rained")
    found = seqlm.load(files[0], ngram=files[1], ngram_weight=0.25).token_scores("emu rained")
    expected = np.log([0.25 * by_ngram[0], 0.75 * by_network[1]])
    assert [score for _, score in found[:2]] == pytest.approx(expected, abs=1e-4)


def test_word_by_word_the_mix_is_the_same_and_sums_to_one(files):
    model = seqlm.load(files[0], ngram=files[1])
    state = model.start()
    for word, expected in model.token_scores("the dog ran"):
        own_word = np.exp(model.advance(state, "emu")[1])
        assert np.exp(model.next_logprobs(state)).sum() + own_word == pytest.approx(1, abs=1e-4)
        state, found = model.advance(state, word)
        assert found == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: gzip.compress(text.encode()),
        lambda text: text.replace("\t", " ").encode(),
        lambda text: f"A comment, as CMU's tools write.\n\n{text}".encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    ],
)
def test_arpa_files_as_other_tools_save_them(files, tmp_path, saved):
    (other := tmp_path / "other").write_bytes(saved(files[1].read_text()))
    ours, theirs = (seqlm.load(files[0], ngram=arpa).score(SENTENCES) for arpa in (files[1], other))
    assert ours == theirs


@pytest.mark.parametrize("end", [0, 300])
def test_a_file_that_is_cut_short_is_named(files, end):
    files[1].write_text(files[1].read_text()[:end])
    with pytest.raises(InputError, match=r"bigram\.arpa"):
        seqlm.load(files[0], ngram=files[1])


def test_no_weight_beats_the_tuned_one(files):
    tuning = tune_on_text(seqlm.load(files[0], ngram=files[1]), SENTENCES)
    best = tuning.settings["ngram_weight"]
    tried = [
        seqlm.load(files[0], ngram=files[1], ngram_weight=weight).perplexity(SENTENCES)
        for weight in (best - 0.02, best, best + 0.02)
    ]
    assert min(tried) == tried[1] == pytest.approx(tuning.after)


@pytest.mark.parametrize(
    ("saved", "form"), [("latin-1", "NFC"), ("utf-8", "NFC"), ("utf-8", "NFD")]
)
def test_the_encoding_and_normal_form_of_the_words(files, tmp_path, command, saved, form):
    expected = seqlm.load(files[0], ngram=files[1]).score("the emu ran")
    text = files[1].read_text().replace("emu", unicodedata.normalize(form, "ému"))
    files[1].write_bytes(text.encode(saved))
    (tmp_path / "text").write_bytes("the ému ran".encode("latin-1"))
    options = "--ngram", files[1], "--encoding", "latin-1", "--output", "utterance-scores"
    assert float(command("score", files[0], tmp_path / "text", *options).out) == pytest.approx(
        expected
    )
    model = pickle.loads(pickle.dumps(seqlm.load(files[0], ngram=files[1], encoding="latin-1")))
    assert model.score("the ému ran") == pytest.approx(expected)


def test_samples_do_not_pass_over_the_mix_in_silence(files):
    model = seqlm.load(files[0], ngram=files[1])
    with pytest.raises(seqlm.ArgumentError, match="network_only"):
        model.sample()
    assert model.sample(seed=1, network_only=True) == seqlm.load(files[0]).sample(seed=1)


def test_a_model_in_another_letter_case_is_refused(files):
    files[1].write_text(bigram_model([line.upper() for line in SENTENCES]))
    with pytest.raises(InputError, match="its words are in upper case"):
        seqlm.load(files[0], ngram=files[1])
