"""For each exercise that needs no GPU, a right answer that is not written as the solution is."""

# A kernel reads best on one line of the table.
# ruff: noqa: E501

import itertools
import math
from collections import deque

import numpy as np

THREAD = "int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;"
WARP_SUM = "for (int d = 16; d; d >>= 1) s += __shfl_down_sync(~0u, s, d);"

# The parameters, the body, and anything that comes before the kernel.
_KERNELS = {
    "halve": ("const float* __restrict__ x, float* y, int n", "if (i < n) y[i] = 0.5 * __ldg(x + i);"),
    "fuse": ("const float* a, const float* b, float* out, int n", "if (i < n) out[i] = fmaf(a[i], a[i], -b[i] * b[i]);"),
    "any_length": ("const float* in, float* out, int n", "for (size_t first = 0; first < n; first += (size_t)gridDim.x * blockDim.x) if (first + i < n) out[first + i] = 0 - in[first + i];"),
    "column_sums": ("const float* in, float* out, int rows, int columns", "double s = 0; if (i < columns) { while (rows--) s += in[rows * columns + i]; out[i] = s; }"),
    "horner": ("const float* in, float* out, int terms, int n", "if (i >= n) return; float s = 0; for (int k = 0; k < terms; k++) s += ldexpf(in[k * n + i], k); out[i] = s;"),
    "spread": ("const int* in, int* out, int n", 'if (i >= n) return; long long s = 0, q = 0; _Pragma("unroll 1") for (int k = 0; k < 96; k++) { long long v = in[k * n + i]; s += v; q += v * v; } out[i] = 96 * (96 * q - s * s);'),
    "mirror": ("const float* in, float* out, int rows, int columns", "int r = blockIdx.x * 32 + threadIdx.y, c = blockIdx.y * 32 + t; if (r < rows && c < columns) out[(r + 1) * columns - 1 - c] = in[r * columns + c];"),
    "clear_rows": ("float* m, size_t pitch, int width", "for (int x = t; x < width; x += 128) m[blockIdx.x * (pitch / sizeof(float)) + x] = 0;"),
    "interleave": ("const float* x, const float* y, float2* pairs, int n", "if (i < n) pairs[i] = make_float2(x[i], y[i]);"),
    "row_sums": ("const float* in, float* sums, int columns", f"float s = 0; for (int c = t; c < columns; c += 32) s += in[blockIdx.x * columns + c]; {WARP_SUM} if (!t) sums[blockIdx.x] = s;"),
    "add_wide": ("const float* a, const float* b, float* out, int n", "i *= 4; if (i + 3 < n) { float4 x = *(const float4*)(a + i), y = *(const float4*)(b + i); *(float4*)(out + i) = make_float4(x.x + y.x, x.y + y.y, x.z + y.z, x.w + y.w); } else for (; i < n; i++) out[i] = a[i] + b[i];"),
    "pass_along": ("float* values, int turns", "__shared__ float held[2][96]; float mine = values[t]; for (int k = 0; k < turns; k++) { held[k & 1][t] = mine; __syncthreads(); mine = held[k & 1][t == 95 ? 0 : t + 1]; } values[t] = mine;"),
    "tile_sums": ("const float* in, float* sums", "__shared__ float tile[32][32]; for (int y = 0; y < 32; y++) tile[y][t ^ y] = in[(blockIdx.x * 32 + y) * 32 + t]; __syncwarp(); float s = 0; for (int x = 0; x < 32; x++) s += tile[t][x ^ t]; sums[i] = s;"),
    "block_max": ("const float* in, float* out, int n", "__shared__ float best[8]; float s = i < n ? in[i] : -INFINITY; for (int d = 16; d; d >>= 1) s = max(s, __shfl_xor_sync(~0u, s, d)); if (t % 32 == 0) best[t / 32] = s; __syncthreads(); if (t) return; for (int w = 0; w < 8; w++) s = max(s, best[w]); out[blockIdx.x] = s;"),
    "count_bytes": ("const unsigned char* in, unsigned* counts, int n", "__shared__ int bins[256]; bins[t] = 0; __syncthreads(); for (; i < n; i += 512) atomicAdd(&bins[in[i]], 1); __syncthreads(); if (bins[t]) atomicAdd(&counts[t], bins[t]);"),
    "blur": ("const float* in, float* out, int n", "__shared__ float near[272]; near[t + 8] = i < n ? in[i] : 0; if (t < 8) { near[t] = i >= 8 && i - 8 < n ? in[i - 8] : 0; near[t + 264] = i + 256 < n ? in[i + 256] : 0; } __syncthreads(); float s = 0; for (int k = 16; k >= 0; k--) s += near[t + k]; if (i < n) out[i] = s;"),
    "weigh": ("const float* in, const float*, float* out, int n", "float s = 0; if (i < n) { for (int k = 8; k >= 0; k--) s = fmaf(weights[k], in[k * n + i], s); out[i] = s; }", "#define PASTE(a, b) a##b\nPASTE(__const, ant__) float weights[9];"),
    "translate": ("const unsigned char* in, int* out, int n", "__shared__ int near[256]; near[255 - t] = table[255 - t]; __syncthreads(); while (i < n) { out[i] = near[in[i]]; i += 512; }", "__constant__ int table[256];"),
    "by_hand": ("const float* table, int length, const float* at, float* out, int n", "if (i >= n) return; float x = fminf(fmaxf(at[i] - 0.5f, 0), length - 1); int left = x; float a = table[left], b = table[min(left + 1, length - 1)]; out[i] = a + (x - left) * (b - a);"),
    "differences": ("const float* in, float* out, int n", "if (i > 0 && i < n) out[i - 1] = in[i] - in[i - 1];"),
    "running_total": ("const float* in, float* out", "__shared__ float sums[2][128]; int now = 0; sums[0][t] = in[i]; for (int back = 1; back < 128; back *= 2, now ^= 1) { __syncthreads(); sums[now ^ 1][t] = sums[now][t] + (t >= back ? sums[now][t - back] : 0); } out[i] = sums[now][t];"),
    "multiply": ("const float* a, const float* b, float* out, int n", "__shared__ float p[256], q[256]; int y = threadIdx.y, r = blockIdx.y * 16 + y; double s = 0; for (int k0 = 0; k0 < n; k0 += 16) { __syncthreads(); if (r < n && k0 + t < n) p[16 * y + t] = a[r * n + k0 + t]; if (i < n && k0 + y < n) q[16 * y + t] = b[(k0 + y) * n + i]; __syncthreads(); if (r < n && i < n) for (int k = 0; k < min(16, n - k0); k++) s += p[16 * y + k] * q[16 * k + t]; } if (r < n && i < n) out[r * n + i] = s;"),
    "multiples": ("const float* __restrict__ x, float* __restrict__ out, int n", "float s = 0; if (i < n) for (int k = 0; k < 8; k++) out[k * n + i] = s += x[i];"),
    "fetch_rows": ("const float* table, const int* rows, float* out, int count, int width", "while (count--) { const float* row = table + rows[count] * width; for (int c = t; c < width; c += warpSize) out[count * width + c] = row[c]; }"),
    "count_negatives": ("const float* in, int n", "__shared__ int found; if (!t) found = 0; __syncthreads(); if (i < n && in[i] < 0) atomicAdd(&found, 1); __syncthreads(); if (!t && found) atomicAdd(&negatives, found);", "__managed__ int negatives;"),
    "outer_product": ("const float* a, const float* b, float* out, int rows, int columns", "if (i >= columns) return; float mine = b[i]; while (rows--) out[rows * columns + i] = mine * a[rows];"),
    "double_pitched": ("float* m, size_t pitch, int width", "float* row = m + blockIdx.x * (pitch / 4); for (int x = 4 * t; x < width; x += 512) { if (x + 3 < width) { float4 v = *(float4*)(row + x); *(float4*)(row + x) = make_float4(v.x + v.x, v.y + v.y, v.z + v.z, v.w + v.w); } else for (int k = x; k < width; k++) row[k] += row[k]; }"),
    "heat": ("const Cell* cells, double* out, int n", "if (i < n) out[i] = cells[i].alive * cells[i].energy;", "typedef struct { char kind; bool alive; short age; float mass; float2 drift; double energy; } Cell;"),
    "largest_rise": ("const int* in, int* out, int n", "__shared__ int best; if (!t) best = 0; __syncthreads(); if (t < 255 && i + 1 < n) atomicMax(&best, in[i + 1] - in[i]); __syncthreads(); if (t == 255) out[blockIdx.x] = best;"),
    "invert": ("const float* in, float* out, int width", "for (int x = 0; x < width; x += 128) if (x + t < width) out[blockIdx.x * width + x + t] = -(in[blockIdx.x * width + x + t] - 255);"),
    "flip_tiles": ("const int* in, int* out, int tiles", "__shared__ int a[256], b[256]; int k = 0; __syncthreads(); for (; k + 1 < tiles; k += 2) { a[t] = in[256 * k + t]; __syncthreads(); out[256 * k + t] = a[255 - t]; b[t] = in[256 * k + 256 + t]; __syncthreads(); out[256 * k + 256 + t] = b[255 - t]; } if (k < tiles) { a[t] = in[256 * k + t]; __syncthreads(); out[256 * k + t] = a[255 - t]; }"),
    "unpage": ("const float* pages, const int* table, int length, float* out", "if (i < 64 * length) out[i] = pages[table[i >> 10] << 10 | i & 1023];"),
}  # fmt: skip


def _source(name, parameters, body, before=""):
    return f"{before}\n__global__ void {name}({parameters}) {{\n{THREAD}\n{body}\n}}"


def warps_needed(gbps, cycles, ghz, sms, thread_bytes):
    seconds = cycles / (ghz * 1e9)
    return next(
        w for w in itertools.count(1) if w * 32 * sms * thread_bytes / seconds >= gbps * 1e9
    )


def count_misses(addresses, room):
    used, misses = {}, np.int64(0)
    for now, address in enumerate(addresses):
        misses += address >> 7 not in used
        used[address >> 7] = now
        if len(used) > room:
            del used[min(used, key=used.get)]
    return misses


def matmul_time(m, k, n, itemsize, gbps, tflops):
    flop = m * n * (2 * k - 1)
    intensity = flop / (itemsize * (k * (m + n) + m * n))
    return flop / np.minimum(intensity * gbps * 1e9, tflops * 1e12)


def all_pairs(count, room):
    yield from sorted(
        itertools.product(range(count), repeat=2), key=lambda p: (p[1] // (room - 2), p[0])
    )


def frugal(a, b):
    return np.fromiter(
        ((x - y) ** 2 + x * y for x, y in zip(a, b, strict=True)), (a.dtype, a.shape[1:]), len(a)
    )


def plan_arena(arrays):
    placed, offsets = [], np.zeros(len(arrays), int)
    for i, (size, first, last) in sorted(enumerate(arrays), key=lambda each: -each[1][0]):
        taken = [(low, high) for low, high, a, b in placed if a <= last and first <= b]
        starts = [0, *(high for _, high in taken)]
        offsets[i] = min(s for s in starts if all(s + size <= a or b <= s for a, b in taken))
        placed.append((offsets[i], offsets[i] + size, first, last))
    return offsets


def reach(interface):
    shape, width = interface["shape"], int(interface["typestr"][2:])
    in_order = [width * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    strides, start = interface["strides"] or in_order, interface["data"][0]
    places = [start + int(np.dot(index, strides)) for index in np.ndindex(shape)]
    return [min(places), max(places) + width] if places else [0, 0]


def take_turns(count, slots, write, finish, send, receive):
    for item in range(count):
        write(slot := item if item < slots else receive(), item)
        finish()
        send(slot)
    for _ in range(min(count, slots)):
        receive()


def schedule(tiles, stages, copy, commit, wait, use):
    ordered = 0
    for tile in range(tiles):
        while ordered < min(tile + stages, tiles):
            copy(ordered, ordered % stages)
            commit()
            ordered += 1
        wait(ordered - tile - 1)
        use(tile % stages)


def share_pages(sequences, page):
    fresh, known, tables = itertools.count(100), {}, []
    for tokens in sequences:
        table = [None]
        for start in range(0, len(tokens), page):
            own, number = tokens[start : start + page], next(fresh)
            table.append(known.setdefault((table[-1], own), number) if len(own) == page else number)
        tables.append(table[1:])
    return tables


def one_pass(data, most):
    shift, sums = None, np.zeros(2)
    for start in range(0, len(data), most):
        chunk = data[start : start + most].astype(float)
        shift = chunk[0] if shift is None else shift
        sums += (chunk - shift).sum(), ((chunk - shift) ** 2).sum()
    mean, square = sums / len(data)
    return shift + mean, square - mean**2


def read_ahead(submit, items, depth):
    futures = map(submit, items)
    coming = deque(itertools.islice(futures, depth + 1))
    while coming:
        yield coming.popleft().result()
        coming.extend(itertools.islice(futures, 1))


_FUNCTIONS = all_pairs, frugal, plan_arena, reach, take_turns, schedule
_FUNCTIONS += share_pages, one_pass, read_ahead, warps_needed, count_misses, matmul_time
OTHER_ANSWERS = {name: _source(name, *parts) for name, parts in _KERNELS.items()}
OTHER_ANSWERS |= {function.__name__: function for function in _FUNCTIONS}
