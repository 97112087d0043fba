"""Read the training and the validation text, in the tokens that the model has or will have."""

import logging
from collections.abc import Callable

from seqlm.core.errors import IncompatibleStateError
from seqlm.core.messages import HIGH_UNKNOWN_SHARE
from seqlm.scoring.totals import Coverage
from seqlm.text import Corpus, Vocabulary
from seqlm.text.tokenizers import Characters, SentencePiece, Tokenizer, Words
from seqlm.training.options import Options
from seqlm.training.progress import reading_progress

log = logging.getLogger(__name__)

_HOPELESS_SHARE = 0.9  # of unknown words; fewer may be meant, unless they have a plain cause


def read_texts(
    options: Options, stored: Vocabulary | None, check_held_out: Callable[[Corpus], None]
) -> tuple[Corpus, Corpus | None]:
    """The validation text is the shorter, so it comes first, to fail sooner."""
    tokenizer, held_out = _tokenizer(options, stored), None
    if options.validation_file is not None:
        held_out = Corpus(options.validation_file, options.encoding, tokenizer=tokenizer)
        if tokenizer:
            check_held_out(held_out)
    with reading_progress("the training set") as progress:
        corpus = Corpus(options.files, options.encoding, progress, tokenizer=tokenizer)
    if tokenizer is None:
        tokenizer = SentencePiece.train(corpus.word_counts, int(str(options.sentencepiece)))
        corpus = corpus.tokenized(tokenizer)
        if held_out is not None:
            check_held_out(held_out := held_out.tokenized(tokenizer))
    return corpus if stored is None else corpus.respelled(stored), held_out


def _tokenizer(options: Options, stored: Vocabulary | None) -> Tokenizer | None:
    """None if it is yet to be trained."""
    pieces = options.sentencepiece
    wanted: Tokenizer | None = Characters() if options.characters else Words()
    if pieces is not None:
        wanted = None if isinstance(pieces, int) else SentencePiece.from_file(pieces)
    if stored is None:
        return wanted
    own = stored.tokenizer
    # SentencePiece makes fewer pieces than it is asked for if the text has no more.
    fits = isinstance(own, SentencePiece) and isinstance(pieces, int) and len(own.pieces) <= pieces
    fits |= isinstance(own, Characters) and wanted == Characters()
    if wanted not in (own, Words()) and not fits:
        option = "--characters" if options.characters else f"--sentencepiece {pieces}"
        raise IncompatibleStateError(
            f"the stored model has other tokens ({own.kind}) than {option}"
        )
    return own


def check_texts(
    options: Options, vocabulary: Vocabulary, corpus: Corpus, held_out: Corpus | None
) -> None:
    """Refuse a text that the model would see as little but `<unk>`, and log the sizes."""
    if not options.allow_unknown:
        shortlist = Vocabulary(vocabulary.shortlist_words())
        shortlist.normalize_unicode = vocabulary.normalize_unicode
        _check_coverage(corpus, shortlist)
        if held_out is not None:
            _check_coverage(held_out.respelled(vocabulary), vocabulary)
    for name, text in (("training set", corpus), ("validation text", held_out)):
        if text is None:
            log.info("Without --validation-file, the latest weights are the model.")
            continue
        share = text.unknown_share(vocabulary)
        log.log(
            logging.WARNING if share >= HIGH_UNKNOWN_SHARE else logging.INFO,
            f"The {name} has {text.num_sentences:,} sentences and {text.num_tokens:,} tokens, "
            f"of which the network sees {share:.1%} as <unk>.",
        )


def _check_coverage(text: Corpus, known: Vocabulary) -> None:
    coverage = Coverage(text.word_counts, known.__contains__, known)
    if coverage.share > _HOPELESS_SHARE or coverage.cause():
        coverage.check(", ".join(text.names))
