// A depthwise convolution. launching.py declares the names in capitals, the types and `finish`.
// One thread makes LANES channels of one output cell. LANES is 1 unless the multiplier is.

extern "C" __global__ void depthwise(const Lanes<Stored, LANES>* __restrict__ input,
                                     const Lanes<Sum, LANES>* __restrict__ weight,
                                     Lanes<Result, LANES>* __restrict__ output, int zero_point OPERANDS) {
  constexpr Windows windows = WINDOWS;
  const unsigned index = blockIdx.x * THREADS + threadIdx.x, cell = index / GROUPS, group = index % GROUPS;
  if (index >= VECTORS) return;
  const Place start = windows.start(cell);
  Sum sums[LANES] = {};
#pragma unroll UNROLLED
  for (unsigned tap = 0; tap < TAPS; ++tap) {
    const Place offset = windows.offset(tap);
    const bool is_real = windows.is_real(start, offset);
    const auto x = input[is_real ? (start.cell + offset.cell) * (GROUPS / MULTIPLIER) + group / MULTIPLIER : 0];
    const auto factor = weight[tap * GROUPS + group];
    for (int lane = 0; lane < LANES; ++lane)
      sums[lane] = multiply_add(is_real ? centred<Sum>(x.at[lane], zero_point) : 0, factor.at[lane], sums[lane]);
  }
  Lanes<Result, LANES> result;
  for (int lane = 0; lane < LANES; ++lane) result.at[lane] = finish(sums[lane], cell, group * LANES + lane PASSED);
  output[index] = result;
}
