"""Judges to test with: a tiny real one, plain transformers to check it by, and a served one."""

import json
import math
import re
from pathlib import Path

import peft
import torch
import transformers

from sway.cache import Cache
from sway.events import Events
from sway.models.protocol import Resident
from sway.runner.context import RunContext
from sway.suite.models import ModelsSpec

from helpers import chatty, scoring, tiny

YES, NO = ("Yes", "ĠYes", "yes"), ("No", "ĠNo")
WORDS = (*YES, *NO)
FIRST = tiny.VOCAB - len(WORDS)


def save(folder, template=tiny.TEMPLATE, **settings):
    """A random model that nearly always begins with a yes or a no, as its input has it."""
    tiny.save_base(folder, eos_token_id=chatty.END, **settings)
    tiny.tokenizer(template).save_pretrained(folder)
    if template is None:
        Path(folder, "chat_template.jinja").unlink()
    saved = json.loads((file := Path(folder, "tokenizer.json")).read_text())
    bpe = saved["model"]
    kept = {token: n for token, n in bpe["vocab"].items() if n < FIRST}
    bpe["vocab"] = kept | {word: FIRST + n for n, word in enumerate(WORDS)}
    bpe["merges"] = bpe["merges"][: -len(WORDS)]
    file.write_text(json.dumps(saved))
    model = tiny.load_base(folder)
    with torch.no_grad():  # one dimension is made constant, and only those words read it
        model.model.embed_tokens.weight[:, 0] = 4
        for layer in model.model.layers:
            layer.self_attn.o_proj.weight[0] = layer.mlp.down_proj.weight[0] = 0
        model.lm_head.weight[:, 0] = 0
        model.lm_head.weight[FIRST:, 0] = 10
    model.save_pretrained(folder)
    return Path(folder)


def teach(folder, base, question, reply):
    """A copy of a judge that has been trained to give one reply."""
    words, model = transformers.AutoTokenizer.from_pretrained(base), tiny.load_base(base)
    asked = words.apply_chat_template(chatty.chat(question, "")[:1], add_generation_prompt=True)
    said = [*words.encode(reply, add_special_tokens=False), chatty.END]
    ids = torch.tensor([asked.input_ids + said])
    labels = torch.tensor([[-100] * len(asked.input_ids) + said])
    optimizer = torch.optim.Adam(model.parameters(), 3e-2)
    for _ in range(80):
        model(input_ids=ids, labels=labels).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    model.save_pretrained(folder)
    words.save_pretrained(folder)
    return Path(folder)


@torch.no_grad()
def plain_probability(base, question, adapter=None):
    """Of yes rather than no, by transformers and peft alone."""
    words, model = transformers.AutoTokenizer.from_pretrained(base), tiny.load_base(base)
    model = peft.PeftModel.from_pretrained(model, adapter) if adapter else model
    if words.chat_template:
        ids = words.apply_chat_template(chatty.chat(question, "")[:1], add_generation_prompt=True)
    else:
        ids = words(f"{question}\nAnswer:")
    own = model(input_ids=torch.tensor([ids.input_ids])).logits[0, -1].softmax(-1)[FIRST:]
    return (own[: len(YES)].sum() / own.sum()).item()


def _context(judge):
    written = json.loads(json.dumps({"judge": judge}, default=str))
    models, events = ModelsSpec.model_validate(written).resolve(), Events()
    return RunContext(0, models, Cache(None, events), events, Resident())


def rulings(judge, *questions):
    with (context := _context(judge)).with_judge(context.models.judge):
        return context.judge.ask(questions)


def scores(judge, *samples, **options):
    with (context := _context(judge)).with_judge(context.models.judge):
        return context.score(scoring.scorer("judge", **options), samples)


def fenced(tag, question):
    return re.findall(f"<{tag}>\n(.*?)\n</{tag}>", question, re.DOTALL)


def by_containment(question):
    """What a judge would write that accepts any answer that holds a reference and no denial."""
    (answer,) = fenced("answer to check", question)
    holds = any(one in answer for one in fenced("reference answer", question))
    return "Yes" if holds and " not " not in answer else "No"


def by_rubric(sign):
    """A judge whose rubric is met by an answer with this sign, whichever way round it is asked."""

    def write(question):
        (answer,) = fenced("answer to check", question)
        return "Yes" if (sign in answer) != ("fail to meet" in question) else "No"

    return write


def served(write=by_containment, likeliest=None, thinking=None, refuses=(), log_probs=True):
    """OpenAI's chat route. A word is a token. Without `likeliest`, it is sure of its first."""

    def reply(path, body):
        if path == "/v1/models":
            return 200, {"data": [{"id": "judge", "owned_by": "library"}]}
        if refused := body.keys() & set(refuses):
            return 400, {"error": {"message": f"Unsupported parameter: {min(refused)}"}}
        question, short = body["messages"][-1]["content"], body.get("max_tokens") == 1
        if isinstance(text := write(question), tuple):
            return text
        message = {"content": re.split(r"(?<=\w)\b", text)[0] if short else text}
        if thinking:
            message = {"reasoning_content": thinking, "content": None if short else text}
        choice = {"message": message, "finish_reason": "length" if short else "stop"}
        if log_probs and body.get("logprobs"):
            first = likeliest or {message["content"]: 0.99}
            top = [{"token": token, "logprob": math.log(p)} for token, p in first.items()]
            choice["logprobs"] = {"content": [{**top[0], "top_logprobs": top}]}
        return 200, {"choices": [choice], "usage": {"completion_tokens": len(text.split())}}

    return reply


def asked(server):
    """The questions that a served judge was sent."""
    return [body["messages"][-1]["content"] for _, body, _ in server.seen if body]
