import ctypes
import gc

import numpy as np
import pytest

from cudamem import GrowableArray, Kernel, managed_empty, struct_dtype, upload_structs, where
from cudamem.structs.layout import describe
from cudamem.structs.packing import Packing

pytestmark = pytest.mark.nvrtc
SOURCE = """
struct Hidden;
struct Team;
struct Person { char initials[4]; const char* name; Team* team; float2 at; Person* next; };
struct Team {
    unsigned char size; Person* members; float* scores; int grid[2][2]; Hidden* secret;
    Person* captain; Person coach; union { int as_bits; float as_number; };
};
__global__ void tally(Team* teams) {
    Team& team = teams[threadIdx.x];
    for (int i = 0; i < team.size; i++)
        for (const char* c = team.members[i].name; *c; c++) team.scores[i] += *c;
}"""


class OnHost:
    """A packing placed in host memory, whose pointers the test can follow."""

    def __init__(self, name, records):
        packing = Packing(describe(SOURCE, name, follow_pointers=True), records)
        self.memory = np.empty(packing.nbytes, np.uint8)
        self.start = self.memory.ctypes.data
        self.memory[:] = packing.at(self.start)

    def read(self, address, dtype, count=1):
        return np.frombuffer(self.memory, dtype, count, int(address) - self.start)


def test_nested_values_text_and_cycles_arrive():
    team = {"size": 2, "scores": [0.5, 2], "grid": np.array([[1, 2], [3, 4]])}
    team["members"] = [{"name": "Zoë", "initials": "ZQ", "at": (1, 2), "team": team}, {}]
    placed = OnHost("Team", [team])
    (got,) = placed.read(placed.start, struct_dtype(SOURCE, "Team"))
    first, second = placed.read(got["members"], struct_dtype(SOURCE, "Person"), 2)
    assert got["grid"].tolist() == [[1, 2], [3, 4]]
    assert placed.read(got["scores"], "f4", 2).tolist() == [0.5, 2]
    assert got["scores"] % 16 == placed.start % 16
    assert ctypes.string_at(int(first["name"])).decode() == "Zoë"
    assert (first["initials"].tobytes(), first["at"].tolist()) == (b"ZQ\0\0", (1, 2))
    assert first["team"] == placed.start
    assert not any(second.tobytes())


def test_a_long_list_needs_no_deep_stack_and_a_shared_target_is_copied_once():
    head, name = None, np.ones(1000, "u1")
    for _ in range(5000):
        head = {"next": head, "name": name}
    placed, person = OnHost("Person", [head]), struct_dtype(SOURCE, "Person")
    address, names = placed.start, []
    while address:
        (node,) = placed.read(address, person)
        address = node["next"]
        names.append(int(node["name"]))
    assert (len(names), len(set(names))) == (5000, 1)


@pytest.mark.parametrize("home", ["members", "coach"])
def test_a_pointer_to_a_dict_leads_to_where_that_dict_lies(home):
    person, dtype = {}, struct_dtype(SOURCE, "Team")
    placed = OnHost("Team", [{"captain": person, home: [person] if home == "members" else person}])
    (team,) = placed.read(placed.start, dtype)
    expected = team["members"] if home == "members" else placed.start + dtype.fields["coach"][1]
    assert team["captain"] == expected


def test_equal_constants_get_memory_of_their_own():
    placed = OnHost("Team", [{"scores": (0, 0)} for _ in range(3)])
    assert len(set(placed.read(placed.start, struct_dtype(SOURCE, "Team"), 3)["scores"])) == 3


@pytest.mark.parametrize(
    ("team", "error", "message"),
    [
        ({"size": 256}, ValueError, r"Team\[0\].size: 256 is out of its range"),
        ({"size": 1.5}, TypeError, "size: got float"),
        ({"sise": 1}, ValueError, "no member 'sise', only size, members"),
        ((1, None), ValueError, "2 values for its members size, members"),
        ({"scores": np.zeros(3)}, TypeError, "float64, where it holds float32"),
        ({"scores": "abc"}, TypeError, "got text"),
        ({"scores": 4096}, TypeError, "not int"),
        ({"grid": [1, 2, 3, 4]}, ValueError, "exactly 2 × 2"),
        (
            {"members": [{}, {"initials": "ABCD"}]},
            ValueError,
            r"Team\[0\].members\[1\].initials: .* not fit",
        ),
        ({"secret": {}}, TypeError, "Hidden is not defined"),
        ({"scores": np.ma.zeros(3, "f4")}, TypeError, "masked"),
        ({"scores": [10**400]}, ValueError, r"scores\[0\]: .* too large"),
        ({"as_bits": 1, "as_number": 2.5}, ValueError, "share their bytes"),
        (7, TypeError, "a dict or a tuple"),
    ],
)
def test_a_bad_value_is_refused_with_its_place(team, error, message):
    with pytest.raises(error, match=message):
        upload_structs(SOURCE, "Team", [team])


@pytest.mark.gpu
@pytest.mark.usefixtures("no_leaks")
class TestOnTheGpu:
    def test_a_kernel_follows_the_pointers(self, cp):
        scores = cp.zeros(2, "f4")
        members = [{"name": "ab"}, {"name": b"c"}]
        teams = upload_structs(SOURCE, "Team", {"size": 2, "members": members, "scores": scores})
        Kernel(SOURCE, "tally")(1, 1, (teams,))
        assert scores.tolist() == [97 + 98, 99]
        assert teams.get()["size"].tolist() == [2]

    def test_targets_live_as_long_as_any_view_of_the_structs(self, cp, pool):
        before = pool.used_bytes()
        view = upload_structs(SOURCE, "Team", [{}, {"scores": cp.zeros(1 << 20, "f4")}])[1:]
        gc.collect()
        assert pool.used_bytes() - before > 4 << 20
        del view
        assert pool.used_bytes() == before

    def test_records_with_a_union_go_wherever_an_array_can(self):
        dtype = struct_dtype(SOURCE, "Team")
        teams = upload_structs(SOURCE, "Team", {"as_number": 1.0})
        with GrowableArray(dtype) as growing:
            growing.append(teams)
            assert growing.array.get()["as_bits"].tolist() == [0x3F800000]
        managed = managed_empty(1, dtype)
        assert (where(teams).kind, where(managed).kind) == ("device", "managed")

    def test_no_records_and_a_strided_target(self, cp):
        assert upload_structs(SOURCE, "Team", []).shape == (0,)
        with pytest.raises(ValueError, match="strided"):
            upload_structs(SOURCE, "Team", {"scores": cp.zeros(8, "f4")[::2]})
