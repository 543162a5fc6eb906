#include <rankcheck/harness/sim/rehearsal.h>
#include <rankcheck/harness/sim/rules.h>

namespace rankcheck::harness {
namespace {

// A rehearsal that has fallen this far behind is stuck, and its calls would only pile up.
constexpr size_t kMostOpenForEachRank = 8192;

std::string without_headline(const Mismatch& mismatch) {
  return mismatch.message.substr(mismatch.message.find('\n') + 1);
}

}  // namespace

Rehearsal::Rehearsal(size_t world, Cautions& cautions)
    : cautions_(cautions), most_open_(world * kMostOpenForEachRank) {
  matcher_.emplace(
      world, [this](const std::vector<Call>& calls) { note_cautions(calls, cautions_); },
      [](const Call&) {});
}

void Rehearsal::give_up(const std::string& rule, const std::string& story) {
  if (differs_ && !rule.empty()) cautions_.emplace(rule, story);
  matcher_.reset();
}

void Rehearsal::post(const Call& call) {
  if (!matcher_ || call.is_second_wait) return;
  Call played = call;
  for (Buffer& buffer : played.in) buffer.bytes = {};
  played.held.reset();
  if (call.backend == Backend::kGloo && !call.stays_on_gloo) {
    played.backend = Backend::kNccl;
    differs_ = true;
  }
  if (const Rule* rule = played.backend == Backend::kNccl ? refusal(played) : nullptr)
    return give_up(rule_key(played, rule->id), call.story());
  matcher_->post(std::move(played));
}

void Rehearsal::advance() {
  if (!matcher_) return;
  if (const auto found = matcher_->advance()) return give_up(found->rule, without_headline(*found));
  if (std::cmp_greater(matcher_->open(), most_open_)) conclude();
}

void Rehearsal::conclude() {
  if (!matcher_ || matcher_->open() == 0) return;
  const Mismatch stuck = matcher_->explain([](int64_t) { return false; });
  give_up(stuck.rule, without_headline(stuck));
}

}  // namespace rankcheck::harness
