// Linear algebra and the layers of a neural network.
#include <cuda_fp16.h>

template <class T> __device__ T warp_sum(T value) {
    for (int offset = 16; offset > 0; offset /= 2) value += __shfl_xor_sync(0xffffffff, value, offset);
    return value;
}

extern "C" __global__ void half_residual(const __half* x, __half* y, float scale, int pairs) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= pairs) return;
    __half2 sum = __hfma2(__float2half2_rn(scale), ((const __half2*)x)[i], ((const __half2*)y)[i]);
    ((__half2*)y)[i] = sum;
}

// One warp a row.
extern "C" __global__ void half_dense(const __half* weights, const __half* x, const __half* bias, __half* y,
                                      int rows, int columns) {
    int row = blockIdx.x * blockDim.y + threadIdx.y;
    if (row >= rows) return;
    float sum = 0;
    for (int k = threadIdx.x; k < columns; k += 32)
        sum += __half2float(weights[row * columns + k]) * __half2float(x[k]);
    sum = warp_sum(sum);
    if (threadIdx.x == 0) {
        __half value = __hadd(__float2half(sum), bias[row]);
        y[row] = __hgt(value, __float2half(0.0f)) ? value : __hmul(value, __float2half(0.1f));
    }
}

// One block a row.
extern "C" __global__ void softmax(const float* in, float* out, int columns) {
    extern __shared__ float partial[];
    const float* row = in + blockIdx.x * columns;
    int t = threadIdx.x;
    float largest = -3.4e38f;
    for (int k = t; k < columns; k += blockDim.x) largest = fmaxf(largest, row[k]);
    partial[t] = largest;
    __syncthreads();
    for (int step = blockDim.x / 2; step > 0; step >>= 1) {
        if (t < step) partial[t] = fmaxf(partial[t], partial[t + step]);
        __syncthreads();
    }
    largest = partial[0];
    __syncthreads();
    float sum = 0;
    for (int k = t; k < columns; k += blockDim.x) sum += expf(row[k] - largest);
    partial[t] = sum;
    __syncthreads();
    for (int step = blockDim.x / 2; step > 0; step >>= 1) {
        if (t < step) partial[t] += partial[t + step];
        __syncthreads();
    }
    for (int k = t; k < columns; k += blockDim.x) out[blockIdx.x * columns + k] = expf(row[k] - largest) / partial[0];
}

// One warp a row.
extern "C" __global__ void layer_norm(const float* __restrict__ in, const float* __restrict__ gain,
                                      const float* __restrict__ bias, float* __restrict__ out, int rows, int columns) {
    int row = (blockIdx.x * blockDim.x + threadIdx.x) / warpSize, lane = threadIdx.x % warpSize;
    if (row >= rows) return;
    const float* x = in + row * columns;
    float sum = 0, squares = 0;
    for (int k = lane; k < columns; k += 32) sum += x[k];
    float mean = warp_sum(sum) / columns;
    for (int k = lane; k < columns; k += 32) squares += (x[k] - mean) * (x[k] - mean);
    float scale = rsqrtf(warp_sum(squares) / columns + 1e-5f);
    for (int k = lane; k < columns; k += 32) out[row * columns + k] = (x[k] - mean) * scale * gain[k] + bias[k];
}

// c (m by n) = a (m by k) times b (k by n), with four outputs a thread.
extern "C" __global__ void matmul_coarsened(const float* a, const float* b, float* c, int m, int n, int k) {
    __shared__ float left[32][9], right[8][32];
    int tx = threadIdx.x, ty = threadIdx.y, t = ty * 32 + tx;
    int top = blockIdx.y * 32, column = blockIdx.x * 32 + tx;
    float sums[4] = {};
    for (int first = 0; first < k; first += 8) {
        int row = top + t / 8, inner = first + t % 8;
        left[t / 8][t % 8] = row < m && inner < k ? a[row * k + inner] : 0.0f;
        right[ty][tx] = first + ty < k && column < n ? b[(first + ty) * n + column] : 0.0f;
        __syncthreads();
        for (int j = 0; j < 8; j++)
            for (int r = 0; r < 4; r++) sums[r] += left[ty * 4 + r][j] * right[j][tx];
        __syncthreads();
    }
    for (int r = 0; r < 4; r++)
        if (top + ty * 4 + r < m && column < n) c[(top + ty * 4 + r) * n + column] = sums[r];
}

extern "C" __global__ void sparse_matvec(const int* row_start, const int* column, const float* value,
                                         const float* x, float* y, int rows) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= rows) return;
    float sum = 0;
    for (int j = row_start[row]; j < row_start[row + 1]; j++) sum += value[j] * __ldg(&x[column[j]]);
    y[row] = sum;
}
