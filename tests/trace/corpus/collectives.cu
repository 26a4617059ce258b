// Threads that work together, through barriers, shuffles, votes and atomics.
const unsigned ALL = 0xffffffff;

extern "C" __global__ void histogram(const unsigned char* data, unsigned* bins, int n) {
    __shared__ unsigned counts[256];
    for (int bin = threadIdx.x; bin < 256; bin += blockDim.x) counts[bin] = 0;
    __syncthreads();
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
        atomicAdd(&counts[data[i]], 1);
    __syncthreads();
    for (int bin = threadIdx.x; bin < 256; bin += blockDim.x)
        if (counts[bin] > 0) atomicAdd(&bins[bin], counts[bin]);
}

// Each block scans twice as many values as it has threads.
extern "C" __global__ void blelloch_scan(const int* in, int* out) {
    extern __shared__ int tree[];
    int t = threadIdx.x, n = 2 * blockDim.x, first = blockIdx.x * n, offset = 1;
    tree[2 * t] = in[first + 2 * t];
    tree[2 * t + 1] = in[first + 2 * t + 1];
    for (int active = n / 2; active > 0; active /= 2, offset *= 2) {
        __syncthreads();
        if (t < active) tree[offset * (2 * t + 2) - 1] += tree[offset * (2 * t + 1) - 1];
    }
    if (t == 0) tree[n - 1] = 0;
    for (int active = 1; active < n; active *= 2) {
        offset /= 2;
        __syncthreads();
        if (t < active) {
            int a = offset * (2 * t + 1) - 1, b = offset * (2 * t + 2) - 1, before = tree[a];
            tree[a] = tree[b];
            tree[b] += before;
        }
    }
    __syncthreads();
    out[first + 2 * t] = tree[2 * t];
    out[first + 2 * t + 1] = tree[2 * t + 1];
}

template <class T> __device__ T warp_scan(T value) {
    for (int offset = 1; offset < 32; offset *= 2) {
        T below = __shfl_up_sync(ALL, value, offset);
        if (threadIdx.x % 32 >= offset) value += below;
    }
    return value;
}

extern "C" __global__ void shuffle_scan(long long* data, int n) {
    __shared__ long long totals[32];
    int i = blockIdx.x * blockDim.x + threadIdx.x, lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    long long value = warp_scan(i < n ? data[i] : 0ll);
    if (lane == 31) totals[warp] = value;
    __syncthreads();
    if (warp == 0) totals[lane] = warp_scan(lane < blockDim.x / 32 ? totals[lane] : 0ll);
    __syncthreads();
    if (warp > 0) value += totals[warp - 1];
    if (i < n) data[i] = value;
}

extern "C" __global__ void dot_product(const float* a, const float* b, float* result, int n) {
    __shared__ float partial[128];
    int t = threadIdx.x;
    float sum = 0;
    for (int i = blockIdx.x * 128 + t; i < n; i += gridDim.x * 128) sum += a[i] * b[i];
    partial[t] = sum;
    __syncthreads();
    if (t < 64) partial[t] += partial[t + 64];
    __syncthreads();
    if (t < 32) {
        for (int step = 32; step > 0; step /= 2) {
            if (t < step) partial[t] += partial[t + step];
            __syncwarp();
        }
        if (t == 0) atomicAdd(result, partial[0]);
    }
}

extern "C" __global__ void value_range(const int4* data, int* lowest, int* highest, int n) {
    __shared__ int low, high;
    if (threadIdx.x == 0) {
        low = 2147483647;
        high = -2147483647 - 1;
    }
    __syncthreads();
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) {
        int4 v = data[i];
        atomicMin(&low, min(min(v.x, v.y), min(v.z, v.w)));
        atomicMax(&high, max(max(v.x, v.y), max(v.z, v.w)));
    }
    __syncthreads();
    if (threadIdx.x == 0) {
        atomicMin(lowest, low);
        atomicMax(highest, high);
    }
}

__device__ void atomic_max_float(float* address, float value) {
    int old = 0, assumed;  // A guess: a plain read would race with the other warps.
    do {
        assumed = old;
        old = atomicCAS((int*)address, assumed, __float_as_int(fmaxf(value, __int_as_float(assumed))));
    } while (old != assumed);
}

extern "C" __global__ void largest_error(const float* a, const float* b, float* result, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float error = i < n ? fabsf(a[i] - b[i]) : 0.0f;
    for (int offset = 16; offset > 0; offset /= 2) error = fmaxf(error, __shfl_down_sync(ALL, error, offset));
    if (threadIdx.x % 32 == 0) atomic_max_float(result, error);
}

extern "C" __global__ void bitonic_sort(float* data) {
    extern __shared__ float keys[];
    unsigned t = threadIdx.x;
    keys[t] = data[blockIdx.x * blockDim.x + t];
    __syncthreads();
    for (unsigned size = 2; size <= blockDim.x; size *= 2) {
        for (unsigned stride = size / 2; stride > 0; stride /= 2) {
            unsigned partner = t ^ stride;
            if (partner > t && (keys[t] > keys[partner]) == ((t & size) == 0)) {
                float held = keys[t];
                keys[t] = keys[partner];
                keys[partner] = held;
            }
            __syncthreads();
        }
    }
    data[blockIdx.x * blockDim.x + t] = keys[t];
}

// Each warp packs the values that it keeps at the start of its own 32 places.
extern "C" __global__ void keep_above(const int* in, int* out, int* block_counts, int threshold, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x, lane = threadIdx.x % 32;
    bool keep = i < n && in[i] > threshold;
    int count = __syncthreads_count(keep);
    if (threadIdx.x == 0) block_counts[blockIdx.x] = count;
    if (!__any_sync(ALL, keep)) return;
    unsigned kept = __ballot_sync(ALL, keep);
    if (keep) out[i - lane + __popc(kept & ((1u << lane) - 1))] = in[i];
}
