"""Word lattices and n-best lists: their formats, the decoder, and word error rate."""

from seqlm.lattice.decoder import LatticeDecoder
from seqlm.lattice.decoding import Decoding
from seqlm.lattice.graph import Lattice, Link
from seqlm.lattice.kaldi import read_kaldi, read_kaldi_vocabulary, write_kaldi
from seqlm.lattice.options import DecodingOptions
from seqlm.lattice.slf import read_slf, write_slf
from seqlm.lattice.transcripts import Hypothesis, WordErrors, read_references, word_errors

__all__ = [
    "Decoding",
    "DecodingOptions",
    "Hypothesis",
    "Lattice",
    "LatticeDecoder",
    "Link",
    "WordErrors",
    "read_kaldi",
    "read_kaldi_vocabulary",
    "read_references",
    "read_slf",
    "word_errors",
    "write_kaldi",
    "write_slf",
]
