#include <rankcheck/native/rank/sim_backend.h>

#include <torch/csrc/distributed/c10d/Backend.hpp>

namespace rankcheck::native {
namespace {

using Tensors = std::vector<at::Tensor>;
using Lists = std::vector<Tensors>;
using WorkPtr = c10::intrusive_ptr<c10d::Work>;

class SimWork : public c10d::Work {
 public:
  // `ids` are the calls that are done once this work is, its own last.
  SimWork(SimLink& link, Ints ids, Tensors outputs)
      : link_(link), ids_(std::move(ids)), outputs_(std::move(outputs)) {}

  bool wait(std::chrono::milliseconds /*timeout*/) override { return finish("wait"); }
  bool isCompleted() override { return finish("poll"); }
  int sourceRank() const override { return link_.source(ids_.back()); }
  Tensors result() override { return outputs_; }

  // A future's own wait cannot be seen from here, so asking for it counts as waiting.
  c10::intrusive_ptr<c10::ivalue::Future> getFuture() override {
    finish("future");
    auto future = c10::make_intrusive<c10::ivalue::Future>(c10::ListType::ofTensors());
    future->markCompleted(outputs_);
    return future;
  }

 private:
  bool finish(const char* how) {
    return std::ranges::all_of(ids_, [&](int64_t id) { return link_.wait(id, how); });
  }

  SimLink& link_;
  Ints ids_;
  Tensors outputs_;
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
    default:
      return "that is bitwise or scaled";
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
    return post({{"op", "send"}, {"root", to}, {"tag", tag}}, {only(tensors)}, {});
  }
  WorkPtr recv(Tensors& tensors, int from, int tag) override {
    return post({{"op", "recv"}, {"root", from}, {"tag", tag}}, {}, {only(tensors)});
  }
  WorkPtr recvAnysource(Tensors& tensors, int tag) override { return recv(tensors, -1, tag); }

  // As on Gloo, a barrier also waits for the group's earlier collectives.
  WorkPtr barrier(const c10d::BarrierOptions&) override {
    note(call_of("barrier"), {}, {});
    return c10::make_intrusive<SimWork>(link_, link_.open_collectives(members_), Tensors());
  }
  void monitoredBarrier(const c10d::BarrierOptions&, bool) override {
    link_.unmodelled("monitored_barrier");
  }
  WorkPtr allreduce_coalesced(Tensors&, const c10d::AllreduceCoalescedOptions&) override {
    link_.unmodelled("a coalesced call");
  }
  WorkPtr allgather_coalesced(Lists&, Tensors&, const c10d::AllgatherOptions&) override {
    link_.unmodelled("a coalesced call");
  }
  WorkPtr allgather_into_tensor_coalesced(Tensors&, Tensors&,
                                          const c10d::AllgatherOptions&) override {
    link_.unmodelled("a coalesced call");
  }
  WorkPtr reduce_scatter_tensor_coalesced(Tensors&, Tensors&,
                                          const c10d::ReduceScatterOptions&) override {
    link_.unmodelled("a coalesced call");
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
    return link_.post(std::move(call), std::move(in), std::move(out));
  }

  WorkPtr post(Json call, Tensors in, const Tensors& out) {
    return c10::make_intrusive<SimWork>(link_, Ints{note(std::move(call), std::move(in), out)},
                                        out);
  }

  SimLink& link_;
  Json members_;
};

}  // namespace

BackendPtr make_sim_backend(SimLink& link, int rank, int size, const Ints& members) {
  return c10::make_intrusive<SimBackend>(link, rank, size, members);
}

}  // namespace rankcheck::native
