import copy
import json
from functools import partial

import numpy as np
import pytest
import torch
from datasets import Dataset
from helpers import ROOT, SAMPLE, json_lines, raw, tiny_bcnn
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoFeatureExtractor, AutoModelForAudioClassification, Trainer, TrainingArguments, pipeline

import hf_emotion
from hf_emotion import BcnnConfig, BcnnFeatureExtractor, BcnnForAudioClassification, Recipe
from hf_emotion.models.bcnn.configuration_bcnn import VARIANTS
from hf_emotion.models.bcnn.convolutions import pad_frames
from hf_emotion.models.bcnn.modeling_bcnn import Blstm, bilinear_pooling
from hf_emotion.models.bcnn.processing_bcnn import POWER_FLOOR, pad_features, with_deltas
from hf_emotion.training.recognition.bcnn import BcnnTraining
from hf_emotion.training.recognition.perturbation import perturb
from hf_emotion.training.recognition.recipe import PERTURBATIONS


def test_features_agree_with_numpy(speech):
    x = speech[:20_000].astype(float)
    x *= 0.05 / np.sqrt(np.mean(x**2))
    x[1:] -= 0.97 * x[:-1].copy()
    frames = np.stack([x[start + 56 : start + 456] * np.hamming(400) for start in range(0, len(x) - 511, 160)])
    corners = 700 * (10 ** (np.linspace(0, np.log10(1 + 8000 / 700), 42)) - 1)
    filters = np.stack([np.interp(np.fft.rfftfreq(512, 1 / 16_000), corners[i : i + 3], [0, 1, 0]) for i in range(40)])
    channels = [np.log(np.abs(np.fft.rfft(frames, 512)) ** 2 @ filters.T + POWER_FLOOR)]
    for _ in range(2):
        edged = np.pad(channels[-1], ((2, 2), (0, 0)), "edge")
        channels.append((edged[3:-1] - edged[1:-3] + 2 * (edged[4:] - edged[:-4])) / 10)
    ours = with_deltas(BcnnFeatureExtractor().log_mel(torch.from_numpy(speech[:20_000])))
    np.testing.assert_allclose(ours, np.stack(channels, -1), atol=2e-3)


def test_statistics_standardise_the_training_clips_and_are_saved(speech, tmp_path):
    with pytest.raises(ValueError, match="fit"):
        BcnnFeatureExtractor()(speech, 16_000)
    BcnnFeatureExtractor().fit([speech], 16_000).save_pretrained(tmp_path)
    features = AutoFeatureExtractor.from_pretrained(tmp_path)(speech, 16_000, return_tensors="np")["input_features"][0]
    np.testing.assert_allclose([features.mean(0), features.std(0) - 1], 0, atol=1e-3)


def test_bilinear_pooling_agrees_with_its_definition():
    frames = torch.randn(7, 3, 4, generator=torch.Generator().manual_seed(0)) * 10
    mean = sum(torch.outer(x, x) for x in frames.flatten(0, 1)) / 21
    roots = mean.sign() * mean.abs().sqrt()
    pooled = bilinear_pooling(*pad_frames(torch.cat([frames, torch.ones(9, 3, 4)]), [7, 9]))
    torch.testing.assert_close(pooled[0], 4 * roots / roots.norm(), atol=1e-4, rtol=0)


def test_hooks_see_every_convolution_of_a_wide_network():
    model, seen = BcnnForAudioClassification(BcnnConfig(channels=(128, 128))).eval(), []
    for block in model.encoder.blocks:
        block.conv.register_forward_hook(lambda module, *_: seen.append(module))
    model(torch.randn(1, 12, 40, 3))
    assert seen == [block.conv for block in model.encoder.blocks]


def test_the_extractor_takes_the_usual_options(speech):
    model, clips = tiny_bcnn(), [speech[:12_000], speech]
    extract = partial(model.encoder.feature_extractor, sampling_rate=16_000, return_tensors="pt")
    cut = extract(clips, max_length=16_000, truncation=True)
    assert cut["input_features"].shape == (2, 97, 40, 3)
    unmasked = extract(clips, max_length=16_000, truncation=True, return_attention_mask=False)
    assert list(unmasked) == ["input_features"]
    torch.testing.assert_close(model(**unmasked).logits, model(**cut).logits)
    padded = extract(clips[0], padding="max_length", max_length=32_000)
    assert padded["input_features"].shape == (1, 197, 40, 3)
    torch.testing.assert_close(model(**padded).logits[0], model(**cut).logits[0], atol=1e-4, rtol=0)
    ragged = extract(clips, padding=False, return_tensors=None)["input_features"]
    assert len(ragged[0]) == cut["attention_mask"][0].sum() < len(ragged[1])
    with pytest.raises(ValueError, match="needs max_length"):
        extract(clips, truncation=True)


def test_the_audio_classification_tutorial(manifest, tmp_path):
    tiny_bcnn(labels=("angry", "sad")).save_pretrained(tmp_path / "start")
    feature_extractor = AutoFeatureExtractor.from_pretrained(tmp_path / "start")
    corpus = hf_emotion.load_corpus(manifest)
    rows = [{"audio": hf_emotion.read_audio(row), "label": int(row["emotion"] == "sad")} for row in corpus]

    def preprocess(examples):
        rate = feature_extractor.sampling_rate
        return feature_extractor(examples["audio"], sampling_rate=rate, max_length=16_000, truncation=True)

    def compute_metrics(eval_pred):
        return {"accuracy": np.mean(np.argmax(eval_pred.predictions, axis=1) == eval_pred.label_ids)}

    encoded = Dataset.from_list(rows).map(preprocess, remove_columns="audio", batched=True, batch_size=5)
    label2id = {"bright": "0", "dull": "1"}
    model = AutoModelForAudioClassification.from_pretrained(
        tmp_path / "start", num_labels=2, label2id=label2id, id2label={v: k for k, v in label2id.items()}
    )
    arguments = TrainingArguments(tmp_path / "run", learning_rate=3e-3, num_train_epochs=5, use_cpu=True)
    trainer = Trainer(
        model, arguments, None, encoded, encoded, processing_class=feature_extractor, compute_metrics=compute_metrics
    )
    trainer.train()
    assert trainer.evaluate()["eval_accuracy"] > 0.9
    trainer.save_model()
    assert pipeline("audio-classification", str(tmp_path / "run"))(raw(np.array(rows[0]["audio"])))[0]["label"] == (
        "dull" if rows[0]["label"] else "bright"
    )


def test_hidden_states_tuples_and_gradient_checkpointing():
    batch = pad_features([torch.randn(n, 40, 3) for n in (36, 18)]) | {"labels": torch.tensor([0, 1])}
    model = tiny_bcnn(dropout=0.0)
    states = model(**batch, output_hidden_states=True).hidden_states
    assert [tuple(state.shape) for state in states] == [(2, 12, 20 * 16), *[(2, 4, 10 * 32)] * 3]
    torch.testing.assert_close(model(**batch, return_dict=False)[1], model(**batch).logits)
    checkpointed = copy.deepcopy(model)
    checkpointed.gradient_checkpointing_enable()
    calls = []
    checkpointed.encoder.blocks[1].conv.register_forward_pre_hook(lambda *_: calls.append(1))
    for network in (model, checkpointed):
        network.train()(**batch).loss.backward()
    assert len(calls) == 2
    torch.testing.assert_close(model.state_dict(), checkpointed.state_dict())
    torch.testing.assert_close(*([weight.grad for weight in network.parameters()] for network in (model, checkpointed)))


def test_the_lstm_is_torchs_bidirectional_one_without_padding():
    ours, theirs = Blstm(3, 4), torch.nn.LSTM(3, 2, bidirectional=True)
    back = {f"{name}_reverse": weight for name, weight in ours.back.state_dict().items()}
    theirs.load_state_dict(ours.ahead.state_dict() | back)
    frames = torch.randn(2, 9, 3)
    found = ours(frames, torch.arange(9) < torch.tensor([[9], [5]]))
    torch.testing.assert_close(found[1, :5], ours.norm(theirs(frames[1, :5])[0]), atol=1e-4, rtol=0)


def test_the_default_is_the_papers_size():
    encoder = BcnnForAudioClassification(BcnnConfig()).encoder
    shapes = [tuple(block.conv.weight.shape) for block in encoder.blocks]
    assert shapes == [(128, 3, 5, 3), (256, 128, 5, 3), (256, 256, 5, 3), (256, 256, 5, 3)]
    assert [block.pool for block in encoder.blocks] == [[1, 2], [1, 2], [1, 1], [1, 1]]
    assert (encoder.lstm.ahead.hidden_size, encoder.attention.heads) == (128, 8)


@pytest.mark.parametrize(("size", "variant"), [("paper", "multi-head"), *(("small", name) for name in VARIANTS)])
def test_padding_changes_no_score(size, variant):
    model = tiny_bcnn(size, variant)
    clips = [torch.randn(length, 40, 3) for length in (33, 7, 50, 21, 8, 9, 10, 11, 42, 12)]
    batch = pad_features(clips)
    batch["input_features"][batch["attention_mask"] == 0] = 99
    alone = torch.cat([model(clip[None]).logits for clip in clips])
    torch.testing.assert_close(model(**batch).logits, alone, atol=1e-4, rtol=0)
    assert alone.std(0).min() > 1e-3


def test_the_residual_layers_and_the_lstm_exclude_each_other():
    with pytest.raises(ValueError, match="place of the LSTM"):
        BcnnConfig(residual_layers=2)


@pytest.mark.parametrize("variant", ["multi-head", "residual"])
def test_padding_stays_out_of_training_and_every_weight_learns(variant):
    model = tiny_bcnn(variant=variant, dropout=0.0).train()
    batch = pad_features([torch.randn(n, 40, 3) for n in (30, 17)])
    longer = {name: torch.cat([value, torch.zeros_like(value)], 1) for name, value in batch.items()}
    losses = [model(**inputs, labels=torch.tensor([0, 1])).loss for inputs in (batch, longer)]
    torch.testing.assert_close(*losses)
    losses[0].backward()
    assert all(weight.grad.abs().max() > 0 for weight in model.parameters())


def test_attention_weights_skip_padding_and_can_be_plotted(tmp_path):
    model = tiny_bcnn()
    batch = pad_features([torch.randn(n, 40, 3) for n in (90, 36)])
    (weights,) = model(**batch, output_attentions=True).attentions
    assert weights.shape == (2, 8, 42, 42)
    torch.testing.assert_close(weights[1, :, :36, :36].sum(-1), torch.ones(8, 36))
    assert not weights[1, :, 36:].any()
    hf_emotion.plot_attention(model, SAMPLE, tmp_path / "attention.svg")
    assert "mel band" in (tmp_path / "attention.svg").read_text()
    with pytest.raises(ValueError, match="no attention"):
        tiny_bcnn(variant="blstm")(**batch, output_attentions=True)


def test_both_pipelines_load_it_and_follow_the_input_rules(speech, tmp_path):
    tiny_bcnn().save_pretrained(tmp_path)
    ours, clip = pipeline("speech-emotion-recognition", tmp_path), speech[:40_000]
    scores = ours(raw(clip))["scores"]
    stock = pipeline("audio-classification", str(tmp_path))(raw(clip))
    assert {row["label"]: row["score"] for row in stock} == pytest.approx(scores, abs=1e-4)
    for result in ours([raw(clip / 10), raw(np.pad(clip, (16_000, 0))), raw(clip)], batch_size=3):
        assert result["scores"] == pytest.approx(scores, abs=1e-4)
    assert ours(raw(0 * clip))["label"] is None
    with pytest.raises(ValueError, match="int8 is for pretrained"):
        pipeline("speech-emotion-recognition", tmp_path, precision="int8")
    (tmp_path / "preprocessor_config.json").unlink()
    with pytest.raises(ValueError, match="no feature statistics"):
        pipeline("speech-emotion-recognition", tmp_path)(raw(clip))


@given(st.integers(7, 400), st.integers(0, 99))
def test_perturbing_leaves_the_cached_spectrogram_alone(length, seed):
    torch.manual_seed(seed)
    log_mel = torch.randn(length, 40)
    before = log_mel.clone()
    for kinds in (PERTURBATIONS, ["crop", "mask"]):
        changed = perturb(log_mel, kinds)
        assert changed.isfinite().all()
        assert len(changed) >= 4
    assert log_mel.equal(before)


def test_train_evaluate_and_predict_take_it(cli, manifest, tmp_path):
    flags = "--architecture", "bcnn", "--epochs", 12, "--batch-size", 8, "--augment", 1, "--perturb", "crop", "mask"
    status, out, _ = cli("train", manifest, "-o", tmp_path, "--json", *flags)
    assert status == 0
    assert json.loads(out)["uar"] > 0.8
    assert isinstance(AutoModelForAudioClassification.from_pretrained(tmp_path), BcnnForAudioClassification)
    assert json.loads(cli("evaluate", tmp_path, manifest, "--json")[1])["uar"] > 0.8
    clips = [manifest.with_name(f"0_0_{emotion}.wav") for emotion in ("angry", "sad")]
    angry, sad = json_lines(cli("predict", *clips, "--model", tmp_path, "--json")[1])
    assert (angry["label"], sad["label"]) == ("angry", "sad")
    assert angry["arousal"] > sad["arousal"] + 0.2  # they were rated 0.8 and 0.2


def test_the_papers_protocol_keeps_three_sets_of_speakers_apart(cli, manifest, tmp_path, monkeypatch):
    seen, trainer = [], BcnnTraining.trainer

    def watched(self, rows, validation, checkpoints):
        if len(seen) == 7:
            seen.append(None)
            raise KeyboardInterrupt
        seen.append((self.recipe.seed, *(set(self.corpus.select(part)["speaker"]) for part in (rows, validation))))
        return trainer(self, rows, validation, checkpoints)

    monkeypatch.setattr(BcnnTraining, "trainer", watched)
    config = ROOT / "examples/configs/bcnn_emodb.yaml"
    flags = "--config", config, "--preset", "small", "--epochs", 1, "--repeats", 2, "-o", tmp_path, "--json"
    assert cli("crossval", manifest, *flags)[0] == 130
    *folds, scores = json_lines(cli("crossval", manifest, *flags)[1])
    seen.remove(None)
    everyone = {f"s{number}" for number in range(6)}
    assert len(seen) == 12  # none was trained twice
    for fold, (seed, train, validation) in zip(folds, seen, strict=True):
        assert (fold["seed"], len(validation), train | validation) == (seed, 1, everyone - {fold["fold"]})
        assert not train & validation
    assert (scores["clips"], scores["repeats"], set(scores["fold_uar"])) == (36, 2, everyone)
    assert scores["mean_fold_uar"] == pytest.approx(np.mean([fold["uar"] for fold in folds]))
    assert (tmp_path / "confusion.png").exists()


def test_the_papers_rate_falls_by_one_percent_an_epoch(manifest, tmp_path):
    training = BcnnTraining(hf_emotion.load_corpus(manifest), Recipe("bcnn", decay="exponential", epochs=3))
    trainer = training.trainer(np.arange(30), np.arange(30, 36), tmp_path)
    trainer.train()
    assert trainer.lr_scheduler.get_last_lr()[0] == pytest.approx(5e-3 * 0.99**3)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("architecture: bcnn\nvariant: big", "multi-head"),
        ("architecture: bcnn\ntuning: lora", "for the architecture encoder"),
        ("preset: paper", "for the architecture bcnn"),
        ("architecture: bcnn\nperturb: [echo]", "warp"),
        ("epoch: 3", "epochs"),
        ("- a list", "should hold"),
        ("a: !!python/object:os.PathLike {}", "not valid YAML"),
    ],
)
def test_a_bad_setting_is_named(cli, manifest, tmp_path, settings, message):
    (tmp_path / "c.yaml").write_text(settings)
    status, _, err = cli("crossval", manifest, "--config", tmp_path / "c.yaml")
    assert status == 1
    assert message in err
