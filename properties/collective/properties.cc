#include <fmt/format.h>
#include <fmt/ranges.h>
#include <rankcheck/properties/collective/parts.h>
#include <rankcheck/properties/shared/skips.h>
#include <rankcheck/properties/shared/tensors/answer.h>
#include <rankcheck/properties/shared/tensors/reduction.h>
#include <rankcheck/reference/array_collectives.h>
#include <cmath>

#include <bit>

namespace rankcheck::properties {
namespace {

using namespace harness;

// One call, by member, whichever form the subject has.
struct Exchange {
  Arrays inputs;
  Arrays results;  // undefined where the shape or the dtype is wrong
  Names who;
};

struct Collected {
  explicit Collected(const Trial& trial)
      : contract(trial.scope.contract),
        terms(trial.scope.as<CollectiveTerms>()),
        c(trial.c.as<CollectiveCase>()),
        answers(read_answers(c.setting, trial.jobs.back(), trial.observation.back())),
        is_local(terms.calls.is_local),
        members(c.setting.members()) {
    for (size_t call = 0; call < answers.size(); ++call) {
      Exchange& exchange = exchanges.emplace_back();
      for (int64_t member = 0; member < members; ++member) {
        const Answer& answer = answers[call][is_local ? 0 : member];
        const Array& input = answer.inputs[is_local ? member : 0].values;
        const Array result =
            is_well_shaped(answer, call) ? answer.slots[is_local ? member : 0].values : Array();
        exchange.inputs.push_back(input);
        exchange.results.push_back(result.defined() && result.dtype() == input.dtype() ? result
                                                                                       : Array());
        exchange.who.push_back(
            is_local ? fmt::format("rank {}{}", member,
                                   answers.size() > 1 ? fmt::format(", in call {},", call + 1) : "")
                     : answer.who);
      }
    }
  }

  bool is_well_shaped(const Answer& answer, size_t call) const {
    const bool right_form =
        answer.form == (is_local ? Form::kList : Form::kTensor) || answer.form == Form::kNone;
    return right_form && answer.slots.size() == answer.inputs.size() &&
           std::ranges::all_of(answer.slots, [&](const Slot& slot) {
             return slot.placement.shape == c.result_shape(call);
           });
  }

  const Contract& contract;
  const CollectiveTerms& terms;
  const CollectiveCase& c;
  Answers answers;
  bool is_local;
  int64_t members;
  std::vector<Exchange> exchanges;
};

Outcome has_due_length(const Collected& k) {
  for (size_t call = 0; call < k.answers.size(); ++call) {
    for (const Answer& answer : k.answers[call]) {
      if (k.is_well_shaped(answer, call)) continue;
      return Outcome::broken(fmt::format(
          "{} got {}, where {} of {} is due", answer.who, describe_result(answer),
          k.is_local ? "a list of " + counted(k.members, "tensor") : "a tensor",
          k.c.calls[call].shape.empty() ? fmt::format("length {}", k.c.result_shape(call)[0])
                                        : fmt::format("shape {}", k.c.result_shape(call))));
    }
  }
  return Outcome::holds();
}

Outcome keeps_dtype(const Collected& k) { return check_dtype_and_device(k.answers); }

// A caller of a function that works in place may drop what it returns, and read the input. Where we
// only saw it change its input, it has promised no such thing.
Outcome leaves_result_in_input(const Collected& k) {
  const Contract::Term& term = k.contract.term("input");
  for (size_t call = 0; call < k.exchanges.size() && term.value == "in-place"; ++call) {
    for (int64_t member = 0; member < k.members; ++member) {
      const Array& result = k.exchanges[call].results[member];
      const Input& input = k.answers[call][k.is_local ? 0 : member].inputs[k.is_local ? member : 0];
      if (!result.defined() || same_values(result, input.values_after)) continue;
      const std::string waiver =
          k.contract.hint("its callers use only what it returns", "input", "overwritten");
      if (term.source != Contract::Source::kDeclared) {
        return {Outcome::kWarns,
                "It changes its input, which does not always end up holding the result that it "
                "returns.\n" +
                    waiver +
                    "\nTo make it a failure: " + k.contract.spell({{"input", "in-place"}})};
      }
      Outcome outcome = differing(
          k.exchanges[call].who[member] + " has an input that does not end up holding the result",
          input.values_after, result);
      outcome.message += "\n" + waiver;
      outcome.tag = "input";
      return outcome;
    }
  }
  return Outcome::holds();
}

Outcome has_due_values(const Collected& k) {
  Outcome outcome = Outcome::skipped();
  for (size_t call = 0; call < k.exchanges.size(); ++call) {
    const Exchange& exchange = k.exchanges[call];
    const Arrays due =
        reference::simulate(exchange.inputs, k.c.collective.name(), k.contract["op"]);
    const bool rounding = k.c.setting.values == Style::kRounding;
    for (int64_t member = 0; member < k.members; ++member) {
      const Array& got = exchange.results[member];
      if (!got.defined()) continue;
      outcome = Outcome::holds();
      if (same_bits(got, due[member])) continue;
      Arrays parts;
      for (const Array& input : k.terms.op.empty() ? Arrays() : exchange.inputs) {
        parts.push_back(k.c.collective.is_shared()
                            ? input
                            : input.narrow(0, member * got.shape()[0], got.shape()[0]));
      }
      if (k.terms.op.empty() || !is_reduction(got, parts, k.terms.op, rounding)) {
        return differing(exchange.who[member] + " got wrong values" +
                             (k.terms.op.empty() ? "" : " for op=" + k.terms.op),
                         got, due[member], inputs_of(k.c.setting, k.answers[call]));
      }
    }
  }
  return outcome.state == Outcome::kHolds ? leaves_result_in_input(k) : outcome;
}

Outcome ranks_agree(const Collected& k) {
  if (!k.c.collective.is_shared())
    return Outcome::inapplicable("each rank is due another result; `values` checks those");
  if (k.members < 2) return Outcome::inapplicable(kOnlyOneRank);
  for (const Exchange& exchange : k.exchanges) {
    if (!std::ranges::all_of(exchange.results, &Array::defined)) return Outcome::skipped();
    for (int64_t member = 1; member < k.members; ++member) {
      if (same_reduced_bits(exchange.results[member], exchange.results[0])) continue;
      return differing(exchange.who[member] + " got other bits than the first rank",
                       exchange.results[member], exchange.results[0]);
    }
  }
  return Outcome::holds();
}

Arrays as_doubles(const Arrays& tensors, bool absolute) {
  Arrays doubles;
  for (const Array& tensor : tensors)
    doubles.push_back(absolute ? magnitudes(tensor) : tensor.to(Dtype::kFloat64));
  return doubles;
}

// How far each element of a gradient may lie from what is due: by rounding, or by any amount where
// ranks tie for the extreme.
std::vector<double> leeway(const Collected& k, const Arrays& inputs, const Arrays& upstream,
                           int64_t member) {
  std::vector<double> allowed(inputs[member].numel());
  if (k.terms.gradient == CollectiveTerms::kIdentity) return allowed;
  if (k.terms.op == "max" || k.terms.op == "min") {
    const std::vector<double> extreme = reference::reduce(inputs, k.terms.op).reals();
    const std::vector<double> own = inputs[member].reals();
    for (int64_t other = 0; other < k.members; ++other) {
      const std::vector<double> theirs = inputs[other].reals();
      for (size_t i = 0; i < allowed.size() && other != member; ++i) {
        if (own[i] == extreme[i] && theirs[i] == extreme[i]) allowed[i] = INFINITY;
      }
    }
  } else if (k.terms.op == "product" ||
             (k.terms.op == "avg" && !std::has_single_bit(inputs.size()))) {
    allowed = reference::collective_gradients(as_doubles(inputs, true), as_doubles(upstream, true),
                                              k.c.collective.name(), k.terms.op)[member]
                  .reals();
    for (double& size : allowed) size *= rounding_bound(inputs[0].dtype(), 2 * k.members + 2);
  }
  return allowed;
}

bool is_within(const std::vector<double>& got, const std::vector<double>& due,
               const std::vector<double>& allowed) {
  for (size_t i = 0; i < got.size(); ++i) {
    if (allowed[i] != INFINITY && !(std::abs(got[i] - due[i]) <= allowed[i])) return false;
  }
  return true;
}

Outcome has_due_gradient(const Collected& k) {
  if (k.is_local)
    return Outcome::inapplicable("the local form has no backward; check one rank's part too");
  if (!k.terms.calls.has_gradient)
    return Outcome::inapplicable(
        "the contract says gradient=unchecked; declare a rule to check it");
  Outcome outcome = Outcome::inapplicable(kNoBackward);
  const std::string& rule = k.contract["gradient"];
  for (size_t call = 0; call < k.exchanges.size(); ++call) {
    const Exchange& exchange = k.exchanges[call];
    if (!k.answers[call][0].upstream.defined() || k.c.calls[call].length == 0 ||
        !std::ranges::all_of(exchange.results, &Array::defined))
      continue;
    Arrays upstream;
    for (const Answer& answer : k.answers[call]) upstream.push_back(answer.effective_upstream());
    const Arrays due = k.terms.gradient == CollectiveTerms::kIdentity
                           ? as_doubles(upstream, false)
                           : reference::collective_gradients(
                                 as_doubles(exchange.inputs, false), as_doubles(upstream, false),
                                 k.c.collective.name(), k.contract["op"]);
    for (int64_t member = 0; member < k.members; ++member) {
      const Answer& answer = k.answers[call][member];
      if (!answer.tracked) continue;
      if (!answer.gradient.defined())
        return Outcome::broken(
            answer.who + " got no gradient: the result is cut off from the input", "cut");
      if (!is_like(answer.gradient, exchange.inputs[member]))
        return Outcome::broken(answer.who +
                               " got a gradient of another shape or dtype than its input");
      const int64_t length = answer.gradient.shape()[0];
      const Array own =
          due[member].narrow(0, due[member].shape()[0] > length ? member * length : 0, length);
      if (!is_within(answer.gradient.reals(), own.reals(),
                     leeway(k, exchange.inputs, upstream, member))) {
        return differing(fmt::format("{} got a wrong gradient for gradient={}", answer.who, rule),
                         answer.gradient, own.to(answer.gradient.dtype()),
                         inputs_of(k.c.setting, k.answers[call], true));
      }
      outcome = Outcome::holds();
    }
  }
  return outcome;
}

Outcome keeps_input(const Collected& k) {
  const Outcome inputs = check_inputs_untouched(k.answers, k.terms.may_overwrite);
  return inputs.state == Outcome::kBroken
             ? inputs
             : check_upstream_untouched(k.answers, k.contract, k.terms.calls);
}

Outcome shares_no_memory(const Collected& k) {
  const bool may_share = k.members == 1 || k.terms.may_overwrite;
  return check_no_aliasing(
      k.answers, [&](size_t, size_t slot, size_t input) { return may_share && slot == input; });
}

Outcome repeats(const Collected& k) {
  const auto again = std::ranges::find_if(k.c.calls, &CollectiveCall::repeat);
  return again == k.c.calls.end() ? Outcome::inapplicable(kNoRepeatedCall)
                                  : check_repeated(k.answers, again - k.c.calls.begin());
}

constexpr Property<Collected> kCollectiveProperties[] = {
    {"size-invariant", "Each rank's result is one tensor of the shape that is due.",
     has_due_length},
    {"dtype-device", "The result has the input's dtype and device.", keeps_dtype},
    {"values",
     "Moved data is right bit for bit. A reduction is exact, or for general floats within its "
     "error bound. If input=in-place is declared, the input holds it too.",
     has_due_values},
    {"ranks-agree", "Where all ranks get the same result, they get the same bits.", ranks_agree},
    {"gradient-value", "The input's gradient is what the contract's rule gives.", has_due_gradient},
    {"input-untouched",
     "The input stays as it was, under input=kept; and so do the upstream gradient and the "
     "memory around a view.",
     keeps_input},
    {"no-aliasing",
     "Results share memory with no other result, and with an input only in place or on a lone "
     "rank.",
     shares_no_memory},
    {"repeatable", "The same inputs give the same result and gradient again.", repeats},
};

}  // namespace

std::vector<PropertyInfo> collective_properties() { return list_properties(kCollectiveProperties); }

std::vector<Outcome> judge_collective(const Trial& trial) {
  return check_properties(kCollectiveProperties, Collected(trial));
}

}  // namespace rankcheck::properties
