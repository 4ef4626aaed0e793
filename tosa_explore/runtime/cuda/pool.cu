// Max and average pooling with TOSA's semantics. launching.py declares the names in capitals, and Stored and Wide.
// The geometry is among them, so the compiler turns each division into a product and drops needless checks.

using Vector = Lanes<Stored, LANES>;

__device__ float neutral(float) { return AVERAGES ? 0.0f : __uint_as_float(IGNORES_NAN ? 0x7FC00000u : 0xFF800000u); }
__device__ int neutral(int) { return AVERAGES ? 0 : -32768; }

__device__ int combine(int held, int x) { return AVERAGES ? held + x : max(held, x); }
__device__ float combine(float held, float x) {
  if (AVERAGES) return exact_add(held, x);
  const bool gives_nan = !IGNORES_NAN & (held != held | x != x);
  const float larger = exact_fmax(held, x);
  return gives_nan ? __uint_as_float(0x7FC00000u) : larger;
}

__device__ float average(float sum, int cells) {
  const bool is_power_of_two = (cells & (cells - 1)) == 0;
  return is_power_of_two ? exact_multiply(sum, exact_divide(1, cells)) : exact_divide(sum, cells);
}
// The integer average multiplies by TOSA's 30-bit reciprocal.
__device__ int average(int sum, int cells) {
  constexpr int LIMIT = sizeof(Stored) == 1 ? 128 : 32768;
  const int bits = 32 - __clz(cells - 1), multiplier = (((1LL << 30) + 1) << bits) / cells;
  const int rounded = ((long long)(sum - cells * INPUT_ZP) * multiplier + (1LL << (29 + bits))) >> (30 + bits);
  return min(max(rounded + OUTPUT_ZP, -LIMIT), LIMIT - 1);
}

// One of the VECTORS of the result.
__device__ Vector pooled(const Vector* __restrict__ input, unsigned index) {
  constexpr Windows windows = WINDOWS;
  const Place start = windows.start(index / GROUPS);
  const Wide padding = neutral(Wide());
  Wide held[LANES];
  for (int lane = 0; lane < LANES; ++lane) held[lane] = neutral(Wide());
  int cells = 0;
#pragma unroll UNROLLED
  for (unsigned tap = 0; tap < TAPS; ++tap) {
    const Place offset = windows.offset(tap);
    const bool is_real = windows.is_real(start, offset);
    const Vector cell = input[is_real ? (start.cell + offset.cell) * GROUPS + index % GROUPS : 0];
    for (int lane = 0; lane < LANES; ++lane) held[lane] = combine(held[lane], is_real ? (Wide)cell.at[lane] : padding);
    if (is_real) ++cells;
  }
  Vector result;
  for (int lane = 0; lane < LANES; ++lane) result.at[lane] = AVERAGES ? average(held[lane], cells) : held[lane];
  return result;
}

// Each thread makes REPEATS vectors, so that enough narrow loads are under way at once to keep the memory busy.
extern "C" __global__ void pool(const Vector* __restrict__ input, Vector* __restrict__ output) {
  const unsigned first = blockIdx.x * THREADS * REPEATS + threadIdx.x;
  Vector results[REPEATS];
#pragma unroll
  for (int at = 0; at < REPEATS; ++at) results[at] = pooled(input, min(first + at * THREADS, VECTORS - 1u));
#pragma unroll
  for (int at = 0; at < REPEATS; ++at) output[min(first + at * THREADS, VECTORS - 1u)] = results[at];
}
