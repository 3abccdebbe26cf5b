"""The Pyfhel back end. It calls named methods only: Pyfhel's operators swap operands and relabel scales."""

import ctypes
from functools import cache, cached_property
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._types import Complexes
from .backend import Backend, Parameters, Prepared, Raw
from .seal import Seal, as_version, key_as_version, minor_version

# Some builds of Pyfhel link SEAL into each library. Loaded together on Linux, two then share one memory pool and
# both free it at exit, which now and then aborts the process. Loaded first, this one keeps a pool of its own.
for _library in Path(str(distribution("Pyfhel").locate_file("Pyfhel"))).glob("libAfhel.so"):
    ctypes.CDLL(str(_library))

from Pyfhel import PyCtxt, Pyfhel  # noqa: E402


class PyfhelBackend(Seal):
    def __init__(self, parameters: Parameters) -> None:
        self.context = Pyfhel()
        outcome = self.context.contextGen(
            "ckks",
            n=parameters.ring,
            sec=parameters.security_bits,
            scale_bits=parameters.prime_bits[1],
            qi_sizes=list(parameters.prime_bits),
        )
        if not outcome.startswith("success"):  # Pyfhel returns its error
            raise ValueError(f"SEAL refused the parameters: {outcome}")
        super().__init__(parameters, self.context.qi)
        self._encoder = cache(self._context_from)
        self._minor = minor_version(self.plaintext(0.0, parameters.levels).to_bytes(compr_mode="none"))

    def encode(self, values: NDArray[Any], level: int, scale: float) -> Any:
        context = self._encoder(level)
        encoder = context.encodeComplex if np.iscomplexobj(values) else context.encodeFrac
        return encoder(np.ascontiguousarray(values), scale=scale)

    def _context_from(self, level: int) -> Any:
        """A context whose top is this level.

        Pyfhel encodes at a context's top level only. One with fewer primes gives the same plaintext sooner.
        """
        if level == self.parameters.levels:
            return self.context
        context, primes = Pyfhel(), [*self.primes[: level + 1], self.primes[-1]]
        context.contextGen("ckks", n=self.parameters.ring, scale=self.scales[level], qi=primes)
        return context

    def _parse(self, data: bytes) -> Raw:
        return PyCtxt(pyfhel=self.context, bytestring=as_version(data, self._minor))

    def _parse_key(self, name: str, data: bytes) -> None:
        data = key_as_version(data, self._minor, name, self.parameters)
        if name == "rotation":
            self.context.from_bytes_rotate_key(data)
        elif name == "public":
            self.context.from_bytes_public_key(data)
        else:
            self.context.from_bytes_relin_key(data)

    def encrypt_publicly(self, values: Complexes, level: int) -> Raw:
        self._require_key("public")
        return self.context.encryptPtxt(self.prepare(values, level))

    def dump(self, a: Raw) -> bytes:
        return bytes(a.to_bytes(compr_mode="none"))

    def add(self, a: Raw, b: Raw) -> Raw:
        return self.context.add(a, b, True)

    def negate(self, a: Raw) -> Raw:
        return self.context.negate(a, True)

    def add_prepared(self, a: Raw, term: Prepared) -> Raw:
        return self.context.add_plain(a, term, True)

    def multiply(self, a: Raw, b: Raw) -> Raw:
        return self.context.multiply(a, b, True)

    def multiply_prepared(self, a: Raw, factor: Prepared) -> Raw:
        return self.context.multiply_plain(a, factor, True)

    def accumulate(self, total: Raw, product: Raw) -> Raw:
        return self.context.add(total, product, False)

    def finish(self, product: Raw) -> Raw:
        if product.size() > 2:
            self._require_key("relinearisation")  # else Pyfhel makes one from an unrelated secret
            self.context.relinearize(product)
        self.context.rescale_to_next(product)
        return product

    def _drop_prime(self, a: Raw) -> Raw:
        return self.context.mod_switch_to_next_ctxt(a, True)

    def rotate(self, a: Raw, step: int) -> Raw:
        self._require_key("rotation")
        return self.context.rotate(a, step, True)

    def conjugate(self, a: Raw) -> Raw:
        """Pyfhel has no call for it, so TenSEAL does it, on the same bytes."""
        self._require_key("rotation")
        other = self._conjugator
        return self._parse(other.dump(other.conjugate(other.load(self.dump(a))[0])))

    @cached_property
    def _conjugator(self) -> Backend:
        self._tenseal.load_key("rotation", [self.context.to_bytes_rotate_key(compr_mode="none")])
        return self._tenseal
