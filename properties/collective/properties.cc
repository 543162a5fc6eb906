#include <fmt/format.h>
#include <rankcheck/properties/collective/properties.h>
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
  Collected(const Collective& collective, const Trial& trial)
      : collective(collective),
        contract(trial.scope.contract),
        c(CollectiveCase::read(collective, trial.data)),
        answers(read_answers(trial.jobs[0], trial.observation[0])),
        is_local(contract["form"] == "world"),
        members(c.setting.members()),
        op(collective.op(contract)) {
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

  int64_t due_length(size_t call) const {
    return collective.result_length(c.calls[call].length, members);
  }

  bool is_well_shaped(const Answer& answer, size_t call) const {
    const bool right_form = answer.form == (is_local ? "list" : "tensor") || answer.form == "None";
    return right_form && answer.slots.size() == answer.inputs.size() &&
           std::ranges::all_of(answer.slots, [&](const Slot& slot) {
             return slot.placement.shape == Ints{due_length(call)};
           });
  }

  const Collective& collective;
  const Contract& contract;
  CollectiveCase c;
  Answers answers;
  bool is_local;
  int64_t members;
  std::string op;
  std::vector<Exchange> exchanges;
};

Outcome has_due_length(const Collected& k) {
  for (size_t call = 0; call < k.answers.size(); ++call) {
    for (const Answer& answer : k.answers[call]) {
      if (k.is_well_shaped(answer, call)) continue;
      return Outcome::broken(fmt::format(
          "{} got {}, where {} of length {} is due", answer.who, describe_result(answer),
          k.is_local ? "a list of " + counted(k.members, "tensor") : "a tensor",
          k.due_length(call)));
    }
  }
  return Outcome::holds();
}

Outcome keeps_dtype(const Collected& k) { return check_dtype_and_device(k.answers); }

Outcome has_due_values(const Collected& k) {
  Outcome outcome = Outcome::skipped();
  for (size_t call = 0; call < k.exchanges.size(); ++call) {
    const Exchange& exchange = k.exchanges[call];
    const Arrays due = reference::simulate(exchange.inputs, k.collective.name, k.contract["op"]);
    const bool rounding = k.c.setting.values == "rounding";
    for (int64_t member = 0; member < k.members; ++member) {
      const Array& got = exchange.results[member];
      if (!got.defined()) continue;
      outcome = Outcome::holds();
      if (same_bits(got, due[member])) continue;
      Arrays parts;
      for (const Array& input : k.op.empty() ? Arrays() : exchange.inputs) {
        parts.push_back(
            k.collective.is_shared() ? input : input.narrow(0, member * got.numel(), got.numel()));
      }
      if (k.op.empty() || !is_reduction(got, parts, k.op, rounding)) {
        return differing(
            exchange.who[member] + " got wrong values" + (k.op.empty() ? "" : " for op=" + k.op),
            got, due[member]);
      }
    }
  }
  return outcome;
}

Outcome ranks_agree(const Collected& k) {
  if (!k.collective.is_shared() || k.members < 2) return Outcome::skipped();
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
  if (k.contract["gradient"] == "identity") return allowed;
  if (k.op == "max" || k.op == "min") {
    const std::vector<double> extreme = reference::reduce(inputs, k.op).reals();
    const std::vector<double> own = inputs[member].reals();
    for (int64_t other = 0; other < k.members; ++other) {
      const std::vector<double> theirs = inputs[other].reals();
      for (size_t i = 0; i < allowed.size() && other != member; ++i) {
        if (own[i] == extreme[i] && theirs[i] == extreme[i]) allowed[i] = INFINITY;
      }
    }
  } else if (k.op == "product" || (k.op == "avg" && !std::has_single_bit(inputs.size()))) {
    allowed = reference::collective_gradients(as_doubles(inputs, true), as_doubles(upstream, true),
                                              k.collective.name, k.op)[member]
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
  Outcome outcome = Outcome::skipped();
  const std::string& rule = k.contract["gradient"];
  for (size_t call = 0; call < k.exchanges.size(); ++call) {
    const Exchange& exchange = k.exchanges[call];
    if (!k.answers[call][0].upstream.defined() || k.c.calls[call].length == 0 ||
        !std::ranges::all_of(exchange.results, &Array::defined))
      continue;
    Arrays upstream;
    for (const Answer& answer : k.answers[call]) upstream.push_back(answer.upstream);
    const Arrays due = rule == "identity"
                           ? as_doubles(upstream, false)
                           : reference::collective_gradients(as_doubles(exchange.inputs, false),
                                                             as_doubles(upstream, false),
                                                             k.collective.name, k.contract["op"]);
    for (int64_t member = 0; member < k.members; ++member) {
      const Answer& answer = k.answers[call][member];
      if (!answer.gradient.defined())
        return Outcome::broken(
            answer.who + " got no gradient: the result is cut off from the input", "cut");
      const int64_t length = answer.gradient.numel();
      const Array own =
          due[member].narrow(0, due[member].numel() > length ? member * length : 0, length);
      if (!is_within(answer.gradient.reals(), own.reals(),
                     leeway(k, exchange.inputs, upstream, member))) {
        return differing(fmt::format("{} got a wrong gradient for gradient={}", answer.who, rule),
                         answer.gradient, own.to(answer.gradient.dtype()));
      }
      outcome = Outcome::holds();
    }
  }
  return outcome;
}

Outcome keeps_input(const Collected& k) {
  return check_inputs_untouched(k.answers, k.contract["input"] == "in-place");
}

Outcome shares_no_memory(const Collected& k) {
  const bool may_share = k.members == 1 || k.contract["input"] == "in-place";
  return check_no_aliasing(
      k.answers, [&](size_t, size_t slot, size_t input) { return may_share && slot == input; });
}

Outcome repeats(const Collected& k) {
  const auto again = std::ranges::find_if(k.c.calls, &CollectiveCall::repeat);
  return again == k.c.calls.end() ? Outcome::skipped()
                                  : check_repeated(k.answers, again - k.c.calls.begin());
}

constexpr Property<Collected> kCollectiveProperties[] = {
    {"size-invariant", "Each rank's result is one tensor of the length that is due.",
     has_due_length},
    {"dtype-device", "The result has the input's dtype and device.", keeps_dtype},
    {"values",
     "Moved data is right bit for bit. A reduction is exact, or for general floats within its "
     "error bound.",
     has_due_values},
    {"ranks-agree", "Where all ranks get the same result, they get the same bits.", ranks_agree},
    {"gradient-value", "The input's gradient is what the contract's rule gives.", has_due_gradient},
    {"input-untouched",
     "The input stays as it was, unless input=in-place; and so does the memory around a view.",
     keeps_input},
    {"no-aliasing",
     "Results share memory with no other result, and with an input only in place or on a lone "
     "rank.",
     shares_no_memory},
    {"repeatable", "The same inputs give the same result and gradient again.", repeats},
};

}  // namespace

std::vector<PropertyInfo> collective_properties() { return list_properties(kCollectiveProperties); }

std::vector<Outcome> judge_collective(const Collective& collective, const Trial& trial) {
  return check_properties(kCollectiveProperties, Collected(collective, trial));
}

}  // namespace rankcheck::properties
