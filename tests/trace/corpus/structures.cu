// Structs, searches and calls.

extern "C" __global__ void binary_search(const int* sorted, const int* wanted, int* found, int length, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    int key = wanted[i], low = 0, high = length - 1;
    while (low <= high) {
        int middle = low + (high - low) / 2;
        if (sorted[middle] == key) {
            found[i] = middle;
            return;
        }
        if (sorted[middle] < key) low = middle + 1;
        else high = middle - 1;
    }
    found[i] = -1;
}

struct Ball { float x, y, vx, vy; int bounces; };
struct World { float gravity, dt, restitution; int steps; };

extern "C" __global__ void bounce(Ball* balls, World world, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    Ball ball = balls[i];
    for (int step = 0; step < world.steps; step++) {
        ball.vy -= world.gravity * world.dt;
        ball.x += ball.vx * world.dt;
        ball.y += ball.vy * world.dt;
        if (ball.y < 0) {
            ball.y = -ball.y;
            ball.vy *= -world.restitution;
            ball.bounces++;
        }
    }
    balls[i] = ball;
}

// The tree is laid out as a binary heap.
__device__ int heaviest_path(const int* tree, int node, int size) {
    if (node >= size) return 0;
    return tree[node] + max(heaviest_path(tree, 2 * node + 1, size), heaviest_path(tree, 2 * node + 2, size));
}

extern "C" __global__ void heaviest_paths(const int* trees, const int* sizes, int* out, int capacity, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = heaviest_path(trees + i * capacity, 0, sizes[i]);
}

struct Point { float x, y, z; };

__device__ __noinline__ float squared_distance(Point a, const Point& b) {
    float dx = a.x - b.x, dy = a.y - b.y, dz = a.z - b.z;
    return dx * dx + dy * dy + dz * dz;
}

extern "C" __global__ void nearest_centre(const Point* points, const Point* centres, int* labels,
                                          unsigned long long* members, int k, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    Point point = points[i];
    int best = 0;
    float nearest = 3.4e38f;
    for (int c = 0; c < k; c++) {
        float distance = squared_distance(point, centres[c]);
        if (distance < nearest) {
            nearest = distance;
            best = c;
        }
    }
    labels[i] = best;
    atomicAdd(&members[best], 1ull);
}

__constant__ int ballot_weights[5] = {5, 4, 3, 2, 1};

// Each thread tallies five ranked votes among ten classes. The votes lie rank by rank.
extern "C" __global__ void weighted_vote(const signed char* votes, int* winners, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    int tally[10] = {};
    for (int rank = 0; rank < 5; rank++) {
        int vote = votes[rank * n + i];
        if (vote < 0) continue;
        tally[vote] += ballot_weights[rank];
    }
    int best = 0;
    for (int c = 1; c < 10; c++)
        if (tally[c] > tally[best]) best = c;
    winners[i] = best;
}
