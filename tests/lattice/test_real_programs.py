"""With Kaldi's programs, PocketSphinx, flite and KenLM's lmplz on PATH."""

import gzip
import math
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from seqlm.lattice import read_kaldi, write_kaldi
from tests import models
from tests.lattice.examples import all_paths, random_lattice, written

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
WORDS = models.WORDS[:3]
SYMBOLS = {word: n for n, word in enumerate(["<eps>", *WORDS, "#0", "<s>", "</s>"])}
LATTICES = [random_lattice(seed, WORDS, positions=3, width=1, determinized=True) for seed in (1, 2)]
OLD_LM = dict(zip([*WORDS, "</s>"], [-0.3, -0.6, -0.9, -0.9], strict=True))
# Like run.pl, this puts its arguments through a shell.
RUNNER = 'log=${2//JOB/1}; shift 2; bash -c "${*//JOB/1} 2>$log"'


def need(*programs):
    if missing := [program for program in programs if not shutil.which(program)]:
        pytest.skip(f"{missing[0]} is not on PATH")


def shell(script, **options):
    prelude = f'set -eo pipefail; PATH="{Path(sys.executable).parent}:$PATH"; '
    done = subprocess.run(["bash", "-c", prelude + script], capture_output=True, **options)
    assert done.returncode == 0, done.stderr.decode()[-2000:]
    return done


def manual_blocks(page):
    return re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.DOTALL)


@pytest.fixture
def decoded(tmp_path, monkeypatch, model):
    """A decode directory. Its graph scores are those of `LATTICES` plus the old LM's."""
    need("lattice-copy", "arpa2fst", "fstproject")
    monkeypatch.chdir(tmp_path)
    shutil.copy(model, "model.h5")
    unigrams = "".join(f"{logprob}\t{word}\t0\n" for word, logprob in OLD_LM.items())
    Path("lm.arpa").write_text(
        f"\\data\\\nngram 1=5\nngram 2=1\n\n\\1-grams:\n-99\t<s>\t0\n{unigrams}\n"
        "\\2-grams:\n-0.3\t<s> the\n\n\\end\\\n"
    )
    Path("words.txt").write_text("".join(f"{word} {n}\n" for word, n in SYMBOLS.items()))
    Path("num_jobs").write_text("1\n")
    with_ids = [
        replace(each, links=[link._replace(transitions="1_2") for link in each.links])
        for each in LATTICES
    ]
    shell(
        "arpa2fst --disambig-symbol='#0' --read-symbol-table=words.txt lm.arpa G.fst; "
        "lattice-lmrescore ark:- 'fstproject --project_type=output G.fst |' ark:- | gzip >lat.1.gz",
        input="".join(written(write_kaldi, each, SYMBOLS) for each in with_ids).encode(),
    )


def expected_paths(lattice, word_scores, weight):
    """For each sentence, its acoustic and graph scores, with a share of the old LM replaced."""
    paths = {}
    for words, acoustic, rest in all_paths(lattice):
        old = math.log(10) * sum(OLD_LM[word] for word in (*words, "</s>"))
        paths[words] = acoustic, rest + (1 - weight) * old + weight * word_scores(words).sum()
    return paths


def assert_scores(source, word_scores, weight):
    for found, lattice in zip(read_kaldi(source, SYMBOLS), LATTICES, strict=True):
        expected = expected_paths(lattice, word_scores, weight)
        assert {words: tuple(scores) for words, *scores in all_paths(found)} == {
            words: pytest.approx(scores, abs=1e-2) for words, scores in expected.items()
        }


@pytest.mark.parametrize("form", ["ark,scp", "ark,t,scp"])
@pytest.mark.parametrize("compact", ["true", "false"])
def test_every_form_that_kaldi_writes_is_read(decoded, word_scores, form, compact):
    shell(f"gzip -dc lat.1.gz | lattice-copy --write-compact={compact} ark:- {form}:a.ark,a.scp")
    for source in ("lat.1.gz", "a.ark", "a.scp"):
        assert_scores(source, word_scores, 0)


@pytest.mark.parametrize(("old_lm", "flags"), [("G.fst", ""), ("G.carpa", "--cmd 'bash runner'")])
def test_the_script_replaces_a_share_of_the_old_lm(decoded, word_scores, old_lm, flags):
    arpa = Path("lm.arpa").read_text()
    for word, number in SYMBOLS.items():
        arpa = re.sub(rf"(?<=\s){word}(?=\s)", str(number), arpa)
    Path("runner").write_text(RUNNER)
    odd = Path('it\'s a "JOB" $(dir):1')
    odd.mkdir()
    shell("arpa-to-const-arpa --bos-symbol=5 --eos-symbol=6 - G.carpa", input=arpa.encode())
    for name in (old_lm, "words.txt", "model.h5", "lat.1.gz", "num_jobs"):
        shutil.move(name, odd)
    script = f"{ROOT}/tools/rescore_kaldi.sh {flags} --weight 0.6 --prune-beam 99"
    shell(f'old=$(echo it*); bash {script} "$old" "$old/model.h5" "$old" "$old/new"')
    assert gzip.decompress((odd / "new/lat.1.gz").read_bytes()).startswith(b"utterance1 \xd6")
    assert_scores(odd / "new/lat.1.gz", word_scores, 0.6)
    assert not list(Path().glob("rescore-logs.*"))


def test_the_manual_s_n_best_pipeline_replaces_a_share_of_the_old_lm(decoded, word_scores):
    (block,) = (block for block in manual_blocks("lattices.md") if "nbest-to-linear" in block)
    lines = shell(f"{block.strip()} --output full --n-best 99").stdout.decode().splitlines()
    found = {(key, tuple(rest[2:])): float(rest[0]) for key, _, _, *rest in map(str.split, lines)}
    assert found == {
        (lattice.utterance_id, words): pytest.approx(acoustic + 10 * graph, abs=0.1)
        for lattice in LATTICES
        for words, (acoustic, graph) in expected_paths(lattice, word_scores, 0.6).items()
    }


def test_the_speech_page_runs_as_printed(tmp_path):
    pytest.importorskip("pocketsphinx")
    pytest.importorskip("kenlm")
    need("flite", "lmplz")
    _installation, *steps = manual_blocks("speech.md")
    said = shell("\n".join(steps), cwd=tmp_path).stderr.decode()
    baseline, tuned = (
        float(re.search(rf"^{name} +([\d.]+)%", said, re.MULTILINE)[1])
        for name in ("tuned, no model", "tuned")
    )
    assert tuned < baseline / 2
    assert float(re.findall(r"%WER ([\d.]+) \[", said)[-1]) < baseline
