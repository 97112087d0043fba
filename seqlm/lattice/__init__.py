"""Word lattices and n-best lists: their formats, the decoder, and word error rate."""

from seqlm.lattice.accuracy import WordErrors, read_references, word_errors
from seqlm.lattice.decoder import LatticeDecoder
from seqlm.lattice.decoding import Decoding
from seqlm.lattice.files import read_lattices
from seqlm.lattice.graph import Lattice, Link
from seqlm.lattice.kaldi import read_kaldi
from seqlm.lattice.kaldi.entries import read_kaldi_vocabulary
from seqlm.lattice.kaldi.text import write_kaldi
from seqlm.lattice.nbest import read_kaldi_nbest, read_srilm_nbest
from seqlm.lattice.options import DecodingOptions
from seqlm.lattice.reranking import rerank
from seqlm.lattice.slf import read_slf, write_slf
from seqlm.lattice.transcripts import Hypothesis
from seqlm.lattice.tuning import Tuning, tune

__all__ = [
    "Decoding",
    "DecodingOptions",
    "Hypothesis",
    "Lattice",
    "LatticeDecoder",
    "Link",
    "Tuning",
    "WordErrors",
    "read_kaldi",
    "read_kaldi_nbest",
    "read_kaldi_vocabulary",
    "read_lattices",
    "read_references",
    "read_slf",
    "read_srilm_nbest",
    "rerank",
    "tune",
    "word_errors",
    "write_kaldi",
    "write_slf",
]
