"""TheanoLM 1.3's importable interface, as adapters over seqlm."""

import os

from seqlm.compat.facades import Contents, FacadeFinder

_OURS = "seqlm.compat.theanolm"
__version__ = "1.3.2"

# Each package's modules, which all offer what the package does, and where its names are.
_PACKAGES = {
    "backend": (
        "classdistribution exceptions filetypes gpu matrixfunctions operations parameters "
        "probfunctions",
        [f"{_OURS}.backend", f"{_OURS}.operations"],
    ),
    "network": ("architecture network recurrentstate", [f"{_OURS}.network"]),
    "parsing": (
        "batchiterator functions linearbatchiterator scoringbatchiterator shufflingbatchiterator",
        [f"{_OURS}.text"],
    ),
    "scoring": (
        "kaldilattice lattice latticebatch latticedecoder rescoredlattice slflattice textscorer",
        [f"{_OURS}.lattices", f"{_OURS}.decoder", "seqlm.scoring"],
    ),
    "textsampler": ("", ["seqlm.scoring"]),
    "training": (
        "adadeltaoptimizer adagradoptimizer adamoptimizer basicoptimizer cost nesterovoptimizer "
        "rmspropnesterovoptimizer rmspropsgdoptimizer sgdoptimizer trainer",
        [f"{_OURS}.optimizers", f"{_OURS}.trainer"],
    ),
    "vocabulary": ("statistics vocabulary", [f"{_OURS}.text"]),
}
_VERSION = {"__version__": f"{_OURS}:__version__"}
_TOP_LEVEL = {
    "Architecture": f"{_OURS}.network:Architecture",
    "Network": f"{_OURS}.network:Network",
    "RecurrentState": f"{_OURS}.network:RecurrentState",
    "TextSampler": "seqlm.scoring:TextSampler",
    "TextScorer": "seqlm.scoring:TextScorer",
    "Vocabulary": "seqlm.text:Vocabulary",
    "__file__": f"{_OURS}:__file__",
}

MODULES = {
    "theanolm": Contents(picks=_TOP_LEVEL | _VERSION),
    "theanolm.version": Contents(picks=_VERSION),
    **{
        f"theanolm.{package}.{module}".rstrip("."): Contents(sources)
        for package, (modules, sources) in _PACKAGES.items()
        for module in ("", *modules.split())
    },
}


def _advice(name: str) -> str:
    name = name.lower()
    if name.startswith("theanolm.commands"):
        return "run the command, or call seqlm.commands.main(['score', ...])"
    if "layer" in name:
        return "describe layers in an architecture file, or build a model from seqlm.nn"
    if "stopper" in name:
        return "give Trainer the option 'stopping_criterion'"
    if "wordclass" in name:
        return "use Vocabulary.word_id_to_class_id and Vocabulary.get_word_prob"
    return "it is not part of TheanoLM's interface; check the spelling, or use seqlm's own classes"


def _prepare() -> None:
    from seqlm.compat.theano import flags, settings

    # A network finds the devices in THEANO_FLAGS itself, and warns if they are absent.
    given = flags.parse_flags(os.environ.get("THEANO_FLAGS", ""))
    settings.configure(skipped=given.keys() & {"device", "contexts"})


FINDER = FacadeFinder("theanolm", MODULES, _advice, _prepare)
