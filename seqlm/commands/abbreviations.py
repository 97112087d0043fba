"""Keep the abbreviations that work in TheanoLM, and that seqlm's own options make ambiguous."""

# For each such option, the shortest form that TheanoLM accepts.
_SHORTEST = {
    "train": {
        "--architecture": "--a",
        "--cost": "--c",
        "--exclude-unk": "--e",
        "--learning-rate": "--le",
        "--random-seed": "--r",
        "--sequence-length": "--se",
        "--stopping-criterion": "--st",
        "--weights": "--w",
    },
    "score": {"--exclude-unk": "--e"},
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
