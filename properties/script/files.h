// Internal. Finds, by reasoning, the uses of a file that nothing orders.
//
// Each rank has a vector clock: for every rank, how many of its events are sure to have come
// before. A collective passes clocks on, and so do a lock, the store, and a file that a rank has
// polled for. Two uses race if they conflict and neither is sure to come before the other. A use
// that is before every rank's present can race with nothing more, and is forgotten.
#pragma once

#include <rankcheck/harness/model/watcher.h>
#include <rankcheck/properties/script/case.h>

#include <map>
#include <set>

namespace rankcheck::properties {

struct Access {
  Point point;
  // "./..." in the working folder, "$TMPDIR/..." there, and otherwise absolute.
  std::string path;
  std::string where;    // the user's own line; `point.line` may be a library's
  harness::Json found;  // what a look saw; null if the path was not there
  bool existed = false;
  bool failed = false;
  double time = 0;
  int64_t calls = 0;  // that the rank had made
  harness::Ints clock;

  bool looks() const { return point.use <= Use::kRead; }
  bool changes_existence() const;
  bool changes_content() const;
  // "reads ckpt.pt".
  std::string deed() const;
};

struct Race {
  Access first;
  Access second;

  // The same for the same two lines, on whichever ranks.
  std::string name() const;
};

class Files {
 public:
  Files(const ScriptCase& c, const ScriptTerms& terms);

  // Every event counts towards its rank's clock.
  void saw(int rank, const harness::Json& event);
  void met(const std::vector<harness::Watcher::Party>& parties);
  void end();

  // Those of the case's two held uses that happened. A look that the rank repeated is its last.
  struct Held {
    Access access;
    bool was_made_good = false;  // the rank went on to make the path itself
    bool is_over = false;
  };
  std::map<size_t, Held> held;
  std::vector<Race> races;
  std::optional<Race> clash;  // two ranks wrote one file in place

 private:
  struct Pending {
    int rank;
    int64_t tick;
    harness::Json event;
  };

  // The path, the use, the rank, the line, and whether it changes the path's existence. Whatever is
  // before a rank's later use is before its earlier one too, so only the last of each is kept.
  using Key = std::tuple<std::string, Use, int64_t, std::string, bool>;
  using Accesses = std::map<Key, Access>;
  static Key key_of(const Access& access);

  void catch_up(double until);
  void take(const Pending& pending);
  void follow_held(const Access& access);
  void synchronise(const Access& access);
  void compare(const Access& access);
  void remember(Access access);
  void forget_the_past();
  std::vector<const Access*> near(const Access& access) const;
  bool conflicts(const Access& a, const Access& b) const;

  ScriptCase case_;
  bool is_per_node_;
  harness::Ints events_;
  std::vector<harness::Ints> clocks_;
  std::vector<Pending> pending_;
  // Apart, since imports look at the same folders from thousands of lines, and two looks never
  // race.
  Accesses looks_;
  Accesses changes_;
  size_t most_accesses_;
  std::vector<std::set<std::string>> ensured_;  // the folders that each rank has seen to itself
  std::map<std::string, int> lock_holders_;
  harness::Ints store_;
  std::set<std::pair<int64_t, std::string>> polls_;  // ranks and lines
};

}  // namespace rankcheck::properties
