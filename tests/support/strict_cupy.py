"""A stand-in for CuPy on a CPU. As in CuPy, its arrays refuse to mix with NumPy's or to turn into them."""

import operator
import sys
from types import ModuleType, SimpleNamespace

import numpy as np
import scipy.sparse
import torch

from rrae_gpu.kernels import cpu

# What the package may use. A test checks that the real CuPy has each of these.
FUNCTIONS = """amax arange ascontiguousarray broadcast_to concatenate einsum empty eye flip isfinite maximum minimum
moveaxis ones ones_like pad sqrt stack take tanh tile where zeros""".split()  # noqa: SIM905
ATTRIBUTES = """T all any astype clip copy dtype item max mean min ndim ravel reshape shape size sum
swapaxes tolist transpose""".split()  # noqa: SIM905
SPARSE_ATTRIBUTES = ("col", "data", "diagonal", "row", "shape", "tocoo")
OPERATORS = "add sub mul truediv floordiv mod pow matmul and or xor"


def unwrap(value, accepts_host=False):
    if isinstance(value, ndarray | csr_matrix):
        return value._values
    if isinstance(value, list | tuple):
        return type(value)(unwrap(item, accepts_host) for item in value)
    is_foreign = hasattr(value, "__dlpack__") or scipy.sparse.issparse(value)
    if is_foreign and not accepts_host:
        raise TypeError(f"Unsupported type {type(value)} among device arrays")
    return value


def wrap(value):
    if scipy.sparse.issparse(value):
        return csr_matrix(value)
    return ndarray(np.asarray(value)) if isinstance(value, np.ndarray | np.generic) else value


def on_device(function):
    return lambda *arguments, **options: wrap(function(*unwrap(arguments), **options))


def forward(values, name, known):
    if name not in known:
        raise AttributeError(name)
    found = getattr(values, name)
    return on_device(found) if callable(found) else wrap(found)


class ndarray:
    __array_ufunc__ = None

    def __init__(self, values):
        self._values = values

    def __array__(self, *arguments, **options):
        raise TypeError("Implicit conversion to a NumPy array is not allowed")

    def get(self):
        return self._values.copy()

    def __getattr__(self, name):
        return forward(self._values, name, ATTRIBUTES)

    def __getitem__(self, key):
        return wrap(self._values[unwrap(key, accepts_host=True)])

    def __setitem__(self, key, value):
        self._values[unwrap(key, accepts_host=True)] = unwrap(value)

    def __dlpack__(self, **options):
        assert min(self._values.strides, default=0) >= 0, "a negative stride aborts torch"
        return self._values.__dlpack__(**options)


for name in (
    *(f"{side}{name}" for name in OPERATORS.split() for side in ("", "r", "i")),
    *("lt", "le", "gt", "ge", "eq", "ne", "neg", "abs", "invert", "len", "bool", "float", "int", "dlpack_device"),
):
    setattr(ndarray, f"__{name}__", on_device(getattr(np.ndarray, f"__{name}__")))


class csr_matrix:
    def __init__(self, source, shape=None):
        self._values = source if shape is None else scipy.sparse.csr_matrix(unwrap(source), shape=shape)

    def __getattr__(self, name):
        return forward(self._values, name, SPARSE_ATTRIBUTES)

    __matmul__, __abs__ = on_device(operator.matmul), on_device(abs)


def asarray(values, dtype=None):
    return ndarray(np.asarray(unwrap(values), dtype) if isinstance(values, ndarray) else np.array(values, dtype))


def module(name, **contents):
    made = ModuleType(name)
    vars(made).update(contents)
    return made


def install(monkeypatch):
    """Make `cuda` a working device. Kernels run through Numba on the stand-in's memory."""
    runtime = SimpleNamespace(
        getDeviceCount=lambda: 1, memGetInfo=lambda: (2**30, 2**30), getDeviceProperties=lambda _: {"name": b"stand-in"}
    )
    cupy = module(
        "cupy",
        **{name: on_device(getattr(np, name)) for name in FUNCTIONS},
        ndarray=ndarray,
        finfo=np.finfo,
        asarray=asarray,
        from_dlpack=lambda tensor: ndarray(np.from_dlpack(tensor)),
        linalg=SimpleNamespace(inv=on_device(np.linalg.inv)),
        cuda=SimpleNamespace(
            runtime=runtime,
            Device=lambda: SimpleNamespace(use=lambda: None),
            get_current_stream=lambda: SimpleNamespace(synchronize=lambda: None),
        ),
        get_default_memory_pool=lambda: SimpleNamespace(free_bytes=lambda: 0, free_all_blocks=lambda: None),
    )
    modules = [
        cupy,
        module("cupyx.scipy.sparse", csr_matrix=csr_matrix),
        module(
            "rrae_gpu.kernels.cuda",
            launch=on_device(cpu.launch),
            launch_crews=on_device(cpu.launch_crews),
            crew_size=lambda parts, designs: 2 if designs <= 2 else 1,
            near_capacity=lambda: 0,
        ),
    ]
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)  # a real GPU cannot share this memory
    for made in modules:
        monkeypatch.setitem(sys.modules, made.__name__, made)
    return cupy
