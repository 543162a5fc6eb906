#include <rankcheck/harness/process/helper.h>
#include <rankcheck/harness/ranks/scripts/interpreters.h>

#include <ranges>

namespace rankcheck::harness {

std::string text_of_bytes(const Json& bytes) {
  return {bytes.get_binary().begin(), bytes.get_binary().end()};
}

Interpreter::Interpreter(Subject subject, double load_timeout, SpareHosts* spares,
                         Containment& containment)
    : subject_(std::move(subject)),
      load_timeout_(load_timeout),
      spares_(spares),
      containment_(containment) {}

void Interpreter::start_hosts(size_t most) {
  for (const int64_t seed : subject_.hash_seeds | std::views::take(most)) host(seed);
}

Host& Interpreter::host(int64_t hash_seed, int64_t copy) {
  std::unique_ptr<Host>& host = hosts_[{hash_seed, copy}].host;
  if (!host)
    host = std::make_unique<Host>(subject_, hash_seed, load_timeout_, spares_, &containment_);
  return *host;
}

bool Interpreter::catch_up(Kept& kept) {
  if (!kept.host || !kept.host->is_ready()) return false;
  if (const Names unfit = kept.host->unfit(); !unfit.empty()) {
    leave_to_ranks(unfit);
    return false;
  }
  if (kept.reports == reports_.size()) return true;
  const auto first = static_cast<ptrdiff_t>(std::exchange(kept.reports, reports_.size()));
  kept.host->share(std::vector(reports_.begin() + first, reports_.end()));
  return false;
}

Host* Interpreter::ready_host(int64_t hash_seed, int64_t copy) {
  if (!draws_) copy = 0;
  if (copy == kBare) return host(hash_seed, copy).is_ready() ? &host(hash_seed, copy) : nullptr;
  Host& wanted = host(hash_seed, copy);
  return catch_up(hosts_[{hash_seed, copy}]) ? &wanted : nullptr;
}

void Interpreter::warm() {
  for (auto& [key, kept] : hosts_) {
    if (key.second != kBare) catch_up(kept);
  }
}

void Interpreter::learn(Json report) {
  if (report.at("round") != round_) return;
  Names news;
  for (const std::string module : report.at("modules")) {
    if (modules_.insert(module).second) news.push_back(module);
  }
  if (news.empty()) return;
  draws_ = draws_ || report.at("draws") == true;
  reports_.push_back({{"modules", news}, {"setting", std::move(report.at("setting"))}});
}

void Interpreter::forget_libraries() {
  for (auto& [key, kept] : hosts_) {
    if (std::exchange(kept.reports, 0) > 0) replaced_.push_back(std::move(kept.host));
  }
  reports_.clear();
  modules_.clear();
  ++round_;
  is_scouted = draws_ = false;
}

void Interpreter::leave_to_ranks(const Names& modules) {
  unfit_.insert(modules.begin(), modules.end());
  forget_libraries();
}

// A library may have looked for a GPU as it was imported.
void Interpreter::adapt(const Json& load) {
  subject_.load.update(load);
  forget_libraries();
  for (auto& [key, kept] : hosts_) {
    if (kept.host) kept.host->adapt(subject_.load);
  }
}

Interpreters::Interpreters(Subject subject, std::string worker, double timeout, SpareHosts* spares,
                           Containment& containment)
    : subject_(std::move(subject)),
      worker_(std::move(worker)),
      load_timeout_(load_timeout_for(timeout)),
      spares_(spares),
      containment_(containment) {}

Interpreter& Interpreters::add(Subject subject) {
  return *all_.emplace_back(
      std::make_unique<Interpreter>(std::move(subject), load_timeout_, spares_, containment_));
}

Interpreter& Interpreters::own() {
  if (own_ == nullptr) own_ = &add(subject_);
  return *own_;
}

Interpreter& Interpreters::of(const Json& call) {
  // The user's own starts sooner, and a command most often runs just that.
  const auto folder_of = [](const std::filesystem::path& python) {
    return std::filesystem::absolute(python).parent_path();
  };
  if (own_ != nullptr ||
      folder_of(text_of_bytes(call.at("python").at(0))) == folder_of(subject_.interpreter)) {
    own().start_hosts(2);
    by_identity_.emplace(own().host(1).description().at("identity"), own_);
  }
  Interpreter*& found = by_identity_[call.at("identity")];
  if (found != nullptr) return *found;
  Names command, variables;
  std::ranges::transform(call.at("python"), std::back_inserter(command), text_of_bytes);
  std::ranges::transform(call.at("loading"), std::back_inserter(variables), text_of_bytes);
  command.insert(command.end(), {worker_ + "/start.py", "host"});
  Subject subject = subject_;
  subject.is_foreign = true;
  subject.become_host = [command, variables]() mutable {
    for (std::string& each : variables) ::putenv(each.data());
    become(command);
  };
  return *(found = &add(std::move(subject)));
}

void Interpreters::adapt(const Json& load) {
  subject_.load.update(load);
  for (const auto& each : all_) each->adapt(load);
}

}  // namespace rankcheck::harness
