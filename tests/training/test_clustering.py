"""`seqlm cluster`, against a class bigram model that is counted by hand."""

import math
import re
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest

import seqlm
from seqlm.kernels import exchange
from seqlm.training import clustering
from tests.training.project import write


def likelihood(lines, classes):
    tokens = ["</s>", *(word for line in lines for word in [*line.split(), "</s>"])]
    labels = [classes.get(word, word) for word in tokens]
    pairs, totals, counts = Counter(pairwise(labels)), Counter(labels[1:]), Counter(tokens[1:])
    return sum(
        math.log(pairs[a, b] / totals[a] * counts[word] / totals[b])
        for (a, b), word in zip(pairwise(labels), tokens[1:], strict=True)
    )


def random_lines(seed):
    random = np.random.default_rng(seed)
    words = ["<unk>", *"abcdefghijklmn"]
    return [" ".join(words[n % 15] for n in random.zipf(1.3, 6)) for _ in range(40)]


@pytest.mark.parametrize("seed", range(4))
def test_no_single_move_gains_and_numpy_agrees(seed, tmp_path, monkeypatch):
    lines = random_lines(seed)
    classes = seqlm.cluster(write(tmp_path / "text", lines), 5)
    assert set(classes.values()) == set(range(5))
    assert [word for word in classes if classes[word] == 4] == ["<unk>"]
    moves = [classes | {w: label} for w in classes if w != "<unk>" for label in range(4)]
    assert max(likelihood(lines, moved) for moved in moves) < likelihood(lines, classes) + 1e-3
    monkeypatch.setattr(clustering, "kernels_for", lambda *_: exchange)
    monkeypatch.setattr(clustering, "_CHUNK", 17)
    assert seqlm.cluster(tmp_path / "text", 5) == classes


@pytest.mark.parametrize("form", ["classes", "srilm-classes"])
def test_the_command_writes_what_training_reads(project, command, form):
    path, lines = project.folder / "classes", project.text.read_text().splitlines()
    options = "--num-classes", 4, "--output-format", form, "--output-file", path
    result = command("cluster", "--training-set", project.text, *options)
    vocabulary = seqlm.Vocabulary.from_file(path, form)
    classes = dict(zip(vocabulary.words(), vocabulary.word_id_to_class_id, strict=True))
    assert vocabulary.num_normal_classes == 4
    assert classes["cat"] == classes["fox"] != classes["purrs"] == classes["hides"]
    logged = float(re.findall(r"likelihood (\S+),", result.err)[-1])
    assert logged == pytest.approx(likelihood(lines, classes), abs=0.06)
    if form == "srilm-classes":
        share = sum("cat" in line for line in lines) / len(lines)
        assert vocabulary.get_word_prob(vocabulary.word_to_id["cat"]) == pytest.approx(share)


def test_a_vocabulary_chooses_the_words(project):
    listed = write(project.folder / "words", ["cat", "absent", "the"])
    path = project.folder / "classes"
    with pytest.warns(seqlm.SeqlmWarning, match="only 3 words"):
        classes = seqlm.cluster(
            project.text, 9, vocabulary=listed, output_file=path, output_format="srilm-classes"
        )
    assert seqlm.Vocabulary.from_file(path, "srilm-classes").membership_probs.all()
    assert classes == {"the": 0, "cat": 1, "absent": 1, "<unk>": 2}


def test_a_failure_keeps_the_old_file(project, command):
    old, tags = write(project.folder / "old", ["a 1"]), write(project.folder / "tags", ["<unk>"])
    result = command("cluster", "--training-set", tags, "--num-classes", 2, "--output-file", old)
    assert "none of the words to group" in result.err
    assert old.read_text() == "a 1\n"
