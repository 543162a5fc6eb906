#include <rankcheck/properties/test/parts.h>
#include <rankcheck/reference/array_gather.h>

#include <cmath>
#include <numeric>

namespace rankcheck::properties {
namespace {

using namespace harness;

constexpr int64_t kMaxSingly = 24;
constexpr int64_t kMaxSpelled = 4096;

int64_t first_row(const TestCase& c, int64_t rank) {
  return std::reduce(c.rows.begin(), c.rows.begin() + rank);
}

void drop_rows(TestCase& c, const TestTerms& terms, int64_t rank, int64_t from, int64_t count) {
  const int64_t start = first_row(c, rank) + from;
  for (const TestInput& input : terms.inputs) {
    if (input.sort != TestInput::kRows) continue;
    const Arrays parts = c.tensor(input).split({start, count, c.whole_batch() - start - count});
    c.inputs[input.name] = with_data(reference::gather({parts[0], parts[2]}));
  }
  c.rows[rank] -= count;
}

// A rank's rows are dropped with it, or go to its neighbour.
void add_fewer_ranks(const TestCase& c, const TestTerms& terms, std::vector<TestCase>& all) {
  for (int64_t rank = 0; c.world > 1 && rank < std::min(c.world, kMaxSingly); ++rank) {
    for (const bool keeps_rows : {false, true}) {
      TestCase& fewer = all.emplace_back(c);
      --fewer.world;
      if (!terms.has_rows) return;
      if (!keeps_rows) drop_rows(fewer, terms, rank, 0, c.rows[rank]);
      fewer.rows[rank == 0 ? 1 : rank - 1] += fewer.rows[rank];
      fewer.rows.erase(fewer.rows.begin() + rank);
    }
  }
}

void add_fewer_rows(const TestCase& c, const TestTerms& terms, std::vector<TestCase>& all) {
  for (const bool is_first : {false, true}) {
    TestCase& fewer = all.emplace_back(c);
    for (int64_t rank = 0; rank < c.world; ++rank) {
      if (c.rows[rank] > 1) drop_rows(fewer, terms, rank, is_first ? 0 : c.rows[rank] - 1, 1);
    }
  }
  for (int64_t rank = 0; rank < c.world; ++rank) {
    for (int64_t row = 0; row < c.rows[rank] && first_row(c, rank) + row < kMaxSingly; ++row)
      drop_rows(all.emplace_back(c), terms, rank, row, 1);
  }
}

// Ever less plain, and ending before the number itself.
std::vector<double> plainer_numbers(double number, const TestInput& input) {
  std::vector<double> all;
  for (const double each : {0.0, 1.0, -1.0, 2.0, std::round(number), std::round(number * 2) / 2,
                            std::round(number * 10) / 10, std::round(number * 100) / 100}) {
    const double stored = Array::of_reals(input.dtype, {}, {input.nearest(each)}).reals()[0];
    if (stored == number) break;
    if (std::ranges::count(all, stored) == 0) all.push_back(stored);
  }
  return all;
}

void add_plainer_tensors(const TestCase& c, const TestInput& input, bool singly,
                         std::vector<TestCase>& all) {
  const Array tensor = c.tensor(input);
  const std::vector<double> elements = tensor.reals();
  const auto add = [&](int64_t from, int64_t to, size_t plainness) {
    std::vector<double> changed = elements;
    for (int64_t at = from; at < to; ++at) {
      const std::vector<double> plainer = plainer_numbers(elements[at], input);
      if (plainness < plainer.size()) changed[at] = plainer[plainness];
    }
    if (changed != elements)
      all.emplace_back(c).inputs[input.name] =
          with_data(Array::of_reals(input.dtype, tensor.shape(), changed));
  };
  const int64_t parts = singly ? std::min(tensor.numel(), kMaxSingly) : 1;
  for (int64_t part = 0; part < parts; ++part) {
    for (size_t plainness = 0; plainness < 8; ++plainness)
      add(tensor.numel() * part / parts, tensor.numel() * (part + 1) / parts, plainness);
  }
}

}  // namespace

std::vector<TestCase> simpler_tests(const TestCase& given, const TestTerms& terms) {
  std::vector<TestCase> all;
  // Fewer ranks may show a fault only with other data.
  for (int64_t seed = 1; given.world > 2 && seed <= 6; ++seed) {
    TestCase& two = all.emplace_back(given);
    two.world = 2;
    two.seed = seed;
    if (terms.has_rows) two.rows = {std::ranges::min(given.rows), std::ranges::max(given.rows)};
    for (const TestInput& input : terms.inputs) {
      if (input.is_tensor()) two.inputs.erase(input.name);
    }
  }
  int64_t elements = 0;
  for (const TestInput& input : terms.inputs) elements += count_of(given.shape_of(input));
  if (elements > kMaxSpelled) return all;

  const TestCase c = given.spelled_out(terms);
  add_fewer_ranks(c, terms, all);
  if (terms.has_rows) add_fewer_rows(c, terms, all);
  std::erase_if(all, [&](const TestCase& each) {
    const bool is_odder = terms.has_rows && spread_of(each.rows) > spread_of(c.rows);
    return is_odder || (each.world == c.world && each.rows == c.rows);
  });
  for (const bool singly : {false, true}) {
    for (const TestInput& input : terms.inputs) {
      if (input.is_tensor()) add_plainer_tensors(c, input, singly, all);
      if (input.sort != TestInput::kFloats || singly) continue;
      for (const double number : plainer_numbers(c.inputs[input.name], input))
        all.emplace_back(c).inputs[input.name] = number;
    }
  }
  return all;
}

}  // namespace rankcheck::properties
