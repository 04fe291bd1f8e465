import json
import shutil

import numpy as np
import pytest
import torch
from helpers import CONVOLVED, SAMPLE, json_lines, raw, tiny_bcnn
from hypothesis import given
from hypothesis import strategies as st
from transformers import Wav2Vec2Config, Wav2Vec2FeatureExtractor, Wav2Vec2ForSequenceClassification, pipeline

from hf_emotion import DistillationRecipe, Recipe, distill_recognizer, load_corpus, load_recognizer, train_recognizer
from hf_emotion.corpora.splits import with_column
from hf_emotion.features.recognition import FeatureCache
from hf_emotion.training.recognition.muon import Muon, orthogonalize
from hf_emotion.training.recognition.student import MAX_REPEATS, Lesson, Lessons, Student, Targets

QUICK = DistillationRecipe(preset="small", epochs=1, augment=0)


@given(st.integers(2, 40), st.integers(2, 40), st.integers(0, 99))
def test_orthogonalising_keeps_the_directions_and_evens_out_their_lengths(rows, columns, seed):
    random = torch.randn(rows, columns, generator=torch.Generator().manual_seed(seed))
    left, _, right = torch.linalg.svd(random, full_matrices=False)
    found = left.T @ orthogonalize(left * torch.logspace(0, -1.5, len(right)) @ right) @ right.T
    torch.testing.assert_close(found, found.diagonal().diag(), atol=1e-2, rtol=0)
    assert 0.6 < found.diagonal().min() < found.diagonal().max() + 1e-6 < 1.3


def test_muon_fits_kernels_and_biases():
    torch.manual_seed(0)
    wanted, layer, inputs = torch.nn.Conv1d(4, 16, 3), torch.nn.Conv1d(4, 16, 3), torch.randn(8, 4, 20)
    optimizer = Muon(layer.parameters(), 0.05, 0.0)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, 200)
    for _ in range(200):
        optimizer.zero_grad()
        (layer(inputs) - wanted(inputs).detach()).square().mean().backward()
        optimizer.step()
        schedule.step()
    torch.testing.assert_close(layer.state_dict(), wanted.state_dict(), atol=0.01, rtol=0)


def test_the_student_hears_the_windows_that_the_teacher_scored(tmp_path):
    encoder = tiny_bcnn().encoder
    cache = FeatureCache(encoder, folder=tmp_path)
    for _ in ("computed", "cached"):
        [copies] = cache.features([SAMPLE], 2, keep=torch.from_numpy)
        for clip in copies:
            np.testing.assert_allclose(encoder(clip.kept).detach(), clip.features, atol=1e-4)


@pytest.mark.parametrize("has_baseline", [False, True])
def test_a_student_that_meets_its_targets_gives_the_teachers_results(has_baseline):
    teacher = load_recognizer("default-tiny") if has_baseline else tiny_bcnn(ratings=["arousal"])
    features = torch.randn(600, teacher.config.embedding_size, generator=torch.Generator().manual_seed(0))
    lessons = [Lesson(None, row, 2.0) for row in features.numpy()]
    targets = Targets(teacher, lessons)
    student = Student(tiny_bcnn(labels=("x", "y"), embedding_size=features.shape[1]), teacher, targets)
    inputs = torch.nn.functional.pad(student.model.heads.linear_inputs(features), (0, 1), value=1).double()
    solution = torch.linalg.lstsq(inputs, targets(lessons)[:, : student.scores.out_features].double()).solution
    student.scores.load_state_dict({"weight": solution[:-1].T, "bias": solution[-1]})
    (ours, our_ratings), (theirs, their_ratings) = student.recognizer().heads(features), teacher.heads(features)
    torch.testing.assert_close(ours.softmax(-1), theirs.softmax(-1), atol=1e-3, rtol=0)
    torch.testing.assert_close(our_ratings, their_ratings, atol=1e-3, rtol=0)


@pytest.mark.parametrize(("counts", "drawn"), [((240, 40, 20), (107, 107, 86)), ((100, 100, 100), (100, 100, 100))])
def test_balancing_draws_the_teachers_classes_alike_up_to_a_limit(counts, drawn):
    teacher = tiny_bcnn()
    teacher.heads.linear.load_state_dict({"weight": torch.eye(3, 64), "bias": torch.zeros(3)})
    classes = np.repeat(range(3), counts)
    lessons = [Lesson(np.zeros((9 + n, 40)), np.eye(64, dtype=np.float32)[n], 2.0) for n in classes]
    parts = lessons, Targets(teacher, lessons), teacher.encoder.feature_extractor
    for balanced, expected in ((False, counts), (True, drawn)):
        epoch = Lessons(*parts, balanced=balanced)
        found = np.bincount([len(epoch[row]["input_features"]) - 9 for row in range(len(epoch))])
        np.testing.assert_allclose(found, expected, atol=1.5)
    assert parts[1].balancing_repeats(lessons).max() <= MAX_REPEATS


def test_a_folder_without_labels_is_enough(cli, manifest, whisper, tmp_path):
    train_recognizer(load_corpus(manifest), tmp_path / "teacher", Recipe(encoder=whisper, augment=0))
    shutil.copytree(manifest.parent, tmp_path / "calls", ignore=shutil.ignore_patterns("*.csv"))
    (tmp_path / "calls" / "broken.wav").write_text("not audio")
    flags = "-o", tmp_path / "student", "--augment", 0, "--batch-size", 8, "--json"
    status, out, _ = cli("distill", tmp_path / "teacher", tmp_path / "calls", *flags)
    scores = json.loads(out)
    assert (status, scores["agreement"], scores["speakers"], len(scores["skipped"])) == (1, 1, 0, 1)
    assert str(tmp_path) not in "".join(file.read_text() for file in (tmp_path / "student").glob("*.json"))
    clips = [manifest.with_name(f"0_0_{emotion}.wav") for emotion in ("angry", "sad")]
    angry, sad = json_lines(cli("predict", *clips, "--model", tmp_path / "student", "--json")[1])
    assert (angry["label"], sad["label"], list(sad["scores"])) == ("angry", "sad", ["sad", "angry"])
    assert angry["arousal"] > sad["arousal"] + 0.2 and "valence" not in angry


def test_a_student_keeps_the_baseline_and_the_terms_of_its_teachers_data(manifest, speech, tmp_path):
    scores = distill_recognizer("default", load_corpus(manifest).take(12), tmp_path, QUICK)
    student, teacher = load_recognizer(tmp_path), load_recognizer()
    assert scores["speakers"] == 1 and student.config.has_baseline
    torch.testing.assert_close(student.heads.context.state_dict(), teacher.heads.context.state_dict())
    assert {"crema-d", "unknown"} <= {corpus["name"] for corpus in student.config.training_run["corpora"]}


def test_any_audio_classifier_can_teach(manifest, speech, tmp_path):
    config = Wav2Vec2Config(**CONVOLVED, id2label={0: "ang", 1: "neu", 2: "other"})
    for part in (Wav2Vec2ForSequenceClassification(config), Wav2Vec2FeatureExtractor()):
        part.save_pretrained(tmp_path / "teacher")
    distill_recognizer(tmp_path / "teacher", load_corpus(manifest).take(12), tmp_path / "student", QUICK)
    result = pipeline("speech-emotion-recognition", tmp_path / "student")(raw(speech))
    assert set(result["scores"]) == {"angry", "neutral", "other"}


def test_test_rows_are_never_read(manifest, tmp_path):
    corpus = load_corpus(shutil.copytree(manifest.parent, tmp_path / "clips") / manifest.name).take(18)
    for file in (tmp_path / "clips").glob("2_*.wav"):
        file.write_text("not audio")
    corpus = with_column(corpus, "split", [None] * 12 + ["test"] * 6)
    assert distill_recognizer(tiny_bcnn(), corpus, tmp_path / "student", QUICK)["skipped"] == []


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--preset", "huge"], "medium"),
        (["--preset", "small", "--from", "default-tiny"], "Leave out the preset"),
        (["--variant", "cnn"], "keeps the variant of default-tiny"),
        (["--from", "default"], "not a BCNN"),
        (["--learning-rate", 0], "more than 0"),
    ],
)
def test_bad_settings_are_refused(cli, manifest, tmp_path, flags, message):
    status, _, error = cli("distill", "default-tiny", manifest, "-o", tmp_path, *flags)
    assert status == 1 and message in error


def test_the_teacher_is_never_overwritten(cli, manifest, tmp_path):
    tiny_bcnn().save_pretrained(tmp_path)
    assert "is an input" in cli("distill", tmp_path, manifest, "-o", tmp_path, "--overwrite")[2]


@pytest.mark.parametrize("flags", [("--architecture", "bcnn"), ("--tuning", "full")])
def test_a_trained_bcnn_is_tuned_from_its_own_weights(cli, manifest, tmp_path, flags):
    status, out, _ = cli("train", manifest, "--from", "default-tiny", *flags, "--epochs", 2, "-o", tmp_path, "--json")
    assert (status, json.loads(out)["uar"]) == (0, 1)
    before, after = (load_recognizer(name) for name in ("default-tiny", tmp_path))
    assert after.config.labels == ["angry", "sad"]
    assert after.encoder.feature_extractor.mean == before.encoder.feature_extractor.mean
    old, new = (model.encoder.blocks[2].conv.weight.flatten() for model in (before, after))
    assert not old.equal(new) and torch.cosine_similarity(old, new, 0) > 0.9
