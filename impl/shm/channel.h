// Internal. The synchronisation of the ranks of one host.
#pragma once

#include <rankcheck/impl/shm/call.h>
#include <rankcheck/impl/shm/presence.h>
#include <rankcheck/impl/shm/segment.h>

#include <memory>

namespace rankcheck::impl::shm {

// Ranks move in rounds: each fills its slot, all meet, and each reads the others' slots.
//
// A rank has two slots and uses them in turn, so one meeting a round is enough. It refills a slot
// only after the meeting of the round between, which no rank joins before it has finished reading.
class Channel {
 public:
  static size_t segment_bytes(size_t world);

  // `segment` starts out zeroed. All ranks must have made their channel before any calls meet().
  Channel(std::shared_ptr<Segment> segment, size_t rank, size_t world);
  ~Channel();

  size_t rank() const { return rank_; }
  size_t world() const { return world_; }
  // The room for data in a slot.
  size_t capacity() const { return capacity_; }

  // This rank's slot for the coming round.
  std::byte* next_note() const { return slot(rank_, round_ + 1) + sizeof(uint64_t); }
  std::byte* next_data() const { return slot(rank_, round_ + 1) + data_offset_; }

  // Publishes that slot and waits for everyone's. Throws std::runtime_error if a rank is gone or
  // doesn't come within `timeout`; then the group is broken, for all ranks and for good.
  void meet(Timeout timeout);

  // What `rank` published at the last meeting. Valid until the next.
  const std::byte* note(size_t rank) const { return slot(rank, round_) + sizeof(uint64_t); }
  const std::byte* data(size_t rank) const { return slot(rank, round_) + data_offset_; }

  // Throws if the group is broken. The slots must not be written then.
  void require_intact() const;
  // Breaks the group. Any thread may call it.
  void abort();

 private:
  struct Board;
  struct Seat;
  enum class Cause : uint8_t;

  std::byte* slot(size_t rank, uint64_t round) const {
    return slots_ + (2 * rank + round % 2) * (data_offset_ + capacity_);
  }
  bool all_arrived();
  bool spin();
  void sleep(Timeout timeout);
  void break_group(Cause cause, size_t culprit);
  bool has_a_cpu_for_each_rank() const;

  const std::shared_ptr<Segment> segment_;
  const size_t rank_;
  const size_t world_;
  const size_t data_offset_;
  const size_t capacity_;
  Board* const board_;
  Seat* const seats_;
  std::byte* const slots_;
  const Presence presence_;
  uint64_t round_ = 0;
  size_t awaited_ = 0;  // The ranks before it have arrived in this round.
  bool spins_ = false;
};

}  // namespace rankcheck::impl::shm
