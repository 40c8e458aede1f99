local gpu = require("perigee")
local support = require("spec.support")

--- What the kernel `k` stores in its one parameter.
local function results(source, count, options)
  local out = gpu.zeros(count, { dtype = "float64" })
  gpu.kernel(source, "k", options):launch({ threads = 1 }, out)
  return out:totable()
end

local function with_files(files, body)
  local folder = os.tmpname()
  os.remove(folder)
  assert(os.execute("mkdir -p " .. folder .. "/lib"))
  for name, text in pairs(files) do
    local file = assert(io.open(folder .. "/" .. name, "wb"))
    file:write(text)
    file:close()
  end
  local ok, problem = pcall(body, folder)
  os.execute("rm -r " .. folder)
  if not ok then error(problem, 0) end
end

describe("a source with no #include", function()
  it("has the names that nvcc gives it, but for those that it declares itself", function()
    local source = [[
      typedef long int64_t;
      #ifdef _WIN32
      typedef unsigned uint;
      #endif
      #define M_E 3
      __device__ int strlen(const char*) { return 7; }
      __device__ int kind(long) { return 1; }
      __device__ int kind(long long) { return 2; }
      float unmarked() { return -INFINITY; }
      __global__ void k(double* out) {
        const float FLT_EPSILON = 0.5f;
        const double all[] = {unmarked(), double(NAN != NAN), M_PI, INT_MAX, sizeof(uint16_t) + sizeof(uint), M_E,
                              FLT_EPSILON, double(kind(int64_t())), double(strlen("")), sqrt(16)};
        for (double each : all) *out++ = each;
      }]]
    assert.same({ -math.huge, 1, math.pi, 2 ^ 31 - 1, 6, 3, 0.5, 1, 7, 4 }, results(source, 10))
  end)

  it("keeps its own meaning if it compiles without them", function()
    local source = "#ifndef M_PI\n#define M_PI 3\n#endif\n__global__ void k(double* out) { *out = M_PI; }"
    assert.same({ 3 }, results(source, 1))
  end)

  it("is told only of its real mistake", function()
    local ok, problem = pcall(gpu.module, "void unused() { float x = INFINITY;\n" .. "mistake(); }")
    assert.is_false(ok)
    assert.matches("<source>:2:[^\n]*mistake", problem)
    assert.not_matches("error[^\n]*INFINITY", problem)
  end)
end)

describe("a whole program", function()
  it("gives its kernels, variables and types, and runs none of its host code", function()
    local m = gpu.module([[
      #include <algorithm>
      #include <cublas_v2.h>
      #include <cuda.h>
      #include <cuda_runtime.h>
      #include <iostream>
      #include <limits>
      #include <vector>
      using namespace std;
      using std::vector;
      #define CHECK(call) do { if ((call) != cudaSuccess) { cerr << "no } " << #call; exit(1); } } while (0)
      #define BOTH __host__ __device__
      #define DEFINE_FILL(name, value) __global__ void name(double* out) { *out = value; }
      static vector<float> out(100, 1.0f);
      int count = rand(), other[3] = {1, 2, 3};
      struct Noisy { Noisy() { printf("host code ran"); __builtin_trap(); } } noisy;
      enum { WIDTH = 3, HEIGHT };
      constexpr int area(int scale) { return WIDTH * HEIGHT * scale; }
      typedef struct { float gain; } Settings;
      struct OnlyAskedFor { int a, b; };
      __constant__ Settings settings;
      namespace shapes {
      struct __align__(8) Span {
        double* data;
        int count;
        Span() {}
        explicit Span(int n) : data{nullptr}, count(n) { CHECK(cudaMalloc(&data, n)); }
        ~Span() { cudaFree(data); }
        void read(vector<double>& to) const;
        BOTH double& operator[](int i) const { return data[i]; }
        __device__ int last() const;
        friend ostream& operator<<(ostream& to, const Span& s) { return to << s.count; }
      };
      void Span::read(vector<double>& to) const { to.resize(count); }
      int Span::last() const { return count - 1; }
      }
      template <class T> struct Bonus { static constexpr int value = 0; };
      template <> struct Bonus<float> { static constexpr int value = 100; };
      DEFINE_FILL(fill, 5)
      template <class T> __global__ void k(shapes::Span out) {
        constexpr int count = area(1);
        out[0] = std::min(count, 50) * settings.gain + Bonus<T>::value;
        out[out.last()] = std::numeric_limits<short>::min() + __half2float(half(1.0f));
      }
      template <class T> void launch(shapes::Span s, cudaStream_t stream = 0) { k<T><<<1, 1, 0, stream>>>(s); }
      template void launch<float>(shapes::Span, cudaStream_t);
      __host__ void report() { puts(R"x(}")x"); }
      #if 0
      it's not even C++ {
      #endif
      #ifdef WIDE
      int wmain(int count, wchar_t** words) {
      #else
      int main(int count, char** words) {
      #endif
        #pragma omp parallel for
        for (int i = 0; i < 1'000; i++) launch<float>(shapes::Span('}'));
      }
      extern "C" { __global__ void last(double* out) { *out = __LINE__; } }]] .. "")
    local out = gpu.zeros(2, { dtype = "float64" })
    local k = m:kernel("k<float>")
    m:global("settings", { gain = 2 })
    k:launch({ threads = 1 }, { data = out, count = 2 })
    assert.same({ 124, -32767 }, out:totable())
    m:kernel("fill"):launch({ threads = 1 }, out)
    assert.equal(5, out[1])
    m:kernel("last"):launch({ threads = 1 }, out)
    assert.equal(58, out[1])
    assert.equal(8, require("ffi").sizeof(m:ctype("OnlyAskedFor")))
  end)

  it("has the host code taken out of its headers too, whose errors keep their lines", function()
    local files = {
      ["main.cu"] = '#include "lib/common.h"\n#include "lib/common.h"\n'
        .. 'int main() { hello(); }\n__global__ void k(double* out) {\n#include "lib/body.inc"\n}\n',
      ["lib/body.inc"] = "double x = twice(2);\nout[0] = x;\n",
      ["lib/common.h"] = '#pragma once\n#include <iostream>\n#include "twice.h"\nvoid hello() {\nstd::cout << 1; }\n',
      ["lib/twice.h"] = '#include "common.h"\nvoid f() {\nexit(1);\n}\n__device__ int twice(int x) { return BY * x; }',
    }
    with_files(files, function(folder)
      assert.same({ 4 }, results(folder .. "/main.cu", 1, { defines = { BY = 2 } }))
      support.raises(function() gpu.module(folder .. "/main.cu") end, "lib/twice.h:5:", "BY")
    end)
  end)

  it("may still call a function that has no mark, and never gets another overload in its place", function()
    local source = [[
      #include <iostream>
      __device__ double pick(float) { return 1; }
      double pick(double) { %s return 2; }
      __global__ void k(double* out) { *out = pick(0.5); }]]
    assert.same({ 2 }, results(source:format(""), 1))
    support.raises(function() gpu.module(source:format("std::cout << 1;")) end, "pick", "host code")
  end)

  it("runs no constructor of the host's, even if it needs none of the host's headers", function()
    local source = [[
      struct Trap { Trap() { *(volatile int*)8 = 0; } } trap;
      struct Empty { __device__ Empty() {} int x; };
      __constant__ Empty table[40];
      __global__ void k(double* out) { *out = 1 + table[3].x; }
      int main() {}]]
    assert.same({ 1 }, results(source, 1))
  end)

  it("cannot have a kernel read a variable that only host code would set", function()
    local source = "int n;\n__global__ void k(double* out) { *out = n; }\nint main() { n = 5; k<<<1, 1>>>(0); }"
    support.raises(function() gpu.module(source) end, "*out = n", "__constant__")
  end)

  it("is told what to do about a header that is missing", function()
    local source = '#include <vector>\n#include "tuning.h"\n__global__ void k() {}'
    support.raises(function() gpu.module(source .. "") end, "tuning.h", "remove its #include")
  end)

  it("gets an error for brackets and comments that never close", function()
    for _, rest in ipairs({ "} ( [ /* ", "struct A { operator" }) do
      support.raises(function() gpu.module("#include <vector>\n__global__ void k() {} " .. rest) end, "not compile")
    end
  end)
end)

describe("a program's constant", function()
  it("is kept if only a macro's ## names it", function()
    assert.same({ 9 }, results([[
      #include <iostream>
      #define MASK(n) MASK_##n
      const int MASK_4 = 9;
      __global__ void k(double* out) { *out = MASK(4); }
      int main() { std::cout << 1; }]], 1))
  end)
end)

describe("an attribute after a type's closing brace", function()
  it("applies to the type, also from a macro or a header, and lines keep their numbers", function()
    local source = [[
      #include "types.h"
      struct Outer { struct Inner { char c; int i; } PACKED inner; }__attribute__((aligned(32)));
      typedef struct { char c; } ALIGNED(16) Named;
      enum Small { ONE } PACKED;
      __device__ struct Outer make() { return {}; } __attribute__((noinline)) __device__ int one() { return 1; }
      __global__ void k(double* out) {
        out[0] = sizeof(Header), out[1] = sizeof(Outer::Inner), out[2] = sizeof(Outer);
        out[3] = sizeof(Named), out[4] = sizeof(Small), out[5] = __LINE__;
      }]]
    with_files({ ["types.h"] = [[
      #define PACKED __attribute__((packed))
      #define ALIGNED(n) __align__(n)
      struct Header { char c; double d; } __attribute__((__packed__));
    ]] }, function(folder) assert.same({ 9, 5, 32, 16, 1, 8 }, results(source, 6, { include = { folder } })) end)
  end)
end)
