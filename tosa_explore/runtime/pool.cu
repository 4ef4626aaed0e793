// Max and average pooling of channels-last data over three spatial axes, with TOSA's semantics.
// A 2-D pool has a depth of 1. One thread makes LANES neighbouring channels of one output cell.
// It includes no headers, so that NVRTC needs no toolkit.

enum Mode { MAX_PROPAGATE, MAX_IGNORE, AVERAGE };

struct F32 {
  using Stored = float;
  using Wide = float;
  static __device__ float widen(float x) { return x; }
  static __device__ float narrow(float x) { return x; }
};

struct F16 {
  using Stored = unsigned short;
  using Wide = float;
  static __device__ float widen(Stored bits) {
    float x;
    asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
    return x;
  }
  static __device__ Stored narrow(float x) {
    Stored bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
    return bits;
  }
};

struct BF16 {
  using Stored = unsigned short;
  using Wide = float;
  static __device__ float widen(Stored bits) { return __uint_as_float((unsigned)bits << 16); }
  static __device__ Stored narrow(float x) {
    unsigned bits = __float_as_uint(x);
    return x != x ? 0x7FC0 : (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16;
  }
};

template <class Integer, int LIMIT> struct Int {
  using Stored = Integer;
  using Wide = int;
  static __device__ int widen(Stored x) { return x; }
  static __device__ Stored narrow(int x) { return x < -LIMIT ? -LIMIT : x >= LIMIT ? LIMIT - 1 : x; }
};
using I8 = Int<signed char, 128>;
using I16 = Int<short, 32768>;

template <class Stored, int LANES> struct alignas(sizeof(Stored) * LANES) Lanes {
  Stored at[LANES];
};

template <Mode MODE> __device__ float neutral(float) {
  return MODE == AVERAGE ? 0.0f : __uint_as_float(MODE == MAX_IGNORE ? 0x7FC00000u : 0xFF800000u);
}
template <Mode MODE> __device__ int neutral(int) { return MODE == AVERAGE ? 0 : -32768; }

template <Mode MODE, class Wide> __device__ Wide combine(Wide held, Wide x) {
  if (MODE == AVERAGE) return held + x;
  bool for_nan = MODE == MAX_IGNORE ? held != held : x != x;
  return x > held || for_nan ? x : held;
}

// The float average divides; the integer one multiplies by TOSA's 30-bit reciprocal.
template <class Wide> struct Divider {
  float count;
  __device__ Divider(int cells, int, int) : count(cells) {}
  __device__ float operator()(float sum) const { return sum / count; }
};

template <> struct Divider<int> {
  int bias, shift, output_zp;
  long long multiplier;
  __device__ Divider(int cells, int input_zp, int zp) : bias(cells * input_zp), output_zp(zp) {
    int bits = 32 - __clz(cells - 1);
    multiplier = (((1LL << 30) + 1) << bits) / cells;
    shift = 30 + bits;
  }
  __device__ int operator()(int sum) const {
    return (int)(((sum - bias) * multiplier + (1LL << (shift - 1))) >> shift) + output_zp;
  }
};

// KD, KH and KW fix a small kernel at compile time, so that its loads are unrolled; 0 leaves it to the arguments.
// If FILLED, the padding counts, and each of its cells holds `fill`.
template <class Element, Mode MODE, int LANES, class Index, int KD, int KH, int KW, bool FILLED>
__global__ void pool(const typename Element::Stored* __restrict__ input, typename Element::Stored* __restrict__ output,
                     float fill, long long threads, int groups, int input_zp, int output_zp,
                     int in_d, int out_d, int kernel_d, int stride_d, int before_d,
                     int in_h, int out_h, int kernel_h, int stride_h, int before_h,
                     int in_w, int out_w, int kernel_w, int stride_w, int before_w) {
  using Wide = typename Element::Wide;
  using Vector = Lanes<typename Element::Stored, LANES>;
  const Index thread = (Index)blockIdx.x * blockDim.x + threadIdx.x;
  if (thread >= (Index)threads) return;

  Index rest = thread;
  const Index group = rest % groups;
  rest /= groups;
  const int first_w = (int)(rest % out_w) * stride_w - before_w;
  rest /= out_w;
  const int first_h = (int)(rest % out_h) * stride_h - before_h;
  rest /= out_h;
  const int first_d = (int)(rest % out_d) * stride_d - before_d;
  const Index batch = rest / out_d;

  Wide held[LANES];
  for (int lane = 0; lane < LANES; ++lane) held[lane] = neutral<MODE>(Wide());
  int cells = 0;
#pragma unroll
  for (int kd = 0; kd < (KD ? KD : kernel_d); ++kd) {
#pragma unroll
    for (int kh = 0; kh < (KH ? KH : kernel_h); ++kh) {
#pragma unroll
      for (int kw = 0; kw < (KW ? KW : kernel_w); ++kw) {
        const unsigned d = first_d + kd, h = first_h + kh, w = first_w + kw;  // leading padding wraps to a huge index
        if (d >= (unsigned)in_d || h >= (unsigned)in_h || w >= (unsigned)in_w) {
          if (!FILLED) continue;
          for (int lane = 0; lane < LANES; ++lane) held[lane] = combine<MODE>(held[lane], (Wide)fill);
          ++cells;
          continue;
        }
        const Vector cell = ((const Vector*)input)[(((batch * in_d + d) * in_h + h) * in_w + w) * groups + group];
        for (int lane = 0; lane < LANES; ++lane) held[lane] = combine<MODE>(held[lane], Element::widen(cell.at[lane]));
        ++cells;
      }
    }
  }

  if (MODE == AVERAGE) {
    const Divider<Wide> divide(cells, input_zp, output_zp);
    for (int lane = 0; lane < LANES; ++lane) held[lane] = divide(held[lane]);
  }
  Vector result;
  for (int lane = 0; lane < LANES; ++lane) result.at[lane] = Element::narrow(held[lane]);
  ((Vector*)output)[thread] = result;
}
