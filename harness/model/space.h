// Internal. A space says once what varies in a kind's cases.
//
// It is a list of fields. Each has its values, simplest first, a way to read its value from a case,
// and a way to give a case another. From that the harness derives the order of a search
// (search/cases.h), the shrinks, --fix, the traits that tell faults apart, the hints that name a
// contract key, what a report says was tried, and `rankcheck list`.
//
// A case is built by setting its fields in their order, so a field may rely on those before it. The
// first is always "world". An earlier field also weighs more when two cases are compared.
#pragma once

#include <rankcheck/harness/model/draw.h>
#include <rankcheck/harness/model/scope.h>

#include <functional>

namespace rankcheck::harness {

// One value of a field that is a choice.
struct Level {
  std::string name;
  // Levels of a field that have the same word here count as one trait.
  std::string trait;
  // It leaves the other fields no effect, so it is tried by itself.
  bool alone = false;
  // It would make no difference to this subject, so only a saved case may have it.
  bool is_moot = false;

  std::string key;       // the contract key that narrows it
  std::string left_out;  // why no case has it; empty if some do
  std::string hint;

  // For what the subject may never have been meant for: "under autocast". A fault that needs such
  // a level, and does not show with the level `instead`, is a warning.
  std::string only;
  int64_t instead = 0;

  // Left out if the key has one of these values. Given a `condition`, the hint names the first.
  Level unless(const Scope& scope, const std::string& key, const Names& values,
               std::string_view condition = "") const;
  // Left out unless the key, a set, holds its name.
  Level among(const Scope& scope, const std::string& key, std::string_view condition) const;
  Level only_if(bool possible, const std::string& why_not) const;
  Level moot_if(bool is_moot) const;
  // Makes its faults warnings if `is_unpromised`.
  Level warns(bool is_unpromised, const std::string& only, int64_t instead = 0) const;
};

std::vector<Level> levels_named(const Names& names);

// The values of a field that is a number.
struct Range {
  // Tried with every value of every other field; the first is the usual one. With none, every case
  // draws its own, as for a seed.
  Ints values;
  // Too costly for that, and tried once each.
  Ints large;
  // Random cases mostly go from `low` to `common`, and now and then to `high`.
  int64_t low = 0;
  int64_t common = 0;
  int64_t high = 0;
  // The most that a case may have, if that is more than `high`.
  int64_t limit = 0;
  // What it shrinks towards.
  int64_t least = 0;
  bool shrinks = true;
  // A value that is a trait, and that hides most faults: one rank, or no elements.
  std::optional<int64_t> odd;
  // Not zero for a size: the numbers in the subject's source are then tried, until their sum
  // reaches this.
  int64_t budget = 0;
  // Every value from `low` up to this is tried on every number of ranks.
  int64_t sweep = -1;
};

struct Field {
  std::string name;
  std::string meaning;
  // One or the other.
  std::vector<Level> levels;
  Range range;

  // A choice has this level in a plain case, or else the first that is not left out. One random
  // case in `odds` draws from all levels instead.
  int64_t usual = 0;
  int64_t odds = 2;
  // Its value beside a large size, if that is not the usual one; and whether the sizes in the
  // subject's source are also tried with each of its levels.
  std::optional<int64_t> with_sizes;
  bool each_with_sizes = false;
  // Above 1 for a number whose values past 0 make a case costly: one case in so many has those. At
  // most one field of a space is such.
  int64_t costly_one_in = 1;
  // Whether a value past the simplest is a trait. For a number, it is if there is a `hint`.
  bool has_traits = true;
  std::optional<std::string> hint;
  // For a number that the contract or the subject keeps within bounds.
  struct Bounds {
    int64_t low = INT64_MIN;
    int64_t high = INT64_MAX;
    std::string why;
  } bounds;

  // A choice's value is the position of its level.
  std::function<int64_t(const std::any&)> get;
  std::function<void(std::any&, int64_t, Draw&)> set;
  // False where the value has no effect, as a layout has none on one element. Such a case does not
  // count as having tried it.
  std::function<bool(const std::any&)> matters;

  bool is_choice() const { return !levels.empty(); }
  // Those that a search goes through, simplest first.
  Ints values() const;
  int64_t usual_value() const;
  int64_t simplest_value() const;
  // The value that --fix means by this, if it means one.
  std::optional<int64_t> value_named(const Json& pin) const;
  std::string name_of(int64_t value) const;
};

// Something out of the ordinary about a case, such as an empty rank. The traits that survive
// shrinking are what a fault needs: they tell faults apart, and name the domain that avoids it.
struct Trait {
  std::string name;
  std::string hint;  // may be empty
  // Any fault that needs nothing at all ends up with this one, as with a world of one rank.
  bool is_odd = false;
};

// A field at one value.
struct Value {
  size_t field = 0;
  int64_t value = 0;

  auto operator<=>(const Value&) const = default;
};

struct Space {
  std::vector<Field> fields;
  // What every case is built from.
  std::any start;
  std::function<Json(const std::any&)> write;
  // Makes a case whose fields were just set whole again, and keeps its cost down.
  std::function<void(std::any&)> tidy;
  // Shrinks that no field gives, such as one rank's rows by themselves. The boldest come first.
  std::function<std::vector<std::any>(const std::any&)> simpler;
  // How many cases to run when the user does not say.
  int64_t default_cases = 1000;
  // If set, the cases that a search starts with: those that are too rare to be left to chance.
  std::function<std::vector<Json>(Draw&)> first_cases;
  // If set, those that earlier cases have shown to be worth a run, the most promising first. It is
  // asked anew for each, and a search of the default length goes on until it has had them all. One
  // that the user has made longer asks for `more`.
  std::function<std::vector<Json>(bool more)> aimed_cases;

  const Field* find(std::string_view name) const;
  const Level& level(Value value) const { return fields[value.field].levels[value.value]; }

  // `point` has a value for each field. Those in `held` are set again at the end, in case a later
  // field has moved them.
  std::any build(const Ints& point, const std::vector<Value>& held, Draw& draw) const;
  // Why the contract or the subject leaves this case out; empty if neither does.
  std::string outside(const std::any& typed) const;
  // Whether it has a value that only one case in so many may have.
  bool is_costly(const std::any& typed) const;
  std::vector<Trait> traits(const std::any& typed) const;
  // The case's levels whose faults are warnings, and the case without them.
  std::vector<Value> unpromised(const std::any& typed) const;
  std::any without_unpromised(std::any typed) const;

  // Shrinking goes round these steps. Each gives simpler cases, the boldest first, which may be
  // invalid or outside the scope.
  size_t shrink_steps() const { return fields.size() + 2; }
  std::vector<std::any> shrinks(const std::any& typed, size_t step) const;
};

// Declares the space of a kind whose cases are `Typed`, which has `Json write() const`.
template <typename Typed>
class SpaceOf : public Space {
 public:
  explicit SpaceOf(Typed plain) {
    start = std::move(plain);
    write = [](const std::any& c) { return cast(c).write(); };
    tidy = [](std::any&) {};
    simpler = [](const std::any&) { return std::vector<std::any>(); };
  }

  template <typename Get, typename Set>
  void add(Field field, const Get& get, const Set& set) {
    field.get = [get = std::decay_t<Get>(get)](const std::any& c) {
      return static_cast<int64_t>(get(cast(c)));
    };
    field.set = [set = std::decay_t<Set>(set)](std::any& c, int64_t value, Draw& draw) {
      set(cast(c), value, draw);
    };
    fields.push_back(std::move(field));
  }

  // For a field that is simply a member: a number, a bool or an enum.
  template <typename Member>
  void add(Field field, Member member) {
    add(
        std::move(field), [member](const Typed& c) { return std::invoke(member, c); },
        [member](Typed& c, int64_t value, Draw&) {
          auto& stored = std::invoke(member, c);
          stored = static_cast<std::remove_reference_t<decltype(stored)>>(value);
        });
  }

  // For the field that was added last.
  template <typename Test>
  void matters_if(Test test) {
    fields.back().matters = [test](const std::any& c) { return test(cast(c)); };
  }

  template <typename Tidy>
  void tidy_with(Tidy function) {
    tidy = [function](std::any& c) { function(cast(c)); };
  }

  void also_shrink_with(const std::function<std::vector<Typed>(const Typed&)>& function) {
    simpler = [function](const std::any& c) {
      std::vector<std::any> all;
      for (Typed& each : function(cast(c))) all.emplace_back(std::move(each));
      return all;
    };
  }

 private:
  static const Typed& cast(const std::any& c) { return std::any_cast<const Typed&>(c); }
  static Typed& cast(std::any& c) { return std::any_cast<Typed&>(c); }
};

// The field that every space starts with. It goes up to `most` ranks.
Field world_field(int64_t most);

}  // namespace rankcheck::harness
