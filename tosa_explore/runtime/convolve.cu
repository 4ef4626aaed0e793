// The parts of a convolution that cuBLAS does not do. Data is channels-last, over three spatial axes.

#define AXIS(a) int in_##a, int out_##a, int kernel_##a, int stride_##a, int dilation_##a, int before_##a
#define READING const float* __restrict__ bias, float low, float high, int zero_point

// LANES channels of a real cell, in the type of the sums. If PENDING, the cell still lacks its bias and its clamp.
template <class Sum, int LANES, bool PENDING, class Stored>
__device__ Lanes<Sum, LANES> read_cell(const Stored* input, unsigned long long cell, int groups, int group, READING) {
  const Lanes<Stored, LANES> stored = ((const Lanes<Stored, LANES>*)input)[cell * groups + group];
  Lanes<Sum, LANES> value;
  for (int lane = 0; lane < LANES; ++lane) value.at[lane] = (Sum)stored.at[lane] - zero_point;
  if (PENDING) {
    const Lanes<float, LANES> offset = ((const Lanes<float, LANES>*)bias)[group];
    for (int lane = 0; lane < LANES; ++lane) {
      const Sum x = value.at[lane] + offset.at[lane];
      value.at[lane] = x < low ? low : x > high ? high : x;
    }
  }
  return value;
}

// Copies the windows of `threads / (taps * groups)` output cells, from `first` on, into the rows of a matrix.
template <class Stored, class Sum, int LANES, bool PENDING>
__global__ void gather_patches(const Stored* __restrict__ input, Sum* __restrict__ patches, READING, long long threads,
                               long long first, int groups, AXIS(d), AXIS(h), AXIS(w)) {
  const unsigned thread = blockIdx.x * blockDim.x + threadIdx.x;  // a block of patches is far below 2^32 elements
  if (thread >= threads) return;
  unsigned rest = thread;
  const unsigned group = rest % groups;
  rest /= groups;
  const int kw = rest % kernel_w;
  rest /= kernel_w;
  const int kh = rest % kernel_h;
  rest /= kernel_h;
  const int kd = rest % kernel_d;
  unsigned long long cell = first + rest / kernel_d;
  const unsigned w = (int)(cell % out_w) * stride_w - before_w + kw * dilation_w;
  cell /= out_w;
  const unsigned h = (int)(cell % out_h) * stride_h - before_h + kh * dilation_h;
  cell /= out_h;
  const unsigned d = (int)(cell % out_d) * stride_d - before_d + kd * dilation_d;
  Lanes<Sum, LANES> value = {};
  if (d < (unsigned)in_d && h < (unsigned)in_h && w < (unsigned)in_w)
    value = read_cell<Sum, LANES, PENDING>(input, ((cell / out_d * in_d + d) * in_h + h) * in_w + w, groups, group, bias, low,
                                      high, zero_point);
  ((Lanes<Sum, LANES>*)patches)[thread] = value;
}

// One thread makes LANES channels of one output cell. LANES is 1 unless the multiplier is.
template <class Stored, class Sum, int LANES, bool PENDING>
__global__ void depthwise(const Stored* __restrict__ input, const Sum* __restrict__ weight, Sum* __restrict__ output,
                          READING, long long threads, int groups, int multiplier, AXIS(d), AXIS(h), AXIS(w)) {
  using Sums = Lanes<Sum, LANES>;
  const unsigned long long thread = (unsigned long long)blockIdx.x * blockDim.x + threadIdx.x;
  if (thread >= (unsigned long long)threads) return;
  const unsigned group = thread % groups;
  unsigned long long cell = thread / groups;
  const int first_w = (int)(cell % out_w) * stride_w - before_w;
  cell /= out_w;
  const int first_h = (int)(cell % out_h) * stride_h - before_h;
  cell /= out_h;
  const int first_d = (int)(cell % out_d) * stride_d - before_d;
  const unsigned long long batch = cell / out_d;
  const unsigned sources = groups / multiplier, source = group / multiplier;
  Sums sum = {};
  for (int kd = 0, tap = 0; kd < kernel_d; ++kd)
    for (int kh = 0; kh < kernel_h; ++kh)
      for (int kw = 0; kw < kernel_w; ++kw, ++tap) {
        const unsigned d = first_d + kd * dilation_d, h = first_h + kh * dilation_h, w = first_w + kw * dilation_w;
        if (d >= (unsigned)in_d || h >= (unsigned)in_h || w >= (unsigned)in_w) continue;
        const Sums x = read_cell<Sum, LANES, PENDING>(input, ((batch * in_d + d) * in_h + h) * in_w + w, sources, source, bias,
                                                 low, high, zero_point);
        const Sums factor = ((const Sums*)weight)[(unsigned long long)tap * groups + group];
        for (int lane = 0; lane < LANES; ++lane) sum.at[lane] += x.at[lane] * factor.at[lane];
      }
  ((Sums*)output)[thread] = sum;
}
