#include <fmt/format.h>
#include <fmt/ranges.h>
#include <rankcheck/harness/process/helper.h>
#include <rankcheck/harness/process/limits.h>
#include <rankcheck/harness/ranks/scripts/script_pool.h>
#include <rankcheck/harness/ranks/scripts/survey.h>

namespace rankcheck::harness {
namespace {

// What a rank takes before it has a model, with its proxy.
constexpr int64_t kLeastRankBytes = 64 << 20;
// For a command that fails with few GPUs, since it names more.
constexpr int64_t kGpusOfAFullNode = 8;

// One run, on nodes with so many GPUs. It has a Pool's folder and enclosure, and no ranks.
class Survey : Pool {
 public:
  Survey(Site& site, const Names& arguments, int64_t gpus)
      : Pool(0, "sim", site.containment.shared_folder(), &site.containment),
        site_(site),
        job_{.hash_seeds = {1, 2}},
        launch_{.arguments = arguments},
        programs_(site, {job_, launch_, gpus, {}, true}, enclosure_, folder()) {}

  using Pool::needs;

  // None if no ranks came.
  std::optional<Layout> run(double timeout) {
    try {
      follow(timeout);
    } catch (Interrupted& interrupted) {
      interrupted.whereabouts = {"No rank had asked for its group" +
                                 last_words(programs_.command_output())};
      throw;
    }
    needs = programs_.needs;
    Run run{.culprit = 0};
    review(run);
    obstacles_ = run.obstacles;
    return joined_.empty() ? std::nullopt : std::optional(layout());
  }

  bool has_counted_gpus() const { return programs_.has_counted_gpus(); }
  bool has_failed() const {
    return programs_.command_status() != 0 || !programs_.first_cause().is_null();
  }

  // Why no ranks came.
  std::string account(double timeout) {
    const auto status = programs_.command_status();
    const Json cause = programs_.first_cause();
    std::string words;
    if (!status) {
      const auto& all = programs_.all();
      words = fmt::format(
          "made no process group, and then no progress for {} s{}{}", timeout,
          std::ranges::any_of(all, &Program::node)
              ? ""
              : ". If it waits for other nodes, start it on all of them, as with srun --nodes 2",
          last_words(programs_.command_output()));
    } else if (cause.contains("cannot_start")) {
      words = "cannot start: " + cause["cannot_start"].get<std::string>();
    } else if (cause.contains("traceback")) {
      words = "fails before it makes a process group:\n" + cause["traceback"].get<std::string>();
    } else if (!cause.is_null()) {
      words =
          fmt::format("exits before it makes a process group{}{}",
                      cause.value("where", "").empty() ? "" : ", at " + cause.value("where", ""),
                      last_words(cause.value("output", "") + cause.value("last_words", "")));
    } else {
      words = fmt::format("ends with {} before it makes a process group{}",
                          describe_status(*status), last_words(programs_.command_output()));
    }
    return fmt::format("{} {}{}{}", site_.name, words, obstacles_.empty() ? "" : "\n",
                       fmt::join(obstacles_, "\n"));
  }

 private:
  void follow(double timeout) {
    while (programs_.needs.is_null() && !programs_.is_all_over() &&
           programs_.quiet_seconds() < timeout) {
      enclosure_->require_nothing_forbidden();
      if (const auto heard = programs_.wait(after(timeout))) hear(heard->program);
      if (!joined_.empty() && (std::ssize(joined_) == world() || programs_.is_quiet())) return;
      if (!programs_.is_quiet()) continue;
      for (Program* each : programs_.held()) each->leash.close();
    }
  }

  int64_t world() const { return joined_[0]->joining.at("world"); }

  void hear(Program& program) {
    if (program.joining.at("world") < 2) return programs_.leave_unjudged(program);
    joined_.push_back(&program);
    site_.ranks_taken[{world(), program.name}] = program.joining.at("rank");
    if (joined_.size() == 1) require_room_for(site_, world(), layout());
  }

  Layout layout() {
    std::set<int64_t> nodes;
    for (const Program& each : programs_.all()) {
      if (!each.status) nodes.insert(each.node);
    }
    const Program& first = *joined_[0];
    Layout layout{
        .ranks = world(),
        .nodes = nodes.empty() || world() % std::ssize(nodes) != 0 ? 1 : std::ssize(nodes)};
    // Launchers on several nodes would wait for each other.
    layout.has_ranks_apart = first.call.at("rank") == first.joining.at("rank") &&
                             (layout.nodes == 1 || first.parent == nullptr);
    const std::string number = std::to_string(world() / layout.nodes);
    for (const Program* each = &first; each != nullptr; each = each->parent) {
      const Names words = each->call.value("words", Names());
      for (size_t at = words.size(); at-- > 1;) {
        if (words[at] == number && words[at - 1].starts_with('-'))
          layout.flag = words[at - 1] + ' ';
        if (words[at].ends_with('=' + number))
          layout.flag = words[at].substr(0, words[at].size() - number.size());
      }
    }
    return layout;
  }

  Site& site_;
  Job job_;
  Launch launch_;
  Programs programs_;
  std::vector<Program*> joined_;
  Names obstacles_;
};

struct Surveyed {
  std::optional<Layout> layout;
  bool has_counted_gpus;
  bool has_failed;
  std::string account;
};

Surveyed survey_with(Site& site, const Names& arguments, double timeout, int64_t gpus) {
  while (true) {
    Json needs;
    {
      Survey survey(site, arguments, gpus);
      const auto layout = survey.run(timeout);
      needs = survey.needs;
      if (needs.is_null())
        return {layout, survey.has_counted_gpus(), survey.has_failed(), survey.account(timeout)};
    }
    for (const auto& each : site.interpreters.all()) each->end_run();
    if (needs.contains("load")) site.interpreters.adapt(needs["load"]);
  }
}

}  // namespace

void require_room_for(const Site& site, int64_t world, const Layout& layout) {
  const int64_t most = std::min(kMostRanksOfAScript, launch_memory_limit() / kLeastRankBytes);
  if (world <= most) return;
  throw UsageError(fmt::format("{} starts {}, and at most {} fit here. {}", site.name,
                               counted(world, "rank"), most,
                               advice_to_shrink(layout.flag, layout.nodes, most)));
}

std::string advice_to_shrink(const std::string& flag, int64_t nodes, int64_t most) {
  if (most < nodes) return fmt::format("Give it {} at most.", counted(most, "node"));
  return flag.empty()
             ? fmt::format("Have it start {} on a node at most.", counted(most / nodes, "rank"))
             : fmt::format("{}{} would fit.", flag, most / nodes);
}

void survey(Site& site, const Names& arguments, double timeout) {
  const auto with = [&](int64_t gpus) { return survey_with(site, arguments, timeout, gpus); };
  const Surveyed first = with(2);
  std::optional<Layout> layout = first.layout;
  if (!layout && site.interpreters.load().value("device", "") == "cuda") {
    layout = with(kGpusOfAFullNode).layout;
    // Code that counts GPUs takes each for a rank's, so a node has no more than it needs.
    const int64_t own = layout ? layout->ranks.value_or(0) / layout->nodes : 0;
    if (layout && own < kGpusOfAFullNode && (own <= 2 || !with(own).layout))
      layout->gpus = kGpusOfAFullNode;
  }
  if (!layout && first.has_failed) throw UsageError(first.account);
  if (!layout) {
    throw HarnessError(
        "the command made no process group of two ranks or more, so nothing distributed was "
        "checked");
  }
  if (layout->ranks == 2 && layout->nodes == 1 && !layout->gpus && first.has_counted_gpus) {
    if (const auto three = with(3).layout) {
      if (three->ranks == 3) layout->ranks.reset();
    } else if (const auto four = with(4).layout) {
      layout->follows_some_gpus = four->ranks == 4;
    }
  }
  site.layout = *layout;
}

}  // namespace rankcheck::harness
