"""Tiny models with random weights, for tests and for the scripts that they start."""

import torch

TOKENS = torch.arange(3, 19).view(2, 8)


def language_model(**changes):
    from transformers import LlamaConfig, LlamaForCausalLM

    torch.manual_seed(0)
    sizes = {"vocab_size": 64, "hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2}
    return LlamaForCausalLM(LlamaConfig(**sizes, num_attention_heads=2, **changes)).eval()


def with_adapter(model, **changes):
    from peft import LoraConfig, get_peft_model

    config = LoraConfig(target_modules=["q_proj", "v_proj"], init_lora_weights=False, **changes)
    return get_peft_model(model, config)


def logits(model):
    with torch.no_grad():
        return model(TOKENS.to(model.device)).logits


def trained(folder, resume=False, **options):
    """A Trainer after four steps of LoRA with dropout. It saves after the second."""
    from transformers import Trainer, TrainingArguments

    model = with_adapter(language_model(), task_type="CAUSAL_LM", lora_dropout=0.5)
    rows = [{"input_ids": row, "labels": row} for row in torch.randint(64, (8, 8))]
    steps = {"max_steps": 4, "save_steps": 2, "logging_steps": 1, "per_device_train_batch_size": 2}
    arguments = TrainingArguments(folder, learning_rate=1e-2, disable_tqdm=True, **steps, **options)
    trainer = Trainer(model, arguments, train_dataset=rows)
    trainer.train(f"{folder}/checkpoint-2" if resume else None)
    return trainer


def losses(trainer):
    return [row["loss"] for row in trainer.state.log_history if "loss" in row]


def generated_in_batches(model, **options):
    from transformers import ContinuousBatchingConfig, GenerationConfig

    results = model.generate_batch(
        TOKENS.tolist(),
        GenerationConfig(max_new_tokens=5, do_sample=False, eos_token_id=2, pad_token_id=0),
        continuous_batching_config=ContinuousBatchingConfig(max_batch_tokens=32, **options),
        progress_bar=False,
    )
    return [result.generated_tokens for result in results.values()]


def image_pipeline():
    from diffusers import DDIMPipeline, DDIMScheduler, UNet2DModel

    torch.manual_seed(0)
    blocks = {"down_block_types": ["DownBlock2D"], "up_block_types": ["UpBlock2D"]}
    unet = UNet2DModel(8, block_out_channels=[32], layers_per_block=1, **blocks)
    return DDIMPipeline(unet, DDIMScheduler())


def image(pipeline):
    seed = torch.Generator().manual_seed(0)
    return torch.tensor(pipeline(generator=seed, num_inference_steps=2, output_type="np").images)
