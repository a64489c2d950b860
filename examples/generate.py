"""Streams text from a Llama-style model, with a KV cache and optionally 4-bit weights.

It needs `pip install transformers`, for the download and the tokenizer.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

import torch_ocl  # noqa: F401

GROUP = 32  # rows of a weight that share a scale


def pack(levels: Tensor, dim: int) -> Tensor:
    """Eight 4-bit numbers along `dim` into each int32, the first lowest."""
    parts = levels.int().unflatten(dim, (-1, 8)).unbind(dim + 1)
    return torch.stack([part << 4 * i for i, part in enumerate(parts)]).sum(0).int()


def quantize(weight: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """A [K, N] weight in GPTQ's format, by plain rounding."""
    groups = weight.float().unflatten(0, (-1, GROUP))
    low, high = groups.aminmax(dim=1, keepdim=True)
    scales = ((high - low) / 15).clamp(min=1e-8)
    zeros = (-low / scales).round().clamp(1, 15)
    levels = (groups / scales + zeros).round().clamp(0, 15).flatten(0, 1)
    owners = torch.arange(len(weight), dtype=torch.int32) // GROUP
    return pack(levels, 0), pack(zeros[:, 0] - 1, 1), scales[:, 0].to(weight.dtype), owners


class Model:
    def __init__(
        self, weights: dict[str, Tensor], config: Any, device: str, four_bits: bool
    ) -> None:
        def linear(*names: str) -> Callable[[Tensor], Tensor]:
            weight = torch.cat([weights[f"{name}_proj.weight"] for name in names])
            if not four_bits:
                return partial(F.linear, weight=weight.to(device))
            parts = [part.to(device) for part in quantize(weight.T)]
            return lambda x: torch.ops.ocl.gptq_matmul(x, *parts)

        def norm(name: str) -> Callable[[Tensor], Tensor]:
            weight = weights[f"{name}.weight"].to(device)
            return lambda x: F.rms_norm(x, weight.shape, weight, config.rms_norm_eps)

        self.config, self.size = config, config.hidden_size // config.num_attention_heads
        self.table = weights["model.embed_tokens.weight"].to(device)
        self.head = (
            self.table if config.tie_word_embeddings else weights["lm_head.weight"].to(device)
        )
        self.norm = norm("model.norm")
        self.layers = [
            (
                norm(f"{at}.input_layernorm"),
                linear(*(f"{at}.self_attn.{part}" for part in "qkv")),
                linear(f"{at}.self_attn.o"),
                norm(f"{at}.post_attention_layernorm"),
                linear(f"{at}.mlp.gate", f"{at}.mlp.up"),
                linear(f"{at}.mlp.down"),
            )
            for at in (f"model.layers.{i}" for i in range(config.num_hidden_layers))
        ]

    def generate(self, prompt: list[int], count: int) -> Iterator[int]:
        """Greedily."""
        size, heads, shared = (
            self.size,
            self.config.num_attention_heads,
            self.config.num_key_value_heads,
        )
        places = torch.arange(len(prompt) + count, device=self.table.device)
        rates = self.config.rope_parameters["rope_theta"] ** -(torch.arange(0, size, 2) / size)
        angles = places[:, None] * rates.to(places.device)
        turns = torch.cat([angles.cos(), angles.sin()], 1)
        cache = self.table.new_empty(len(self.layers), 2, 1, shared, len(places), size)
        tokens, seen = torch.tensor(prompt, device=places.device), 0
        for _ in range(count):
            x, end = self.table[tokens], seen + len(tokens)
            for (norm1, qkv, mix, norm2, widen, narrow), (keys, values) in zip(
                self.layers, cache, strict=True
            ):
                q, k, v = qkv(norm1(x)).unflatten(1, (-1, size)).split([heads, shared, shared], 1)
                q, k = torch.ops.ocl.rotary_embedding(places[seen:end], q, k, size, turns, True)
                keys[0, :, seen:end], values[0, :, seen:end] = k.transpose(0, 1), v.transpose(0, 1)
                attended = F.scaled_dot_product_attention(
                    q.transpose(0, 1)[None],
                    keys[:, :, :end],
                    values[:, :, :end],
                    is_causal=not seen,
                    enable_gqa=True,
                )
                x = x + mix(attended[0].transpose(0, 1).flatten(1))
                gate, up = widen(norm2(x)).chunk(2, 1)
                x = x + narrow(F.silu(gate) * up)
            tokens, seen = F.linear(self.norm(x[-1:]), self.head).argmax(1), end
            yield int(tokens)


def main() -> None:
    from transformers import AutoModelForCausalLM, AutoTokenizer, TextStreamer

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt", nargs="?", default="Why is the sky blue?")
    parser.add_argument(
        "--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a name or a folder"
    )
    parser.add_argument("--device", default="ocl:0")
    parser.add_argument("--dtype", default="float32", choices=["float32", "float16", "bfloat16"])
    parser.add_argument("--tokens", type=int, default=64)
    parser.add_argument(
        "--4bit", dest="four_bits", action="store_true", help="round the weights to 4 bits"
    )
    args = parser.parse_args()

    source = AutoModelForCausalLM.from_pretrained(args.model, dtype=args.dtype)
    config = source.config
    if (
        config.model_type != "llama"
        or config.rope_parameters["rope_type"] != "default"
        or config.attention_bias
    ):
        parser.error(
            f"{args.model} is not a Llama-style model with plain rotary embeddings and no biases"
        )
    words: Any = AutoTokenizer.from_pretrained(args.model)
    text = args.prompt
    if words.chat_template:
        text = words.apply_chat_template(
            [{"role": "user", "content": text}], tokenize=False, add_generation_prompt=True
        )
    model = Model(source.state_dict(), config, args.device, args.four_bits)
    printer, times = TextStreamer(words, skip_special_tokens=True), []
    for token in model.generate(words(text).input_ids, args.tokens):
        times.append(time.perf_counter())
        printer.put(torch.tensor([token]))
        if token == words.eos_token_id:
            break
    printer.end()
    if len(times) > 2:  # the first two steps compile the kernels
        print(f"{(len(times) - 2) / (times[-1] - times[1]):.1f} tokens per second")


if __name__ == "__main__":
    main()
