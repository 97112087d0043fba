"""Keep the abbreviations that TheanoLM or a release took, and that later options make ambiguous."""

# For each such option, the shortest form that was accepted.
_SHORTEST = {
    "train": {
        "--architecture": "--a",
        "--checkpoint-interval": "--ch",
        "--cost": "--c",
        "--exclude-unk": "--e",
        "--learning-rate": "--le",
        "--random-seed": "--r",
        "--sequence-length": "--se",
        "--stopping-criterion": "--st",
        "--weights": "--w",
    },
    "score": {"--contexts": "--c", "--exclude-unk": "--e", "--profile": "--p"},
    "convert": {"--force": "--f"},
    "decode": {
        "--max-tokens-per-node": "--m",
        "--recombination-order": "--r",
        "--wi-penalty": "--w",
    },
}


def spell_out(command: str, word: str) -> str:
    name, equals, value = word.partition("=")
    for option, shortest in _SHORTEST.get(command, {}).items():
        if name.startswith(shortest) and option.startswith(name):
            return option + equals + value
    return word
