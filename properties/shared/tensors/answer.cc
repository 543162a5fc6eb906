#include <fmt/format.h>
#include <rankcheck/properties/shared/tensors/answer.h>
#include <rankcheck/properties/shared/tensors/view.h>

namespace rankcheck::properties {
namespace {

using namespace harness;

constexpr int64_t kMaxDrawn = 256;
constexpr int64_t kMaxPrinted = 12;
constexpr size_t kMaxCaptioned = 4;
constexpr int kFewestDigits = 4;
constexpr int kAllDigits = 17;

uint64_t end_of(const Placement& p) {
  int64_t span = p.stride.empty() ? count_of(p.shape) : 1;
  for (size_t dim = 0; dim < p.stride.size(); ++dim) span += (p.shape[dim] - 1) * p.stride[dim];
  return p.address + span * p.element_size;
}

// The byte ranges that a tensor covers, in order.
std::vector<std::pair<uint64_t, uint64_t>> ranges_of(const Placement& p) {
  if (p.stride.empty()) return {{p.address, end_of(p)}};
  std::vector<std::pair<uint64_t, uint64_t>> ranges = {{p.address, p.address + p.element_size}};
  for (size_t dim = 0; dim < p.shape.size(); ++dim) {
    const size_t known = ranges.size();
    for (int64_t index = 1; index < p.shape[dim]; ++index) {
      const uint64_t shift = index * p.stride[dim] * p.element_size;
      for (size_t i = 0; i < known; ++i)
        ranges.emplace_back(ranges[i].first + shift, ranges[i].second + shift);
    }
  }
  std::ranges::sort(ranges);
  return ranges;
}

Placement placement_of(const Json& layout, const Json& located, const Array& values) {
  Placement placement{0, 1, layout.at("shape")};
  if (!values.defined()) return placement;
  placement.address = located.value("address", uint64_t{0});
  placement.element_size = size_of(values.dtype());
  if (layout.contains("stride")) placement.stride = layout["stride"].get<Ints>();
  return placement;
}

Slot read_slot(const Json& json) {
  Slot slot{json.at("dtype"), json.value("device", "")};
  if (const auto dtype = find_dtype(slot.dtype); dtype && json.contains("bytes")) {
    slot.values = {*dtype, json.at("shape"), json["bytes"].get_binary()};
  }
  slot.placement = placement_of(json, json, slot.values);
  slot.tracked = json.contains("tracked");
  slot.is_input = json.contains("is_input");
  return slot;
}

}  // namespace

Input read_input(const Json& view, const Json& after) {
  const Array before = read_view(view);
  Input input{before, placement_of(view, after, before)};
  input.reshaped = after.contains("reshaped");
  input.values_after = before;
  if (after.contains("bytes")) {
    // A storage that was resized counts as zero where it has no bytes.
    reference::Bytes now = after["bytes"].get_binary();
    now.resize(view.at("bytes").get_binary().size());
    input.values_after = read_view(view, now);
    input.values_changed = !same_bits(input.values_after, before);
    input.surroundings_changed = surroundings_differ(view, now);
  }
  return input;
}

bool overlap(const Placement& a, const Placement& b) {
  if (a.address == 0 || b.address == 0 || a.address >= end_of(b) || b.address >= end_of(a) ||
      count_of(a.shape) == 0 || count_of(b.shape) == 0) {
    return false;
  }
  const auto first = ranges_of(a);
  const auto second = ranges_of(b);
  for (size_t i = 0, j = 0; i < first.size() && j < second.size();) {
    if (first[i].first < second[j].second && second[j].first < first[i].second) return true;
    ++(first[i].second <= second[j].second ? i : j);
  }
  return false;
}

Answer::Answer(const Json& call, const Json& answer, std::string who)
    : who(std::move(who)), tracked(call.contains("track")), form_name(answer.at("form")) {
  static const Names forms = {"tensor", "list", "None"};
  form = static_cast<Form>(index_of(forms, form_name));
  for (size_t i = 0; i < call["inputs"].size(); ++i) {
    inputs.push_back(read_input(call["inputs"][i], answer.at("inputs").at(i)));
  }
  if (call.contains("upstream")) {
    upstream_after = read_input(call["upstream"], answer.at("upstream"));
    upstream = upstream_after->values;
  }
  for (const Json& slot : answer.at("slots")) slots.push_back(read_slot(slot));
  if (answer.contains("gradient")) gradient = read_slot(answer["gradient"]).values;
}

Array Answer::effective_upstream() const {
  if (tracked || std::ranges::any_of(slots, &Slot::tracked)) return upstream;
  return {upstream.dtype(), upstream.shape(), reference::Bytes(upstream.bytes().size())};
}

Answers read_answers(const Setting& setting, const Job& job, const Run& run) {
  Answers answers;
  for (int64_t member = 0; member < std::min(setting.members(), std::ssize(job.tasks)); ++member) {
    const int64_t rank = setting.rank_of(member);
    const Json& calls = job.tasks[rank]["calls"];
    answers.resize(std::max(answers.size(), calls.size()));
    for (size_t call = 0; call < calls.size(); ++call) {
      std::string who =
          job.tasks[rank].contains("world") ? "the subject" : "rank " + std::to_string(rank);
      if (calls.size() > 1) who += fmt::format(", in call {},", call + 1);
      answers[call].emplace_back(calls[call], run.ranks[rank].result.at("calls").at(call),
                                 std::move(who));
    }
  }
  return answers;
}

bool is_like(const Array& a, const Array& b) {
  return a.defined() && b.defined() && a.dtype() == b.dtype() && a.shape() == b.shape();
}

std::string describe_result(const Answer& answer) {
  if (answer.form == Form::kList) return "a list of " + counted(std::ssize(answer.slots), "tensor");
  if (answer.form != Form::kTensor) return answer.form_name;
  return "a tensor of " + describe_type(answer.slots[0].dtype, answer.slots[0].placement.shape);
}

Captioned inputs_of(const Setting& setting, const std::vector<Answer>& members, bool upstream) {
  Captioned all;
  for (const Answer& answer : members) {
    for (const Input& input : answer.inputs) {
      all.emplace_back(fmt::format("rank {}'s {}", setting.rank_of(std::ssize(all)),
                                   upstream ? "upstream" : "input"),
                       upstream ? answer.upstream : input.values);
    }
  }
  return all.size() <= kMaxCaptioned ? all : Captioned();
}

Outcome differing(const std::string& headline, const Array& got, const Array& due,
                  const Captioned& others, const std::string& due_caption,
                  const std::string& got_caption) {
  int64_t start = 0;
  // A tensor of another size does not line up with these, and is shown from its own start.
  const auto stretch = [&](const Array& whole, int64_t most) {
    const int64_t from = whole.numel() == due.numel() ? start : 0;
    return whole.flattened().narrow(0, from, std::min(most, whole.numel() - from));
  };
  while (start + kMaxPrinted < due.numel() &&
         same_bits(stretch(got, kMaxPrinted), stretch(due, kMaxPrinted))) {
    start += kMaxPrinted;
  }
  int digits = kFewestDigits;
  const auto printed = [&](const Array& whole) {
    return describe_values(stretch(whole, kMaxPrinted + 1), kMaxPrinted, digits);
  };
  while (digits < kAllDigits && printed(got) == printed(due)) ++digits;

  Captioned lines = {{got_caption, got}, {due_caption, due}};
  lines.insert(lines.end(), others.begin(), others.end());
  std::string text = headline;
  for (const auto& [caption, whole] : lines) {
    const bool is_later = start > 0 && whole.numel() == due.numel();
    text += fmt::format("\n  {}  {}{}", caption,
                        is_later ? fmt::format("from element {}: ", start) : "", printed(whole));
  }
  if (printed(got) == printed(due)) text += "\nThey differ only in the bits of a NaN.";
  const bool is_small = due.numel() <= kMaxDrawn;
  const auto drawn = [&](const Array& whole) {
    return with_data(is_small ? whole : stretch(whole, kMaxDrawn));
  };
  return Outcome::broken(std::move(text), "",
                         {{"type", "values"},
                          {"start", is_small ? 0 : start},
                          {"got", drawn(got)},
                          {"due", drawn(due)}});
}

Outcome check_dtype_and_device(const Answers& answers) {
  for (const auto& call : answers) {
    for (const Answer& answer : call) {
      const std::string due = name_of(answer.inputs[0].values.dtype());
      for (const Slot& slot : answer.slots) {
        if (slot.dtype != due) {
          return Outcome::broken(
              fmt::format("{} got {} for an input of {}", answer.who, slot.dtype, due), "dtype");
        }
        if (!slot.device.empty()) {
          return Outcome::broken(
              fmt::format("{} got its result on {}, which is not the input's device", answer.who,
                          slot.device),
              "device");
        }
      }
    }
  }
  return Outcome::holds();
}

Outcome check_inputs_untouched(const Answers& answers, bool may_change) {
  for (const auto& call : answers) {
    for (const Answer& answer : call) {
      for (const Input& input : answer.inputs) {
        if (input.values_changed && !may_change) {
          return differing(answer.who + " had its input changed", input.values_after, input.values);
        }
        if (input.surroundings_changed) {
          return Outcome::broken(answer.who +
                                 " wrote to the memory around its input, which is a view");
        }
        if (input.reshaped) {
          return Outcome::broken(answer.who + " had its input resized, or pointed at other memory");
        }
      }
    }
  }
  return Outcome::holds();
}

Outcome check_upstream_untouched(const Answers& answers, const Contract& contract,
                                 const CallTerms& terms) {
  for (const auto& call : answers) {
    for (const Answer& answer : call) {
      const std::optional<Input>& given = answer.upstream_after;
      if (!given || !terms.keeps_upstream ||
          !(given->values_changed || given->surroundings_changed || given->reshaped))
        continue;
      const std::string headline = answer.who + " had its upstream gradient changed by backward";
      Outcome outcome = given->values_changed
                            ? differing(headline, given->values_after, given->values)
                            : Outcome::broken(headline);
      outcome.tag = "upstream";
      outcome.message +=
          "\nAutograd hands that same tensor to other branches, as in f(x) + residual. Work on a "
          "clone.\n" +
          contract.hint("nothing else ever gets it", "upstream", "overwritten");
      return outcome;
    }
  }
  return Outcome::holds();
}

Outcome check_no_aliasing(const Answers& answers,
                          const std::function<bool(size_t, size_t, size_t)>& may_be_input) {
  for (size_t member = 0; member < answers[0].size(); ++member) {
    for (size_t call = 0; call < answers.size(); ++call) {
      const Answer& answer = answers[call][member];
      for (size_t i = 0; i < answer.slots.size(); ++i) {
        const Placement& slot = answer.slots[i].placement;
        for (size_t j = 0; j < answer.inputs.size(); ++j) {
          if (overlap(slot, answer.inputs[j].placement) && !may_be_input(member, i, j)) {
            return Outcome::broken(answer.who + " got a result that shares memory with its input",
                                   "input");
          }
        }
        for (size_t earlier = 0; earlier <= call; ++earlier) {
          const auto& others = answers[earlier][member].slots;
          for (size_t j = 0; j < (earlier == call ? i : others.size()); ++j) {
            if (!overlap(slot, others[j].placement)) continue;
            return earlier == call
                       ? Outcome::broken(fmt::format("{} got slots {} and {} in the same memory",
                                                     answer.who, j, i),
                                         "slots")
                       : Outcome::broken(fmt::format("{} got a result in the memory of that of "
                                                     "call {}, which it overwrites",
                                                     answer.who, earlier + 1),
                                         "calls");
          }
        }
      }
    }
  }
  return Outcome::holds();
}

Outcome check_repeated(const Answers& answers, size_t again) {
  for (size_t member = 0; member < answers[0].size(); ++member) {
    const Answer& first = answers[0][member];
    const Answer& second = answers[again][member];
    const std::string headline =
        second.who + " got another result from the same inputs as in call 1";
    if (first.form != second.form || first.slots.size() != second.slots.size())
      return Outcome::broken(headline);
    for (size_t i = 0; i < first.slots.size(); ++i) {
      const Array& before = first.slots[i].values;
      const Array& now = second.slots[i].values;
      if (!before.defined() || !now.defined() || same_bits(before, now)) continue;
      return is_like(before, now) ? differing(headline, now, before) : Outcome::broken(headline);
    }
    if (is_like(first.gradient, second.gradient) && !same_values(first.gradient, second.gradient)) {
      return differing(second.who + " got another gradient from the same inputs as in call 1",
                       second.gradient, first.gradient);
    }
  }
  return Outcome::holds();
}

}  // namespace rankcheck::properties
