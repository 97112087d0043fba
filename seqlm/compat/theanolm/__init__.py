"""TheanoLM 1.3's importable interface, as adapters over seqlm."""

import os

from seqlm.compat.facades import Contents, FacadeFinder, picked

_OURS = "seqlm.compat.theanolm"
__version__ = "1.3.2"

# Each package's modules, which all offer what the package does, and where its names are.
_PACKAGES = {
    "backend": (
        "classdistribution exceptions filetypes gpu matrixfunctions operations parameters",
        [f"{_OURS}.backend", f"{_OURS}.operations"],
    ),
    "network": ("architecture network recurrentstate", [f"{_OURS}.network"]),
    "parsing": (
        "batchiterator functions linearbatchiterator scoringbatchiterator shufflingbatchiterator",
        [f"{_OURS}.text"],
    ),
    "scoring": (
        "kaldilattice lattice latticebatch latticedecoder rescoredlattice slflattice textscorer",
        [f"{_OURS}.lattices", f"{_OURS}.decoder", f"{_OURS}.scoring", "seqlm.scoring"],
    ),
    "textsampler": ("", [f"{_OURS}.scoring"]),
    "training": (
        "adadeltaoptimizer adagradoptimizer adamoptimizer basicoptimizer cost nesterovoptimizer "
        "rmspropnesterovoptimizer rmspropsgdoptimizer sgdoptimizer trainer",
        [f"{_OURS}.optimizers", f"{_OURS}.trainer"],
    ),
    "vocabulary": ("statistics vocabulary wordclass", [f"{_OURS}.vocabulary", f"{_OURS}.text"]),
}
_VERSION = {"__version__": f"{_OURS}:__version__"}
_TOP_LEVEL = {
    "Architecture": f"{_OURS}.network:Architecture",
    "Network": f"{_OURS}.network:Network",
    "RecurrentState": f"{_OURS}.network:RecurrentState",
    "TextSampler": f"{_OURS}.scoring:TextSampler",
    "TextScorer": f"{_OURS}.scoring:TextScorer",
    "Vocabulary": f"{_OURS}.vocabulary:Vocabulary",
    "__file__": f"{_OURS}:__file__",
}
# Scripts import * from this module, and so get its own imports too.
_PROBABILITIES = {
    **picked(f"{_OURS}.backend", "interpolate_linear interpolate_loglinear logprob_type"),
    "numpy": "numpy",
    "theano": "theano",
}

MODULES = {
    "theanolm": Contents(picks=_TOP_LEVEL | _VERSION),
    "theanolm.backend.probfunctions": Contents(picks=_PROBABILITIES),
    "theanolm.commands": Contents(),
    "theanolm.commands.score": Contents(picks=picked(f"{_OURS}.scoring", "_merge_subwords")),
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
    return "it is not part of TheanoLM's interface; check the spelling, or use seqlm's own classes"


def _prepare() -> None:
    from seqlm.compat.theano import flags, settings

    # A network finds the devices in THEANO_FLAGS itself, and warns if they are absent.
    given = flags.parse_flags(os.environ.get("THEANO_FLAGS", ""))
    settings.configure(skipped=given.keys() & {"device", "contexts"})


FINDER = FacadeFinder("theanolm", MODULES, _advice, _prepare)
