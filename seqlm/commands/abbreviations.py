"""An abbreviation that TheanoLM took keeps its meaning, whatever flags seqlm adds."""

_LOGGING = "--log-file --log-level --profile"
_COMMON = "--debug --default-device --help"
THEANOLM_FLAGS = {
    "train": f"""
        --architecture --batch-size --cost --exclude-unk --gradient-decay-rate
        --gradient-normalization --l1-regularization --l2-regularization --learning-rate
        --log-interval --max-annealing-count --max-epochs --min-epochs --momentum --noise-dampening
        --noise-distribution --noise-sharing --num-classes --num-noise-samples
        --numerical-stability-term --optimization-method --patience --print-graph --random-seed
        --sampling --sequence-length --sqr-gradient-decay-rate --stopping-criterion --training-set
        --validation-file --validation-frequency --vocabulary --vocabulary-format --weights
        {_LOGGING} {_COMMON}
    """.split(),
    "score": f"""
        --exclude-unk --log-base --output --output-file --shortlist --subwords {_LOGGING} {_COMMON}
    """.split(),
    "sample": f"""
        --num-sentences --output-file --random-seed --seed-sequence --sentence-length {_COMMON}
    """.split(),
    "decode": f"""
        --abs-min-beam --abs-min-max-tokens --beam --job --kaldi-vocabulary --lattice-format
        --lattice-list --lattices --linear-interpolation --lm-scale --log-base --max-tokens-per-node
        --n-best --nnlm-weight --num-jobs --output --output-file --prune-relative
        --recombination-order --shortlist --unk-from-lattice --unk-penalty --wi-penalty
        {_LOGGING} {_COMMON}
    """.split(),
}


def spell_out(command: str, word: str) -> str:
    """The whole flag, if `word` begins only one of TheanoLM's."""
    name, equals, value = word.partition("=")
    meant = [flag for flag in THEANOLM_FLAGS.get(command, ()) if flag.startswith(name)]
    return meant[0] + equals + value if len(meant) == 1 else word
