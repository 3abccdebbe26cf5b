"""Messages as bytes: a CRC-32, then msgpack's [version, sequence number, type, fields]."""

import zlib

import msgpack
from pydantic import ValidationError

from .._errors import PeerError
from .messages import TYPES, Message

VERSION = 13
MAX_FRAME = 64 << 20
MOST_ITEMS = 1 << 14  # in one list, for which msgpack makes room before it reads them
_LIMITS = {"max_array_len": MOST_ITEMS, "max_map_len": MOST_ITEMS, "max_str_len": 1 << 20, "max_ext_len": 0}


def encode(message: Message, sequence: int) -> bytes:
    body: bytes = msgpack.packb([VERSION, sequence, type(message).__name__, message.model_dump()])
    return zlib.crc32(body).to_bytes(4, "big") + body


def decode(frame: bytes | memoryview, sequence: int) -> Message:
    """The message in a frame, which must be number `sequence` from its sender."""
    if len(frame) > MAX_FRAME:
        raise PeerError(f"The other party sent a frame above the limit of {MAX_FRAME >> 20} MB.")
    body = memoryview(frame)[4:]
    if zlib.crc32(body).to_bytes(4, "big") != frame[:4]:
        raise PeerError("A frame arrived damaged.")
    try:
        version, *envelope = msgpack.unpackb(body, use_list=False, **_LIMITS)
        if type(version) is int and version != VERSION:
            raise PeerError(f"Protocol versions differ: {version} was sent to a party that speaks {VERSION}.")
        number, name, fields = envelope
        if (version, number) != (VERSION, sequence):
            raise PeerError("A frame was lost, repeated or reordered.")
        return TYPES[name].model_validate(fields)
    except (ValueError, TypeError, KeyError, ValidationError, msgpack.UnpackException) as error:
        raise PeerError("The other party sent a malformed message.") from error
