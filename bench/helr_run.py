"""Times HELR on Adult: python -m bench.helr_run BACKEND ITERATIONS MODE...

Both parties share this process, but have separate keys, and every refresh is serialised both ways.
"""

import json
import sys
import time
from collections.abc import Iterator

import numpy as np

from fairfhe._ckks import keys
from fairfhe._ckks.backend import Parameters, open_backend
from fairfhe._ckks.cipher import Cipher, Engine

from . import helr
from .adult import Adult

BATCH = 512
PARAMETERS = {
    # One context for every OpenFHE mode, so that only the refresh differs. One pass is enough for HELR.
    "openfhe": Parameters("openfhe", 65536, 32768, (58, *[50] * 21, 60), 1.0, 128, bootstrap_passes=1),
    "pyfhel": Parameters("pyfhel", 16384, 8192, (60, *[45] * 5, 60), 1.0, 128),
}


class Parties(Engine):
    """ML's engine, with Comp's keys beside it. `mode` says how it renews ciphertexts."""

    def __init__(self, parameters: Parameters, width: int) -> None:
        self.keys = keys.generate(parameters)
        super().__init__(open_backend(parameters))
        powers = [1 << bits for bits in range(parameters.slots.bit_length() - 1)]
        for name, key in self.keys.evaluation_keys([*powers, *(-step for step in powers if step < width)]):
            self.backend.load_key(name, iter(lambda key=key: key.read(1 << 24), b""))
        self.mode, self.renewal_seconds, self.renewal_bytes = "interactive", [], 0

    def seal(self, values: np.ndarray) -> Cipher:
        rows = values.reshape(-1, self.parameters.slots)
        if self.mode != "levelled":
            return self.load([self.keys.encrypt(row) for row in rows])
        top, backend = self.parameters.depth - 1, self.keys.backend  # the levels that bootstrapping would use up
        public = self.keys._pair.publicKey
        return Cipher(self, [backend.context.Encrypt(public, backend.encode(row, top)) for row in rows], top)

    def _renew(self, spent: list[Cipher]) -> Cipher:
        parts = [raw for cipher in spent for raw in cipher.parts]
        started = time.perf_counter()
        if self.mode == "bootstrap":
            fresh = [self.backend.bootstrap(part) for part in parts]
        else:
            sent = [self.backend.dump(part) for part in parts]
            returned = [self.keys.encrypt(self.keys.decrypt(part)) for part in sent]
            self.renewal_bytes += sum(map(len, sent + returned))
            fresh = self.load(returned).parts
        self.renewal_seconds.append((time.perf_counter() - started) / len(parts))
        return Cipher(self, fresh, self.parameters.levels)


def run(parties: Parties, batches: list[np.ndarray], mode: str) -> tuple[np.ndarray, dict]:
    parties.mode, parties.renewal_seconds, parties.renewal_bytes = mode, [], 0
    (size, width), encrypting, laps = batches[0].shape, [], [time.perf_counter()]
    processor = [time.process_time()]

    def encrypted() -> Iterator[Cipher]:
        for batch in batches:
            started, before = time.perf_counter(), time.process_time()
            sealed = parties.seal(batch)
            processor[0] += time.process_time() - before
            encrypting.append(time.perf_counter() - started)
            yield sealed

    for weights in helr.train(encrypted(), parties.seal(np.zeros(parties.parameters.slots)), size, width):  # noqa: B007
        laps.append(time.perf_counter())
    found = parties.keys.decrypt(weights.dump()[0])[:width]
    return found, {
        "iterations": len(batches),
        "iteration_seconds": (np.diff(laps) - encrypting).round(3).tolist(),
        "processor_seconds": time.process_time() - processor[0],
        "encrypt_seconds": sum(encrypting),
        "renewal_seconds": parties.renewal_seconds,
        "renewal_bytes": parties.renewal_bytes,
        "error_against_plain": float(np.abs(found - helr.train_plain(batches)).max()),
    }


def main(backend: str, iterations: str, *modes: str) -> None:
    adult, parameters, results = Adult(), PARAMETERS[backend], {}
    batches, scale = helr.batches(adult.x, adult.y, BATCH, 32)
    started = time.perf_counter()
    parties = Parties(parameters, batches[0].shape[1])
    if "bootstrap" in modes:
        parties.backend.set_up_bootstrap(tables=True)
    setup = time.perf_counter() - started
    for mode in modes:
        count = (parameters.depth - 1) // helr.LEVELS_PER_ITERATION if mode == "levelled" else int(iterations)
        weights, result = run(parties, batches[:count], mode)
        results[f"{backend} {mode}"] = (
            result | {"setup_seconds": setup} | adult.quality(weights[: len(scale)] / scale, ridge=0.0)
        )
    print(json.dumps(results))


if __name__ == "__main__":
    main(*sys.argv[1:])
