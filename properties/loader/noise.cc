// Whether two readers, or two epochs, drew the same random numbers. Noise may be as coarse as a
// coin's toss, so a few equal values prove nothing.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <rankcheck/properties/loader/parts.h>

#include <cmath>

namespace rankcheck::properties::loader {
namespace {

constexpr double kSureBits = 40;
constexpr size_t kSureDistinct = 12;
constexpr size_t kSureConstant = 64;
constexpr size_t kMaxEpochsCompared = 4;
constexpr size_t kMaxCompared = 256;

// What one reader drew in one epoch.
struct Lane {
  std::string reader;
  std::string epoch;
  Names values;
};

// How unlikely the two are to start alike by chance, going by how often each value comes there.
double bits_in_common(const Names& one, const Names& other) {
  const std::span common(one.begin(), std::ranges::mismatch(one, other).in1);
  std::map<std::string_view, double> counts;
  for (const std::string& value : common) ++counts[value];
  double bits = 0;
  for (const auto& [value, count] : counts)
    bits += count * std::log2(static_cast<double>(common.size()) / count);
  return bits;
}

// For a stream that is shuffled after its noise is drawn.
bool one_holds_the_other(const Names& one, const Names& other) {
  const std::set<std::string_view> a(one.begin(), one.end());
  const std::set<std::string_view> b(other.begin(), other.end());
  return a.size() == one.size() && b.size() == other.size() &&
         std::min(a.size(), b.size()) >= kSureDistinct &&
         (std::ranges::includes(a, b) || std::ranges::includes(b, a));
}

// A lane for each reader, and one for all of them in the order of the samples. Padding may bring a
// sample's noise again, and so is left out.
void add_lanes(const Facts& f, const Json::json_pointer& where, const std::string& name,
               std::vector<Lane>& lanes) {
  sampler::Epoch epoch;
  std::map<int64_t, std::string> by_sample;
  std::map<std::string, Names> by_reader;
  for (size_t rank = 0; rank < f.epochs.observation[0].ranks.size(); ++rank) {
    const Json& result = f.epochs.result(0, rank);
    if (!result.contains(where)) return;
    const Ints& indices = epoch.ranks.emplace_back(sampler::read_pass(result[where])).indices;
    const Json noise = result[where].value("noise", Json::array());
    for (size_t place = 0; place < std::min(noise.size(), indices.size()); ++place) {
      if (!noise[place].is_string() || !by_sample.emplace(indices[place], noise[place]).second)
        continue;
      Names& values = by_reader[epoch.reader(rank, place)];
      if (values.size() < kMaxCompared) values.push_back(noise[place]);
    }
  }
  for (auto& [reader, values] : by_reader) lanes.push_back({reader, name, std::move(values)});
  Lane& all = lanes.emplace_back("", name);
  for (auto& [sample, value] : by_sample) all.values.push_back(std::move(value));
}

std::vector<Lane> lanes_of(const Facts& f) {
  std::vector<Lane> lanes;
  const auto run = f.epochs.run();
  if (!f.epochs.has_epochs &&
      f.epochs.result(0, 0).contains("/stepped/second-pass/1"_json_pointer)) {
    // Without set_epoch, every pass is an epoch.
    add_lanes(f, "/stepped/second-pass/0"_json_pointer, "one pass", lanes);
    add_lanes(f, "/stepped/second-pass/1"_json_pointer, "the next", lanes);
    return lanes;
  }
  for (size_t index = 0; index < std::min(run.size(), kMaxEpochsCompared); ++index)
    add_lanes(f, "/passes"_json_pointer / index, fmt::format("epoch {}", run[index].number), lanes);
  return lanes;
}

Outcome repeated(const Lane& one, const Lane& other) {
  const bool is_one_epoch = one.epoch == other.epoch;
  const std::string who =
      is_one_epoch ? fmt::format("{} and {} draw the same noise", one.reader, other.reader)
      : one.reader.empty()
          ? fmt::format("each sample has the same noise in {} and in {}", one.epoch, other.epoch)
          : fmt::format("{} in {} and {} in {} draw the same noise", one.reader, one.epoch,
                        other.reader, other.epoch);
  return Outcome::broken(
      fmt::format("{}\n  it starts {}, ...\nSeed the generator by rank, worker and epoch.", who,
                  fmt::join(std::span(one.values).first(3), ", ")),
      is_one_epoch ? "readers" : "epochs");
}

}  // namespace

Outcome fresh_randomness(const Facts& f) {
  const std::vector<Lane> lanes = lanes_of(f);
  const bool has_noise =
      std::ranges::any_of(lanes, [](const Lane& lane) { return !lane.values.empty(); });
  Outcome outcome = Outcome::inapplicable(
      has_noise ? "no case had draws enough to compare; run more cases, and pin no small size"
                : "its items have no `noise`; put a random number of your augmentation there");
  for (const Lane& lane : lanes) {
    const Names& values = lane.values;
    if (values.size() >= kSureConstant &&
        std::ranges::count(values, values[0]) == std::ssize(values) && lane.reader.empty())
      return Outcome::broken("every sample has the same noise, " + values[0], "constant");
  }
  // Those of one epoch first.
  for (const bool in_one_epoch : {true, false}) {
    for (auto one = lanes.begin(); one != lanes.end(); ++one) {
      for (auto other = one + 1; other != lanes.end(); ++other) {
        if ((one->epoch == other->epoch) != in_one_epoch ||
            one->reader.empty() != other->reader.empty() ||
            std::min(one->values.size(), other->values.size()) < kSureDistinct)
          continue;
        if (bits_in_common(one->values, other->values) >= kSureBits ||
            one_holds_the_other(one->values, other->values))
          return repeated(*one, *other);
        outcome = Outcome::holds();
      }
    }
  }
  return outcome;
}

}  // namespace rankcheck::properties::loader
