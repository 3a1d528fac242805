"""NiuTensor's two classic samples, in its own operators: an n-gram network and a transformer.

Both predict the next character of a text, and are judged by their perplexity on its last tenth:
among how many characters, in effect, they hesitate. Counting pairs is the baseline to beat.
"""

import numpy as np
from common import TOM_SAWYER, command_line, plot_path, text_file
from matplotlib.figure import Figure
from numpy.lib.stride_tricks import sliding_window_view
from tqdm import trange

import autograd_nts as nts
from autograd_nts import niutrans as nt
from autograd_nts import nn

LENGTH, BATCH = 32, 16  # characters in a passage, and passages in a step

parser = command_line(__doc__)
parser.add_argument("--text", type=text_file, default=str(TOM_SAWYER), help="your own UTF-8 file")
options = parser.parse_args()
text = " ".join(options.text.split())
if len(text) < 1000:
    parser.error(f"the text has {len(text)} characters, and needs at least 1,000")
alphabet, codes = np.unique(list(text), return_inverse=True)
train, test = np.split(codes, [len(codes) * 9 // 10])
held_out = sliding_window_view(test, LENGTH + 1)[::LENGTH]  # each character is predicted once


def weights(rows, columns):
    return nn.Parameter(nts.random.standard_normal((rows, columns), "float32") * rows**-0.5)


class Dense(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.w, self.b = weights(inputs, outputs), nn.Parameter(nts.zeros(outputs, "float32"))

    def forward(self, x):
        return nt.mul_and_shift(x, self.w, self.b)


class NGram(nn.Module):
    """Bengio's model: the last few characters' vectors, side by side, and one hidden layer."""

    def __init__(self, history=5, width=16, hidden=192):
        super().__init__()
        self.history, self.table = history, weights(len(alphabet), width)
        self.hidden, self.output = Dense(history * width, hidden), Dense(hidden, len(alphabet))

    def forward(self, passages):
        padded = np.pad(passages, [(0, 0), (self.history - 1, 0)])
        earlier = [nt.select_range(padded, 1, i, i + LENGTH) for i in range(self.history)]
        x = nt.concatenate([nt.gather(self.table, each) for each in earlier], 2)
        return nt.log_softmax(self.output(nt.hard_tanh(self.hidden(x))), 2)


def normalized(x):
    mean = nt.reduce_mean(x, 2)
    return nt.normalize(x, 2, mean, nt.reduce_variance(x, 2, mean), 1, 0, 1e-5)


class Block(nn.Module):
    """Causal self-attention, and then a feed-forward layer at each position."""

    def __init__(self, width, heads=4):
        super().__init__()
        self.heads, self.ask, self.join = heads, Dense(width, 3 * width), Dense(width, width)
        self.widen, self.narrow = Dense(width, 2 * width), Dense(2 * width, width)

    def forward(self, x):
        parts = nt.split_list(self.ask(normalized(x)), 2, 3)
        q, k, v = (nt.split(part, 2, self.heads) for part in parts)  # head, passage, place, width
        scores = nt.matrix_mul_batched(q, k, transposed_b=True, alpha=q.shape[3] ** -0.5)
        attention = nt.softmax(nt.mask(scores, np.tri(LENGTH, dtype=bool), -np.inf), 3)
        x = nt.sum(x, self.join(nt.merge(nt.matrix_mul_batched(attention, v), 3)))
        return nt.sum(x, self.narrow(nt.rectify(self.widen(normalized(x)))))


class Transformer(nn.Module):
    def __init__(self, depth, width=64):
        super().__init__()
        self.table, self.places = weights(len(alphabet), width), weights(LENGTH, width)
        self.blocks = nn.Sequential(*(Block(width) for _ in range(depth)))
        self.output = Dense(width, len(alphabet))

    def forward(self, passages):
        x = nt.sum_broadcast(nt.gather(self.table, passages), nt.unsqueeze(self.places, 0, 1))
        return nt.log_softmax(self.output(normalized(self.blocks(x))), 2)


def surprise(model, passages):
    """The mean of −log p over the characters that follow."""
    return -np.take_along_axis(model(passages[:, :-1]), passages[:, 1:, None], 2).mean()


def fit(model, steps, checks=10):
    """Trains on random passages. Gives the held-out perplexity after each tenth of the steps."""
    optimizer = nts.optim.AdamW(model.parameters(), lr=6e-3, weight_decay=0.1)
    schedule = nts.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    judge = nts.jit(nts.no_grad()(lambda passages: surprise(model, passages) * len(passages)))

    @nts.jit
    def step(passages):
        optimizer.zero_grad()
        surprise(model, passages).backward()
        optimizer.step()

    passages, curve = sliding_window_view(train, LENGTH + 1), {}
    for done in (progress := trange(1, steps + 1, desc=type(model).__name__)):
        step(passages[random.integers(len(passages), size=BATCH)])
        schedule.step()
        if done % (steps // checks) == 0:
            batches = nts.data.batches(held_out, batch_size=128, shuffle=False)
            curve[done] = np.exp(sum(judge(each).item() for each in batches) / len(held_out))
            progress.set_postfix(perplexity=f"{curve[done]:.2f}")
    return curve


def sample(model, count):
    """Goes on from a held-out passage, one drawn character at a time."""
    predict = nts.jit(nts.no_grad()(lambda passage: model(passage[None])[0, -1]))
    written = list(test[:LENGTH])
    for _ in range(count):
        logs = predict(np.array(written[-LENGTH:])).numpy()
        written.append(np.argmax(logs + 0.7 * random.gumbel(size=len(logs))))
    return "".join(alphabet[written])


pairs = np.full((len(alphabet),) * 2, 0.05)  # no pair is impossible
np.add.at(pairs, (train[:-1], train[1:]), 1)
chances = (pairs / pairs.sum(1, keepdims=True))[held_out[:, :-1], held_out[:, 1:]]
baseline = np.exp(-np.log(chances).mean())
print(f"Bigram perplexity: {baseline:.2f}")

nts.seed(0)
random = np.random.default_rng(0)
figure = Figure(figsize=(6, 4), layout="constrained")
axes = figure.subplots()
axes.axhline(baseline, color="grey", linestyle=":", label="Bigram")
steps, depth, checks = (300, 1, 2) if options.quick else (3000, 2, 10)
for model in (NGram(), Transformer(depth)):
    name, curve = type(model).__name__, fit(model, steps, checks)
    print(f"{name} perplexity: {curve[steps]:.2f}\n  {sample(model, 160)}")
    axes.plot(curve.keys(), curve.values(), label=name)
axes.set(xlabel="steps", ylabel="held-out perplexity per character")
axes.legend()
figure.savefig(plot_path("language_models.png"))
