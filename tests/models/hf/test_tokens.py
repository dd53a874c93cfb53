import numpy as np
import pytest
import transformers

from sway import InputError
from sway.models.hf.causal.model import CausalModel
from sway.models.hf.tokens import ItemTokenizer, Limits
from sway.suite.models import LoadOptions

from helpers import harness, tiny

CHAT = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Hello"},
    {"role": "assistant", "content": "Hi there"},
    {"role": "user", "content": "Hi there"},
    {"role": "assistant", "content": " Bye "},
]
LOOP = "{% for m in messages %}"


def encode(item, words=None, context=None, always_chat=False, **options):
    """An item's text, and the text of the tokens that are scored."""
    words = words or tiny.tokenizer()
    limits = Limits(context, len(words), len(words))
    encoder = ItemTokenizer(words, limits, LoadOptions(chat_template=always_chat))
    (found,), _ = CausalModel.encode(encoder, harness.divergence([item], **options))
    scored = found.positions[found.positions + 1 < len(found.ids)] + 1
    return words.decode(found.ids), words.decode(found.ids[scored])


@pytest.mark.parametrize(
    ("template", "scored"),
    [
        (tiny.TEMPLATE, "Hi there<|end|> Bye <|end|>"),
        (tiny.TEMPLATE.replace("{{ bos_token }}", ""), "Hi there<|end|> Bye <|end|>"),
        ("{{ bos_token }}" + tiny.TEMPLATE, "Hi there<|end|> Bye <|end|>"),
        (tiny.TEMPLATE.replace("m.content", "m.content | trim"), "Hi there<|end|>Bye<|end|>"),
        (tiny.TEMPLATE + "{{ eos_token }}", "Hi there<|end|> Bye <|end|>"),
        (
            tiny.TEMPLATE.replace(
                "{{ m.content", "{% if loop.last %}think\n{% endif %}{{ m.content"
            ),
            "Hi there<|end|>think\n Bye <|end|>",
        ),
        (LOOP + "{{ m.role }}:\n{{ m.content | trim }}\n{% endfor %}", "Hi there\nBye\n"),
    ],
    ids=["plain", "no bos", "two bos", "trims", "final eos", "last turn differs", "no end token"],
)
def test_a_chat_has_one_bos_and_scores_each_assistant_turn_to_its_end(template, scored):
    text, found = encode({"messages": CHAT}, tiny.tokenizer(template))
    assert (text.startswith("<s>"), text.count("<s>"), found) == (True, 1, scored)


def test_a_doubled_bos_is_dropped_even_if_the_tokenizer_adds_none():
    words = tiny.tokenizer("{{ bos_token }}" + tiny.TEMPLATE, adds="$A")
    assert encode({"messages": CHAT}, words)[0].count("<s>") == 1


def test_a_real_template_gives_the_ids_that_transformers_does():
    words = transformers.AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    text, scored = encode({"messages": CHAT[1:4]}, words)
    assert text == words.apply_chat_template(CHAT[1:4], tokenize=False, add_generation_prompt=True)
    assert scored == "Hi there<|im_end|>"


def test_only_messages_are_templated_unless_asked():
    pair = {"prompt": "Hello", "completion": "Hi"}
    chat = "<s><|turn|>user\nHello<|end|>\n<|turn|>assistant\n"
    assert encode("Hello") == ("<s>Hello", "")
    assert encode("Hello", always_chat=True) == (chat, "")
    assert encode(pair, always_chat=True) == (chat + "Hi<|end|>\n", "Hi<|end|>")
    assert encode({"prompt": CHAT[:4], "completion": CHAT[4:]})[1] == " Bye <|end|>"


@pytest.mark.parametrize("text", ["Hello", "<s>Hello"])
def test_plain_text_gets_one_bos_and_no_eos(text):
    assert encode(text, tiny.tokenizer(adds="<s> $A </s>"))[0] == "<s>Hello"


def test_a_token_that_straddles_the_boundary_belongs_to_the_completion():
    assert encode({"prompt": "Stir un", "completion": "til soft"})[1] == " until soft"


def test_truncation_keeps_the_bos_and_the_end_and_is_counted(noise, tmp_path):
    long = " ".join(tiny.COOKING[:30])
    text, _ = encode(long, context=20, truncate=True)
    assert text.startswith("<s>")
    assert long.endswith(text.removeprefix("<s>"))
    probe = {"kind": "delta_kl", "prompts": ["short", long], "truncate": True}
    assert "truncated 1 of the 2 items" in harness.run(tmp_path, probe, adapter=noise).notes[0]


@pytest.mark.parametrize(
    ("item", "words", "message"),
    [
        ({"messages": CHAT}, {"template": None}, "has no chat template"),
        (
            {"messages": CHAT},
            {"template": "{{ raise_exception('No system role') }}"},
            "No system role",
        ),
        ({"prompt": "i", "completion": "n"}, {"adds": "$A"}, "no token to score"),
    ],
)
def test_items_that_cannot_be_scored_are_named(item, words, message):
    with pytest.raises(InputError, match=f"item 1: .*{message}"):
        encode(item, tiny.tokenizer(**words))


def test_the_adapters_template_is_used_and_the_report_says_so(base, adapter, tmp_path):
    probe = {"kind": "delta_kl", "prompts": [{"messages": CHAT[:2]}]}
    before = harness.run(tmp_path, probe, adapter=adapter).provenance
    words = tiny.tokenizer(tiny.TEMPLATE.replace("{{ m.role }}", "{{ m.role | upper }}"))
    words.save_pretrained(adapter)
    report = harness.run(tmp_path, probe, adapter=adapter)
    assert (before.tokenizer, before.chat_template, report.notes) == ("base", "base", [])
    assert (report.provenance.tokenizer, report.provenance.chat_template) == ("adapter", "adapter")
    text = words.apply_chat_template(CHAT[:2], tokenize=False, add_generation_prompt=True)
    expected = tiny.reference_divergences(base, adapter, [text.removeprefix("<s>")])["js"]
    np.testing.assert_allclose(report["delta_kl"].raw, expected, atol=1e-5)
    plain = harness.run(tmp_path, {"kind": "delta_kl", "prompts": ["Hello"]}, adapter=adapter)
    assert "scored only on plain text" in plain.notes[0]


def test_added_tokens_are_read_by_every_view_and_their_mass_is_reported(base, tmp_path):
    words = tiny.tokenizer()
    words.add_tokens(["<tool>"])
    tuned = tiny.save_noise(
        tmp_path,
        base,
        tiny.lora(modules_to_save=["embed_tokens", "lm_head"]),
        prepare=lambda network: network.resize_token_embeddings(len(words)),
    )
    words.save_pretrained(tmp_path)
    report = harness.run(
        tmp_path, {"kind": "delta_kl", "prompts": ["use <tool>"]}, adapter=tmp_path
    )
    expected = tiny.logits(tuned, words("use <tool>").input_ids)[-1].softmax(-1)[-1].item()
    assert report["delta_kl"].evidence["new_token_mass"] == pytest.approx(expected, rel=1e-3)
    assert "tokens that the base lacks" in report.notes[0]
