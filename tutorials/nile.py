"""Fit a state-space model by maximum likelihood, with standard errors from its Hessian.

    flow = level + noise,    next level = level + drift

This is the local level model. Noise and drift are normal, and their variances are unknown. The
data are the Nile's yearly flows at Aswan from 1871 to 1970, in 10⁸ m³ (Cobb, 1978).
"""

import numpy as np
from common import command_line, plot_path
from matplotlib.figure import Figure

import autograd_nts as nts
from autograd_nts.scipy.optimize import minimize

points = 20 if command_line(__doc__).parse_args().quick else 200

YEARS = np.arange(1871, 1971)
FLOWS = np.array([
    1120, 1160, 963, 1210, 1160, 1160, 813, 1230, 1370, 1140, 995, 935, 1110, 994, 1020, 960, 1180,
    799, 958, 1140, 1100, 1210, 1150, 1250, 1260, 1220, 1030, 1100, 774, 840, 874, 694, 940, 833,
    701, 916, 692, 1020, 1050, 969, 831, 726, 456, 824, 702, 1120, 1100, 832, 764, 821, 768, 845,
    864, 862, 698, 845, 744, 796, 1040, 759, 781, 865, 845, 944, 984, 897, 822, 1010, 771, 676, 649,
    846, 812, 742, 801, 1040, 860, 874, 848, 890, 744, 749, 838, 1050, 918, 986, 797, 923, 975, 815,
    1020, 906, 901, 1170, 912, 746, 919, 718, 714, 740,
], float)  # fmt: skip


def kalman_filter(logs):
    """For each year but the first: minus its log-likelihood, and the level's mean and variance."""
    noise, drift = np.exp(logs)

    def step(belief, flow):
        mean, variance = belief[0], belief[1] + drift
        surprise, spread = flow - mean, variance + noise
        gain = variance / spread
        belief = mean + gain * surprise, (1 - gain) * variance
        return belief, ((np.log(2 * np.pi * spread) + surprise**2 / spread) / 2, *belief)

    # `scan` traces the step once, and runs it in a native loop. The first flow starts the level.
    return nts.scan(step, (FLOWS[0], noise), FLOWS[1:])[1]


def cost(logs):
    return kalman_filter(logs)[0].sum()


fit = minimize(cost, np.log([FLOWS.var(), FLOWS.var()]))
logs = fit.x.numpy()

# At the best fit, the inverse of the Hessian estimates the covariance of the two logarithms.
covariance = np.linalg.inv(nts.jit(nts.hessian(cost))(logs).numpy())
errors = np.sqrt(np.diag(covariance))
for name, value, error in zip(("noise", "drift"), np.exp(logs), errors, strict=True):
    print(f"Variance of the {name}: {value:.0f} ± {value * error:.0f}")

figure = Figure(figsize=(12, 4), layout="constrained")
left, right = figure.subplots(1, 2, width_ratios=(2, 1))
_, mean, variance = (each.numpy() for each in kalman_filter(logs))
left.plot(YEARS, FLOWS, "k.")
left.plot(YEARS[1:], mean)
left.fill_between(YEARS[1:], mean - 2 * variance**0.5, mean + 2 * variance**0.5, alpha=0.2)
left.set(title="The flows, and the filter's level within two deviations", ylabel="10⁸ m³")

# How good is that estimate? `vmap` runs the filter for a whole grid of variances at once.
shifts = np.stack(np.meshgrid(*[np.linspace(-3.5, 3.5, points)] * 2), -1).reshape(-1, 2) * errors
exact = nts.jit(nts.vmap(cost))(logs + shifts).numpy() - fit.fun.item()
quadratic = np.sum(shifts @ np.linalg.inv(covariance) * shifts, 1) / 2
grid = np.exp(logs + shifts).T.reshape(2, points, points)
for costs, style in ((exact, "solid"), (quadratic, "dotted")):
    right.contour(*grid, costs.reshape(points, points), [0.5, 2], colors="C0", linestyles=style)
right.set(title="The likelihood; its estimate dotted", xlabel="noise", ylabel="drift")
right.set_yscale("log")
figure.savefig(plot_path("nile.png"))
