import json
import shutil

import pytest
import transformers
from tokenizers import Tokenizer, pre_tokenizers

from sway.events import Events
from sway.models.hf.files import locate
from sway.models.hf.tokenizer import load_tokenizer
from sway.suite.models import LoadOptions, Models

from helpers import harness, tiny


def load(base, adapter=None):
    models = Models(LoadOptions(), base=str(base), adapter=adapter and str(adapter))
    config = transformers.AutoConfig.from_pretrained(base)
    return load_tokenizer(locate(models, Events()), config, models.options)


@pytest.mark.newest
def test_a_wrong_tokenizer_class_is_corrected_beside_an_adapter_too(base_of, adapter, tmp_path):
    """OLMo 2 names GPT2Tokenizer, which would replace the splitting rule in its tokenizer.json."""
    base = shutil.copytree(base_of("olmo2", **tiny.FAMILIES["llama"]), tmp_path / "base")
    backend = Tokenizer.from_file(str(base / "tokenizer.json"))
    backend.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Split("e", "isolated"), backend.pre_tokenizer]
    )
    backend.save(str(base / "tokenizer.json"))
    file = base / "tokenizer_config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"tokenizer_class": "GPT2Tokenizer"}))
    for file in base.glob("tokenizer*"):
        shutil.copy(file, adapter)
    text = tiny.COOKING[0]
    right = backend.encode(text).ids
    assert transformers.AutoTokenizer.from_pretrained(adapter)(text).input_ids != right
    tokenizer, *origins = load(base, adapter)
    assert (tokenizer(text).input_ids, origins) == (right, ["adapter", "base"])


@pytest.mark.parametrize("holder", ["base", "adapter"])
def test_a_template_in_chat_template_json_is_used_and_keys_the_cache(
    base, adapter, tmp_path, holder
):
    base = shutil.copytree(base, tmp_path / "base")
    (base / "chat_template.jinja").unlink()
    probe = {"kind": "delta_kl", "prompts": [{"messages": [{"role": "user", "content": "Hi"}]}]}
    found = set()
    for template in (tiny.TEMPLATE, "Well" + tiny.TEMPLATE):
        (tmp_path / holder / "chat_template.json").write_text(
            json.dumps({"chat_template": template})
        )
        report = harness.run(tmp_path, probe, models={"ft": {"base": base, "adapter": adapter}})
        assert report.provenance.chat_template == holder
        found.add(report["delta_kl"].raw)
    assert len(found) == 2


@pytest.mark.newest
def test_a_mistral_base_keeps_its_template_where_mistral_common_is_installed(
    base_of, tmp_path, monkeypatch
):
    base = shutil.copytree(base_of("mistral", **tiny.FAMILIES["llama"]), tmp_path / "base")
    (base / "tekken.json").write_text("{}")
    mistral = "transformers.integrations.mistral.tokenizer"
    monkeypatch.setattr(f"{mistral}.is_mistral_common_available", lambda: True)
    tokenizer = load(base).tokenizer
    assert (tokenizer.is_fast, tokenizer.chat_template) == (True, tiny.TEMPLATE)
