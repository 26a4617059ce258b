"""Lays nested Python values out as C structs, with all that they point to, in one run of bytes."""

from collections import deque
from collections.abc import Mapping, Sequence
from struct import Struct, pack_into
from typing import Any

import numpy as np

from cudamem.runtime.arguments import checked_number, dtype_of, is_packed
from cudamem.structs.dwarf import CType

_POINTER = Struct("Q")


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple)


def _alignment(dtype: np.dtype) -> int:
    """A type's alignment divides its size. Arrays get 16, so that vector loads can read them."""
    return max(16, min(256, dtype.itemsize & -dtype.itemsize))


def _text(value: str | bytes, element: np.dtype) -> bytes:
    if element.itemsize != 1 or element.kind not in "iu":
        raise TypeError(f"got text, where it holds {element}")
    return (value.encode() if isinstance(value, str) else value) + b"\0"


def _check_dtype(given: np.dtype, wanted: CType | None) -> None:
    if given.hasobject:
        raise TypeError("got an array of Python objects")
    if wanted is None:
        return
    element = wanted.dtype.base
    is_bytes = wanted.name == "char" and given == np.uint8
    if given != element and not is_bytes:
        raise TypeError(f"got an array of {given}, where it holds {element}")


class Packing:
    """The bytes of `records`, which come first, and of everything that they point to."""

    def __init__(self, struct: CType, records: Sequence[Any]) -> None:
        self.borrowed: list[Any] = []  # GPU arrays that are pointed to where they lie.
        self._bytes = bytearray()
        self._links: dict[int, int] = {}  # Each inner pointer's offset, and its target's.
        self._placed: dict[tuple[int, CType | None], tuple[int, Any]] = {}
        # A queue, since a linked list may be far longer than Python's stack is deep.
        self._waiting: deque[tuple[int, CType, Any, str]] = deque()
        self._place_items(struct, records)
        self._path = ""  # Of the value in hand, for an error's message.
        try:
            while self._waiting:
                self._write(*self._waiting.popleft())
        except (TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"{self._path}: {error}.") from None

    @property
    def nbytes(self) -> int:
        return len(self._bytes)

    def at(self, address: int) -> np.ndarray:
        """The bytes, with their pointers made right for a copy that starts at `address`."""
        image = bytearray(self._bytes)
        for place, target in self._links.items():
            _POINTER.pack_into(image, place, address + target)
        return np.frombuffer(image, np.uint8)

    def _reserve(self, nbytes: int, alignment: int) -> int:
        start = -(-len(self._bytes) // alignment) * alignment
        self._bytes += bytes(start + nbytes - len(self._bytes))
        return start

    def _put(self, offset: int, data: bytes) -> None:
        self._bytes[offset : offset + len(data)] = data

    def _place_items(self, element: CType, items: Sequence[Any]) -> int:
        size = element.dtype.itemsize
        start = self._reserve(size * len(items), _alignment(element.dtype))
        for index, item in enumerate(items):
            self._placed.setdefault((id(item), element), (start + index * size, item))
            self._waiting.append((start + index * size, element, item, f"{element.name}[{index}]"))
        return start

    def _place(self, target: CType | None, value: Any) -> int:
        if isinstance(value, np.ndarray):
            _check_dtype(value.dtype, target)
            data, alignment = value.tobytes(), _alignment(value.dtype)
        elif isinstance(value, str | bytes):
            data, alignment = _text(value, target.dtype if target else np.dtype("u1")), 1
        elif target and (_is_list(value) or isinstance(value, Mapping)):
            return self._place_items(target, value if _is_list(value) else [value])
        else:
            takes = "a dict, a list, an array, text or None" if target else "an array, text or None"
            raise TypeError(f"this pointer takes {takes}, not {type(value).__name__}")
        start = self._reserve(len(data), alignment)
        self._put(start, data)
        return start

    def _point(self, offset: int, target: CType | None, value: Any) -> None:
        if target and target.is_opaque:
            raise TypeError(f"{target.name} is not defined here, or is reached by a private member")
        if interface := getattr(value, "__cuda_array_interface__", None):
            dtype = dtype_of(value, interface)
            _check_dtype(dtype, target)
            if not is_packed(interface["shape"], interface.get("strides"), dtype.itemsize):
                raise ValueError("got a strided GPU array. Pass ascontiguousarray() of it")
            self.borrowed.append(value)
            _POINTER.pack_into(self._bytes, offset, interface["data"][0])
            return
        key = id(value), target
        if key not in self._placed:
            # The value is kept, so that no later one can have its id.
            self._placed[key] = self._place(target, value), value
        self._links[offset] = self._placed[key][0]

    def _fill_record(self, offset: int, record: CType, value: Any, path: str) -> None:
        members = record.members
        if isinstance(value, (list, tuple, np.ndarray)):
            if len(value) != len(members):
                raise ValueError(f"got {len(value)} values for its {len(members)} members")
            value = dict(zip(members, value, strict=True))
        if not isinstance(value, Mapping):
            raise TypeError(f"a struct takes a dict or a tuple, not {type(value).__name__}")
        if unknown := [name for name in value if name not in members]:
            raise ValueError(f"it has no member {unknown[0]!r}, only {', '.join(members)}")
        for name, inner in value.items():
            member = members[name]
            self._write(offset + member.offset, member.type, inner, f"{path}.{name}")

    def _fill_array(self, offset: int, array: CType, value: Any, path: str) -> None:
        element = array.target
        assert element is not None
        if isinstance(value, str | bytes) and len(array.lengths) == 1:
            data = _text(value, element.dtype)
            if len(data) > array.lengths[0]:
                raise ValueError(f"its {len(data)} bytes, with the final zero, do not fit")
            self._put(offset, data)
            return
        items = [value]
        for length in array.lengths:
            if not all(
                isinstance(row, list | tuple | np.ndarray) and len(row) == length for row in items
            ):
                raise ValueError(f"it takes exactly {' × '.join(map(str, array.lengths))} values")
            items = [item for row in items for item in row]
        size = element.dtype.itemsize
        for index, item in enumerate(items):
            self._write(offset + index * size, element, item, f"{path}[{index}]")

    def _write(self, offset: int, held: CType, value: Any, path: str) -> None:
        self._path = path
        if held.is_pointer:
            if value is not None:
                self._point(offset, held.target, value)
        elif held.is_record:
            self._fill_record(offset, held, value, path)
        elif held.is_array:
            self._fill_array(offset, held, value, path)
        else:
            pack_into(held.dtype.char, self._bytes, offset, checked_number(value, held.dtype))
