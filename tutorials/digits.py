"""Train a small network on scikit-learn's 1,797 handwritten digits, and look at its graph."""

import argparse

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from tqdm import trange

import autograd_nts as nts
from autograd_nts import nn

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true", help="train for half as long")
epochs = 20 if parser.parse_args().quick else 40

# Each image has 8 × 8 pixels from 0 to 16. A quarter of them are held out.
images, labels = load_digits(return_X_y=True)
train_x, test_x, train_y, test_y = train_test_split(
    images / 16, labels, stratify=labels, random_state=0
)

nts.seed(0)
model = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 10))
optimizer = nts.optim.Adam(model.parameters(), lr=3e-3)
print(model)


def loss_and_gradients(x, y):
    loss = nts.cross_entropy(model(x), y)
    return loss, nts.gradients(loss, list(model.parameters()))


# The graph is a networkx graph. It lists the forward operators, then those of the backward pass.
print(f"\n{nts.make_graph(loss_and_gradients, train_x[:32], train_y[:32])}\n", flush=True)


@nts.jit  # forward, backward and update become one native call
def step(x, y):
    optimizer.zero_grad()
    loss = nts.cross_entropy(model(x), y)
    loss.backward()
    optimizer.step()
    return loss


batches = nts.data.batches(train_x, train_y, batch_size=32, drop_last=True)
for _ in (progress := trange(epochs, desc="training", unit="epoch")):
    losses = [step(x, y).item() for x, y in batches]
    progress.set_postfix(loss=f"{sum(losses) / len(losses):.4f}", refresh=False)

with nts.no_grad():
    guesses = model(test_x).argmax(axis=1).numpy()
print(f"Held-out accuracy: {(guesses == test_y).mean():.1%} of {len(test_y)} digits")
