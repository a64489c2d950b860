"""Scripts as users write them, for test_applications.py: applications.py NAME DEVICE FOLDER.

Each saves its results in the folder.
"""

import sys
from pathlib import Path

import torch


def yolo(device, folder):
    """Trains from random weights on squares, validates, and predicts."""
    import cv2
    import numpy as np
    from ultralytics import YOLO

    for kind in ("images", "labels"):
        (folder / kind).mkdir()
    for i in range(8):
        image = np.random.default_rng(i).integers(60, size=(64, 64, 3), dtype=np.uint8)
        image[4 * i : 4 * i + 32, 16:48] = 255
        cv2.imwrite(str(folder / f"images/{i}.png"), image)
        (folder / f"labels/{i}.txt").write_text(f"0 0.5 {(4 * i + 16) / 64} 0.5 0.5")
    (data := folder / "squares.yaml").write_text(
        f"{{path: {folder}, train: images, val: images, names: [square]}}"
    )
    torch.manual_seed(0)
    model, losses = YOLO("yolov8n.yaml"), []
    model.add_callback("on_train_batch_end", lambda trainer: losses.append(trainer.loss.item()))
    named = dict(imgsz=64, project=folder, plots=False, workers=0, batch=4, data=data)
    if device == "cuda":
        model.to("cuda")  # after which it passes the device's text around
    else:
        named["device"] = device
    model.train(epochs=2, **named)
    trainer = model.trainer
    return {
        "losses": losses,
        "scaled": trainer.amp and trainer.scaler.is_enabled(),
        "device": next(trainer.model.parameters()).is_cpu,
        "map": float(model.val(**named).box.map),
        "boxes": [
            YOLO(trainer.last)
            .predict(folder / "images/0.png", conf=0, imgsz=64, device=where)[0]
            .boxes.conf.cpu()
            for where in (device, "cpu")
        ],
    }


def trl(device, folder):
    """LoRA steps of supervised fine-tuning, and then of DPO."""
    from datasets import Dataset
    from peft import LoraConfig
    from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM
    from trl import DPOConfig, DPOTrainer, SFTConfig, SFTTrainer

    words = AutoTokenizer.from_pretrained("distilbert/distilgpt2", pad_token="<|endoftext|>")
    rows = [
        {"prompt": f"Count to {n}:", "chosen": " one" * n, "rejected": " no" * (9 - n)}
        for n in range(1, 9)
    ]
    texts = [{"text": row["prompt"] + row["chosen"]} for row in rows]
    steps = dict(max_steps=3, logging_steps=1, per_device_train_batch_size=2, learning_rate=1e-2)
    results = {}
    for kind, config, data in ((SFTTrainer, SFTConfig, texts), (DPOTrainer, DPOConfig, rows)):
        torch.manual_seed(0)
        sizes = dict(
            hidden_size=32, intermediate_size=64, num_hidden_layers=2, num_attention_heads=2
        )
        LlamaForCausalLM(LlamaConfig(vocab_size=len(words), **sizes)).save_pretrained(
            folder / "model"
        )
        trainer = kind(
            str(folder / "model"),  # by its name, for which transformers looks for kernels
            args=config(folder, bf16=False, use_cpu=device == "cpu", report_to=[], **steps),
            train_dataset=Dataset.from_list(data),
            processing_class=words,
            peft_config=LoraConfig(target_modules=["q_proj", "v_proj"], task_type="CAUSAL_LM"),
        )
        trainer.train()
        assert trainer.model.device.type == device
        logged = [row for row in trainer.state.log_history if "loss" in row]
        results[kind.__name__] = [[row["loss"], row["grad_norm"]] for row in logged]
    return results


if __name__ == "__main__":
    name, device, folder = sys.argv[1:]
    torch.save(globals()[name](device, Path(folder)), Path(folder, "results.pt"))
