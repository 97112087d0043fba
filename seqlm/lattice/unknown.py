"""How a recognizer's words are put to the model, and how those that it does not know are scored."""

from typing import Any, NamedTuple

from seqlm.lattice.options import DecodingOptions
from seqlm.scoring.words import Model, WordStepper


class WordRule(NamedTuple):
    """How a word is scored: as `fixed` if that is given, or else by the model."""

    id: int
    known: bool
    fixed: float | None

    def score(self, model_logprob: Any) -> Any:
        return model_logprob if self.fixed is None else self.fixed


class WordRules:
    """The options for case and for unknown words, applied to a model. Each job needs its own."""

    def __init__(self, model: Model, options: DecodingOptions) -> None:
        self.stepper, self.options = WordStepper(model, shortlist=options.use_shortlist), options
        self._rules: dict[str, WordRule] = {}

    def __call__(self, word: str, lattice_logprob: float | None = None) -> WordRule:
        if (rule := self._rules.get(word)) is None:
            spelling = self.spelling(word)
            known = self.stepper.knows(spelling)
            fixed = None if known else self.options.unk_penalty
            rule = self._rules[word] = WordRule(self.stepper.id_of(spelling), known, fixed)
        if self.options.unk_from_lattice and not rule.known:
            return rule._replace(fixed=lattice_logprob)
        return rule

    def spelling(self, word: str) -> str:
        return self.in_known_case(word) if self.options.fold_case else word

    def in_known_case(self, word: str) -> str:
        cases = word, word.lower(), word.upper(), word.capitalize()
        return next(filter(self.stepper.knows, cases), word)
