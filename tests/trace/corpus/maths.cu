// The maths library in single precision.

extern "C" __global__ void gelu(const float* in, float* exact, float* quick, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float x = in[i];
    exact[i] = 0.5f * x * (1.0f + erff(x * 0.70710678f));
    quick[i] = 0.5f * x * (1.0f + tanhf(0.79788456f * (x + 0.044715f * x * x * x)));
}

extern "C" __global__ void swirl(const float2* in, float2* out, float twist, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float2 p = in[i];
    float radius = sqrtf(p.x * p.x + p.y * p.y);
    float angle = atan2f(p.y, p.x) + twist * logf(1.0f + radius);
    out[i] = make_float2(radius * cosf(angle), radius * sinf(angle));
}

extern "C" __global__ void tone_map(float* image, float gamma, int width, int height) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    float light = __logf(1.0f + image[y * width + x]);
    float vignette = __sinf(3.14159265f * __fdividef(x + 0.5f, width));
    float exposed = 1.0f - __expf(-light * vignette);
    image[y * width + x] = powf(__saturatef(exposed + 0.01f), 1.0f / gamma);
}

extern "C" __global__ void round_every_way(const float* in, float4* whole, float* rest, signed char* level,
                                           float step, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float x = in[i];
    whole[i] = make_float4(floorf(x), ceilf(x), truncf(x), roundf(x));
    rest[i] = fmodf(x, step);
    level[i] = (signed char)fminf(fmaxf(rintf(x / step), -128.0f), 127.0f);
}

extern "C" __global__ void mandelbrot(unsigned char* image, int width, int height, int limit) {
    int column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
    if (column >= width || row >= height) return;
    float cx = -2.0f + 3.0f * column / width, cy = -1.2f + 2.4f * row / height;
    float x = 0, y = 0;
    int count = 0;
    while (count < limit && x * x + y * y <= 4.0f) {
        float next = x * x - y * y + cx;
        y = 2.0f * x * y + cy;
        x = next;
        count++;
    }
    image[row * width + column] = 255 * count / limit;
}

// n is a multiple of the block's size.
extern "C" __global__ void nbody(const float4* bodies, float3* acceleration, float softening, int n) {
    extern __shared__ float4 others[];
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float4 self = bodies[i];
    float3 sum = {0, 0, 0};
    for (int first = 0; first < n; first += blockDim.x) {
        others[threadIdx.x] = bodies[first + threadIdx.x];
        __syncthreads();
        for (int j = 0; j < blockDim.x; j++) {
            float4 other = others[j];
            float dx = other.x - self.x, dy = other.y - self.y, dz = other.z - self.z;
            float inverse = rsqrtf(dx * dx + dy * dy + dz * dz + softening);
            float pull = other.w * inverse * inverse * inverse;
            sum.x += dx * pull;
            sum.y += dy * pull;
            sum.z += dz * pull;
        }
        __syncthreads();
    }
    acceleration[i] = sum;
}
