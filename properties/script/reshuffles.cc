#include <fmt/format.h>
#include <rankcheck/properties/script/parts.h>
#include <rankcheck/properties/script/passes.h>

namespace rankcheck::properties::script {
namespace {

using namespace harness;

// An order that is less likely than this does not come twice by chance.
constexpr double kLeastChance = 1e-7;

double chance_of(const Ints& order, const PassBegun& start) {
  // Weights may make any order likely.
  if (start.is_weighted)
    return order.size() >= 32 && std::set(order.begin(), order.end()).size() >= 16 ? 0 : 1;
  double chance = 1;
  int64_t choices = start.choices;
  for (size_t drawn = 0; drawn < order.size() && choices > 1; ++drawn)
    chance /= static_cast<double>(choices--);
  return chance;
}

// A sampler of the script's own need not say so. It counts epochs, and its order is not the data's.
bool does_shuffle(const TrainingPass& pass) {
  return pass.start.shuffles ||
         (pass.start.may_shuffle && pass.start.epoch && !std::ranges::is_sorted(pass.order));
}

// Two passes over a training loader, one after the other, that had the same order.
struct Repeat {
  std::string where;
  int64_t rank;
  int64_t pass;  // the first of the two, from 1
  Ints order;
  bool has_same_epoch;  // by its sampler's count
};

class Orders {
 public:
  explicit Orders(History& history) {
    history.keep<Passes>();
    history.on(this, &Orders::compare);
  }

  // A short order may repeat by chance. It counts if the sampler's epoch stood still, and the order
  // never changed on any rank.
  std::optional<Repeat> repeat() const {
    if (sure_) return sure_;
    for (const auto& [key, loader] : loaders_) {
      if (!loader.has_changed && loader.short_repeat) return loader.short_repeat;
    }
    return std::nullopt;
  }

  int64_t compared = 0;

 private:
  struct Loader {
    std::map<int, TrainingPass> last;  // by rank
    std::optional<Repeat> short_repeat;
    bool has_changed = false;
  };

  void compare(int rank, const TrainingPass& now) {
    Loader& loader = loaders_[now.loader];
    const TrainingPass before = std::exchange(loader.last[rank], now);
    if (now.number == 1 || before.optimizer != now.optimizer || !does_shuffle(now) ||
        (before.start.dataset != now.start.dataset && before.first_batch != now.first_batch)) {
      return;
    }
    ++compared;
    const auto [ours, theirs] = std::ranges::mismatch(now.order, before.order);
    if (ours != now.order.end() && theirs != before.order.end()) {
      loader.has_changed = true;
      return;
    }
    const Repeat found{now.start.where, rank, before.number, Ints(now.order.begin(), ours),
                       now.start.epoch && now.start.epoch == before.start.epoch};
    if (!now.start.shuffles && !found.has_same_epoch) return;
    const auto keep_first = [&](std::optional<Repeat>& kept) {
      if (!kept || std::tie(found.pass, found.rank) < std::tie(kept->pass, kept->rank))
        kept = found;
    };
    const double chance = chance_of(found.order, now.start);
    if (chance < kLeastChance) keep_first(sure_);
    if (chance < 1 && found.has_same_epoch) keep_first(loader.short_repeat);
  }

  std::map<std::string, Loader> loaders_;
  std::optional<Repeat> sure_;
};

Outcome judge_orders(const Trial& trial) {
  const auto& orders = history_of(trial).get<Orders>();
  const auto repeat = orders.repeat();
  if (!repeat && orders.compared > 0) return Outcome::holds();
  if (!repeat) {
    return Outcome::inapplicable(
        "no DataLoader that shuffles was trained on twice; if the script has one, run two epochs");
  }
  return Outcome::broken(
      fmt::format("the loader at {} asks for shuffling, and has the same order in epochs {} and "
                  "{}\nrank {} drew {} both times\n{}",
                  repeat->where, repeat->pass, repeat->pass + 1, repeat->rank,
                  excerpt(to_text(repeat->order), 60),
                  repeat->has_same_epoch
                      ? "Usually mended by calling sampler.set_epoch(epoch) before each epoch."
                      : "Usually its generator is seeded again for each epoch, with one seed."));
}

}  // namespace

ScriptProperty reshuffles() {
  return {{"reshuffles",
           "A training loader that asks for shuffling has another order in the next epoch.",
           {"steps", "batches"}},
          [](History& history) { history.keep<Orders>(); },
          judge_orders};
}

}  // namespace rankcheck::properties::script
