import pytest
import transformers
from huggingface_hub import HfApi
from project import prose
from scores_kit import library_logits, save_classifier, scored_corpus, stored_scores, write_records

from tokenonce.config.errors import UserError
from tokenonce.job import savepoint
from tokenonce.model import shared_passes
from tokenonce.model.classifier import Classifier
from tokenonce.stages.tokenize_classifier.worker import first_ids

SENTIMENT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


@pytest.fixture
def corpus(project):
    """With texts of many lengths, and one that cleaning drops."""
    config, records = scored_corpus(project, 60)
    texts = [" ".join(record["text"].split()[: 1 + number]) + f" {number}" for number, record in enumerate(records)]
    write_records(project, [{"text": text} for text in [*texts[:9], "\x01", *texts[9:]]])
    config["shard_size"] = "4kB"
    return config, texts


def classify(project, config, **spec):
    config["sources"]["docs"]["scores"] = {"it": {"classifier": "model", **spec}}
    project.configure(config)
    project.settle()
    return stored_scores(project, "it")


@pytest.mark.parametrize(
    "model_type, settings, length",
    [("bert", {}, 48), ("roberta", {}, 46), ("llama", {"intermediate_size": 8}, 48)],
)
def test_scores_are_the_librarys_and_another_label_costs_nothing(project, corpus, model_type, settings, length):
    config, texts = corpus
    save_classifier(project.folder / "model", model_type, **settings)
    expected = library_logits(project.folder / "model", texts, length).softmax(1)
    assert classify(project, config, label="good") == pytest.approx(expected[:, 1].tolist(), abs=1e-5)
    assert project.ran["classify"] == 1 < project.items["classify"] and expected[:, 1].std() > 0.01
    assert classify(project, config, label="BAD") == pytest.approx(expected[:, 0].tolist(), abs=1e-5)
    assert set(project.ran) <= {"publish"}


def test_one_label_gives_its_logit_and_models_share_the_ids_of_a_tokenizer(project, corpus):
    config, texts = corpus
    save_classifier(project.folder / "model", labels=["edu"])
    logits = library_logits(project.folder / "model", texts, 20)[:, 0]
    assert classify(project, config, max_length=20) == pytest.approx(logits.tolist(), abs=1e-4)
    assert classify(project, config, max_length=20, label="edu") == pytest.approx(logits.sigmoid().tolist(), abs=1e-5)
    save_classifier(project.folder / "model", problem_type="multi_label_classification")
    expected = library_logits(project.folder / "model", texts, 20).sigmoid()[:, 1]
    assert classify(project, config, max_length=20, label="good") == pytest.approx(expected.tolist(), abs=1e-5)
    assert project.items["tokenize_classifier"] == 1  # the trial


def test_a_killed_job_goes_on_within_its_piece(project, corpus, monkeypatch):
    config, texts = corpus
    config["shard_size"] = "1MB"
    save_classifier(project.folder / "model")
    config["sources"]["docs"]["scores"] = {"it": {"classifier": "model", "label": "good"}}
    project.configure(config)
    project.settle(until="classify")
    monkeypatch.setattr(savepoint, "SAVE_SECONDS", 0)
    monkeypatch.setattr(shared_passes, "PASSES_A_STRETCH", 1)
    monkeypatch.setitem(shared_passes.PASS_TOKENS, "cpu", 200)
    seen, scores = [], Classifier.scores

    def dying(self, documents):
        if len(seen) > 40 and not stops:
            stops.append(len(seen))
            raise KeyboardInterrupt
        seen.extend(documents)
        return scores(self, documents)

    stops = []
    monkeypatch.setattr(Classifier, "scores", dying)
    with pytest.raises(KeyboardInterrupt):
        project.settle()
    expected = library_logits(project.folder / "model", texts, 48).softmax(1)[:, 1]
    assert classify(project, config, label="good") == pytest.approx(expected.tolist(), abs=1e-5)
    assert 60 <= len(seen) <= 65


def test_faults_show_before_any_gpu_job(project, corpus):
    config, _ = corpus
    save_classifier(project.folder / "model")
    for spec, message in [
        ({}, "needs a `label`, since its classifier has 2: bad, good"),
        ({"label": "god"}, "has no label 'god'; did you mean 'good'"),
        ({"label": "good", "max_length": 49}, "takes from 3 to 48 tokens"),
    ]:
        with pytest.raises(UserError, match=message):
            classify(project, config, **spec)
        assert "classify" not in project.ran
    transformers.AutoModel.from_pretrained(project.folder / "model").save_pretrained(project.folder / "model")
    with pytest.raises(UserError, match="was not trained as a classifier"):
        classify(project, config, label="good")


def test_the_start_of_a_long_text_gives_the_ids_of_the_whole(tmp_path):
    save_classifier(tmp_path)
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path)
    long = " ".join(prose(5))
    texts = [long, "x" * 5000 + " " + long, " " * 900 + long, "a" + " " * 3000 + "b", long.replace(" ", " " * 40), "é"]
    for length in (3, 16, 48):
        assert first_ids(tokenizer, texts, length) == tokenizer(texts, truncation=True, max_length=length)["input_ids"]


def test_a_published_classifier_scores_as_its_pipeline(project):
    try:
        HfApi().model_info(SENTIMENT)
    except Exception as error:
        pytest.skip(f"cannot reach {SENTIMENT} on the Hub: {type(error).__name__}")
    config, _ = scored_corpus(project, 1)
    texts = ["A warm and very funny film.", "Dull, and far too long. [SEP] Avoid it.", " ".join(prose(12))]
    write_records(project, [{"text": text} for text in texts])
    pipeline = transformers.pipeline("text-classification", SENTIMENT, top_k=None, truncation=True)
    expected = [next(of["score"] for of in labels if of["label"] == "POSITIVE") for labels in pipeline(texts)]
    assert classify(project, config, classifier=SENTIMENT, label="POSITIVE") == pytest.approx(expected, abs=1e-5)
