// One rank of the shm benchmark. collectives.py starts them.
#include <rankcheck/impl/shm.h>

#include <torch/csrc/distributed/c10d/FileStore.hpp>

#include "timing.h"

namespace rankcheck::bench {
namespace {

at::Tensor as_tensor(Floats floats) { return at::from_blob(floats.data(), {std::ssize(floats)}); }

// A blocking call, as MPI's are.
template <typename Options>
Options blocking() {
  Options options;
  options.asyncOp = false;
  return options;
}

Call bind(c10d::Backend& group, Collective collective, at::Tensor input, at::Tensor output) {
  if (collective == kAllGather) {
    return [=, &group, options = blocking<c10d::AllgatherOptions>()]() mutable {
      group._allgather_base(output, input, options)->wait();
    };
  }
  if (collective == kAllReduce) {
    return [&group, buffer = std::vector{output},
            options = blocking<c10d::AllreduceOptions>()]() mutable {
      group.allreduce(buffer, options)->wait();
    };
  }
  if (collective == kReduceScatter) {
    return [=, &group, options = blocking<c10d::ReduceScatterOptions>()]() mutable {
      group._reduce_scatter_base(output, input, options)->wait();
    };
  }
  return [=, &group, options = blocking<c10d::AllToAllOptions>()]() mutable {
    std::vector<int64_t> even;
    group.alltoall_base(output, input, even, even, options)->wait();
  };
}

void run(std::span<char*> arguments) {
  const int rank = std::stoi(arguments[0]);
  const int world = 2;
  cpu_set_t core{};
  CPU_SET(std::stoi(arguments[1]), &core);
  if (sched_setaffinity(0, sizeof core, &core) != 0) throw std::invalid_argument("no such core");
  const auto store =
      c10::make_intrusive<c10d::FileStore>(arguments[2] + std::string("/store"), world);
  const auto group = impl::make_shm(store, rank, world, std::chrono::seconds(60));
  const auto max = [&](double value) {
    std::vector buffer{at::from_blob(&value, {1}, at::kDouble)};
    auto options = blocking<c10d::AllreduceOptions>();
    options.reduceOp = c10d::ReduceOp::MAX;
    group->allreduce(buffer, options)->wait();
    return value;
  };
  const Peer peer{.name = "shm",
                  .rank = static_cast<size_t>(rank),
                  .world = static_cast<size_t>(world),
                  .bind =
                      [&](Collective collective, Floats input, Floats output) {
                        return bind(*group, collective, as_tensor(input), as_tensor(output));
                      },
                  .max = max};
  measure(peer, arguments.subspan(2));
}

}  // namespace
}  // namespace rankcheck::bench

int main(int argc, char** argv) try {
  if (argc < 6) throw std::invalid_argument("expected RANK CORE FOLDER SECONDS BYTES...");
  rankcheck::bench::run({argv + 1, argv + argc});
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s: %s\n", argv[0], error.what());
  return 1;
}
