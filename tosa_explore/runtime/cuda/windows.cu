// What pools and convolutions share. Data is channels-last, over three spatial axes, and a 2-D op has a depth of 1.
// No tensor has more than 2^31 elements, so indices are unsigned. One in the leading padding wraps to a huge number.

struct float16 {
  unsigned short bits;
  float16() = default;
  __device__ float16(float x) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x)); }
  __device__ operator float() const {
    float x;
    asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
    return x;
  }
};

struct bfloat16 {
  unsigned short bits;
  bfloat16() = default;
  __device__ bfloat16(float x) {
    const unsigned wide = __float_as_uint(x);
    bits = x != x ? 0x7FC0 : (wide + 0x7FFF + ((wide >> 16) & 1)) >> 16;
  }
  __device__ operator float() const { return __uint_as_float((unsigned)bits << 16); }
};

// Neighbouring channels, which are loaded or stored at once.
template <class Element, int COUNT> struct alignas(sizeof(Element) * COUNT) Lanes {
  Element at[COUNT];
};

struct Axis {
  unsigned size, out, kernel, stride, dilation, before, is_padded;
  __device__ bool holds(unsigned position) const { return !is_padded || position < size; }
};

// A position along each axis, and the number of that cell in the data.
struct alignas(16) Place {
  unsigned d, h, w, cell;
};

struct Windows {
  Axis d, h, w;

  __device__ Place place(unsigned batch, unsigned z, unsigned y, unsigned x) const {
    return {z, y, x, ((batch * d.size + z) * h.size + y) * w.size + x};
  }
  // Where the window of an output cell starts.
  __device__ Place start(unsigned output) const {
    const unsigned row = output / w.out, plane = row / h.out;
    return place(plane / d.out, plane % d.out * d.stride - d.before, row % h.out * h.stride - h.before,
                 output % w.out * w.stride - w.before);
  }
  // How far a tap lies from the start of its window.
  __device__ Place offset(unsigned tap) const {
    const unsigned row = tap / w.kernel;
    return place(0, row / h.kernel * d.dilation, row % h.kernel * h.dilation, tap % w.kernel * w.dilation);
  }
  __device__ bool is_real(Place start, Place offset) const {
    return d.holds(start.d + offset.d) & h.holds(start.h + offset.h) & w.holds(start.w + offset.w);
  }
};

// A factor of a convolution's products. Only integers have a zero point.
template <class Sum, class Stored> __device__ Sum centred(Stored x, int zero_point) { return x - zero_point; }
template <class Sum> __device__ Sum centred(float x, int) { return x; }
template <class Sum> __device__ Sum centred(double x, int) { return x; }

__device__ float multiply_add(float a, float b, float sum) { return exact_multiply_add(a, b, sum); }
__device__ double multiply_add(double a, double b, double sum) { return a * b + sum; }
