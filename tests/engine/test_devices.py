"""Names of devices, and what happens without them. `xla/` tests those that are present."""

import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

import seqlm
from seqlm.core import contexts
from seqlm.engine.devices import Preferred
from seqlm.engine.variables import devices_of


@given(st.dictionaries(st.text("dev01", min_size=1), st.sampled_from(["cpu", "cuda1", "xla:0"])))
def test_a_map_of_contexts_is_read_back(expected):
    text = "".join(f" {name} -> {device};" for name, device in expected.items())
    assert contexts.parse_contexts(text, "--contexts") == expected


@pytest.mark.parametrize("text", ["dev0", "->cuda0", "a->b->cuda0", "a->cpu;a->cpu", "cuda0->cpu"])
def test_a_bad_map_is_refused(text):
    with pytest.raises(seqlm.ArgumentError, match="^--contexts: "):
        contexts.parse_contexts(text, "--contexts")


@pytest.mark.parametrize("device", ["cuda99", "xla:99", "dev0", ["cpu", "xla:99"]])
def test_an_absent_device_that_the_caller_asks_for_is_an_error(device):
    params = seqlm.Parameters()
    with pytest.raises(seqlm.DeviceError, match=r"^W: device '.+' is absent.* \(present: cpu"):
        params.add("W", [1.0], device)
    assert not params
    with pytest.raises(seqlm.DeviceError, match="is absent"):
        seqlm.Parameters(default_device=device)


@pytest.mark.parametrize("device", [0, "", ["cpu", "cpu"], "a/b"])
def test_what_is_no_device_is_refused(device):
    with pytest.raises(seqlm.ArgumentError, match="a device"):
        seqlm.Parameters().add("W", [1.0], device)


@pytest.mark.parametrize(
    ("flags", "device"),
    [
        ("", Preferred(("dev0", "dev1"))),
        ("floatX=float32,device=cuda99", None),
        ("contexts='dev0->cuda98;dev1->cuda99'", Preferred(("dev1",))),
    ],
)
def test_an_absent_device_that_a_file_names_gives_one_warning(monkeypatch, flags, device):
    monkeypatch.setenv("THEANO_FLAGS", flags)
    params = seqlm.Parameters()
    with pytest.warns(seqlm.SeqlmWarning, match="is absent.*; using the CPU") as caught:
        variables = [params.add(path, [1.0, 2.0], device) for path in "ab"]
    assert len(caught) == 1
    assert not any(map(devices_of, variables))


def test_a_run_on_the_cpu_imports_neither_jax_nor_mpi():
    script = """if True:
        import sys, seqlm
        from seqlm.engine.devices import Preferred
        params = seqlm.Parameters(default_device="cpu")
        cost = params.add("W", [1.0], Preferred(("dev0",))).sum()
        seqlm.function([], updates=seqlm.optim.SGD(data_parallel=True).updates(cost, params))()
        print({"jax", "mpi4py"} & set(sys.modules))
    """
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).stdout == b"set()\n"
