"""The OpenFHE back end, which can bootstrap. OpenFHE aligns levels and scales by itself."""

import tempfile
from collections.abc import Iterable
from typing import Any

import numpy as np
import openfhe

from .._types import Complexes, Floats
from .backend import Backend, Parameters, Plain, Prepared, Raw, refusing

_FIRST_PASS_BITS = 10  # the precision that a second pass may count on

openfhe.DisablePrecomputeCRTTablesAfterDeserializaton()  # every object shares the context built here


class OpenFheBackend(Backend):
    def __init__(self, parameters: Parameters) -> None:
        super().__init__(parameters)
        settings = openfhe.CCParamsCKKSRNS()
        secure = openfhe.SecurityLevel.HEStd_128_classic
        settings.SetSecurityLevel(secure if parameters.security_bits else openfhe.SecurityLevel.HEStd_NotSet)
        if parameters.bootstrap_passes:
            settings.SetSecretKeyDist(openfhe.SecretKeyDist.SPARSE_ENCAPSULATED)
        settings.SetRingDim(parameters.ring)
        settings.SetBatchSize(parameters.slots)
        settings.SetMultiplicativeDepth(parameters.depth)
        settings.SetFirstModSize(parameters.prime_bits[0])
        settings.SetScalingModSize(parameters.prime_bits[1])
        settings.SetScalingTechnique(openfhe.ScalingTechnique.FLEXIBLEAUTO)
        settings.SetNumLargeDigits(parameters.digits)
        self.context = openfhe.GenCryptoContext(settings)
        for feature in ("PKE", "KEYSWITCH", "LEVELEDSHE", "ADVANCEDSHE", "FHE"):
            self.context.Enable(getattr(openfhe.PKESchemeFeature, feature))
        reserved = parameters.reserved_levels if parameters.bootstrap_passes else 0
        self._floor = parameters.depth - reserved  # OpenFHE counts levels down
        self._can_bootstrap = False

    def close(self) -> None:
        self.context.ClearEvalAutomorphismKeys()
        openfhe.ClearEvalMultKeys()

    def set_up_bootstrap(self, *, tables: bool) -> None:
        budget = [self.parameters.transform_levels] * 2
        self.context.EvalBootstrapSetup(budget, [0, 0], self.parameters.bootstrap_slots, 0, tables)
        self._can_bootstrap = tables

    def encode(self, values: Plain, level: int) -> Any:
        slots = self.parameters.slots
        values = np.broadcast_to(values, slots)
        if np.linalg.norm(values) < 2 * slots * 2.0 ** -self.parameters.prime_bits[1]:
            values = np.zeros(slots)  # OpenFHE refuses what would round to nothing, unless it is exactly zero
        return self.context.MakeCKKSPackedPlaintext(values.tolist(), 1, self._floor - level, None, slots)

    def load_key(self, name: str, pieces: Iterable[bytes]) -> None:
        context = self.context
        with tempfile.NamedTemporaryFile() as file:  # gigabytes: never held twice in memory
            file.writelines(pieces)
            file.flush()
            loader = context.DeserializeEvalAutomorphismKey if name == "rotation" else context.DeserializeEvalMultKey
            with refusing("key"):
                if not loader(file.name, openfhe.BINARY):
                    raise ValueError
        self._keys.add(name)

    def load(self, data: bytes) -> tuple[Raw, int]:
        with refusing("ciphertext"):
            a = openfhe.DeserializeCiphertextString(data, openfhe.BINARY)
            level = self._level(a)
            if level < 0 or a.GetCryptoContext() is not self.context or a.GetSlots() != self.parameters.slots:
                raise ValueError
        return a, min(level, self.parameters.levels)

    def _level(self, a: Raw) -> int:
        return int(self._floor - a.GetLevel() - a.GetNoiseScaleDeg() + 1)

    def dump(self, a: Raw) -> bytes:
        return bytes(openfhe.Serialize(a, openfhe.BINARY))

    def add(self, a: Raw, b: Raw) -> Raw:
        return self.context.EvalAdd(a, b)

    def negate(self, a: Raw) -> Raw:
        return self.context.EvalNegate(a)

    def _operand(self, plain: Plain, a: Raw) -> Any:
        return float(plain) if np.ndim(plain) == 0 else self.encode(plain, self._level(a))

    def add_plain(self, a: Raw, level: int, plain: Plain) -> Raw:
        return self.context.EvalAdd(a, self._operand(plain, a))

    def prepare(self, values: Floats | Complexes, level: int) -> Prepared:
        return self.encode(values.real, level)

    def multiply(self, a: Raw, b: Raw) -> Raw:
        return self.context.EvalMultNoRelin(a, b)

    def multiply_plain(self, a: Raw, level: int, plain: Plain) -> Raw:
        return self.context.EvalMult(a, self._operand(plain, a))

    def accumulate(self, total: Raw, product: Raw) -> Raw:
        self.context.EvalAddInPlace(total, product)
        return total

    def finish(self, product: Raw) -> Raw:
        if product.NumberCiphertextElements() > 2:
            self._require_key("relinearisation")
            product = self.context.Relinearize(product)
        return self._rescaled(product)

    def _rescaled(self, a: Raw) -> Raw:
        """Rescales at once. OpenFHE would put this off, and then repeat it at every use."""
        return self.context.Compress(a, self.parameters.depth - a.GetLevel()) if a.GetNoiseScaleDeg() > 1 else a

    def lower(self, a: Raw, level: int, target: int) -> Raw:
        return a

    def rotate(self, a: Raw, step: int) -> Raw:
        self._require_key("rotation")
        return self.context.EvalRotate(a, step)

    def bootstrap(self, a: Raw) -> Raw:
        parameters = self.parameters
        if not self._can_bootstrap:
            self.set_up_bootstrap(tables=True)
        sparse = a.Clone()
        sparse.SetSlots(parameters.bootstrap_slots)
        fresh = self.context.EvalBootstrap(sparse, parameters.bootstrap_passes, _FIRST_PASS_BITS)
        fresh.SetSlots(parameters.slots)
        return self._rescaled(fresh)
