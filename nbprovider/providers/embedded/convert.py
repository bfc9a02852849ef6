"""Llama-architecture safetensors to an 8-bit GGUF file, one tensor at a time. Runs in a worker."""

import json
import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import gguf
import numpy as np
from numpy.typing import NDArray

from nbprovider.errors import ConfigError
from nbprovider.events import Emit, Progress

DESCRIPTION_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja")
USE_GGUF = "Name a repository with a GGUF build of it (often the same name plus -GGUF), or a .gguf file."

_STORED_TYPES = {"BF16": "<u2", "F16": "<f2", "F32": "<f4"}
# llama.cpp's name for each way of splitting text. Any other would load, and then write nonsense.
_PRE_TOKENIZERS = {("Digits", "ByteLevel"): "smollm", ("ByteLevel",): "gpt-2"}
_Q8 = gguf.GGMLQuantizationType.Q8_0
_Q8_BLOCK = gguf.GGML_QUANT_SIZES[_Q8][0]


class _Tensor(NamedTuple):
    name: str
    shape: tuple[int, ...]
    stored_type: str
    file: Path
    offset: int

    @property
    def quantized(self) -> bool:
        return len(self.shape) == 2 and self.shape[1] % _Q8_BLOCK == 0

    def read(self) -> NDArray[np.float32]:
        values = np.fromfile(
            self.file, _STORED_TYPES[self.stored_type], math.prod(self.shape), offset=self.offset
        )
        if self.stored_type == "BF16":
            values = np.left_shift(values, 16, dtype=np.uint32).view(np.float32)
        return values.astype(np.float32, copy=False).reshape(self.shape)


class Llama:
    """Made from the small files, so that an unsupported model is refused before its weights download."""

    def __init__(self, name: str, folder: Path) -> None:
        self._name, self._folder = name, folder
        self._config = config = self._json("config.json")
        if config.get("model_type") != "llama":
            raise self._unsupported(f"its architecture is {config.get('model_type')}, not llama")
        self._rope = config.get("rope_scaling") or config.get("rope_parameters") or {}
        if self._rope.get("rope_type", self._rope.get("type", "default")) != "default":
            raise self._unsupported("it uses scaled positions")
        self._tokenizer = self._json("tokenizer.json")
        splitter = self._tokenizer.get("pre_tokenizer") or {}
        steps = tuple(step.get("type") for step in splitter.get("pretokenizers", [splitter]))
        if steps not in _PRE_TOKENIZERS:
            raise self._unsupported("its tokenizer is of another kind than SmolLM's")
        self._pre_tokenizer = _PRE_TOKENIZERS[steps]
        self._heads = config["num_attention_heads"]
        self._key_heads = config.get("num_key_value_heads", self._heads)

    def convert(self, shards: list[Path], target: Path, emit: Emit) -> None:
        emit(Progress(label := f"Converting {self._name}"))
        writer = gguf.GGUFWriter(target, "llama")
        self._describe_shape(writer)
        self._describe_vocabulary(writer)
        tensors = [tensor for shard in shards for tensor in self._tensors(shard)]
        total = 0
        for tensor in tensors:
            kind = _Q8 if tensor.quantized else gguf.GGMLQuantizationType.F32
            size = math.prod(gguf.quant_shape_to_byte_shape(tensor.shape, kind))
            writer.add_tensor_info(tensor.name, tensor.shape, np.dtype(np.float32), size, kind)
            total += size
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        done = 0
        for tensor in tensors:
            values = self._converted(tensor)
            writer.write_tensor_data(values)
            done += values.nbytes
            emit(Progress(label, done, total))
        writer.close()
        with target.open("ab") as file:
            os.fsync(file.fileno())

    def _describe_shape(self, writer: gguf.GGUFWriter) -> None:
        config = self._config
        head_size = config.get("head_dim") or config["hidden_size"] // self._heads
        writer.add_name(self._name)
        writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
        writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
        writer.add_block_count(config["num_hidden_layers"])
        writer.add_context_length(config["max_position_embeddings"])
        writer.add_embedding_length(config["hidden_size"])
        writer.add_feed_forward_length(config["intermediate_size"])
        writer.add_head_count(self._heads)
        writer.add_head_count_kv(self._key_heads)
        writer.add_key_length(head_size)
        writer.add_value_length(head_size)
        writer.add_rope_dimension_count(head_size)
        writer.add_rope_freq_base((config | self._rope).get("rope_theta", 10_000))
        writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
        writer.add_vocab_size(config["vocab_size"])

    def _describe_vocabulary(self, writer: gguf.GGUFWriter) -> None:
        size = self._config["vocab_size"]
        tokens, kinds = [f"[PAD{number}]" for number in range(size)], [gguf.TokenType.UNUSED] * size
        for text, number in self._tokenizer["model"]["vocab"].items():
            tokens[number], kinds[number] = text, gguf.TokenType.NORMAL
        for added in self._tokenizer["added_tokens"]:
            kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
            tokens[added["id"]], kinds[added["id"]] = added["content"], kind
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre(self._pre_tokenizer)
        writer.add_token_list(tokens)
        writer.add_token_types(kinds)
        gguf.SpecialVocab(self._folder, load_merges=True, n_vocab=size).add_to_gguf(writer, quiet=True)

    def _tensors(self, shard: Path) -> Iterator[_Tensor]:
        names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, self._config["num_hidden_layers"])
        with shard.open("rb") as file:
            header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
            start = file.tell()
        header.pop("__metadata__", None)
        for stored_name, entry in header.items():
            name = names.get_name(stored_name, try_suffixes=(".weight",))
            if name is None or entry["dtype"] not in _STORED_TYPES:
                raise self._unsupported(f"it has a tensor {stored_name} of type {entry['dtype']}")
            yield _Tensor(
                name, tuple(entry["shape"]), entry["dtype"], shard, start + entry["data_offsets"][0]
            )

    def _converted(self, tensor: _Tensor) -> NDArray[Any]:
        values = tensor.read()
        # Hugging Face stores the two halves of each rotary pair apart; llama.cpp wants them adjacent.
        if heads := {"attn_q": self._heads, "attn_k": self._key_heads}.get(tensor.name.split(".")[-2]):
            values = values.reshape(heads, 2, -1, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)
        return gguf.quantize(values, _Q8) if tensor.quantized else values

    def _json(self, file: str) -> dict[str, Any]:
        try:
            return dict(json.loads((self._folder / file).read_bytes()))
        except (FileNotFoundError, ValueError, TypeError):
            raise self._unsupported(f"its {file} is missing or unreadable") from None

    def _unsupported(self, reason: str) -> ConfigError:
        return ConfigError(f"Cannot convert {self._name}: {reason}.", USE_GGUF)
