// Element-wise kernels. Each is written once as a plain loop and compiled for several instruction sets;
// the loader picks the widest that the processor has.
#include <algorithm>
#include <array>
#include <limits>
#include <type_traits>
#include <utility>

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "float16.h"
#include "module.h"

#if defined(__x86_64__) && !defined(RINGWIRE_BASELINE_KERNELS)
#define VECTORISED __attribute__((target_clones("arch=x86-64-v4", "avx2", "default")))
#else
#define VECTORISED  // NEON is part of every 64-bit Arm.
#endif

// Arrays either coincide or are apart, so no iteration depends on another.
#ifdef __clang__
#define INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#endif

namespace ringwire {
namespace {

// The numbering of ops, types and flags is that of lib/data-types.ts.
enum Op { kSum, kProd, kMin, kMax, kAvg, kAnd, kOr, kXor, kOps };
enum Widths { kWideSource = 1, kWideOperand = 2, kWideResult = 4, kWidthCombinations = 8 };

constexpr size_t kLineBytes = 64;

struct Clamped {
  uint8_t value;
};

struct Job {
  char* target;
  char* second_target;  // May be null.
  const char* source;
  const char* operand;  // Null for a copy.
  size_t count;
  double divisor;  // 0 unless this finishes an average.
};

// Processors disagree on which operand's NaN survives. One NaN makes every op commutative to the bit.
template <typename T>
INLINE T Canonical(T value) {
  return value == value ? value : std::numeric_limits<T>::quiet_NaN();
}

template <Op op, typename T>
INLINE T FoldFloats(T a, T b) {
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  if constexpr (op == kSum || op == kAvg) {
    return Canonical(a + b);
  } else if constexpr (op == kProd) {
    return Canonical(a * b);
  } else {
    // Equal values differ at most in the sign of zero, and Math orders -0 below 0.
    const Bits x = BitCast<Bits>(a), y = BitCast<Bits>(b);
    const T tie = BitCast<T>(op == kMin ? x | y : x & y);
    const T low = op == kMin ? a : b, high = op == kMin ? b : a;
    return a < b ? low : b < a ? high : a == b ? tie : std::numeric_limits<T>::quiet_NaN();
  }
}

template <Op op, typename T>
INLINE T Fold(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) {
    return FoldFloats<op>(a, b);
  } else if constexpr (std::is_same_v<T, Clamped>) {
    return {static_cast<uint8_t>(std::min<uint16_t>(Fold<op, uint16_t>(a.value, b.value), 255))};
  } else {
    // Unsigned, and no narrower than int, so that overflow wraps.
    using Wrapping = std::common_type_t<std::make_unsigned_t<T>, unsigned>;
    const Wrapping x = a, y = b;
    if constexpr (op == kMin) return std::min(a, b);
    if constexpr (op == kMax) return std::max(a, b);
    return op == kSum ? x + y : op == kProd ? x * y : op == kAnd ? x & y : op == kOr ? x | y : x ^ y;
  }
}

// Stores value(i) in one target or both. The pointers are copied because a store may alias the job.
template <typename T, typename Value>
INLINE void Fill(const Job& job, Value value) {
  T* const first = reinterpret_cast<T*>(job.target);
  T* const second = reinterpret_cast<T*>(job.second_target);
  const size_t count = job.count;
  if (second) {
    INDEPENDENT for (size_t i = 0; i < count; i++) first[i] = second[i] = value(i);
  } else {
    INDEPENDENT for (size_t i = 0; i < count; i++) first[i] = value(i);
  }
}

template <Op op, typename T>
VECTORISED void Reduce(const Job& job) {
  const T* const a = reinterpret_cast<const T*>(job.source);
  const T* const b = reinterpret_cast<const T*>(job.operand);
  if constexpr (op == kAvg) {
    const T divisor = job.divisor;
    if (!b) return Fill<T>(job, [=](size_t i) ALWAYS_INLINE { return Canonical(a[i] / divisor); });
    if (divisor)
      return Fill<T>(job, [=](size_t i) ALWAYS_INLINE { return Canonical((a[i] + b[i]) / divisor); });
  }
  Fill<T>(job, [=](size_t i) ALWAYS_INLINE { return Fold<op>(a[i], b[i]); });
}

#if defined(__x86_64__) && !defined(RINGWIRE_BASELINE_KERNELS)
// Compilers do not vectorise to the processor's own float16 conversions. Each returns how many it did.
constexpr size_t kConverted = 8;

__attribute__((target("avx2,f16c"))) size_t WidenWithF16c(float* wide, const char* narrow, size_t count) {
  size_t i = 0;
  for (; i + kConverted <= count; i += kConverted) {
    const __m128i halves = _mm_loadu_si128(reinterpret_cast<const __m128i*>(narrow + 2 * i));
    _mm256_storeu_ps(wide + i, _mm256_cvtph_ps(halves));
  }
  return i;
}

__attribute__((target("avx2,f16c"))) size_t NarrowWithF16c(const Job& job) {
  const auto* const wide = reinterpret_cast<const float*>(job.source);
  char *const first = job.target, *const second = job.second_target;
  const __m256 nan = _mm256_set1_ps(std::numeric_limits<float>::quiet_NaN());
  size_t i = 0;
  for (const size_t count = job.count; i + kConverted <= count; i += kConverted) {
    const __m256 values = _mm256_loadu_ps(wide + i);
    const __m256 canonical = _mm256_blendv_ps(values, nan, _mm256_cmp_ps(values, values, _CMP_UNORD_Q));
    const __m128i halves = _mm256_cvtps_ph(canonical, _MM_FROUND_TO_NEAREST_INT);
    _mm_storeu_si128(reinterpret_cast<__m128i*>(first + 2 * i), halves);
    if (second) _mm_storeu_si128(reinterpret_cast<__m128i*>(second + 2 * i), halves);
  }
  return i;
}

INLINE bool HasF16c() { return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("f16c"); }
#else
INLINE bool HasF16c() { return false; }
INLINE size_t WidenWithF16c(float*, const char*, size_t) { return 0; }
INLINE size_t NarrowWithF16c(const Job&) { return 0; }
#endif

template <typename Half>
VECTORISED void Widen(float* wide, const char* narrow, size_t count, float scale) {
  const auto* halves = reinterpret_cast<const uint16_t*>(narrow);
  static_assert(Float16::kAverageScale == 1);
  const size_t done = std::is_same_v<Half, Float16> && HasF16c() ? WidenWithF16c(wide, narrow, count) : 0;
  INDEPENDENT for (size_t i = done; i < count; i++) wide[i] = Half::ToFloat(halves[i]) * scale;
}

template <typename Half>
VECTORISED void Narrow(const Job& job) {
  const size_t done = std::is_same_v<Half, Float16> && HasF16c() ? NarrowWithF16c(job) : 0;
  const auto* wide = reinterpret_cast<const float*>(job.source) + done;
  char* const second = job.second_target ? job.second_target + 2 * done : nullptr;
  const Job rest{job.target + 2 * done, second, nullptr, nullptr, job.count - done, 0};
  Fill<uint16_t>(rest, [=](size_t i) ALWAYS_INLINE { return Half::FromFloat(wide[i]); });
}

void Copy(const Job& job) {
  std::memcpy(job.target, job.source, job.count);
  if (job.second_target) std::memcpy(job.second_target, job.target, job.count);
}

// Folds 16-bit floats as float32, a block at a time. `widths` says which arrays are float32 already.
template <Op op, typename Half>
void ReduceHalves(const Job& job, int widths) {
  constexpr size_t kBlock = 1024;
  alignas(64) float a[kBlock], b[kBlock];
  const float scale = op == kAvg ? Half::kAverageScale : 1;
  for (size_t done = 0; done < job.count; done += kBlock) {
    const size_t count = std::min(kBlock, job.count - done);
    const auto widened = [&](const char* array, bool wide, float* block) -> const char* {
      if (!array) return nullptr;
      if (wide) return array + done * 4;
      Widen<Half>(block, array + done * 2, count, scale);
      return reinterpret_cast<char*>(block);
    };
    const bool wide_result = widths & kWideResult;
    char* const result = wide_result ? job.target + done * 4 : reinterpret_cast<char*>(a);
    const Job block{result,
                    nullptr,
                    widened(job.source, widths & kWideSource, a),
                    widened(job.operand, widths & kWideOperand, b),
                    count,
                    job.divisor * scale};
    if (block.operand || block.divisor) {
      Reduce<op, float>(block);
    } else {
      std::memmove(result, block.source, count * 4);
    }
    if (wide_result) continue;
    char* const second = job.second_target ? job.second_target + done * 2 : nullptr;
    Narrow<Half>({job.target + done * 2, second, result, nullptr, count, 0});
  }
}

using Kernel = void (*)(const Job&, int widths);

template <Op op, typename T>
constexpr Kernel KernelFor() {
  constexpr bool half = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;
  if constexpr (half || std::is_floating_point_v<T> ? op > kAvg : op == kAvg) {
    return nullptr;
  } else if constexpr (half) {
    return ReduceHalves<op, T>;
  } else if constexpr (std::is_integral_v<T> && std::is_signed_v<T> && op != kMin && op != kMax) {
    return KernelFor<op, std::make_unsigned_t<T>>();
  } else {
    return [](const Job& job, int) { Reduce<op, T>(job); };
  }
}

template <typename T, size_t... ops>
constexpr std::array<Kernel, kOps> KernelsFor(std::index_sequence<ops...>) {
  return {KernelFor<static_cast<Op>(ops), T>()...};
}

template <typename... Types>
constexpr std::array<std::array<Kernel, kOps>, sizeof...(Types)> KernelTable() {
  return {KernelsFor<Types>(std::make_index_sequence<kOps>())...};
}

constexpr auto kKernels = KernelTable<int8_t, uint8_t, Clamped, int16_t, uint16_t, int32_t, uint32_t, int64_t,
                                      uint64_t, float, double, Float16, BFloat16>();

// The arguments are (target, second target or 0, source, count, operand or 0, kernel, divisor, element size).
Job JobOf(const double* args) {
  const size_t count = static_cast<int64_t>(args[3]);
  return {ToPointer(args[0]), ToPointer(args[1]), ToPointer(args[2]), ToPointer(args[4]), count, args[6]};
}

void RunKernel(const Job& job, unsigned kernel) {
  const unsigned type_and_op = kernel / kWidthCombinations;
  kKernels[type_and_op / kOps][type_and_op % kOps](job, kernel % kWidthCombinations);
}

// Its count is in bytes.
void RunCopy(double* args) { Copy(JobOf(args)); }
void RunReduce(double* args) { RunKernel(JobOf(args), static_cast<int>(args[5])); }

// Writes whole cache lines without first reading them, and without keeping them.
void CopyPastCache(char* target, const char* source, size_t bytes) {
#ifdef __x86_64__
  const size_t head = std::min(bytes, -reinterpret_cast<uintptr_t>(target) % kLineBytes);
  const size_t end = bytes - (bytes - head) % kLineBytes;
  if (head) std::memcpy(target, source, head);
  for (size_t i = head; i < end; i += sizeof(__m128i)) {
    _mm_stream_si128(reinterpret_cast<__m128i*>(target + i),
                     _mm_loadu_si128(reinterpret_cast<const __m128i*>(source + i)));
  }
  if (end < bytes) std::memcpy(target + end, source + end, bytes - end);
#else
  std::memcpy(target, source, bytes);
#endif
}

// A reduction, or with a negative kernel a copy, whose target is too large to stay in cache.
void RunStreaming(double* args) {
  constexpr size_t kBlockBytes = 2048;
  alignas(kLineBytes) char buffer[kBlockBytes];
  const Job job = JobOf(args);
  const int kernel = args[5];
  const size_t element_bytes = args[7], total = job.count * element_bytes;
  for (size_t done = 0, bytes; done < total; done += bytes) {
    // Blocks end where the target's cache lines do.
    bytes = std::min(total - done, kBlockBytes - reinterpret_cast<uintptr_t>(job.target + done) % kLineBytes);
    char* const block = job.second_target ? job.second_target + done : buffer;
    const char* result = job.source + done;
    if (kernel >= 0) {
      RunKernel({block, nullptr, result, job.operand ? job.operand + done : nullptr, bytes / element_bytes,
                 job.divisor},
                kernel);
      result = block;
    } else if (job.second_target) {
      std::memmove(block, result, bytes);
    }
    CopyPastCache(job.target + done, result, bytes);
  }
#ifdef __x86_64__
  _mm_sfence();
#endif
}

// (target, source, count, scale, keep): target = source * scale + target * keep, on float32.
// With a keep of 0 the target is not read.
VECTORISED void RunBlend(double* args) {
  auto* const target = reinterpret_cast<float*>(ToPointer(args[0]));
  const auto* const source = reinterpret_cast<const float*>(ToPointer(args[1]));
  const size_t count = int64_t(args[2]);
  const float scale = args[3], keep = args[4];
  if (keep == 0) {
    INDEPENDENT for (size_t i = 0; i < count; i++) target[i] = source[i] * scale;
  } else {
    INDEPENDENT for (size_t i = 0; i < count; i++) target[i] = source[i] * scale + target[i] * keep;
  }
}

// (source, count), on float32. The number of partial sums is fixed, so every processor gives the same bits.
VECTORISED void RunSumOfSquares(double* args) {
  constexpr size_t kLanes = 32;
  const auto* const source = reinterpret_cast<const float*>(ToPointer(args[0]));
  const size_t count = int64_t(args[1]), whole = count - count % kLanes;
  double lanes[kLanes] = {}, sum = 0;
  for (size_t i = 0; i < whole; i += kLanes) {
    for (size_t lane = 0; lane < kLanes; lane++) lanes[lane] += double{source[i + lane]} * source[i + lane];
  }
  for (size_t i = whole; i < count; i++) sum += double{source[i]} * source[i];
  for (const double lane : lanes) sum += lane;
  args[0] = sum;
}

}  // namespace

void ExportKernels(Napi::Object exports) {
  ExportHot<RunBlend>(exports, "blend");
  ExportHot<RunSumOfSquares>(exports, "sumOfSquares");
  ExportHot<RunCopy>(exports, "copy");
  ExportHot<RunReduce>(exports, "reduce");
  ExportHot<RunStreaming>(exports, "stream");
}

}  // namespace ringwire
