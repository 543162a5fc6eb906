#include <rankcheck/reference/samplers.h>
#include <rankcheck/reference/torch_generator.h>

#include <fmt/format.h>
#include <rankcheck/reference/shuffles.h>

#include <algorithm>
#include <deque>
#include <map>
#include <numeric>
#include <stdexcept>

namespace rankcheck::reference {
namespace {

using Indices = std::vector<int64_t>;

void insist(bool holds, const std::string& otherwise) {
  if (!holds) throw std::invalid_argument(otherwise);
}

void require_rank(int64_t rank, int64_t world) {
  insist(0 <= rank && rank < world, fmt::format("a world of {} has no rank {}", world, rank));
}

Indices every_nth(const Indices& all, int64_t first, int64_t step) {
  Indices some;
  for (int64_t i = first; i < std::ssize(all); i += step) some.push_back(all[i]);
  return some;
}

// Each group's samples, with the groups in order of first appearance.
std::vector<Indices> group_by_label(const Indices& labels) {
  std::map<int64_t, size_t> numbers;
  std::vector<Indices> groups;
  for (int64_t sample = 0; sample < std::ssize(labels); ++sample) {
    const auto [entry, is_new] = numbers.emplace(labels[sample], groups.size());
    if (is_new) groups.emplace_back();
    groups[entry->second].push_back(sample);
  }
  return groups;
}

// The group that each slot of a batch is drawn from.
Indices slots(int64_t batch, int64_t batch_size, int64_t groups) {
  Indices slots;
  for (int64_t group = 0; group < groups; ++group) {
    slots.insert(slots.end(), batch_size / groups, group);
  }
  const int64_t leftover = batch_size % groups;
  for (int64_t i = 0; i < leftover; ++i) slots.push_back((batch * leftover + i) % groups);
  std::ranges::sort(slots);
  return slots;
}

int64_t count_batches(const Stratification& s, Indices undrawn) {
  const bool oversample = s.strategy == "oversample";
  if (s.ignite_length) {
    const int64_t each = s.batch_size / std::ssize(undrawn);
    return oversample ? (std::ranges::max(undrawn) + each - 1) / each
                      : std::max<int64_t>(1, std::ranges::min(undrawn) / each);
  }
  for (int64_t batch = 0;; ++batch) {
    for (const int64_t group : slots(batch, s.batch_size, std::ssize(undrawn))) --undrawn[group];
    if (oversample && std::ranges::max(undrawn) <= 0) return batch + 1;
    if (!oversample && std::ranges::min(undrawn) < 0) return std::max<int64_t>(1, batch);
  }
}

}  // namespace

Indices sharded_indices(const Sharding& s, int64_t rank) {
  insist(s.size >= 0, "the size is negative");
  insist(0 <= s.start && s.start <= s.size, "the start is outside the epoch");
  require_rank(rank, s.world);

  Indices order(s.size);
  std::iota(order.begin(), order.end(), 0);
  if (s.shuffle) order = shuffled(s.order, s.size, s.seed, s.epoch);

  Indices dealt(order.begin() + s.start, order.end());
  for (int64_t i = 0; dealt.size() % s.world != 0 && (s.drop_last || s.pad); ++i) {
    if (s.drop_last) {
      dealt.pop_back();
    } else {
      dealt.push_back(order[i % s.size]);
    }
  }
  return every_nth(dealt, rank, s.world);
}

std::vector<Indices> stratified_batches(const Stratification& s, int64_t rank) {
  const std::vector<Indices> groups = group_by_label(s.labels);
  insist(s.strategy == "oversample" || s.strategy == "undersample", "unknown strategy");
  insist(!groups.empty(), "there are no labels");
  insist(s.batch_size >= std::ssize(groups), "a batch is too small to hold every group");
  require_rank(rank, s.world);

  TorchGenerator generator(static_cast<uint64_t>(s.seed) + s.epoch);
  std::vector<Indices> shards;
  Indices shard_sizes;
  for (const Indices& group : groups) {
    insist(std::ssize(group) >= s.world, "a group is too small to reach every rank");
    shards.push_back(every_nth(generator.permuted(group), rank, s.world));
    shards.back().resize(group.size() / s.world);
    shard_sizes.push_back(std::ssize(shards.back()));
  }

  std::vector<std::deque<int64_t>> queues(groups.size());
  std::vector<Indices> batches(count_batches(s, shard_sizes));
  for (int64_t number = 0; number < std::ssize(batches); ++number) {
    Indices batch;
    for (const int64_t group : slots(number, s.batch_size, std::ssize(groups))) {
      if (queues[group].empty()) {
        const Indices refill = generator.permuted(shards[group]);
        queues[group].assign(refill.begin(), refill.end());
      }
      batch.push_back(queues[group].front());
      queues[group].pop_front();
    }
    batches[number] = generator.permuted(batch);
  }
  return batches;
}

}  // namespace rankcheck::reference
