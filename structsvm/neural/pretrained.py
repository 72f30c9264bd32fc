"""Loading a model through `transformers`, and running it over batches of sentences."""

import contextlib
import functools
import inspect
import math
import os
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from llvmlite import binding

from structsvm.arrays import Array
from structsvm.core.parameters import text_digest
from structsvm.neural.pieces import pieces_of

_LEAST_HALVED = 512  # dimensions: on a smaller model, half precision gains no speed
_PROBE = ("Zoë", "did", "n't", "sell", "-LRB-", "42", "-RRB-", "old", "Ships", "en", "el", "港", ".")  # never change it
_LONGEST = 512  # pieces in a window, for a model that states no limit or a vast one
_WEIGHTS_AT_A_TIME = 1 << 22
_LOADED: deque[tuple[Any, ...]] = deque(maxlen=2)
_LOADING = threading.Lock()


def require(*packages: str) -> None:
    if missing := [name for name in packages if find_spec(name) is None]:
        raise ImportError(f'this needs {" and ".join(missing)}: in the structsvm folder, run pip install ".[encoders]"')


class Pretrained:
    """The first layers of a model. No code that comes with it is ever run."""

    def __init__(self, name: str, revision: str | None, n_layers: int | None, dtype: str, device: str) -> None:
        import torch
        import transformers

        options: dict[str, Any] = {"revision": revision, "trust_remote_code": False}
        try:
            with _quietly(transformers.logging):
                config = transformers.AutoConfig.from_pretrained(name, **options)
                depth = config.num_hidden_layers
                self.n_layers = config.num_hidden_layers = math.ceil(depth * 2 / 3) if n_layers is None else n_layers
                if self.n_layers > depth or getattr(config, "is_encoder_decoder", False):
                    cause = f"has only {depth} layers" if self.n_layers > depth else "has a decoder too"
                    raise ValueError(f"it {cause}")
                _check_supported(config, dtype, device)
                fastest = fastest_dtype(device) if config.hidden_size >= _LEAST_HALVED else "float32"
                self.dtype = fastest if dtype == "auto" else dtype
                self.tokenizer = transformers.AutoTokenizer.from_pretrained(name, **options)
                model, report = transformers.AutoModel.from_pretrained(
                    name, config=config, dtype=getattr(torch, self.dtype), output_loading_info=True, **options
                )
                if lacking := sorted(key for key in report["missing_keys"] if "pooler" not in key):
                    raise ValueError(f"its files lack the weights {lacking[0]}")
                if len(self.tokenizer) <= len(self.tokenizer.all_special_ids) or not self.tokenizer.is_fast:
                    raise ValueError("it has no tokenizer.json")
                if "attention_mask" not in inspect.signature(model.forward).parameters:
                    raise ValueError(
                        f"{config.model_type} takes no attention mask, so padding would change its vectors"
                    )
                self.model = model.to(device).eval()
                place = transformers.utils.cached_file(name, "config.json", revision=revision)
        except (OSError, ValueError, RuntimeError, AttributeError, AssertionError) as error:
            advice = (
                "" if os.path.isdir(name) else " Check the name and the connection, or give a folder with the model."
            )
            raise ValueError(
                f"cannot load the encoder {name!r}: {str(error).splitlines()[0].rstrip('.')}.{advice}"
            ) from None
        #: The commit of a model from the Hub.
        self.revision = None if os.path.isdir(name) else Path(str(place)).parent.name
        self.n_dimensions, self._lock = int(config.hidden_size), threading.Lock()
        reserved = getattr(getattr(model, "embeddings", None), "padding_idx", -1) + 1  # RoBERTa's first positions
        with _quietly(transformers.logging):
            positions = getattr(config, "max_position_embeddings", -1)
        positions = math.inf if positions < 0 else positions - reserved  # XLNet's are relative
        self.window = int(min(self.tokenizer.model_max_length, positions, _LONGEST))

    @functools.cached_property
    def probe(self) -> Array:
        """The vectors of one fixed sentence, by which to tell this model from any other."""
        return next(self.vectors([_PROBE], 1))[1].astype(np.float32)

    @functools.cached_property
    def weights_digest(self) -> str:
        """A hash of how often each value occurs among the weights, in bfloat16.

        It does not depend on `dtype`, nor on how a version of `transformers` names and arranges the weights.
        """
        import torch

        counts = np.zeros(1 << 16, np.int64)
        for name, weights in self.model.named_parameters():
            for piece in () if "pooler" in name else weights.detach().reshape(-1).split(_WEIGHTS_AT_A_TIME):
                bits = piece.to("cpu", torch.bfloat16).view(torch.int16).numpy().view(np.uint16)
                counts += np.bincount(bits, minlength=len(counts))
        return text_digest([counts.tolist()])

    @functools.cached_property
    def digest(self) -> str:
        """A hash of all that the vectors depend on."""
        with self._lock:
            tokenizer = self.tokenizer.backend_tokenizer.to_str()
        return text_digest([self.weights_digest, self.probe.tobytes(), self.dtype, self.window, tokenizer])

    def vectors(self, sentences: Sequence[Sequence[str]], batch_size: int) -> Iterator[tuple[int, Array]]:
        """Yield each sentence's number and its vectors, longest first. A batch has windows of about one length."""
        with self._lock:
            pieces = [pieces_of(self.tokenizer, words) for words in sentences]
        windows = [(index, *window) for index, each in enumerate(pieces) for window in each.windows(self.window)]
        windows.sort(key=lambda window: -len(window[1]))
        begun, at = dict[int, Array](), 0
        while at < len(windows):
            longest = len(windows[at][1])
            batch = [each for each in windows[at : at + max(1, batch_size // longest)] if len(each[1]) > 0.8 * longest]
            for (index, _, own, place), states in zip(batch, self._states([ids for _, ids, _, _ in batch])):
                means = pieces[index].means
                begun.setdefault(index, np.empty((means.shape[1], states.shape[1]), np.float32))[place] = states[own]
                if place.stop == means.shape[1]:
                    yield (
                        index,
                        (means @ begun.pop(index)).astype(np.float32 if self.dtype == "float32" else np.float16),
                    )
            at += len(batch)

    def _states(self, windows: list[Array]) -> Array:
        import torch

        mask = np.arange(len(windows[0])) < np.array(list(map(len, windows)))[:, None]
        ids = np.full(mask.shape, self.tokenizer.pad_token_id or 0)
        ids[mask] = np.concatenate(windows)
        given = (torch.as_tensor(each, dtype=torch.int64, device=self.model.device) for each in (ids, mask))
        with torch.inference_mode():
            found = self.model(**dict(zip(("input_ids", "attention_mask"), given)))
        return found.last_hidden_state.float().cpu().numpy()


def pretrained(name: str, revision: str | None, n_layers: int | None, dtype: str, device: str) -> Pretrained:
    """The last two models stay in memory. A folder is read again if its files change."""
    require("torch", "transformers")
    if not os.path.isdir(name) and (os.path.isabs(name) or name.startswith(".") or name.count("/") > 1):
        raise ValueError(f"cannot load the encoder {name!r}: there is no such folder.")
    files = sorted(Path(name).iterdir()) if os.path.isdir(name) else []
    source = name, [(each.resolve(), each.stat().st_mtime_ns) for each in files], device
    with _LOADING:
        for own, revisions, depths, dtypes, model in _LOADED:
            if own == source and revision in revisions and n_layers in depths and dtype in dtypes:
                return model
        model = Pretrained(name, revision, n_layers, dtype, device)
        # A fitted model asks for the same one by its commit, its number of layers and its dtype.
        _LOADED.append((source, (revision, model.revision), (n_layers, model.n_layers), (dtype, model.dtype), model))
        return model


def fastest_dtype(device: str) -> str:
    import torch

    if device.startswith("cuda"):
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device == "cpu" and _has_bfloat16()
    return "bfloat16" if native else "float32"


@functools.cache
def _has_bfloat16() -> bool:
    return bool(binding.get_host_cpu_features().get("avx512bf16"))


def _check_supported(config: Any, dtype: str, device: str) -> None:
    if hasattr(config, "attention_window"):
        raise ValueError(f"{config.model_type} pads every sentence to a long window, so use a model such as RoBERTa")
    if dtype == "bfloat16" and device.startswith("cuda") and fastest_dtype(device) != dtype:
        raise ValueError(f"the device {device} does not compute in bfloat16, so use dtype='float32'")


@contextlib.contextmanager
def _quietly(logging: Any) -> Iterator[None]:
    """`transformers` would list all the weights of the layers that are left out."""
    verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()
