// Internal. What is settled for a whole check, and one case within it.
#pragma once

#include <rankcheck/harness/model/contract.h>

#include <any>

namespace rankcheck::harness {

constexpr int64_t kMaxWorld = 1024;

struct Scope {
  Contract contract;
  // The driver's description of the subject: its "name", the arguments that it "takes", those that
  // stay at their "defaults", and the whole "numbers" in its source. Null stands for a subject that
  // takes everything.
  Json subject;
  // The fields that --fix pins.
  Json fixed = Json::object();
  int64_t max_world = 8;
  // The contract as the kind's own struct.
  std::any terms;
  // The user's words after "--", and the number after --steps.
  Names argv;
  std::optional<int64_t> max_steps;
  Names one_process_with;  // further words, for a run on one process
  Names resume_with;       // and for a restart
  // What the kind has learnt from the cases of this search, as its own struct.
  std::any learnt;
  // The properties that are not to be judged: by the contract, or while another is looked into.
  Names unchecked;

  template <typename Terms>
  const Terms& as() const {
    return std::any_cast<const Terms&>(terms);
  }
  bool takes(std::string_view argument) const {
    const auto found = subject.find("takes");
    return subject.is_null() ||
           (found != subject.end() && std::ranges::count(*found, Json(argument)) > 0);
  }
  // A part of the subject's description, or null.
  Json described(const char* part) const { return subject.contains(part) ? subject[part] : Json(); }
  // The pinned value of a field, or else `otherwise`.
  int64_t pinned(const char* field, int64_t otherwise) const {
    const auto found = fixed.find(field);
    return found != fixed.end() && found->is_number_integer() ? found->get<int64_t>() : otherwise;
  }
};

// One run on all ranks: the kind's own struct, and the JSON that files and reports have for it.
struct Case {
  std::any typed;
  Json data;
  int64_t world = 0;

  template <typename Typed>
  static Case of(Typed typed) {
    Case c{{}, typed.write()};
    c.world = c.data["world"];
    c.typed = std::move(typed);
    return c;
  }
  template <typename Typed>
  const Typed& as() const {
    return std::any_cast<const Typed&>(typed);
  }
};

}  // namespace rankcheck::harness
