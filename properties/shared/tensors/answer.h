// Internal. One call of a subject over tensors, read back from its task and result; and the checks
// that gathers and collectives share.
#pragma once

#include <rankcheck/harness/model/kind.h>
#include <rankcheck/properties/shared/tensors/setting.h>

namespace rankcheck::properties {

// Where a tensor's elements lie in a rank's memory. An address of zero is unknown.
struct Placement {
  uint64_t address = 0;
  int64_t element_size = 1;
  harness::Ints shape;
  harness::Ints stride;  // empty if contiguous
};

// True only if some byte belongs to both.
bool overlap(const Placement& a, const Placement& b);

struct Slot {
  std::string dtype;
  std::string device;  // empty: the input's
  Placement placement;
  Array values;  // undefined for an unknown dtype or an absurd size
  bool tracked = false;
  bool is_input = false;
};

struct Input {
  Array values;
  Placement placement;
  bool values_changed = false;
  bool surroundings_changed = false;
  bool reshaped = false;
  Array values_after;
};

// From the view in a task, and what the driver said of it afterwards.
Input read_input(const harness::Json& view, const harness::Json& after);

enum class Form { kTensor, kList, kNone, kOther };

struct Answer {
  Answer(const harness::Json& call, const harness::Json& answer, std::string who);

  // A rank whose input and result need no gradient runs no backward pass, and so adds zeros.
  Array effective_upstream() const;

  std::string who;  // "rank 1", or "rank 1, in call 2,"
  std::vector<Input> inputs;
  bool tracked;    // the input required a gradient
  Array upstream;  // undefined if there was no backward pass
  Form form;
  std::string form_name;  // "tensor", "list", "None", or a description such as "a dict"
  std::vector<Slot> slots;
  std::optional<Input> upstream_after;
  Array gradient;  // undefined if none arrived
};

// By call, and then by member of the group.
using Answers = std::vector<std::vector<Answer>>;
Answers read_answers(const Setting& setting, const harness::Job& job, const harness::Run& run);

// Both are defined, with one dtype and one shape.
bool is_like(const Array& a, const Array& b);

// "a tensor of float32[2]", "a list of 3 tensors", "a dict".
std::string describe_result(const Answer& answer);

// Tensors to show beside a wrong result, each with its caption.
using Captioned = std::vector<std::pair<std::string, Array>>;
// The inputs of one call, or its upstream gradients. None if there are too many to show.
Captioned inputs_of(const Setting& setting, const std::vector<Answer>& members,
                    bool upstream = false);

// A failure that shows `got` beside `due`, which have one shape, from where they first differ and
// to as many digits as show that. `others` follow.
harness::Outcome differing(const std::string& headline, const Array& got, const Array& due,
                           const Captioned& others = {}, const std::string& due_caption = "due",
                           const std::string& got_caption = "got");

harness::Outcome check_dtype_and_device(const Answers& answers);

// With `may_change`, only the memory around the inputs must stay as it was.
harness::Outcome check_inputs_untouched(const Answers& answers, bool may_change);

// Backward leaves the gradient that it is given as it was, unless the contract lets it off.
harness::Outcome check_upstream_untouched(const Answers& answers, const harness::Contract& contract,
                                          const CallTerms& terms);

// No two results of one rank share memory, nor does a result with an input, except that slot i of
// member m may be its own input j where may_be_input(m, i, j).
harness::Outcome check_no_aliasing(const Answers& answers,
                                   const std::function<bool(size_t, size_t, size_t)>& may_be_input);

// Call `again` had the same inputs as the first, so it must have the same results.
harness::Outcome check_repeated(const Answers& answers, size_t again);

}  // namespace rankcheck::properties
