"""A TheanoLM user's script. Its weights come from a seed, so that no file is needed."""

import contextlib
import io
import mmap
import tempfile

import h5py
import numpy as np
import theano
from theanolm import Architecture, Network, RecurrentState, TextSampler, TextScorer, Vocabulary
from theanolm.backend import conv1d, interpolate_linear, interpolate_loglinear, l1_norm
from theanolm.parsing import LinearBatchIterator, ScoringBatchIterator, utterance_from_line
from theanolm.parsing.functions import find_sentence_starts
from theanolm.scoring import LatticeDecoder, RescoredLattice
from theanolm.scoring.kaldilattice import KaldiLattice
from theanolm.scoring.slflattice import SLFLattice
from theanolm.training import CrossEntropyCost, Trainer, create_optimizer
from theanolm.vocabulary import BigramStatistics, compute_word_counts

from report import report

floatX = theano.config.floatX
TEXT = "the cat sat\nthe dog sat down\na cat ran\nthe dog ran to the cat\n"
LAYERS = """input type=word name=words
layer type=projection name=projection input=words size=4
layer type=lstm name=hidden input=projection size=5
layer type=softmax name=output input=hidden
"""
SLF = """UTTERANCE=one
N=5 L=6
I=0 t=0
I=1 t=1
I=2 t=2
I=3 t=3
I=4 t=4
J=0 S=0 E=1 W=the a=-1 l=-0.5
J=1 S=0 E=1 W=a a=-1.2 l=-0.7
J=2 S=1 E=2 W=cat a=-2 l=-1
J=3 S=1 E=2 W=bird a=-1.5 l=-2
J=4 S=2 E=3 W=sat a=-1 l=-1
J=5 S=3 E=4 W=!NULL a=0 l=0
"""


def text_file(text):
    file = tempfile.NamedTemporaryFile("w+")
    file.write(text)
    file.seek(0)
    return file


corpus = text_file(TEXT)
counts = compute_word_counts([corpus])
vocabulary = Vocabulary.from_file(text_file("the\ncat\ndog\nsat\nran\na\n"), "words", ["down"])
vocabulary.compute_probs(counts)
report("bigrams", BigramStatistics([corpus], vocabulary).bigram_counts.toarray())
report("line starts", find_sentence_starts(TEXT.encode()))
for n, (ids, words, mask) in enumerate(ScoringBatchIterator(corpus, vocabulary, 3, 5)):
    report("batch " + str(n), ids * mask, words=words)
report(
    "mixtures",
    [float(interpolate_linear(-1, -900, 0.3)), interpolate_loglinear(-np.inf, -2, 0, 0.5)],
)

rng = np.random.RandomState(0)
signal, taps = (theano.shared(rng.randn(*s).astype(floatX)) for s in [(1, 5, 2), (2, 2, 3)])
report("conv1d", conv1d(signal, taps, 2, "same").eval())


def build(mode=None):
    architecture = Architecture.from_description(text_file(LAYERS))
    network = Network(architecture, vocabulary, mode=mode)
    rng = np.random.RandomState(1)
    for _, variable in sorted(network.get_variables().items()):
        variable.set_value(rng.normal(0, 0.5, variable.get_value().shape).astype(floatX))
    return network


network = build()
scorer = TextScorer(network, use_shortlist=True, exclude_unk=False)
report("line", float(scorer.score_line("the dog sat there", vocabulary)))
held_out = LinearBatchIterator(mmap.mmap(corpus.fileno(), 0), vocabulary, batch_size=2)
report("perplexity", float(scorer.compute_perplexity(held_out)))

cost = CrossEntropyCost(network, None, None, 0.01)
ids = vocabulary.words_to_ids(utterance_from_line("a dog ran"))[:, None]
inputs = [network.input_word_ids, network.target_class_ids, network.mask, network.is_training]
measure = theano.function(inputs, list(cost.get_tensor()), on_unused_input="ignore")
report("cost", measure(ids[:-1], ids[1:], np.ones((4, 1), "int8"), 0))

stepping = build(Network.Mode(minibatch=False))
step = theano.function(
    [stepping.input_word_ids] + stepping.recurrent_state_input,  # noqa: RUF005
    [stepping.output_probs()] + stepping.recurrent_state_output,  # noqa: RUF005
)
state = RecurrentState(stepping.recurrent_state_size)
for word in ids[:2]:
    probs, *new_state = step(word[None], *state.get())
    state.set(new_state)
report("next word", probs)
report("sample", len(TextSampler(stepping).generate(4, 2)))

options = dict.fromkeys(["wi_penalty", "unk_penalty", "beam", "recombination_order"])
options.update(nnlm_weight=0.6, lm_scale=2.0, use_shortlist=False, unk_from_lattice=False)
options.update(linear_interpolation=True, max_tokens_per_node=6, prune_extra_limit=4)
decoder = LatticeDecoder(stepping, options)
kaldi = KaldiLattice(["two", "0 1 1 1,2,3_4", "0 1 2 2,1,5", "1 0.5,0,"], ["<eps>", "cat", "dog"])
for lattice in (SLFLattice(io.StringIO(SLF)), kaldi):
    lattice.links[0].ac_logprob -= 0.25
    tokens, recombined = decoder.decode(lattice)
    scores = [[float(t.total_logprob), float(t.nn_lm_logprob), float(t.ac_logprob)] for t in tokens]
    words = [token.history_words(vocabulary) for token in tokens]
    report(lattice.utterance_id, scores, words=words, order=[n.id for n in lattice.sorted_nodes()])
    rescored = RescoredLattice(lattice, tokens, recombined, vocabulary)
    report(lattice.utterance_id + " rescored", sorted(float(k.lm_logprob) for k in rescored.links))

# One batch holds the whole corpus, so that the shuffling does not matter.
rules = {"batch_size": 4, "sequence_length": 20, "stopping_criterion": "epoch-count"}
rules.update(max_epochs=3, min_epochs=1, patience=-1, validation_frequency=1)
method = {"method": "nesterov", "learning_rate": 0.5, "momentum": 0.9, "epsilon": 1e-6}
method.update(
    weights=np.ones(1, floatX), max_gradient_norm=5, num_noise_samples=1, noise_sharing=None
)
network.set_sampling("uniform", 0.0, None)
with h5py.File(tempfile.TemporaryFile(), "w") as saved, contextlib.redirect_stdout(io.StringIO()):
    vocabulary.get_state(saved)
    trainer = Trainer(rules, vocabulary, [corpus], [])
    trainer.initialize(network, saved, create_optimizer(method, network, cost))
    trainer.train()
    network.set_state(saved)
report("trained", float(scorer.compute_perplexity(held_out)), epoch=trainer.epoch_number)
report("size", l1_norm(network.get_variables().values()).eval())
