"""Phase retrieval by FFTs, beside `jax.jit`: python -m benchmarks.phase_retrieval [names]

An image is seen only through the sizes of its masked Fourier transforms. Each program gives the
misfit of those, and its gradient in the complex image. Both engines get their own arrays.
"""

import sys

import numpy as np

from .loops import measure, work

# The image's side, the number of masks, and the dtype.
PROGRAMS = {
    f"{side}x{side}x{masks}-{dtype}": (side, masks, dtype)
    for side, masks in ((32, 4), (128, 4), (256, 8))
    for dtype in ("complex64", "complex128")
}


def program(xp, name):
    side, count, dtype = PROGRAMS[name]
    random = np.random.default_rng(0)
    image, guess = (random.normal(size=(2, side, side, 2)) @ [1, 1j]).astype(dtype)
    masks = np.exp(2j * np.pi * random.uniform(size=(count, side, side))).astype(dtype)
    seen = abs(np.fft.fft2(masks * image, norm="ortho"))

    def misfit(z, masks, seen):
        return ((xp.abs(xp.fft.fft2(masks * z, norm="ortho")) - seen) ** 2).mean()

    return misfit, (guess, masks, seen)


def comparable(call, sign):
    """The same call, but its first result has real numbers, none of them near 0."""

    def first():
        value, gradient = call()
        calls[0], z = call, np.asarray(gradient)
        return value, np.stack([z.real, sign * z.imag]) + 2 * abs(z).max()

    calls = [first]
    return lambda: calls[0]()


def ours(name):
    import autograd_nts as nts

    f, arrays = program(np, name)
    compiled, arrays = nts.jit(nts.value_and_grad(f)), [*map(nts.tensor, arrays)]
    return comparable(lambda: compiled(*arrays), 1)


def in_jax(name):
    """Its gradient is the conjugate of ours."""
    import jax

    jax.config.update("jax_enable_x64", True)
    f, arrays = program(jax.numpy, name)
    compiled, arrays = jax.jit(jax.value_and_grad(f)), [*map(jax.numpy.asarray, arrays)]
    return comparable(lambda: jax.block_until_ready(compiled(*arrays)), -1)


ENGINES = {"ours": ours, "jax": in_jax}


def main(names):
    print("| Image and masks | Ours, µs | JAX, µs | JAX / ours | First call, ours and JAX, s |")
    print("|---|--:|--:|--:|---|")
    for name in names or PROGRAMS:
        firsts, seconds = measure(
            __spec__.name, ENGINES, name, rtol=1e-4 if "complex64" in name else 1e-9
        )
        times = " | ".join(f"{seconds[each] * 1e6:,.0f}" for each in ENGINES)
        ratio, first = (
            seconds["jax"] / seconds["ours"],
            ", ".join(map("{:.2f}".format, firsts.values())),
        )
        print(f"| {name} | {times} | {ratio:.2f} | {first} |", flush=True)


if __name__ == "__main__":
    work(ENGINES, *sys.argv[2:]) if sys.argv[1:2] == ["--worker"] else main(sys.argv[1:])
