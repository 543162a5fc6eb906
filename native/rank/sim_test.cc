// Holds sim to Gloo, and checks what it says of calls that cannot meet.
#include <gmock/gmock.h>
#include <rankcheck/harness/ranks/local_ranks.h>
#include <rankcheck/native/rank/host.h>
#include <rankcheck/native/rank/tensors.h>
#include <rapidcheck/gtest.h>

#include <torch/csrc/distributed/c10d/Backend.hpp>

namespace rankcheck::native {
namespace {

using namespace harness;
using Tensors = std::vector<at::Tensor>;
using Lists = std::vector<Tensors>;

constexpr int kOps = 20;

// One call of a random sequence. The last four ops are ones that Gloo refuses.
struct Step {
  Step(const Json& plan, const BackendPtr& group) : plan(plan), group(group) {}

  at::Tensor values(int64_t rows) {
    const at::Tensor counted =
        at::arange(rows * 2).view({rows, 2}) + (group->getRank() + 2 * made++);
    return (counted % 3 + 1).to(scalar_type_of(dtype_named(plan["dtype"].get<std::string>())));
  }

  Tensors list(int64_t rows) {
    Tensors all;
    for (int rank = 0; rank < group->getSize(); ++rank) all.push_back(values(rows));
    return all;
  }

  void start() {
    const int64_t rows = plan["rows"];
    const int size = group->getSize();
    const int rank = group->getRank();
    const int root = plan["root"].get<int>() % size;
    const c10d::ReduceOp reduce = plan["reduce"].get<c10d::ReduceOp::RedOpType>();
    Tensors in = {values(rows)};
    Lists lists = {list(rows)};
    Lists roots = rank == root ? lists : Lists();
    at::Tensor joined = values(rows * size);
    Ints arriving;
    Ints leaving;
    out = {values(rows)};
    switch (plan["op"].get<int>()) {
      case 0:
        works = {group->allreduce(out, {.reduceOp = reduce})};
        break;
      case 1:
        works = {group->broadcast(out, {.rootRank = root})};
        break;
      case 2:
        works = {group->allgather(lists, in)};
        out = lists[0];
        break;
      case 3:
        works = {group->_allgather_base(joined, in[0])};
        out = {joined};
        break;
      case 4:
        works = {group->reduce_scatter(out, lists, {.reduceOp = reduce})};
        break;
      case 5:
        works = {group->_reduce_scatter_base(out[0], joined, {.reduceOp = reduce})};
        break;
      case 6:
        out = list(rows);
        works = {group->alltoall(out, lists[0])};
        break;
      case 7:
        for (int other = 0; other < size; ++other) {
          leaving.push_back((rank + 2 * other + rows) % 3);
          arriving.push_back((other + 2 * rank + rows) % 3);
        }
        joined = values(std::reduce(leaving.begin(), leaving.end()));
        out = {values(std::reduce(arriving.begin(), arriving.end()))};
        works = {group->alltoall_base(out[0], joined, arriving, leaving)};
        break;
      case 8:
        works = {group->reduce(out, {.reduceOp = reduce, .rootRank = root})};
        if (rank != root) out.clear();  // Gloo leaves anything there.
        break;
      case 9:
        works = {group->gather(roots, in, {.rootRank = root})};
        out = lists[0];
        break;
      case 10:
        works = {group->scatter(out, roots, {.rootRank = root})};
        break;
      case 11:
        if (size == 1) break;
        works = {group->send(in, (rank + 1) % size, root),
                 group->recv(out, (rank + size - 1) % size, root)};
        break;
      case 12:
        works = {group->barrier()};
        break;
      case 13:
        out = {values(rows), values(rows + 1)};
        works = {group->allreduce_coalesced(out, {{.reduceOp = reduce}})};
        break;
      case 14:
        out = {values(rows).to(at::kInt)};
        works = {group->allreduce(
            out, {.reduceOp = root % 2 == 0 ? c10d::ReduceOp::BXOR : c10d::ReduceOp::BAND})};
        break;
      case 15:  // A receive may be larger than its message.
        if (size == 1) break;
        out = {values(rows + 1)};
        works = {group->send(in, (rank + 1) % size, root),
                 group->recv(out, (rank + size - 1) % size, root)};
        break;
      case 16:
        group->send(in, rank, 0)->wait();
        break;
      case 17:
        joined = values(size).view({size, 1, 2});
        in = {values(1)};
        group->_allgather_base(joined, in[0])->wait();
        break;
      case 18:
        lists[0][0] = values(rows + 1);
        group->allgather(lists, in)->wait();
        break;
      default:
        joined = values(2 * size).select(1, 0);
        out = {joined.clone(at::MemoryFormat::Contiguous)};
        group->alltoall_base(out[0], joined, arriving, leaving)->wait();
    }
  }

  void finish() {
    for (const auto& work : std::exchange(works, {})) work->wait();
  }

  const Json& plan;
  const BackendPtr& group;
  int made = 0;
  Tensors out;
  std::vector<c10::intrusive_ptr<c10d::Work>> works;
};

Json run_sequence(const Json& task, const Rank& rank) {
  std::list<Step> steps;
  Json seen = Json::array();
  for (const Json& plan : task["steps"]) {
    const BackendPtr& group = rank.group(plan["members"]);
    if (!group) continue;
    try {
      steps.emplace_back(plan, group).start();
      if (!plan["async"].get<bool>()) steps.back().finish();
    } catch (const std::exception&) {
      seen.push_back("refused");
      steps.pop_back();
    }
  }
  for (Step& step : steps) {
    step.finish();
    for (const at::Tensor& tensor : step.out) seen.push_back(with_data(to_array(tensor)));
  }
  return seen;
}

Json arbitrary_step(int world) {
  const auto any = [](int below) { return *rc::gen::resize(100, rc::gen::inRange(0, below)); };
  const std::string dtype = dtype_names()[any(8)];
  const auto reduce = *rc::gen::element(c10d::ReduceOp::SUM, c10d::ReduceOp::MAX,
                                        c10d::ReduceOp::MIN, c10d::ReduceOp::PRODUCT);
  return {{"op", any(kOps)},
          {"rows", any(4)},
          {"dtype", dtype},
          {"root", any(world)},
          {"reduce", reduce},
          {"async", any(2) == 0},
          {"members", world > 2 && any(3) == 0 ? Ints{1, world - 1} : Ints()}};
}

RC_GTEST_PROP(Sim, GivesWhatGlooGives, ()) {
  static LocalRanks ranks(in_this_process("sequence", {.drive = run_sequence}), 60);
  const int world = *rc::gen::resize(100, rc::gen::inRange(1, 5));
  Json task = {{"steps", Json::array()}};
  for (int step = 0; step < 6; ++step) task["steps"].push_back(arbitrary_step(world));
  RC_LOG() << to_text(task);
  const Job job{.tasks = std::vector<Json>(world, task)};
  const harness::Run simulated = ranks.run(job, Mode::kSim, {.timeout = 60});
  const harness::Run real = ranks.run(job, Mode::kReal, {.timeout = 60});
  RC_ASSERT(simulated.unmodelled.empty() && !simulated.mismatch);
  for (int rank = 0; rank < world; ++rank) {
    RC_ASSERT(real.ranks[rank].detail.empty());
    RC_ASSERT(real.ranks[rank].result.is_array());
    RC_ASSERT(to_text(simulated.ranks[rank].result) == to_text(real.ranks[rank].result));
  }
}

harness::Run simulate(const std::function<void(c10d::Backend&, const Rank&)>& body, int world = 2) {
  const Subject subject = in_this_process("calls", {.drive = [&](const Json&, const Rank& rank) {
                                            body(*rank.group({}), rank);
                                            return Json();
                                          }});
  return LocalRanks(subject, 60)
      .run({.tasks = std::vector<Json>(world)}, Mode::kSim, {.timeout = 600});
}

std::optional<Mismatch::Sort> mismatch_of(const std::function<void(c10d::Backend&, int)>& body) {
  const auto run =
      simulate([&](c10d::Backend& group, const Rank& rank) { body(group, rank.rank); });
  return run.mismatch ? std::optional(run.mismatch->sort) : std::nullopt;
}

void reduce(c10d::Backend& group, const at::Tensor& tensor,
            c10d::ReduceOp op = c10d::ReduceOp::SUM) {
  Tensors buffer = {tensor};
  group.allreduce(buffer, {.reduceOp = std::move(op)})->wait();
}

TEST(Sim, KnowsWhyCallsCannotMeet) {
  using c10d::Backend;
  EXPECT_EQ(mismatch_of([](Backend& group, int) { reduce(group, at::ones(1)); }), std::nullopt);
  EXPECT_EQ(mismatch_of([](Backend& group, int rank) { reduce(group, at::ones(1 + rank)); }),
            Mismatch::kSize);
  EXPECT_EQ(mismatch_of([](Backend& group, int rank) {
              reduce(group, at::ones(1, rank ? at::kInt : at::kFloat));
            }),
            Mismatch::kDtype);
  EXPECT_EQ(mismatch_of([](Backend& group, int rank) {
              reduce(group, at::ones(1), rank ? c10d::ReduceOp::MAX : c10d::ReduceOp::SUM);
            }),
            Mismatch::kReduce);
  EXPECT_EQ(mismatch_of([](Backend& group, int rank) {
              if (rank == 0) group.barrier()->wait();
              reduce(group, at::ones(1));
            }),
            Mismatch::kOp);
  EXPECT_EQ(mismatch_of([](Backend& group, int rank) {
              if (rank == 0) group.barrier()->wait();
            }),
            Mismatch::kAbsent);
  EXPECT_EQ(mismatch_of([](Backend& group, int rank) {
              Tensors buffer = {at::ones(1)};
              group.broadcast(buffer, {.rootRank = rank})->wait();
            }),
            Mismatch::kRoot);
  EXPECT_EQ(mismatch_of([](Backend& group, int rank) {
              Tensors buffer = {at::ones(1)};
              group.send(buffer, 1 - rank, 0)->wait();
            }),
            Mismatch::kCycle);
  EXPECT_EQ(mismatch_of([](Backend& group, int rank) {
              Tensors buffer = {at::ones(1)};
              group.send(buffer, 1 - rank, 0);
              group.recv(buffer, 1 - rank, 0)->wait();
            }),
            Mismatch::kRule);
  EXPECT_EQ(mismatch_of([](Backend& group, int rank) {
              Tensors buffer = {at::ones(1)};
              const auto work = rank == 0 ? group.send(buffer, 1, 0) : group.recv(buffer, 0, 0);
              work->wait();
              work->wait();
            }),
            Mismatch::kRule);
}

TEST(Sim, KnowsCallsOnDifferentGroupsApart) {
  const auto run = simulate(
      [](c10d::Backend& world, const Rank& rank) {
        const BackendPtr& pair = rank.group({0, 1});
        (rank.rank == 0 ? *pair : world).barrier()->wait();
      },
      3);
  ASSERT_TRUE(run.mismatch);
  EXPECT_EQ(run.ranks[0].detail, "barrier(group [0, 1])");
}

TEST(Sim, PoisonsAnAsyncResultUntilItIsPolled) {
  const auto run = simulate([](c10d::Backend& group, const Rank&) {
    Tensors buffer = {at::ones(1)};
    const auto work = group.allreduce(buffer);
    TORCH_CHECK(buffer[0].isnan().item<bool>());
    while (!work->isCompleted()) {
    }
    TORCH_CHECK(buffer[0].item<float>() == 2);
  });
  EXPECT_EQ(run.ranks[0].ending, Ending::kReturned) << run.ranks[0].detail;
}

TEST(Sim, NeverGuesses) {
  const auto run = simulate([](c10d::Backend& group, const Rank&) {
    reduce(group, at::full(1, NAN), c10d::ReduceOp::MAX);
  });
  EXPECT_EQ(run.unmodelled, "max of a NaN");
}

TEST(Sim, RunsAThousandRanks) {
  const auto run = simulate(
      [](c10d::Backend& group, const Rank&) {
        const at::Tensor count = at::ones(1);
        reduce(group, count);
        TORCH_CHECK(count.item<float>() == 1024);
      },
      1024);
  EXPECT_EQ(std::ranges::count(run.ranks, Ending::kReturned, &RankRecord::ending), 1024);
}

}  // namespace
}  // namespace rankcheck::native
