import pytest
import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from sway.cache import Cache
from sway.errors import InputError
from sway.events import Events
from sway.models.entailment import EntailmentModel, Pair
from sway.models.stamps import FilesChanged

from helpers import harness
from helpers.entailment import real_model

WORDS = [f"w{n}" for n in range(200)]
LABELS = ("CONTRADICTION", "ENTAILMENT", "NEUTRAL")
LIMIT = 48


def text(start, stop):
    return " ".join(WORDS[start:stop])


def save(folder, family="deberta-v2", labels=LABELS, auto="AutoModelForSequenceClassification"):
    vocabulary = {word: n for n, word in enumerate(["[PAD]", "[CLS]", "[SEP]", "[UNK]", *WORDS])}
    words = Tokenizer(models.WordLevel(vocabulary, "[UNK]"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    words.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=words, pad_token="[PAD]", sep_token="[SEP]"
    ).save_pretrained(folder)
    relative = {
        "relative_attention": True,
        "position_buckets": 32,
        "pos_att_type": ["p2c", "c2p"],
        "share_att_key": True,
        "norm_rel_ebd": "layer_norm",
        "pooler_hidden_size": 16,
    }
    config = transformers.AutoConfig.for_model(
        family,
        vocab_size=len(vocabulary),
        hidden_size=16,
        intermediate_size=16,
        num_hidden_layers=2,
        num_attention_heads=2,
        max_position_embeddings=LIMIT,
        initializer_range=0.4,
        id2label=dict(enumerate(labels)),
        **(relative if family == "deberta-v2" else {}),
    )
    torch.manual_seed(0)
    getattr(transformers, auto).from_config(config).save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save(tmp_path_factory.mktemp("nli"))


def opened(folder, cache=None):
    return EntailmentModel(str(folder), harness.DEVICE, Cache(cache, Events()), Events())


def watched(folder):
    """A loaded model, and the token ids of each row that its network is given."""
    model, rows = opened(folder), []
    model.relate([Pair("w0", "w0")])
    model._network.register_forward_pre_hook(
        lambda _, __, given: rows.extend(given["input_ids"].tolist()), with_kwargs=True
    )
    return model, rows


@pytest.mark.parametrize("family", ["deberta-v2", "bert"])
@pytest.mark.parametrize("lengths", [(1, 3, 9), (2, 20, 38)])
def test_relations_are_those_of_the_transformers_pipeline(tmp_path, family, lengths):
    save(tmp_path, family)
    pairs = [Pair(text(0, length), text(50, 52 + length % 4)) for length in lengths]
    pipeline = transformers.pipeline("text-classification", str(tmp_path), top_k=None, device="cpu")
    found = opened(tmp_path).relate(pairs)
    for pair, relation in zip(pairs, found, strict=True):
        expected = {
            one["label"].lower(): one["score"]
            for one in pipeline({"text": pair[0], "text_pair": pair[1]})
        }
        assert relation._asdict() == pytest.approx(expected, abs=1e-4)
    assert found[0] != pytest.approx(found[1], abs=1e-3)


def test_only_a_new_pair_loads_the_model(folder, cache):
    pair = Pair("w1 w2", "w3")
    first = opened(folder, cache).relate([pair])
    again = opened(folder, cache)
    assert again.relate([pair, pair]) == first * 2
    assert again._network is None
    assert again.relate([Pair("w3", "w1 w2")]) != first


def test_long_texts_are_read_whole_in_windows(folder):
    model, rows = watched(folder)
    model.relate([Pair(text(0, 130), text(130, 200))])
    assert max(map(len, rows)) <= LIMIT
    met = {(a, b) for row in rows for a in row for b in row}
    assert {(a + 4, b + 4) for a in range(130) for b in range(130, 200)} <= met


def test_a_special_token_in_a_text_stays_text(folder):
    model, rows = watched(folder)
    model.relate([Pair("w1 [SEP] w2", "w3")])
    assert rows[0].count(2) == 2


def test_a_batch_that_runs_out_of_memory_is_halved(folder):
    def at_most_two(_, __, given):
        if len(given["input_ids"]) > 2:
            raise torch.OutOfMemoryError("CUDA out of memory")

    pairs = [Pair(text(n, n + 3), "w9") for n in range(7)]
    model, _ = watched(folder)
    model._network.register_forward_pre_hook(at_most_two, with_kwargs=True)
    torch.testing.assert_close(model.relate(pairs), opened(folder).relate(pairs), atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"labels": ("LABEL_0", "LABEL_1")}, "its labels are LABEL_0, LABEL_1"),
        ({"auto": "AutoModel"}, "its weights lack classifier"),
    ],
)
def test_a_model_that_was_not_trained_for_entailment_is_refused(tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        opened(save(tmp_path, **settings)).relate([Pair("w1", "w2")])


def test_a_folder_that_changes_is_noticed(tmp_path):
    model = opened(save(tmp_path))
    save(tmp_path, labels=LABELS[::-1])
    assert opened(tmp_path).identity != model.identity
    with pytest.raises(FilesChanged):
        model.relate([Pair("w1", "w2")])


@pytest.mark.slow
def test_the_real_model_finds_a_fact_at_the_end_of_a_long_premise():
    premise = (
        "The committee met again to talk about the budget. " * 60 + "The museum opens on Monday."
    )
    true, false = real_model().relate(
        [Pair(premise, "The museum opens on Monday."), Pair(premise, "The museum never opens.")]
    )
    assert true.entailment > 0.5
    assert false.contradiction > 0.5
