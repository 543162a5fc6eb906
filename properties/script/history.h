// Internal. All that is kept of one run of a script.
//
// A script may take any number of steps, so its events are not kept. Each is handed to the folds
// that have asked for its type. A fold is a class that is made from the History, and keeps of those
// events what its property needs, in bounded memory. It may tell of events of its own, for others.
#pragma once

#include <rankcheck/harness/model/observation.h>
#include <rankcheck/properties/script/events.h>
#include <typeindex>

namespace rankcheck::properties::script {

class History : public harness::Watcher {
 public:
  History(ScriptCase c, ScriptTerms terms, harness::Mode mode, std::string purpose)
      : c(std::move(c)),
        terms(std::move(terms)),
        purpose(std::move(purpose)),
        has_order(mode == harness::Mode::kSim),
        endings(this->c.world),
        counts_(this->c.world),
        steps_(this->c.world) {
    on<GroupMade>([this](int, const GroupMade&) { has_group = true; });
    on<Step>([this](int rank, const Step& step) { steps_[rank] = step.number; });
    on<Unfit>([this](int, const Unfit& probe) { unfit = unfit.empty() ? probe.why : unfit; });
    on<Ended>([this](int rank, const Ended& ended) { endings[rank] = ended; });
  }
  History(const History&) = delete;
  History& operator=(const History&) = delete;

  static const History& of(const harness::Run& run) {
    return dynamic_cast<const History&>(*run.watcher);
  }

  // Makes the fold, unless that has been done. Those that were made earlier hear each event first.
  template <typename Fold>
  const Fold& keep() {
    std::shared_ptr<void>& fold = folds_[typeid(Fold)];
    if (!fold) fold = std::make_shared<Fold>(*this);
    return get<Fold>();
  }
  template <typename Fold>
  const Fold& get() const {
    return *static_cast<const Fold*>(folds_.at(typeid(Fold)).get());
  }

  template <typename Event, typename Hear>
  void on(Hear hear) {
    listeners_[typeid(Event)].push_back([hear = std::move(hear)](int rank, const void* event) {
      hear(rank, *static_cast<const Event*>(event));
    });
  }
  template <typename Fold, typename Event>
  void on(Fold* fold, void (Fold::*hear)(int, const Event&)) {
    on<Event>(std::bind_front(hear, fold));
  }

  template <typename Event>
  void tell(int rank, const Event& event) {
    for (const auto& hear : listeners_[typeid(Event)]) hear(rank, &event);
  }

  void saw(int rank, const Json& event) override;
  void met(const std::vector<Party>& parties) override { tell(0, CallsMet{parties}); }
  void end() override { tell(0, RunEnded{}); }
  int64_t steps(int rank) const override { return steps_[rank]; }
  // How many events the rank has told of, with the one in hand.
  int64_t count(int rank) const { return counts_[rank]; }

  const ScriptCase c;
  const ScriptTerms terms;
  const std::string purpose;  // of a probe of training, as probes.h names them
  // Whether the order between the ranks is known, as it is on sim.
  const bool has_order;
  bool has_group = false;
  std::string unfit;  // why a probe has given up
  std::vector<Ended> endings;

 private:
  Ints counts_;
  Ints steps_;
  std::map<std::type_index, std::shared_ptr<void>> folds_;
  std::map<std::type_index, std::vector<std::function<void(int, const void*)>>> listeners_;
};

}  // namespace rankcheck::properties::script
