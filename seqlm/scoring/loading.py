"""`seqlm.load`."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

from seqlm.core.atomic import StrPath
from seqlm.core.checks import check_flag, check_number
from seqlm.core.errors import ArgumentError
from seqlm.core.messages import flag
from seqlm.core.state import open_state
from seqlm.network.opening import open_predictor
from seqlm.scoring.adaptation import Adaptation
from seqlm.scoring.mixing import DEFAULT_NGRAM_WEIGHT, Mix
from seqlm.scoring.model import LanguageModel
from seqlm.scoring.ngram import Ngram
from seqlm.scoring.scorer import TextScorer

if TYPE_CHECKING:
    from seqlm.engine.devices import Device

_NEEDS = {
    "ngram": ["ngram_weight"],
    "stream": ["cache", "dynamic", "document_marker"],
    "cache": ["cache_weight", "cache_sharpness"],
    "dynamic": ["dynamic_rate", "dynamic_decay", "dynamic_steps"],
}


def load(
    path: StrPath,
    *,
    exclude_unk: bool = False,
    shortlist: bool = False,
    stream: bool = False,
    mc_samples: int | None = None,
    device: "Device" = None,
    precision: Literal["float32", "float64", "int8"] | None = None,
    ngram: StrPath | None = None,
    ngram_weight: float | None = None,
    cache: int | None = None,
    cache_weight: float | None = None,
    cache_sharpness: float | None = None,
    dynamic: bool = False,
    dynamic_rate: float | None = None,
    dynamic_decay: float | None = None,
    dynamic_steps: int | None = None,
    document_marker: str | None = None,
) -> LanguageModel:
    """Open a model of seqlm's or TheanoLM's. `seqlm score` has the same options, as flags.

    Args:
        path: The model file, which never changes.
        exclude_unk: Skip unknown words, and give the probability of `<unk>` to the others.
        shortlist: Skip unknown words, and let those outside the shortlist share `<unk>`.
        stream: Carry the state from each sentence to the next.
        mc_samples: Keep dropout on, and average each probability over so many masks.
        device: Where layers that name none run, such as "cuda0".
        precision: That of the products, by default the file's. "int8" is the fastest.
        ngram: An ARPA file or a binary file of KenLM's, to mix with.
        ngram_weight: Its share of each word's probability, 0.3 by default.
        cache: In a stream, favour the words among the last so many.
        cache_weight: The cache's share of each word's probability.
        cache_sharpness: How much it prefers words that came in states like the present one.
        dynamic: In a stream, learn from each few words once they are scored.
        dynamic_rate: The size of those steps, as a multiple of the usual one.
        dynamic_decay: How fast the weights go back to the file's.
        dynamic_steps: The words between two steps.
        document_marker: A line that starts a new document, and is not scored.
    """
    given: dict[str, Any] = {n: v for n, v in locals().items() if v is not None and v is not False}
    for needed, names in _NEEDS.items():
        for name in filter(given.__contains__, () if needed in given else names):
            raise ArgumentError(f"{flag(name)} needs {flag(needed)}")
    if mc_samples and (cache or dynamic):
        raise ArgumentError("--mc-samples goes with neither --cache nor --dynamic")
    if check_flag("dynamic", dynamic) and precision == "int8":
        raise ArgumentError("--dynamic changes the weights, so they cannot be int8")
    adaptation = Adaptation(**{n: v for n, v in given.items() if n in vars(Adaptation())})
    weight = check_number("ngram_weight", given.get("ngram_weight", DEFAULT_NGRAM_WEIGHT), 0, 1)

    with open_state(path) as state:
        predictor = open_predictor(state, exclude_unk, precision, device)
        scorer = TextScorer(predictor, shortlist, exclude_unk, stream=stream, mc_samples=mc_samples)
        mix = None if ngram is None else Mix(Ngram(ngram), weight)
        if dynamic:
            from seqlm.scoring.dynamic import Learner

            adaptation = replace(adaptation, learner=Learner(state, predictor))
    scorer.reader = replace(scorer.reader, mix=mix, whole_words=bool(mix), adaptation=adaptation)
    return LanguageModel(scorer)
