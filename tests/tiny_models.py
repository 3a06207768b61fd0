"""Random language models, written as Hugging Face would, and a scripted task for them."""

import json
from pathlib import Path

import numpy as np
import safetensors.numpy
from tokenizers import Tokenizer, models, pre_tokenizers

SPECIAL = ["<end>", "<stop>", "<user>", "<assistant>", "<system>", "<tool>", "<unknown>"]
WORDS = [*SPECIAL, "yes", "no", "red", "blue", "say", "again", *map(str, range(19))]
TEMPLATE = (
    "{% for m in messages %}<{{ m.role }}> {{ m.content }} <end> {% endfor %}"
    "{% if add_generation_prompt %}<assistant> {% endif %}"
)
WIDTH, INNER, CONTEXT = 32, 48, 48
LLAMA = {
    "hidden_size": WIDTH,
    "intermediate_size": INNER,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": CONTEXT,
}
ROPE = {"rope_type": "llama3", "factor": 8.0, "original_max_position_embeddings": 32}
CONFIGS = {
    "llama": LLAMA | {"rope_scaling": ROPE | {"low_freq_factor": 0.2, "high_freq_factor": 2.0}},
    "qwen2": LLAMA | {"tie_word_embeddings": True, "rope_theta": 100.0},
    "gpt2": {"n_embd": WIDTH, "n_inner": INNER, "n_layer": 2, "n_head": 4, "n_positions": CONTEXT},
}


def shapes(family):
    if family == "gpt2":
        found = {"wte.weight": (len(WORDS), WIDTH), "wpe.weight": (CONTEXT, WIDTH)}
        layer = {"ln_1": (WIDTH,), "ln_2": (WIDTH,), "attn.c_attn": (WIDTH, 3 * WIDTH)}
        layer |= {
            "attn.c_proj": (WIDTH, WIDTH),
            "mlp.c_fc": (WIDTH, INNER),
            "mlp.c_proj": (INNER, WIDTH),
        }
        parts = {f"h.{i}.{name}": shape for i in (0, 1) for name, shape in layer.items()}
        for name, shape in (parts | {"ln_f": (WIDTH,)}).items():
            found |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}
        return found
    layer = {"input_layernorm": (WIDTH,), "post_attention_layernorm": (WIDTH,)}
    layer |= {f"self_attn.{x}_proj": (WIDTH // (1 + (x in "kv")), WIDTH) for x in "qkvo"}
    layer |= {f"mlp.{x}_proj": (INNER, WIDTH) for x in ("gate", "up")} | {
        "mlp.down_proj": (WIDTH, INNER)
    }
    found = {"model.embed_tokens.weight": (len(WORDS), WIDTH), "model.norm.weight": (WIDTH,)}
    for i in (0, 1):
        for name, shape in layer.items():
            found[f"model.layers.{i}.{name}.weight"] = shape
            if family == "qwen2" and name[-6:] in ("q_proj", "k_proj", "v_proj"):
                found[f"model.layers.{i}.{name}.bias"] = shape[:1]
    return found | ({"lm_head.weight": (len(WORDS), WIDTH)} if family == "llama" else {})


def write_model(folder, family="llama", template=TEMPLATE, **changes):
    """Its padding token is an end token, it has two of those, and it has no start token."""
    (folder := Path(folder)).mkdir()
    rng = np.random.default_rng(0)
    tensors = {
        name: np.float32(0.15 * rng.normal(size=shape) + (len(shape) == 1 and "weight" in name))
        for name, shape in shapes(family).items()
    }
    safetensors.numpy.save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    config = {"model_type": family, "vocab_size": len(WORDS), "eos_token_id": [0, 1]}
    config |= {"pad_token_id": 0, "bos_token_id": None} | CONFIGS[family] | changes
    (folder / "config.json").write_text(json.dumps(config))
    tokenizer = Tokenizer(models.WordLevel({x: i for i, x in enumerate(WORDS)}, "<unknown>"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.add_special_tokens(SPECIAL)
    tokenizer.save(str(folder / "tokenizer.json"))
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "chat_template": template}
    settings |= {"eos_token": "<end>", "pad_token": "<end>"}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return folder


def write_lines(path, rows):
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


def rows_for(command):
    """Red calls for yes, and blue for no."""
    rows = []
    for index in range(300):
        colour, right, wrong = [("red", "yes", "no"), ("blue", "no", "yes")][index % 2]
        row = {"prompt": [user(f"{index // 2 % 19} {index // 38} {colour}")]}
        if command == "sft":
            row["completion"] = [assistant(right)]
        elif command in ("dpo", "reward"):
            row |= {"chosen": [assistant(right)], "rejected": [assistant(wrong)]}
        rows.append(row)
    return rows


def answers_well(prompt, completion):
    return float(completion.split()[:1] == ["yes" if "red" in prompt[0]["content"] else "no"])


class Echo:
    """Pays at the second turn for the colour that was said at the first."""

    def reset(self, seed):
        self.colour, self.turn = ("red", "blue")[np.random.randint(2)], 0
        return f"say {self.colour}", {}

    def step(self, reply):
        self.turn += 1
        return "again", float(self.turn == 2 and reply == self.colour), self.turn == 2, False, {}
