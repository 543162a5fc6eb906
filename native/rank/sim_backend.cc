#include <rankcheck/native/rank/sim_link.h>
#include <rankcheck/native/rank/tensors.h>

#include <torch/csrc/distributed/c10d/Backend.hpp>

namespace rankcheck::native {
namespace {

using Tensors = std::vector<at::Tensor>;
using Lists = std::vector<Tensors>;
using WorkPtr = c10::intrusive_ptr<c10d::Work>;
using How = SimLink::How;

class SimWork : public c10d::Work {
 public:
  // `ids` are the calls that are done once this work is, its own last.
  SimWork(SimLink& link, Ints ids, Tensors outputs)
      : link_(link), ids_(std::move(ids)), outputs_(std::move(outputs)) {}

  bool wait(std::chrono::milliseconds /*timeout*/) override { return finish(How::kWait); }
  bool isCompleted() override { return finish(How::kPoll); }

  Tensors result() override { return outputs_; }

  // A future's own wait cannot be seen from here, so asking for it counts as waiting.
  c10::intrusive_ptr<c10::ivalue::Future> getFuture() override {
    finish(How::kFuture);
    auto future = c10::make_intrusive<c10::ivalue::Future>(c10::ListType::ofTensors());
    future->markCompleted(outputs_);
    return future;
  }

 private:
  bool finish(How how) {
    return std::ranges::all_of(ids_, [&](int64_t id) { return link_.wait(id, how); });
  }

  SimLink& link_;
  Ints ids_;
  Tensors outputs_;
};

// On Gloo a send or receive ends only in its first wait, and only while its Work lives.
class PairWork : public c10d::Work {
 public:
  PairWork(SimLink& link, Json call, Tensors in, Tensors out)
      : link_(link), call_(std::move(call)), id_(link.post(call_, std::move(in), std::move(out))) {}
  PairWork(const PairWork&) = delete;
  PairWork& operator=(const PairWork&) = delete;
  ~PairWork() override { link_.drop(id_); }

  bool wait(std::chrono::milliseconds /*timeout*/) override {
    if (call_.contains("again")) id_ = link_.post(call_, {}, {});
    link_.wait(id_, How::kWait);
    source_ = link_.last_source();
    call_["again"] = true;
    return true;
  }
  bool isCompleted() override {
    if (!call_.contains("again")) link_.give_way();
    return call_.contains("again");
  }
  int sourceRank() const override { return source_; }

 private:
  SimLink& link_;
  Json call_;
  int64_t id_;
  int source_ = -1;
};

const char* reduce_name(const c10d::ReduceOp& op) {
  switch (op.op_) {
    case c10d::ReduceOp::SUM:
      return "sum";
    case c10d::ReduceOp::AVG:
      return "avg";
    case c10d::ReduceOp::MAX:
      return "max";
    case c10d::ReduceOp::MIN:
      return "min";
    case c10d::ReduceOp::PRODUCT:
      return "product";
    case c10d::ReduceOp::BAND:
      return "band";
    case c10d::ReduceOp::BOR:
      return "bor";
    case c10d::ReduceOp::BXOR:
      return "bxor";
    default:
      return "premul_sum";
  }
}

Json call_of(const char* op, const char* key = nullptr, Json value = {}) {
  Json call;
  call.emplace("op", op);
  if (key != nullptr) call.emplace(key, std::move(value));
  return call;
}

class SimBackend : public c10d::Backend {
 public:
  SimBackend(SimLink& link, int rank, int size, const Ints& members)
      : Backend(rank, size), link_(link), members_(members.empty() ? Json() : Json(members)) {}

  const std::string getBackendName() const override { return "sim"; }

  WorkPtr allgather(Lists& out, Tensors& in, const c10d::AllgatherOptions&) override {
    return post(call_of("all_gather"), {only(in)}, only(out));
  }
  WorkPtr _allgather_base(at::Tensor& out, at::Tensor& in, const c10d::AllgatherOptions&) override {
    return post(call_of("all_gather_into_tensor"), {in}, {out});
  }
  WorkPtr allreduce(Tensors& tensors, const c10d::AllreduceOptions& options) override {
    return post(call_of("all_reduce", "reduce", reduce_name(options.reduceOp)), {only(tensors)},
                tensors);
  }
  WorkPtr reduce_scatter(Tensors& out, Lists& in,
                         const c10d::ReduceScatterOptions& options) override {
    return post(call_of("reduce_scatter", "reduce", reduce_name(options.reduceOp)), only(in),
                {only(out)});
  }
  WorkPtr _reduce_scatter_base(at::Tensor& out, at::Tensor& in,
                               const c10d::ReduceScatterOptions& options) override {
    return post(call_of("reduce_scatter_tensor", "reduce", reduce_name(options.reduceOp)), {in},
                {out});
  }
  WorkPtr alltoall(Tensors& out, Tensors& in, const c10d::AllToAllOptions&) override {
    return post(call_of("all_to_all"), in, out);
  }
  WorkPtr alltoall_base(at::Tensor& out, at::Tensor& in, Ints& out_splits, Ints& in_splits,
                        const c10d::AllToAllOptions&) override {
    Json call = call_of("all_to_all_single");
    if (!in_splits.empty()) call["in_splits"] = in_splits;
    if (!out_splits.empty()) call["out_splits"] = out_splits;
    return post(std::move(call), {in}, {out});
  }
  WorkPtr broadcast(Tensors& tensors, const c10d::BroadcastOptions& options) override {
    Json call = call_of("broadcast", "root", options.rootRank);
    if (options.rootRank != getRank()) return post(std::move(call), {}, {only(tensors)});
    return c10::make_intrusive<SimWork>(link_, Ints{note(std::move(call), {only(tensors)}, {})},
                                        tensors);
  }
  WorkPtr reduce(Tensors& tensors, const c10d::ReduceOptions& options) override {
    Json call = call_of("reduce", "root", options.rootRank);
    call.emplace("reduce", reduce_name(options.reduceOp));
    return post(std::move(call), {only(tensors)}, tensors);
  }
  WorkPtr gather(Lists& out, Tensors& in, const c10d::GatherOptions& options) override {
    return post(call_of("gather", "root", options.rootRank), {only(in)},
                roots_list(out, options.rootRank));
  }
  WorkPtr scatter(Tensors& out, Lists& in, const c10d::ScatterOptions& options) override {
    return post(call_of("scatter", "root", options.rootRank), roots_list(in, options.rootRank),
                {only(out)});
  }
  WorkPtr send(Tensors& tensors, int to, int tag) override {
    return post_pair({{"op", "send"}, {"root", to}, {"tag", tag}}, {only(tensors)}, {});
  }
  WorkPtr recv(Tensors& tensors, int from, int tag) override {
    return post_pair({{"op", "recv"}, {"root", from}, {"tag", tag}}, {}, {only(tensors)});
  }
  WorkPtr recvAnysource(Tensors& tensors, int tag) override { return recv(tensors, -1, tag); }

  // As on Gloo, a barrier also waits for the group's earlier collectives.
  WorkPtr barrier(const c10d::BarrierOptions&) override {
    note(call_of("barrier"), {}, {});
    return c10::make_intrusive<SimWork>(link_, link_.open_collectives(members_), Tensors());
  }
  void monitoredBarrier(const c10d::BarrierOptions&, bool) override {
    post(call_of("monitored_barrier"), {}, {})->wait();
  }
  WorkPtr allreduce_coalesced(Tensors& tensors,
                              const c10d::AllreduceCoalescedOptions& options) override {
    return coalesce(call_of("all_reduce", "reduce", reduce_name(options.reduceOp)), tensors,
                    [&](size_t index) { return Tensors{tensors[index]}; });
  }
  WorkPtr allgather_coalesced(Lists& out, Tensors& in, const c10d::AllgatherOptions&) override {
    return coalesce(call_of("all_gather"), in, [&](size_t index) {
      Tensors slots;
      for (const Tensors& from_one_rank : out) slots.push_back(from_one_rank.at(index));
      return slots;
    });
  }
  WorkPtr allgather_into_tensor_coalesced(Tensors& out, Tensors& in,
                                          const c10d::AllgatherOptions&) override {
    return coalesce(call_of("all_gather_into_tensor"), in,
                    [&](size_t index) { return Tensors{out.at(index)}; });
  }
  WorkPtr reduce_scatter_tensor_coalesced(Tensors& out, Tensors& in,
                                          const c10d::ReduceScatterOptions& options) override {
    return coalesce(call_of("reduce_scatter_tensor", "reduce", reduce_name(options.reduceOp)), in,
                    [&](size_t index) { return Tensors{out.at(index)}; });
  }

 private:
  template <typename T>
  T only(const std::vector<T>& list) {
    if (list.size() != 1) link_.unmodelled("several tensors on one rank");
    return list[0];
  }

  Tensors roots_list(const Lists& lists, int64_t root) {
    if (root == getRank()) return only(lists);
    if (!lists.empty()) link_.unmodelled("a list on a rank that is not the root");
    return {};
  }

  int64_t note(Json call, Tensors in, Tensors out) {
    if (!members_.is_null()) call["members"] = members_;
    return link_.post(call, std::move(in), std::move(out));
  }

  WorkPtr post(Json call, Tensors in, const Tensors& out) {
    return c10::make_intrusive<SimWork>(link_, Ints{note(std::move(call), std::move(in), out)},
                                        out);
  }

  WorkPtr post_pair(Json call, Tensors in, Tensors out) {
    if (!members_.is_null()) call["members"] = members_;
    return c10::make_intrusive<PairWork>(link_, std::move(call), std::move(in), std::move(out));
  }

  // One call for each input.
  WorkPtr coalesce(Json call, const Tensors& in, const std::function<Tensors(size_t)>& outputs_of) {
    for (const at::Tensor& tensor : in) call["coalesced"].push_back(name_of(tensor.scalar_type()));
    Ints ids;
    Tensors all;
    for (size_t index = 0; index < in.size(); ++index) {
      const Tensors out = outputs_of(index);
      ids.push_back(note(call, {in[index]}, out));
      all.insert(all.end(), out.begin(), out.end());
    }
    return c10::make_intrusive<SimWork>(link_, std::move(ids), std::move(all));
  }

  SimLink& link_;
  Json members_;
};

}  // namespace

BackendPtr make_sim_backend(SimLink& link, int rank, int size, const Ints& members) {
  return c10::make_intrusive<SimBackend>(link, rank, size, members);
}

}  // namespace rankcheck::native
