// The inputs and the assertions of <rankcheck/properties/given.h>. Include that header, not this.
#pragma once

#include <ATen/core/ivalue.h>
#include <rankcheck/properties/check.h>
#include <rankcheck/properties/tensor_function.h>

#include <source_location>

namespace rankcheck {

namespace internal {

using Line = std::source_location;

struct Input {
  std::string declaration;  // as JSON
  std::vector<c10::IValue> choices;
};

}  // namespace internal

// A number, or a name: of an integer input in a shape, and "world" for `multiple_of`.
using Size = std::variant<int64_t, std::string>;

struct Elements {
  at::ScalarType dtype = at::kDouble;
  std::optional<double> low;
  std::optional<double> high;
  std::string per_rank = "any";  // for rows: or "nonempty", or "equal"
  std::optional<int64_t> split;  // for tensors
};

internal::Input rows(const std::vector<Size>& shape = {}, const Elements& elements = {},
                     internal::Line line = internal::Line::current());
internal::Input tensors(const std::vector<Size>& shape, const Elements& elements = {},
                        internal::Line line = internal::Line::current());
internal::Input integers(int64_t low, int64_t high, const Size& multiple_of = 1,
                         internal::Line line = internal::Line::current());
internal::Input floats(double low, double high, internal::Line line = internal::Line::current());
internal::Input booleans(internal::Line line = internal::Line::current());
internal::Input sampled_from(const std::vector<c10::IValue>& values,
                             internal::Line line = internal::Line::current());

using Declared = std::vector<std::pair<std::string, internal::Input>>;
using Inputs = std::map<std::string, c10::IValue>;
using Body = std::function<void(const Inputs& inputs, const Group& group)>;

struct Sameness {
  std::optional<int64_t> joined;
  bool ordered = true;
  std::optional<double> rtol;
  std::optional<double> atol;
};

// A value is a tensor, a number, a string or none, or lists, tuples and dicts of them. These three
// throw std::logic_error outside a body.
void same_as_one_process(const c10::IValue& value, const Sameness& sameness = {},
                         internal::Line line = internal::Line::current());
void same_on_all_ranks(const c10::IValue& value, internal::Line line = internal::Line::current());
void assume(bool condition);

namespace internal {

Result check_given(const Declared& inputs, const Body& body, const Options& options);

}  // namespace internal
}  // namespace rankcheck
