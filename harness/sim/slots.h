// Internal. The memory that a rank shares with the hub, for tensors too large for a message.
//
// A slot is a file in memory that holds one call's inputs and then its outputs. The rank keeps it
// open and uses it again, so the hub maps each just once.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>

namespace rankcheck::harness {

class Slots {
 public:
  Slots() = default;
  Slots(const Slots&) = delete;
  Slots& operator=(const Slots&) = delete;
  ~Slots();

  // Throws HarnessError if the slot cannot be mapped, or lacks that part.
  std::span<uint8_t> part(const std::string& path, size_t start, size_t length);

 private:
  std::map<std::string, std::span<uint8_t>> mapped_;
};

}  // namespace rankcheck::harness
