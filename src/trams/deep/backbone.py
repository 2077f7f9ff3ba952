"""A Hugging Face model as plain data, so that a saved model needs no hub and runs no hub code."""

import hashlib
import json
from collections import OrderedDict
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import safetensors.torch
import torch
import transformers
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from tqdm.auto import tqdm

from trams.core.errors import InputError
from trams.data.table import Table
from trams.deep.branches import Source
from trams.deep.images import Images, cells_of, holds_images, identity_of, read_image, resized
from trams.deep.network import weights_of
from trams.deep.own_modules import Texts
from trams.deep.processes import fabric_for

_BATCH_ROWS = 16
_REMEMBERED = 100_000  # vectors, so that folds and members do not encode a row again
_vectors: OrderedDict[tuple[bytes, bytes], Tensor] = OrderedDict()


@dataclass(frozen=True, eq=False)
class Backbone:
    config: str
    weights: bytes
    width: int
    tokenizer: str | None  # None for an image model
    window: int  # tokens that the model reads at once, or its images' side
    max_tokens: int
    pixel_centre: tuple[float, ...]
    pixel_spread: tuple[float, ...]

    @staticmethod
    def download(name: str, max_tokens: int) -> "Backbone":
        try:
            return replace(_download(name), max_tokens=max_tokens)
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot load the pretrained model {name!r}: {error}") from None

    def module(self) -> nn.Module:
        config = transformers.AutoConfig.for_model(**json.loads(self.config))
        with torch.random.fork_rng(devices=[]):
            model = transformers.AutoModel.from_config(config, trust_remote_code=False)  # type: ignore[no-untyped-call]
        model.float().load_state_dict(safetensors.torch.load(self.weights))
        return _Pooled(model)

    def source(self, table: Table, name: str) -> Source:
        is_other_kind = holds_images(table, name) != (self.tokenizer is None)
        if is_other_kind and any(cell is not None for cell in cells_of(table, name)):
            kind = "images" if self.tokenizer is None else "text"
            raise InputError(f"The model for {name!r} reads {kind}, which the column lacks.")
        if self.tokenizer is None:
            return Images.of(table, name, (3, self.window, self.window), self._pixels)
        return _Tokens(Texts.of(table, name), self)

    def _pixels(self, cell: Any) -> Tensor:
        image = read_image(cell)
        if image.min() < 0 or image.max() > 255:
            raise ValueError("a pretrained model needs pixels from 0 to 255, or floats from 0 to 1")
        is_fraction = getattr(getattr(cell, "dtype", None), "kind", "") == "f" and image.max() <= 1
        centre, spread = (
            torch.tensor(v).view(-1, 1, 1) for v in (self.pixel_centre, self.pixel_spread)
        )
        image = resized(image, (3, self.window, self.window)) / (1 if is_fraction else 255)
        return (image - centre) / spread

    @cached_property
    def _key(self) -> bytes:
        text = f"{self.config} {self.tokenizer} {self.window} {self.max_tokens} {self.pixel_centre}"
        return hashlib.sha256(self.weights).digest() + hashlib.sha256(text.encode()).digest()

    @torch.no_grad()
    def encode(self, table: Table, name: str) -> Tensor:
        """Each row's vector under the frozen model."""
        source: Any = self.source(table, name)
        cells = source.cells if self.tokenizer is None else source.texts.texts
        keys = [identity_of(c) if self.tokenizer is None else _digest(c) for c in cells]
        found = {key: _vectors.get((self._key, key)) for key in keys}
        new = list({key: row for row, key in enumerate(keys) if found[key] is None}.values())
        if new:
            device = fabric_for().device
            module = self.module().eval().to(device)
            new.sort(key=lambda row: len(cells[row]) if self.tokenizer else 0)  # less padding
            batches = torch.split(torch.tensor(new), _BATCH_ROWS)
            for rows in tqdm(batches, f"Encoding {name}", disable=None, leave=False, delay=2):
                vectors = module(*(part.to(device) for part in source.batch(rows))).cpu()
                for row, vector in zip(rows.tolist(), vectors, strict=True):
                    found[keys[row]] = _vectors[self._key, keys[row]] = vector
            while len(_vectors) > _REMEMBERED:
                _vectors.popitem(last=False)
        return torch.stack([found[key] for key in keys]) if keys else torch.empty(0, self.width)  # type: ignore[misc]


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="replace")).digest()


def _download(name: str) -> Backbone:
    model = transformers.AutoModel.from_pretrained(name, trust_remote_code=False).float().eval()
    config, weights = model.config.to_dict(), weights_of(model)
    config.pop("_name_or_path", None)
    stored = json.dumps(config), weights
    if model.config.is_encoder_decoder or model.main_input_name not in (
        "input_ids",
        "pixel_values",
    ):
        raise ValueError("it is not an encoder of text or of images")
    if model.main_input_name == "input_ids":
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        window = min(tokenizer.model_max_length, config.get("max_position_embeddings", 512))
        described = tokenizer.backend_tokenizer.to_str()
        return Backbone(*stored, model.config.hidden_size, described, window, 0, (), ())
    settings = transformers.ImageProcessingMixin.get_image_processor_dict(name)[0]
    size = settings.get("crop_size") or settings.get("size") or 224
    side = size if isinstance(size, int) else size.get("height") or size["shortest_edge"]
    with torch.no_grad():
        width = _Pooled(model)(torch.zeros(1, 3, side, side)).shape[1]
    centre, spread = (tuple(settings.get(key, [0.5] * 3)) for key in ("image_mean", "image_std"))
    return Backbone(*stored, width, None, side, 0, centre, spread)


class _Tokens:
    """A batch is its windows' token ids, their mask, and a matrix that adds up each row's."""

    def __init__(self, texts: Texts, backbone: Backbone) -> None:
        self.texts = texts
        self.tokenizer = Tokenizer.from_str(str(backbone.tokenizer))
        self.tokenizer.no_padding()
        self.tokenizer.no_truncation()
        n_special = self.tokenizer.num_special_tokens_to_add(False)
        self.room = min(backbone.window, backbone.max_tokens) - n_special
        self.n_windows = -(-backbone.max_tokens // backbone.window)

    def batch(self, rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        windows, owners = [], []
        encodings = self.tokenizer.encode_batch(*self.texts.batch(rows), add_special_tokens=False)
        for owner, encoding in enumerate(encodings):
            encoding.truncate(self.room)
            whole = self.tokenizer.post_process(encoding)
            for window in [whole, *whole.overflowing][: self.n_windows]:
                windows.append(torch.tensor(window.ids or [0]))
                owners.append(owner)
        ids = pad_sequence(windows, batch_first=True)
        mask = torch.arange(ids.shape[1]) < torch.tensor([len(w) for w in windows])[:, None]
        return ids, mask.long(), (torch.arange(len(rows))[:, None] == torch.tensor(owners)).float()

    def identity(self) -> bytes:
        return self.texts.identity()


class _Pooled(nn.Module):
    """The mean of a model's last outputs, over tokens, patches or pixels."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(
        self, values: Tensor, mask: Tensor | None = None, owner: Tensor | None = None
    ) -> Tensor:
        if mask is None or owner is None:
            outputs = self.model(pixel_values=values).last_hidden_state
            return outputs.mean(dim=(2, 3) if outputs.ndim == 4 else 1)
        outputs, counted = (
            self.model(input_ids=values, attention_mask=mask).last_hidden_state,
            mask.float(),
        )
        return (
            owner @ (outputs * counted[..., None]).sum(1) / (owner @ counted.sum(1, keepdim=True))
        )
