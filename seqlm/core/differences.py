"""Where TheanoLM's defaults are not seqlm's.

The `theanolm` executable and `import theanolm` run seqlm's code with these values, and differ in
nothing else. A key is a command's argument, and the keyword of the Python class behind it. seqlm's
own default stands where that option is declared. A flag that is given outranks both.
"""

from typing import Any

THEANOLM_DEFAULTS: dict[str, dict[str, Any]] = {
    # `theanolm train`, and `theanolm.training`
    "train": {},
    # `theanolm score`, and `theanolm.TextScorer`
    "score": {},
    # `theanolm sample`, and `theanolm.TextSampler`
    "sample": {},
    # `theanolm decode`, and `theanolm.scoring.LatticeDecoder`
    "decode": {},
}
