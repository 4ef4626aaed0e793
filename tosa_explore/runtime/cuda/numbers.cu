// Arithmetic that gives the CPU's bits. No kernel includes a header, which keeps compiling quick.

// CuPy compiles with subnormal numbers flushed to zero, which makes 3e38 * (1 / 3e38) zero. The compiler would also join
// a product and a sum into one rounding, which breaks the rules that correct a last bit. It leaves assembly as it is.
#define EXACT(name, instruction)                                        \
  __device__ float exact_##name(float a, float b = 0, float c = 0) {    \
    float result;                                                       \
    asm(instruction : "=f"(result) : "f"(a), "f"(b), "f"(c));           \
    return result;                                                      \
  }
EXACT(add, "add.rn.f32 %0, %1, %2;")
EXACT(subtract, "sub.rn.f32 %0, %1, %2;")
EXACT(multiply, "mul.rn.f32 %0, %1, %2;")
EXACT(multiply_add, "fma.rn.f32 %0, %1, %2, %3;")
EXACT(divide, "div.rn.f32 %0, %1, %2;")
EXACT(fmax, "max.f32 %0, %1, %2;")
EXACT(sqrt, "sqrt.rn.f32 %0, %1;")
EXACT(floor, "cvt.rmi.f32.f32 %0, %1;")
EXACT(ceil, "cvt.rpi.f32.f32 %0, %1;")

// Whole numbers in the order of the floats, so that comparing them flushes nothing.
__device__ int rank(float a) {
  const int bits = __float_as_int(a);
  return bits < 0 ? -(bits & 0x7FFFFFFF) : bits;
}
__device__ bool above(float a, float b) { return a == a && b == b && rank(a) > rank(b); }
