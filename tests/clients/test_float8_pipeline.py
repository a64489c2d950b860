"""A diffusers pipeline whose weights are stored in float8, against the CPU."""

import pytest
import torch

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]


@pytest.mark.parametrize("storage", [torch.float8_e4m3fn, torch.float8_e5m2], ids=str)
def test_layerwise_casting(storage):
    from diffusers import AutoencoderKL, DDIMScheduler, StableDiffusionPipeline
    from diffusers import UNet2DConditionModel as UNet

    unet = UNet(
        8,
        block_out_channels=(32, 64),
        layers_per_block=1,
        down_block_types=("DownBlock2D", "CrossAttnDownBlock2D"),
        up_block_types=("CrossAttnUpBlock2D", "UpBlock2D"),
        cross_attention_dim=32,
    )
    vae, schedule = AutoencoderKL(block_out_channels=(32,)), DDIMScheduler(steps_offset=1)
    pipeline = StableDiffusionPipeline(vae, None, None, unet, schedule, None, None, None, False)
    for model in (unet, vae):
        model.enable_layerwise_casting(storage_dtype=storage, compute_dtype=torch.float32)
    wanted, unwanted = torch.randn(2, 1, 7, 32)

    def paint(device):
        return pipeline.to(device)(
            prompt_embeds=wanted,
            negative_prompt_embeds=unwanted,
            num_inference_steps=3,
            generator=torch.Generator().manual_seed(0),
            output_type="pt",
        ).images

    want, got = paint("cpu"), paint("ocl")
    weight = unet.mid_block.resnets[0].conv1.weight
    assert got.is_ocl and weight.is_ocl and weight.dtype == storage
    assert want.std() > 0.01
    torch.testing.assert_close(got.cpu(), want, rtol=1e-3, atol=1e-3)
