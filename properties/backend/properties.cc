#include <fmt/format.h>
#include <rankcheck/properties/backend/case.h>
#include <rankcheck/properties/backend/parts.h>
#include <rankcheck/properties/shared/tensors/answer.h>
#include <rankcheck/properties/shared/tensors/reduction.h>

namespace rankcheck::properties {
namespace {

using namespace harness;

// One member's part in one call.
struct Part {
  const BackendCall* call;
  std::string who;
  Buffers planned;
  std::vector<Input> inputs;
  std::vector<Input> outputs;
  const Json* answer = nullptr;
};

struct Sequence {
  explicit Sequence(const Trial& trial) : c(trial.c.as<BackendCase>()) {
    for (size_t index = 0; index < c.calls.size(); ++index) {
      std::vector<Buffers> planned = c.buffers(index);
      std::vector<Part>& members = parts.emplace_back();
      for (int64_t member = 0; member < c.setting.members(); ++member) {
        const int64_t rank = c.setting.rank_of(member);
        const Json& before = trial.jobs[0].tasks[rank]["calls"][index];
        const Json& after = trial.observation[0].ranks[rank].result.at("calls").at(index);
        Part& part = members.emplace_back(
            Part{&c.calls[index], fmt::format("rank {}, in {},", rank, c.calls[index].name()),
                 std::move(planned[member])});
        part.answer = &after;
        for (const auto& [side, buffers] :
             {std::pair{"inputs", &part.inputs}, {"outputs", &part.outputs}}) {
          for (size_t i = 0; i < before[side].size(); ++i)
            buffers->push_back(read_input(before[side][i], after.at(side).at(i)));
        }
      }
    }
  }

  const BackendCase& c;
  std::vector<std::vector<Part>> parts;  // by call, and then by member
};

Outcome outputs_are_due(const Sequence& s) {
  for (const auto& members : s.parts) {
    for (const Part& part : members) {
      for (size_t i = 0; i < part.outputs.size(); ++i) {
        const Array& got = part.outputs[i].values_after;
        const bool right = part.call->reduces()
                               ? is_reduction(got, part.planned.reduced, part.call->reduce,
                                              s.c.setting.values == Style::kRounding)
                               : same_bits(got, part.planned.due[i]);
        if (!right) return differing(part.who + " got wrong values", got, part.planned.due[i]);
      }
      if (part.answer->contains("changed_later")) {
        return Outcome::broken(part.who + " had a buffer changed after the call was over", "later");
      }
    }
  }
  return Outcome::holds();
}

Outcome reductions_agree(const Sequence& s) {
  Outcome outcome = Outcome::inapplicable(
      "no case had an all_reduce on several ranks; run more cases, with fewer fields pinned");
  for (const auto& members : s.parts) {
    if (members[0].call->op != BackendOp::kAllReduce || members.size() < 2) continue;
    const Array& first = members[0].outputs[0].values_after;
    for (const Part& part : members) {
      const Array& got = part.outputs[0].values_after;
      if (!same_reduced_bits(got, first))
        return differing(part.who + " got other bits than the first rank", got, first);
    }
    outcome = Outcome::holds();
  }
  return outcome;
}

Outcome writes_only_outputs(const Sequence& s) {
  for (const auto& members : s.parts) {
    for (const Part& part : members) {
      for (const Input& input : part.inputs) {
        if (input.values_changed)
          return differing(part.who + " had an input changed", input.values_after, input.values);
      }
      const auto strayed = [](const Input& buffer) {
        return buffer.surroundings_changed || buffer.reshaped;
      };
      if (std::ranges::any_of(part.inputs, strayed) || std::ranges::any_of(part.outputs, strayed)) {
        return Outcome::broken(part.who +
                               " had the memory around a view written to, or a buffer resized");
      }
    }
  }
  return Outcome::holds();
}

// Times can be compared only between ranks that have one clock.
Outcome barrier_holds(const Sequence& s) {
  Outcome outcome = Outcome::inapplicable(
      "no case had a barrier with two ranks on one host; run more cases, with fewer fields pinned");
  for (const auto& members : s.parts) {
    if (members[0].call->op != BackendOp::kBarrier) continue;
    const int64_t root = members[0].call->root;
    const Json& late = *members[root].answer;
    for (const Part& part : members) {
      if (part.answer == &late || part.answer->at("clock") != late.at("clock")) continue;
      if (part.answer->at("left") < late.at("came"))
        return Outcome::broken(
            fmt::format("{} went on before rank {} had come", part.who, s.c.setting.rank_of(root)));
      outcome = Outcome::holds();
    }
  }
  return outcome;
}

constexpr Property<Sequence> kBackendProperties[] = {
    {"values",
     "Every output of every call holds what is due, from the moment that its wait returns.",
     outputs_are_due},
    {"barrier-holds", "No rank leaves a barrier before the last has come.", barrier_holds},
    {"ranks-agree", "An all_reduce gives every rank the same bits.", reductions_agree},
    {"input-untouched", "Inputs, and the memory around every view, stay as they were.",
     writes_only_outputs},
};

}  // namespace

std::vector<PropertyInfo> backend_properties() { return list_properties(kBackendProperties); }

std::vector<Outcome> judge_backend(const Trial& trial) {
  return check_properties(kBackendProperties, Sequence(trial));
}

}  // namespace rankcheck::properties
