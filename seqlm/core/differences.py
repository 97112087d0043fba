"""Where TheanoLM's defaults are not seqlm's.

The `theanolm` executable and `import theanolm` run seqlm's code with these values, and differ in
nothing else. A key is a command's argument, and the keyword of the Python class behind it. seqlm's
own default stands where that option is declared. A flag that is given outranks both.
"""

from typing import Any

THEANOLM_DEFAULTS: dict[str, dict[str, Any]] = {
    # `theanolm train`, and `theanolm.training`
    "train": {
        "recipe": "none",  # lstm300, Adagrad and annealing, for all that no flag chooses
        "architecture_format": "theanolm",  # unknown fields pass, and any reverse_time is true
        "unseen_count": 0.0,  # a listed word that the text lacks has probability zero in its class
        "reset_options": True,  # a resumed run takes only the learning rate from the file
        "allow_unused_options": True,  # such as --momentum with sgd
        "clip_adam": True,  # --gradient-normalization is 5 for Adam too, whatever the rate
        "allow_unknown": True,  # a text may be mostly unknown words
        "normalize_unicode": False,  # words match only as they are written
        "theanolm_totals": True,  # a bidirectional model's figure is called a perplexity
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
    "decode": {
        "share_unk": False,  # an unknown word gets all the probability of <unk>
        "use_shortlist": False,  # and so does a word outside the shortlist
        "default_lm_scale": 1.0,  # for a lattice that has none
        "default_tokens": 0,  # only flags prune the search
        "drop_fillers": False,  # every label is a word, as it stands
        "drop_pronunciation_marks": False,
        "fold_case": False,
        "normalize_unicode": False,
        "allow_unknown": True,  # the model may know hardly any of the words
        "strict": False,  # absent LM scores, lmscale=0, no lattices and a positive penalty pass
        "slf_dialect": "theanolm",  # no acscale=, r= or word on the first node; ! and # are null
        "missing_ids": "number",  # a lattice without an id gets its number, not its file's name
        "sentence_tags": True,  # transcripts have <s> and </s>
        "word_scores": False,  # a rescored lattice has a path's whole score on its last link
    },
}
