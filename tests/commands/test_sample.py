import pytest

from tests.models import ARCHITECTURES, build, save


@pytest.fixture
def sample(command, tmp_path):
    model = save(build(), tmp_path / "model.h5")
    return lambda *options: command("sample", model, *options).out.splitlines()


def test_ten_sentences_of_up_to_thirty_tokens_by_default(sample):
    sentences = [line.split() for line in sample()]
    assert len(sentences) == 10
    assert all(s[0] == "<s>" and (s[-1] == "</s>" or len(s) == 30) for s in sentences)


def test_the_seed_repeats_the_output(sample, tmp_path):
    assert sample("--random-seed", 1, "--output-file", tmp_path / "out") == []
    written = (tmp_path / "out").read_text().splitlines()
    assert written == sample("--random-seed", 1) != sample("--random-seed", 2)


def test_the_seed_sequence_does_not_count_towards_the_length(sample):
    lines = sample("--seed-sequence", "the cat", "--sentence-length", 2, "--num-sentences", 3)
    assert [line.split()[:-1] for line in lines] == [["<s>", "the", "cat"]] * 3


def test_the_distribution_can_be_narrowed(sample):
    assert len({*sample("--top-k", 1), *sample("--temperature", 0)}) == 1
    assert "<unk>" in " ".join(sample("--random-seed", 1, "--num-sentences", 50))
    assert "<unk>" not in " ".join(
        sample("--random-seed", 1, "--num-sentences", 50, "--exclude-unk")
    )


def test_a_bidirectional_model_is_refused(command, tmp_path):
    result = command("sample", save(build(ARCHITECTURES["bgru"]), tmp_path / "model.h5"))
    assert result.status == 1 and "bidirectional" in result.err
