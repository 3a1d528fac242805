"""Load distilgpt2's real weights, let it write, and fine-tune it for a few steps.

The first run downloads 350 MB from Hugging Face. `--quick` downloads nothing: it runs the same code
on a tiny model with random weights, whose tokens are bytes.
"""

import json
from pathlib import Path

import numpy as np
from common import TOM_SAWYER, command_line, text_file
from tqdm import trange

import autograd_nts as nts
from autograd_nts import nn

LENGTH, BATCH = 48, 2  # tokens in a passage, and passages in a step


class Block(nn.Module):
    """The names of the layers are those in GPT-2's checkpoints."""

    def __init__(self, width, heads):
        super().__init__()
        self.heads, self.ln_1, self.ln_2 = heads, nn.LayerNorm(width), nn.LayerNorm(width)
        self.attn = nn.ModuleDict(
            {"c_attn": nn.Linear(width, 3 * width), "c_proj": nn.Linear(width, width)}
        )
        self.mlp = nn.ModuleDict(
            {"c_fc": nn.Linear(width, 4 * width), "c_proj": nn.Linear(4 * width, width)}
        )

    def forward(self, x, cache=None, place=None):
        """With a `cache` of the earlier keys and values, `x` is the one token at `place`."""
        parts = self.attn["c_attn"](self.ln_1(x)).reshape(*x.shape[:2], 3, self.heads, -1)
        q, k, v = parts.transpose(2, 0, 3, 1, 4)  # each is passage, head, place, width
        if cache is None:
            mixed = nts.scaled_dot_product_attention(q, k, v, is_causal=True)
        else:
            keys, values = cache
            keys[:, :, place], values[:, :, place] = k[:, :, 0], v[:, :, 0]
            written = nts.arange(keys.shape[2]) <= place
            mixed = nts.scaled_dot_product_attention(q, keys, values, written)
        x = x + self.attn["c_proj"](mixed.swapaxes(1, 2).reshape(x.shape))
        return x + self.mlp["c_proj"](nts.gelu(self.mlp["c_fc"](self.ln_2(x)), approximate="tanh"))


class GPT2(nn.Module):
    def __init__(self, vocab_size, n_positions, n_embd, n_head, n_layer, **_):
        super().__init__()
        self.wte, self.wpe = nn.Embedding(vocab_size, n_embd), nn.Embedding(n_positions, n_embd)
        self.h = nn.Sequential(*(Block(n_embd, n_head) for _ in range(n_layer)))
        self.ln_f = nn.LayerNorm(n_embd)

    def forward(self, tokens):
        """The logits of the token after each."""
        x = self.h(self.wte(tokens) + self.wpe.weight[: tokens.shape[1]])
        return self.ln_f(x) @ self.wte.weight.T

    def empty_caches(self, length):
        """Room for each block's keys and values, of one text."""
        shape = (1, self.h[0].heads, length, self.wte.embedding_dim // self.h[0].heads)
        return [(nts.zeros(shape, "float32"), nts.zeros(shape, "float32")) for _ in self.h]

    def next_logits(self, token, place, caches):
        """The same for one token. The caches stand for those before it, and take it in."""
        x = (self.wte(token) + self.wpe(place))[None, None]
        for block, cache in zip(self.h, caches, strict=True):
            x = block(x, cache, place)
        return self.ln_f(x[0, 0]) @ self.wte.weight.T


def load(folder):
    """The model in a folder of Hugging Face's format."""
    model, state = GPT2(**json.loads((folder / "config.json").read_text())), {}
    for key, value in nts.load(folder / "model.safetensors").items():
        if not key.endswith((".attn.bias", ".masked_bias", "lm_head.weight")):  # masks, and a copy
            is_transposed = ".c_" in key  # GPT-2 keeps a weight as (inputs, outputs)
            state[key.removeprefix("transformer.")] = value.T if is_transposed else value
    model.load_state_dict(state)
    return model


def pretrained(name):
    """A model, with functions from text to tokens and back."""
    from huggingface_hub import snapshot_download
    from tokenizers import Tokenizer

    if not (folder := Path(name).expanduser()).is_dir():
        files = ["config.json", "model.safetensors", "tokenizer.json"]
        folder = Path(snapshot_download(name, allow_patterns=files))
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json")).compile()
    return load(folder), lambda text: tokenizer.encode(text).ids, tokenizer.decode


def tiny():
    model = GPT2(vocab_size=256, n_positions=1024, n_embd=16, n_head=2, n_layer=1)
    return model, lambda text: list(text.encode()), lambda ids: ascii(bytes(ids))


def generate(model, prompt, count=30):
    """Draws each next token from the 20 likeliest."""
    tokens, random = list(prompt), np.random.default_rng(0)
    caches = model.empty_caches(len(prompt) + count)

    # The caches have their full length from the start, and are written in place. So no shape
    # changes as the text grows, and this compiles once.
    @nts.jit
    @nts.no_grad()
    def likeliest(token, place):
        return nts.topk(model.next_logits(token, place, caches), 20)

    for place in trange(len(prompt) + count - 1, desc="writing", unit="token"):
        # NumPy's integers are run-time values. Each new Python int would trace again.
        logits, choices = likeliest(np.int64(tokens[place]), np.int64(place))
        if place + 1 == len(tokens):
            drawn = np.argmax(logits.numpy() + 0.8 * random.gumbel(size=20))
            tokens.append(int(choices[drawn]))
    return tokens


def fine_tune(model, passages, steps, rate):
    optimizer = nts.optim.AdamW(model.parameters(), lr=rate)
    held_out, passages = passages[-4 * BATCH :], passages[: -4 * BATCH]

    def loss(batch):
        return nts.cross_entropy(model(batch[:, :-1]), batch[:, 1:])

    @nts.jit
    def step(batch):
        optimizer.zero_grad()
        (value := loss(batch)).backward()
        optimizer.step()
        return value

    judge, random = nts.jit(nts.no_grad()(loss)), np.random.default_rng(0)
    print(f"Held-out loss before: {judge(held_out):.3f}")
    for _ in (progress := trange(steps, desc="fine-tuning")):
        progress.set_postfix(loss=f"{step(random.choice(passages, BATCH)):.3f}")
    print(f"Held-out loss after: {judge(held_out):.3f}")


def main():
    parser = command_line(__doc__)
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a hub name or a folder")
    parser.add_argument("--prompt", default="Tom looked at the fence and")
    parser.add_argument("--text", type=text_file, default=str(TOM_SAWYER), help="to fine-tune on")
    parser.add_argument("--steps", type=int, default=10)
    options = parser.parse_args()

    nts.seed(0)
    model, encode, decode = tiny() if options.quick else pretrained(options.model)
    print(f"{sum(each.size for each in model.parameters()):,} parameters")
    prompt, tokens = encode(options.prompt), encode(" ".join(options.text.split()))
    if not 0 < len(prompt) < 900 or len(tokens) < 500:
        parser.error("the prompt needs 1 to 899 tokens, and the text at least 500")
    passages = np.resize(tokens, (len(tokens) // (LENGTH + 1), LENGTH + 1))

    print(decode(generate(model, prompt)))
    fine_tune(model, passages, options.steps, rate=1e-2 if options.quick else 5e-5)
    print(decode(generate(model, prompt)))


if __name__ == "__main__":
    main()
