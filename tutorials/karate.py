"""A graph convolutional network (Kipf and Welling, 2017) on a sparse adjacency matrix.

Wayne Zachary (1977) recorded the friendships in a karate club, which then split in two. Told only
the sides of the instructor and the president, the network guesses those of the other 32 members.
"""

import networkx as nx
import numpy as np
from common import command_line, plot_path
from matplotlib.figure import Figure
from scipy import sparse
from tqdm import trange

import autograd_nts as nts
from autograd_nts import nn

steps = 50 if command_line(__doc__).parse_args().quick else 300

club = nx.karate_club_graph()
sides = np.array([side == "Officer" for _, side in club.nodes(data="club")], int)
known = np.array([0, 33])

# Multiplying by this matrix mixes each member's features with those of their friends.
links = nx.to_scipy_sparse_array(club) + sparse.eye_array(len(club))
scale = sparse.diags_array(links.sum(axis=1) ** -0.5)
adjacency = nts.tensor(scale @ links @ scale, dtype="float32")
print(f"The adjacency matrix holds {adjacency.nnz} of {adjacency.size} entries")


class GraphNetwork(nn.Module):
    def __init__(self, members, width=16):
        super().__init__()
        # Members have no input features, so the first layer is an embedding table.
        self.features = nn.Parameter(0.1 * nts.random.standard_normal((members, width), "float32"))
        self.classify = nn.Linear(width, 2, bias=False)

    def forward(self, adjacency):
        hidden = nts.relu(adjacency @ self.features)
        return adjacency @ self.classify(hidden)


nts.seed(0)
model = GraphNetwork(len(club))
optimizer = nts.optim.Adam(model.parameters(), lr=0.01, weight_decay=5e-3)


@nts.jit
def step():
    optimizer.zero_grad()
    loss = nts.cross_entropy(model(adjacency)[known], sides[known])
    loss.backward()
    optimizer.step()
    return loss


for _ in (progress := trange(steps, desc="training")):
    progress.set_postfix(loss=f"{step():.4f}", refresh=False)

belief = nts.softmax(model(adjacency))[:, 1].numpy()
right = (belief > 0.5) == sides
print(f"Held-out accuracy: {np.delete(right, known).mean():.1%}")

figure = Figure(figsize=(7, 5), layout="constrained")
axes = figure.subplots()
axes.set(title="Each member's predicted side; mistakes are ringed", frame_on=False)
style = {"cmap": "coolwarm", "edgecolors": np.where(right, "white", "black"), "linewidths": 2}
layout = nx.spring_layout(club, seed=0)
nx.draw_networkx(
    club, layout, ax=axes, node_color=belief, edge_color="silver", font_size=8, **style
)
figure.savefig(plot_path("karate.png"))
