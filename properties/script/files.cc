#include <fmt/format.h>
#include <rankcheck/properties/script/files.h>

namespace rankcheck::properties {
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

bool conflicts_on_one_path(const Access& a, const Access& b) {
  switch (a.point.use) {
    case Use::kAsk:
    case Use::kList:
    case Use::kMake:
      return b.changes_existence();
    case Use::kRead:
      return b.changes_existence() || b.changes_content();
    case Use::kFill:
      return b.point.use == Use::kFill || b.point.use == Use::kReplace;
    case Use::kRemove:
      return !b.looks() && (!a.failed || b.changes_existence());
    default:
      return false;
  }
}

}  // namespace

bool Access::changes_existence() const {
  return !failed && !looks() && point.use != Use::kFill && (point.use == Use::kRemove || !existed);
}

bool Access::changes_content() const {
  return !failed &&
         (point.use == Use::kFill || point.use == Use::kAppend || point.use == Use::kReplace);
}

std::string Access::deed() const {
  constexpr const char* kVerbs[] = {"looks for",  "lists",    "reads", "writes", "writes",
                                    "appends to", "replaces", "makes", "makes",  "removes"};
  return fmt::format("{} {}", kVerbs[static_cast<int>(point.use)],
                     path.starts_with("./") ? path.substr(2) : path);
}

std::string Race::name() const {
  const auto part = [](const Access& each) {
    return fmt::format("{} {}", static_cast<int>(each.point.use), each.point.line);
  };
  return std::min(part(first), part(second)) + " " + std::max(part(first), part(second));
}

Files::Files(const ScriptCase& c, const ScriptTerms& terms)
    : case_(c),
      is_per_node_(terms.files == ScriptTerms::kPerNode),
      events_(c.world),
      clocks_(c.world, Ints(c.world)),
      most_accesses_(kMaxRemembered),
      ensured_(c.world),
      store_(c.world) {}

void Files::saw(int rank, const Json& event) {
  ++events_[rank];
  if (!event.contains("time")) return;
  pending_.push_back({rank, events_[rank], event});
  if (pending_.size() % kMaxPending == 0) catch_up(event["time"].get<double>() - kLateSeconds);
}

void Files::met(const std::vector<Watcher::Party>& parties) {
  catch_up(INFINITY);
  Ints given(case_.world);
  for (const Watcher::Party& party : parties) {
    for (auto& [index, each] : held)
      each.is_over |= party.takes && party.rank == each.access.point.rank;
    if (!party.gives) continue;
    Ints clock = clocks_[party.rank];
    clock[party.rank] = party.events;
    merge_clock(given, clock);
  }
  for (const Watcher::Party& party : parties) {
    if (party.takes) merge_clock(clocks_[party.rank], given);
  }
}

void Files::end() {
  catch_up(INFINITY);
  std::erase_if(races, [&](const Race& race) {
    return std::ranges::any_of(std::array{&race.first, &race.second}, [&](const Access* each) {
      return lock_holders_.contains(each->path) ||
             (each->looks() && polls_.contains({each->point.rank, each->point.line}));
    });
  });
  const auto is_clash = [](const Race& race) {
    return race.first.point.use == Use::kFill && race.second.point.use == Use::kFill;
  };
  if (const auto found = std::ranges::find_if(races, is_clash); found != races.end())
    clash = *found;
}

void Files::catch_up(double until) {
  const auto time_of = [](const Pending& each) { return each.event["time"].get<double>(); };
  std::ranges::stable_sort(pending_, {}, time_of);
  const auto end = std::ranges::upper_bound(pending_, until, {}, time_of);
  std::for_each(pending_.begin(), end, [&](const Pending& each) { take(each); });
  pending_.erase(pending_.begin(), end);
}

void Files::take(const Pending& pending) {
  const Json& event = pending.event;
  Ints& clock = clocks_[pending.rank];
  clock[pending.rank] = std::max(clock[pending.rank], pending.tick);
  if (event["what"] == "store") {
    event["wrote"] == true ? merge_clock(store_, clock) : merge_clock(clock, store_);
    return;
  }
  const std::string path = event.at("path");
  if (event["what"] == "lock") {
    int& holder = lock_holders_.try_emplace(path, pending.rank).first->second;
    merge_clock(clock, clocks_[std::exchange(holder, pending.rank)]);
    return;
  }
  if (is_exempt(path)) return;
  const auto use = static_cast<Use>(index_of(use_names(), event.at("use").get<std::string>()));
  Access access{{pending.rank, use, event.at("line"), event.at("nth")},
                path,
                event.at("where"),
                event.value("found", Json()),
                event.value("existed", false),
                event.contains("failed"),
                event["time"],
                event.at("calls")};
  follow_held(access);
  synchronise(access);
  access.clock = clock;
  compare(access);
  remember(std::move(access));
}

void Files::follow_held(const Access& access) {
  for (size_t index = 0; index < case_.held.size(); ++index) {
    const Point& point = case_.held[index];
    if (access.point == point) held[index] = {access};
    const auto found = held.find(index);
    if (found == held.end() || found->second.is_over || access.point.rank != point.rank) continue;
    Held& each = found->second;
    if (!each.access.looks()) continue;
    if (access.path == each.access.path && access.point.use == point.use &&
        access.point.line == point.line)
      each.access = access;
    const bool is_there = access.path == each.access.path ||
                          (point.use == Use::kAsk && is_below(access.path, each.access.path));
    each.was_made_good |= is_there && !access.looks();
  }
}

Files::Key Files::key_of(const Access& access) {
  const Point& point = access.point;
  return {access.path, point.use, point.rank, point.line, access.changes_existence()};
}

// The uses that may conflict: of the path itself, of the folders above it, and of what is below it.
std::vector<const Access*> Files::near(const Access& access) const {
  const bool is_shared = !is_per_node_ && !access.path.starts_with("$TMPDIR");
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
void Files::synchronise(const Access& access) {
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

bool Files::conflicts(const Access& a, const Access& b) const {
  if (a.path == b.path) return conflicts_on_one_path(a, b) || conflicts_on_one_path(b, a);
  const Access& above = a.path.size() < b.path.size() ? a : b;
  const Access& below = &above == &a ? b : a;
  if (above.point.use == Use::kList) return below.changes_existence();
  if (!above.changes_existence()) return false;
  if (above.point.use == Use::kRemove || above.point.use == Use::kReplace) return true;
  return !below.looks() && below.point.use != Use::kEnsure && below.point.use != Use::kFill &&
         !ensured_[below.point.rank].contains(above.path);
}

void Files::compare(const Access& access) {
  for (const Access* other : near(access)) {
    const int64_t rank = other->point.rank;
    if (other->clock[rank] <= access.clock[rank] || !conflicts(access, *other)) continue;
    Race race{*other, access};
    // The one that changes things comes first, and among equals the lower rank.
    const auto order = [](const Access& each) { return std::pair(each.looks(), each.point.rank); };
    if (order(race.second) < order(race.first)) std::swap(race.first, race.second);
    const auto is_same = [&](const Race& known) {
      return known.name() == race.name() && known.first.path == race.first.path;
    };
    const auto alike = std::ranges::count(races, race.name(), &Race::name);
    if (races.size() < kMaxRaces && alike < 3 && std::ranges::none_of(races, is_same))
      races.push_back(std::move(race));
  }
}

void Files::remember(Access access) {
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

void Files::forget_the_past() {
  for (Accesses* accesses : {&looks_, &changes_}) {
    std::erase_if(*accesses, [&](const auto& entry) {
      const int64_t rank = entry.second.point.rank;
      return std::ranges::all_of(
          clocks_, [&](const Ints& clock) { return entry.second.clock[rank] <= clock[rank]; });
    });
  }
  most_accesses_ = std::max(kMaxRemembered, 2 * (looks_.size() + changes_.size()));
}

}  // namespace rankcheck::properties
