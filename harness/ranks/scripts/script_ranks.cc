#include <rankcheck/harness/ranks/scripts/script_pool.h>
#include <rankcheck/harness/ranks/scripts/script_ranks.h>
#include <rankcheck/harness/ranks/scripts/survey.h>

namespace rankcheck::harness {

ScriptRanks::ScriptRanks(Subject subject, ScriptSetup setup, double timeout,
                         std::shared_ptr<SpareHosts> spares)
    : site_(std::move(subject), std::move(setup), timeout, std::move(spares)), timeout_(timeout) {
  if (site_.setup.command.empty()) site_.interpreters.own().start_hosts(2);
}

void ScriptRanks::learn_layout(const Names& arguments) {
  survey(site_, arguments, timeout_);
  const Layout& layout = site_.layout;
  Json& told = learnt_["layout"] = {
      {"nodes", layout.nodes},
      {"flag", layout.flag},
      {"can_run_alone", !layout.ranks || layout.has_ranks_apart || layout.follows_some_gpus}};
  if (layout.ranks) told["ranks"] = *layout.ranks;
}

const Json& ScriptRanks::description() {
  if (!description_.is_null()) return description_;
  if (!site_.setup.command.empty() && !learnt_.contains("layout")) learn_layout({});
  const auto& all = site_.interpreters.all();
  const auto scouted = std::ranges::find_if(all, [](const auto& each) { return each->is_scouted; });
  description_ = (scouted != all.end() ? *scouted : all.back())->host(1).description();
  description_.update(learnt_);
  return description_;
}

// True if that changes the description.
bool ScriptRanks::provide(const Json& needs, const Launch& launch) {
  if (needs.contains("load")) {
    site_.interpreters.adapt(needs["load"]);
  } else if (needs.contains("scheduler")) {
    learnt_["scheduler"] = needs["scheduler"];
  } else if (needs.contains("group")) {
    Layout& layout = site_.layout;
    const int64_t world = needs["group"];
    require_room_for(site_, world, layout);
    layout.later_ranks.insert(world);
    layout.gpus = std::max(layout.gpus.value_or(layout.ranks.value_or(0) / layout.nodes),
                           world / layout.nodes);
    learnt_["layout"]["later_ranks"] = layout.later_ranks;
  } else if (needs.contains("starts_ranks")) {
    site_.setup.command = description().at("command").get<Names>();
    learn_layout(launch.arguments);
  } else {
    return false;
  }
  description_ = nullptr;
  return true;
}

Run ScriptRanks::run(const Job& job, Mode mode, const RunOptions& options) {
  if (!job.launch) throw std::logic_error("a script's job has no launch");
  while (true) {
    for (const auto& each : site_.interpreters.all()) each->end_run();
    Json needs;
    {
      ScriptPool pool(site_, job, *job.launch, mode, options);
      Run run = run_job(pool, job, options);
      if (pool.needs.is_null()) return run;
      needs = pool.needs;
    }
    if (provide(needs, *job.launch) && options.on_reload) options.on_reload();
  }
}

}  // namespace rankcheck::harness
