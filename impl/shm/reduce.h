// Internal. Elementwise reductions, with the vector instructions of the CPU that runs them.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace rankcheck::impl::shm {

enum class Number { kFloat16, kBFloat16, kFloat32, kFloat64, kInt8, kUInt8, kInt32, kInt64 };

enum class Reduction : uint8_t { kNone, kSum, kAvg, kMax, kMin, kProduct, kAnd, kOr, kXor };

inline std::string_view name(Reduction reduction) {
  constexpr std::array kNames{"none", "sum", "avg", "max", "min", "product", "band", "bor", "bxor"};
  return kNames.at(static_cast<size_t>(reduction));
}

// Combines `bytes` bytes of each source, first to last, into `result`, which may be one of them.
// The bits of the result depend on nothing but the values and their order. Half-precision values
// are combined in float32 and rounded once, integers wrap round, and max and min keep a NaN.
using Kernel = void (*)(std::span<const std::byte* const> sources, std::byte* result, size_t bytes);

// Null for the average of integers, and for bitwise reductions of floats.
Kernel find_kernel(Number number, Reduction reduction);

}  // namespace rankcheck::impl::shm
