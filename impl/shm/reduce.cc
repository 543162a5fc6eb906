// Highway includes this file once for each instruction set.
#include <rankcheck/impl/shm/reduce.h>

#include <c10/util/Half.h>

#include <cstring>
#include <type_traits>

// On x86 the baseline, AVX2 and AVX-512 are enough; the steps between only cost build time.
#define HWY_DISABLED_TARGETS ((HWY_AVX3 - 1) | HWY_SSE4 | HWY_SSSE3)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "rankcheck/impl/shm/reduce.cc"
#include <hwy/foreach_target.h>
// Must follow foreach_target.h.
#include <hwy/highway.h>
#if HWY_ARCH_X86
#include <xmmintrin.h>
#endif

HWY_BEFORE_NAMESPACE();
namespace rankcheck::impl::shm::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// A format says how values are stored, and in which lanes they are combined.
template <typename T>
struct Plain {
  using Stored = T;
  using Lane = T;
  template <class D>
  static HWY_INLINE hn::Vec<D> load(D d, const T* from) {
    return hn::LoadU(d, from);
  }
  template <class D>
  static HWY_INLINE void store(hn::Vec<D> value, D d, T* to) {
    hn::StoreU(value, d, to);
  }
};

struct Float16 {
  using Stored = uint16_t;
  using Lane = float;
  // Elsewhere Highway emulates the conversions, and not all its versions round to nearest.
  static constexpr bool kInHardware = HWY_TARGET <= HWY_AVX2 || HWY_TARGET == HWY_NEON;

  template <class D>
  static HWY_INLINE hn::Vec<D> load(D d, const uint16_t* from) {
    if constexpr (kInHardware) {
      const hn::Rebind<hwy::float16_t, D> half;
      return hn::PromoteTo(d, hn::BitCast(half, hn::LoadU(hn::Rebind<uint16_t, D>(), from)));
    } else {
      float lanes[hn::MaxLanes(D())];
      for (size_t i = 0; i < hn::Lanes(d); ++i) {
        lanes[i] = c10::Half(from[i], c10::Half::from_bits());
      }
      return hn::LoadU(d, lanes);
    }
  }
  template <class D>
  static HWY_INLINE void store(hn::Vec<D> value, D d, uint16_t* to) {
    if constexpr (kInHardware) {
      const hn::Rebind<uint16_t, D> bits;
      hn::StoreU(hn::BitCast(bits, hn::DemoteTo(hn::Rebind<hwy::float16_t, D>(), value)), bits, to);
    } else {
      float lanes[hn::MaxLanes(D())];
      hn::StoreU(value, d, lanes);
      for (size_t i = 0; i < hn::Lanes(d); ++i) to[i] = c10::Half(lanes[i]).x;
    }
  }
};

struct BFloat16 {
  using Stored = uint16_t;
  using Lane = float;
  template <class D>
  static HWY_INLINE hn::Vec<D> load(D d, const uint16_t* from) {
    const auto bits = hn::LoadU(hn::Rebind<uint16_t, D>(), from);
    return hn::BitCast(d, hn::ShiftLeft<16>(hn::PromoteTo(hn::Rebind<uint32_t, D>(), bits)));
  }
  // Rounds to nearest even, where older versions of Highway truncate. A NaN survives: it came from
  // a bfloat16 or from the CPU, so its low half is zero and nothing carries.
  template <class D>
  static HWY_INLINE void store(hn::Vec<D> value, D, uint16_t* to) {
    const hn::Rebind<uint32_t, D> wide;
    const hn::Rebind<uint16_t, D> narrow;
    const auto bits = hn::BitCast(wide, value);
    const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(wide, 1));
    const auto rounded = hn::ShiftRight<16>(hn::Add(bits, hn::Add(odd, hn::Set(wide, 0x7fff))));
    hn::StoreU(hn::DemoteTo(narrow, hn::BitCast(hn::Rebind<int32_t, D>(), rounded)), narrow, to);
  }
};

template <Reduction kOp, class D>
HWY_INLINE hn::Vec<D> combine([[maybe_unused]] D d, hn::Vec<D> a, hn::Vec<D> b) {
  using Lane = hn::TFromD<D>;
  constexpr bool kFloat = std::is_floating_point_v<Lane>;
  if constexpr (kOp == Reduction::kSum || kOp == Reduction::kAvg) {
    return hn::Add(a, b);
  } else if constexpr (kOp == Reduction::kMax && kFloat) {
    return hn::IfThenElse(hn::Or(hn::Gt(b, a), hn::IsNaN(b)), b, a);
  } else if constexpr (kOp == Reduction::kMin && kFloat) {
    return hn::IfThenElse(hn::Or(hn::Lt(b, a), hn::IsNaN(b)), b, a);
  } else if constexpr (kOp == Reduction::kMax) {
    return hn::Max(a, b);
  } else if constexpr (kOp == Reduction::kMin) {
    return hn::Min(a, b);
  } else if constexpr (kOp == Reduction::kAnd) {
    return hn::And(a, b);
  } else if constexpr (kOp == Reduction::kOr) {
    return hn::Or(a, b);
  } else if constexpr (kOp == Reduction::kXor) {
    return hn::Xor(a, b);
  } else if constexpr (kFloat || sizeof(Lane) == 4) {
    return hn::Mul(a, b);
  } else {  // Highway 1.0 multiplies neither 8-bit nor 64-bit lanes on every target.
    Lane left[hn::MaxLanes(D())];
    Lane right[hn::MaxLanes(D())];
    hn::StoreU(a, d, left);
    hn::StoreU(b, d, right);
    for (size_t i = 0; i < hn::Lanes(d); ++i) {
      left[i] = static_cast<Lane>(static_cast<uint64_t>(left[i]) * static_cast<uint64_t>(right[i]));
    }
    return hn::LoadU(d, left);
  }
}

// Reduces whole vectors from element `at` on, and returns where it stopped.
template <class Format, Reduction kOp, class D>
HWY_INLINE size_t reduce_vectors(D d, std::span<const std::byte* const> sources, std::byte* result,
                                 size_t at, size_t count) {
  using Stored = typename Format::Stored;
  for (; at + hn::Lanes(d) <= count; at += hn::Lanes(d)) {
    auto total = Format::load(d, reinterpret_cast<const Stored*>(sources[0]) + at);
    for (const std::byte* source : sources.subspan(1)) {
      total = combine<kOp>(d, total, Format::load(d, reinterpret_cast<const Stored*>(source) + at));
    }
    if constexpr (kOp == Reduction::kAvg) {
      total = hn::Div(total, hn::Set(d, static_cast<typename Format::Lane>(sources.size())));
    }
    Format::store(total, d, reinterpret_cast<Stored*>(result) + at);
  }
  return at;
}

// Ranks must get the same bits even if one of them has called torch.set_flush_denormal.
struct KeepDenormals {
#if HWY_ARCH_X86
  static constexpr unsigned kFlushBits = 0x8040;
  const unsigned saved = _mm_getcsr();
  KeepDenormals() {
    if (saved & kFlushBits) _mm_setcsr(saved & ~kFlushBits);
  }
  ~KeepDenormals() {
    if (saved & kFlushBits) _mm_setcsr(saved);
  }
#endif
};

template <class Format, Reduction kOp>
void reduce(std::span<const std::byte* const> sources, std::byte* result, size_t bytes) {
  using Lane = typename Format::Lane;
  [[maybe_unused]] const KeepDenormals guard;
  const size_t count = bytes / sizeof(typename Format::Stored);
  const size_t at = reduce_vectors<Format, kOp>(hn::ScalableTag<Lane>(), sources, result, 0, count);
  reduce_vectors<Format, kOp>(hn::CappedTag<Lane, 1>(), sources, result, at, count);
}

template <class Format>
Kernel kernel_of(Reduction reduction) {
  using enum Reduction;
  if (reduction == kSum) return reduce<Format, kSum>;
  if (reduction == kMax) return reduce<Format, kMax>;
  if (reduction == kMin) return reduce<Format, kMin>;
  if (reduction == kProduct) return reduce<Format, kProduct>;
  if constexpr (std::is_floating_point_v<typename Format::Lane>) {
    if (reduction == kAvg) return reduce<Format, kAvg>;
  } else {
    if (reduction == kAnd) return reduce<Plain<uint8_t>, kAnd>;
    if (reduction == kOr) return reduce<Plain<uint8_t>, kOr>;
    if (reduction == kXor) return reduce<Plain<uint8_t>, kXor>;
  }
  return nullptr;
}

}  // namespace

Kernel kernel_on_target(Number number, Reduction reduction) {
  switch (number) {
    case Number::kFloat16:
      return kernel_of<Float16>(reduction);
    case Number::kBFloat16:
      return kernel_of<BFloat16>(reduction);
    case Number::kFloat32:
      return kernel_of<Plain<float>>(reduction);
    case Number::kFloat64:
      return kernel_of<Plain<double>>(reduction);
    case Number::kInt8:
      return kernel_of<Plain<int8_t>>(reduction);
    case Number::kUInt8:
      return kernel_of<Plain<uint8_t>>(reduction);
    case Number::kInt32:
      return kernel_of<Plain<int32_t>>(reduction);
    case Number::kInt64:
      return kernel_of<Plain<int64_t>>(reduction);
  }
  return nullptr;
}

}  // namespace rankcheck::impl::shm::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rankcheck::impl::shm {

HWY_EXPORT(kernel_on_target);

Kernel find_kernel(Number number, Reduction reduction) {
  return HWY_DYNAMIC_DISPATCH(kernel_on_target)(number, reduction);
}

}  // namespace rankcheck::impl::shm
#endif
