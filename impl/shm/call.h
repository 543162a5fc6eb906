// Internal. One rank's part in a collective, as bytes, and the check that all parts fit together.
#pragma once

#include <rankcheck/impl/shm/reduce.h>

#include <algorithm>
#include <chrono>
#include <stdexcept>
#include <string>
#include <vector>

namespace rankcheck::impl::shm {

using Bytes = std::span<std::byte>;
using Timeout = std::chrono::milliseconds;

enum class Op : uint8_t {
  kBarrier,
  kBroadcast,
  kAllGather,
  kAllReduce,
  kReduceScatter,
  kAllToAll,
  kGather,
  kScatter,
  kReduce,
};

std::string_view name(Op op);

// What all ranks must pass alike.
struct Signature {
  Op op = Op::kBarrier;
  Reduction reduction = Reduction::kNone;
  bool refused = false;  // Set by write_note.
  uint8_t element_bytes = 1;
  int32_t root = 0;
  std::array<char, 16> dtype{};  // Its name, padded with zeros.
};

// Every collective is the same thing: send[d] on rank s becomes receive[s] on rank d.
//
// In a broadcast, all_gather or all_reduce, all of `send` is one buffer. In a reduction all of
// `receive` is one buffer, which gets what `kernel` makes of the arrivals. This rank's own `send`
// may be its own `receive`; no other input may overlap an output.
struct Call {
  Signature signature;
  std::vector<Bytes> send;
  std::vector<Bytes> receive;
  Kernel kernel = nullptr;
  // Why this rank's arguments are unusable, if they are. It takes part all the same, with nothing
  // to send, so that the others raise instead of waiting.
  std::string refusal;
};

// The group stays usable: all ranks throw this from the same call, and no output was written.
struct Disagreement : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// A note describes a call to the other ranks. It is aligned to 8 bytes.
size_t note_bytes(size_t world);
void write_note(const Call& call, std::byte* note);

// Given every rank's note, returns the size of the longest piece, or throws Disagreement.
size_t agree(std::span<const std::byte* const> notes);

// At most `count` bytes from `offset` on; none past the end.
inline Bytes slice(Bytes bytes, size_t offset, size_t count) {
  offset = std::min(offset, bytes.size());
  return bytes.subspan(offset, std::min(count, bytes.size() - offset));
}

// Copies all of `source` to `target`, unless it is there already.
inline void copy(std::span<const std::byte> source, std::byte* target) {
  if (source.data() != target) std::ranges::copy(source, target);
}

// The part of an all_reduce that `rank` reduces for everyone, when the work is divided.
inline Bytes share_of(Bytes all, size_t rank, size_t world) {
  const size_t each = (all.size() / world / 64 + 1) * 64;
  return slice(all, rank * each, each);
}

// Carries out calls, one at a time, in the order in which all ranks make them.
class Transport {
 public:
  virtual ~Transport() = default;
  // Throws Disagreement; or, if a rank is gone or silent for `timeout`, another runtime_error,
  // as every later call then does.
  virtual void run(const Call& call, Timeout timeout) = 0;
  // Makes calls fail from now on. Any thread may call it, also during run().
  virtual void abort() = 0;
};

}  // namespace rankcheck::impl::shm
