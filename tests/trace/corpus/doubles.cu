// Double precision.

__device__ double normal_cdf(double x) { return 0.5 * (1.0 + erf(x / sqrt(2.0))); }

extern "C" __global__ void black_scholes(const double* spot, const double* strike, const double* years,
                                         double* call, double rate, double volatility, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    double s = spot[i], k = strike[i], t = years[i], spread = volatility * sqrt(t);
    double d1 = (log(s / k) + (rate + 0.5 * volatility * volatility) * t) / spread;
    call[i] = s * normal_cdf(d1) - k * exp(-rate * t) * normal_cdf(d1 - spread);
}

extern "C" __global__ void haversine(const double2* places, double* kilometres, double latitude,
                                     double longitude, int n) {
    const double radians = 3.141592653589793 / 180;
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    double2 place = places[i];
    double a = pow(sin((place.x - latitude) * radians / 2), 2.0) +
               cos(latitude * radians) * cos(place.x * radians) * pow(sin((place.y - longitude) * radians / 2), 2.0);
    kilometres[i] = 2 * 6371.0 * atan2(sqrt(a), sqrt(1 - a));
}

extern "C" __global__ void synthesise(const double* times, double* wave, double period, double decay, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    double t = times[i], saw = 2 * fmod(t, period) / period - 1, beat = floor(t / period);
    wave[i] = tanh(3 * saw) * pow(decay, beat) + round(t) * 0.01 * rsqrt(1 + t * t);
}

extern "C" __global__ void heat_3d(const double* in, double* out, double alpha, int nx, int ny, int nz) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    int z = blockIdx.z * blockDim.z + threadIdx.z;
    if (x >= nx || y >= ny || z >= nz) return;
    int i = (z * ny + y) * nx + x;
    if (x == 0 || y == 0 || z == 0 || x == nx - 1 || y == ny - 1 || z == nz - 1) {
        out[i] = in[i];
        return;
    }
    double around = in[i - 1] + in[i + 1] + in[i - nx] + in[i + nx] + in[i - nx * ny] + in[i + nx * ny];
    out[i] = in[i] + alpha * (around - 6 * in[i]);
}

extern "C" __global__ void transpose_doubles(const double* in, double* out, int rows, int columns) {
    __shared__ double tile[16][16];
    int x = blockIdx.x * 16 + threadIdx.x, y = blockIdx.y * 16 + threadIdx.y;
    if (x < columns && y < rows) tile[threadIdx.y][threadIdx.x] = in[y * columns + x];
    __syncthreads();
    x = blockIdx.y * 16 + threadIdx.x;
    y = blockIdx.x * 16 + threadIdx.y;
    if (x < rows && y < columns) out[y * rows + x] = tile[threadIdx.x][threadIdx.y];
}
