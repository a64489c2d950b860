"""Chat with a small instruction-tuned model on the device. It needs transformers."""

import argparse
import sys
import time
from collections.abc import Iterator
from typing import Any

import torch

import torch_ocl  # noqa: F401


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("prompts", nargs="*", metavar="PROMPT", help="without any, they are read as you type")
    add("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a name or a folder")
    add("--device", default="ocl:0")
    add("--dtype", choices=["float16", "bfloat16", "float32"], default="bfloat16")
    add("--tokens", type=int, default=256, help="the most in one answer")
    return parser.parse_args()


def typed() -> Iterator[str]:
    print("Type a question, or Ctrl-D to end.", file=sys.stderr)
    return (line.strip() for line in sys.stdin if line.strip())


def answer(model: Any, words: Any, messages: list[dict[str, str]], most: int) -> str:
    """Prints the answer as it comes, and then its speed."""
    from transformers import TextStreamer

    times = []

    class Timed(TextStreamer):
        def put(self, value: torch.Tensor) -> None:
            times.append(time.perf_counter())  # first for the prompt, and then for each token
            super().put(value)

    prompt = words.apply_chat_template(
        messages, add_generation_prompt=True, return_dict=True, return_tensors="pt"
    ).to(model.device)
    streamer = Timed(words, skip_prompt=True, skip_special_tokens=True)
    tokens = model.generate(**prompt, streamer=streamer, max_new_tokens=most, do_sample=False)
    report = f"first token after {times[1] - times[0]:.1f} s"
    if times[2:]:
        report += f", then {(len(times) - 2) / (times[-1] - times[1]):.1f} tokens a second"
    print(f"[{report}]", file=sys.stderr)
    return words.decode(tokens[0, prompt["input_ids"].size(1) :], skip_special_tokens=True)


def main() -> None:
    args = parse_arguments()
    try:
        from transformers import AutoModelForCausalLM, AutoTokenizer
    except ModuleNotFoundError:
        sys.exit("This example needs transformers: pip install transformers")

    words: Any = AutoTokenizer.from_pretrained(args.model)
    if not words.chat_template:
        sys.exit(f"{args.model} has no chat template. Choose an instruction-tuned model.")
    model: Any = AutoModelForCausalLM.from_pretrained(args.model, dtype=args.dtype)
    model.to(args.device)
    messages = []
    for prompt in args.prompts or typed():
        messages.append({"role": "user", "content": prompt})
        reply = answer(model, words, messages, args.tokens)
        messages.append({"role": "assistant", "content": reply})


if __name__ == "__main__":
    main()
