#include <fmt/format.h>
#include <fmt/ranges.h>
#include <rankcheck/properties/script/continuity.h>
#include <rankcheck/properties/script/data_order.h>
#include <rankcheck/properties/script/probes.h>
#include <rankcheck/properties/script/restored.h>
#include <rankcheck/properties/script/schedule.h>

#include <cmath>

namespace rankcheck::properties::script {
namespace {

using namespace harness;

constexpr int64_t kDrawnRounds = 100;

std::optional<Lapse> breakdown_of(const Run& run) {
  const Outcome ending = ending_of(run);
  if (ending.state != Outcome::kBroken) return std::nullopt;
  const std::string& message = ending.message;
  const size_t end = std::min(message.find('\n'), message.size());
  const std::string where = run.culprit ? run.ranks[*run.culprit].where : "";
  return Lapse{Lapse::kBreakdown, true,
               message.substr(0, end) + (where.empty() ? "" : " at " + where),
               message.substr(std::min(end + 1, message.size()))};
}

class Comparison {
 public:
  Comparison(const Run& run, const Timeline& unbroken, int64_t last, bool has_repeatable_rates)
      : history_(History::of(run)),
        checkpoints_(history_.get<Checkpoints>()),
        unbroken_(unbroken),
        resumed_(Timeline::of(run)),
        last_(last),
        has_repeatable_rates_(has_repeatable_rates),
        is_elastic_(unbroken.ranks.size() != resumed_.ranks.size()) {}

  Continuity make() && {
    const std::optional<int64_t> read = round_read();
    const bool trains = std::ranges::any_of(resumed_.ranks, std::not_fn(&Rank::empty));
    for (int64_t rank = 0; rank < world(); ++rank) starts_.push_back(start_of(rank));
    const int64_t latest = std::ranges::max(starts_).value_or(0);
    all_.from = latest > 0 ? latest : read.value_or(last_);
    // The weights after the last step are in no round.
    if (!trains || (read >= unbroken_.rounds && !has_exact_start())) {
      all_.from = read.value_or(last_);
      return after_all_rounds(trains);
    }
    if (!compare_ranks()) return std::move(all_);
    const bool is_shorter = resumed_.is_whole && resumed_.rounds < unbroken_.rounds && !is_elastic_;
    // A constant rate looks as if it went on, even in a restart that has read nothing.
    if ((goes_on_ && checkpoints_.has_read_any()) || (is_shorter && latest > 0)) {
      all_.course = Continuity::kResumes;
    } else {
      all_.course = latest > 0 ? Continuity::kIsNew : Continuity::kIsAfresh;
    }
    if (!is_elastic_) compare_lengths();
    return std::move(all_);
  }

 private:
  using Rank = std::vector<const Round*>;

  int64_t world() const { return std::ssize(resumed_.ranks); }
  const Rank& unbroken(int64_t rank) const {
    return unbroken_.ranks[rank % unbroken_.ranks.size()];
  }
  void add(Lapse lapse, int64_t rank) { all_.add(std::move(lapse), rank, history_.terms); }

  std::optional<int64_t> round_read() const {
    std::optional<int64_t> latest;
    for (const std::vector<Resumed>& files : checkpoints_.read) {
      for (const Resumed& file : files) latest = std::max(latest, file.round);
    }
    return latest;
  }

  std::optional<int64_t> start_of(int64_t rank) const {
    // After a few small steps, new weights from the same seed are near those of a save.
    if (resumed_.ranks[rank].empty() || (is_elastic_ && rank > 0) || !checkpoints_.has_read_any())
      return std::nullopt;
    return round_of_weights(unbroken(rank), *resumed_.ranks[rank][0], unbroken_.saves, last_);
  }

  bool has_exact_start() const {
    return starts_[0] > 0 &&
           unbroken(0)[starts_[0].value_or(0)]->sketch == resumed_.ranks[0][0]->sketch;
  }

  Continuity after_all_rounds(bool trains) {
    const bool is_early = all_.from < unbroken_.rounds || !unbroken_.is_whole;
    if (!checkpoints_.has_read_save()) {
      all_.course = Continuity::kIsUnseen;
    } else if (trains && resumed_.rounds >= unbroken_.rounds) {
      all_.course = Continuity::kIsNew;
    } else {
      all_.course = trains != is_early && unbroken_.is_whole && resumed_.is_whole
                        ? Continuity::kResumes
                        : Continuity::kHasNoStep;
      if (!is_elastic_) compare_lengths();
    }
    return std::move(all_);
  }

  // On another number of ranks, a shard begins where it did only on rank 0.
  bool is_comparable(int64_t rank, const std::string& weight) const {
    const auto digest_on = [&](const Rank& rounds) -> Digest {
      if (all_.from >= std::ssize(rounds) || !rounds[all_.from]->weights) return std::nullopt;
      const Glimpses& weights = rounds[all_.from]->weights.value();
      return weights.contains(weight) ? weights.at(weight).digest : std::nullopt;
    };
    const Digest first = digest_on(unbroken(0));
    return !is_elastic_ ||
           (first && (rank == 0 || std::ranges::all_of(unbroken_.ranks, [&](auto& of) {
                        return digest_on(of) == first;
                      })));
  }

  // False if no rank could be.
  bool compare_ranks() {
    bool is_any = false;
    for (int64_t rank = 0; rank < world(); ++rank) {
      const int64_t from = starts_[rank] > 0 ? starts_[rank].value_or(0) : all_.from;
      const Sequel sequel{unbroken(rank), resumed_.ranks[rank], from};
      if (sequel.overlap() < 1 || !sequel.due(0).weights) continue;
      is_any = true;
      if (from != all_.from) {
        add({Lapse::kPlace, true, "the ranks go on from different steps",
             fmt::format("Rank {} has the weights of step {}, and another rank those of step {}.",
                         rank, from, all_.from),
             "Have one rank choose the checkpoint, among those that all ranks have finished."},
            rank);
      }
      Restored restored =
          restored_in(sequel, std::bind_front(&Comparison::is_comparable, this, rank));
      goes_on_ |= restored.has_optimizer;
      for (Lapse& lapse : restored.lapses) add(std::move(lapse), rank);
      if (!is_elastic_) {
        compare_course(sequel, rank);
      } else if (auto lapse = schedule_from_start(sequel)) {
        add(*std::move(lapse), rank);
      } else {
        goes_on_ = true;
      }
    }
    return is_any;
  }

  void compare_course(const Sequel& sequel, int64_t rank) {
    const DataOrder order = data_order_in(sequel, unbroken_, excess());
    all_.has_unseen_data |= !order.is_seen && rank == 0;
    goes_on_ |= order.goes_on;
    if (order.lapse) add(*order.lapse, rank);
    const int64_t epoch = epoch_length(sequel.unbroken);
    int64_t behind = order.is_by_epochs ? order.behind : excess().value_or(0);
    // A restart that is back at its first step has not merely repeated an epoch.
    if (epoch > 0 ? std::abs(behind) > epoch : behind >= sequel.from) behind = 0;
    if (has_repeatable_rates_) {
      const Schedule schedule = schedule_in(sequel, behind);
      goes_on_ |= schedule.goes_on;
      if (schedule.lapse) add(*schedule.lapse, rank);
    }
    int64_t same = 0;
    while (same < sequel.overlap() && sequel.got(same).sketch == sequel.due(same).sketch) ++same;
    if (same == sequel.overlap()) return;
    all_.differs_by_chance = true;
    const auto is_by_hand = [](const Round* round) { return round->updates.empty(); };
    if (sequel.overlap() > 1 && std::ranges::all_of(sequel.unbroken, is_by_hand))
      all_.doubtful_update =
          std::min(all_.doubtful_update.value_or(same), std::max<int64_t>(same, 1) - 1);
  }

  // The rounds that the training has taken beyond those of the unbroken one.
  std::optional<int64_t> excess() const {
    if (!unbroken_.is_whole || !resumed_.is_whole) return std::nullopt;
    return all_.from + resumed_.rounds - unbroken_.rounds;
  }

  // A training that stops early may do so at another step, by chance.
  void compare_lengths() {
    const int64_t more = excess().value_or(0);
    const int64_t epoch = epoch_length(unbroken(0));
    const bool is_told = std::ranges::count(all_.lapses, Lapse::kData, &Lapse::sort) > 0;
    if (more == 0 || is_told || (all_.differs_by_chance && more != epoch && more != all_.from))
      return;
    const char* verb = more > 0 ? "repeated" : "skipped";
    for (int64_t rank = 0; rank < world(); ++rank) {
      add({Lapse::kData, false,
           std::abs(more) == epoch ? fmt::format("an epoch is {}", verb)
                                   : fmt::format("some steps are {}", verb),
           fmt::format("The training ends after {} in all, and not after {}.",
                       counted(unbroken_.rounds + more, "step"), unbroken_.rounds),
           "Save the number of the next epoch or step, and count on from it."},
          rank);
    }
  }

  const History& history_;
  const Checkpoints& checkpoints_;
  const Timeline& unbroken_;
  Timeline resumed_;
  int64_t last_;
  bool has_repeatable_rates_;
  bool is_elastic_;
  std::vector<std::optional<int64_t>> starts_;  // by rank
  bool goes_on_ = false;  // something besides the weights is not as at the start
  Continuity all_;
};

}  // namespace

void Continuity::add(Lapse lapse, int64_t rank, const ScriptTerms& terms) {
  if (contains(terms.resets, name_as_reset(lapse.sort))) return;
  auto like = std::ranges::find(lapses, lapse.words, &Lapse::words);
  if (like == lapses.end()) {
    const auto order = [](const Lapse& each) { return std::pair(!each.is_failure, each.sort); };
    const auto place = std::ranges::upper_bound(lapses, order(lapse), {}, order);
    like = lapses.insert(place, std::move(lapse));
  }
  if (rank >= 0) like->ranks.push_back(rank);
}

Continuity continuity_of(const Run& restart, const Timeline& unbroken, int64_t last,
                         bool has_repeatable_rates) {
  Continuity all = Comparison(restart, unbroken, last, has_repeatable_rates).make();
  if (auto lapse = breakdown_of(restart)) {
    // A run that has broken down is shorter for that alone.
    std::erase_if(all.lapses, std::not_fn(&Lapse::is_failure));
    if (all.course != Continuity::kResumes) all.lapses.clear();
    all.add(*std::move(lapse), -1, History::of(restart).terms);
  }
  return all;
}

std::string ranks_in_words(const Ints& ranks, int64_t world) {
  if (std::ssize(ranks) == world) return "every rank";
  if (ranks.size() == 1) return fmt::format("rank {}", ranks[0]);
  return fmt::format("ranks {} and {}", fmt::join(ranks.begin(), ranks.end() - 1, ", "),
                     ranks.back());
}

Json curves_of(const Sequel& sequel, int64_t rank) {
  const std::vector<double>& saved = sequel.due(0).sketch;
  const auto rate = [](const Round& round) {
    return round.rates().empty() ? Json() : Json(round.rates()[0]);
  };
  const auto distance = [&](const Round& round) {
    double sum = 0;
    for (size_t index = 0; index < std::min(saved.size(), round.sketch.size()); ++index)
      sum += std::pow(round.sketch[index] - saved[index], 2);
    return std::isfinite(sum) ? Json(std::sqrt(sum)) : Json();
  };
  const auto panel = [&](const char* title, const auto& value) {
    Json lines = Json::array();
    for (const bool is_resumed : {false, true}) {
      const std::vector<const Round*>& rounds = is_resumed ? sequel.resumed : sequel.unbroken;
      const int64_t offset = is_resumed ? sequel.from : 0;
      Json points = Json::array();
      for (int64_t round = 0; round < std::ssize(rounds); ++round) {
        if (const Json y = value(*rounds[round]);
            !y.is_null() && std::abs(offset + round - sequel.from) <= kDrawnRounds)
          points.push_back({offset + round + 1, y});
      }
      lines.push_back({{"name", is_resumed ? "resumed" : "unbroken"}, {"points", points}});
    }
    return Json{{"title", title}, {"lines", lines}};
  };
  return {{"type", "curves"},
          {"panels",
           {panel("learning rate", rate), panel("distance from the saved weights", distance)}},
          {"caption", fmt::format("Rank {}, by step. The save was made after step {}. The distance "
                                  "is over a sample of the weights.",
                                  rank, sequel.from)}};
}

}  // namespace rankcheck::properties::script
