#include <fmt/format.h>
#include <fnmatch.h>
#include <rankcheck/properties/script/races.h>

#include <regex>

namespace rankcheck::properties::script {
namespace {

using namespace harness;

constexpr size_t kMaxRaces = 64;
constexpr size_t kMaxPending = 8192;
constexpr size_t kMaxRemembered = 1024;
// Events of different ranks may arrive out of order, but not by this much.
constexpr double kLateSeconds = 0.5;

void merge_clock(Ints& into, const Ints& other) {
  std::ranges::transform(into, other, into.begin(), std::ranges::max);
}

bool is_below(const std::string& path, const std::string& folder) {
  return path.size() > folder.size() && path.starts_with(folder) && path[folder.size()] == '/';
}

// Python and torch keep their own caches in order.
bool is_exempt(const std::string& path) {
  const auto has = [&](const char* part) { return path.find(part) != std::string::npos; };
  const bool is_device = path.starts_with("/dev/") && !path.starts_with("/dev/shm/");
  return is_device || path.starts_with("/proc/") || path.starts_with("/sys/") ||
         std::ranges::any_of(std::array{"/__pycache__", "/torchinductor_", "/torch_extensions"},
                             has);
}

// A pattern that matches a folder covers all that is in it.
bool matches_any(const std::string& path, const Names& patterns) {
  const auto bare = [](std::string each) {
    if (each.ends_with('/')) each.pop_back();
    return each.starts_with("./") ? each.substr(2) : each;
  };
  return std::ranges::any_of(patterns, [&](const std::string& pattern) {
    return ::fnmatch(bare(pattern).c_str(), bare(path).c_str(), FNM_LEADING_DIR) == 0;
  });
}

bool conflicts_on_one_path(const Access& a, const Access& b) {
  switch (a.point.use) {
    case Use::kAsk:
    case Use::kList:
      return b.changes_existence() && (!a.is_ensured || b.point.use == Use::kRemove);
    case Use::kMake:
      return b.changes_existence();
    case Use::kRead:
      return b.changes_existence() || b.changes_content();
    case Use::kOpen:
      return !a.failed && !b.failed && b.point.use == Use::kOpen;
    case Use::kFill:
      return b.point.use == Use::kReplace;
    case Use::kGoOn:
      return a.found && b.found && b.point.use == Use::kGoOn;
    case Use::kRemove:
      return !b.looks() && b.point.use != Use::kGoOn && (!a.failed || b.changes_existence());
    default:
      return false;
  }
}

// A log is often named after the time, which is another in each run.
std::string without_time(const std::string& path) {
  static const std::regex time(R"(\d([-_:.T ]?\d){5,})");
  return std::regex_replace(path, time, "");
}

}  // namespace

bool Access::changes_existence() const {
  return !failed && !looks() && point.use != Use::kFill && (point.use == Use::kRemove || !existed);
}

bool Access::changes_content() const {
  return !failed && (point.use == Use::kFill || point.use == Use::kAppend ||
                     point.use == Use::kReplace || point.use == Use::kGoOn);
}

std::string Access::deed() const {
  constexpr const char* kVerbs[] = {"looks for", "lists",      "reads",           "writes",
                                    "writes",    "appends to", "replaces",        "makes",
                                    "makes",     "removes",    "is still writing"};
  return fmt::format("{} {}", kVerbs[static_cast<int>(point.use)],
                     path.starts_with("./") ? path.substr(2) : path);
}

std::string Race::name() const {
  const auto part = [](const Access& each) {
    return fmt::format("{} {}", static_cast<int>(each.point.use), each.point.line);
  };
  return std::min(part(first), part(second)) + " " + std::max(part(first), part(second));
}

Races::Races(History& history)
    : changed(history.c.world),
      history_(history),
      case_(history.c),
      clocks_(case_.world, Ints(case_.world)),
      streams_(clocks_),
      most_accesses_(kMaxRemembered),
      ensured_(case_.world),
      store_(case_.world) {
  // They are taken in the order of their times, which is not that in which they arrive.
  const auto put_off = [this](int rank, const auto& event) {
    pending_.push_back({rank, history_.count(rank), event.time, event});
    if (pending_.size() % kMaxPending == 0) catch_up(event.time - kLateSeconds);
  };
  history.on<FileUsed>(put_off);
  history.on<LauncherUsed>(put_off);
  history.on<FileWritten>(put_off);
  history.on<FileLocked>(put_off);
  history.on<StoreUsed>(put_off);
  history.on<StreamAwaited>(put_off);
  history.on(this, &Races::meet);
  history.on(this, &Races::end);
}

void Races::meet(int /*rank*/, const CallsMet& calls) {
  catch_up(INFINITY);
  Ints given(case_.world);
  for (const Watcher::Party& party : calls.parties) {
    for (auto& [index, each] : held)
      each.is_over |= party.takes && !party.only_queues && party.rank == each.access.point.rank;
    if (!party.gives) continue;
    Ints clock = clocks_[party.rank];
    clock[party.rank] = party.events;
    merge_clock(given, clock);
    if (party.is_on_stream) merge_clock(given, streams_[party.rank]);
  }
  for (const Watcher::Party& party : calls.parties) {
    if (party.takes) merge_clock((party.only_queues ? streams_ : clocks_)[party.rank], given);
  }
}

void Races::end(int /*rank*/, const RunEnded& /*event*/) {
  catch_up(INFINITY);
  const auto is_void = [&](const Race& race) {
    return !history_.has_order ||
           std::ranges::any_of(std::array{&race.first, &race.second}, [&](const Access* each) {
             return lock_holders_.contains(each->path) ||
                    (each->looks() && polls_.contains({each->point.rank, each->point.line}));
           });
  };
  std::erase_if(found, is_void);
  for (std::optional<Race>* race : {&unfinished, &clash, &echo}) {
    if (*race && is_void(**race)) race->reset();
  }
}

void Races::catch_up(double until) {
  std::ranges::stable_sort(pending_, {}, &Pending::time);
  const auto end = std::ranges::upper_bound(pending_, until, {}, &Pending::time);
  for (const Pending& each : std::ranges::subrange(pending_.begin(), end)) {
    int64_t& own = clocks_[each.rank][each.rank];
    own = std::max(own, each.tick);
    std::visit([&](const auto& event) { take(each.rank, event); }, each.event);
  }
  pending_.erase(pending_.begin(), end);
}

void Races::take(int rank, const StoreUsed& use) {
  use.wrote ? merge_clock(store_, clocks_[rank]) : merge_clock(clocks_[rank], store_);
}

void Races::take(int rank, const StreamAwaited& /*wait*/) {
  merge_clock(clocks_[rank], streams_[rank]);
  for (auto& [index, each] : held) each.has_read_gpu |= each.access.point.rank == rank;
}

void Races::take(int rank, const FileLocked& lock) {
  int& holder = lock_holders_.try_emplace(lock.path, rank).first->second;
  merge_clock(clocks_[rank], clocks_[std::exchange(holder, rank)]);
}

void Races::take(int rank, const FileWritten& file) {
  for (auto& [index, each] : held) {
    if (each.access.point.rank == rank && each.access.path == file.path && !each.written)
      each.written = file;
  }
}

void Races::take(int rank, const FileUsed& use) {
  if (is_exempt(use.path) || matches_any(use.path, history_.terms.unordered)) return;
  Access access{use};
  access.is_ensured = access.found && ensured_[rank].contains(use.path);
  if (use.point.use == Use::kEnsure && !use.failed) excuse_looks_for(access);
  if (!access.looks() && use.point.use != Use::kGoOn && !use.path.starts_with("$TMPDIR"))
    changed[rank] += std::hash<std::string>()(without_time(use.path));
  follow_held(access);
  synchronise(access);
  access.clock = clocks_[rank];
  compare(access);
  remember(std::move(access));
}

void Races::take(int rank, const LauncherUsed& use) {
  take(rank, static_cast<const FileUsed&>(use));
  for (const int64_t each : use.ranks) merge_clock(clocks_[each], clocks_[rank]);
}

// A library that has found a folder, and still makes it, would have done without it too.
void Races::excuse_looks_for(const Access& folder) {
  std::erase_if(found, [&](const Race& race) {
    const Access& look = race.second;
    return race.first.point.use == Use::kEnsure && look.point.use == Use::kAsk && look.found &&
           look.where != look.point.line && look.point.rank == folder.point.rank &&
           look.path == folder.path;
  });
}

void Races::follow_held(const Access& access) {
  for (size_t index = 0; index < case_.held.size(); ++index) {
    const Point& point = case_.held[index];
    if (access.point == point) held[index] = {access};
    const auto own = held.find(index);
    if (own == held.end() || own->second.is_over || access.point.rank != point.rank) continue;
    Held& each = own->second;
    if (!each.access.looks()) continue;
    if (access.path == each.access.path && access.point.use == point.use &&
        access.point.line == point.line)
      each.access = access;
    const bool lacks_folder = point.use == Use::kAsk && !each.access.found;
    const bool is_there = access.path == each.access.path ||
                          (lacks_folder && is_below(access.path, each.access.path));
    each.was_made_good |= is_there && !access.looks();
  }
}

Races::Key Races::key_of(const Access& access) {
  const Point& point = access.point;
  return {access.path, point.use, point.rank, point.line, access.changes_existence()};
}

// The uses that may conflict: of the path itself, of the folders above it, and of what is below it.
std::vector<const Access*> Races::near(const Access& access) const {
  const bool is_shared =
      history_.terms.files != ScriptTerms::kPerNode && !access.path.starts_with("$TMPDIR");
  std::vector<const Access*> all;
  const auto add = [&](const Accesses& from, const std::string& first, const std::string& end,
                       Use least = Use::kAsk) {
    for (auto each = from.lower_bound({first, least, 0, "", false});
         each != from.end() && each->second.path < end; ++each) {
      const int64_t rank = each->second.point.rank;
      if (is_shared || case_.node_of(rank) == case_.node_of(access.point.rank))
        all.push_back(&each->second);
    }
  };
  const std::string& path = access.path;
  for (const Accesses* from : {&changes_, &looks_}) {
    if (from == &looks_ && access.looks()) break;
    for (size_t end = path.size(); end != std::string::npos && end > 0;
         end = path.rfind('/', end - 1)) {
      const std::string own = path.substr(0, end);
      add(*from, own, own + '\0', own == path ? Use::kAsk : Use::kList);
    }
    if (access.point.use == Use::kList || access.changes_existence())
      add(*from, path + "/", path + static_cast<char>('/' + 1));
  }
  return all;
}

// A rank that polls until it sees a change, or that takes a lock file which another has removed,
// comes after that change.
void Races::synchronise(const Access& access) {
  const Point& point = access.point;
  const auto last = looks_.find(key_of(access));
  const bool has_polled = last != looks_.end() && last->second.found != access.found &&
                          last->second.calls == access.calls;
  const bool has_locked = point.use == Use::kMake && !access.failed;
  if (!has_polled && !has_locked) return;
  for (const Access* other : near(access)) {
    const bool is_release = other->path == access.path && other->point.use == Use::kRemove;
    if (other->point.rank == point.rank || other->looks()) continue;
    if (!(has_locked && is_release) && !(has_polled && conflicts(access, *other))) continue;
    const bool is_news = other->clock[other->point.rank] > clocks_[point.rank][other->point.rank];
    if (has_polled && is_news) polls_.emplace(point.rank, point.line);
    merge_clock(clocks_[point.rank], other->clock);
  }
}

bool Races::conflicts(const Access& a, const Access& b) const {
  if (a.path == b.path) return conflicts_on_one_path(a, b) || conflicts_on_one_path(b, a);
  const Access& above = a.path.size() < b.path.size() ? a : b;
  const Access& below = &above == &a ? b : a;
  if (below.point.use == Use::kGoOn) return false;
  if (above.point.use == Use::kList) return below.changes_existence();
  if (!above.changes_existence()) return false;
  if (above.point.use == Use::kRemove || above.point.use == Use::kReplace) return true;
  return !below.looks() && below.point.use != Use::kEnsure && below.point.use != Use::kFill &&
         !ensured_[below.point.rank].contains(above.path);
}

void Races::compare(const Access& access) {
  for (const Access* other : near(access)) {
    const int64_t rank = other->point.rank;
    if (other->clock[rank] <= access.clock[rank] || !conflicts(access, *other)) continue;
    Race race{*other, access};
    // The one that changes things comes first, and among equals the lower rank.
    const auto order = [](const Access& each) { return std::pair(each.looks(), each.point.rank); };
    if (order(race.second) < order(race.first)) std::swap(race.first, race.second);
    keep(std::move(race));
  }
}

void Races::keep(Race race) {
  if (race.first.point.use == Use::kGoOn) {
    std::optional<Race>& sort = race.second.looks()                     ? unfinished
                                : race.first.found != race.second.found ? clash
                                                                        : echo;
    if (!sort) sort = std::move(race);
    return;
  }
  const auto is_same = [&](const Race& known) {
    return known.name() == race.name() && known.first.path == race.first.path;
  };
  const auto alike = std::ranges::count(found, race.name(), &Race::name);
  if (found.size() < kMaxRaces && alike < 3 && std::ranges::none_of(found, is_same))
    found.push_back(std::move(race));
}

void Races::remember(Access access) {
  std::set<std::string>& ensured = ensured_[access.point.rank];
  if (ensured.size() > kMaxRemembered) ensured.clear();
  const std::string path = access.path;
  if (access.point.use == Use::kEnsure || access.point.use == Use::kMake) {
    for (size_t end = path.size(); end != std::string::npos && end > 0;
         end = path.rfind('/', end - 1))
      ensured.insert(path.substr(0, end));
  }
  const Key key = key_of(access);
  Accesses& alike = access.looks() ? looks_ : changes_;
  alike.insert_or_assign(key, std::move(access));
  if (looks_.size() + changes_.size() > most_accesses_) forget_the_past();
}

void Races::forget_the_past() {
  for (Accesses* accesses : {&looks_, &changes_}) {
    std::erase_if(*accesses, [&](const auto& entry) {
      const int64_t rank = entry.second.point.rank;
      return std::ranges::all_of(
          clocks_, [&](const Ints& clock) { return entry.second.clock[rank] <= clock[rank]; });
    });
  }
  most_accesses_ = std::max(kMaxRemembered, 2 * (looks_.size() + changes_.size()));
}

}  // namespace rankcheck::properties::script
