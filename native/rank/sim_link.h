// Internal. A C++ rank's line to the hub: the counterpart of rankcheck._worker.c10d.link.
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
  // Completes and sends the message that ends a task.
  void finish(Json ending);

  // Notes a call, which goes to the hub with the next message, and poisons its outputs.
  int64_t post(const Json& call, std::vector<at::Tensor> in, std::vector<at::Tensor> out);
  // As for a wait in the hub (harness/sim/hub.h). Only a poll may end with the call still open.
  enum class How { kWait, kPoll, kFuture };
  // Fills the call's outputs, and says whether it is done.
  bool wait(int64_t id, How how);
  // Lets the other ranks get as far as they can.
  void give_way();
  // The Work of this send or receive is gone.
  void drop(int64_t id);
  // The rank that sent what the receive that was last waited for got.
  int last_source() const { return last_source_; }
  // The collectives on `group` that have not been waited for, in order.
  std::vector<int64_t> open_collectives(const Json& members) const;

  [[noreturn]] void unmodelled(const std::string& what);

 private:
  struct Open {
    Json members;
    std::string op;
    std::vector<at::Tensor> in;
    std::vector<at::Tensor> out;
    std::vector<uint8_t> before;  // what a receive holds where a short message does not reach
    std::vector<std::vector<uint8_t>>
        snapshots;  // of `in`, to see whether it changes before the wait
  };

  void send_with_news();
  void exchange(std::span<const int64_t> ids, How how);

  harness::Channel& channel_;
  bool trace_ = false;
  bool poison_ = true;
  int64_t next_id_ = 0;
  harness::Packer unsent_;
  harness::Packer message_;
  Ints waited_;  // since the last call
  Ints dropped_;
  std::map<int64_t, Open> open_;
  std::map<int64_t, Json> arrived_;
  int last_source_ = -1;
  Json findings_ = Json::object();
  bool abandoned_ = false;
};

// The c10d backend "sim", which hands each call to the hub.
// `members` is empty for the group of all ranks. `link` must outlive the backend.
BackendPtr make_sim_backend(SimLink& link, int rank, int size, const Ints& members);

}  // namespace rankcheck::native
