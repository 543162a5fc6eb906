#include <rankcheck/properties/script/course.h>
#include <rankcheck/properties/script/shards.h>

namespace rankcheck::properties::script {
namespace {

// Each rank may go through the whole set in an order of its own, or draw a sample of it.
bool are_shards(const Evaluation& a, const Evaluation& b) {
  const auto is_whole = [](const Evaluation& each) {
    return each.pass && each.pass->start.shuffles && each.pass->start.share.empty() &&
           each.pass->drawn >= each.pass->start.size;
  };
  const auto is_sample = [](const Evaluation& each) { return !each.pass && each.draws; };
  return a.first_batch() && b.first_batch() && a.first_batch() != b.first_batch() && !is_whole(a) &&
         !is_sample(a);
}

}  // namespace

const Evaluation& Sharded::other() const {
  const auto found = std::ranges::find_if(ranks.rbegin(), ranks.rend(), [&](const auto& each) {
    return are_shards(own(), *each.second);
  });
  return found == ranks.rend() ? own() : *found->second;
}

int64_t Sharded::padding() const {
  // Ranks that hold parts of one model share their batches.
  std::map<Digest, int64_t> drawn;
  for (const auto& [rank, each] : ranks)
    drawn[each->first_batch()] = each->pass ? each->pass->drawn : 0;
  const int64_t size = own().pass ? own().pass->start.size.value_or(0) : 0;
  int64_t extra = -size;
  for (const auto& [batch, count] : drawn) extra += count;
  return size > 0 && own().pass->drawn < size ? std::max<int64_t>(extra, 0) : 0;
}

std::vector<Sharded> sharded_in(const History& history) {
  const auto& ranks = history.get<Evaluations>().ranks;
  const bool has_trained = std::ranges::any_of(Courses::in(history), &Course::has_trained);
  std::vector<Sharded> found;
  for (const Evaluation& own : ranks[0]) {
    if (has_trained && !own.start.is_resting && own.forwards() < kLeastForwards) continue;
    Sharded all;
    for (int64_t rank = 0; rank < std::ssize(ranks); ++rank) {
      for (const Evaluation& each : ranks[rank]) {
        if (std::tie(each.steps, each.nth) == std::tie(own.steps, own.nth)) all.ranks[rank] = &each;
      }
    }
    if (&all.other() != &own) found.push_back(std::move(all));
  }
  return found;
}

}  // namespace rankcheck::properties::script
