"""Classifiers, encoder-decoders and sentence encoders: tiny bases, and real training of any."""

import json
from pathlib import Path

import numpy as np
import peft
import torch
import transformers
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

CLASSES = ["cold", "hot", "wet"]
_CUES = [f"cue{number}" for number in range(12)]
_FILLERS = [f"word{number}" for number in range(30)]
_PARTNERS = [f"mate{number}" for number in range(12)]
_SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
_SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
_NO_DROPOUT = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
_BERT = {**_SIZES, **_NO_DROPOUT, "intermediate_size": 48, "initializer_range": 0.1}
_SEQ2SEQ = {"eos_token_id": 3, "decoder_start_token_id": 0}
FAMILIES = {
    "bert": _BERT,
    "roberta": {**_BERT, "type_vocab_size": 2},
    "distilbert": {**_SIZES, "hidden_dim": 48, "initializer_range": 0.1},
    "t5": {"d_model": 32, "d_ff": 48, "d_kv": 8, "num_layers": 2, "num_heads": 4, **_SEQ2SEQ},
    "bart": {
        **{f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in [("layers", 2), ("attention_heads", 4), ("ffn_dim", 48)]},
        **_SEQ2SEQ, "d_model": 32, "init_std": 0.1, "dropout": 0.0, "bos_token_id": 2, "forced_eos_token_id": None,
    },
}  # fmt: skip


def _cued(count, seed):
    """Texts of filler words, each with one cue that decides its answer."""
    rng = np.random.default_rng(seed)
    for cue in rng.integers(len(_CUES), size=count).tolist():
        words = [_CUES[cue], *rng.choice(_FILLERS, rng.integers(3, 8))]
        yield " ".join(rng.permutation(words)), cue


def labelled(count, seed):
    return [{"text": text, "label": CLASSES[cue % 3]} for text, cue in _cued(count, seed)]


def scored(count, seed):
    return [{"text": text, "label": cue % 4 / 2} for text, cue in _cued(count, seed)]


def answered(count, seed):
    return [{"prompt": row["text"], "completion": row["label"]} for row in labelled(count, seed)]


def paired(count, seed):
    return [{"anchor": text, "positive": _PARTNERS[cue]} for text, cue in _cued(count, seed)]


def ranked(count, seed):
    """Pairs of `scored` texts as answers to one prompt, the higher one chosen."""
    rows = scored(4 * count, seed)
    pairs = (
        sorted(rows[at : at + 2], key=lambda row: row["label"]) for at in range(0, len(rows), 2)
    )
    return [
        {"prompt": "word0", "chosen": high["text"], "rejected": low["text"]}
        for low, high in pairs
        if low["label"] < high["label"]
    ][:count]


def save_rows(path, rows):
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return Path(path)


def tokenizer():
    """One token for each word, framed as BERT frames them."""
    split, words = pre_tokenizers.Whitespace(), [*CLASSES, *_CUES, *_FILLERS, *_PARTNERS]
    backend = Tokenizer(models.WordPiece({w: n for n, w in enumerate(_SPECIAL + words)}))
    backend.normalizer, backend.pre_tokenizer = normalizers.Lowercase(), split
    backend.decoder = decoders.WordPiece()
    backend.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    names = dict(zip(("pad", "unk", "cls", "sep", "mask"), _SPECIAL, strict=True))
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend,
        model_max_length=64,
        model_input_names=["input_ids", "token_type_ids", "attention_mask"],
        **{f"{name}_token": token for name, token in names.items()},
    )


def save_base(folder, family, auto=None, **settings):
    torch.manual_seed(0)
    words = tokenizer()
    if family != "bert":
        words.model_input_names = ["input_ids", "attention_mask"]
        words.init_kwargs["model_input_names"] = words.model_input_names
    values = {"vocab_size": len(words), "pad_token_id": 0, **FAMILIES[family], **settings}
    config = transformers.AutoConfig.for_model(family, **values)
    seq2seq = config.is_encoder_decoder
    auto = auto or (transformers.AutoModelForSeq2SeqLM if seq2seq else transformers.AutoModel)
    auto.from_config(config).save_pretrained(folder)
    words.save_pretrained(folder)
    return Path(folder)


def _fit(model, loss_of, rows, steps, rate, seed):
    trained = [p for p in model.parameters() if p.requires_grad]
    optimizer, rng = torch.optim.Adam(trained, rate), np.random.default_rng(seed)
    model.train()
    for _ in range(steps):
        loss_of([rows[i] for i in rng.choice(len(rows), 16, replace=False)]).backward()
        optimizer.step()
        optimizer.zero_grad()
    return model.eval()


def _lora(task=None, **settings):
    return peft.LoraConfig(
        **{"r": 8, "lora_alpha": 16, "target_modules": "all-linear", **settings}, task_type=task
    )


def _freeze_as_noise(model, size):
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            if "lora_" in name:
                parameter.requires_grad_(False).add_(size * torch.randn_like(parameter))


def load_classifier(base, outputs):
    words = transformers.AutoTokenizer.from_pretrained(base)
    network = transformers.AutoModelForSequenceClassification.from_pretrained(
        base, num_labels=outputs, pad_token_id=words.pad_token_id, ignore_mismatched_sizes=True
    )
    return network.float(), words


def classify(model, words, rows):
    pairs = [row["text_pair"] for row in rows] if "text_pair" in rows[0] else None
    texts = [row["text"] for row in rows]
    return model(**words(texts, pairs, padding=True, return_tensors="pt")).logits


def train_classifier(
    folder, base, rows, classes, *, noise=0, whole=False, steps=60, rate=3e-3, seed=0, **lora
):
    """With `noise`, only the head is trained. With no `classes`, the labels are numbers."""
    torch.manual_seed(seed)
    model, words = load_classifier(base, len(classes or [0]))
    if not whole:
        model = peft.get_peft_model(model, _lora("SEQ_CLS", **lora))
    if noise:
        _freeze_as_noise(model, noise)

    def loss_of(batch):
        logits = classify(model, words, batch)
        if not classes:
            return (logits[:, 0] - torch.tensor([row["label"] for row in batch])).square().mean()
        labels = torch.tensor([classes.index(row["label"]) for row in batch])
        return torch.nn.functional.cross_entropy(logits, labels)

    _fit(model, loss_of, rows, steps, rate, seed).save_pretrained(folder)
    return Path(folder)


def train_seq2seq(folder, base, rows, *, noise=0, whole=False, steps=60, rate=3e-3, seed=0, **lora):
    torch.manual_seed(seed)
    words = transformers.AutoTokenizer.from_pretrained(base)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(base)
    if not whole:
        model = peft.get_peft_model(model, _lora("SEQ_2_SEQ_LM", **lora))

    def loss_of(batch):
        given, wanted = ([row[key] for row in batch] for key in ("prompt", "completion"))
        inputs = words(given, text_target=wanted, padding=True, return_tensors="pt")
        inputs["labels"][inputs["labels"] == words.pad_token_id] = -100
        return model(**inputs).loss

    if noise:
        _freeze_as_noise(model, noise)
    else:
        _fit(model, loss_of, rows, steps, rate, seed)
    model.save_pretrained(folder)
    return Path(folder)


def train_encoder(
    folder, base, rows, *, noise=0, whole=False, steps=60, rate=3e-3, seed=0, prompts=None
):
    """On `anchor` and `positive`, with the batch's other positives as negatives."""
    from sentence_transformers import SentenceTransformer

    torch.manual_seed(seed)
    model = SentenceTransformer(str(base), device="cpu", prompts=prompts)
    if not whole:
        model.add_adapter(_lora("FEATURE_EXTRACTION"))

    def embed(batch, key, role):
        features = model.preprocess([row[key] for row in batch], prompt=model.prompts.get(role))
        return torch.nn.functional.normalize(model(features)["sentence_embedding"])

    def loss_of(batch):
        scores = 20 * embed(batch, "anchor", "query") @ embed(batch, "positive", "document").T
        positives = np.array([row["positive"] for row in batch])
        same = torch.tensor(positives[:, None] == positives).float()
        return torch.nn.functional.cross_entropy(scores, same / same.sum(1, keepdim=True))

    if noise:
        _freeze_as_noise(model, noise)
    else:
        _fit(model, loss_of, rows, steps, rate, seed)
    model.save_pretrained(str(folder), create_model_card=False)
    return Path(folder)
