// Internal. The ranks of one run of a script: which of its programs meet, and as which rank.
#pragma once

#include <rankcheck/harness/ranks/pool.h>
#include <rankcheck/harness/ranks/scripts/programs.h>

namespace rankcheck::harness {

class ScriptPool : public Pool {
 public:
  ScriptPool(Site& site, const Job& job, const Launch& launch, Mode mode,
             const RunOptions& options);
  ~ScriptPool() override;

  // Besides the ranks' own messages it gives "begins", when a command's next group starts.
  std::optional<Peer::Event> wait(const std::vector<bool>& heard,
                                  Clock::time_point deadline) override;
  bool is_starting() const override { return programs_.is_starting(); }
  bool are_others_working() override;
  bool goes_on() const override;
  void conclude(Run& run) override;

 private:
  struct Place {
    Program* program = nullptr;
    bool has_ended = false;
    int64_t events = 0;  // of all the programs that have had it
    int64_t steps = 0;
  };

  int end(size_t rank) override;
  void hear(Program& program, std::optional<Json> message);
  void pass_on_for_launcher(const Program& launcher, Json message);
  void pass_on(size_t rank, std::optional<Json> message);
  void consider(Program& program);
  bool is_elsewhere(const Json& joining) const;
  void seat(Program& program, size_t rank);
  void admit(Program& program);
  void attend();
  void settle_failures();
  void fill_empty_places();
  void give_up_on_strays();
  bool is_forming() const;
  std::string absence();

  Site& site_;
  const Launch& launch_;
  bool is_commanded_;
  Programs programs_;
  std::vector<Place> places_;
  std::deque<Peer::Event> events_;
  std::vector<Program*> leaving_;  // once their endings have been heard
  std::vector<Program*> waiting_;  // for their admission
  std::vector<Program*> next_;     // for the group before theirs to end
  std::vector<Program*> unjudged_;
  Json meeting_;        // the first request to join the group
  int64_t groups_ = 0;  // that have ended
};

}  // namespace rankcheck::harness
