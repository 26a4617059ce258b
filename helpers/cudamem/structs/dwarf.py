"""A C++ type, as DWARF debugging information describes it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

_ALIASES = {"typedef", "const_type", "volatile_type", "restrict_type"}
_RECORDS = {"structure_type", "class_type", "union_type"}
# DWARF's encodings: boolean, float, signed, signed char, unsigned, unsigned char, UTF.
_KINDS = {2: "b", 4: "f", 5: "i", 6: "i", 7: "u", 8: "u", 16: "u"}
_SIZES = {"b": (1,), "f": (2, 4, 8), "i": (1, 2, 4, 8), "u": (1, 2, 4, 8)}


@dataclass(frozen=True)
class Member:
    name: str
    offset: int
    type: "CType"


def _tag(entry: Any) -> str:
    return str(entry.tag).removeprefix("DW_TAG_")


def _value(entry: Any, name: str, default: Any = None) -> Any:
    found = entry.attributes.get(f"DW_AT_{name}")
    return default if found is None else found.value


def _offset(entry: Any) -> int:
    """It is written as an expression of one step, which adds it to the struct's address."""
    from elftools.dwarf.dwarf_expr import DWARFExprParser

    location = _value(entry, "data_member_location", 0)
    if isinstance(location, int):
        return location
    return int(DWARFExprParser(entry.cu.structs).parse_expr(location)[0].args[0])


class CType:
    """A type, read only as far as it is asked about, since pointers may lead back to it."""

    def __init__(self, entry: Any, known: dict[int, "CType"]) -> None:
        self._entry, self._tag, self._known = entry, _tag(entry), known
        self.name: str = _value(entry, "name", b"").decode() or "an unnamed type"
        self.is_pointer = self._tag == "pointer_type"
        self.is_array = self._tag == "array_type"
        self.is_record = self._tag in _RECORDS and self.name != "__half"
        self.is_opaque = self.is_record and not _value(entry, "byte_size")
        self.is_enum = self._tag == "enumeration_type"
        self.underlying: CType | None = None  # An enum's, which the compiler leaves out.

    def _type_of(self, entry: Any) -> "CType | None":
        while "DW_AT_type" in entry.attributes:
            entry = entry.get_DIE_from_attribute("DW_AT_type")
            if _tag(entry) == "unspecified_type":
                break
            if _tag(entry) not in _ALIASES:
                return self._known.setdefault(entry.offset, CType(entry, self._known))
        return None

    @cached_property
    def target(self) -> "CType | None":
        """What a pointer points to, or an array holds; None for void."""
        return self._type_of(self._entry)

    @cached_property
    def members(self) -> dict[str, Member]:
        members: dict[str, Member] = {}
        for member in self._own_and_inherited():
            if members.setdefault(member.name, member) is not member:
                raise TypeError(f"{self.name} has two members named {member.name}")
        return members

    @cached_property
    def has_overlaps(self) -> bool:
        return len({member.offset for member in self.members.values()}) < len(self.members)

    def _own_and_inherited(self) -> Iterator[Member]:
        for child in self._entry.iter_children():
            name = _value(child, "name", b"").decode()
            if _value(child, "virtuality") or name.startswith(("__vptr", "_vptr")):
                raise TypeError(
                    f"{self.name} has virtual functions or bases, whose hidden pointer only "
                    "a constructor can set"
                )
            if _tag(child) not in ("member", "inheritance") or _value(child, "declaration"):
                continue
            if _value(child, "bit_size") is not None:
                raise TypeError(f"{self.name}.{name} is a bit-field, which NumPy cannot express")
            held, offset = self._type_of(child), _offset(child)
            assert held is not None
            if name and not name.startswith("__b_"):  # NVRTC 12 names a base like that.
                yield Member(name, offset, held)
            else:  # A base class, or an anonymous struct or union: its members are ours.
                for inner in held.members.values():
                    yield Member(inner.name, offset + inner.offset, inner.type)

    @cached_property
    def lengths(self) -> tuple[int, ...]:
        return tuple(
            _value(child, "count", _value(child, "upper_bound", -1) + 1)
            for child in self._entry.iter_children()
        )

    def _member_dtype(self, member: Member) -> np.dtype:
        try:
            return member.type.dtype
        except TypeError as error:
            raise TypeError(f"{self.name}.{member.name}: {error}") from None

    @cached_property
    def dtype(self) -> np.dtype:
        size = _value(self._entry, "byte_size")
        if self.is_pointer:
            return np.dtype(np.uint64)
        if self.is_record:
            members = self.members.values()
            return np.dtype(
                {
                    "names": list(self.members),
                    "formats": [self._member_dtype(member) for member in members],
                    "offsets": [member.offset for member in members],
                    "itemsize": size,
                }
            )
        if self.is_array and self.target:
            element = self.target.dtype
            return np.dtype((element.base, self.lengths + element.shape))
        if self.is_enum:
            return self.underlying.dtype if self.underlying else np.dtype(f"i{size}")
        if self.name == "__half":
            return np.dtype(np.float16)
        kind = _KINDS.get(_value(self._entry, "encoding"), "")
        if size not in _SIZES.get(kind, ()):
            what = (
                f"a {size}-byte {self.name}"
                if self._tag == "base_type"
                else f"a {self._tag.replace('_', ' ')}"
            )
            raise TypeError(f"NumPy has no type for {what}")
        return np.dtype(f"{kind}{size}")
