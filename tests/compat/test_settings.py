import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqlm import InputError, SeqlmWarning
from seqlm.compat.theano.flags import parse_flags, read_flags

RC = """[global]
floatX = float32  # for the GPU
device = gpu0
compiledir_format = old-%(theano_version)s
[nvcc]
fastmath = True
[scan]
allow_gc = True
"""


@given(
    st.dictionaries(st.from_regex(r"[a-z.]+", fullmatch=True), st.text("ab,=#' ").map(str.strip))
)
def test_flags_round_trip(flags):
    assert parse_flags(",".join(f'{k}="{v}"' for k, v in flags.items())) == flags


def test_faulty_flags_are_named():
    with pytest.warns(SeqlmWarning, match="'floatX' has no value"):
        assert parse_flags("floatX, mode = Mode,") == {"mode": "Mode"}
    with pytest.raises(InputError, match="THEANO_FLAGS: No closing"):
        parse_flags("a='b")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_later_files_and_then_the_flags_win(tmp_path, monkeypatch, encoding):
    (tmp_path / "first").write_text(RC, encoding, newline="\r\n")
    (tmp_path / "second").write_text("[global]\ndevice = 'cpu'\n[scan]\nallow_gc = 0")
    monkeypatch.setenv("THEANORC", ":".join(str(tmp_path / n) for n in ("first", "no", "second")))
    monkeypatch.setenv("THEANO_FLAGS", "scan.allow_gc=1")
    assert read_flags() == {
        "floatX": "float32",
        "device": "cpu",
        "compiledir_format": "old-%(theano_version)s",
        "nvcc.fastmath": "True",
        "scan.allow_gc": "1",
    }


def test_a_faulty_file_is_named(tmp_path, monkeypatch):
    (tmp_path / "rc").write_text("floatX = float32")
    monkeypatch.setenv("THEANORC", str(tmp_path / "rc"))
    with pytest.raises(InputError, match="no section headers.*rc"):
        read_flags()


def test_settings_reach_aesara_and_a_gpu_gives_one_warning(script, tmp_path):
    (tmp_path / "theanorc").write_text(RC + f"[global]\nbase_compiledir = {tmp_path}")
    run = script(
        """
        import os
        os.environ["THEANO_FLAGS"] += ",optimizer_excluding=fusion,blas.ldflags=-lm,lib.cnmem=1"
        import aesara, theano, theano.sandbox.cuda, theano.tensor as T
        from theano import config
        theano.sandbox.cuda.use("gpu1")
        theano.shared(1.0, target="dev0")
        print(T.matrix().dtype, config.device, config.optimizer_excluding, config.blas.ldflags)
        print(config.nvcc.fastmath, config.dnn.conv.algo_fwd, config.scan.allow_gc)
        config.scan.allow_gc = False
        with theano.change_flags({"scan.allow_gc": True}, floatX="float64"):
            print(T.matrix().dtype, aesara.config.scan__allow_gc)
        print(aesara.config.scan__allow_gc, hasattr(config, "blas_flags"))
        """
    )
    assert run.stdout.splitlines() == [
        "float32 cpu fusion -lm",
        "True small True",
        "float64 True",
        "False False",
    ], run.stderr
    assert run.stderr.count("Warning: ") == 1 and "runs on the CPU" in run.stderr


def test_installing_after_aesara_applies_what_can_still_change(python):
    run = python(
        "-c",
        "import seqlm.compat, aesara; seqlm.compat.install(); import theano\n"
        "print(theano.config.floatX)",
        flags="floatX=float32,optimizer_excluding=fusion",
    )
    assert run.stdout == "float32\n" and "optimizer_excluding cannot change" in run.stderr
