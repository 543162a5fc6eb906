#include <rankcheck/impl/shm/network_transport.h>

#include <stdexcept>

namespace rankcheck::impl::shm {
namespace {

// What a rank holds of the others' values at a time, in a reduction.
constexpr size_t kArrivalBytes = 8 << 20;
// Up to here, a second exchange costs more than every rank reducing everything.
constexpr size_t kUndividedNetworkBytes = 16 << 10;

}  // namespace

void NetworkTransport::run(const Call& call, Timeout timeout) {
  const size_t longest = agree_on(call, timeout);
  if (!call.kernel) {
    copy(call.send[rank_], call.receive[rank_].data());
    swap(call.send, call.receive, timeout);
  } else if (call.signature.op != Op::kAllReduce || longest <= kUndividedNetworkBytes) {
    reduce(call.send, call.receive[rank_], call.kernel, longest, timeout);
  } else {
    std::vector<Bytes> shares(world_);
    for (size_t rank = 0; rank < world_; ++rank)
      shares[rank] = share_of(call.send[0], rank, world_);
    reduce(shares, shares[rank_], call.kernel, shares[0].size(), timeout);
    swap(std::vector(world_, shares[rank_]), shares, timeout);
  }
}

void NetworkTransport::swap(std::span<const Bytes> send, std::span<const Bytes> receive,
                            Timeout timeout) {
  try {
    if (broken_) throw std::runtime_error("the group was aborted, or an earlier call broke it");
    swap_(send, receive, timeout);
  } catch (...) {
    broken_ = true;
    swap_ = nullptr;  // Closing the connections tells the ranks that wait for this one.
    throw;
  }
}

size_t NetworkTransport::agree_on(const Call& call, Timeout timeout) {
  const size_t each = note_bytes(world_);
  std::vector<std::byte> all(world_ * each);
  std::vector<Bytes> places(world_);
  std::vector<const std::byte*> notes(world_);
  for (size_t rank = 0; rank < world_; ++rank) {
    places[rank] = slice(all, rank * each, each);
    notes[rank] = places[rank].data();
  }
  write_note(call, places[rank_].data());
  swap(std::vector(world_, places[rank_]), places, timeout);
  return agree(notes);
}

void NetworkTransport::reduce(std::span<const Bytes> send, Bytes result, Kernel kernel,
                              size_t longest, Timeout timeout) {
  const size_t step = (std::min(longest, kArrivalBytes / world_) / 64 + 1) * 64;
  arrivals_.resize(std::max(arrivals_.size(), world_ * step));
  std::vector<Bytes> leaving(world_);
  std::vector<Bytes> arriving(world_);
  std::vector<const std::byte*> sources(world_);
  for (size_t offset = 0; offset < longest; offset += step) {
    const Bytes block = slice(result, offset, step);
    for (size_t rank = 0; rank < world_; ++rank) {
      leaving[rank] = slice(send[rank], offset, step);
      arriving[rank] = slice(arrivals_, rank * step, block.size());
      sources[rank] = (rank == rank_ ? leaving : arriving)[rank].data();
    }
    swap(leaving, arriving, timeout);
    kernel(sources, block.data(), block.size());
  }
}

}  // namespace rankcheck::impl::shm
