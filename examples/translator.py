"""An attention translator that starts from a checkpoint of dl4mt-tutorial (session 2 or 3).

Without --model it makes an untrained checkpoint of that layout, and learns to read numbers
backwards in French. With --model, --dictionaries and --translate it gives the original's
translations and scores, and with --corpus too it first trains on.

Stop it in any way and run it again: it goes on from its last checkpoint, and ends with the same
weights as an unbroken run. It then translates, and exports its encoder and its decoder's step.
"""

import argparse
import json
from pathlib import Path

import seqlm  # isort: skip
import aesara.tensor as at
import numpy as np

from seqlm import migrate, nn, optim

BATCH, END, UNKNOWN, START = 32, 0, 1, -1  # the ids are DL4MT's

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path, help="for the checkpoint and the exports")
parser.add_argument("--model", type=Path, help="DL4MT's model.npz")
parser.add_argument("--dictionaries", type=Path, nargs=2, metavar=("SOURCE", "TARGET"))
parser.add_argument("--corpus", type=Path, nargs=2, metavar=("SOURCE", "TARGET"))
parser.add_argument("--translate", type=Path, metavar="TEXT")
parser.add_argument("--steps", type=int, default=400, help="updates in all (default: 400)")
parser.add_argument("--save-every", type=int, default=100, metavar="STEPS")
parser.add_argument("--learning-rate", type=float, help="(default: 0.01, or 0.0001 with --model)")
options = parser.parse_args()
options.folder.mkdir(parents=True, exist_ok=True)
if not bool(options.model) == bool(options.dictionaries) == bool(options.translate):
    parser.error("--model, --dictionaries and --translate go together")
rate = options.learning_rate or (0.0001 if options.model else 0.01)


def make_stand_ins(folder: Path, word: int = 16, units: int = 32) -> None:
    """The files that DL4MT would have left, under its names for the arrays."""
    random, both = np.random.default_rng(0), 2 * units
    rows = [random.integers(6, size=random.integers(1, 6)) for _ in range(2000)]
    english, french = "one two three four five six", "un deux trois quatre cinq six"
    for name, words, order in ("en", english.split(), 1), ("fr", french.split(), -1):
        (folder / f"{name}.json").write_text(json.dumps(["eos", "UNK", *words]))
        lines = (" ".join(words[number] for number in row[::order]) + "\n" for row in rows)
        (folder / f"{name}.txt").write_text("".join(lines))
    (folder / "test.txt").write_text("one two three\nfive four\n")
    gru = {"W": (word, both), "U": (units, both), "b": both}
    gru |= {"Wx": (word, units), "Ux": (units, units), "bx": units}
    decoder = gru | {f"{name}_nl": gru[name] for name in ("U", "b", "Ux", "bx")}
    decoder |= {"Wc": (both, both), "Wcx": (both, units), "W_comb_att": (units, both)}
    decoder |= {"Wc_att": (both, both), "b_att": both, "U_att": (both, 1), "c_tt": 1}
    layers = {"encoder": gru, "encoder_r": gru, "decoder": decoder}
    dense = {"state": (both, units), "logit": (word, 8), "logit_prev": (word, word)}
    dense |= {"logit_lstm": (units, word), "logit_ctx": (both, word)}
    layers |= {f"ff_{name}": {"W": shape, "b": shape[1]} for name, shape in dense.items()}
    shapes = {f"{name}_{part}": layers[name][part] for name in layers for part in layers[name]}
    shapes |= {"Wemb": (8, word), "Wemb_dec": (8, word)}
    np.savez(folder / "dl4mt.npz", **{k: random.normal(0, 0.1, s) for k, s in shapes.items()})


if options.model is None:
    make_stand_ins(options.folder)
    options.model, options.translate = options.folder / "dl4mt.npz", options.folder / "test.txt"
    options.dictionaries = [options.folder / f"{name}.json" for name in ("en", "fr")]
    options.corpus = options.corpus or [options.folder / f"{name}.txt" for name in ("en", "fr")]

# The cells come over by themselves. The other layers are made to size, and then loaded.
params = seqlm.Parameters(seed=1)
forward, backward, decoder = (
    migrate.load_cell(options.model, name, params=params)
    for name in ("encoder", "encoder_r", "decoder")
)
shapes = {name: array.shape for name, array in migrate.read_arrays(options.model).items()}
embed_source, embed_target = (nn.Embedding(params, n, *shapes[n]) for n in ("Wemb", "Wemb_dec"))
bridge, from_state, from_context, from_word = (
    nn.Dense(params, name, *shapes[f"{name}_W"])
    for name in ("ff_state", "ff_logit_lstm", "ff_logit_ctx", "ff_logit_prev")
)
head = nn.Softmax(params, "ff_logit", *shapes["ff_logit_W"])
rename = {"^(en|de)coder_": None, "^Wemb.*": r"\g<0>/W", "_([Wb])$": r"/input/\1"}
if unused := params.load(options.model, rename, partial=True).unused:
    parser.error(f"this translator has no place for {', '.join(unused)}")

words, mask = at.lmatrix("words"), at.lmatrix("mask")  # time, batch
encoded, _ = nn.unroll(nn.BidirectionalCell(forward, backward), embed_source(words), mask=mask)
source = decoder.attention.prepare(encoded, mask)
first_state = at.tanh(bridge(nn.pool(encoded, "mean", mask)))


def embedded(previous: at.TensorVariable) -> at.TensorVariable:
    """Before the first word, the decoder reads zeros."""
    return at.switch(at.eq(previous, START)[..., None], 0, embed_target(at.maximum(previous, 0)))


def readout(outputs: at.TensorVariable, vectors: at.TensorVariable) -> at.TensorVariable:
    state, context = outputs[..., : decoder.units], outputs[..., decoder.units :]
    return at.tanh(from_state(state) + from_context(context) + from_word(vectors))


# Training takes all the steps at once.
targets, real = at.lmatrix("targets"), at.lmatrix("real")
vectors = embedded(at.concatenate([at.full_like(targets[:1], START), targets[:-1]]))
noisy = nn.VariationalDropoutCell(decoder, drop_inputs=0.1, drop_states=0.1)
outputs, _ = nn.unroll(
    noisy, vectors, mask=real, initial_state=(first_state,), source=source, training=True
)
cost = head.loss(readout(outputs, vectors), targets, weights=real)
optimizer = optim.Adam(rate, global_clipnorm=1, rate_scales={"^Wemb": 0.5})
train = seqlm.function([words, mask, targets, real], cost, updates=optimizer.updates(cost, params))

# The search takes one at a time.
previous, state = at.lvector("previous"), at.fmatrix("state")
given = nn.Source(at.ftensor3("values"), at.matrix("source_mask", "bool"), at.ftensor3("keys"))
output, (next_state,) = decoder(embedded(previous), (state,), source=given)
logprobs = head.all_logprobs(readout(output, embedded(previous)))
encode = seqlm.function([words, mask], [first_state, *source])
advance = seqlm.function([previous, state, *given], [logprobs, next_state])

source_ids, target_ids = map(migrate.read_vocabulary, options.dictionaries)
target_words = {number: word for word, number in target_ids.items()}


def read(path: Path, ids: dict[str, int], embedding: nn.Embedding) -> list[list[int]]:
    known = {word: number for word, number in ids.items() if number < embedding.vocabulary_size}
    with seqlm.text.open_text(path) as lines:
        return [[*(known.get(word, UNKNOWN) for word in line.split()), END] for line in lines]


def padded(sentences: list[list[int]]) -> list[np.ndarray]:
    lengths = [len(sentence) for sentence in sentences]
    ids = np.array([np.pad(s, (0, max(lengths) - len(s))) for s in sentences]).T
    return [ids, (np.arange(len(ids))[:, None] < lengths).astype("int64")]


checkpoint = options.folder / "checkpoint.h5"
if checkpoint.exists():
    params.set_state(checkpoint)
    optimizer.set_state(checkpoint)
if options.corpus:
    sides = map(read, options.corpus, (source_ids, target_ids), (embed_source, embed_target))
    pairs = list(zip(*sides, strict=True))
    for step in range(optimizer.iterations.get_value() + 1, options.steps + 1):
        chosen = [
            pairs[row] for row in np.random.default_rng(step).integers(len(pairs), size=BATCH)
        ]
        loss = train(*padded([pair[0] for pair in chosen]), *padded([pair[1] for pair in chosen]))
        if step % options.save_every == 0 or step == options.steps:
            with seqlm.open_state(checkpoint, "w") as file:  # replaces the old one only when whole
                params.get_state(file)
                optimizer.get_state(file)
            print(f"step {step}: loss {loss:.3f}", flush=True)

sentences = read(options.translate, source_ids, embed_source)
for first in range(0, len(sentences), BATCH):
    start, *seen = encode(*padded(sentences[first : first + BATCH]))
    beams = nn.beam_search(advance, [start], start=START, end=END, max_length=200, source=seen)
    for best, *_ in beams:
        print(f"{best.logprob:.5f}", *(target_words.get(token, "UNK") for token in best.tokens))

example = padded([[UNKNOWN, END], [END]])
print(seqlm.export(encode, options.folder / "encoder.onnx", example=example))
example = [np.array([START, UNKNOWN]), *encode(*example)]
print(seqlm.export(advance, options.folder / "decoder.onnx", example=example))
