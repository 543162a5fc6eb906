// Ranks are threads on one mapping here, so that ThreadSanitizer sees all that they share. Nothing
// in this file or in what it tests needs libtorch; the target shm_tsan builds them on their own.
#include <gmock/gmock.h>
#include <rankcheck/impl/shm/memory_transport.h>
#include <rankcheck/impl/shm/queue.h>

#include <barrier>
#include <functional>
#include <random>

namespace rankcheck::impl::shm {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;
using testing::ThrowsMessage;
using Buffer = std::vector<std::byte>;
using Owned = std::unique_ptr<Transport>;

constexpr Timeout kPatience = 2min;

void on_ranks(size_t world, const std::function<void(size_t rank, Owned)>& body) {
  const size_t bytes = Channel::segment_bytes(world);
  const auto segment = std::make_shared<Segment>(allocate_shared(bytes), bytes);
  std::barrier seated(static_cast<std::ptrdiff_t>(world));
  std::vector<std::jthread> ranks;
  for (size_t rank = 0; rank < world; ++rank) {
    ranks.emplace_back([&, rank] {
      Owned transport = std::make_unique<MemoryTransport>(segment, rank, world);
      seated.arrive_and_wait();
      EXPECT_NO_THROW(body(rank, std::move(transport)));
    });
  }
}

void xor_kernel(std::span<const std::byte* const> sources, std::byte* result, size_t bytes) {
  for (size_t i = 0; i < bytes; ++i) {
    std::byte total{};
    for (const std::byte* source : sources) total ^= source[i];
    result[i] = total;
  }
}

// Differs by call, rank and position, so that stale or misplaced bytes show.
Buffer contents(size_t call, size_t rank, size_t bytes) {
  Buffer buffer(bytes);
  for (size_t i = 0; i < bytes; ++i) buffer[i] = std::byte((call * 31 + i % 251) * (2 * rank + 1));
  return buffer;
}

Call barrier(size_t world) {
  return {.send = std::vector<Bytes>(world), .receive = std::vector<Bytes>(world)};
}

void check_all_reduce(Transport& transport, size_t rank, size_t world, size_t id, size_t bytes) {
  Buffer mine = contents(id, rank, bytes);
  const std::vector<Bytes> all(world, mine);
  transport.run({{.op = Op::kAllReduce}, all, all, xor_kernel}, kPatience);
  Buffer due(bytes);
  for (size_t from = 0; from < world; ++from) {
    std::ranges::transform(due, contents(id, from, bytes), due.begin(), std::bit_xor());
  }
  EXPECT_TRUE(mine == due) << "all_reduce " << id;
}

// Rank r sends r * bytes to each, so rank 0 sends nothing.
void check_move(Op op, Transport& transport, size_t rank, size_t world, size_t id, size_t bytes) {
  const auto piece = [&](size_t from, size_t to) {
    return contents(op == Op::kAllToAll ? id + to : id, from, from * bytes);
  };
  std::vector<Buffer> sent;
  std::vector<Buffer> received;
  for (size_t peer = 0; peer < world; ++peer) {
    sent.push_back(piece(rank, peer));
    received.emplace_back(peer * bytes);
  }
  transport.run({{.op = op}, {sent.begin(), sent.end()}, {received.begin(), received.end()}},
                kPatience);
  for (size_t from = 0; from < world; ++from) {
    EXPECT_TRUE(received[from] == piece(from, rank)) << name(op) << ' ' << id;
  }
}

TEST(Synchronisation, CallsOfEverySizeWithRanksThatDawdle) {
  for (const size_t world : {1, 2, 3, 5}) {
    on_ranks(world, [&](size_t rank, Owned transport) {
      std::mt19937 shared(world);
      std::mt19937 own(rank);
      for (size_t id = 0; id < 150; ++id) {
        if (own() % 8 == 0) std::this_thread::sleep_for(own() % 300 * 1us);
        const size_t bytes = id % 50 < 3 ? 530'000 + shared() % 1000 : shared() % 200;
        if (id % 3 == 0) {
          check_all_reduce(*transport, rank, world, id, bytes);
        } else {
          const Op op = id % 3 == 1 ? Op::kAllGather : Op::kAllToAll;
          check_move(op, *transport, rank, world, id, bytes / std::max<size_t>(world - 1, 1));
        }
      }
    });
  }
}

TEST(Synchronisation, RanksStayInStepAfterADisagreement) {
  on_ranks(3, [](size_t rank, Owned transport) {
    for (size_t id = 0; id < 20; ++id) {
      const size_t bytes = rank == id % 3 ? 20'000 : 8;
      EXPECT_THROW(check_all_reduce(*transport, rank, 3, id, bytes), Disagreement);
      check_all_reduce(*transport, rank, 3, id, 100);
    }
  });
}

TEST(Synchronisation, ARankThatLeavesIsNamed) {
  on_ranks(3, [](size_t rank, Owned transport) {
    transport->run(barrier(3), kPatience);
    if (rank == 1) return;
    EXPECT_THAT([&] { transport->run(barrier(3), kPatience); },
                ThrowsMessage<std::runtime_error>(HasSubstr("rank 1 has left")));
  });
}

TEST(Synchronisation, ASilentRankTimesOutAndAnAbortEndsAWait) {
  std::barrier over(2);
  for (const bool aborts : {false, true}) {
    on_ranks(2, [&](size_t rank, Owned transport) {
      if (rank == 0) {
        const std::jthread other([&] {
          if (aborts) transport->abort();
        });
        EXPECT_THAT([&] { transport->run(barrier(2), aborts ? kPatience : 1ms); },
                    ThrowsMessage<std::runtime_error>(
                        HasSubstr(aborts ? "rank 0 aborted" : "timed out waiting for rank 1")));
      }
      over.arrive_and_wait();
      EXPECT_THROW(transport->run(barrier(2), kPatience), std::runtime_error);
    });
  }
}

struct AllReduceJob final : Job {
  explicit AllReduceJob(std::function<void(Transport&)> body) : body(std::move(body)) {}
  void run(Transport* transport) noexcept override { EXPECT_NO_THROW(body(*transport)); }
  void announce() noexcept override { announced.set_value(); }

  std::function<void(Transport&)> body;
  std::promise<void> announced;
};

// Each rank mixes the ways to run and to await a call differently; the order must hold anyway.
TEST(Synchronisation, AQueueKeepsTheOrderOfCalls) {
  on_ranks(2, [](size_t rank, Owned transport) {
    const auto queue = std::make_shared<Queue>(std::move(transport));
    std::mt19937 dice(rank);
    size_t next = 0;
    for (size_t id = 0; id < 400; ++id) {
      const auto job = std::make_shared<AllReduceJob>([&, id](Transport& transport) {
        EXPECT_EQ(next++, id);
        check_all_reduce(transport, rank, 2, id, 64);
      });
      const std::future<void> announced = job->announced.get_future();
      const size_t way = dice() % 6;
      if (way == 0) {
        job->run(Queue::Turn(*queue).transport());
        continue;
      }
      queue->push(job);
      if (way == 1) queue->wait(*job);
      if (way == 2) queue->wait(*job, kPatience);
      if (way == 3) announced.wait();
      if (way <= 3) {
        EXPECT_EQ(next, id + 1);
      }
    }
    queue->close();
    EXPECT_EQ(next, 400U);
    EXPECT_EQ(Queue::Turn(*queue).transport(), nullptr);
  });
}

}  // namespace
}  // namespace rankcheck::impl::shm
