"""Where TheanoLM's defaults are not seqlm's.

The `theanolm` executable and `import theanolm` run seqlm's code with these values, and differ in
nothing else. A key is a command's argument, and the keyword of the Python class behind it. seqlm's
own default stands where that option is declared. A flag that is given outranks both.
"""

from typing import Any

THEANOLM_DEFAULTS: dict[str, dict[str, Any]] = {
    # `theanolm train`, and `theanolm.training`
    "train": {
        "architecture_format": "theanolm",  # unknown fields pass, and any reverse_time is true
        "unseen_count": 0.0,  # a listed word that the text lacks has probability zero in its class
        "reset_options": True,  # a resumed run takes only the learning rate from the file
        "allow_unused_options": True,  # such as --momentum with sgd
        "clip_adam": True,  # --gradient-normalization is 5 for Adam too, whatever the rate
        "allow_unknown": True,  # a text may be mostly unknown words
        "normalize_unicode": False,  # words match only as they are written
    },
    # `theanolm score`, and `theanolm.TextScorer`
    "score": {
        "allow_unknown": True,  # a text that is mostly unknown gets its perplexity
        "keep_empty_lines": False,  # a blank line has no row among the utterance scores
        "normalize_unicode": False,  # words match only as they are written
        "renormalize_hsoftmax": False,  # --exclude-unk does not share out <unk> under an hsoftmax
        "shortlist_needs_unigrams": True,  # without word frequencies, --shortlist does nothing
        "skip_impossible": True,  # a perplexity leaves out the words of probability zero
        "stream": False,  # sentences are scored apart, however the model was trained
        "subwords_in_utterances": False,  # --subwords does not change utterance scores
        "theanolm_totals": True,  # one perplexity, so called for a bidirectional model too
    },
    # `theanolm sample`, and `theanolm.TextSampler`
    "sample": {
        "normalize_unicode": False,  # the seed's words match only as they are written
    },
    # `theanolm decode`, and `theanolm.scoring.LatticeDecoder`
    "decode": {},
}
