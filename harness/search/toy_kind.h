// Internal. The smallest kind, for tests of the search. Each rank's task is the case, and it must
// return that.
#pragma once

#include <fmt/format.h>
#include <rankcheck/harness/model/kind.h>

namespace rankcheck::harness {

class ToyKind : public Kind {
 public:
  std::string name() const override { return "toy"; }
  std::string summary() const override { return ""; }
  std::string driver() const override { return ""; }
  std::vector<ContractKey> contract_keys() const override {
    return {{"colours", {"any", "plain"}}};
  }
  std::vector<PropertyInfo> properties() const override { return {{"values", ""}}; }

  Json read(const Json& data) const override {
    const Fields fields(data, {"world", "size", "colour"});
    return {{"world", fields.integer("world", 1, kMaxWorld)},
            {"size", fields.integer("size", 0, 100, 1)},
            {"colour", fields.choice("colour", {"plain", "red"}, "plain")}};
  }
  std::string outside(const Json& data, const Scope& scope) const override {
    return data["colour"] == "red" && scope.contract["colours"] == "plain" ? "it is red" : "";
  }
  std::vector<Json> small_cases(const Scope& /*scope*/) const override { return {}; }
  Json random_case(Draw& draw, const Scope& scope) const override {
    return {{"world", draw.world(scope.max_world)},
            {"size", draw.edgy(0, 100, 1)},
            {"colour", draw.one_in(4) ? "red" : "plain"}};
  }
  std::vector<Json> shrinks(const Json& data) const override {
    std::vector<Json> smaller = {data};
    smaller.back()["colour"] = "plain";
    for (const char* field : {"world", "size"}) {
      for (const int64_t value : towards(data[field], 1)) smaller.emplace_back(data)[field] = value;
    }
    return smaller;
  }

  std::vector<Job> jobs(const Json& data, const Scope& /*scope*/) const override {
    return {{.tasks = std::vector<Json>(data["world"].get<size_t>(), data)}};
  }
  std::vector<Outcome> judge(const Trial& trial) const override {
    const bool is_right = trial.observation[0].ranks[0].result == trial.data;
    return {is_right ? Outcome::holds() : Outcome::broken("it is wrong")};
  }
  std::string describe(const Json& data) const override {
    return fmt::format("{} ranks, {} {}", to_text(data["world"]), to_text(data["size"]),
                       data["colour"].get<std::string>());
  }
  std::vector<Trait> traits(const Json& data, const Scope& /*scope*/) const override {
    std::vector<Trait> traits;
    if (data["size"] == 0) traits.push_back({"empty"});
    if (data["colour"] == "red") traits.push_back({"red", "--contract colours=plain"});
    return traits;
  }
};

}  // namespace rankcheck::harness
