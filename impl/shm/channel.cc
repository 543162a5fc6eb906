#include <rankcheck/impl/shm/channel.h>

#include <fmt/format.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <climits>

namespace rankcheck::impl::shm {

enum class Channel::Cause : uint8_t { kNone, kDied, kLeft, kSilent, kAborted };

// A segment is one Board, a Seat for each rank, and two slots for each rank. A slot is the number
// of the round in which it was last published, a note, and data.
struct alignas(128) Channel::Board {
  // 1 while a rank may be asleep in a round of that parity. With a single bell, a rank that went
  // to sleep in the next round could set it again under one that is just dozing off in this.
  std::array<std::atomic<uint32_t>, 2> bells;
  // The first failure: its Cause, and above that the rank to blame.
  std::atomic<uint32_t> failure;
};

struct alignas(128) Channel::Seat {
  pthread_mutex_t presence;
  std::atomic<bool> left;
  std::atomic<int> last_cpu;
  cpu_set_t cpus;
};

namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// Longer than waking a rank takes, or two ranks would keep putting each other to sleep.
constexpr auto kSpinTime = 100us;
// How often a sleeping rank looks for dead ones.
constexpr auto kWatchInterval = 50ms;
constexpr size_t kPage = 4096;

size_t round_up(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }
size_t data_offset(size_t world) { return round_up(sizeof(uint64_t) + note_bytes(world), 128); }
size_t slot_capacity(size_t world) { return std::max<size_t>(512 << 10, world * kPage); }

std::atomic_ref<uint64_t> round_of(std::byte* slot) {
  return std::atomic_ref(*reinterpret_cast<uint64_t*>(slot));
}

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

// std::atomic::wait has no time-out, and doesn't reach across processes.
void await_bell(std::atomic<uint32_t>& bell, std::chrono::nanoseconds at_most) {
  const timespec limit{.tv_sec = 0, .tv_nsec = at_most.count()};
  syscall(SYS_futex, &bell, FUTEX_WAIT, 1, &limit, nullptr, 0);
}

void ring(std::atomic<uint32_t>& bell) {
  if (bell.load() != 0 && bell.exchange(0) != 0) {
    syscall(SYS_futex, &bell, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0);
  }
}

}  // namespace

size_t Channel::segment_bytes(size_t world) {
  const size_t each = sizeof(Seat) + 2 * (data_offset(world) + slot_capacity(world));
  return round_up(sizeof(Board) + world * each, kPage);
}

Channel::Channel(std::shared_ptr<Segment> segment, size_t rank, size_t world)
    : segment_(std::move(segment)),
      rank_(rank),
      world_(world),
      data_offset_(data_offset(world)),
      capacity_(slot_capacity(world)),
      board_(reinterpret_cast<Board*>(segment_->data())),
      seats_(reinterpret_cast<Seat*>(board_ + 1)),
      slots_(reinterpret_cast<std::byte*>(seats_ + world)),
      presence_(seats_[rank].presence) {
  sched_getaffinity(0, sizeof(cpu_set_t), &seats_[rank].cpus);
}

Channel::~Channel() { seats_[rank_].left = true; }

void Channel::meet(Timeout timeout) {
  ++round_;
  awaited_ = 0;
  // Sequentially consistent, like the bell: either a sleeper sees this round complete, or the
  // rank that completes it sees the sleeper's bell.
  round_of(slot(rank_, round_)).store(round_);
  if (!all_arrived() && !spin()) sleep(timeout);
  // Written only on a change, so that it stays in the others' caches.
  std::atomic<int>& last_cpu = seats_[rank_].last_cpu;
  if (const int cpu = sched_getcpu(); cpu != last_cpu) last_cpu = cpu;
  ring(board_->bells[round_ % 2]);
  if (round_ == 1) spins_ = has_a_cpu_for_each_rank();
}

bool Channel::all_arrived() {
  while (awaited_ < world_ && round_of(slot(awaited_, round_)).load() == round_) ++awaited_;
  return awaited_ == world_;
}

bool Channel::spin() {
  // On a busy host the awaited rank may be queued behind this one.
  if (!spins_ || seats_[awaited_].last_cpu == sched_getcpu()) return false;
  const Clock::time_point end = Clock::now() + kSpinTime;
  do {
    for (int i = 0; i < 64; ++i) {
      if (all_arrived()) return true;
      relax();
    }
  } while (Clock::now() < end);
  return false;
}

void Channel::sleep(Timeout timeout) {
  std::atomic<uint32_t>& bell = board_->bells[round_ % 2];
  const Clock::time_point start = Clock::now();
  for (Clock::time_point next_watch = start + kWatchInterval;;) {
    bell.store(1);
    if (all_arrived()) return;
    require_intact();
    await_bell(bell, kWatchInterval);
    if (all_arrived()) return;

    const Clock::time_point now = Clock::now();
    if (now < next_watch) continue;
    next_watch = now + kWatchInterval;
    for (size_t rank = 0; rank < world_; ++rank) {
      // In this order: a rank may well leave once the round is complete.
      if (Presence::is_gone(seats_[rank].presence) && !all_arrived()) {
        break_group(seats_[rank].left ? Cause::kLeft : Cause::kDied, rank);
      }
    }
    if (std::chrono::duration_cast<Timeout>(now - start) >= timeout && !all_arrived()) {
      break_group(Cause::kSilent, awaited_);
    }
  }
}

void Channel::break_group(Cause cause, size_t culprit) {
  uint32_t none = 0;
  board_->failure.compare_exchange_strong(none, static_cast<uint32_t>(cause) | culprit << 8);
  for (std::atomic<uint32_t>& bell : board_->bells) ring(bell);
}

void Channel::abort() { break_group(Cause::kAborted, rank_); }

void Channel::require_intact() const {
  const uint32_t failure = board_->failure.load();
  if (failure == 0) return;
  constexpr std::array kCauses{"", "rank {} has died or exited", "rank {} has left the group",
                               "timed out waiting for rank {}", "rank {} aborted the group"};
  throw std::runtime_error(fmt::format(fmt::runtime(kCauses.at(failure & 0xff)), failure >> 8));
}

// Otherwise a spinning rank only keeps the one that it waits for from running.
bool Channel::has_a_cpu_for_each_rank() const {
  cpu_set_t all{};
  for (size_t rank = 0; rank < world_; ++rank) CPU_OR(&all, &all, &seats_[rank].cpus);
  return static_cast<size_t>(CPU_COUNT(&all)) >= world_;
}

}  // namespace rankcheck::impl::shm
