"""Fit a differential equation to data: Lotka and Volterra's predators and prey.

    hares' = (birth − hunting · lynx) hares,    lynx' = (feeding · hares − death) lynx

The counts are thousands of pelts that the Hudson's Bay Company bought from 1900 to 1920, as given
by Odum (1953).
"""

import numpy as np
from common import command_line, plot_path
from matplotlib.figure import Figure

import autograd_nts as nts
from autograd_nts.scipy.integrate import solve_ivp
from autograd_nts.scipy.optimize import least_squares

draws = 0 if command_line(__doc__).parse_args().quick else 1000

YEARS = np.arange(1900.0, 1921)
PELTS = np.array([
    [30.0, 47.2, 70.2, 77.4, 36.3, 20.6, 18.1, 21.4, 22.0, 25.4, 27.1,
     40.3, 57.0, 76.6, 52.3, 19.5, 11.2, 7.6, 14.6, 16.2, 24.7],
    [4.0, 6.1, 9.8, 35.2, 59.4, 41.7, 19.0, 13.0, 8.3, 9.1, 7.4,
     8.0, 12.3, 19.5, 45.7, 51.1, 29.7, 15.8, 9.7, 10.1, 8.6],
])  # fmt: skip
GUESS = {"birth": 0.5, "hunting": 0.02, "feeding": 0.02, "death": 1.0, "hares": 30, "lynx": 4}


def slope(t, y, birth, hunting, feeding, death):
    hares, lynx = y
    return [(birth - hunting * lynx) * hares, (feeding * hares - death) * lynx]


def populations(logs, years):
    """The unknowns are four rates and the numbers in 1900. As logarithms, they stay positive."""
    *rates, hares, lynx = np.exp(logs)
    return solve_ivp(slope, (1900, 1920), [hares, lynx], t_eval=years, args=rates, rtol=1e-7).y


def residuals(logs):
    return np.log(populations(logs, YEARS) / PELTS).ravel()


# `least_squares` compiles the residuals, the solver within them, and their exact Jacobian.
fit = least_squares(residuals, np.log([*GUESS.values()]))
logs, jacobian = fit.x.numpy(), fit.jac.numpy()
variance = 2 * fit.cost.item() / (PELTS.size - len(logs))
covariance = variance * np.linalg.inv(jacobian.T @ jacobian)
print(f"{fit.message} It took {fit.nfev} solves. Typical error of a count: {variance**0.5:.1%}")
for name, value, error in zip(GUESS, np.exp(logs), np.sqrt(np.diag(covariance)), strict=True):
    print(f"{name}: {value:.4f} ± {value * error:.4f}")

years = np.linspace(1900, 1920, 201)
figure = Figure(figsize=(8, 4), layout="constrained")
axes = figure.subplots()
axes.set(title="The pelts, and the fitted equation", ylabel="thousands", xticks=YEARS[::5])
for name, counts, curve in zip(("hares", "lynx"), PELTS, populations(logs, years), strict=True):
    (line,) = axes.plot(years, curve, label=name)
    axes.scatter(YEARS, counts, color=line.get_color())

# Bands that hold 90% of the plausible curves. Under `vmap` each solve takes its own steps.
if draws:
    plausible = np.random.default_rng(0).multivariate_normal(logs, covariance, draws)
    curves = nts.vmap(populations, (0, None))(plausible, years).numpy()
    for low, high in np.quantile(curves, [0.05, 0.95], axis=0).swapaxes(0, 1):
        axes.fill_between(years, low, high, alpha=0.2)
axes.legend()
figure.savefig(plot_path("lynx_and_hares.png"))
