"""An inverse problem through a sparse solve: see inside a plate from the voltages at its edge.

The plate is a grid of resistors, and a digit is drawn in it with ink that conducts. Currents go in
at its edge, and the voltages there are simulated, with noise. We look for the picture that explains
them. The digit is one of scikit-learn's, which Alpaydin and Kaynak (1998) collected.
"""

import numpy as np
from common import command_line, plot_path
from matplotlib.figure import Figure
from scipy import sparse
from sklearn.datasets import load_digits

import autograd_nts as nts
from autograd_nts.scipy import ndimage
from autograd_nts.scipy.optimize import minimize
from autograd_nts.scipy.sparse.linalg import spsolve

side, steps = (12, 200) if command_line(__doc__).parse_args().quick else (32, 2000)
NOISE = 1e-4

# A resistor joins each two pixels that are neighbours.
pixels = np.arange(side * side).reshape(side, side)
first, second = np.hstack([[each[:-1].ravel(), each[1:].ravel()] for each in (pixels, pixels.T)])
edge = np.concatenate([pixels[0, :-1], pixels[:-1, -1], pixels[-1, :0:-1], pixels[:0:-1, 0]])

# The currents are waves around the edge. Long ones reach the deepest.
angles = np.outer(np.linspace(0, 2 * np.pi, len(edge), endpoint=False), np.arange(1, 9))
currents = np.zeros((pixels.size, 16))
currents[edge] = np.hstack([np.cos(angles), np.sin(angles)]) / side

# Kirchhoff's law is a sparse system. A resistor adds to four of its entries, and one pixel's
# connection to the ground fixes the zero of voltage.
places = np.hstack([[first, first], [second, second], [first, second], [second, first]])
ground = sparse.coo_array(([1.0], ([0], [0])), (pixels.size, pixels.size))


def voltages(ink):
    conductance = np.exp((ink[first] + ink[second]) / 2)
    values = np.concatenate([conductance, conductance, -conductance, -conductance])
    found = spsolve(nts.sparse_coo(places, values, ground.shape) + ground, currents)[edge]
    return found - found.mean(0)


zoom = np.mgrid[-1 : 8 : side * 1j, -1 : 8 : side * 1j]
truth = ndimage.map_coordinates(load_digits().images[2] / 16, zoom, mode="grid-constant").clip(0)
measured = voltages(truth.ravel()).numpy()
measured = measured + np.random.default_rng(0).normal(0, NOISE, measured.shape)


def cost(ink):
    """Many pictures explain the voltages. The second term prefers a smooth one."""
    misfit = np.sum(((voltages(ink) - measured) / NOISE) ** 2)
    return misfit + 10 * np.sum((ink[first] - ink[second]) ** 2)


# The gradient for all the pixels costs one more solve, with the factors of the first.
fit = minimize(
    cost, np.zeros(pixels.size), bounds=[(0, None)] * pixels.size, options={"maxiter": steps}
)
found, truth = fit.x.numpy().reshape(side, side), truth.numpy()
print(f"Correlation with the hidden picture: {np.corrcoef(found.flat, truth.flat)[0, 1]:.1%}")

figure = Figure(figsize=(12, 4), layout="constrained")
left, middle, right = figure.subplots(1, 3)
left.imshow(truth, vmin=0, vmax=1)
left.set(title="The hidden picture")
middle.plot(measured - voltages(np.zeros(pixels.size)).numpy(), linewidth=1)
middle.set(title="How it changes the voltages", xlabel="place along the edge")
right.imshow(found, vmin=0, vmax=1)
right.set(title=f"What {fit.nit} steps of L-BFGS-B find")
figure.savefig(plot_path("tomography.png"))
