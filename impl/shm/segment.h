// Internal. Shared memory that has no name, so that the kernel frees it with its last user.
#pragma once

#include <cstddef>
#include <string_view>
#include <utility>

namespace rankcheck::impl::shm {

// Throws std::system_error for errno.
[[noreturn]] void throw_errno(std::string_view what);

// Owns a file descriptor.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }

 private:
  int number_ = -1;
};

// Zeroed memory with every page reserved: a shortage is an error here, and never a SIGBUS later.
Descriptor allocate_shared(size_t bytes);

// A mapping of such memory. A forked child doesn't inherit it, and so can't keep it alive.
class Segment {
 public:
  Segment(const Descriptor& memory, size_t bytes);
  Segment(const Segment&) = delete;
  Segment& operator=(const Segment&) = delete;
  ~Segment();

  std::byte* data() const { return data_; }

 private:
  std::byte* data_;
  size_t bytes_;
};

// Differs between a process and its forked children. Cheaper than getpid().
unsigned fork_depth();

}  // namespace rankcheck::impl::shm
