#include <rankcheck/impl/shm.h>

#include <fmt/format.h>
#include <rankcheck/compat/gloo.h>
#include <rankcheck/impl/shm/network_transport.h>
#include <rankcheck/impl/shm/rendezvous.h>
#include <rankcheck/impl/shm/segment.h>
#include <rankcheck/impl/shm/work.h>

#include <torch/csrc/distributed/c10d/PrefixStore.hpp>

namespace rankcheck::impl {
namespace shm {
namespace {

using c10d::OpType;
using WorkPtr = c10::intrusive_ptr<c10d::Work>;

Reduction reduction_of(const c10d::ReduceOp& op) {
  using enum Reduction;
  using c10d::ReduceOp;
  constexpr std::array kOps{
      std::pair{ReduceOp::SUM, kSum},         std::pair{ReduceOp::AVG, kAvg},
      std::pair{ReduceOp::MAX, kMax},         std::pair{ReduceOp::MIN, kMin},
      std::pair{ReduceOp::PRODUCT, kProduct}, std::pair{ReduceOp::BAND, kAnd},
      std::pair{ReduceOp::BOR, kOr},          std::pair{ReduceOp::BXOR, kXor}};
  for (const auto& [theirs, ours] : kOps) {
    if (op.op_ == theirs) return ours;
  }
  return kNone;
}

Tensors first_of(const TensorLists& lists) { return lists.empty() ? Tensors() : lists.front(); }

// The overrides use the names that libtorch had before 2.14, to which the newer ones forward.
class Backend final : public c10d::Backend {
 public:
  Backend(std::unique_ptr<Transport> transport, int rank, int world, Timeout timeout)
      : c10d::Backend(rank, world),
        queue_(std::make_shared<Queue>(std::move(transport))),
        timeout_(timeout) {
    init();
  }

  ~Backend() override {
    if (is_inherited()) {
      // Its threads and memory are the parent's, so a child must never destroy it.
      // NOLINTNEXTLINE(bugprone-unhandled-exception-at-new)
      static auto* const inherited = new std::vector<std::shared_ptr<Queue>>;
      inherited->push_back(queue_);
    } else {
      queue_->abandon();
    }
  }

  const std::string getBackendName() const override { return "shm"; }
  void setTimeout(Timeout timeout) override { timeout_ = timeout; }
  uint64_t getSequenceNumberForGroup() override { return calls_; }
  void abort() override {
    if (!is_inherited()) queue_->abort();
  }
  void shutdown() override {
    if (!is_inherited()) queue_->close();
  }

  WorkPtr barrier(const c10d::BarrierOptions& options) override {
    return submit(OpType::BARRIER, options, {}, [](const Operations& run) { run.barrier(); });
  }

  WorkPtr broadcast(Tensors& tensors, const c10d::BroadcastOptions& options) override {
    return submit(
        OpType::BROADCAST, options, tensors,
        [=, root = options.rootRank](const Operations& run) { run.broadcast(tensors, root); });
  }

  WorkPtr allreduce(Tensors& tensors, const c10d::AllreduceOptions& options) override {
    const Reduction op = reduction_of(options.reduceOp);
    return submit(OpType::ALLREDUCE, options, tensors,
                  [=](const Operations& run) { run.all_reduce(tensors, op); });
  }

  WorkPtr allreduce_coalesced(Tensors& tensors,
                              const c10d::AllreduceCoalescedOptions& options) override {
    const Reduction op = reduction_of(options.reduceOp);
    return submit(OpType::ALLREDUCE_COALESCED, options, tensors, [=](const Operations& run) {
      for (const at::Tensor& tensor : tensors) run.all_reduce(tensor, op);
    });
  }

  WorkPtr reduce(Tensors& tensors, const c10d::ReduceOptions& options) override {
    const Reduction op = reduction_of(options.reduceOp);
    return submit(
        OpType::REDUCE, options, tensors,
        [=, root = options.rootRank](const Operations& run) { run.reduce(tensors, op, root); });
  }

  WorkPtr allgather(TensorLists& outputs, Tensors& inputs,
                    const c10d::AllgatherOptions& options) override {
    return submit(OpType::ALLGATHER, options, first_of(outputs),
                  [=](const Operations& run) { run.all_gather(outputs, inputs); });
  }

  WorkPtr _allgather_base(at::Tensor& output, at::Tensor& input,
                          const c10d::AllgatherOptions& options) override {
    return submit(OpType::_ALLGATHER_BASE, options, {output},
                  [=](const Operations& run) { run.all_gather(output, input); });
  }

  WorkPtr allgather_into_tensor_coalesced(Tensors& outputs, Tensors& inputs,
                                          const c10d::AllgatherOptions& options) override {
    return submit(OpType::COALESCED, options, outputs, [=](const Operations& run) {
      for (size_t i = 0; i < std::max(inputs.size(), outputs.size()); ++i) {
        run.all_gather(entry(outputs, i), entry(inputs, i));
      }
    });
  }

  WorkPtr reduce_scatter(Tensors& outputs, TensorLists& inputs,
                         const c10d::ReduceScatterOptions& options) override {
    const Reduction op = reduction_of(options.reduceOp);
    return submit(OpType::REDUCE_SCATTER, options, outputs,
                  [=](const Operations& run) { run.reduce_scatter(outputs, inputs, op); });
  }

  WorkPtr _reduce_scatter_base(at::Tensor& output, at::Tensor& input,
                               const c10d::ReduceScatterOptions& options) override {
    const Reduction op = reduction_of(options.reduceOp);
    return submit(OpType::_REDUCE_SCATTER_BASE, options, {output},
                  [=](const Operations& run) { run.reduce_scatter(output, input, op); });
  }

  WorkPtr reduce_scatter_tensor_coalesced(Tensors& outputs, Tensors& inputs,
                                          const c10d::ReduceScatterOptions& options) override {
    const Reduction op = reduction_of(options.reduceOp);
    return submit(OpType::COALESCED, options, outputs, [=](const Operations& run) {
      for (size_t i = 0; i < std::max(inputs.size(), outputs.size()); ++i) {
        run.reduce_scatter(entry(outputs, i), entry(inputs, i), op);
      }
    });
  }

  WorkPtr alltoall(Tensors& outputs, Tensors& inputs,
                   const c10d::AllToAllOptions& options) override {
    return submit(OpType::ALLTOALL, options, outputs,
                  [=](const Operations& run) { run.all_to_all(outputs, inputs); });
  }

  WorkPtr alltoall_base(at::Tensor& output, at::Tensor& input, std::vector<int64_t>& output_rows,
                        std::vector<int64_t>& input_rows,
                        const c10d::AllToAllOptions& options) override {
    return submit(OpType::ALLTOALL_BASE, options, {output}, [=](const Operations& run) {
      run.all_to_all(output, input, output_rows, input_rows);
    });
  }

  WorkPtr gather(TensorLists& outputs, Tensors& inputs,
                 const c10d::GatherOptions& options) override {
    return submit(
        OpType::GATHER, options, first_of(outputs),
        [=, root = options.rootRank](const Operations& run) { run.gather(outputs, inputs, root); });
  }

  WorkPtr scatter(Tensors& outputs, TensorLists& inputs,
                  const c10d::ScatterOptions& options) override {
    return submit(OpType::SCATTER, options, outputs,
                  [=, root = options.rootRank](const Operations& run) {
                    run.scatter(outputs, inputs, root);
                  });
  }

 private:
  // An undefined tensor past the end, which the operation then refuses.
  static at::Tensor entry(const Tensors& tensors, size_t i) {
    return i < tensors.size() ? tensors[i] : at::Tensor();
  }

  bool is_inherited() const { return fork_depth() != fork_depth_; }

  template <typename CallOptions, typename Body>
  WorkPtr submit(OpType type, const CallOptions& options, Tensors results, Body body) {
    if (is_inherited())
      throw std::runtime_error("shm: a forked child cannot use its parent's group");
    ++calls_;
    const Timeout timeout = options.timeout > Timeout::zero() ? options.timeout : timeout_.load();
    auto run = [body = std::move(body), rank = static_cast<size_t>(rank_),
                world = static_cast<size_t>(size_), timeout](Transport* transport) {
      if (!transport) throw std::runtime_error("shm: the group has been shut down");
      body(Operations{*transport, rank, world, timeout});
    };
    if constexpr (requires { options.asyncOp; }) {
      if (!options.asyncOp) {
        run(Queue::Turn(*queue_).transport());
        return c10::make_intrusive<DoneWork>(rank_, type, std::move(results));
      }
    }
    auto job = std::make_shared<Collective>(std::move(run), std::move(results));
    queue_->push(job);
    return c10::make_intrusive<QueuedWork>(rank_, type, queue_, std::move(job));
  }

  const std::shared_ptr<Queue> queue_;
  const unsigned fork_depth_ = fork_depth();
  std::atomic<Timeout> timeout_;
  std::atomic<uint64_t> calls_ = 0;
};

Directory directory_in(c10d::Store& store, Timeout timeout) {
  return {
      .set = [&store](const std::string& key, const std::string& value) { store.set(key, value); },
      .get =
          [&store, timeout](const std::string& key) {
            store.wait({key}, timeout);
            return store.get_to_str(key);
          }};
}

NetworkTransport::Swap swap_over(c10::intrusive_ptr<c10d::Backend> gloo) {
  return [gloo = std::move(gloo)](std::span<const Bytes> send, std::span<const Bytes> receive,
                                  Timeout timeout) {
    std::vector<WorkPtr> works;
    const auto start = [&](auto direction, Bytes bytes, int peer) {
      if (bytes.empty()) return;
      Tensors buffer{at::from_blob(bytes.data(), {std::ssize(bytes)}, at::kByte)};
      works.push_back((*gloo.*direction)(buffer, peer, /*tag=*/0));
    };
    for (int distance = 1; distance < gloo->getSize(); ++distance) {
      const int peer = (gloo->getRank() + distance) % gloo->getSize();
      start(&c10d::Backend::recv, receive[peer], peer);
      start(&c10d::Backend::send, send[peer], peer);
    }
    for (const WorkPtr& work : works) work->wait(timeout);
  };
}

}  // namespace
}  // namespace shm

c10::intrusive_ptr<c10d::Backend> make_shm(const c10::intrusive_ptr<c10d::Store>& store, int rank,
                                           int world, std::chrono::milliseconds timeout) {
  if (!store) throw std::invalid_argument("shm needs a store");
  if (rank < 0 || rank >= world) {
    throw std::invalid_argument(fmt::format("rank {} is not in a world of {}", rank, world));
  }
  if (timeout.count() <= 0) throw std::invalid_argument("shm needs a time-out above zero");
  try {
    // A group that is made again finds the keys of the last one in the store.
    const int64_t attempt = store->add(fmt::format("shm/attempts/{}", rank), 1);
    const auto fresh =
        c10::make_intrusive<c10d::PrefixStore>(fmt::format("shm/{}", attempt), store);
    std::unique_ptr<shm::Transport> transport =
        shm::join_on_one_host(shm::directory_in(*fresh, timeout), rank, world, timeout);
    if (!transport) {
      const auto gloo = compat::make_gloo(fresh, rank, world, timeout, "");
      // Or else a rank that exits at once could cut off one that is still connecting.
      gloo->barrier()->wait();
      transport = std::make_unique<shm::NetworkTransport>(shm::swap_over(gloo), rank, world);
    }
    return c10::make_intrusive<shm::Backend>(std::move(transport), rank, world, timeout);
  } catch (const c10::Error& error) {
    throw std::runtime_error(fmt::format("shm cannot start: {}", error.what_without_backtrace()));
  } catch (const std::exception& error) {
    throw std::runtime_error(fmt::format("shm cannot start: {}", error.what()));
  }
}

}  // namespace rankcheck::impl
