"""OpenAI's own Whisper package, with random weights, against the CPU."""

import dataclasses

import pytest
import torch

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]
SOUND = ((torch.arange(32_000) / 16_000).square() * 900).sin()


@pytest.fixture
def models(tmp_path):
    import whisper

    sizes = whisper.ModelDimensions(80, 1500, 32, 2, 1, 51865, 24, 32, 2, 2)
    model = whisper.Whisper(sizes)
    torch.nn.init.normal_(model.decoder.positional_embedding)
    torch.nn.init.normal_(model.decoder.token_embedding.weight, std=0.2)
    path = str(tmp_path / "random.pt")
    torch.save({"dims": dataclasses.asdict(sizes), "model_state_dict": model.state_dict()}, path)
    return [whisper.load_model(path, device) for device in ("cpu", "ocl")]


def test_a_transcript_with_the_times_of_its_words(models):
    """The times come from the attention heads that a sparse buffer names."""

    def words(model):
        options = {"temperature": 0, "sample_len": 6, "without_timestamps": True, "fp16": False}
        result = model.transcribe(SOUND.to(model.device), word_timestamps=True, **options)
        return result["language"], [word for part in result["segments"] for word in part["words"]]

    assert models[1].alignment_heads.is_sparse and models[1].alignment_heads.is_ocl
    (language, want), got = map(words, models)
    assert want
    for word in want:
        word["probability"] = pytest.approx(word["probability"], rel=1e-3)
    assert got == (language, want)


@pytest.mark.parametrize("options", [{"fp16": False, "beam_size": 2}, {"fp16": True}], ids=str)
def test_decoding(models, options):
    import whisper

    mel = whisper.log_mel_spectrogram(whisper.pad_or_trim(SOUND))
    options = options | {"language": "en", "sample_len": 4}
    want = models[0].decode(mel, **options | {"fp16": False})
    got = models[1].decode(mel.to("ocl"), **options)
    assert got.tokens == want.tokens
    assert got.avg_logprob == pytest.approx(want.avg_logprob, rel=2e-3 if options["fp16"] else 2e-5)
