// Internal. A process that outlives the harness just long enough to clean up after a subject.
#pragma once

#include <rankcheck/harness/process/peer.h>

#include <filesystem>
#include <functional>

namespace rankcheck::harness {

// Workers find their channel on this descriptor. A rank in C++ answers on the next.
constexpr int kChannelFd = 3;
constexpr int kAnswersFd = 4;

// Runs `body` in a new process below a keeper, with `ends` in place and no standard input. When
// this object is destroyed, or this process dies in any way, the keeper kills all that descends
// from `body` and removes the scratch folder.
class Keeper {
 public:
  Keeper(const Peer::Ends& ends, const std::function<void()>& body);
  // Keeps only a scratch folder.
  Keeper() : Keeper({}, nullptr) {}
  Keeper(const Keeper&) = delete;
  Keeper& operator=(const Keeper&) = delete;
  ~Keeper();

  // Private to the user. It is also TMPDIR for `body`.
  const std::filesystem::path& scratch() const { return scratch_; }

 private:
  std::filesystem::path scratch_;
  Descriptor lifeline_;
  pid_t pid_ = -1;
};

// For a new process: makes `channel` kChannelFd and `output` its standard output and error, empties
// its standard input, and closes everything else. Any `answers` becomes kAnswersFd.
void adopt_descriptors(int channel, int output, int answers = -1);

}  // namespace rankcheck::harness
