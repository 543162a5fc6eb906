// Internal. Collectives over the slots of a Channel.
#pragma once

#include <rankcheck/impl/shm/channel.h>

namespace rankcheck::impl::shm {

// A message of any size streams through the slots, a round at a time. The first round carries the
// ranks' notes beside the data, so checking that they agree costs no round of its own.
class MemoryTransport final : public Transport {
 public:
  MemoryTransport(std::shared_ptr<Segment> segment, size_t rank, size_t world);

  void run(const Call& call, Timeout timeout) override;
  void abort() override { channel_.abort(); }

 private:
  size_t agree_on_notes();
  void stream(const Call& call, Timeout timeout);
  void collect(const Call& call, size_t offset, size_t step, size_t lane_offset);
  void all_reduce_divided(const Call& call, Timeout timeout);

  Channel channel_;
  // The room in a slot for each receiver, when each gets something else.
  const size_t lane_;
  std::vector<const std::byte*> sources_;
};

}  // namespace rankcheck::impl::shm
