#include <fmt/format.h>
#include <rankcheck/properties/loader/parts.h>

namespace rankcheck::properties::loader {
namespace {

using sampler::Pass;

constexpr const char* kInOrder =
    "it yields its samples in order, and takes no `shuffle`; let it shuffle to check it";

Outcome equal_lengths(const Facts& f) {
  if (!f.own_terms.has_equal_lengths)
    return Outcome::inapplicable("the contract says lengths=any; leave that out to check it");
  // A remainder gives a rank an item more for each worker. More than that is another fault.
  Outcome outcome = sampler::equal_lengths(f.epochs, std::max<int64_t>(1, f.workers));
  const bool is_lopsided = outcome.state == Outcome::kBroken;
  if (!is_lopsided) outcome = sampler::equal_lengths(f.epochs, 0);
  outcome.tag = is_lopsided ? "lopsided" : "";
  if (outcome.state == Outcome::kBroken)
    outcome.message +=
        "\n" + f.scope.contract.hint("lengths may differ, as under DDP's join", "lengths", "any");
  return outcome;
}

Outcome len_matches(const Facts& f) {
  Outcome outcome = sampler::len_matches(f.epochs);
  if (outcome.state == Outcome::kBroken && f.own_terms.is_stream && f.workers > 1 &&
      f.batch_size > 1)
    outcome.message +=
        "\nEach worker has a last batch of its own, which a DataLoader's len() does not count.";
  return outcome;
}

// A loader for evaluation has a set_epoch too, if its sampler or its dataset has one.
bool never_shuffles(const Facts& f) {
  if (!f.terms.loop.shuffles) return false;  // The contract is then the reason for the skip.
  if (f.scope.takes("shuffle") || f.scope.described("given").contains("shuffle")) return false;
  // Padding starts the order again.
  const auto ascends = [&](const Ints& indices) {
    const auto padding = std::min(std::ssize(indices), f.may_repeat > 0 ? f.batch_size : 0);
    return std::is_sorted(indices.begin(), indices.end() - padding);
  };
  for (const sampler::Epoch& epoch : f.epochs.run()) {
    for (const Pass& pass : epoch.ranks) {
      if (ascends(pass.indices)) continue;
      if (pass.worker_count == 0) return false;
      for (int64_t worker = 0; worker < pass.worker_count; ++worker) {
        if (!ascends(pass.read_by(worker))) return false;
      }
    }
  }
  return true;
}

// A stream may shuffle no more than each reader's shards.
Outcome reshuffles(const Facts& f) {
  if (!f.c.shuffle) return keeps_one_order(f.epochs);
  if (never_shuffles(f)) return Outcome::inapplicable(kInOrder);
  const int64_t workers = f.own_terms.is_stream ? std::max<int64_t>(1, f.workers) : 1;
  int64_t freedom = f.steps() / workers;
  if (const Ints& sizes = f.loader.shard_sizes; !sizes.empty())
    freedom = std::min(
        freedom, f.loader.shards() / (f.c.plan.world * workers) - std::ranges::count(sizes, 0));
  return sampler::reshuffles(f.epochs, freedom);
}

// If it shuffles no more than that, the end of a shard may always be the remainder.
Outcome no_starvation(const Facts& f) {
  if (f.own_terms.shuffles_only_shards)
    return Outcome::inapplicable("the contract says shuffles=shards; leave that out to check it");
  if (!f.c.shuffle) return sampler::not_shuffled(f.epochs);
  if (never_shuffles(f)) return Outcome::inapplicable(kInOrder);
  Outcome outcome = sampler::no_starvation(f.epochs, std::vector<int32_t>(f.c.size));
  if (outcome.state == Outcome::kBroken && !f.loader.shard_sizes.empty()) {
    outcome.message +=
        "\n" +
        f.scope.contract.hint("it shuffles only whole shards, and the end of one may never come",
                              "shuffles", "shards");
  }
  return outcome;
}

// One with no promise has the sampler's.
constexpr harness::Property<Facts> kOwn[] = {
    {"equal-lengths", "Every rank yields as many items, unless lengths=any.", equal_lengths},
    {"len-matches", nullptr, len_matches},
    {"reshuffles", nullptr, reshuffles},
    {"no-starvation", nullptr, no_starvation},
    {"resumes", "A fresh instance, given the epoch and a saved state, goes on as `resume` says.",
     resumes},
};

const harness::Property<Facts>* own_rule(std::string_view name) {
  const auto* found = std::ranges::find(kOwn, name, &harness::Property<Facts>::name);
  return found == std::end(kOwn) ? nullptr : found;
}

}  // namespace

std::vector<harness::PropertyInfo> list_properties() {
  auto all = harness::list_properties(sampler::sharded_properties());
  for (harness::PropertyInfo& each : all) {
    const auto* own = own_rule(each.name);
    if (own != nullptr && own->promise != nullptr) each.promise = own->promise;
  }
  all.push_back(
      {"fresh-randomness", "The items' `noise` does not repeat between ranks, workers or epochs."});
  return all;
}

std::vector<Outcome> judge(const Facts& facts) {
  std::vector<Outcome> outcomes;
  for (const auto& shared : sampler::sharded_properties()) {
    const auto* own = own_rule(shared.name);
    outcomes.push_back(own != nullptr ? own->check(facts) : shared.check(facts));
  }
  outcomes.push_back(fresh_randomness(facts));
  return outcomes;
}

Names account_for_epoch(const Facts& f) {
  Names lines = sampler::count_remainder(f, f.loader.describe());
  if (lines.empty()) return lines;
  const sampler::Epoch& epoch = f.epochs.all[0];
  std::map<int64_t, Ints> ranks;  // by how many items they yield
  for (int64_t rank = 0; rank < f.c.plan.world; ++rank)
    ranks[epoch.ranks[rank].items()].push_back(rank);
  for (const auto& [items, those] : ranks) {
    if (ranks.size() == 1) break;
    lines[0] += fmt::format("\n  {} on {} {}",
                            std::ranges::max(epoch.ranks, {}, &Pass::items).counted(items),
                            those.size() == 1 ? "rank" : "ranks", sampler::brief(those));
  }
  const sampler::Census census(epoch, f.c.size);
  if (census.repeats > 0) lines[0] += "\n  padded: " + sampler::brief(census.repeated);
  if (!census.lost.empty()) lines[0] += "\n  lost: " + sampler::brief(census.lost);
  return lines;
}

}  // namespace rankcheck::properties::loader
