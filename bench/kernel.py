"""The kernel beside Pyfhel's own calls, on one core, at the parameters that define G."""

import time
from functools import partial

import numpy as np

from fairfhe._ckks import keys
from fairfhe._ckks.backend import Parameters
from fairfhe._ckks.kernel.evaluator import Evaluator
from fairfhe._ckks.kernel.vectors import MOST_LANES, Compiled

from .measure import G_PRODUCTS, measure_g

PARAMETERS = Parameters("pyfhel", 8192, 4096, (60, 60, 60), 1.0, 128)
COLUMNS, BLOCKS = 89, 8
MULTIPLICATIONS = 2 * 8192 * 4 * 3  # in one product: primes, coefficients, pairs of polynomials, of limbs
TURNS = 4


def _peak() -> float:
    """Multiply-and-adds of limbs in a second, with nothing but registers."""
    turns, chains = 20_000_000, 12

    def spin(code, address):
        factor = address[0] & 0xFFFFFFFF
        with code.loop(0, turns, 1, [address[code.lanes * each] for each in range(chains)]) as loop:
            loop.carried = [each + (each & 0xFFFFFFFF) * factor for each in loop.carried]
        for number, each in enumerate(loop.carried):
            address[code.lanes * number] = each

    words, compiled = np.arange(MOST_LANES * chains, dtype=np.uint64), Compiled({"spin": spin})
    return turns * chains * compiled.lanes / _seconds(lambda: compiled.functions["spin"](words.ctypes.data), 1)


def _seconds(work, times: int) -> float:
    started = time.perf_counter()
    for _ in range(times):
        work()
    return (time.perf_counter() - started) / times


def measure() -> dict:
    holder, kernel = keys.generate(PARAMETERS), Evaluator(PARAMETERS)
    for name, key in holder.evaluation_keys([1]):
        kernel.load_key(name, [key.read()])
        holder.backend._keys.add(name)
    values = np.random.default_rng(0).uniform(-0.01, 0.01, PARAMETERS.slots)
    table = [[kernel.load(holder.encrypt(values))[0] for _ in range(BLOCKS)] for _ in range(COLUMNS)]
    terms = [list(zip(left, right, strict=True)) for j, left in enumerate(table) for right in table[j:]]
    sums = kernel.add_products([], terms)
    # The two take turns, and each is given its best, since other tenants of the machine slow either for seconds.
    turns = [(measure_g(), _seconds(lambda: kernel.add_products(sums, terms), 3)) for _ in range(TURNS)]
    by_pyfhel, per_product = np.min(turns, axis=0) / G_PRODUCTS
    rows = {"Multiply and add": [by_pyfhel, per_product]}
    operations = {
        "Rotate": lambda side, x: side.rotate(x, 1),
        "Multiply, relinearise and rescale": lambda side, x: side.finish(side.multiply(x, x)),
        "Encode": lambda side, x: side.prepare(values, 1),
    }
    for name, operation in operations.items():
        sides = [(side, side.load(holder.encrypt(values))[0]) for side in (holder.backend, kernel)]
        rows[name] = [_seconds(partial(operation, *each), 300) for each in sides]
    peak = max(_peak() for _ in range(TURNS))
    return {"seconds": rows, "share_of_peak": MULTIPLICATIONS / per_product / peak}
