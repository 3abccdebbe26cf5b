"""The installed back ends, and a key holder with an engine for tests of ciphertexts."""

from importlib.util import find_spec

import numpy as np

from fairfhe._ckks import keys
from fairfhe._ckks.backend import derive, open_backend
from fairfhe._ckks.cipher import Engine

BACKENDS = ["clear", *(name.lower() for name in ("Pyfhel", "tenseal", "openfhe") if find_spec(name))]


class Pair:
    """A key holder, and an engine that has only its public keys."""

    def __init__(self, backend, refresh="none"):
        parameters = derive(backend, refresh)
        self.keys, self.engine = keys.generate(parameters), Engine(open_backend(parameters))
        self.public = {name: key.read() for name, key in self.keys.evaluation_keys([1, -4])}
        for name, key in self.public.items():
            self.engine.backend.load_key(name, [key])
        self.x, self.y = np.random.default_rng(0).uniform(-0.7, 0.7, (2, parameters.slots))

    def seal(self, values):
        return self.engine.load([self.keys.encrypt(values)])

    def open(self, cipher):
        return np.concatenate([self.keys.decrypt(part) for part in cipher.dump()])
