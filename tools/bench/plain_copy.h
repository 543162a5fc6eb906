// Two processes swap bytes through a shared file, with none of shm's code. It shows what the
// machine takes to move memory from one core to another, which can change from one second to the
// next.
#pragma once

#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <span>
#include <system_error>

namespace rankcheck::bench {

class PlainCopy {
 public:
  // Both ranks give the same path, of a file that is new.
  PlainCopy(const std::string& path, size_t rank, size_t bytes) : rank_(rank), bytes_(bytes) {
    const int file = open(path.c_str(), O_RDWR | O_CREAT, 0600);
    if (file >= 0 && ftruncate(file, static_cast<off_t>(4 * stride())) == 0) {
      memory_ = mmap(nullptr, 4 * stride(), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    }
    if (memory_ == MAP_FAILED) throw std::system_error(errno, std::generic_category(), path);
    close(file);
  }
  PlainCopy(const PlainCopy&) = delete;
  PlainCopy& operator=(const PlainCopy&) = delete;
  ~PlainCopy() { munmap(memory_, 4 * stride()); }

  void swap(const void* input, void* output) {
    ++round_;
    std::memcpy(slot(rank_) + kHead, input, bytes_);
    round_in(slot(rank_)).store(round_);
    for (int looks = 0; round_in(slot(1 - rank_)).load() != round_; ++looks) {
      if (looks > 100'000) sched_yield();  // The other may be waiting for this core.
    }
    std::memcpy(output, slot(1 - rank_) + kHead, bytes_);
  }

 private:
  static constexpr size_t kHead = 128;

  size_t stride() const { return (bytes_ / kHead + 2) * kHead; }
  // Each rank has two, and uses them in turn.
  std::byte* slot(size_t rank) const {
    return static_cast<std::byte*>(memory_) + (2 * rank + round_ % 2) * stride();
  }
  static std::atomic_ref<uint64_t> round_in(std::byte* slot) {
    return std::atomic_ref(*reinterpret_cast<uint64_t*>(slot));
  }

  const size_t rank_;
  const size_t bytes_;
  void* memory_ = MAP_FAILED;
  uint64_t round_ = 0;
};

}  // namespace rankcheck::bench
