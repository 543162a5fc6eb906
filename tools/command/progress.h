// Internal. Tells on standard error what a check is doing.
#pragma once

#include <rankcheck/harness/process/peer.h>

#include <condition_variable>
#include <mutex>
#include <thread>

namespace rankcheck::tools {

bool is_terminal(int fd);

// On a terminal it is one line, which is rewritten in place and is gone at the end.
class ProgressLine {
 public:
  // With `is_slow`, a file gets a plain line every few seconds.
  explicit ProgressLine(bool is_slow);
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine();

  void show(const std::string& text);
  // On a line that stays.
  void tell_of_fault(const std::string& brief) const;

 private:
  void write_now_and_then();

  const bool is_on_terminal_;
  harness::Clock::time_point next_;
  std::mutex mutex_;
  std::condition_variable ended_;
  bool has_ended_ = false;
  std::string text_;
  std::thread writer_;
};

}  // namespace rankcheck::tools
