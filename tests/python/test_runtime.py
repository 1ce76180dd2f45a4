"""Graphs, files, scopes, devices, and sharing a process."""

import concurrent.futures
import copy
import json
import multiprocessing
import pickle
import signal
import subprocess
import sys
import threading
import weakref

import lazuli as lz
import numpy as np
import pytest


@lz.compile
def layer(x, w):
    return lz.tanh(x @ w).sum(1)


def test_graphs_are_explained_saved_and_checked(tmp_path):
    x, w = lz.ones((8, 16)), lz.ones((16, 4)) / 16
    graph = lz.Graph.of(layer, x, w)
    graph.save(tmp_path / "layer.lz")
    for same in (lz.Graph.load(tmp_path / "layer.lz"), pickle.loads(pickle.dumps(graph))):
        np.testing.assert_allclose(same(x, w)[0], [4 * np.tanh(1)] * 8)
    report = lz.explain(layer, x, w)
    assert "test_runtime.py:" in str(report) and "matmul" in report.kernels[0]["name"]
    assert report._repr_html_().startswith("<iframe") and "kernel=" in graph.after("all").text()
    assert lz.check(layer, x, w)
    p = lz.placeholder("p", 3)
    assert lz.Graph([p], [p * 2])([1.0, 2, 3])[0].tolist() == [2, 4, 6]


def test_the_profiler_saves_a_trace(tmp_path):
    with lz.Profiler() as profiler:
        lz.eval(lz.exp(lz.arange(5.0)))
    profiler.save(tmp_path / "trace.json")
    assert "kernel" in {
        span["cat"] for span in json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    }


def test_files_are_numpys(tmp_path):
    x = lz.arange(6.0).reshape(2, 3).T
    lz.save(tmp_path / "x", x)
    lz.savez_compressed(tmp_path / "both", x, out=x + 1)
    lz.save_safetensors(tmp_path / "x.safetensors", {"x": x.astype(lz.bfloat16)})
    lz.save(tmp_path / "words", lz.array(["a", "b"]))
    assert (
        np.load(tmp_path / "x.npy").tolist() == lz.load(tmp_path / "x.npy").tolist() == x.tolist()
    )
    with lz.load(tmp_path / "both.npz") as archive:
        assert archive.files == ["arr_0", "out"] and archive["out"].tolist() == (x + 1).tolist()
    brain = lz.load_safetensors(tmp_path / "x.safetensors")["x"]
    assert (brain * 2.0).dtype is lz.bfloat16 and brain.tolist() == x.tolist()
    assert lz.load(tmp_path / "words.npy").tolist() == ["a", "b"]


def test_runs_onnx_models(tmp_path):
    import onnx

    text = '<ir_version: 8, opset_import: ["": 17]> m (float[n] x) => (float[n] y) { y = Relu(x) }'
    onnx.save(onnx.parser.parse_model(text), tmp_path / "m.onnx")
    model = lz.onnx.load(tmp_path / "m.onnx")
    x = np.array([-1, 2], "f4")
    assert model.inputs == [("x", "float32", ("n",))]
    assert model(x)[0].tolist() == model.run({"x": x})["y"].tolist() == [0, 2]
    assert "1 kernel" in str(lz.explain(model.graph(x)))
    assert lz.grad(lambda a: model(a)[0].sum())(x).tolist() == [0, 1]


def test_a_models_missing_data_is_a_missing_file(tmp_path):
    import onnx

    text = (
        '<ir_version: 8, opset_import: ["": 17]> m (float[2] x) => (float[2] y) { y = Add(x, w) }'
    )
    model = onnx.parser.parse_model(text)
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(2, "f4"), "w"))
    onnx.save(
        model, tmp_path / "m.onnx", save_as_external_data=True, location="w.bin", size_threshold=0
    )
    (tmp_path / "w.bin").unlink()
    with pytest.raises(FileNotFoundError, match="the data of"):
        lz.onnx.load(tmp_path / "m.onnx")


def test_a_scope_closes_what_is_not_kept():
    total = lz.zeros(3)
    with lz.ResourceScope() as scope:
        kept, lost = scope.keep(lz.ones(3) * 2), lz.ones(3)
        total += lost
    assert (kept + total).tolist() == [3, 3, 3]
    with pytest.raises(ValueError, match="closed"):
        lost[1:].sum()


def test_arrays_stay_on_their_device():
    x = lz.arange(4.0, device="reference")
    x[1:3] = 7
    x[[0]] = 1
    y = lz.where(x > 3, 1.0, x) + lz.ones_like(x)
    assert (y.device, y.to_device("cpu").device, y.tolist()) == ("reference", "cpu", [2, 2, 2, 4])


def test_memory_passes_to_numpy_and_torch_without_a_copy():
    import torch

    x = lz.arange(6.0).reshape(2, 3) + 1
    assert (
        torch.from_dlpack(x).data_ptr()
        == np.from_dlpack(x).ctypes.data
        == np.asarray(x).ctypes.data
    )
    assert memoryview(x).shape == (2, 3) and memoryview(x).readonly
    for dtype in (torch.float32, torch.bfloat16):
        source = torch.arange(6, dtype=dtype).reshape(2, 3).T
        ours = lz.from_dlpack(source)
        source += 1
        assert torch.equal(torch.from_dlpack(ours) + 1, source)


@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.filterwarnings("ignore:.*fork")
def test_multiprocessing(method):
    x = lz.ones((300, 300))
    lz.eval(x @ x)
    with multiprocessing.get_context(method).Pool(1) as pool:
        result = pool.apply_async(lz.matmul, (x, x[::-1] * 2)).get(60)
    assert isinstance(result, lz.ndarray) and float(result[0, 0]) == 600
    assert pickle.loads(pickle.dumps(layer)) is layer and copy.deepcopy([x])[0].shape == x.shape


def test_other_threads_run_during_an_evaluation():
    ticks, done = [], threading.Event()

    def tick():
        while not done.wait(0.001):
            ticks.append(1)

    slow = lz.fori_loop(0, 3 * 10**6, lambda i, x: lz.cos(x), lz.asarray(0.0))
    thread = threading.Thread(target=tick)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(100)  # Only a call that lets go of the lock then lets the other run.
    thread.start()
    lz.eval(slow)
    count = len(ticks)
    done.set()
    sys.setswitchinterval(interval)
    assert count > 0


def test_threads_share_arrays_and_compiled_functions():
    w, rows = lz.ones((16, 4)) / 16, lz.zeros((4, 200))

    def work(k):
        for i in range(200):
            rows[k, i] = i + layer(lz.zeros((k + 1, 16)), w)[0]

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert rows.tolist() == [list(range(200))] * 4


ENDLESS = """
import lazuli as lz
start = lz.asarray([[0.5] * {size}] * {size})
endless = lambda x: lz.while_loop(lambda x: x[0, 0] < 2, lambda x: lz.tanh(x @ x), x)
pending = endless(start)
lz.eval(lz.ones(2) + 1)
try:
    print(flush=True)
    {read}
except KeyboardInterrupt:
    print(start[0, 0])
"""


@pytest.mark.parametrize(
    ("size", "read"),
    [
        (2, "lz.eval(pending)"),
        (200, "print(pending)"),
        (2, "lz.compile(lambda x: endless(x.sum() * x / 2))(start)"),
    ],
)
def test_ctrl_c_ends_a_loop(size, read):
    command = [sys.executable, "-c", ENDLESS.format(size=size, read=read)]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as child:
        try:
            child.stdout.readline()
            with pytest.raises(subprocess.TimeoutExpired):
                child.wait(1)
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=60)[0] == "0.5\n"
        finally:
            child.kill()


def test_ctrl_c_ends_a_model(tmp_path):
    import onnx

    text = """<ir_version: 8, opset_import: ["": 17]> m (float[1] x, bool go) => (float[1] y) {
        y = Loop("", go, x) <body = step (int64 i, bool c, float[1] a) => (bool d, float[1] b) {
            b = Cos(a)
            twice = Add(b, b)
            d = Less(b, twice) }> }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "m.onnx")
    run = f"lz.onnx.load({str(tmp_path / 'm.onnx')!r})(lz.ones(1, 'f4'), True)"
    test_ctrl_c_ends_a_loop(2, run)


def test_a_programs_own_handler_lets_the_work_finish():
    code = """
import lazuli as lz, os, signal, threading
signal.signal(signal.SIGINT, lambda *_: None)
done = threading.Event()
def pester():
    while not done.wait(0.001):
        os.kill(os.getpid(), signal.SIGINT)
threading.Thread(target=pester, daemon=True).start()
print(int(lz.fori_loop(0, 3 * 10**6, lambda i, x: lz.cos(x), lz.asarray(0.0)) * 100))
done.set()
os._exit(0)
"""
    assert subprocess.check_output([sys.executable, "-uc", code], text=True) == "73\n"


@pytest.mark.parametrize(
    ("name", "error"),
    [("square does not fit.npy", FileNotFoundError), ("Permission denied.npy", ValueError)],
)
def test_a_files_name_does_not_decide_the_exception(tmp_path, name, error):
    (tmp_path / "Permission denied.npy").write_bytes(b"\x93NUMPY\x01")
    with pytest.raises(error):
        lz.load_safetensors(tmp_path / name)


def test_an_array_has_weak_references():
    x = lz.ones(2)
    reference = weakref.ref(x)
    assert reference() is x
    del x
    assert reference() is None


@pytest.mark.parametrize("imports", ["lazuli, numba", "numba, lazuli"])
def test_shares_a_process_with_numba(imports):
    code = "assert numba.njit(lambda x: x + 1)(1) == lazuli.exp(lazuli.zeros(2)).sum()"
    subprocess.run([sys.executable, "-c", f"import {imports}; {code}"], check=True)


def test_the_wheel_takes_only_the_c_library_from_outside():
    code = """
import lazuli.onnx, numpy, lazuli as lz, os, sys
lz.linalg.inv(lz.eye(20))
print(*{line.split()[-1] for line in open("/proc/self/maps") if ".so" in line})
"""
    loaded = subprocess.run(
        [sys.executable, "-c", code], check=True, capture_output=True, text=True
    ).stdout.split()
    ours = [
        path
        for path in loaded
        if any(name in path for name in ("dnnl", "lazuli_", "sleef", "onnx", "LLVM"))
    ]
    assert len(ours) >= 5 and all(path.startswith(lz.__path__[0]) for path in ours), ours


def test_every_public_name_has_a_docstring():
    for module in (lz, lz.fft, lz.linalg, lz.onnx):
        for name in getattr(module, "__all__", vars(module)):
            value = getattr(module, name)
            if (
                callable(value)
                and not name.startswith("_")
                and "lazuli" in getattr(value, "__module__", "")
            ):
                assert value.__doc__, name
