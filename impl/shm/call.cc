#include <rankcheck/impl/shm/call.h>

#include <fmt/format.h>

#include <cstring>

namespace rankcheck::impl::shm {
namespace {

constexpr size_t kRefusalBytes = 256;

// A note is a Signature, the size of each piece sent and of each expected, and the refusal.
struct Note {
  const std::byte* bytes;
  size_t world;

  const Signature& signature() const { return *reinterpret_cast<const Signature*>(bytes); }
  const uint64_t* sent() const { return reinterpret_cast<const uint64_t*>(&signature() + 1); }
  const uint64_t* expected() const { return sent() + world; }
  const char* refusal() const { return reinterpret_cast<const char*>(expected() + world); }
  std::string_view dtype() const {
    const auto& name = signature().dtype;
    return {name.data(), strnlen(name.data(), name.size())};
  }
};

template <typename T>
void require_same(std::string_view what, const T& first, const T& other, size_t rank) {
  if (first == other) return;
  throw Disagreement(fmt::format("ranks disagree on the {}: rank 0 has {} but rank {} has {}", what,
                                 first, rank, other));
}

void require_same_signature(const Note& first, const Note& other, size_t rank) {
  const Signature& a = first.signature();
  const Signature& b = other.signature();
  if (std::memcmp(&a, &b, sizeof a) == 0) return;
  require_same("collective op", name(a.op), name(b.op), rank);
  // A rank that refused may not have got as far as its dtype or its reduce op.
  if (a.dtype[0] && b.dtype[0]) require_same("dtype", first.dtype(), other.dtype(), rank);
  if (a.reduction != Reduction::kNone && b.reduction != Reduction::kNone) {
    require_same("reduce op", name(a.reduction), name(b.reduction), rank);
  }
  require_same("root", a.root, b.root, rank);
}

}  // namespace

std::string_view name(Op op) {
  constexpr std::array kNames{"barrier",    "broadcast",      "all_gather",
                              "all_reduce", "reduce_scatter", "all_to_all",
                              "gather",     "scatter",        "reduce"};
  return kNames.at(static_cast<size_t>(op));
}

size_t note_bytes(size_t world) {
  return sizeof(Signature) + 2 * world * sizeof(uint64_t) + kRefusalBytes;
}

void write_note(const Call& call, std::byte* note) {
  auto* signature = new (note) Signature(call.signature);
  auto* size = reinterpret_cast<uint64_t*>(signature + 1);
  for (const Bytes piece : call.send) *size++ = piece.size();
  for (const Bytes piece : call.receive) *size++ = piece.size();
  if (!call.refusal.empty()) {
    signature->refused = true;
    char* text = reinterpret_cast<char*>(size);
    text[call.refusal.copy(text, kRefusalBytes - 1)] = '\0';
  }
}

size_t agree(std::span<const std::byte* const> notes) {
  const size_t world = notes.size();
  const auto note = [&](size_t rank) { return Note{notes[rank], world}; };
  for (size_t rank = 1; rank < world; ++rank) require_same_signature(note(0), note(rank), rank);
  for (size_t rank = 0; rank < world; ++rank) {
    if (note(rank).signature().refused) {
      throw Disagreement(fmt::format("on rank {}, {}", rank, note(rank).refusal()));
    }
  }
  uint64_t longest = 0;
  for (size_t from = 0; from < world; ++from) {
    for (size_t to = 0; to < world; ++to) {
      const uint64_t sent = note(from).sent()[to];
      const uint64_t expected = note(to).expected()[from];
      if (sent != expected) {
        const size_t element = note(0).signature().element_bytes;
        throw Disagreement(fmt::format(
            "ranks disagree on the size: rank {} has {} elements for rank {}, which expects {}",
            from, sent / element, to, expected / element));
      }
      longest = std::max(longest, sent);
    }
  }
  return longest;
}

}  // namespace rankcheck::impl::shm
