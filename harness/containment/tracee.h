// Internal. A thread that ptrace has stopped at a system call, and what can be done with that call.
#pragma once

#include <sys/types.h>
#include <sys/user.h>

#include <array>
#include <climits>
#include <cstdint>
#include <cstring>
#include <deque>
#include <optional>
#include <string>

namespace rankcheck::harness {

// What waitpid tells of the threads that the calling thread traces.
class Stops {
 public:
  struct Stop {
    pid_t thread;
    int status;
  };

  // None once no traced thread is left.
  std::optional<Stop> next();
  // Waits for this one to leave its system call. False if it ends, or runs a new program, instead.
  bool await_exit(pid_t thread);

 private:
  static std::optional<Stop> wait();

  std::deque<Stop> early_;
};

bool is_call_exit(int status);

struct SystemCall {
  int64_t number;
  std::array<uint64_t, 6> args;
};

class Tracee {
 public:
  Tracee(pid_t id, Stops& stops) : id_(id), stops_(stops) {}

  pid_t id() const { return id_; }
  // A fork has its parent's memory, and a new program has none of it.
  void inherit_room(const Tracee& parent) { room_ = parent.room_; }
  void lose_room() { room_ = 0; }

  // At a stop. False if the call is not to be handled now, because the thread is gone or will make
  // the call again. Either way resume() must follow, and lets an untouched call run as it is.
  bool begin();
  void resume();
  // At the stop that follows start().
  void finish();

  // Changes to it take effect through perform() or start().
  SystemCall call{};
  int descriptor(int arg) const { return static_cast<int>(call.args[arg]); }

  // Runs `call` to its end, and returns its result or a negative errno.
  int64_t perform();
  // Runs `other` in its place, and has the thread make its own call again afterwards.
  int64_t perform_first(const SystemCall& other);
  // Has resume() run `call`, for one that may wait for another process.
  void start();
  // Sets the result. Unless the call was performed, it never runs.
  void answer(int64_t result);

  // These throw BadAddress.
  struct BadAddress {};
  std::string read(uint64_t address, size_t size) const;
  template <typename Plain>
  Plain read_as(uint64_t address) const {
    Plain plain;
    std::memcpy(&plain, read(address, sizeof plain).data(), sizeof plain);
    return plain;
  }
  std::string read_path(uint64_t address, size_t most = PATH_MAX) const;
  void write(uint64_t address, const void* bytes, size_t size) const;
  // Copies `bytes` and a zero into the thread's memory, until its next call, and says where.
  uint64_t lend(const std::string& bytes);
  // The same for a part of a program's environment, which may be longer than a path.
  static constexpr size_t kMostVariableBytes = 128 << 10;  // as the kernel has it
  uint64_t lend_variable(const std::string& bytes);

  // "/proc/ID/fd/N", or for AT_FDCWD the link to its working folder.
  std::string link_to(int descriptor) const;

 private:
  void enter(const SystemCall& changed) const;
  void leave(int64_t result, bool repeats) const;
  int64_t result_now() const;

  pid_t id_;
  Stops& stops_;
  uint64_t room_ = 0;
  size_t lent_ = 0;
  user_regs_struct registers_{};  // as the program had them
  enum { kUntouched, kAnswered, kPerformed, kStarted, kGone } state_ = kUntouched;
  int64_t result_ = 0;
  bool repeats_ = false;
};

}  // namespace rankcheck::harness
