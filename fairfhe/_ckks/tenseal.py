"""The TenSEAL back end: SEAL's own API, from a wheel that needs no compiler."""

import locale
import struct
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import zstandard
from numpy.typing import NDArray
from tenseal import sealapi

from .._types import Complexes
from .backend import Parameters, Prepared, Raw, refusing
from .seal import Seal, as_version, checked_seeded, key_as_version

_MINOR: int = sealapi.Serialization.SEALHeader().version_minor


def _for_c(path: Path) -> bytes:
    """The path as the C library reads it, which on Windows is not in UTF-8."""
    return str(path).encode(locale.getpreferredencoding(False), "surrogateescape")


class TenSealBackend(Seal):
    def __init__(self, parameters: Parameters) -> None:
        settings = sealapi.EncryptionParameters(sealapi.SCHEME_TYPE.CKKS)
        settings.set_poly_modulus_degree(parameters.ring)
        settings.set_coeff_modulus(sealapi.CoeffModulus.Create(parameters.ring, list(parameters.prime_bits)))
        self.context = sealapi.SEALContext(settings, True, sealapi.SEC_LEVEL_TYPE.TC128)
        if not self.context.parameters_set():
            raise ValueError(f"SEAL refused the parameters: {self.context.parameters_error_message()}")
        super().__init__(parameters, [prime.value() for prime in settings.coeff_modulus()])
        self.encoder, self._evaluator = sealapi.CKKSEncoder(self.context), sealapi.Evaluator(self.context)
        self._relinearisation, self._rotation = sealapi.RelinKeys(), sealapi.GaloisKeys()
        self._level_ids: list[Any] = []
        level = self.context.first_context_data()
        while level is not None:
            self._level_ids.insert(0, level.parms_id())
            level = level.next_context_data()
        self._folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)

    @contextmanager
    def _passing_file(self) -> Iterator[Path]:
        """A path for one public object, since TenSEAL saves and loads only by paths."""
        file = Path(self._folder.name, "object")
        try:
            yield file
        finally:
            file.unlink(missing_ok=True)  # overwriting a file makes ext4 flush it to the disk

    def encode(self, values: NDArray[Any], level: int, scale: float) -> Any:
        encoded = sealapi.Plaintext()
        self.encoder.encode(values.tolist(), self._level_ids[level], scale, encoded)
        return encoded

    def _read(self, empty: Any, data: bytes) -> Any:
        with self._passing_file() as file:
            file.write_bytes(data)
            empty.load(self.context, _for_c(file))
        return empty

    def _parse(self, data: bytes) -> Raw:
        return self._read(sealapi.Ciphertext(), as_version(data, _MINOR))

    def expanded(self, data: bytes) -> bytes:
        """SEAL draws the second polynomial from the seed as it loads the ciphertext."""
        top = self.parameters.levels
        with refusing("ciphertext"):
            checked = checked_seeded(data, _MINOR, self.parameters.ring, top + 1, self.scales[top])
            cipher = self._read(sealapi.Ciphertext(), checked)
        return self.dump(cipher)

    def _parse_key(self, name: str, data: bytes) -> None:
        data = key_as_version(data, _MINOR, name, self.parameters)
        if name == "public":
            self._encryptor = sealapi.Encryptor(self.context, self._read(sealapi.PublicKey(), data))
        else:
            self._read(self._rotation if name == "rotation" else self._relinearisation, data)

    def encrypt_publicly(self, values: Complexes, level: int) -> Raw:
        self._require_key("public")
        cipher = sealapi.Ciphertext()
        self._encryptor.encrypt(self.prepare(values, level), cipher)
        return cipher

    def dump(self, a: Raw) -> bytes:
        """Serialises without compression, so that the receiver can check every size before SEAL reads it."""
        with self._passing_file() as file:
            a.save(_for_c(file))
            saved = file.read_bytes()
        # A reader joins its pieces once. `decompressobj` grows one buffer, which on Windows copies it each time.
        body = zstandard.ZstdDecompressor().stream_reader(saved[16:]).readall()
        return saved[:5] + struct.pack("<3xQ", 16 + len(body)) + body

    def _new(self, operation: str, *operands: Any) -> Raw:
        result = sealapi.Ciphertext()
        getattr(self._evaluator, operation)(*operands, result)
        return result

    def add(self, a: Raw, b: Raw) -> Raw:
        return self._new("add", a, b)

    def negate(self, a: Raw) -> Raw:
        return self._new("negate", a)

    def add_prepared(self, a: Raw, term: Prepared) -> Raw:
        return self._new("add_plain", a, term)

    def multiply(self, a: Raw, b: Raw) -> Raw:
        return self._new("multiply", a, b)

    def multiply_prepared(self, a: Raw, factor: Prepared) -> Raw:
        return self._new("multiply_plain", a, factor)

    def accumulate(self, total: Raw, product: Raw) -> Raw:
        self._evaluator.add_inplace(total, product)
        return total

    def finish(self, product: Raw) -> Raw:
        if product.size() > 2:
            self._require_key("relinearisation")
            self._evaluator.relinearize_inplace(product, self._relinearisation)
        self._evaluator.rescale_to_next_inplace(product)
        return product

    def _drop_prime(self, a: Raw) -> Raw:
        return self._new("mod_switch_to_next", a)

    def rotate(self, a: Raw, step: int) -> Raw:
        self._require_key("rotation")
        return self._new("rotate_vector", a, step, self._rotation)

    def conjugate(self, a: Raw) -> Raw:
        self._require_key("rotation")
        return self._new("complex_conjugate", a, self._rotation)
