// Internal. Finds, by reasoning, the uses of a file that nothing orders.
//
// Each rank has a vector clock: for every rank, how many of its events are sure to have come
// before. A collective passes clocks on, and so do a lock, the store, and a file that a rank has
// polled for. Two uses race if they conflict and neither is sure to come before the other. A use
// that is before every rank's present can race with nothing more, and is forgotten.
//
// A rank's GPU has a clock of its own. An NCCL call that is only queued moves that one, and the
// host catches up with it when it waits for the stream.
#pragma once

#include <rankcheck/properties/script/history.h>

#include <map>
#include <set>
#include <variant>

namespace rankcheck::properties::script {

struct Access : FileUsed {
  bool is_ensured = false;  // a folder that its rank has made sure of before
  Ints clock;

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

class Races {
 public:
  explicit Races(History& history);

  // Those of the case's two held uses that happened. A look that the rank repeated is its last.
  struct Held {
    Access access;
    bool was_made_good = false;  // the rank went on to make the path itself
    bool is_over = false;
    bool has_read_gpu = false;           // the rank has since waited for its stream
    std::optional<FileWritten> written;  // what the file held once the rank had closed it
  };
  std::map<size_t, Held> held;
  std::vector<Race> found;  // none on real ranks, whose order is not known
  // These need no probe, since a rank went on writing a file that it had open. Another rank read it
  // meanwhile, or wrote other bytes to it, or the same.
  std::optional<Race> unfinished;
  std::optional<Race> clash;
  std::optional<Race> echo;
  std::vector<size_t> changed;  // for each rank, a digest of the paths that it has changed

 private:
  struct Pending {
    int rank;
    int64_t tick;
    double time;
    std::variant<FileUsed, LauncherUsed, FileWritten, FileLocked, StoreUsed, StreamAwaited> event;
  };

  // The path, the use, the rank, the line, and whether it changes the path's existence. Whatever is
  // before a rank's later use is before its earlier one too, so only the last of each is kept.
  using Key = std::tuple<std::string, Use, int64_t, std::string, bool>;
  using Accesses = std::map<Key, Access>;
  static Key key_of(const Access& access);

  void catch_up(double until);
  void meet(int rank, const CallsMet& calls);
  void end(int rank, const RunEnded& event);
  void take(int rank, const FileUsed& use);
  void take(int rank, const LauncherUsed& use);
  void take(int rank, const FileWritten& file);
  void take(int rank, const FileLocked& lock);
  void take(int rank, const StoreUsed& use);
  void take(int rank, const StreamAwaited& wait);
  void excuse_looks_for(const Access& folder);
  void follow_held(const Access& access);
  void synchronise(const Access& access);
  void compare(const Access& access);
  void keep(Race race);
  void remember(Access access);
  void forget_the_past();
  std::vector<const Access*> near(const Access& access) const;
  bool conflicts(const Access& a, const Access& b) const;

  const History& history_;
  const ScriptCase& case_;
  std::vector<Ints> clocks_;
  std::vector<Ints> streams_;
  std::vector<Pending> pending_;
  // Apart, since imports look at the same folders from thousands of lines, and two looks never
  // race.
  Accesses looks_;
  Accesses changes_;
  size_t most_accesses_;
  std::vector<std::set<std::string>> ensured_;  // the folders that each rank has seen to itself
  std::map<std::string, int> lock_holders_;
  Ints store_;
  std::set<std::pair<int64_t, std::string>> polls_;  // ranks and lines
};

}  // namespace rankcheck::properties::script
