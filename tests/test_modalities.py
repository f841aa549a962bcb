"""Sound, attributes, words and declared modalities, from their files to the report."""

import io

import numpy as np
import pandas as pd
import pytest
import soundfile
import torch
import transformers as hf

from pipeline import api
from pipeline.cli import check as preview
from pipeline.evaluation.gains import gains
from pipeline.messages.errors import BadFileError, UserError
from pipeline.models.common.content import Content
from pipeline.project.config import parse_params
from pipeline.project.results import read_run
from pipeline.report.study import Study
from pipeline.store import sounds
from tests.checkpoints import picture, require_hub, sound
from tests.planted import FIVE, WITH_CONTENT
from tests.projects import Project, add_columns, write_shop, write_sounds
from tests.test_extractors import assert_close, extractor, vectors

NO_CONTENT = {"visual": "none", "textual": "none"}


def samples(content):
    return soundfile.read(io.BytesIO(content), dtype="float32")[0]


def heard(name, checkpoints, contents):
    return vectors(extractor(name, "audio", {"checkpoint": checkpoints[name]}), contents)


@pytest.mark.parametrize(("name", "frames"), [("whisper", 50), ("wav2vec2", 49)])
def test_a_sound_gives_the_mean_of_its_own_frames(checkpoints, name, frames):
    clips, expected = [sound(pitch, 1) for pitch in (200, 3000)], []
    processor = hf.AutoFeatureExtractor.from_pretrained(checkpoints[name])
    model = hf.AutoModel.from_pretrained(checkpoints[name])
    for clip in clips:
        inputs = processor(samples(clip), sampling_rate=16_000, return_tensors="pt")
        output = (model.encoder if name == "whisper" else model)(**inputs)
        expected.append(output.last_hidden_state[0, :frames].mean(0))
    assert_close(heard(name, checkpoints, clips), torch.stack(expected))


def test_a_long_sound_is_heard_whole_and_a_tiny_one_too(checkpoints):
    low, high, file = sound(200, 20), sound(3000, 20), io.BytesIO()
    soundfile.write(file, np.concatenate([samples(low), samples(high)]), 16_000, format="WAV")
    first, second, whole = heard("whisper", checkpoints, [low, high, file.getvalue()])
    assert np.abs(first - second).max() > 0.01
    np.testing.assert_allclose(whole, (first + second) / 2, atol=1e-3)
    assert np.isfinite(heard("wav2vec2", checkpoints, [sound(200, 0.001)])).all()


@pytest.mark.parametrize("format", ["WAV", "FLAC", "MP3"])
def test_every_format_rate_and_channel_count_gives_the_same_pitch(format):
    [wave] = sounds.windows(sound(440, 1, 44_100, format, channels=2), 16_000)
    assert len(wave) == 16_000 and np.abs(np.fft.rfft(wave)).argmax() == 440


def test_sounds_that_cannot_be_used_name_their_cause(monkeypatch):
    monkeypatch.setattr(sounds, "MAX_SECONDS", 1)
    for content, cause in (
        (b"<html>", "not a WAV"),
        (sound(1, 0), "no samples"),
        (sound(1, 2), "longer"),
    ):
        with pytest.raises(BadFileError, match=cause):
            list(sounds.windows(content))


@pytest.mark.slow
def test_a_folder_of_sounds_through_a_real_whisper(tmp_path, monkeypatch):
    require_hub("openai/whisper-tiny")
    dataset = write_shop(tmp_path / "shop", 60, 16)
    add_columns(dataset, Sound=write_sounds(tmp_path / "shop", 16))
    (tmp_path / "shop/sounds/15.wav").write_bytes(b"no sound")
    project = Project(
        tmp_path / "p",
        dataset=dataset,
        extractor=NO_CONTENT | {"audio": "whisper"},
        extractors={"whisper": {"checkpoint": "openai/whisper-tiny"}},
        models=["content_knn"],
    )
    project.repro(monkeypatch)
    record = project.json("data/features/audio.json")
    assert (record["items"], record["imputed"], record["failures"][0]["item_id"]) == (15, 1, "015")
    nearest = project.json("data/evaluation/summary.json")["gallery"]["neighbours"]["audio"]
    kinds = [(int(item) % 4, int(near[0]) % 4) for item, near in nearest.items() if item != "015"]
    assert kinds and all(own == other for own, other in kinds)


def cosines(extractor, modality, **columns):
    items = pd.DataFrame(columns).rename_axis("item_id").reset_index()
    x = api.encode(items, modality, extractor, dataset={"attributes": list(columns)}).to_numpy()
    return x @ x.T


@pytest.mark.parametrize(
    "tags",
    [
        ["Hip Hop|Jazz", "jazz", "Hip Hop", "Hop"],
        ["Hip Hop, Jazz", "Jazz", "Hip Hop", "Hop"],
        [["Hip Hop", "Jazz"], ["Jazz"], ["Hip Hop"], ["Hop"]],
        ["['Hip Hop', 'Jazz']", "['Jazz']", "['Hip Hop']", "['Hop']"],
    ],
)
def test_lists_of_tags(tags):
    assert cosines("onehot", "attributes", tags=tags)[0] == pytest.approx(
        [1, 0.5**0.5, 0.5**0.5, 0]
    )


@pytest.mark.parametrize("spelling", ["{:.2f}", "${:,.2f}", "german"])
def test_near_prices_look_alike_however_they_are_written(spelling):
    prices = np.arange(1, 101) * 25.5
    german = [f"{x:,.2f} €".translate(str.maketrans(",.", ".,")) for x in prices]
    cells = german if spelling == "german" else [spelling.format(x) for x in prices]
    found = cosines("onehot", "attributes", price=cells)
    assert found[50, 51] > 0.9 > found[50, 56] > found[50, 90] == 0
    np.testing.assert_allclose(found, cosines("onehot", "attributes", price=prices), atol=1e-5)


def test_rare_words_count_most_and_other_texts_are_not_served_from_the_cache():
    texts = ["the café mug", "the CAFE lamp", "the boot", "the chair", "红色杯子", "蓝色杯子"]
    found = cosines("tfidf", "textual", description=texts)
    assert found[0, 1] > found[0, 2] > found[0, 4] == 0 and found[4, 5] > 0.5
    assert cosines("tfidf", "textual", description=texts[:3])[0, 1] != pytest.approx(found[0, 1])
    many = [f"word{i} word{i + 1} kind{i % 2}" for i in range(600)]
    found = cosines("tfidf", "textual", description=many)
    assert found[7, 8] > 2 * found[7, 21] > 2 * found[7, 20]


def test_several_files_of_an_item_give_their_mean(tmp_path, monkeypatch, checkpoints):
    monkeypatch.chdir(tmp_path)
    for number in range(2):
        (tmp_path / f"{number}.png").write_bytes(picture(number))
    items = pd.DataFrame(
        {"id": list("abc"), "Back": ["0.png", "", "0.png"], "Side": ["", "1.png", "1.png"]}
    )
    found = api.encode(
        items,
        "views",
        modalities={"views": {"kind": "image", "columns": ["back", "side"]}},
        extractors={"resnet50": {"checkpoint": checkpoints["resnet50"]}},
    )
    np.testing.assert_allclose(found.loc["c"], found.loc[["a", "b"]].mean(), atol=1e-6)


@pytest.mark.parametrize("count", [1, 2, 3, 5])
@pytest.mark.parametrize("visual", [0, 0.1, 0.5, 1])
def test_shares_add_up_to_one(count, visual):
    for names in (FIVE[:count], FIVE[-count:]):
        shares = Content(dict.fromkeys(names, torch.ones(1, 1))).shares(visual)
        assert sum(shares.values()) == pytest.approx(1)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"modalities": {"pca": {"kind": "text"}}}, "name pca is taken"),
        ({"modalities": {"../x": {"kind": "text"}}}, "must be one word"),
        ({"modalities": {"x": {"kind": "video"}}}, "modalities.x.kind"),
        ({"modalities": {"x": {"kind": "text"}}, "extractor": {"x": "vit"}}, "'vit' is no textual"),
        ({"extractor": {"back": "vit"}}, "extractor: unknown key 'back'"),
        ({"extractor": {"audio": "tfidf"}}, "no audio extractor. Valid: clap, whisper, wav2vec2"),
        ({"extractor": {"attributes": "onehot"}}, "dataset.attributes"),
        ({"extractor": {"shuffle": "back"}}, "shuffle must be one of"),
    ],
)
def test_mistakes_in_modalities(given, message):
    with pytest.raises(UserError, match=message):
        parse_params(given)


@pytest.mark.slow
def test_only_the_fifth_modality_holds_the_answer(tmp_path, monkeypatch, capsys):
    dataset = write_shop(tmp_path / "shop", 200, 160)
    notes = [f"kind{i % 4} number{i}" for i in range(160)]
    add_columns(dataset, brand=[f"b{i // 40}" for i in range(160)], staff_notes=notes)
    noise = dict.fromkeys(["visual", "textual", "audio"], "noise")
    project = Project(
        tmp_path / "p",
        dataset=dataset | {"min_interactions": 0, "attributes": ["Brand"]},
        split={"method": "cold_items"},
        modalities={"text": {"kind": "text", "columns": ["Staff notes"]}},
        extractor=noise | {"attributes": "onehot", "text": "tfidf"},
        models=["content_knn", "blend"],
    )
    # They would take eleven more fits of each.
    monkeypatch.setattr("pipeline.project.stages.train.smaller_sets", lambda _: [])
    runs = []
    for shuffle in ("text", "none"):
        project.set(extractor={"shuffle": shuffle})
        project.run_stages(monkeypatch)
        runs.append(read_run())
    shuffled = [x for x in gains(Study(runs).options) if x.control.startswith("shuffled")]
    verdicts = {(x.modality, x.model, x.estimate.verdict) for x in shuffled}
    assert verdicts == {("text", "content_knn", "better"), ("text", "blend", "better")}
    shares = pd.read_csv("data/runs/blend/contributions.csv", index_col="expert")["share"]
    of_modalities = shares.filter(regex="^all ")
    assert len(of_modalities) == 5 and of_modalities.idxmax() == "all text"
    assert "attributes: onehot" in (project.folder / "report/index.html").read_text()
    preview()
    assert "text: 160 of 160 items have input" in capsys.readouterr().out
    project.set(dataset={"attributes": ["Brnad"]})
    with pytest.raises(UserError, match="dataset.attributes: the items have no Brnad"):
        preview()


@pytest.mark.slow
def test_every_content_model_runs_on_last_fms_three_feature_sets(shared, tmp_path, monkeypatch):
    folder = shared / "lastfm"
    files = {"textual": "minilm", "audio": "vggish", "voice": "whisper"}
    rows = pd.read_csv(folder / "interactions.csv.gz")
    rows[rows["user_id"] % 8 == 0].to_csv(tmp_path / "rows.csv", index=False)
    items = pd.DataFrame({"item_id": range(rows["item_id"].max() + 1)})
    items.to_csv(tmp_path / "items.csv", index=False)
    tables = {"interactions": str(tmp_path / "rows.csv"), "items": str(tmp_path / "items.csv")}
    project = Project(
        tmp_path / "p",
        dataset={"name": "local", **tables},
        tuning={"quick": False},
        modalities={"voice": {"kind": "audio"}},
        extractor={"visual": "none", "pca": 32}
        | dict.fromkeys(files, "precomputed")
        | {f"{m}_file": str(folder / f"{name}.npy") for m, name in files.items()},
        models=["random", *WITH_CONTENT],
        model_settings={"auto": {"seconds": 1}},
        training={"epochs": 1, "batch_size": 8192},
        seeds=1,
    )
    project.run_stages(monkeypatch, until="evaluate")
    scores = {name: x["ndcg@20"] for name, x in project.json("metrics.json").items()}
    assert set(scores) > set(WITH_CONTENT) and scores["blend"] > 5 * scores["random"]
