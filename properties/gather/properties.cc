#include <fmt/format.h>
#include <fmt/ranges.h>
#include <rankcheck/properties/gather/case.h>
#include <rankcheck/properties/gather/parts.h>
#include <rankcheck/properties/shared/skips.h>
#include <rankcheck/properties/shared/tensors/answer.h>
#include <rankcheck/reference/array_gather.h>

namespace rankcheck::properties {
namespace {

using namespace harness;

constexpr const char* kGradientUnchecked =
    "the contract says gradient=unchecked; leave that out to check it";
constexpr const char* kNotPromised =
    "the contract does not promise it; set the key of that name to yes to check it";

struct Gathered {
  explicit Gathered(const Trial& trial)
      : contract(trial.scope.contract),
        terms(trial.scope.as<GatherTerms>()),
        c(trial.c.as<GatherCase>()),
        run(trial.observation.back()) {
    if (!c.initialized) return;
    answers = read_answers(c.setting, trial.jobs.back(), run);
    is_identity = c.setting.members() == 1 && terms.has_identity;
    form = terms.result == GatherTerms::kList && !is_identity ? Form::kList : Form::kTensor;
    for (size_t call = 0; call < answers.size(); ++call) due.push_back(due_slots(call));
  }

  // Empty where no result could be right.
  Arrays due_slots(size_t call) const {
    Arrays inputs;
    for (const Answer& answer : answers[call]) inputs.push_back(answer.inputs[0].values);
    if (form == Form::kList || is_identity) return inputs;
    const Ints& rows = c.calls[call].rows;
    const int64_t dim = c.dim(c.calls[call], terms);
    if (terms.result == GatherTerms::kStack || c.scalar) {
      if (std::ranges::count(rows, rows[0]) < std::ssize(rows)) return {};
      for (Array& input : inputs) input = input.unsqueezed(dim);
    }
    return {reference::gather(inputs, dim)};
  }

  bool is_well_shaped(const Answer& answer, size_t call) const {
    return answer.form == form && !due[call].empty() &&
           std::ranges::equal(answer.slots, due[call], [](const Slot& slot, const Array& tensor) {
             return tensor.shape() == slot.placement.shape;
           });
  }

  // The upstream gradient in the shape of the joined rows.
  Array joined_upstream(const Answer& answer, size_t call) const {
    const int64_t dim = c.dim(c.calls[call], terms);
    const bool stacked = answer.upstream.dim() > std::ssize(c.calls[call].shape) + 1;
    return stacked ? answer.effective_upstream().merged(dim) : answer.effective_upstream();
  }

  Arrays due_gradients(size_t call, std::string_view rule) const {
    Arrays upstream;
    for (const Answer& answer : answers[call]) upstream.push_back(joined_upstream(answer, call));
    return reference::gather_gradients(upstream, c.calls[call].rows, rule,
                                       c.dim(c.calls[call], terms));
  }

  // The first failure of `check` on any call and member. It holds if it held on any.
  template <typename Check>
  Outcome on_each(Check check) const {
    Outcome outcome = Outcome::skipped();
    for (size_t call = 0; call < answers.size(); ++call) {
      for (size_t member = 0; member < answers[call].size(); ++member) {
        Outcome each = check(answers[call][member], call, member);
        if (each.state == Outcome::kBroken) return each;
        if (each.state == Outcome::kHolds) outcome = std::move(each);
      }
    }
    return outcome;
  }

  const Contract& contract;
  const GatherTerms& terms;
  const GatherCase& c;
  const Run& run;
  Answers answers;
  bool is_identity = false;
  Form form = Form::kTensor;
  std::vector<Arrays> due;
};

Outcome size_invariant(const Gathered& g) {
  return g.on_each([&](const Answer& answer, size_t call, size_t) {
    if (g.is_well_shaped(answer, call)) return Outcome::holds();
    const Arrays& due = g.due[call];
    if (due.empty())
      return Outcome::broken(answer.who + " got a stack, which cannot hold uneven rows", "shape");
    if (answer.form != g.form || answer.slots.size() != due.size()) {
      const bool got_input =
          g.c.setting.members() == 1 && answer.form == Form::kTensor && answer.slots[0].is_input;
      return Outcome::broken(
          fmt::format("{} got {}, where {} is due{}", answer.who, describe_result(answer),
                      g.form == Form::kList ? "a list of " + counted(std::ssize(due), "tensor")
                                            : "a tensor",
                      got_input ? "\n" + g.contract.hint("a lone rank gets its input back",
                                                         "single-rank-identity", "yes")
                                : ""),
          "form");
    }
    size_t slot = 0;
    while (due[slot].shape() == answer.slots[slot].placement.shape) ++slot;
    return Outcome::broken(
        fmt::format("{} got the shape {}{}, where {} is due", answer.who,
                    answer.slots[slot].placement.shape,
                    g.form == Form::kList ? fmt::format(" in slot {}", slot) : "",
                    due[slot].shape()),
        "shape");
  });
}

Outcome dtype_device(const Gathered& g) {
  return g.answers.empty() ? Outcome::skipped() : check_dtype_and_device(g.answers);
}

Outcome values(const Gathered& g) {
  return g.on_each([&](const Answer& answer, size_t call, size_t) {
    if (!g.is_well_shaped(answer, call)) return Outcome::skipped();
    for (size_t slot = 0; slot < answer.slots.size(); ++slot) {
      const Array& got = answer.slots[slot].values;
      const Array& due = g.due[call][slot];
      if (!got.defined() || got.dtype() != due.dtype()) return Outcome::skipped();
      if (same_bits(got, due)) continue;
      return differing(answer.who + " got wrong values" +
                           (g.form == Form::kList ? fmt::format(" in slot {}", slot) : ""),
                       got, due, inputs_of(g.c.setting, g.answers[call]));
    }
    return Outcome::holds();
  });
}

// Under gradient=none. A rank's own input is beyond the subject's say.
Outcome detached(const Answer& answer, const Contract& contract) {
  const auto is_tracked = [](const Slot& slot) { return slot.tracked && !slot.is_input; };
  if (std::ranges::none_of(answer.slots, is_tracked)) return Outcome::holds();
  return Outcome::broken(answer.who + " got a result that is not detached, though gradient=none\n" +
                         contract.hint("that does not matter", "gradient", "unchecked"));
}

// Says which rule would give this gradient. If none was declared and none fits, what each would
// give.
Outcome wrong_gradient(const Gathered& g, size_t call, size_t member, const Array& got,
                       const Array& due) {
  const Answer& answer = g.answers[call][member];
  const Contract::Term& rule = g.contract.term("gradient");
  Captioned shown = inputs_of(g.c.setting, g.answers[call], true);
  Captioned rules;
  for (const char* other : {"local", "scaled", "sum"}) {
    rules.emplace_back(fmt::format("gradient={} gives", other),
                       g.due_gradients(call, other)[member]);
  }
  if (!rule.is_settled()) {
    shown.insert(shown.begin(), rules.begin() + 1, rules.end());
    return differing(answer.who + " got a gradient, and no one rule fits it in every case", got,
                     due, shown, rules[0].first);
  }
  Outcome outcome =
      differing(fmt::format("{} got a wrong gradient for gradient={}", answer.who, rule.value), got,
                due, shown);
  const auto fits =
      std::ranges::find_if(rules, [&](const auto& each) { return same_values(got, each.second); });
  if (fits != rules.end()) outcome.message += fmt::format("\nThat is what {}.", fits->first);
  return outcome;
}

Outcome gradient_value(const Gathered& g) {
  if (g.terms.gradient == GatherTerms::kUnchecked) return Outcome::inapplicable(kGradientUnchecked);
  Arrays due;
  const auto check = [&](const Answer& answer, size_t call, size_t member) {
    if (g.terms.gradient == GatherTerms::kNone)
      return answer.tracked ? detached(answer, g.contract) : Outcome::skipped();
    const auto is_shaped = [&](const Answer& each) { return g.is_well_shaped(each, call); };
    if (member == 0) {
      const bool applies =
          answer.upstream.defined() && std::ranges::all_of(g.answers[call], is_shaped);
      due = applies ? g.due_gradients(call, g.contract["gradient"]) : Arrays();
    }
    if (due.empty() || due[member].numel() == 0 || !answer.tracked) return Outcome::skipped();
    if (!answer.gradient.defined()) {
      return Outcome::broken(answer.who +
                                 " got no gradient: the result is cut off from the input\n" +
                                 g.contract.hint("it is meant to be", "gradient", "none"),
                             "cut");
    }
    if (!is_like(answer.gradient, answer.inputs[0].values))
      return Outcome::broken(answer.who +
                             " got a gradient of another shape or dtype than its input");
    const Array got = answer.gradient.reshaped(due[member].shape());
    return same_values(got, due[member]) ? Outcome::holds()
                                         : wrong_gradient(g, call, member, got, due[member]);
  };
  return with_reason(g.on_each(check), kNoBackward);
}

Outcome gradient_locality(const Gathered& g) {
  if (g.terms.gradient == GatherTerms::kUnchecked) return Outcome::inapplicable(kGradientUnchecked);
  if (g.terms.gradient == GatherTerms::kSum || g.terms.gradient == GatherTerms::kNone) {
    return Outcome::inapplicable(
        "it is only for gradient=local and scaled; declare one if that is what you meant");
  }
  if (g.c.setting.members() < 2) return Outcome::inapplicable(kOnlyOneRank);
  const auto check = [&](const Answer& answer, size_t call, size_t member) {
    const Answer& first = g.answers[0][member];
    if (g.c.calls[call].keep != std::ptrdiff_t(member) || !answer.gradient.defined() ||
        !is_like(answer.gradient, first.gradient) ||
        // An expanded upstream gradient cannot change in some rows only.
        !same_bits(g.due_gradients(call, "local")[member], g.due_gradients(0, "local")[member])) {
      return Outcome::skipped();
    }
    if (same_values(answer.gradient, first.gradient)) return Outcome::holds();
    return differing(
        answer.who +
            " got another gradient when only other ranks' rows and upstream gradients changed",
        answer.gradient, first.gradient);
  };
  return with_reason(g.on_each(check),
                     "no case changed only the other ranks' rows for a second backward pass; run "
                     "more cases, or pin calls=others-change");
}

Outcome input_untouched(const Gathered& g) {
  if (g.answers.empty()) return Outcome::skipped();
  const Outcome inputs = check_inputs_untouched(g.answers, false);
  return inputs.state == Outcome::kBroken
             ? inputs
             : check_upstream_untouched(g.answers, g.contract, g.terms.calls);
}

Outcome no_aliasing(const Gathered& g) {
  if (g.answers.empty()) return Outcome::skipped();
  // A joined result can be the input only where the other ranks have no rows, or `values` breaks.
  return check_no_aliasing(g.answers, [&](size_t member, size_t slot, size_t) {
    return g.form != Form::kList || slot == member;
  });
}

Outcome repeatable(const Gathered& g) {
  const auto again = std::ranges::find_if(g.c.calls, &GatherCall::repeat);
  if (g.answers.empty()) return Outcome::skipped();
  if (again == g.c.calls.end()) return Outcome::inapplicable(kNoRepeatedCall);
  return check_repeated(g.answers, again - g.c.calls.begin());
}

Outcome single_rank_identity(const Gathered& g) {
  if (!g.terms.has_identity) return Outcome::inapplicable(kNotPromised);
  if (!g.is_identity)
    return Outcome::inapplicable("no case had a lone rank; run more cases, or pin world=1");
  return g.on_each([](const Answer& answer, size_t, size_t) {
    if (answer.form == Form::kTensor && answer.slots[0].is_input) return Outcome::holds();
    return Outcome::broken(answer.who + " is alone, and did not get its input itself back");
  });
}

Outcome raises_uninitialized(const Gathered& g) {
  if (g.c.initialized) {
    return Outcome::inapplicable(
        g.contract["raises-uninitialized"] == "no"
            ? kNotPromised
            : "every case had a process group; run more cases, or pin initialized=false");
  }
  if (g.run.ranks[0].ending == Ending::kRaised) return Outcome::holds();
  return Outcome::broken("it returned, though there is no process group");
}

constexpr Property<Gathered> kGatherProperties[] = {
    {"size-invariant", "The result has the contract's form, and every rank's rows and no others.",
     size_invariant},
    {"dtype-device", "The result has the input's dtype and device.", dtype_device},
    {"values", "Every rank gets all ranks' rows, in rank order, bit for bit.", values},
    {"gradient-value", "The input's gradient is what the contract's rule gives.", gradient_value},
    {"gradient-locality",
     "Under local and scaled, other ranks' rows and upstream gradients have no effect.",
     gradient_locality},
    {"input-untouched",
     "The input, the upstream gradient, and the memory around a view stay as they were.",
     input_untouched},
    {"no-aliasing",
     "No slots share memory, nor do two calls' results. A rank's own slot may be its input.",
     no_aliasing},
    {"repeatable", "The same inputs give the same result and gradient again.", repeatable},
    {"single-rank-identity", "Where promised, a lone rank gets its input itself.",
     single_rank_identity},
    {"raises-uninitialized", "Where promised, it raises if there is no process group.",
     raises_uninitialized},
};

}  // namespace

std::vector<PropertyInfo> gather_properties() { return list_properties(kGatherProperties); }

std::vector<Outcome> judge_gather(const Trial& trial) {
  std::vector<Outcome> outcomes = check_properties(kGatherProperties, Gathered(trial));
  if (trial.c.as<GatherCase>().initialized) return outcomes;
  for (Outcome& each : outcomes)
    each = with_reason(each, "no case had a process group; leave `initialized` unpinned");
  return outcomes;
}

}  // namespace rankcheck::properties
