#include <fmt/format.h>
#include <fmt/ranges.h>
#include <rankcheck/properties/shared/samplers/epochs.h>
#include <rankcheck/properties/shared/skips.h>

namespace rankcheck::properties::sampler {
namespace {

constexpr size_t kMaxShown = 12;
constexpr size_t kMaxRanksListed = 6;
constexpr int64_t kMaxDrawn = 512;

std::string show(const Pass& pass) {
  if (!pass.batches) return brief(pass.indices);
  Names batches;
  size_t shown = 0;
  for (const auto batch : pass.split()) {
    batches.push_back(shown < kMaxShown ? brief(batch) : "...");
    if (shown >= kMaxShown) break;
    shown += std::max<size_t>(1, batch.size());
  }
  return fmt::format("[{}]", fmt::join(batches, ", "));
}

}  // namespace

std::string brief(std::span<const int64_t> indices) {
  const bool more = indices.size() > kMaxShown;
  return fmt::format("[{}{}]", fmt::join(indices.first(more ? kMaxShown : indices.size()), ", "),
                     more ? ", ..." : "");
}

Pass read_pass(const Json& json) {
  Pass pass{.indices = json.at("indices"), .cut = json.value("cut", false)};
  if (json.contains("length")) pass.length = json["length"].get<int64_t>();
  if (json.contains("refilled")) pass.refilled = json["refilled"].get<int64_t>();
  if (json.contains("inner_epoch")) pass.inner_epoch = json["inner_epoch"].get<int64_t>();
  if (json.contains("workers")) {
    pass.worker_count = json.at("worker_count");
    pass.workers = json["workers"].get<Ints>();
    pass.workers.resize(pass.indices.size(), -1);
  }
  if (json.contains("batches")) {
    pass.batches = json["batches"].get<Ints>();
    int64_t left = std::ssize(pass.indices);
    for (const int64_t size : *pass.batches) left = size < 0 || size > left ? -1 : left - size;
    if (left != 0) throw harness::UsageError("a result's 'batches' do not add up to its 'indices'");
  }
  return pass;
}

std::vector<std::span<const int64_t>> Pass::split() const {
  std::vector<std::span<const int64_t>> spans;
  if (!batches) return spans;
  size_t at = 0;
  for (const int64_t size : *batches) {
    spans.push_back(std::span(indices).subspan(at, size));
    at += size;
  }
  return spans;
}

Ints Pass::read_by(int64_t worker) const {
  Ints own;
  for (size_t place = 0; place < workers.size(); ++place) {
    if (workers[place] == worker) own.push_back(indices[place]);
  }
  return own;
}

std::string Pass::counted(int64_t count) const {
  if (count == 1) return batches ? "1 batch" : "1 index";
  return harness::counted(count, batches ? "batche" : "indice");  // which adds the "s"
}

std::vector<int32_t> Epoch::draws(int64_t size) const {
  std::vector<int32_t> draws(size);
  for (const Pass& pass : ranks) {
    for (const int64_t index : pass.indices) {
      if (index >= 0 && index < size) ++draws[index];
    }
  }
  return draws;
}

std::string Epoch::listing() const {
  std::string lines;
  for (size_t rank = 0; rank < ranks.size() && ranks.size() <= kMaxRanksListed; ++rank) {
    lines += fmt::format("\n  rank {} yields {}", rank, show(ranks[rank]));
    for (int64_t worker = 0; worker < std::min<int64_t>(ranks[rank].worker_count, kMaxRanksListed);
         ++worker)
      lines +=
          fmt::format("\n    its worker {} reads {}", worker, brief(ranks[rank].read_by(worker)));
  }
  return lines;
}

std::string Epoch::reader(size_t rank, size_t place) const {
  const Ints& workers = ranks[rank].workers;
  return place < workers.size() && workers[place] >= 0
             ? fmt::format("rank {}'s worker {}", rank, workers[place])
             : fmt::format("rank {}", rank);
}

std::string Epoch::drawers(const Ints& samples) const {
  std::string lines;
  if (std::ranges::all_of(ranks, [](const Pass& pass) { return pass.workers.empty(); }))
    return lines;
  for (const int64_t sample : std::span(samples).first(std::min<size_t>(samples.size(), 3))) {
    Names readers;
    for (size_t rank = 0; rank < ranks.size(); ++rank) {
      for (size_t place = 0; place < ranks[rank].indices.size(); ++place) {
        if (ranks[rank].indices[place] == sample) readers.push_back(reader(rank, place));
      }
    }
    if (readers.size() > kMaxRanksListed) {
      readers.resize(kMaxRanksListed);
      readers.back() = "others";
    }
    lines += fmt::format("\n  sample {} comes from {}", sample, fmt::join(readers, " and "));
  }
  return lines;
}

Json Epoch::evidence(int64_t size) const {
  int64_t drawn = 0;
  for (const Pass& pass : ranks) drawn += std::ssize(pass.indices);
  if (std::max(size, drawn) > kMaxDrawn) return {};
  Json lists = Json::array();
  for (const Pass& pass : ranks) {
    Json batches = Json::array();
    for (const auto batch : pass.split()) batches.push_back(Ints(batch.begin(), batch.end()));
    lists.push_back(pass.batches ? batches : Json(pass.indices));
  }
  Ints lost, doubled;
  const auto counts = draws(size);
  for (int64_t sample = 0; sample < size; ++sample) {
    if (counts[sample] != 1) (counts[sample] == 0 ? lost : doubled).push_back(sample);
  }
  Json evidence = {
      {"type", "draws"}, {"ranks", lists}, {"size", size}, {"lost", lost}, {"doubled", doubled}};
  for (size_t rank = 0; rank < ranks.size(); ++rank) {
    for (int64_t worker = 0; worker < ranks[rank].worker_count; ++worker)
      evidence["workers"][rank].push_back(ranks[rank].read_by(worker));
  }
  return evidence;
}

Epochs::Epochs(const harness::Trial& trial, Plan planned, int64_t samples, const LoopTerms& terms)
    : jobs(trial.jobs),
      observation(trial.observation),
      contract(trial.scope.contract),
      terms(terms),
      plan(std::move(planned)),
      size(samples) {
  has_epochs = result(0, 0).value("set_epoch", false);
  for (size_t job = 0; job < 2; ++job) {
    second_job = all.size();
    if (job == jobs.size()) break;
    // A rank whose pass was cut runs no more of them.
    size_t count = SIZE_MAX;
    for (const auto& rank : observation[job].ranks)
      count = std::min(count, rank.result.at("passes").size());
    if (count == 0) throw harness::UsageError("a result has no 'passes'");
    for (size_t i = 0; i < count; ++i) {
      const Json& first = result(job, 0)["passes"][i];
      Epoch& epoch = all.emplace_back(Epoch{.seed = first.at("seed"), .number = first.at("epoch")});
      for (const auto& rank : observation[job].ranks)
        epoch.ranks.push_back(read_pass(rank.result["passes"][i]));
      if (epoch.seed != plan.seed) epoch.when = fmt::format(" (seed {})", epoch.seed);
      if (epoch.number != all[0].number) epoch.when = fmt::format(" (epoch {})", epoch.number);
      if (job == 0 && epoch.seed == all[0].seed) ++run_length;
    }
  }
  of_steps = all.size();
  for (const Step step : plan.steps) {
    const std::string& name = step_names()[static_cast<int>(step)];
    // A step counts only if every rank could take it.
    for (size_t turn = 0; step != Step::kNone; ++turn) {
      Epoch epoch{.seed = plan.seed, .when = " (" + in_words(step) + ")"};
      for (const auto& rank : observation[0].ranks) {
        const Json::json_pointer where(fmt::format("/stepped/{}/{}", name, turn));
        if (!rank.result.contains(where)) break;
        epoch.ranks.push_back(read_pass(rank.result[where]));
        epoch.number = rank.result[where].at("epoch");
        epoch.is_ordered = rank.result[where].at("ordered");
      }
      if (epoch.ranks.size() < observation[0].ranks.size()) break;
      all.push_back(std::move(epoch));
    }
  }
}

Outcome no_aliasing(const Epochs& epochs) {
  if (!epochs.terms.keeps_batches)
    return Outcome::inapplicable("the contract says batches=refilled; leave that out to check it");
  const auto check = [&](const Epoch& epoch) {
    for (size_t rank = 0; rank < epoch.ranks.size(); ++rank) {
      if (!epoch.ranks[rank].refilled) continue;
      return Outcome::broken(
          fmt::format("rank {} changes its batch {} after yielding it{}\nA DataLoader with workers "
                      "holds several batches "
                      "at once, and sends them on later. Yield a new list each time.\n{}",
                      rank, *epoch.ranks[rank].refilled, epoch.when,
                      epochs.contract.hint("every batch is used up before the next is asked for",
                                           "batches", "refilled")));
    }
    return epoch.ranks[0].batches ? Outcome::holds() : Outcome::skipped();
  };
  return with_reason(epochs.each(check), "it yields no batches; check what batches its samples");
}

Outcome in_range(const Epochs& epochs) {
  return epochs.each([&](const Epoch& epoch) {
    for (size_t rank = 0; rank < epoch.ranks.size(); ++rank) {
      for (const int64_t index : epoch.ranks[rank].indices) {
        if (index >= 0 && index < epochs.size) continue;
        return Outcome::broken(fmt::format("rank {} yields index {}, and the dataset has {}{}{}",
                                           rank, index, harness::counted(epochs.size, "sample"),
                                           epoch.when, epoch.listing()));
      }
    }
    return Outcome::holds();
  });
}

Outcome equal_lengths(const Epochs& epochs, int64_t slack) {
  return epochs.each([&](const Epoch& epoch) {
    if (epoch.cut()) return Outcome::skipped();
    const auto fewest = std::ranges::min_element(epoch.ranks, {}, &Pass::items);
    const auto most = std::ranges::max_element(epoch.ranks, {}, &Pass::items);
    if (most->items() - fewest->items() <= slack) return Outcome::holds();
    return Outcome::broken(fmt::format(
        "rank {} yields {} and rank {} yields {}{}{}{}", most - epoch.ranks.begin(),
        most->counted(most->items()), fewest - epoch.ranks.begin(), fewest->items(), epoch.when,
        epoch.listing(),
        slack > 0 ? "" : "\nIn training, a rank with an extra step waits there for ever."));
  });
}

Outcome len_matches(const Epochs& epochs) {
  const auto check = [&](const Epoch& epoch) {
    Outcome outcome;
    for (size_t rank = 0; rank < epoch.ranks.size(); ++rank) {
      const Pass& pass = epoch.ranks[rank];
      if (pass.cut && pass.length.value_or(0) < pass.items()) {
        return Outcome::broken(
            fmt::format(
                "rank {} has not stopped after {}, and {}{}", rank, pass.counted(pass.items()),
                pass.length ? fmt::format("its len() is {}", *pass.length) : "it has no len()",
                epoch.when),
            "endless");
      }
      if (pass.cut) {
        outcome = {Outcome::kUnknown,
                   fmt::format("rank {} has a len() of {}, too many to check", rank, *pass.length)};
      } else if (pass.length && pass.length != pass.items()) {
        return Outcome::broken(fmt::format("rank {} has a len() of {}, but yields {}{}{}", rank,
                                           *pass.length, pass.counted(pass.items()), epoch.when,
                                           epoch.listing()));
      } else if (pass.length && outcome.state == Outcome::kSkipped) {
        outcome = Outcome::holds();
      }
    }
    return outcome;
  };
  return with_reason(epochs.each(check), "it has no len(); give it one to check it");
}

}  // namespace rankcheck::properties::sampler
