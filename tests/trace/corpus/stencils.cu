// Each output depends on its neighbours.

extern "C" __global__ void moving_sum(const int* in, int* out, int n) {
    const int radius = 3;
    __shared__ int window[128 + 2 * radius];
    int i = blockIdx.x * 128 + threadIdx.x, at = threadIdx.x + radius;
    window[at] = i < n ? in[i] : 0;
    if (threadIdx.x < radius) {
        window[at - radius] = i >= radius ? in[i - radius] : 0;
        window[at + 128] = i + 128 < n ? in[i + 128] : 0;
    }
    __syncthreads();
    if (i >= n) return;
    int sum = 0;
    for (int offset = -radius; offset <= radius; offset++) sum += window[at + offset];
    out[i] = sum;
}

__constant__ float blur[3][3] = {{0.0625f, 0.125f, 0.0625f}, {0.125f, 0.25f, 0.125f}, {0.0625f, 0.125f, 0.0625f}};

extern "C" __global__ void convolve(const float* in, float* out, int width, int height) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    float sum = 0;
    for (int dy = -1; dy <= 1; dy++) {
        for (int dx = -1; dx <= 1; dx++) {
            if (x + dx < 0 || x + dx >= width || y + dy < 0 || y + dy >= height) continue;
            sum += blur[dy + 1][dx + 1] * in[(y + dy) * width + x + dx];
        }
    }
    out[y * width + x] = sum;
}

// The board wraps round, and its sides are multiples of 16.
extern "C" __global__ void game_of_life(const unsigned char* board, unsigned char* next, int width, int height) {
    __shared__ unsigned char tile[18][18];
    int left = blockIdx.x * 16, top = blockIdx.y * 16;
    for (int k = threadIdx.y * 16 + threadIdx.x; k < 18 * 18; k += 256) {
        int x = (left + k % 18 - 1 + width) % width, y = (top + k / 18 - 1 + height) % height;
        tile[k / 18][k % 18] = board[y * width + x];
    }
    __syncthreads();
    int x = threadIdx.x + 1, y = threadIdx.y + 1;
    int alive = tile[y - 1][x - 1] + tile[y - 1][x] + tile[y - 1][x + 1] + tile[y][x - 1] + tile[y][x + 1] +
                tile[y + 1][x - 1] + tile[y + 1][x] + tile[y + 1][x + 1];
    next[(top + threadIdx.y) * width + left + threadIdx.x] = alive == 3 || (alive == 2 && tile[y][x]);
}

template <class T> __device__ T clamp(T value, T low, T high) { return value < low ? low : value > high ? high : value; }

extern "C" __global__ void median_filter(const unsigned short* in, unsigned short* out, int width, int height) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    unsigned short sorted[9];
    for (int k = 0; k < 9; k++) {
        unsigned short value = in[clamp(y + k / 3 - 1, 0, height - 1) * width + clamp(x + k % 3 - 1, 0, width - 1)];
        int j = k;
        for (; j > 0 && sorted[j - 1] > value; j--) sorted[j] = sorted[j - 1];
        sorted[j] = value;
    }
    out[y * width + x] = sorted[4];
}

// Halves each side of an image of four channels. Each thread stages one pixel of the input.
extern "C" __global__ void average_pool(const float4* in, float4* out, int width) {
    __shared__ float4 tile[8][16];
    int tx = threadIdx.x, ty = threadIdx.y;
    tile[ty][tx] = in[(blockIdx.y * 8 + ty) * width + blockIdx.x * 16 + tx];
    __syncthreads();
    if (tx >= 8 || ty >= 4) return;
    float4 a = tile[2 * ty][2 * tx], b = tile[2 * ty][2 * tx + 1];
    float4 c = tile[2 * ty + 1][2 * tx], d = tile[2 * ty + 1][2 * tx + 1];
    out[(blockIdx.y * 4 + ty) * (width / 2) + blockIdx.x * 8 + tx] =
        make_float4((a.x + b.x + c.x + d.x) / 4, (a.y + b.y + c.y + d.y) / 4,
                    (a.z + b.z + c.z + d.z) / 4, (a.w + b.w + c.w + d.w) / 4);
}
