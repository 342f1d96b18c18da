// Conversions of the 16-bit floats, rounding to nearest even. They have no branches, so they vectorise.
#pragma once

#include <cstdint>
#include <cstring>

#define ALWAYS_INLINE __attribute__((always_inline))
#define INLINE inline ALWAYS_INLINE

namespace ringwire {

template <typename To, typename From>
INLINE To BitCast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  std::memcpy(&to, &from, sizeof to);
  return to;
}

constexpr uint32_t kFloatInfinity = 0x7f800000;

struct Float16 {
  static constexpr float kAverageScale = 1;
  static constexpr uint32_t kInfinity = 0x7c00, kNaN = 0x7e00, kSmallestNormal = 0x0400;
  static constexpr int kExtraBits = 13;
  static constexpr uint32_t kBiasGap = (127 - 15) << 23;

  static INLINE float ToFloat(uint32_t half) {
    const uint32_t size = half & 0x7fff;
    const uint32_t subnormal = BitCast<uint32_t>(static_cast<int32_t>(size) * 0x1p-24f);
    const uint32_t normal = (size << kExtraBits) + kBiasGap;
    const uint32_t bits = size < kSmallestNormal ? subnormal
                          : size >= kInfinity    ? normal | kFloatInfinity
                                                 : normal;
    return BitCast<float>(bits | (half & 0x8000) << 16);
  }

  static INLINE uint16_t FromFloat(float value) {
    const uint32_t bits = BitCast<uint32_t>(value), size = bits & 0x7fffffff;
    // Floats from 0.5 up are spaced as half's subnormals are, so the addition does the rounding.
    const uint32_t subnormal = BitCast<uint32_t>(BitCast<float>(size) + 0.5f) - BitCast<uint32_t>(0.5f);
    const uint32_t normal = (size - kBiasGap + 0xfff + (size >> kExtraBits & 1)) >> kExtraBits;
    const uint32_t rounded = size < BitCast<uint32_t>(0x1p-14f) ? subnormal
                             : normal < kInfinity               ? normal
                                                                : kInfinity;
    return size > kFloatInfinity ? kNaN : rounded | (bits >> 16 & 0x8000);
  }
};

struct BFloat16 {
  // float32 has no more range than bfloat16, so an average is summed scaled down. The 16 extra bits of
  // float32's subnormals make that exact.
  static constexpr float kAverageScale = 0x1p-16f;
  static constexpr uint32_t kNaN = 0x7fc0;

  static INLINE float ToFloat(uint32_t half) { return BitCast<float>(half << 16); }

  static INLINE uint16_t FromFloat(float value) {
    const uint32_t bits = BitCast<uint32_t>(value);
    return (bits & 0x7fffffff) > kFloatInfinity ? kNaN : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  }
};

}  // namespace ringwire
