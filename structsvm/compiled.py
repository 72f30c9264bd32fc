"""The one decorator through which code is compiled."""

import contextlib
import functools
import hashlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
from llvmlite import ir
from numba.extending import intrinsic, is_jitted

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered, so that they vectorise. Infinities keep their meaning: they mark forbidden parts.
_FAST_MATH = {"reassoc", "contract", "nsz"}

if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
    raise ImportError("structsvm cannot run with NUMBA_DISABLE_JIT set, as parts of it exist only in compiled form")


def compiled(function: Function) -> Function:
    """Compile `function` at its first call, without the GIL, and cache it on disk where that is possible.

    Compiled code does not allocate: its caller passes every output and scratch array. That lets numba drop
    reference counting (`_nrt=False`), which otherwise costs more than the arithmetic of a small helper.
    """
    dispatcher = _dispatcher(function, inline=False)
    with contextlib.suppress(RuntimeError):  # no folder is writable: every process compiles for itself
        dispatcher.enable_caching()
        dispatcher.compile = functools.partial(_compile, dispatcher, dispatcher.compile)
    return dispatcher


def _compile(dispatcher: Any, compile_for: Callable[[Any], Any], signature: Any) -> Any:
    """A cache that is damaged, or has no room, costs only the time to compile."""
    for _ in range(2):  # reading it may fail, and then writing it, after which the function is in memory
        try:
            return compile_for(signature)
        except numba.NumbaError:
            raise
        except Exception:
            for path in Path(dispatcher.stats.cache_path).glob(f"*.{dispatcher.py_func.__qualname__}-*"):
                path.unlink(missing_ok=True)
    return compile_for(signature)


def inlined(function: Function) -> Function:
    """Compile a helper that only compiled code calls, into the body of each caller."""
    return _dispatcher(function, inline=True)


def _prefetch(typing_context: Any, array: Any, position: Any) -> Any:
    """Start to load the cache line at a flat position of an array. A position out of range does no harm."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address, word = builder.bitcast(builder.gep(data, [arguments[1]]), ir.IntType(8).as_pointer()), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(function, [address, word(0), word(3), word(1)])  # to read, into every level, as data

    return numba.void(array, numba.int64), generate


def _trailing_zeros(typing_context: Any, bits: Any) -> Any:
    """Return the place of an integer's lowest set bit."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(0))

    return bits(bits), generate


prefetch: Any = intrinsic(_prefetch)
trailing_zeros: Any = intrinsic(_trailing_zeros)


def _dispatcher(function: Callable[..., Any], inline: bool) -> Any:
    # numba names a cache entry after the function and watches only that function's own file.
    function.__qualname__ += "_" + _source_digest(function.__module__)
    njit: Any = numba.njit
    dispatcher = njit(
        function,
        nogil=True,
        fastmath=_FAST_MATH,
        error_model="numpy",
        forceinline=inline,
        no_cpython_wrapper=inline,
        no_cfunc_wrapper=True,
        _nrt=False,
    )
    # Otherwise a function is compiled again for each constant that it is called with.
    template = dispatcher.get_call_template
    dispatcher.get_call_template = lambda kinds, named: template(tuple(map(numba.types.unliteral, kinds)), named)
    return dispatcher


@functools.cache
def _source_digest(module_name: str) -> str:
    """Hash the source of a module and of every module whose compiled functions it imports."""
    module = sys.modules[module_name]
    helpers = {value.py_func.__module__ for value in vars(module).values() if is_jitted(value)}
    digest = hashlib.sha256(Path(__file__).read_bytes() + Path(str(module.__file__)).read_bytes())
    for helper in sorted(helpers - {module_name}):
        digest.update(_source_digest(helper).encode())
    return digest.hexdigest()[:8]
