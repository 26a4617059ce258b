// Integer arithmetic of every width, and the branches that come with it.

extern "C" __global__ void greyscale(const unsigned char* rgb, unsigned char* grey, int width, int height) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    const unsigned char* pixel = rgb + 3 * (y * width + x);
    grey[y * width + x] = (299 * pixel[0] + 587 * pixel[1] + 114 * pixel[2] + 500) / 1000;
}

extern "C" __global__ void mix_audio(const short2* stereo, short* track, short gain, int n) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
        short2 frame = stereo[i];
        short mono = (frame.x + frame.y) / 2;
        int mixed = track[i] + ((mono * gain) >> 8);
        track[i] = max(-32768, min(32767, mixed));
    }
}

extern "C" __global__ void reduce_fractions(int* top, int* bottom, long long* multiple, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    int p = top[i], q = bottom[i];
    unsigned a = abs(p), b = q;
    while (b != 0) {
        unsigned rest = a % b;
        a = b;
        b = rest;
    }
    top[i] = p / (int)a;
    bottom[i] = q / (int)a;
    multiple[i] = (long long)p * q / (int)a;
}

extern "C" __global__ void modular_power(const unsigned long long* base, const unsigned short* exponent,
                                         unsigned long long* out, unsigned long long modulus, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    unsigned long long result = 1, square = base[i] % modulus;
    for (unsigned short e = exponent[i]; e > 0; e >>= 1) {
        if (e & 1) result = result * square % modulus;
        square = square * square % modulus;
    }
    out[i] = result;
}

extern "C" __global__ void describe_bits(const unsigned* in, uchar4* counts, uint2* shuffled, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    unsigned x = in[i], next = in[(i + 1) % n];
    unsigned long long both = (unsigned long long)next << 32 | x;
    counts[i] = make_uchar4(__popc(x), __clz(x), __ffs(x), __popcll(both));
    unsigned swapped = __byte_perm(x, 0, 0x0123), rotated = __funnelshift_l(x, x, i);
    shuffled[i] = make_uint2(__brev(x) ^ swapped, rotated + __umulhi(x, next));
}

extern "C" __global__ void hash_words(const char* text, unsigned long long* hashes, int longest, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    unsigned long long hash = 14695981039346656037ull;
    for (int k = 0; k < longest; k++) {
        char c = text[i * longest + k];
        if (c == 0) break;
        if (c <= ' ') continue;
        if (c >= 'A' && c <= 'Z') c += 'a' - 'A';
        hash = (hash ^ c) * 1099511628211ull;
    }
    hash ^= hash >> 33;
    hash *= 0xff51afd7ed558ccdull;
    hashes[i] = hash ^ (hash >> 33);
}

extern "C" __global__ void collatz(const int* start, short* steps, int limit, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    long long x = start[i];
    if (x <= 0) {
        steps[i] = -1;
        return;
    }
    int count = 0;
    while (x != 1) {
        x = x % 2 == 0 ? x / 2 : 3 * x + 1;
        if (++count == limit) break;
    }
    steps[i] = count;
}

extern "C" __global__ void calculator(const unsigned char* operation, const int* a, const int* b, int* out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    int x = a[i];
    switch (operation[i]) {
        case 0: out[i] = x + b[i]; break;
        case 1: out[i] = x - b[i]; break;
        case 2: out[i] = x * b[i]; break;
        case 3: if (b[i] != 0) out[i] = x / b[i]; break;
        case 4: if (b[i] != 0) out[i] = x % b[i]; break;
        case 5: out[i] = x >> (b[i] & 15); break;
        case 6: out[i] = -x; break;
        case 7: out[i] = ~x; break;
        default: out[i] = x;
    }
}

__device__ unsigned crc_table[16] = {
    0x00000000, 0x1db71064, 0x3b6e20c8, 0x26d930ac, 0x76dc4190, 0x6b6b51f4, 0x4db26158, 0x5005713c,
    0xedb88320, 0xf00f9344, 0xd6d6a3e8, 0xcb61b38c, 0x9b64c2b0, 0x86d3d2d4, 0xa00ae278, 0xbdbdf21c};

extern "C" __global__ void crc32(const unsigned char* packets, unsigned* sums, int length, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    unsigned crc = ~0u;
    for (int k = 0; k < length; k++) {
        crc ^= packets[(size_t)i * length + k];
        crc = crc_table[crc & 15] ^ (crc >> 4);
        crc = crc_table[crc & 15] ^ (crc >> 4);
    }
    sums[i] = ~crc;
}
