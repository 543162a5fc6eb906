#include <rankcheck/impl/shm/memory_transport.h>

namespace rankcheck::impl::shm {
namespace {

// Up to here, a second round costs more than every rank reducing everything.
constexpr size_t kUndividedBytes = 16 << 10;

}  // namespace

MemoryTransport::MemoryTransport(std::shared_ptr<Segment> segment, size_t rank, size_t world)
    : channel_(std::move(segment), rank, world),
      lane_(channel_.capacity() / world / 64 * 64),
      sources_(world) {}

void MemoryTransport::run(const Call& call, Timeout timeout) {
  channel_.require_intact();
  // Ranks that choose differently here disagree on the call, and find that out in the first round.
  if (call.signature.op == Op::kAllReduce && channel_.world() > 2 &&
      call.send[0].size() > kUndividedBytes) {
    all_reduce_divided(call, timeout);
  } else {
    stream(call, timeout);
  }
}

size_t MemoryTransport::agree_on_notes() {
  for (size_t rank = 0; rank < channel_.world(); ++rank) sources_[rank] = channel_.note(rank);
  return agree(sources_);
}

void MemoryTransport::stream(const Call& call, Timeout timeout) {
  const size_t me = channel_.rank();
  const Op op = call.signature.op;
  const bool same_for_all = op == Op::kBroadcast || op == Op::kAllGather || op == Op::kAllReduce;
  const size_t step = same_for_all ? channel_.capacity() : lane_;
  size_t longest = 1;
  for (size_t offset = 0; offset < longest; offset += step) {
    for (size_t to = 0; to < channel_.world(); ++to) {
      if (to == me) continue;
      copy(slice(call.send[to], offset, step),
           channel_.next_data() + (same_for_all ? 0 : to * lane_));
      if (same_for_all) break;
    }
    // Last, because the others poll the cache line that it starts in.
    if (offset == 0) write_note(call, channel_.next_note());
    channel_.meet(timeout);
    if (offset == 0) longest = agree_on_notes();
    collect(call, offset, step, same_for_all ? 0 : me * lane_);
  }
}

void MemoryTransport::collect(const Call& call, size_t offset, size_t step, size_t lane_offset) {
  const size_t me = channel_.rank();
  const size_t world = channel_.world();
  for (size_t from = 0; from < world; ++from) sources_[from] = channel_.data(from) + lane_offset;
  sources_[me] = slice(call.send[me], offset, step).data();
  if (call.kernel) {
    const Bytes result = slice(call.receive[me], offset, step);
    call.kernel(sources_, result.data(), result.size());
    return;
  }
  // This rank's own piece first, while it is still in the cache.
  for (size_t i = 0; i < world; ++i) {
    const size_t from = (me + i) % world;
    const Bytes target = slice(call.receive[from], offset, step);
    copy({sources_[from], target.size()}, target.data());
  }
}

// Each rank reduces its share and hands it to the rest. A rank's own lane has nothing to bring to
// it, so it carries the block that was reduced in the round before.
void MemoryTransport::all_reduce_divided(const Call& call, Timeout timeout) {
  const size_t me = channel_.rank();
  const size_t world = channel_.world();
  const Bytes all = call.send[0];
  const auto block = [&](size_t rank, size_t offset) {
    return slice(share_of(all, rank, world), offset, lane_);
  };
  write_note(call, channel_.next_note());
  for (size_t offset = 0; offset < share_of(all, 0, world).size() + lane_; offset += lane_) {
    for (size_t to = 0; to < world; ++to) {
      if (to != me) copy(block(to, offset), channel_.next_data() + to * lane_);
    }
    channel_.meet(timeout);
    if (offset == 0) agree_on_notes();

    for (size_t from = 0; from < world; ++from) {
      sources_[from] = channel_.data(from) + me * lane_;
      if (from == me || offset == 0) continue;
      const Bytes reduced = block(from, offset - lane_);
      copy({channel_.data(from) + from * lane_, reduced.size()}, reduced.data());
    }
    const Bytes mine = block(me, offset);
    sources_[me] = mine.data();
    call.kernel(sources_, mine.data(), mine.size());
    copy(mine, channel_.next_data() + me * lane_);
  }
}

}  // namespace rankcheck::impl::shm
