local gpu = require("perigee")

--- The values of the expressions, after the statements.
local function check(header, statements, cases)
  local lines = {}
  for i, case in ipairs(cases) do lines[i] = ("out[%d] = %s;"):format(i - 1, case[1]) end
  local source = ("%s\n__global__ void k(double* out) { %s\n%s }"):format(header, statements, table.concat(lines, "\n"))
  local out = gpu.zeros(#cases, { dtype = "float64" })
  gpu.kernel(source):launch({ threads = 1 }, out)
  for i, case in ipairs(cases) do assert.near(case[2], out[i], case[3] or 0, case[1]) end
end

describe("a kernel can use", function()
  it("arithmetic on vectors, with overloads of its own", function()
    check([[
      #include <perigee/vector_math.cuh>
      __device__ float2 operator*(float2 a, float2 b) { return {a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x}; }
      __device__ float lerp(float, float, float) { return -1; }]],
    "float3 a = {1, 2, 2}, b = make_float3(4); float4 c = make_float4(a, 4); c *= 2; c -= make_float4(1.0f);", {
      { "(a + b).z", 6 }, { "(1 - a).y", -1 }, { "(8 / b * a).y", 4 }, { "(-a / 2.0).x", -0.5 }, { "c.w", 7 },
      { "dot(c, c)", 68 }, { "length(a)", 3 }, { "normalize(a).y", 2 / 3, 1e-6 }, { "cross(a, b).y", 4 },
      { "reflect(a, float3{0, 1, 0}).y", -2 }, { "lerp(a, b, 0.5f).x", 2.5 }, { "clamp(c, 2, 5).w", 5 },
      { "fminf(a, b).z + fmaxf(a, b).x", 6 }, { "fracf(-a / 4).x", 0.75 }, { "make_float4(a).w", 0 },
      { "make_float3(c).z", 3 }, { "(make_int2(make_float2(7.5f)) / 2).y", 3 }, { "smoothstep(0.f, 2.f, 1.f)", 0.5 },
      { "clamp(7, 0, 3) + abs(make_int3(-2)).z", 5 }, { "(float2{0, 1} * float2{0, 1}).x", -1 },
      { "lerp(0.f, 1.f, 1.f)", -1 },
    })
  end)

  it("Thrust's complex numbers, and those for C", function()
    check("#include <thrust/complex.h>\n#include <cuComplex.h>\nusing namespace thrust;",
      "__shared__ complex<float> s; s = 1; complex<float> z(3, 4); complex<double> w(1, -2); w *= z; w += 1;", {
        { "abs(z)", 5, 1e-6 }, { "norm(z)", 25 }, { "w.real()", 12 }, { "w.imag()", -2 }, { "(2 * z - s).real()", 5 },
        { "(w / z).imag()", -2.16, 1e-12 }, { "(1.0 / z).real()", 0.12, 1e-12 }, { "sqrt(z).imag()", 1, 1e-6 },
        { "thrust::exp(w).imag()", math.exp(12) * math.sin(-2), 1e-8 }, { "pow(z, 2).imag()", 24, 1e-4 },
        { "arg(polar(2.0, 0.5))", 0.5, 1e-12 }, { "conj(z) == complex<float>(3, -4)", 1 },
        { "alignof(decltype(z))", 8 },
        { "sqrt(4.0f)", 2 }, { "cuCimag(cuCdiv(make_cuDoubleComplex(12, -2), {3, 4}))", -2.16, 1e-12 },
      })
  end)

  it("libcu++'s complex numbers, over a complex array", function()
    local z = gpu.array({ 3, -4 }):astype("complex64")
    gpu.kernel([[
      #include <cuda/std/complex>
      __global__ void k(cuda::std::complex<float>* z) {
        cuda::std::complex<float> sum;
        sum += z[0] * z[1];
        z[0] = cuda::std::abs(cuda::std::sqrt(sum * 3.0f)) + cuda::std::sqrt(4.0f);
      }]]):launch({ threads = 1 }, z)
    assert.near(8, z:real()[1], 1e-5)
  end)

  it("the limits and traits of the standard library", function()
    check("#include <limits>\n#include <array>\ntemplate <class T> using L = std::numeric_limits<T>;",
      "std::array<int, 2> a = {1, 2}; std::swap(a[0], a[1]);", {
        { "L<int>::lowest()", -2 ^ 31 }, { "L<unsigned char>::max()", 255 }, { "L<float>::min()", 2 ^ -126 },
        { "L<double>::epsilon()", 2 ^ -52 }, { "L<long>::max() == LONG_MAX", 1 }, { "a[0]", 2 },
        { "std::is_same_v<std::decay_t<const int&>, int> && std::is_unsigned<uint>::value", 1 },
        { "std::is_signed_v<float2> || std::is_integral_v<float>", 0 }, { "std::clamp(5, 1, 3)", 3 },
      })
  end)

  it("CUB's reductions and scans", function()
    local out = gpu.zeros({ 64, 5 }, { dtype = "int32" })
    gpu.kernel([[
      #include <cub/block/block_reduce.cuh>
      #include <cub/block/block_scan.cuh>
      #include <cub/warp/warp_reduce.cuh>
      #include <cub/warp/warp_scan.cuh>
      __global__ void k(int (*out)[5]) {
        __shared__ cub::BlockReduce<int, 64>::TempStorage reduce;
        __shared__ cub::BlockScan<int, 64>::TempStorage scan;
        __shared__ cub::WarpReduce<int>::TempStorage warps[2];
        __shared__ cub::WarpScan<int, 8>::TempStorage parts[8];
        int i = threadIdx.x, items[2] = {i, 1};
        cub::BlockScan<int, 64>(scan).ExclusiveSum(items, items, out[i][0]);
        out[i][1] = items[1];
        out[i][2] = cub::BlockReduce<int, 64>(reduce).Sum(i, 10);
        out[i][3] = cub::WarpReduce<int>(warps[i / 32]).Reduce(i, [](int a, int b) { return max(a, b); });
        cub::WarpScan<int, 8>(parts[i / 8]).InclusiveSum(i, out[i][4]);
      }]]):launch({ grid = 1, block = 64 }, out)
    local rows = out:totable()
    assert.same({ 2080, 0, 45, 31, 0 }, rows[1])
    assert.same({ 560, 63, 99 }, { rows[33][2], rows[33][4], rows[35][5] })
  end)

  it("directed rounding and the video intrinsics", function()
    check("", "", {
      { "__fadd_ru(1, 1e-30f)", 1 + 2 ^ -23 }, { "__dsub_rz(1, 1e-300)", 1 - 2 ^ -53 }, { "__fadd_rd(1, 1e-30f)", 1 },
      { "__fdiv_ru(1, 3) - __frcp_rd(3)", 2 ^ -25 }, { "__fmaf_rd(-1e-20f, 1e-20f, 1)", 1 - 2 ^ -24 },
      { "__vaddus4(0xf001, 0x2002)", 0xff03 }, { "__vsubss2(0x8000, 1)", 0x8000 }, { "__vsub4(0x100, 1)", 0x1ff },
      { "__vcmpgts4(0x0180, 0)", 0xff00 }, { "__vsadu4(0x0110, 0x0300)", 18 },
    })
  end)

  it("cuRAND's default generator, which gives the same numbers on every device", function()
    local seeding = "curandState a, b; curand_init(7, 0, 0, &a); curand_init(1ULL << 40, 12345, 99, &b);"
    check("#include <curand_kernel.h>", seeding, {
      { "curand(&a)", 1294048771 },
      { "curand(&b)", 1027718616 },
      { "curand_uniform(&b)", 0.94029003381729126, 1e-7 },
      { "curand_uniform_double(&b)", 0.21561737863611535, 1e-15 },
      { "curand_normal(&b)", 0.26911285519599915, 1e-5 },
      { "curand_normal(&b)", 1.0914306640625, 1e-5 },
      { "curand_normal_double(&b)", 0.29099572487863601, 1e-12 },
      { "curand_normal_double(&b)", -1.2402541942029499, 1e-12 },
      { "curand(&b)", 629677504 },
    })
  end)
end)
