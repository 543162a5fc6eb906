#include <fmt/format.h>
#include <fmt/ranges.h>
#include <rankcheck/properties/test/parts.h>

namespace rankcheck::properties {
namespace {

using namespace harness;

constexpr int64_t kMaxListedElements = 256;
constexpr int64_t kMaxListedRanks = 8;

std::string nested_code(const Array& tensor) {
  if (tensor.dim() > 0) {
    Names parts;
    for (const Array& part : tensor.split(Ints(tensor.shape()[0], 1)))
      parts.push_back(nested_code(part.reshaped({part.shape().begin() + 1, part.shape().end()})));
    return fmt::format("[{}]", fmt::join(parts, ", "));
  }
  const double element = tensor.reals()[0];
  if (tensor.dtype() == Dtype::kBool) return element == 0 ? "False" : "True";
  if (!is_floating(tensor.dtype())) return std::to_string(tensor.wholes()[0]);
  // The shortest digits that give the same element.
  return tensor.dtype() == Dtype::kFloat64 ? fmt::to_string(element)
                                           : fmt::to_string(static_cast<float>(element));
}

std::string tensor_code(const Array& tensor) {
  const std::string dtype = name_of(tensor.dtype());
  if (tensor.numel() > kMaxListedElements)
    return fmt::format("...  # the saved case has this {}", describe_type(dtype, tensor.shape()));
  if (tensor.numel() == 0)
    return fmt::format("torch.empty({}, dtype=torch.{})", tensor.shape(), dtype);
  return fmt::format("torch.tensor({}, dtype=torch.{})", nested_code(tensor), dtype);
}

std::string scalar_code(const TestInput& input, const Json& value) {
  if (input.sort == TestInput::kBooleans) return value == true ? "True" : "False";
  if (input.sort == TestInput::kSampled)
    return input.codes[index_of(input.choices, value.get<std::string>())];
  return to_text(input.sort == TestInput::kFloats ? Json(value.get<double>()) : value);
}

}  // namespace

std::string list_inputs(const TestCase& c, const TestTerms& terms) {
  std::string common;
  Names own(std::min(c.world, kMaxListedRanks));
  for (const TestInput& input : terms.inputs) {
    if (input.sort != TestInput::kRows && !input.split) {
      common += fmt::format("\n{} = {}", input.name,
                            input.is_tensor() ? tensor_code(c.tensor(input))
                                              : scalar_code(input, c.inputs.at(input.name)));
      continue;
    }
    const Arrays parts = c.ranks_parts(input, c.tensor(input));
    for (size_t rank = 0; rank < own.size(); ++rank)
      own[rank] += fmt::format("\n{} = {}", input.name, tensor_code(parts[rank]));
  }
  Names blocks;
  if (!common.empty()) blocks.push_back("# every rank" + common);
  for (size_t rank = 0; rank < own.size() && !own[0].empty(); ++rank)
    blocks.push_back(fmt::format("# rank {}{}", rank, own[rank]));
  return fmt::to_string(fmt::join(blocks, "\n"));
}

}  // namespace rankcheck::properties
