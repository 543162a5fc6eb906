// Internal. A C++ rank's line to the hub: the counterpart of rankcheck._worker.link.
#pragma once

#include <ATen/core/Tensor.h>
#include <rankcheck/harness/process/channel.h>
#include <rankcheck/native/rank/subject.h>

#include <map>

namespace rankcheck::native {

class SimLink {
 public:
  // Unwinds a rank whose run is over. It is no std::exception, so that subjects let it pass.
  struct Abandoned {};

  explicit SimLink(harness::Channel& channel) : channel_(channel) {}

  void begin(bool trace, bool poison);
  // Completes the message that ends a task.
  void finish(Json& ending);

  // Notes a call, which goes to the hub with the next message, and poisons its outputs.
  int64_t post(Json call, std::vector<at::Tensor> in, std::vector<at::Tensor> out);
  // Fills the call's outputs. `how` is "wait", "future" or "poll"; a poll may return false.
  bool wait(int64_t id, const char* how);
  // The rank that sent what a finished receive got.
  int source(int64_t id) const { return sources_.at(id); }
  // The collectives on `group` that have not been waited for, in order.
  std::vector<int64_t> open_collectives(const Json& members) const;

  [[noreturn]] void unmodelled(const std::string& what);

 private:
  struct Open {
    Json members;
    std::string op;
    std::vector<at::Tensor> in;
    std::vector<at::Tensor> out;
    std::vector<Json> snapshots;  // of `in`, to see whether it changes before the wait
  };

  void exchange(Json message);

  harness::Channel& channel_;
  bool trace_ = false;
  bool poison_ = true;
  int64_t next_id_ = 0;
  Json unsent_ = Json::array();
  std::map<int64_t, Open> open_;
  std::map<int64_t, Json> arrived_;
  std::map<int64_t, int> sources_;
  Json findings_ = Json::object();
  bool abandoned_ = false;
};

}  // namespace rankcheck::native
